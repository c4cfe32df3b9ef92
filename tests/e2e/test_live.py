"""Live sandboxes: start, exec, ps, logs and stop. test_terminal.py has exec on a terminal."""

import json
import os
import re
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import UNPRIVILEGED, processes_with, wait_until
from probes import PYTHON


@pytest.fixture
def marker():
    """A length of sleep that no other process on the machine has."""
    return f"600.{uuid.uuid4().int % 10 ** 12}"


def sleepers(marker):
    return processes_with(f"sleep\0{marker}\0")


def test_jobs_share_files_and_processes(anyone, live, marker):
    live.start("box")
    live.exec("box", "-c", f"echo kept > /tmp/note; sleep {marker} &", check=True)
    assert live.exec("box", "cat", "/tmp/note").stdout == "kept\n"
    wait_until(lambda: sleepers(marker))
    anyone.hutch("stop", "box", check=True)
    assert not sleepers(marker) and live.ps() == []


SAME = {
    "streams": ["-c", "cat; echo two >&2; exit 3"],
    "the shell's name": ["-c", "nosuch"],
    "no program": ["nosuch"],
    "no folder": ["--chdir", "nosuch", "true"],
    "a signal": ["-c", "kill -SEGV $$"],
    "a timeout": ["--timeout", "2s", "-c", "echo before; sleep 50"],
    "cut output": ["--max-output", "100", "seq", "1000"],
    "variables": ["-e", "A=a b", "-e", "LC_*", "-c", "echo $A $LC_TEST $DECOY"],
    "no interpreter": ["./script"],
    "a folder": ["--chdir", "..", "pwd"],
    "bytes": ["printf", "%s|", "\udcff", "", "a=b"],
    "many words": ["sh", "-c", "echo $#", *["x" * 100] * 10_000],
}


@pytest.mark.parametrize("case", SAME)
def test_exec_is_run_to_its_caller(user, live, case):
    user.git("init", "-q")
    user.write("sub/script", "#!/nosuch\n").chmod(0o755)
    live.start("box")
    more = dict(cwd="sub", input="one\n", env={"LC_TEST": "passed", "DECOY": "left"})
    run, job = user.run(*SAME[case], **more), live.exec("box", *SAME[case], **more)
    assert (job.returncode, job.stdout, job.stderr) == (run.returncode, run.stdout, run.stderr)
    assert run.stdout or run.stderr

    run, job = user.result(*SAME[case], **more), live.result("box", *SAME[case], **more)
    for result in run, job:
        del result["seconds"], result["usage"]
    assert job == run


def test_a_jobs_result_says_what_holds_each_limit(user, live):
    limits = "--disk", "50M", "--memory", "200M"
    live.start("box", *limits)
    assert live.result("box", "true")["limits_by"] == user.result(*limits, "true")["limits_by"]


def test_a_wall_is_named_with_a_hint_that_works(user, live):
    user.write(".env", "KEY=decoy\n")
    said = live.exec(live.start("box"), "cat", ".env").stderr
    assert "belongs to hutch start, after hutch stop box" in said
    user.hutch("stop", "box", check=True)
    live.start("box", *re.search("allow it with (.*)", said)[1].split())
    assert live.exec("box", "cat", ".env").stdout == "KEY=decoy\n"


def test_a_job_has_its_callers_umask_and_limit_on_files(user, live):
    live.start("box")
    for words in "run", "exec box":
        done = user.shell(f'umask 027; ulimit -Sn 99; "$HUTCH_BIN" {words} -c "umask; ulimit -n"')
        assert done.stdout == "0027\n99\n"


HITS = {
    "a hidden file": ([], "cat .env", "--ro .env"),
    "git's data": ([], "git commit --allow-empty -m x", "--git rw"),
    "a path": (["--why"], "cat ~/notes", "notes"),
}


