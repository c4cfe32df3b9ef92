"""The sandbox behind hutch mcp: what lasts, what ends, and what a command cannot reach."""

import ctypes
import os
import shutil
import signal
import socket
import time
import uuid
from pathlib import Path

import pytest

from harness import IS_SANITIZED, children_of, proc_text, processes_with, wait_until
from mcp_client import Client, either_way, text_of, wait_for


class Sleeper:
    """A `sleep` that can be found from outside, and ends by itself if nothing ends it."""

    def __init__(self):
        self.seconds = f"100.{uuid.uuid4().int % 10**12:012}"

    def __str__(self):
        return f"sleep {self.seconds}"

    def count(self):
        return len(processes_with(f"sleep\0{self.seconds}"))


# Whatever signals or writes to every process first makes sure that it sees only the sandbox's.
INSIDE = 'test $PPID = 1 && test "$(cat /proc/1/comm)" = hutch || exit 99\n'


def test_scratch_files_and_servers_last_from_call_to_call(user):
    with Client(user) as client:
        client.output("echo a > /tmp/a; echo b > ~/b; cd /tmp; export X=1\n"
                      "python3 -m http.server 8000 --bind 127.0.0.1 &")
        assert client.output("cat /tmp/a ~/b; pwd; echo $X") == f"a\nb\n{user.project}\n\n"
        client.output("until (: < /dev/tcp/127.0.0.1/8000) 2> /dev/null; do sleep 0.02; done")
        fetched = client.python("from urllib.request import urlopen\n"
                                "print(urlopen('http://127.0.0.1:8000/a').read())")
        assert fetched["stdout"] == "b'a\\n'\n"


def test_fresh_keeps_nothing_but_the_workspace(user):
    sleeper = Sleeper()
    with Client(user, "--fresh") as client:
        client.output(f"touch /tmp/a ~/b c; {sleeper} &")
        assert sleeper.count() == 0
        assert client.shell("ls /tmp/a ~/b c")["stdout"] == "c\n"


def test_a_background_writer_neither_blocks_nor_dies_nor_shows_up_later(user):
    with Client(user) as client:
        writer = f"({wait_for('go')}; head -c 20M /dev/zero && seq 100000 >&2 && touch done) &"
        assert client.output(f"{writer} echo started") == "started\n"
        result = client.shell(f"touch go; {wait_for('done')}", timeout=30)
        assert (result["exit_code"], result["stdout"], result["stderr"]) == (0, "", "")
        assert client.shell("yes & sleep 0.05")["status"] == "exited"
        assert client.output("echo quiet") == "quiet\n"


@either_way
def test_calls_run_side_by_side(user, way):
    with Client(user, *way) as client:
        first = client.begin(f"touch one; {wait_for('two')}; echo first")
        second = client.begin(f"touch two; {wait_for('one')}; echo second")
        assert client.finish(second)["stdout"] == "second\n"
        assert client.finish(first)["stdout"] == "first\n"


@either_way
def test_calls_past_the_limit_wait_their_turn(user, way):
    with Client(user, *way) as client:
        ids = [client.begin(f"echo {number}") for number in range(150)]
        assert [client.finish(id)["stdout"] for id in ids] == [f"{n}\n" for n in range(150)]


def test_a_waiting_call_that_is_cancelled_never_runs(user):
    with Client(user) as client:
        running = [client.begin("exec sleep 100") for _ in range(64)]
        client.cancel(client.begin("touch ran"))
        for id in running:
            client.cancel(id)
        assert client.output("ls") == ""
        assert not client.early


