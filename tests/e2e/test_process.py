"""The walls around the process: descriptors, privileges, PID 1, signals and the deadline."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import processes_with, wait_until
from probes import inside, outside, python

NAMESPACES = "cgroup ipc mnt net pid user uts".split()

# If a signal comes just as a sleep begins, Python runs the handler only when the sleep is over.
AWAIT_SIGNAL = "\nprint()\nfor _ in range(800): time.sleep(0.05)"


@pytest.fixture
def marker():
    """A number of seconds to sleep by which this test's processes can be found."""
    return f"40.{uuid.uuid4().int % 10**12:012}"


def start_and_wait(user, *words, **more):
    """Starts a run whose command prints a line when it is ready."""
    run = user.start(user.binary, "run", *words, stdout=subprocess.PIPE, text=True, **more)
    assert run.stdout.readline()
    return run


def test_every_namespace_is_new(anyone):
    code = f"print(*[os.readlink('/proc/self/ns/' + name) for name in {NAMESPACES}])"
    ours, theirs = outside(anyone, code).split(), inside(anyone, code).split()
    assert len(theirs) == len(NAMESPACES) and not set(ours) & set(theirs)


def test_identity(anyone):
    uid = anyone.uid or 1000
    code = "import pwd; print(os.getuid(), pwd.getpwuid(os.getuid()).pw_name, platform.node())"
    assert inside(anyone, code) == f"{uid} tester hutch"
    assert inside(anyone, code, "--user", "4242") == "4242 tester hutch"


def test_only_three_descriptors_reach_the_command(anyone):
    folder = os.open(anyone.base, os.O_RDONLY)
    code = "print([fd for fd in range(3, 200) if attempt(os.fstat, fd) == 'ok'])"
    assert outside(anyone, code, pass_fds=[folder]) == f"[{folder}]"
    assert inside(anyone, code, pass_fds=[folder]) == "[]"

    through = f"/proc/self/fd/{folder}"
    assert anyone.outside("ls", through, pass_fds=[folder]).stdout == "home\n"
    assert anyone.run("--chdir", through, "ls", pass_fds=[folder]).returncode == 125
    os.close(folder)


def test_closed_standard_descriptors_are_no_way_in(user):
    user.shell("$HUTCH_BIN run -c 'cat; echo fine > out' <&- >&- 2>&-")
    assert (user.project / "out").read_text() == "fine\n"


def test_environment_is_cleared(anyone):
    done = anyone.run("env", env={"TOKEN": "decoy", "TZ": "UTC", "TERM": "vt100", "LANG": "C"})
    assert dict(line.split("=", 1) for line in done.stdout.splitlines()) == {
        "PATH": anyone.env["PATH"], "HOME": str(anyone.home), "USER": "tester", "TZ": "UTC",
        "LANG": "C.UTF-8", "TERM": "vt100", "PYTHONUNBUFFERED": "1", "HUTCH": "1",
        "SHELL": "/bin/bash"}


def test_init_holds_nothing_of_the_host(anyone):
    code = """
assert os.getpid() == 2
print(os.getppid(), open('/proc/1/cmdline').read().rstrip('\\0'))
print(attempt(open, '/proc/1/environ'), attempt(open, '/proc/1/mem'))
print(attempt(os.readlink, '/proc/1/fd/0'), attempt(os.listdir, '/proc/1/root'))
print(call(101, 117, 0x4206, 1, 0, 0))  # PTRACE_SEIZE
print(open('/proc/1/net/dev').read().count(':'), attempt(open, '/proc/self/environ'))
"""
    said = inside(anyone, code, "-e", "GIVEN=decoy", env={"TOKEN": "decoy"}).split()
    assert said[:4] == ["1", "hutch", "EACCES", "EACCES"]
    assert said[4] in ("EACCES", "ENOENT") and said[5:] == ["EACCES", "EPERM", "1", "ok"]


def test_init_is_not_dumpable(user):
    """Landlock keeps tracers off too, where there is one. This shows in who owns the entries."""
    code = "print([os.stat(f'/proc/{pid}/environ').st_uid == os.getuid() for pid in (1, 2)])"
    assert inside(user, code) == "[False, True]"