@pytest.mark.parametrize("case", HITS)
def test_a_wall_is_not_named_to_a_later_job_that_ends_first(user, live, case):
    options, command, hint = HITS[case]
    user.git("init", "-q")
    user.write(".env", "KEY=decoy\n")
    user.write("../notes")
    live.start("box", *options, "-e", "EMAIL=a@b.test", "-e", "GIT_AUTHOR_NAME=a",
               "-e", "GIT_COMMITTER_NAME=a")
    with live.spawn("box", "-c", f"{command}; echo; read x; exit 1") as first:
        first.stdout.readline()
        assert live.exec("box", "false").stderr == ""
        said = first.communicate("\n")[1]
    assert re.search(f"allow it with .*{hint}", said) and "Other processes" not in said


def test_a_wall_that_either_of_two_jobs_may_have_hit_is_named_as_such(user, live):
    user.write(".env", "KEY=decoy\n")
    live.start("box", "--", "sleep", "50")
    for said in live.exec("box", "cat", ".env").stderr, user.hutch("logs", "box").stderr:
        assert "--ro .env" in said and "Other processes ran" in said


def test_input_that_a_job_does_not_read_stays_unread(user, live):
    live.start("box")
    user.write("lines", "1\n2\n3\n")
    script = '{ "$HUTCH_BIN" exec box -c "read x; echo job \\$x"; cat; }'
    for line in f"{script} < lines", f"cat lines | {script}":
        assert user.shell(line).stdout == "job 1\n2\n3\n"


def test_a_reader_that_leaves_or_stalls_concerns_its_own_job_alone(user, live):
    live.start("box")
    done = user.shell('"$HUTCH_BIN" exec box yes | head -1; echo ${PIPESTATUS[0]}')
    assert done.stdout == "y\n141\n"
    with live.spawn("box", "yes") as stalled:
        stalled.stdout.read(1)
        assert live.exec("box", "echo", "served").stdout == "served\n"
        stalled.kill()


def test_a_background_process_outlives_the_pipe_that_it_prints_to(live):
    live.start("box")
    live.exec("box", "-c", "(sleep 0.2; seq 100000 && touch /tmp/done) &", check=True)
    wait_until(lambda: live.exec("box", "test", "-e", "/tmp/done").returncode == 0)


def test_signals_reach_the_job(live):
    live.start("box")
    script = "trap 'echo usr1' USR1; trap 'echo term; exit' TERM; echo; while :; do sleep .1; done"
    with live.spawn("box", "-c", script) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGUSR1)
        assert job.stdout.readline() == "usr1\n"
        job.terminate()
        assert job.stdout.read() == "term\n" and job.wait() == 143


def test_a_killed_client_ends_its_job_and_no_other(live, marker):
    live.start("box", "--", "sleep", marker + "1")
    with live.spawn("box", "-c", f"setsid sleep {marker} & sleep {marker}") as client:
        wait_until(lambda: len(sleepers(marker)) == 2)
        client.kill()
    wait_until(lambda: not sleepers(marker))
    assert sleepers(marker + "1")


def test_a_killed_supervisor_takes_its_sandbox_along_and_frees_the_name(anyone, live, marker):
    live.start("box", "--draft", "work")
    with live.spawn("box", "-c", f"echo kept > file; sleep {marker} & echo; wait") as client:
        client.stdout.readline()
        os.kill(live.pid("box"), signal.SIGKILL)
        assert client.wait() == 137 and "supervisor of box was killed" in client.stderr.read()
    wait_until(lambda: not sleepers(marker))
    assert live.ps() == [] and "no sandbox named box" in live.exec("box", "true").stderr
    live.start("box", "--draft", "work")
    assert live.exec("box", "cat", "file").stdout == "kept\n"


def test_a_stopped_supervisor_holds_up_no_timeout_signal_or_stop(user, live):
    pid = live.pid(live.start("box"))
    with live.spawn("box", "-c", "echo; sleep 50") as running:
        running.stdout.readline()
        os.kill(pid, signal.SIGSTOP)
        running.terminate()
        late = live.exec("box", "--timeout", "0.1s", "touch", "late")
        assert late.returncode == 124 and "did not start" in late.stderr
        assert running.wait(30) == 143 and "does not answer" in running.stderr.read()
    os.kill(pid, signal.SIGCONT)
    live.exec("box", "sleep", "0.1", check=True)
    assert not (user.project / "late").exists()
    os.kill(pid, signal.SIGSTOP)
    user.hutch("stop", "box", check=True)


