"""Running in a draft, and the store: names, locks, methods and formats."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from drafting import Draft, both_methods, commit_all, drafts, snapshot
from harness import wait_until


@both_methods
def test_runs_build_on_each_other_and_leave_the_workspace_alone(anyone, method):
    anyone.write("a", "one\n")
    before, draft = snapshot(anyone.project), Draft(anyone, method)
    assert draft.run("echo two >> a; echo new > b; pwd").stdout == f"{anyone.project}\n"
    assert draft.run("cat a b").stdout == "one\ntwo\nnew\n"
    assert snapshot(anyone.project) == before
    assert draft.apply()["applied"] == ["a", "b"]
    assert (anyone.project / "a").read_text() == "one\ntwo\n"


@both_methods
def test_later_runs_follow_the_host_where_the_draft_has_no_change(user, method):
    user.shell("mkdir d gone; echo 1 > d/a; echo 1 > d/b; echo 1 > gone/c")
    draft = Draft(user, method)
    draft.run("echo mine > d/a")
    user.shell("echo 2 > d/b; echo 2 > d/new; rm -r gone")
    assert draft.run("cat d/a d/b d/new; ls").stdout == "mine\n2\n2\nd\n"
    assert draft.changes() == {"d/a": "modified"}


@both_methods
def test_discard_leaves_nothing_behind(anyone, method):
    anyone.write("a", "one\n")
    before = snapshot(anyone.project)
    done = anyone.run("--discard", "--draft-by", method, "-c",
                      "rm a; mkdir -p d/e; echo x > d/e/f; cat d/e/f; chmod 0 d/e d; exit 3")
    assert (done.returncode, done.stdout) == (3, "x\n")
    assert snapshot(anyone.project) == before
    assert os.listdir(anyone.home / ".local/state/hutch/discard") == []


def test_a_killed_discard_is_cleared_by_the_next(user):
    draft = Draft(user)
    draft.flags = ["--discard"]
    folder = user.home / ".local/state/hutch/discard"
    with draft.running("echo x > a") as process:
        user.run("--discard", "true", check=True)
        assert len(list(folder.glob("*/files/a"))) == 1
        process.kill()
    wait_until(lambda: user.run("--discard", "true", check=True) and not os.listdir(folder))


@both_methods
def test_a_tree_that_is_too_deep_stays_in_the_draft_and_can_be_discarded(user, method):
    draft = Draft(user, method)
    draft.run(f"touch a; for i in $(seq 170); do mkdir {'n' * 200}; cd n*; done; touch f")
    assert "(too deep)" in draft.patch()
    assert draft.apply()["applied"] == ["a"]
    draft.run("test -d n*")
    folder = draft.folder
    draft.hutch("discard", check=True)
    assert not folder.exists()


def test_list_shows_name_age_size_and_changes(user):
    assert drafts(user) == {}
    user.write(".gitignore", "*.o\n")
    Draft(user, name="one").run("head -c 1M /dev/urandom > big; touch a a.o")
    Draft(user, "copy", name="two").run("true")
    one, two = drafts(user).values()
    assert (one["changes"], one["ignored"], one["method"]) == (2, 1, "overlay")
    assert 1 << 20 <= one["bytes"] < 2 << 20 and 0 <= one["age_seconds"] < 120
    assert (two["changes"], two["method"], two["in_use"]) == (0, "copy", False)
    table = [line.split() for line in user.hutch("draft", "list").stdout.splitlines()]
    assert table[0] == ["NAME", "AGE", "SIZE", "CHANGES"]
    assert (table[1][0], table[1][3], table[2][0]) == ("one", "2", "two")


def test_names_belong_to_a_workspace(user):
    other = user.write(user.home / "other/file").parent
    Draft(user).run("touch a")
    done = user.hutch("draft", "diff", "fix", cwd=other)
    assert done.returncode == 125 and "has no draft named fix" in done.stderr
    assert "b/a" in user.hutch("draft", "diff", "fix", "--workspace", user.project,
                               cwd=other).stdout


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/b", ".x", "a b", "\x1b[2J", "n" * 129])
def test_a_malformed_name_is_refused(user, name):
    for words in ["run", f"--draft={name}", "true"], ["draft", "discard", name]:
        done = user.hutch(*words)
        assert done.returncode == 125 and "draft" in done.stderr and "\x1b" not in done.stderr
    assert not list(user.home.glob(".local/state/hutch/workspaces/*/drafts/*"))


@pytest.mark.parametrize("words, message", [
    ("diff fox", "did you mean fix?"),
    ("apply fox", "no draft named fox"),
    ("discard fox", "no draft named fox"),
    ("dif fix", "did you mean diff?"),
    ("", "list, diff, apply or discard"),
    ("apply", "usage: hutch draft apply NAME"),
    ("discard fix a", "usage: hutch draft discard NAME"),
    ("copy fix fix", "cannot name the copy"),
    ("copy fix ../x", "cannot name a draft"),
    ("copy fox x", "no draft named fox"),
    ("undo fix", "no apply of fix to undo"),
    ("apply fix --stat", "does not take --stat"),
    ("apply fix ../a", "not in the workspace"),
    ("apply fix a typo", "neither the workspace nor draft fix has typo"),
])
def test_bad_usage_is_a_clear_error_and_loses_nothing(user, words, message):
    Draft(user).run("touch a")
    done = user.hutch("draft", *words.split())
    assert done.returncode == 125 and message in done.stderr
    assert message in json.loads(user.hutch("draft", "--json", *words.split()).stdout)["error"]
    assert Draft(user).changes() == {"a": "added"}


@both_methods
def test_a_draft_in_use_can_be_read_and_nothing_else(user, method):
    user.write("old", "x")
    draft = Draft(user, method)
    with draft.running("echo x > a; rm old"):
        for done in draft.run("true", check=False), draft.hutch("apply"), draft.hutch("discard"):
            assert done.returncode == 125 and "is in use" in done.stderr
        assert draft.changes() == {"a": "added", "old": "deleted"}
        assert drafts(user)["fix"]["in_use"]
        Draft(user, method, "other").run("test ! -e a")
    assert draft.apply()["applied"] == ["a", "old"]


@both_methods
def test_racing_runs_either_count_or_fail_clearly(user, method):
    out = user.shell(f"""for i in $(seq 12); do
        $HUTCH_BIN run --draft fix --draft-by {method} -c "echo $i >> log" 2>&1 && echo $i &
        done; wait""").stdout.splitlines()
    won = sorted(line for line in out if "is in use" not in line)
    assert won and won == sorted(Draft(user).run("cat log").stdout.split())


@both_methods
def test_a_draft_outlives_a_killed_hutch(user, method):
    user.write("a", "one\n")
    draft = Draft(user, method)
    with draft.running("echo two >> a") as process:
        process.kill()
    wait_until(lambda: not drafts(user)["fix"]["in_use"])
    user.write("a", "host\n")
    assert draft.run("cat a").stdout == "one\ntwo\n"
    assert draft.apply(code=1)["conflicts"] == ["a"]


def test_a_directory_can_be_renamed_in_an_overlay(anyone):
    anyone.shell("mkdir -p d/ro d/empty e py; echo 1 | tee d/f d/ro/g e/f py/f; ln -s f d/link; "
                 "chmod 555 d/ro; chmod 750 d; touch -d 2001-01-01 d d/f")
    commit_all(anyone)
    script = ("git mv d e/moved; python3 -c 'import os; os.rename(\"py/\", \"e/../lib\")'; "
              "git mv e top; stat -c %Y top/moved/f; git status --short")
    anyone.shell("cp -a . ../direct")
    direct = anyone.shell(script, cwd="../direct").stdout
    assert anyone.run("--discard", "--git", "rw", "-c", script).stdout == direct
    assert Draft(anyone, "overlay").run(script, "--git", "rw").stdout == direct
    Draft(anyone).apply()
    anyone.shell("rm -rf .git ../direct/.git")
    assert snapshot(anyone.project) == snapshot(anyone.home / "direct")


def test_renaming_a_directory_passes_no_wall(anyone):
    anyone.shell("mkdir -p a/conf b/ro ro/d; echo SECRET > a/conf/.env; touch {a,b,b/ro,ro/d}/f")
    draft = Draft(anyone, "overlay")
    rename = "not python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
    done = draft.run(f"{rename} a x; {rename} b x; {rename} ro/d x; not touch b/ro/f; "
                     "cat a/conf/.env || true; ls -A", "--ro", "b/ro", "--ro", "ro")
    assert done.stdout == "a\nb\nro\n" and draft.changes() == {}


def test_root_renames_a_directory_in_another_users_workspace(root):
    root.shell("mkdir d; echo 1 > d/a; chown -R 61001:61001 .")
    Draft(root, "overlay").run("python3 -c 'import os; os.rename(\"d\", \"e\")'; touch e/b")
    assert Draft(root).changes() == {"d/a": "deleted", "e/a": "added", "e/b": "added"}


def test_a_copy_takes_over_an_overlay(user):
    user.shell("mkdir d; echo x > d/f; echo y > gone")
    Draft(user).run("rm gone; touch new")
    assert Draft(user, "copy").run("mv d e; ls").stdout == "e\nnew\n"
    assert Draft(user).changes() == {"d/f": "deleted", "e/f": "added", "gone": "deleted",
                                     "new": "added"}
    assert "stays one" in Draft(user, "overlay").run("true", check=False).stderr


@both_methods
def test_copy_makes_a_checkpoint_and_rolls_back(anyone, method):
    anyone.shell("mkdir d e; seq 9 | tee a gone same d/old e/f")
    draft, good = Draft(anyone, method), Draft(anyone, name="good")
    draft.run("sed -i 1d a; rm -r gone d; mkdir d shut; touch d/new e/g shut/f; chmod 0 shut")
    listing = "ls -l --time-style=+ . d e | grep -v total; cat a"
    patch, seen = draft.patch(), draft.run(listing).stdout
    draft.hutch("copy", "good", check=True)
    draft.run("echo broken > a; rm -r d e")
    assert good.patch() == patch and good.run(listing).stdout == seen
    assert "--force replaces it" in good.hutch("copy", "fix").stderr
    with draft.running("true"):
        for done in draft.hutch("copy", "other"), good.hutch("copy", "fix", "--force"):
            assert done.returncode == 125 and "is in use" in done.stderr
    assert json.loads(good.hutch("copy", "fix", "--force", "--json").stdout)["replaced"]
    good.hutch("discard", check=True)
    assert draft.run(listing).stdout == seen
    anyone.shell("echo host >> a")
    assert draft.apply("--merge")["merged"] == ["a"] and not drafts(anyone)


def test_falls_back_to_a_copy_and_says_so(user):
    """An overlay cannot be made of a folder that has a mount below it."""
    user.shell("mkdir sub")
    script = """mount -t tmpfs none sub; echo 1 > sub/f
        $HUTCH_BIN run --draft no --draft-by overlay true 2>&1
        $HUTCH_BIN run --draft fix -c 'echo 2 >> sub/f' 2>&1; cat sub/f
        $HUTCH_BIN run -q --discard cat sub/f
        $HUTCH_BIN draft apply -q fix; cat sub/f"""
    out = user.outside("unshare", "-Urm", "sh", "-c", script, check=True,
                       env={"HUTCH_BIN": user.binary}).stdout.splitlines()
    assert "--draft-by copy" in out[0] and "is a copy of the workspace" in out[1]
    assert out[2:] == ["1", "1", "1", "2"]


def test_a_signal_during_the_copy_cancels_the_run_and_leaves_no_draft(user):
    user.shell("touch $(seq 1000)")
    with user.start("strace", "-fo", "/dev/null", "-e", "inject=ioctl:delay_enter=50000",
                    user.binary, "run", "--json", "--draft", "fix", "--draft-by", "copy", "true",
                    stdout=subprocess.PIPE) as strace:
        wait_until(lambda: list(user.home.glob(".local/state/hutch/*/*/drafts/fix/files/1")))
        os.kill(int(Path(f"/proc/{strace.pid}/task/{strace.pid}/children").read_text()),
                signal.SIGTERM)
        assert json.loads(strace.communicate(timeout=30)[0])["status"] == "cancelled"
    assert not list(user.home.glob(".local/state/hutch/workspaces/*/drafts/*"))


def test_a_signal_while_a_copy_waits_for_a_reader_cancels_the_run_and_keeps_the_draft(user):
    draft = Draft(user, "copy")
    draft.run("touch a")
    with open(draft.folder / "lock") as lock:
        fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_RDLCK, 0, 1, 1, 0))
        with user.start(user.binary, "run", "--json", *draft.flags, "touch", "b",
                        stdout=subprocess.PIPE) as run:
            wait_until(lambda: drafts(user)["fix"]["in_use"])
            run.terminate()
            assert json.loads(run.communicate(timeout=30)[0])["status"] == "cancelled"
    assert draft.changes() == {"a": "added"}


def test_a_slow_copy_shows_progress_on_a_terminal(user):
    user.shell("touch a b c d")
    master, terminal = pty.openpty()
    user.outside("strace", "-fo", "/dev/null", "-e", "inject=utimensat:delay_enter=80000:when=1..4",
                 user.binary, "run", "--discard", "--draft-by", "copy", "true", stderr=terminal)
    os.close(terminal)
    assert b"copying the workspace: " in os.read(master, 4096)
    os.close(master)


@both_methods
def test_the_workspace_can_be_seen_elsewhere(user, method):
    user.write("a")
    commit_all(user)
    draft = Draft(user, method)
    assert draft.run("echo x > a; pwd", "--workspace", ".:/work").stdout == "/work\n"
    assert draft.changes() == {"a": "modified"}


def test_a_newer_or_damaged_draft_is_named_and_can_be_discarded(user):
    draft = Draft(user)
    draft.run("touch a")
    assert (draft.folder / "format").read_text().startswith("format 1\nmethod overlay\n")
    (draft.folder / "bases").write_bytes(b"0 0 0 0 ../outside\0")
    assert "damaged" in draft.hutch("apply").stderr
    (draft.folder / "format").write_text("format 2\n")
    assert "newer hutch" in draft.run("true", check=False).stderr
    assert "newer hutch" in drafts(user)["fix"]["error"]
    draft.hutch("discard", check=True)
    assert not drafts(user)


def test_a_draft_needs_a_workspace_and_a_store_outside_it(user):
    done = user.run("--workspace", "none", "--draft", "fix", "true")
    assert done.returncode == 125 and "workspace" in done.stderr
    done = user.run("--draft", "fix", "true", env={"XDG_STATE_HOME": user.project / "state"})
    assert done.returncode == 125 and "XDG_STATE_HOME" in done.stderr


@both_methods
def test_root_in_another_users_workspace_writes_as_that_user(root, method):
    root.shell("mkdir d; echo 1 > d/a; chown -R 61001:61001 .")
    draft = Draft(root, method)
    draft.run("echo 2 >> d/a; mkdir e; echo 3 > e/b; ln -s b e/c")
    assert "+3" in draft.patch()
    draft.apply()
    owners = {(path.lstat().st_uid, path.lstat().st_gid) for path in root.project.rglob("*")}
    assert owners == {(61001, 61001)} and (root.project / "d/a").read_text() == "1\n2\n"


def test_another_owners_workspace_is_copied_without_what_cannot_be_read(root, user):
    user.shell("mkdir d; echo 1 | tee a d/closed; chmod 600 d/closed; chmod 777 d")
    root.shell(f"cd {user.project}; chgrp 0 . a; chown 0 d/closed")
    draft = Draft(user)
    said = draft.run("echo 2 >> a; rm -r d").stderr
    assert "another owner or group" in said and "left out d/closed" in said
    assert draft.apply()["applied"] == ["a"]
    assert (user.project / "d/closed").read_text() == "1\n"


def test_a_copy_names_only_what_it_still_leaves_out(user):
    user.shell("touch a b c; chmod 0 a b c")
    assert Draft(user, "copy").run("true").stderr.count("left out") == 3
    user.shell("chmod 644 a; rm b")
    said = Draft(user).run("cat a").stderr
    assert said.count("left out") == 1 and "left out c" in said


def test_a_command_that_does_not_start_makes_no_draft_and_drops_none(user):
    Draft(user).run("touch a")
    assert user.run("--draft", "fix", "calc.py").returncode == 127
    assert "took python3 as the draft's name" in user.run("--draft", "python3", "calc.py").stderr
    assert list(drafts(user)) == ["fix"]


@pytest.mark.parametrize("option, said", [("--draft=x", "`hutch draft diff x`"),
                                          ("--discard", "were discarded")])
def test_a_shell_says_what_became_of_its_changes(user, option, said):
    assert said in user.hutch("shell", option, input="touch a\n", check=True).stderr
    assert user.run(option, "touch", "a", check=True).stderr == ""