@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_ending_a_call_ends_all_that_it_started_and_nothing_else(anyone, how):
    earlier, beside, own = Sleeper(), Sleeper(), Sleeper()
    with Client(anyone) as client:
        client.output(f"touch /tmp/kept; {earlier} &")
        other = client.begin(f"{beside} & {wait_for('/tmp/go')}")
        id = client.begin(f"trap '' TERM INT HUP; {own} & (setsid env -i {own} <&- >&- 2>&- &)\n"
                          f"echo before; nohup {own} > /dev/null & kill -STOP $$",
                          timeout=2 if how == "timeout" else 100)
        wait_until(lambda: (own.count(), earlier.count(), beside.count()) == (3, 1, 1))
        if how == "timeout":
            result = client.finish(id)
            assert (result["status"], result["stdout"]) == ("timeout", "before\n")
            assert own.count() == 0
        else:
            client.cancel(id)
            wait_until(lambda: own.count() == 0)
        assert (earlier.count(), beside.count()) == (1, 1)
        client.output("rm /tmp/kept && touch /tmp/go")
        assert client.finish(other)["exit_code"] == 0
        assert not client.early


@either_way
@pytest.mark.parametrize("how", ["cancel", "cancel and stop", "stop"])
def test_a_cancelled_call_runs_its_trap_and_leaves_nothing(user, way, how):
    sleeper = Sleeper()
    with Client(user, *way) as client:
        id = client.begin(f"trap 'sleep 0.1; touch tidied' EXIT; setsid {sleeper} & {sleeper}")
        wait_until(lambda: sleeper.count() == 2)
        if "cancel" in how:
            client.cancel(id)
            client.tools()
        if "stop" in how:
            client.process.terminate()
            client.process.wait(30)
        wait_until(lambda: sleeper.count() == 0)
        assert (user.project / "tidied").exists()


HOLDS_A_LOCK = """
import ctypes, fcntl, os, threading, time
lock = open("/tmp/lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
end = time.monotonic() + 30
print("locked")
if os.fork():
    time.sleep(30)
os.setsid()
"""

ELUSIVE = {
    "keeps changing its pid": "while time.monotonic() < end:\n    os.fork() and os._exit(0)",
    "has lost its first thread": "threading.Thread(target=time.sleep, args=[30]).start()\n"
                                 "ctypes.CDLL(None).pthread_exit(0)",
    "is not dumpable": "ctypes.CDLL(None).prctl(4, 0); time.sleep(30)",
}


@pytest.mark.parametrize("name", ELUSIVE)
def test_a_timeout_ends_a_process_that(user, name):
    with Client(user) as client:
        result = client.python(HOLDS_A_LOCK + ELUSIVE[name], timeout=2)
        assert (result["status"], result["stdout"], result["notes"]) == ("timeout", "locked\n", [])
        client.output("test -e /tmp/lock && flock -w 2 /tmp/lock true")


def test_a_timeout_ends_a_program_that_cannot_be_read(user):
    if user.uid == os.getuid():
        pytest.skip("needs a program of another owner, and the tests were not started as root")
    shutil.copy("/bin/sleep", user.project)
    (user.project / "sleep").chmod(0o711)
    sleeper = Sleeper()
    with Client(user) as client:
        id = client.begin(f"setsid ./{sleeper} & wait", timeout=1)
        wait_until(sleeper.count)
        assert client.finish(id)["status"] == "timeout"
        wait_until(lambda: sleeper.count() == 0, seconds=5)


def test_the_deadline_holds_if_a_command_cripples_init(user):
    sleeper = Sleeper()
    with Client(user) as client:
        result = client.shell(INSIDE + f"prlimit --pid 1 --nofile=3:3 && echo done; {sleeper}",
                              timeout=1)
        assert (result["status"], result["stdout"], sleeper.count()) == ("timeout", "done\n", 0)
        assert "The sandbox ended" in result["notes"][0]
        assert client.output("echo again") == "again\n"


def test_the_deadline_holds_if_init_hangs(user):
    sleeper = Sleeper()
    with Client(user) as client:
        id = client.begin(f"{sleeper}", timeout=2)
        wait_until(sleeper.count)
        [init] = children_of(client.process.pid)
        os.kill(init, signal.SIGSTOP)
        assert (client.finish(id)["status"], sleeper.count()) == ("timeout", 0)


