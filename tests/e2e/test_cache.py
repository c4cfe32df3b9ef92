"""--cache, and hutch prune. test_real_toolchains.py has the tools that use the cache."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import wait_until

PLACES = "~/.cache/go ~/.npm/npm ~/.gradle/gradle ~/.yarn/yarn"
FILL = ("-c", f"for x in {PLACES} ~/other; do mkdir -p $x && echo kept > $x/file; done")
LOOK = ("-c", f"for x in {PLACES} ~/other; do cat $x/file 2>/dev/null; done; true")
KEPT = "kept\n" * 4


def test_caches_last_for_this_workspace_alone_and_are_not_the_users(anyone):
    own = anyone.write(anyone.home / ".cache/go/file", "the user's\n")
    other = anyone.write(anyone.home / "other/project/file").parent
    assert anyone.run(*LOOK).stdout == ""
    anyone.run(*FILL, check=True)
    assert anyone.run(*LOOK).stdout == KEPT
    assert anyone.run(*LOOK, cwd=other).stdout == ""
    assert own.read_text() == "the user's\n" and not (anyone.home / ".npm").exists()


@pytest.mark.parametrize("flags", ["--cache fresh", "--draft d", "--discard", "--ro .", "--home ro",
                                   "--workspace none", "-p strict", "-p strict --home fresh"])
def test_a_run_whose_writes_do_not_last_neither_fills_nor_sees_the_cache(user, flags):
    user.run(*flags.split(), *FILL)
    assert user.run(*LOOK).stdout == ""
    user.run(*FILL, check=True)
    assert user.run(*flags.split(), *LOOK, check=True).stdout == ""
    asked = user.run(*flags.split(), "--cache", "keep", *LOOK)
    assert "has none" in asked.stderr if "none" in flags else asked.stdout == KEPT


def test_a_kept_home_has_its_own_caches_unless_they_are_to_be_fresh(user):
    user.run("--home", "keep", *FILL, check=True)
    assert user.run("--home", "keep", *LOOK).stdout == KEPT + "kept\n"
    assert user.run("--home", "keep", "--cache", "fresh", *LOOK).stdout == "kept\n"


@pytest.mark.parametrize("damage", ["rm -rf ~/.cache/* ~/.npm", "chmod 0 ~/.cache"])
def test_a_cache_works_whatever_a_run_did_to_it(user, damage):
    user.run(*FILL, check=True)
    user.run("-c", damage, check=True)
    user.run(*FILL, check=True)
    assert user.run(*LOOK).stdout == KEPT


def test_the_users_files_can_be_shown_within_a_cache(anyone):
    decoy = anyone.write(anyone.base / "decoy/file").parent
    shown = [anyone.write(anyone.home / path, "shown\n")
             for path in (".cache/models/small", ".gradle/gradle.properties")]
    anyone.run("-c", f"ln -s {decoy} ~/.cache/models; {FILL[1]}", check=True)
    done = anyone.run("--ro", shown[0], "--ro", shown[1], "-c",
                      f"cat {shown[0]} {shown[1]}; {LOOK[1]}")
    assert done.stdout == "shown\nshown\n" + KEPT and os.listdir(decoy) == ["file"]


def test_why_names_a_file_that_the_cache_hides(user):
    path = user.write(user.home / ".cache/models/small", "shown")
    (blocked,) = user.result("--why", "cat", path)["blocked"]
    assert user.run(*blocked["allow_with"].split(), "cat", path).stdout == "shown"


def test_no_program_runs_from_the_cache_where_none_runs_from_the_home(user):
    script = ("-c", "cp /bin/true ~/.cache && ~/.cache/true")
    assert user.run(*script).returncode == 0
    assert user.run("--tmp-exec", "no", *script).returncode == 126


def test_state_that_cannot_be_written_stops_only_a_run_that_asks_for_a_cache(user):
    env = {"XDG_STATE_HOME": "/usr/share/state"}
    assert user.run(*FILL, env=env).returncode == 0
    done = user.run("--cache", "keep", "true", env=env)
    assert done.returncode == 125 and "XDG_STATE_HOME" in done.stderr


def test_root_keeps_a_cache_in_another_users_workspace(root):
    subprocess.run(["chown", "-R", "61001:61001", root.project], check=True)
    root.run(*FILL, check=True)
    assert root.run(*LOOK).stdout == KEPT


def workspace(user, name, megabytes=1):
    folder = user.write(user.home / name / "file").parent
    user.run("-c", f"mkdir ~/.cache/closed; head -c {megabytes}M /dev/zero > ~/.cache/closed/file; "
             "chmod 500 ~/.cache/closed", cwd=folder, check=True)
    return folder


def prune(user, *words, **more):
    """What is left, and what was removed, as in "project/cache"."""
    found = json.loads(user.hutch("prune", "--json", *words, check=True, **more).stdout)
    return tuple(sorted(f"{Path(holding['workspace'] or '?').name}/{item['name'].split('/', 1)[1]}"
                        for holding in found["workspaces"] for item in holding["items"]
                        if item["removed"] == removed) for removed in (False, True))


def stored(user):
    return sorted(name[:-33] for name in os.listdir(user.home / ".local/state/hutch/workspaces"))


def test_prune_removes_the_caches_of_workspaces_that_are_gone(anyone):
    workspace(anyone, "here")
    gone = workspace(anyone, "gone")
    anyone.run("--home", "keep", "mkdir", anyone.home / "empty", cwd=gone, check=True)
    shutil.rmtree(gone)
    expected = (["here/cache"], ["gone/cache", "gone/home"])
    assert prune(anyone, "--dry-run") == expected and stored(anyone) == ["gone", "here"]
    text = anyone.hutch("prune", "--dry-run", cwd=anyone.home).stdout
    assert f"{gone} (gone)\n    1.0M  gone-" in text and "1.0M would be removed" in text
    assert prune(anyone) == expected and stored(anyone) == ["here"]


def test_prune_spares_drafts_and_homes_until_they_are_named(user):
    gone = workspace(user, "gone")
    user.run("--draft", "fix", "--home", "keep", "-c", "touch new ~/work", cwd=gone, check=True)
    shutil.rmtree(gone)
    assert prune(user, "--max-size", "0") == (["gone/drafts/fix", "gone/home"], ["gone/cache"])
    lines = user.hutch("prune").stdout.splitlines()
    draft, home = (line.split()[1] for line in lines if "stays unless named" in line)
    wrong = user.hutch("prune", draft, "home")
    assert wrong.returncode == 125 and "nothing named home" in wrong.stderr
    assert prune(user, draft) == (["gone/home"], ["gone/drafts/fix"])
    assert prune(user, home) == ([], ["gone/home"])
    assert prune(user) == ([], []) and stored(user) == []


def test_a_short_name_is_the_current_workspaces(user):
    here = workspace(user, "here")
    workspace(user, "there")
    assert prune(user, "cache", cwd=here) == (["there/cache"], ["here/cache"])
    assert user.run("-c", "ls ~/.cache", cwd=here, check=True).stdout == ""


def test_max_size_removes_the_caches_that_were_used_longest_ago(user):
    for name in "a", "b", "c":
        workspace(user, name, 2)
    (first,) = user.home.glob(".local/state/hutch/workspaces/a-*/cache/closed/file")
    os.utime(first, (first.stat().st_ctime + 60, 0))
    assert prune(user, "--max-size", "7M")[1] == prune(user, "--max-size", "none")[1] == []
    assert prune(user, "--max-size", "3M") == (["a/cache"], ["b/cache", "c/cache"])


def test_prune_leaves_what_a_sandbox_is_using(user):
    run = user.start(user.binary, "run", "-c", "touch ~/.cache/x started; read _; cat ~/.cache/x",
                     stdin=subprocess.PIPE)
    try:
        wait_until((user.project / "started").exists)
        assert prune(user, "--max-size", "0") == (["project/cache"], [])
        assert "in use" in user.hutch("prune", "cache").stderr
    finally:
        run.communicate(b"\n")
    assert run.returncode == 0 and prune(user, "--max-size", "0") == ([], ["project/cache"])


def test_prune_removes_what_a_killed_run_was_to_discard(user):
    left = user.home / ".local/state/hutch/discard"
    run = user.start(user.binary, "run", "--discard", "-c", "touch new; echo; read _",
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with run:
        run.stdout.readline()
        user.hutch("prune", check=True)
        in_use = list(left.rglob("new"))
        run.kill()
    assert in_use and list(left.rglob("new"))
    wait_until(lambda: user.hutch("prune", check=True) and not os.listdir(left))


def test_first_runs_at_once_share_one_cache_while_prune_runs(user):
    runs = [user.start(user.binary, "run", "-c", f"echo > ~/.npm/{n}") for n in range(8)]
    prunes = [user.start(user.binary, "prune", "-q", "--max-size", "0") for _ in range(3)]
    assert [each.wait() for each in runs + prunes] == [0] * 11


@pytest.mark.parametrize("flags, state", [([], "keep"), (["--discard"], "fresh")])
def test_explain_says_whether_the_cache_is_kept(user, flags, state):
    lines = user.hutch("explain", *flags).stdout.splitlines()
    assert ["cache", state] in [line.split()[:2] for line in lines]


def test_prune_follows_no_link_and_prints_no_escape(user):
    decoy = user.write(user.home / "decoy/file")
    gone = workspace(user, "a\033[2Jb")
    user.run("-c", f"ln -s {decoy.parent} ~/.cache/link; cd ~/.cache; "
             "for i in $(seq 30); do mkdir $(printf %0200d 1); cd 0*; done", cwd=gone, check=True)
    shutil.rmtree(gone)
    assert "\033" not in user.hutch("prune", check=True).stdout
    assert decoy.exists() and stored(user) == []


def test_what_was_stored_with_no_record_of_its_workspace_stays(user):
    gone = workspace(user, "gone")
    next(user.home.glob(".local/state/hutch/workspaces/*/workspace")).unlink()
    shutil.rmtree(gone)
    assert prune(user) == (["?/cache"], [])
    assert prune(user, "--max-size", "0") == ([], ["?/cache"])


def test_prune_works_from_a_workspace_that_was_just_removed(user):
    gone = workspace(user, "gone")
    user.shell(f'rm -r {gone}; "$HUTCH_BIN" prune', cwd=gone)
    assert stored(user) == []


def test_prune_with_nothing_stored(user):
    assert "nothing was removed" in user.hutch("prune", check=True).stdout
    assert not (user.home / ".local").exists()
