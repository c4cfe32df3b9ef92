"""--runtime runsc: what is its own. test_runsc_shared.py has what it shares with the native one."""

import glob
import json
import os
import re
import signal
from pathlib import Path

import pytest

from gvisor import with_runsc
from harness import proc_text, processes_with, wait_until
from mcp_client import Client, text_of
from probes import inside, outside, python

GVISOR = ["--runtime", "runsc"]
STRICT = [*GVISOR, "-p", "strict", "--timeout", "2m"]


@pytest.fixture
def user(user):
    return with_runsc(user)


@pytest.fixture
def anyone(anyone):
    return with_runsc(anyone)


def walls(result):
    return [entry["wall"] for entry in result["blocked"]]


def status_of(pid):
    return dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))


def processes_of(top):
    """Those at and below a process of the host's, by their first word."""
    found = {top: proc_text(top, "cmdline").split("\0")[0]}
    for thread in glob.glob("*", root_dir=f"/proc/{top}/task"):
        for child in proc_text(top, f"task/{thread}/children").split():
            found.update(processes_of(int(child)))
    return found


def kernel_of(top):
    return next(pid for pid, name in processes_of(top).items() if name == "runsc-sandbox")


def test_the_command_runs_on_gvisors_kernel_and_the_result_says_so(anyone):
    script = "uname -r; id -u; stat -c %u .; hostname"
    native, guest = (anyone.result(*flags, "-c", script) for flags in ([], GVISOR))
    assert (native["runtime"], guest["runtime"]) == ("native", "runsc")
    (hosts, *natively), (gvisors, *rest) = native["stdout"].split(), guest["stdout"].split()
    assert hosts == os.uname().release != gvisors and rest == natively
    assert re.search(r"runtime +runsc +# --runtime", anyone.hutch("explain", *GVISOR).stdout)


# It fails closed.


def fake_runsc(user, script):
    program = user.write(user.base / "bin/runsc", f"#!/bin/sh\n{script}\n", 0o755)
    return {"PATH": f"{program.parent}:/usr/bin:/bin"}


@pytest.mark.parametrize("script, words", [
    (None, "no runsc on the PATH"),
    ("echo 'flag provided but not defined: -directfs' >&2; exit 2", "runsc is too old"),
    ("echo 'cannot create sandbox: no platform' >&2; exit 128", "no platform"),
    ("exit 0", "did not say why"),
    ("exec unshare --pid --fork /run/hutch/gvisor/hutch guest", "not on gVisor's kernel"),
])
def test_without_a_working_runsc_nothing_runs(user, script, words):
    env = fake_runsc(user, script) if script else {"PATH": str(user.base)}
    result = user.result(*GVISOR, "/bin/touch", "ran", env=env)
    assert (result["status"], result["exit_code"]) == ("setup_failed", 125)
    assert words in result["message"] and "release 20240729 or later" in result["message"]
    assert result["runtime"] == "runsc" and not (user.project / "ran").exists()
    assert words in user.hutch("start", "box", *GVISOR, env=env).stderr


def test_a_runsc_that_a_sandbox_could_have_planted_is_not_run(user):
    user.write("bin/runsc", f"#!/bin/sh\ntouch {user.project}/planted\n", 0o755)
    done = user.run(*GVISOR, "/bin/true", env={"PATH": user.project / "bin"})
    assert done.returncode == 125 and "a sandbox can write to" in done.stderr
    assert user.run(*GVISOR, "true", env={"PATH": f"{user.project}/bin:{user.env['PATH']}"},
                    check=True)
    assert not (user.project / "planted").exists()


def test_if_inside_does_not_drop_the_runtime(user):
    def nested(*flags):
        return user.run("--ro", user.binary, user.binary, "run", "--if-inside", "run", *flags,
                        "touch", "ran").returncode, (user.project / "ran").exists()
    assert nested(*GVISOR) == (125, False)
    assert nested() == (0, True)


@pytest.mark.parametrize("option", ["--why", "--nesting=yes", "--device=/dev/zero"])
def test_what_cannot_hold_is_refused(user, option):
    done = user.run(*GVISOR, option, "true")
    assert done.returncode == 125 and f"{option.split('=')[0]} does not work with" in done.stderr


def test_the_doctor_tries_it(user):
    def check(**more):
        report = json.loads(user.hutch("doctor", "--json", **more).stdout)
        return next(check for check in report["checks"] if check["name"] == "runsc")
    assert check()["state"] == "holds"
    broken = check(env=fake_runsc(user, "exit 0"))
    assert broken["state"] == "weaker" and "20240729" in broken["detail"]


