"""Each limit in the manual's pages on the workspace, from just below and just above."""

import json
import os

import pytest

from git_layouts import make_repository, sh
from secret_files import plant, visible

MIB = 1 << 20
both_sides = pytest.mark.parametrize("excess", [0, 1])


def assert_planned(user, excess, complaint, *options):
    """Gives the plan's text. No sandbox is built, since thousands of mounts take seconds."""
    done = user.hutch("explain", *options, env={"GIT_CONFIG_SYSTEM": "/dev/null"})
    assert (done.returncode, complaint in done.stderr) == (125 * excess, bool(excess)), done.stderr
    return done.stdout


def includes(count):
    return "[include]\n" + "path = more\n" * count


@both_sides
def test_hidden_files(user, excess):
    sh(user, f"mkdir many; cd many; seq {10000 + excess} | xargs touch")
    assert_planned(user, excess, "more than 10000 files", "--hide", "many/*")


@both_sides
def test_names_in_a_pattern(user, excess):
    path, = plant(user, "/".join("a" * (63 + excess)))
    plan = assert_planned(user, excess, "at most 63 names", "--hide", path)
    assert excess or path in plan


@pytest.mark.slow
@both_sides
def test_entries_read_for_a_pattern(user, excess):
    """The top folder is read once, and then again through each link to it."""
    sh(user, f"""mkdir {{1..999}}; printf '%s/up\\n' {{1..999}} | xargs -n1 ln -s ..
                 seq -f f%g {9001 + excess} | xargs touch""")
    assert_planned(user, excess, "more than 10000000 files", "--hide", "*/up/x*")


@pytest.mark.slow
@both_sides
def test_repositories(user, excess):
    sh(user, f"mkdir -p {{1..{4096 + excess}}}/.git")
    assert_planned(user, excess, "more than 4096 git repositories")


@both_sides
def test_mounts(user, excess):
    """The system's own take some of the last 200."""
    user.write("many.conf", "".join(f"ro = /usr:/mnt/{n}\n" for n in range(17800 + 200 * excess)))
    sh(user, "touch {1..2000}.pem")
    assert_planned(user, excess, "the most is 20000", "-p", "./many.conf", "--hide", "*.pem")


@both_sides
def test_files_of_gits_configuration(user, excess):
    user.write(".git/config", includes(16383 + excess))
    user.write(".git/more")
    assert_planned(user, excess, "more than 16384 files")


@both_sides
def test_size_of_a_file_of_gits_configuration(user, excess):
    os.truncate(user.write(".git/config", "#"), 16 * MIB + excess)
    assert_planned(user, excess, "config: File too large")


@pytest.mark.slow
@both_sides
@pytest.mark.parametrize("count, line, lines", [(15, "#" * 1023, 16383), (1000, "a", 1998)],
                         ids=["bytes", "settings"])
def test_all_of_gits_configuration(user, excess, count, line, lines):
    user.write(".git/config", includes(count + 2 * excess))
    user.write(".git/more", "[a]\n" + f"{line}\n" * lines)
    assert_planned(user, excess, "256 MiB or 2000000 settings")


@pytest.mark.slow
def test_an_index_of_1_gib(user):
    """A hole fills it, as an optional extension between the entries and the checksum."""
    make_repository(user)
    plant(user, ".env")
    user.git("add", ".env")
    with open(user.project / ".git/index", "r+b") as index:
        end = index.seek(-20, os.SEEK_END)
        index.write(b"HOLE" + (1024 * MIB - end - 8 - 20).to_bytes(4, "big"))
        index.truncate(1024 * MIB)
    result = user.result("cat", ".env")
    assert result["stdout"] == (user.project / ".env").read_text() != ""
    assert result["notes"] == []


def test_an_index_of_more_than_1_gib(user):
    make_repository(user)
    names = plant(user, ".env")
    sh(user, "git add .env; git init -q nested")
    assert visible(user, names) == names
    os.truncate(user.project / ".git/index", 1024 * MIB + 1)
    result = user.result("-c", "cat .env; touch nested/.git/config")
    assert result["stdout"] == "" and "Read-only" in result["stderr"]
    assert "(File too large)" in result["notes"][0]


def test_size_of_a_tracked_secret(user):
    make_repository(user)
    names = plant(user, "at.env", "above.env")
    for excess, name in enumerate(names):
        os.truncate(user.project / name, MIB + excess)
    user.git("add", "-A")
    assert visible(user, names) == ["at.env"]


@pytest.mark.parametrize("top, options", [("../shown", ["--ro", "../shown"]), (".tox", [])])
def test_three_levels(user, top, options):
    names = plant(user, f"{top}/a/b/c/.env", f"{top}/a/b/c/d/.env")
    assert visible(user, names, *options) == names[1:]


@pytest.mark.slow
def test_2000_folders_are_covered_on_every_run(user):
    sh(user, "mkdir {1..2000}")
    assert user.result("true")["notes"] == []
    sh(user, "for n in {1..2000}; do : > $n/.env; done")
    assert assert_planned(user, 0, "stopped short").count("/.env") == 2000


@both_sides
def test_folders_that_the_first_run_reads(user, excess):
    """They are read as they are listed, so the last in the list has the secret."""
    done = user.shell(f"""unshare -Urm bash -ec '
        mount -t tmpfs disk .; cd $PWD; mkdir {{1..{50000 + excess}}}
        : > $(ls -U | tail -1)/.env; $HUTCH_BIN explain'""")
    assert done.stdout.count("/.env") == 1 - excess and "stopped short" in done.stdout


@pytest.mark.slow
@both_sides
def test_new_folders_that_a_later_run_reads(user, excess):
    sh(user, "mkdir new {1..20}; sleep 0.05")
    user.run("true", check=True)
    sh(user, f"cd new; mkdir {{1..{5000 + excess}}}; for n in *; do : > $n/.env; done")
    plan = user.hutch("explain", check=True).stdout
    assert plan.count("/.env") == 5000 and "stopped short" in plan


@pytest.mark.slow
def test_folders_searched_for_a_guarded_name(user):
    """The top, 4,999 folders in it, and 5,000 more in each of 99 of those, which are one by mounts.

    The first run starts with 500,000 and adds one.
    """
    done = user.shell("""unshare -Urm bash -ec '
        mount -t tmpfs disk .; cd $PWD; mkdir {1..4999} 1/{1..5000}
        for n in {2..99}; do mount --bind 1 $n; done
        $HUTCH_BIN run --guard .claude --json mkdir more
        $HUTCH_BIN run --guard .claude true'""", check=False)
    result = json.loads(done.stdout)
    assert result["exit_code"] == 0
    assert "Only the first 500000 folders were searched for what --guard names." in result["notes"]
    assert done.returncode == 125 and "more than 500000 folders" in done.stderr


@both_sides
def test_size_of_copies_that_get_a_note(user, excess):
    user.write("../store/file", bytes(MIB - 1 + excess))
    sh(user, "cp -al ../store node_modules")
    assert ["of hard links" in note for note in user.result("true")["notes"]] == [True] * excess


@both_sides
def test_room_that_copies_leave(user, excess):
    """The disk is a tmpfs in a mount namespace of the test's own."""
    done = user.shell(f"""unshare -Urm sh -ec '
        mount -t tmpfs -o size={260 - 3 * excess}m disk .; cd $PWD; mkdir store
        head -c 1M /dev/zero > store/file; cp -al store node_modules
        $HUTCH_BIN run true || true; stat -c "%h %s" node_modules/file'""")
    assert done.stdout == f"{1 + excess} {MIB}\n" and ("no room" in done.stderr) == bool(excess)