def test_a_supervisor_is_not_held_to_its_starters_soft_limit_on_files(user, live):
    user.shell('ulimit -Sn 40; "$HUTCH_BIN" start box')
    for _ in range(20):
        live.exec("box", "-c", "sleep 50 &", check=True)


def test_one_of_many_starts_gets_the_name(user, live):
    with ThreadPoolExecutor(8) as pool:
        starts = list(pool.map(lambda _: user.hutch("start", "box"), range(8)))
    assert sorted(done.returncode for done in starts) == [0] + [125] * 7
    assert all("running already" in done.stderr for done in starts if done.returncode)


@pytest.mark.parametrize("words, code, said", [
    (["--", "nosuch"], 127, "command not found"),
    (["--ro", "/nosuch"], 125, "/nosuch"),
    (["--chdir", "/nosuch", "--", "true"], 125, "/nosuch"),
])
def test_a_start_that_fails_leaves_nothing(user, live, words, code, said):
    done = user.hutch("start", "box", *words)
    assert done.returncode == code and said in done.stderr
    assert live.ps() == []
    live.start("box")


@pytest.mark.parametrize("name", ["", "../up", ".dot", "a b", "x" * 65])
def test_a_bad_name(user, name):
    for command in "start", "exec", "stop":
        done = user.hutch(command, name)
        assert done.returncode == 125 and "cannot name a sandbox" in done.stderr


def test_the_longest_name_in_a_deep_state_folder(user, live):
    user.env["XDG_STATE_HOME"] = str(user.home / ("deep/" * 30))
    assert live.exec(live.start("x" * 64), "echo", "up").stdout == "up\n"


def test_a_name_belongs_to_its_workspace(user, live):
    other = user.write("../other/file").parent
    user.write("sub/file")
    live.start("box", "-e", "WHERE=project")
    live.start("box", "-e", "WHERE=other", cwd=other)
    done = live.exec("box", "-c", "echo $WHERE $PWD", cwd="sub")
    assert done.stdout == f"project {user.project}/sub\n"
    assert live.exec("box", "--workspace", other, "-c", "echo $WHERE").stdout == "other\n"
    assert [entry["workspace"] for entry in live.ps()] == [str(user.project)]
    assert len(live.ps("--all")) == 2


def test_a_sandbox_without_a_workspace_is_named_where_it_was_started(live):
    live.start("db", "--workspace", "none")
    assert live.exec("db", "pwd").stdout == "/workspace\n"


def test_detached_jobs_and_their_logs(user, live):
    live.start("box", "--", "sh", "-c", "echo first; exec sleep 50")
    job = live.detach("box", "-c", "echo out; echo err >&2; until [ -e go ]; do sleep 0.02; done; "
                                   "echo last; exit 3")
    assert job == "2"
    wait_until(lambda: user.hutch("logs", "box", job).stdout == "out\nerr\n")
    with user.start(user.binary, "logs", "box", job, "-f", stdout=subprocess.PIPE) as follower:
        assert follower.stdout.read(8) == b"out\nerr\n"
        user.write("go")
        assert follower.stdout.read() == b"last\n"
    assert user.hutch("logs", "box").stdout == "first\n"

    [entry] = live.ps()
    assert (entry["name"], entry["ports"]) == ("box", [])
    assert [(job["job"], job["status"], job["exit_code"]) for job in entry["jobs"]] == [
        (1, "running", None), (2, "exited", 3)]
    assert re.search(r"job 1 +running .* sh -c 'echo first", user.hutch("ps").stdout)
    assert "no job 9" in user.hutch("logs", "box", "9").stderr