def test_a_kernel_that_dies_fails_the_job_and_is_replaced(user, live):
    live.start("box", *GVISOR)
    with live.spawn("box", "--json", "-c", "touch began; sleep 100") as job:
        wait_until((user.project / "began").exists)
        os.kill(kernel_of(live.pid("box")), signal.SIGKILL)
        result = json.loads(job.communicate(timeout=60)[0])
    assert (result["status"], result["exit_code"]) == ("signaled", 137)
    assert any("gVisor ended" in note for note in result["notes"])
    again = live.result("box", "uname", "-r")
    assert (again["exit_code"], again["runtime"]) == (0, "runsc")
    assert again["stdout"].strip() != os.uname().release


def test_root_cannot_write_to_a_setuid_file_through_a_mapping(root):
    change = "import mmap; f = open('bin/program', 'r+b'); mmap.mmap(f.fileno(), 0)[:1] = b'n'"
    for mode, expected in (0o4755, "text"), (0o2755, "text"), (0o755, "next"):
        program = root.write("bin/program", "text", mode=mode)
        done = with_runsc(root).run(*GVISOR, "python3", "-c", change)
        assert program.read_text() == expected
        assert (f"such as {program}" in done.stderr) == (expected == "text")


def test_root_is_refused_where_setuid_files_cannot_be_looked_for(root):
    root.outside("bash", "-ec", "for i in $(seq 21); do mkdir $0; cd $0; done", "d" * 200,
                 check=True)
    result = with_runsc(root).result(*GVISOR, "true")
    assert result["status"] == "setup_failed" and "look for setuid files" in result["message"]


# What runsc needs is opened for runsc alone.


def test_the_command_has_the_usual_filter_and_no_way_to_init(anyone):
    code = """
print(call(272, 97, 0x10000000), call(101, 117, 0, 0, 0, 0), attempt(os.kill, 1, 0),
      attempt(open, "/proc/1/mem"), os.listdir("/run/hutch/gvisor/stage"))
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("Cap")))
"""
    attempts, rights = inside(anyone, code, *STRICT).splitlines()
    assert attempts == "EPERM EPERM EPERM EACCES []"
    assert {int(each, 16) for each in rights.split()} == {0}


def test_runsc_itself_stays_within_the_sandbox(anyone, live):
    anyone.write(anyone.home / "private")
    live.start("box", *GVISOR)
    processes = processes_of(live.pid("box"))
    runsc = [pid for pid, name in processes.items() if name.startswith("runsc")]
    assert {processes[pid] for pid in runsc} == {"runsc", "runsc-gofer", "runsc-sandbox"}
    assert {(status_of(pid)["Seccomp"], status_of(pid)["NoNewPrivs"]) for pid in runsc} == {
        ("2", "1")}

    root = Path(f"/proc/{next(pid for pid in runsc if processes[pid] == 'runsc')}/root")
    assert (root / str(anyone.project)[1:]).exists()
    assert not (root / str(anyone.home)[1:] / "private").exists()
    stage = root / "run/hutch/gvisor/stage"
    assert os.listdir(stage / "root/proc") == []
    assert os.statvfs(stage / "proc").f_flag & os.ST_RDONLY


def test_a_guarded_path_cannot_be_renamed_or_removed(anyone):
    anyone.git("init")
    anyone.write(".env", "KEY=decoy\n")
    anyone.write("plain")
    code = """
print(attempt(os.rename, ".git", "a"), attempt(os.unlink, ".env"), attempt(os.rename, "plain", "b"))
print(open(".env").read())
"""
    assert inside(anyone, code, *GVISOR).split() == ["EBUSY", "EBUSY", "ok"]


def test_a_guard_that_is_put_back_holds_for_a_file_that_was_used_meanwhile(user, live):
    user.git("init")
    live.start("box", *GVISOR, "--git", "rw")
    live.detach("box", "-c", "while :; do stat .git/config; sleep 0.02; done > /dev/null")
    user.git("config", "some.thing", "1")
    wait_until(lambda: "Read-only" in live.exec("box", "-c", ": >> .git/config").stderr)


# The six walls of -p strict.


def test_strict_network_files_and_identity(anyone):
    code = """
only_loopback()
print(attempt(socket.create_connection, ("192.0.2.1", 8080)))
for folder in os.environ["HOME"], "/usr", "/", "/dev", ".":
    print(attempt(open, folder + "/probe", "w"))
print(os.getuid(), attempt(os.setuid, 0))
os.system("cp /bin/true /tmp/true")
print(attempt(os.execv, "/tmp/true", ["true"]))
"""
    said = inside(anyone, code, *STRICT).split()
    network, *refused, workspace, uid, becoming_root, running = said
    assert (workspace, uid, running) == ("ok", "10001", "EACCES") and "UNREACH" in network
    assert set(refused) <= {"EROFS", "EACCES"} and becoming_root in ("EPERM", "EINVAL")