@pytest.mark.parametrize("process", ["self", "1"])
def test_no_capabilities_and_no_new_privileges(anyone, process):
    def status(done):
        return dict(line.split(":\t", 1) for line in done.stdout.splitlines() if ":\t" in line)

    assert int(status(anyone.outside("cat", "/proc/self/status"))["CapBnd"], 16) != 0
    found = status(anyone.run("cat", f"/proc/{process}/status"))
    sets = ["Inh", "Prm", "Eff", "Amb"] + ["Bnd"] * (process == "self")  # init never execs
    assert {int(found[f"Cap{name}"], 16) for name in sets} == {0}
    assert found["NoNewPrivs"] == "1"


def test_setuid_0_fails(anyone):
    code = "print(attempt(os.setuid, os.getuid()), attempt(os.setuid, 0))"
    assert inside(anyone, code, "-p", "strict") == "ok EINVAL"


def test_no_core_dumps(anyone):
    code = """
try:
    resource.setrlimit(resource.RLIMIT_CORE, (4096, 4096))
except ValueError:
    pass
print(resource.getrlimit(resource.RLIMIT_CORE)[1])
"""
    if resource.getrlimit(resource.RLIMIT_CORE)[1] in range(4096):
        pytest.skip("core dumps are limited outside too, so there is no control")
    is_piped = Path("/proc/sys/kernel/core_pattern").read_text().startswith("|")
    assert outside(anyone, code) == "4096"
    assert inside(anyone, code) == ("1" if is_piped else "0")


def test_signal_mask_and_dispositions_are_reset(anyone):
    def disturb():
        for number in signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1])

    def masks(done):
        return [int(line.split()[1], 16) for line in done.stdout.splitlines()]

    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert all(masks(anyone.outside(*show, preexec_fn=disturb)))
    assert masks(anyone.run(*show, preexec_fn=disturb)) == [0, 0]
    assert anyone.run("-c", "exit 7", preexec_fn=disturb).returncode == 7


def test_the_command_has_all_the_callers_cpus(anyone):
    code = "print(os.sched_getaffinity(0))"
    assert inside(anyone, code) == outside(anyone, code)


def test_init_reaps_orphans(user):
    code = """
reader, writer = os.pipe()
if os.fork() == 0:
    orphan = os.fork()
    if orphan:
        os.write(writer, b'%d' % orphan)
    os._exit(0)
os.wait()
orphan, deadline = os.read(reader, 16).decode(), time.time() + 20
while os.path.exists('/proc/' + orphan) and time.time() < deadline:
    time.sleep(0.01)
print(os.path.exists('/proc/' + orphan))
"""
    assert inside(user, code) == "False"


def test_the_rest_is_killed_when_the_command_exits(anyone, marker):
    script = f"setsid sleep {marker} & (trap '' TERM HUP; sleep {marker}) & sleep 0.1; echo done"
    assert anyone.run("-c", script, timeout=30).stdout == "done\n"
    assert processes_with(marker) == []


def test_the_sandbox_dies_with_hutch(anyone, marker):
    with start_and_wait(anyone, "-c", f"setsid sleep {marker} & echo; sleep {marker}") as run:
        assert len(processes_with(marker)) >= 2
        run.kill()
    wait_until(lambda: not processes_with(marker), 20)


def test_the_sandbox_dies_with_hutch_even_if_init_is_stopped(user, marker):
    with start_and_wait(user, "-c", f"echo; sleep {marker}") as run:
        init = os.pidfd_open(int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text()))
        signal.pidfd_send_signal(init, signal.SIGSTOP)
        run.kill()
    try:
        wait_until(lambda: not processes_with(marker), 20)
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(init, signal.SIGKILL)
        os.close(init)


@pytest.mark.parametrize("script", [
    "while :; do :; done",
    "trap '' TERM INT HUP ALRM; sleep {marker}",
    "[ $$ = 2 ] && kill -STOP 1 -1; kill -STOP $$; sleep {marker}",
    "[ $$ = 2 ] && kill -KILL 1; setsid sleep {marker} & wait",
])
def test_the_deadline_holds(anyone, marker, script):
    result = anyone.result("-p", "strict", "--timeout", "2s", "-c",
                           "echo so far; " + script.format(marker=marker), timeout=30)
    assert (result["status"], result["exit_code"], result["timed_out"]) == ("timeout", 124, True)
    assert result["stdout"] == "so far\n" and result["seconds"] >= 2
    assert processes_with(marker) == []


