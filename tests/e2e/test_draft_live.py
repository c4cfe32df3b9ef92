"""Checkpoints, rollbacks and applies while a lasting sandbox has the draft."""

import subprocess

from drafting import Draft, both_methods, commit_all, drafts, snapshot
from harness import wait_until
from mcp_client import Client

COUNTER = "i=0; while :; do i=$((i + 1)); for f in $(seq 20); do echo $i >> c$f; done; done"


@both_methods
def test_a_checkpoint_is_one_moment_of_a_running_job(user, live, method):
    live.start("box", *Draft(user, method).flags)
    live.detach("box", "-c", COUNTER)
    asleep = live.exec("box", "-c", "sleep 99 >&- 2>&- & kill -STOP $!; echo $!").stdout.strip()
    last = 0
    for name in "abc":
        wait_until(lambda: int(live.exec("box", "tail", "-1", "c20").stdout or 0) > last)
        # The copy is slowed, so that a job which was not paused would get on meanwhile.
        user.outside("strace", "-fqo", "/dev/null", "-e", "trace=openat,openat2", "-e",
                     "inject=openat,openat2:delay_enter=2ms", user.binary, "draft", "copy",
                     Draft(user).name, name, check=True)
        counts = [int(count) for count in
                  Draft(user, name=name).run("tail -qn1 $(seq -f c%g 20)").stdout.split()]
        assert counts == sorted(counts, reverse=True) and last < counts[-1] >= counts[0] - 1
        last = counts[0]
    assert "stopped" in live.exec("box", "grep", "State", f"/proc/{asleep}/status").stdout


def test_a_job_does_not_notice_a_checkpoint_and_a_killed_copy_lets_it_go_on(user, live):
    live.start("box", "--draft", "fix")
    job = live.spawn("box", "bash", "-c", "set -m; echo ready; head -1; echo status $?")
    assert job.stdout.readline() == "ready\n"
    Draft(user).hutch("copy", "mark", check=True)
    killed = user.outside("strace", "-e", "inject=renameat:signal=KILL", user.binary, "draft",
                          "copy", "fix", "half")
    assert "killed by SIGKILL" in killed.stderr
    assert job.communicate("line\n", timeout=30)[0] == "line\nstatus 0\n"
    assert sorted(drafts(user)) == ["fix", "mark"]


@both_methods
def test_a_rollback_gives_the_next_job_the_checkpoint(anyone, method):
    anyone.shell("mkdir d; echo 1 | tee a d/f")
    draft, mark = Draft(anyone, method), Draft(anyone, name="mark")
    with Client(anyone, *draft.flags) as client:
        client.shell("echo 2 > a; touch new")
        draft.hutch("copy", "mark", check=True)
        client.shell("echo 3 > a; rm -r d new; touch junk; sleep 99 >&- 2>&- &")
        assert "is in use" in mark.hutch("copy", "fix").stderr
        for _ in range(2):
            mark.hutch("copy", "fix", "--force", check=True)
            done = client.shell("cat a d/f; ls; touch junk")
            assert done["stdout"] == "2\n1\na\nd\nnew\n"
            assert "its draft was rolled back" in str(done["notes"])
        assert "is in use" in draft.hutch("discard").stderr


def test_a_rollback_ends_the_running_jobs_of_a_live_sandbox(user, live):
    live.start("box", "--draft", "fix")
    Draft(user).hutch("copy", "mark", check=True)
    job = live.spawn("box", "-c", "touch junk; echo ready; cat", stderr=subprocess.STDOUT)
    assert job.stdout.readline() == "ready\n"
    Draft(user, name="mark").hutch("copy", "fix", "--force", check=True)
    assert job.wait(30) != 0 and "rolled back" in job.stdout.read()
    assert live.exec("box", "ls", check=True).stdout == ""


@both_methods
def test_apply_leaves_the_sandbox_standing_and_can_be_repeated(user, live, method):
    user.shell("mkdir d; seq 9 | tee a d/f")
    draft = Draft(user, method)
    live.start("box", *draft.flags)
    live.detach("box", "sleep", "99")
    live.exec("box", "-c", "echo kept > /tmp/f; echo one >> a; rm -r d; mkdir e; touch e/f")
    applied = draft.apply()
    assert applied["applied"] == ["a", "d/f", "e/f"] and not applied["dropped"]
    assert draft.changes() == {}

    live.exec("box", "-c", "echo two >> a; mkdir d; echo new | tee d/f e/f e/g", check=True)
    user.shell("sed -i 1s/1/host/ a")
    assert draft.apply(code=1)["conflicts"] == ["a"]
    assert draft.apply("--merge")["applied"] == ["a", "d/f", "e/f", "e/g"]
    seen = live.exec("box", "-c",
                     "echo three >> a; rm e/g; cat /tmp/f; grep '[a-z]' a; pgrep -c sleep")
    assert seen.stdout == "kept\nhost\none\ntwo\nthree\n1\n"
    draft.hutch("copy", "mark", check=True)
    assert draft.changes() == {"a": "modified", "e/g": "deleted"}
    assert Draft(user, name="mark").run("ls e").stdout == "f\n"
    user.hutch("stop", "box", check=True)
    assert draft.run("ls e").stdout == "f\n"
    assert draft.apply()["applied"] == ["a", "e/g"] and list(drafts(user)) == ["mark"]
    assert sorted(snapshot(user.project)) == ["a", "d", "d/f", "e", "e/f"]


def test_the_hosts_work_beside_a_lasting_sandbox_is_no_conflict(user, live):
    user.write("a")
    commit_all(user)
    live.start("box", "--draft", "fix", "--git", "rw")
    user.shell("touch other .git/other")
    live.exec("box", "git", "commit", "--allow-empty", "-m", "Second", check=True)
    user.hutch("stop", "box", check=True)
    assert Draft(user).apply()["dropped"]


def test_a_merge_that_fills_the_disk_leaves_the_sandbox_its_edits(user):
    script = f"""mount -t tmpfs -o size=512k none $XDG_STATE_HOME; H={user.binary}; seq 9 > f
        $H start -q box --draft fix; trap '$H stop -q box' EXIT; $H exec box -c 'echo draft >> f'
        $H draft copy fix mark; (seq 10 130000; seq 9) > f
        $H draft apply --merge fix 2>&1 || $H exec box tail -1 f"""
    done = user.outside("unshare", "-Urm", "sh", "-ec", script,
                        env={"XDG_STATE_HOME": user.write(user.base / "state/.keep").parent})
    assert "merged f into the draft: No space" in done.stdout, done.stderr
    assert done.stdout.endswith("\ndraft\n")


def test_a_deletion_outlasts_a_killed_sandbox_and_a_refused_apply(user):
    draft = Draft(user)
    with Client(user, *draft.flags) as client:
        client.shell("mkdir d; touch d/gone clash")
        draft.apply("d")
        client.shell("rm d/gone")
        client.process.kill()
        client.process.wait()
    wait_until(lambda: not drafts(user)["fix"]["in_use"])
    user.write("clash", "host")
    draft.apply(code=1)
    assert draft.run("ls d").stdout == ""