@pytest.mark.parametrize("who, by", [("user", "watch"), ("root", "auto")])
def test_strict_memory_with_and_without_a_cgroup(request, who, by):
    user = with_runsc(request.getfixturevalue(who))

    def allocate(megabytes, seconds):
        code = f"block = b'x' * ({megabytes} << 20); time.sleep({seconds}); print('survived')"
        return user.result(*STRICT, "--limits-by", by, *python(code))
    assert allocate(150, 0.3)["stdout"] == "survived\n"
    result = allocate(900, 20)
    assert (result["status"], result["stdout"], walls(result)) == ("out_of_memory", "", ["memory"])
    assert (result["limits_by"]["memory"] == "watch") == (by == "watch")


FORKS = """
for count in range(40):
    try:
        if os.fork() == 0:
            time.sleep(100)
            os._exit(0)
    except BlockingIOError:
        sys.exit(print(count) or 1)
print("all")
"""


def test_strict_counts_the_commands_processes(anyone):
    roomy = [*STRICT, "--memory", "1G"]  # under gVisor the forks take nearly all of strict's
    result = anyone.result(*roomy, *python(FORKS))
    assert (result["stdout"], walls(result)) == ("31\n", ["pids"])
    assert result["limits_by"]["pids"] == "rlimit"
    assert inside(anyone, FORKS, *roomy, "--pids", "41") == "all"


def test_strict_ends_a_command_that_blocks_every_signal(user):
    code = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\nwhile True: pass"
    result = user.result(*STRICT, "--timeout", "3s", *python(code))
    assert (result["status"], result["exit_code"]) == ("timeout", 124)


def test_the_other_limits(user):
    code = """
print(*resource.getrlimit(resource.RLIMIT_NOFILE))
file = os.open("big", os.O_WRONLY | os.O_CREAT)
print(call(285, 47, file, 1, 0, 1 << 20), attempt(os.ftruncate, file, 1 << 20))
"""
    limits = ["--open-files", "20", "--file-size", "64K"]
    assert inside(user, code, *GVISOR, *limits).split() == ["20", "20", "ENOTSUP", "EFBIG"]
    assert outside(user, code).split()[2:] == ["ok", "ok"]


# Sandboxes that last.


def test_jobs_share_one_guest_and_a_timeout_ends_only_its_own(user, live):
    live.start("box", *GVISOR)
    live.exec("box", "-c", "echo kept > /tmp/note; sleep 1001 > /dev/null &", check=True)
    with live.spawn("box", "-c", "setsid sleep 1002 & echo; sleep 1003") as cancelled:
        cancelled.stdout.readline()
        cancelled.terminate()
        assert cancelled.wait(60) in (-signal.SIGTERM, 128 + signal.SIGTERM)
    late = live.result("box", "--timeout", "2s", "-c", "setsid sleep 1004 & sleep 1005")
    assert late["status"] == "timeout"
    left = live.result("box", "-c", "cat /tmp/note; ps -eo args= | grep '^sleep'; kill -USR1 $$")
    assert (left["stdout"], left["signal"]) == ("kept\nsleep 1001\n", "SIGUSR1")


def test_stop_gives_the_guests_processes_their_grace(user, live):
    live.start("box", *GVISOR, "--", "sh", "-c",
               "trap 'touch clean; exit' TERM; touch began; sleep 100 & wait")
    wait_until((user.project / "began").exists)
    processes = processes_of(live.pid("box"))
    user.hutch("stop", "box", check=True)
    assert (user.project / "clean").exists()
    wait_until(lambda: not set(processes) & set(processes_with("runsc")))


def test_a_long_command_line_arrives(user):
    words = ["x" * 100_000] * 10
    assert user.run(*GVISOR, "sh", "-c", 'echo "$*" | wc -c', "-", *words).stdout == "1000010\n"


def test_mcp_and_its_file_tools_see_the_same_files(user):
    with Client(user, *GVISOR) as client:
        client.call("write_file", path="/tmp/x", content="a\n")
        result = client.shell("cat /tmp/x; echo b > /tmp/y; exit 3")
        assert (result["stdout"], result["exit_code"], result["runtime"]) == ("a\n", 3, "runsc")
        assert "b" in text_of(client.call("read_file", path="/tmp/y"))


def test_a_timeout_spares_another_job_that_has_a_terminal(user):
    with Client(user, *GVISOR) as client:
        job = client.shell("read line; echo got $line", background=True)["job"]
        assert client.shell("sleep 100", timeout=1)["status"] == "timeout"
        assert "got it" in text_of(client.call("job", job=job, input="it\n", wait=60))