def test_background_processes_that_leave_no_room_do_not_block_the_sandbox_for_good(anyone):
    hog = ("import os, time\nif os.fork(): exit()\nroom = 7\nwhile room:\n"
           "    try:\n        os.fork() or time.sleep(30) or os._exit(0)\n        room -= 1\n"
           "    except OSError:\n        time.sleep(0.01)\nopen('full', 'w')\ntime.sleep(30)")
    with Client(anyone, "--pids", "8") as client:
        client.python(hog)
        wait_until((anyone.project / "full").exists)
        result = client.shell("test $PPID = 1 && kill -9 -1")
        # A cgroup has no place for that shell. An rlimit has, and only keeps it from forking.
        if result["limits_by"]["pids"] != "rlimit":
            assert result["status"] == "not_started" and "no room" in result["notes"][-1]
        wait_until(lambda: client.shell("ls; ls")["stdout"] == "full\nfull\n")


def test_the_deadline_holds_while_the_server_is_stopped(user):
    sleeper = Sleeper()
    with Client(user) as client:
        id = client.begin(f"{sleeper}", timeout=1)
        wait_until(sleeper.count)
        client.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: sleeper.count() == 0)
        client.process.send_signal(signal.SIGCONT)
        assert client.finish(id)["status"] == "timeout"


def test_a_client_that_does_not_read_can_still_cancel(user):
    sleeper = Sleeper()
    with Client(user, "--max-output", "1M") as client:
        long = client.begin(f"{sleeper}")
        loud = client.begin("seq 100000; touch printed")
        wait_until(lambda: sleeper.count() and (user.project / "printed").exists())
        client.cancel(long)
        wait_until(lambda: sleeper.count() == 0)
        assert client.finish(loud)["stdout"].endswith("\n100000\n")