def test_a_log_keeps_the_last_megabyte_and_says_so(user, live):
    live.start("box")
    job = live.detach("box", "seq", "1000000")
    wait_until(lambda: live.ps()[0]["jobs"][0]["status"] == "exited")
    whole = user.outside("seq", "1000000").stdout
    done = user.hutch("logs", "box", job)
    assert done.stdout == whole[-2 ** 20:]
    assert f"lost {len(whole) - 2 ** 20} bytes" in done.stderr


def test_only_the_last_logs_are_kept(user, live):
    live.start("box")
    for number in range(34):
        live.detach("box", "echo", str(number))
    wait_until(lambda: len(live.ps()[0]["jobs"]) == 32)
    assert "nothing of it is kept" in user.hutch("logs", "box", "2").stderr
    assert user.hutch("logs", "box", "3").stdout == "2\n"


def test_text_from_inside_stays_text_in_ps(user, live):
    live.start("box", "--", "sh", "-c", "exec sleep 50 # \x1b]0;title\x07\n")
    assert "\x1b" not in user.hutch("ps").stdout and "\\x1b" in user.hutch("ps").stdout


@pytest.mark.parametrize("job", [[], ["1"]], ids=["the sandbox", "a job"])
def test_stop_gives_a_grace_and_then_kills(user, live, marker, job):
    live.start("box", "-c", "trap 'echo tidy > note; exit' TERM; "
                            f"(trap '' TERM; exec sleep {marker}) & wait")
    wait_until(lambda: sleepers(marker))
    user.hutch("stop", "box", *job, check=True)
    assert (user.project / "note").read_text() == "tidy\n" and not sleepers(marker)
    assert len(live.ps()) == len(job)


def test_stop_reaches_what_a_finished_job_left_and_tells_a_running_one(user, live):
    live.start("box")
    live.exec("box", "-c", "(trap 'echo tidy > note; exit' TERM; touch up; sleep 50 & wait) &")
    wait_until((user.project / "up").exists)
    with live.spawn("box", "-c", "echo; sleep 50") as client:
        client.stdout.readline()
        user.hutch("stop", "box", check=True)
        assert client.wait() == 143 and "Cancelled by hutch stop" in client.stderr.read()
    assert (user.project / "note").read_text() == "tidy\n"


def test_idle_counts_from_the_last_job(live):
    live.start("box", "--idle", "0.5s", "-c", "until [ -e over ]; do sleep 0.05; done")
    time.sleep(0.8)
    assert live.exec("box", "touch", "over").returncode == 0
    wait_until(lambda: live.ps() == [])


def test_a_sandbox_is_not_idle_before_its_first_job(user, live):
    user.outside("strace", "-o", "/dev/null", "-e", "inject=sendmsg:delay_enter=300ms:when=1",
                 user.binary, "start", "box", "--idle", "1ms", "--", "touch", "ran", check=True)
    wait_until(lambda: live.ps() == [])
    assert (user.project / "ran").exists()


def test_an_idle_supervisor_never_wakes(live):
    live.exec(live.start("box"), "true", check=True)
    status = Path(f"/proc/{live.pid('box')}/status")

    def wakes():
        time.sleep(0.6)
        return re.findall(r"ctxt_switches:\s+(\d+)", status.read_text())
    assert wakes() == wakes()


def test_the_sandboxs_limits_hold_for_each_job(live):
    live.start("box", "--timeout", "2s", "--max-output", "100")
    result = live.result("box", "--timeout", "1h", "sleep", "20")
    assert result["status"] == "timeout" and "timeout of 2s" in result["message"]
    assert live.result("box", "seq", "1000")["truncated"]
    assert len(live.exec("box", "seq", "1000").stdout) < 200
    assert not live.result("box", "--max-output", "1M", "seq", "1000")["truncated"]


@pytest.mark.parametrize("option", [["--rw", "/"], ["--net", "host"], ["-p", "install"]])
def test_a_job_cannot_widen_the_policy(live, option):
    done = live.exec(live.start("box"), *option, "true")
    assert done.returncode == 125 and "not an option of this command" in done.stderr


