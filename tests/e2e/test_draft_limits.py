"""The limits of drafts, from both sides. Some more are beside the tests of their commands."""

import json
import os
import re

import pytest

from drafting import Draft, drafts

NEST = """import os, sys
*folders, name = sys.argv[1].split("/")
for folder in folders:
    os.mkdir(folder), os.chdir(folder)
open(name, "w").write("deep\\n")"""


def nested(user, path):
    user.run("--draft", "fix", "python3", "-ISc", NEST, path, check=True)
    return Draft(user)


def path_of(size):
    return ("n" * 199 + "/") * ((size - 1) // 200) + "f" * ((size - 1) % 200 + 1)


def test_the_longest_name_can_be_applied_and_undone(user):
    draft = Draft(user, name="n" * 128)
    draft.run("touch a b")
    draft.apply("a")
    again = json.loads(draft.hutch("undo", "--json", check=True).stdout)["undo"]
    assert sorted(drafts(user)) == [again, draft.name]


@pytest.mark.slow
@pytest.mark.parametrize("path, fits", [("d/" * 2047 + "f", True), ("d/" * 2048 + "f", False),
                                        (path_of(32_000), True), (path_of(33_000), False)],
                         ids=["deepest", "deeper", "longest", "longer"])
def test_a_path_is_applied_or_stays_in_the_draft(user, path, fits):
    done = nested(user, path).hutch("apply", check=True)
    assert ("too deep to apply" in done.stderr, bool(drafts(user))) == (not fits, not fits)
    assert user.shell("find . -type f -execdir cat {} +").stdout == "deep\n" * fits


@pytest.mark.parametrize("size, margin", [(4095, ""), (4096, "# ")])
def test_a_path_in_a_patch(user, size, margin):
    patch = nested(user, path_of(size)).patch()
    assert patch.endswith(f"\n{margin}+deep\n")


@pytest.mark.parametrize("others, found", [(499, ["kept", "notes"]), (500, ["notes"])])
def test_an_edited_move_among_ignored_files(user, others, found):
    user.shell("mkdir a b; echo b/ > .gitignore; seq 50 > a/notes; seq 50 99 > a/same")
    draft = Draft(user)
    draft.run(f"cd b; touch $(seq {others - 1}); mv ../a/notes .; mv ../a/same kept; "
              "echo more | tee -a notes kept")
    assert draft.apply()["applied"] == ["a/notes", "a/same", *(f"b/{name}" for name in found)]


@pytest.mark.slow
@pytest.mark.parametrize("count, size, last", [(4100, 0, 4000), (17, 4_000_000, 16)])
def test_the_originals_that_a_run_keeps_for_a_merge(user, count, size, last):
    for number in range(1, count + 1):
        user.write(f"{number:04}", f"1\n2\n{number}{'x' * size}\n3\n")
    Draft(user).run("for f in *; do echo draft >> $f; done")
    user.shell(f"sed -i 1d {last:04} {count:04}")
    assert Draft(user).apply("--merge", code=1)["conflicts"] == [f"{count:04}"]


@pytest.mark.slow
def test_what_is_too_large_to_copy_for_an_undo_is_named(user):
    script = f"""mount -t tmpfs none $XDG_STATE_HOME; H={user.binary}
        fallocate -l 1025M large; echo 1 > small; $H run --draft fix rm large small
        $H draft apply fix 2>&1; $H draft undo -q; ls"""
    done = user.outside("unshare", "-Urm", "sh", "-ec", script, check=True,
                        env={"XDG_STATE_HOME": user.write(user.base / "state/.keep").parent})
    assert done.stdout.endswith("too large to keep for an undo: large\nsmall\n")


@pytest.mark.slow
@pytest.mark.parametrize("over", [0, 1])
def test_one_apply_copies_1g_for_an_undo(user, over):
    """On a tmpfs a file takes whole pages and nothing else. The two files add up."""
    page = os.sysconf("SC_PAGE_SIZE")
    sizes = {"large": (1 << 30) - page, "small": page + over}
    script = f"""mount -t tmpfs none $XDG_STATE_HOME; mount -t tmpfs none .; cd $PWD
        fallocate -l {sizes["large"]} large; head -c {sizes["small"]} /dev/zero > small
        H={user.binary}; $H run --draft fix rm large small
        $H draft apply fix >&2; $H draft undo -q; stat -c '%n %s' *"""
    done = user.outside("unshare", "-Urm", "sh", "-ec", script, check=True,
                        env={"XDG_STATE_HOME": user.write(user.base / "state/.keep").parent})
    lost = re.findall("too large to keep for an undo: (.*)", done.stderr)
    assert len(lost) == over
    assert done.stdout.splitlines() == [f"{name} {sizes[name]}" for name in sizes if [name] != lost]


def moves(draft):
    return {change["path"] for change in draft.diff("--stat")["changes"] if "moved_to" in change}


@pytest.mark.parametrize("over", [0, 1])
def test_the_largest_file_whose_edited_move_is_found(user, over):
    user.write("old", (b"x" * 63 + b"\n") * (1 << 16) + b"\n" * over)
    Draft(user).run("mv old new; sed -i 1s/x/y/ new")
    assert moves(Draft(user)) == (set() if over else {"old"})


@pytest.mark.slow
@pytest.mark.parametrize("over", [0, 1])
def test_how_much_is_compared_to_find_edited_moves(user, over):
    """The moved file comes last, after the others that are deleted."""
    user.write("z", "a line of text.\n" * 64)
    user.shell(f"truncate -s 4M $(seq 63); truncate -s {(4 << 20) - 1024 + over} 64")
    Draft(user).run("rm $(seq 64); mv z new; echo more >> new")
    assert moves(Draft(user)) == (set() if over else {"z"})