@pytest.mark.unsanitized("they hold on to freed memory")
def test_replies_that_nobody_reads_take_bounded_memory(user):
    """Each reply has 2 MB, and the 64 calls that run at once can all end together."""
    def peak():
        status = Path(f"/proc/{client.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10

    def has_settled():
        before = len(os.listdir(user.project))
        time.sleep(0.7)
        return 0 < before == len(os.listdir(user.project))

    with Client(user, "--max-output", "1M") as client:
        for number in range(300):
            client.begin(f"touch {number}; seq 150000")
        wait_until(has_settled)
        assert len(os.listdir(user.project)) < 150 and peak() < 64 * 8
        client.process.terminate()
        assert client.process.wait(30) == 143


@pytest.mark.parametrize("options", [["--draft", "d"], ["--fresh", "--draft", "d"],
                                     ["--fresh", "--discard"]], ids=str)
def test_slow_work_on_a_draft_holds_up_no_reply(user, options):
    """strace slows down the helper that records or removes the draft, and nothing else."""
    slow = "linger" + "-" * 200
    calls = "newfstatat,statx,unlinkat"
    strace = ["strace", "-fo", "/dev/null", "--seccomp-bpf", "-e", f"trace={calls}", "-P", slow,
              "-e", f"inject={calls}:delay_enter=4s:when=1"]
    with Client(user, *options, under=strace) as client:
        call = client.begin(f": > {slow}")
        wait_until(lambda: list(user.home.glob(f".local/state/hutch/**/files/{slow}")))
        for _ in range(10):
            began = time.monotonic()
            client.tools()
            assert time.monotonic() - began < 3
            time.sleep(0.02)
        result = client.finish(call)
        assert (result["exit_code"], result["notes"]) == (0, [])


def test_out_of_memory_says_what_was_lost_and_the_next_call_gets_a_new_sandbox(anyone):
    sleeper = Sleeper()
    with Client(anyone, "--memory", "128M") as client:
        client.output(f"touch /tmp/scratch kept; {sleeper} &")
        other = client.begin("sleep 60")
        answer = client.call("execute_python",
                             code="import time; x = b'x' * (400 << 20); time.sleep(20)")
        assert answer["structuredContent"]["status"] == "out_of_memory"
        assert "/tmp" in text_of(answer) and "background" in text_of(answer)
        assert client.finish(other)["status"] == "out_of_memory"
        assert sleeper.count() == 0
        after = client.shell("ls /tmp/scratch kept")
        assert (after["stdout"], after["blocked"]) == ("kept\n", [])


def test_a_sandbox_that_died_between_calls_is_reported_by_the_next(user):
    sleeper = Sleeper()
    with Client(user, "--memory", "128M") as client:
        hog = "python3 -c \"import time; x = b'x' * (400 << 20); time.sleep(20)\""
        client.output(f"{sleeper} & ({wait_for('go')}; {hog}) &")
        wait_until(sleeper.count)
        user.write("go")
        wait_until(lambda: sleeper.count() == 0)
        result = client.shell("echo again")
        assert result["stdout"] == "again\n"
        assert any("memory" in note and "/tmp" in note for note in result["notes"])
        assert client.shell("true")["notes"] == []


def test_killing_everything_inside_leaves_the_sandbox_standing(anyone):
    with Client(anyone) as client:
        client.output("touch /tmp/kept")
        result = client.shell(INSIDE + "kill -9 1; kill -STOP 1; kill -9 -1; kill -9 0")
        assert (result["status"], result["signal"]) == ("signaled", "SIGKILL")
        client.output("test -e /tmp/kept")


def test_pids_counts_only_the_commands_processes(anyone):
    forks = ("import os, time\ncount = 0\ntry:\n    while count < 50:\n"
             "        os.fork() or time.sleep(30) or os._exit(0)\n        count += 1\n"
             "finally:\n    print(count)")
    with Client(anyone, "--pids", "8", "--memory", "none") as client:
        assert client.output("echo warm") == "warm\n"
        result = client.python(forks)
        assert result["stdout"] == "7\n"
        assert [hit["wall"] for hit in result["blocked"]] == ["pids"]


@either_way
def test_a_call_has_the_walls_of_a_run(anyone, way):
    probe = ("grep -E '^(Cap|NoNewPrivs|Seccomp:|SigBlk|SigIgn|Uid|Umask)' /proc/self/status\n"
             "ls /proc/self/fd; ulimit -a; hostname; env | sort; unshare -u true || echo denied\n"
             "cut -d' ' -f5,6 /proc/self/mountinfo")
    expected = anyone.result("-p", "agent", "--max-output", "1M", "-c", probe)["stdout"]
    assert "CapBnd:\t0000000000000000" in expected and "denied" in expected
    with Client(anyone, "--max-output", "1M", *way) as client:
        assert [client.output(probe), client.output(probe)] == [expected, expected]


REACH = """
import ctypes, os, time
assert os.getppid() == 1 and open("/proc/1/comm").read() == "hutch\\n"
def reachable(pid):
    ways = []
    for name, attempt in [("fd", lambda: os.readlink(f"/proc/{pid}/fd/0")),
                          ("mem", lambda: open(f"/proc/{pid}/mem", "r+b")),
                          ("environ", lambda: open(f"/proc/{pid}/environ").read())]:
        try:
            attempt()
            ways.append(name)
        except OSError:
            pass
    return ways + ["ptrace"] * (ctypes.CDLL(None).ptrace(0x4206, pid, 0, 0) == 0)
own = os.fork() or time.sleep(30)
print(reachable(own), reachable(1))
"""


def test_init_is_out_of_reach(anyone):
    with Client(anyone) as client:
        assert client.python(REACH)["stdout"] == "['fd', 'mem', 'environ', 'ptrace'] []\n"


def test_no_process_waits_for_the_next_call_where_a_command_could_get_at_it(user):
    def inside():
        [init] = children_of(client.process.pid)
        return [proc_text(pid, "comm") for pid in children_of(init)]

    with Client(user) as client:
        client.output("true")
        wait_until(lambda: inside() == ["hutch\n"])
        client.output("sleep 100 &")
        wait_until(lambda: inside() == ["sleep\n"])


def test_calls_reach_each_others_unix_sockets_but_not_the_hosts(anyone):
    if ctypes.CDLL(None).syscall(444, None, 0, 1) < 9:
        pytest.skip("this kernel's Landlock cannot fence Unix sockets")
    opening = "import os, socket, time; unix = socket.socket(socket.AF_UNIX)\n"
    with socket.socket(socket.AF_UNIX) as host, Client(anyone) as client:
        host.bind(str(anyone.project / "host"))
        host.listen()
        anyone.own(anyone.project)
        client.python(opening + "unix.bind('own'); unix.listen(); os.fork() or time.sleep(30)")
        assert client.python(opening + "unix.connect('own')")["exit_code"] == 0
        anyone.outside("python3", "-c", opening + "unix.connect('host')", check=True)
        assert "PermissionError" in client.python(opening + "unix.connect('host')")["stderr"]


def test_a_command_cannot_write_to_the_servers_stream_or_forge_a_status(anyone):
    forged = '{"jsonrpc":"2.0","id":1,"result":{"forged":true}}'
    with Client(anyone) as client:
        result = client.shell(INSIDE + "for to in /proc/[0-9]*/fd/* /dev/tty; do\n"
                              f"echo '{forged}' > $to; done 2> /dev/null; exit 124")
        assert forged in result["stdout"]
        assert client.output("readlink /proc/self/fd/0") == "/dev/null\n"
        assert (result["status"], result["timed_out"]) == ("exited", False)
        assert client.output("true") == "" and not client.early
    assert client.stderr == ""


@either_way
@pytest.mark.parametrize("how", ["input", "output", "SIGTERM", "SIGKILL"])
def test_when_the_client_goes_away_so_does_everything_else(user, way, how):
    sleeper = Sleeper()
    with Client(user, *way) as client:
        id = client.begin(f"setsid {sleeper} & {sleeper}")
        wait_until(lambda: sleeper.count() == 2)
        if how == "input":
            client.process.stdin.close()
            assert client.finish(id)["status"] == "cancelled"
        elif how == "output":
            client.process.stdout.close()
        else:
            client.process.send_signal(getattr(signal, how))
        assert client.process.wait(20) == {"SIGTERM": 143, "SIGKILL": -9}.get(how, 0)
        wait_until(lambda: sleeper.count() == 0, seconds=10 if how == "SIGKILL" else 0)


def footprint(pid):
    """Open descriptors and KiB of private memory."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return len(os.listdir(f"/proc/{pid}/fd")), int(status["RssAnon"].split()[0])


def test_memory_and_descriptors_stay_flat(root):
    """As root, who alone can look into init. `make bench` goes on to 100,000 calls."""
    def work(rounds):
        for _ in range(rounds):
            for id in [client.begin("echo a; cat", stdin="b"), client.begin("sleep 0.001 &"),
                       client.begin("sleep 9", timeout=0.001), client.begin(":", cwd="none")]:
                client.finish(id)
        client.output("sleep 0.2")
        client.request("tools/list")
        server = client.process.pid
        [init] = children_of(server)
        return footprint(server), footprint(init)

    root.git("init")
    with Client(root) as client:
        for before, after in zip(work(30), work(150)):
            assert after[0] <= before[0] + 4
            assert after[1] <= before[1] * 1.1 + 128 or IS_SANITIZED  # which checks for leaks


def test_held_pipes_cannot_use_up_the_servers_descriptors(user):
    with Client(user) as client:
        results = [client.shell("sleep 100 &") for _ in range(300)]
        assert {result["exit_code"] for result in results} == {0}
        assert [bool(result["notes"]) for result in results] == [False] * 170 + [True] * 130
        assert "Redirect" in results[-1]["notes"][0]
        assert footprint(client.process.pid)[0] < 700
        client.output(INSIDE + "kill -9 -1")
        wait_until(lambda: footprint(client.process.pid)[0] < 50)


def test_an_idle_server_never_wakes(user):
    def switches():
        return Path(f"/proc/{client.process.pid}/status").read_text().split("voluntary_ctxt")[1]

    def slept():
        before = switches()
        time.sleep(0.5)
        return switches() == before

    with Client(user, "--limits-by", "watch") as client:
        client.output("sleep 100 &")
        assert not slept()
        client.output(INSIDE + "kill -9 -1; sleep 0.1")
        wait_until(slept, seconds=5)