def test_going_over_the_memory_limit_ends_the_largest_job(anyone, live, marker):
    live.start("box", "--memory", "200M", "--", "sleep", marker)
    hog = "import time; x = b'x' * 400_000_000; time.sleep(20)"
    result = live.result("box", PYTHON, "-c", hog)
    assert result["status"] == "out_of_memory" and result["blocked"][0]["wall"] == "memory"
    assert sleepers(marker) and live.result("box", "false")["blocked"] == []


def test_a_script_that_loses_a_child_to_the_memory_limit_is_told(live):
    live.start("box", "--memory", "100M")
    hog = f"{PYTHON} -c \"import time; x = b'x' * 200_000_000; time.sleep(20)\""
    assert live.result("box", "-c", f"{hog}; true")["blocked"][0]["wall"] == "memory"
    with live.spawn("box", "-c", "echo; read x; exit 1") as other:
        other.stdout.readline()
        assert live.result("box", "-c", f"{hog}; exit $?")["blocked"][0]["wall"] == "memory"
        said = other.communicate("\n")[1]
    assert "blocked" not in said and "may have been another job's" in said


def test_guards_are_renewed_before_each_job(anyone, live):
    live.start("box")
    anyone.git("init", "-q")
    anyone.write(".env", "KEY=decoy\n")
    anyone.write("plain", "shown\n")
    done = live.exec("box", "-c", "cat .env plain; touch .git/hooks/pre-commit")
    assert done.stdout == "shown\n" and not (anyone.project / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize("asked", ["--json > r.json", "--result r.json"])
def test_a_job_cannot_forge_its_result(user, live, asked):
    live.start("box")
    user.shell(f'"$HUTCH_BIN" exec box -c "touch control; rm r.json; echo forged > r.json" {asked}',
               check=False)
    assert (user.project / "control").exists()
    assert json.loads((user.project / "r.json").read_text())["exit_code"] == 1


def test_a_guard_in_the_users_shell_files_is_renewed_too(user, live):
    """Later plans do not look for these files again, and must still know where they are shown."""
    token = user.write(user.home / ".vim/plugin/token", "old")
    live.start("box", "--hide", token)
    user.write(token.with_name("new"), "private").rename(token)
    user.write(token.with_name("other"), "public")
    assert live.exec("box", "cat", token, token.with_name("other")).stdout == "public"


def test_each_job_has_a_line_in_the_log(user, live):
    live.start("box", "--log", "../log", "--", "echo", "one")
    live.exec("box", "echo", "three")
    user.hutch("stop", "box", check=True)
    lines = map(json.loads, (user.home / "log").read_text().splitlines())
    assert sorted((line["command"], line["result"]["stdout_bytes"]) for line in lines) == [
        (["echo", "one"], 4), (["echo", "three"], 6)]


@pytest.mark.slow
def test_more_clients_than_jobs_wait_their_turn(user, live):
    live.start("box")
    clients = [live.spawn("box", "-c", f"echo {n}; until [ -e go ]; do sleep 0.5; done")
               for n in range(70)]
    wait_until(lambda: len(live.ps()[0]["jobs"]) == 64)
    assert "which is the most" in live.exec("box", "--detach", "true").stderr
    user.write("go")
    assert [client.communicate()[0] for client in clients] == [f"{n}\n" for n in range(70)]


def test_root_works_as_the_workspaces_owner(root, live):
    os.chown(root.project, UNPRIVILEGED, UNPRIVILEGED)
    assert live.exec(live.start("box"), "-c", "touch file; echo hi > /dev/stdout").stdout == "hi\n"
    assert (root.project / "file").stat().st_uid == UNPRIVILEGED


def test_hutch_sh_sends_every_call_to_one_sandbox(user, live):
    shell = Path(user.binary).with_name("hutch-sh")
    user.write("../secret", "decoy")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: user.outside(shell, "-lc", f"touch /tmp/{n}"), range(4)))
    done = user.outside(shell, "-c", 'echo "$1" /tmp/?; cat ~/secret', "name", "a b")
    assert (done.returncode, done.stdout) == (1, "a b /tmp/0 /tmp/1 /tmp/2 /tmp/3\n")
    assert [entry["name"] for entry in live.ps()] == ["agent"]