def test_the_deadline_holds_while_hutch_is_stopped(user, marker):
    with start_and_wait(user, "-q", "--timeout", "2s", "-c", f"echo; sleep {marker}") as run:
        run.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: processes_with(marker) == [run.pid], 20)
        finally:
            run.send_signal(signal.SIGCONT)
        assert run.wait(30) == 124


def test_the_deadline_holds_against_a_reader_that_stalls(anyone):
    with anyone.start(anyone.binary, "run", "--timeout", "1s", "yes", stdout=subprocess.PIPE,
                      stderr=subprocess.STDOUT) as run:
        assert run.wait(30) == 124


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_signal_is_forwarded_and_cancels(user, name):
    number = signal.Signals[name]
    code = f"signal.signal({number:d}, lambda *_: sys.exit(print('got it')))" + AWAIT_SIGNAL
    with start_and_wait(user, "-q", "--result", "result.json", *python(code),
                        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as run:
        run.send_signal(number)
        assert (run.stdout.read(), run.wait(30)) == ("got it\n", 128 + number)
    result = json.loads((user.project / "result.json").read_text())
    assert (result["status"], result["signal"]) == ("cancelled", name)


def test_a_command_that_ignores_the_cancellation_is_killed(user, marker):
    with start_and_wait(user, "-q", "-c", f"trap '' TERM; echo; sleep {marker}") as run:
        run.terminate()
        assert run.wait(30) == 143
    assert processes_with(marker) == []


def test_other_signals_are_only_forwarded(user):
    code = "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(9))" + AWAIT_SIGNAL
    with start_and_wait(user, *python(code),
                        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as run:
        run.send_signal(signal.SIGHUP)  # as under nohup
        run.send_signal(signal.SIGUSR1)
        assert run.wait(30) == 9


def test_the_command_cannot_signal_the_caller(anyone):
    script = "trap 'echo hit' USR1; {} bash -c 'trap \"\" USR1; kill -USR1 0'; echo end"
    assert anyone.shell(script.format(""), start_new_session=True).stdout == "hit\nend\n"
    assert anyone.shell(script.format("$HUTCH_BIN run"), start_new_session=True).stdout == "end\n"


def test_the_command_cannot_forge_the_result(anyone):
    code = """
print('{"status": "exited", "exit_code": 0}')
assert os.getpid() == 2
pidfd = os.pidfd_open(1)
print({call(438, 438, pidfd, fd, 0) for fd in range(64)}, file=sys.stderr)  # pidfd_getfd
print(call(438, 438, os.pidfd_open(os.getpid()), 0, 0), file=sys.stderr)
os.kill(os.getpid(), 9)
"""
    result = anyone.result(*python(code))
    assert (result["status"], result["stderr"]) == ("signaled", "{'EPERM'}\nok\n")


def test_limits_of_one_process(user):
    assert user.run("--open-files", "4", "echo", "enough").stdout == "enough\n"
    code = "print(resource.getrlimit(resource.RLIMIT_NOFILE))"
    assert inside(user, code, "--open-files", "40") == "(40, 40)"
    result = user.result("--file-size", "1K", "dd", "if=/dev/zero", "of=big", "count=9")
    assert result["signal"] == "SIGXFSZ" and (user.project / "big").stat().st_size == 1024
    assert result["blocked"] == [
        {"wall": "disk", "detail": "limit 1K", "allow_with": "--file-size 2K"}]


def test_the_limit_on_open_files_holds_whatever_is_denied(user):
    code = "print(attempt(os.dup2, 0, 39), attempt(os.dup2, 0, 40))"
    for name in "ptrace", "prlimit64":
        assert inside(user, code, "--open-files", "40", "--deny-syscall", name) == "ok EBADF"


def test_strict_starts_while_the_users_other_programs_pass_descriptors(user):
    code = f"""
ours, theirs = socket.socketpair()
socket.send_fds(ours, [b"x"], [0] * 100)
os.system("{user.binary} run -p strict -c 'ulimit -Hn'")
"""
    assert outside(user, code) == "64"
