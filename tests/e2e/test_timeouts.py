"""The real lengths of the timeouts and graces in the manual.

A short one is waited for. The clock starts before its cause, so no load can make it seem too short.
Of a long one, strace shows the deadline that hutch asks of the kernel.
"""

import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import children_of, proc_text, wait_until
from key_world import GRANT, key_holder
from live import Live
from mcp_client import META, Client
from network_world import PUBLIC, resident
from probes import PYTHON
from tmux import Tmux

# How much later than stated a crowded machine may be.
SLACK = 8


def timed(action, *arguments, **more):
    began = time.monotonic()
    action(*arguments, **more)
    return time.monotonic() - began


def side_by_side(user, *waits):
    """Each is the stated seconds, and a function of the user and a name that measures them."""
    with ThreadPoolExecutor(len(waits)) as pool:
        taken = [pool.submit(measure, user, measure.__name__) for _, measure in waits]
    wrong = [f"{measure.__name__} took {seconds.result():.2f} s, not {stated}"
             for (stated, measure), seconds in zip(waits, taken)
             if not stated <= seconds.result() < stated + SLACK]
    assert not wrong, "; ".join(wrong)


def deaf(name):
    """Shell text that ignores the signals that cancel, and then makes the file `name`."""
    return f"trap '' TERM HUP; touch {name}; sleep 100"


def await_file(user, name):
    wait_until((user.project / name).exists)


def end_by_signal(process):
    process.terminate()
    process.wait(60)


def cancelled_run(user, name):
    run = user.start(user.binary, "run", "-c", deaf(name))
    await_file(user, name)
    return timed(end_by_signal, run)


def cancelled_exec(user, name):
    user.hutch("start", name, check=True)
    job = user.start(user.binary, "exec", name, "-c", deaf(name))
    await_file(user, name)
    return timed(end_by_signal, job)


def detach(user, name):
    user.hutch("start", name, check=True)
    job = user.hutch("exec", name, "--detach", "-c", deaf(name), check=True).stdout.strip()
    await_file(user, name)
    return job


def stopped_job(user, name):
    return timed(user.hutch, "stop", name, detach(user, name), check=True)


def stopped_sandbox(user, name):
    detach(user, name)
    return timed(user.hutch, "stop", name, check=True)


def stuck_init(user, name):
    """A stopped init ends no process when the grace is over, so the whole sandbox is ended."""
    with Client(user) as client:
        call = client.begin(deaf(name))
        await_file(user, name)
        [init] = [pid for pid in children_of(client.process.pid)
                  if re.search(r"^NSpid:.*\t1$", proc_text(pid, "status"), re.M)]
        os.kill(init, signal.SIGSTOP)
        began = time.monotonic()
        client.cancel(call)
        wait_until(lambda: init not in children_of(client.process.pid))
        return time.monotonic() - began


def server_that_takes_nothing(user, _):
    """The command prints the time at which it ends."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        result = user.result(f"--reach={port}", PYTHON, "-ISc", f"""
import socket, time
peer = socket.create_connection(("127.0.0.1", {port}), timeout=0.5)
try:
    while True:
        peer.sendall(bytes(1 << 20))
except TimeoutError:
    print(time.time())""")
        assert "a server had not taken all that was sent" in result["notes"][0]
        return time.time() - float(result["stdout"])


def full_server(user, name, *flags):
    """Starts a live sandbox with a server on port 7000, whose queue is full."""
    user.hutch("start", name, *flags, check=True)
    user.hutch("exec", name, "--detach", PYTHON, "-ISc", f"""
import socket, time
server = socket.create_server(("127.0.0.1", 7000), backlog=0)
socket.create_connection(("127.0.0.1", 7000)).close()
open("{name}", "w")
time.sleep(100)""", check=True)
    await_file(user, name)


def full_service(user, name):
    full_server(user, name)
    began = time.monotonic()
    done = user.run(f"--reach={name}:7000", "-c", "cat </dev/tcp/127.0.0.1/7000")
    assert "reset by peer" in done.stderr
    return time.monotonic() - began


def full_published_port(user, name):
    full_server(user, name, "--publish=0:7000")
    [ports] = [entry["ports"] for entry in Live(user).ps() if entry["name"] == name]
    began = time.monotonic()
    with socket.create_connection(("127.0.0.1", ports[0]["host"]), 60) as peer:
        pytest.raises(ConnectionResetError, peer.recv, 1)
    return time.monotonic() - began


def killed_job(user, name):
    with Client(user) as client:
        client.shell(deaf(name), background=True)
        await_file(user, name)
        return timed(client.call, "job", job=1, kill=True)


def cancelled_call(user, name):
    """The next call in that shell waits for it."""
    with Client(user) as client:
        call = client.begin(deaf(name), shell="one")
        await_file(user, name)
        return timed(lambda: (client.cancel(call), client.output("true", shell="one")))


def type_into(user, name, script):
    with Client(user) as client:
        client.shell(f"stty -echo; touch {name}; {script}", background=True)
        await_file(user, name)
        return timed(client.call, "job", job=1, input="line\n")


def input_with_no_answer(user, name):
    return type_into(user, name, "sleep 100")


def input_with_an_answer(user, name):
    return type_into(user, name, "cat")


def end_of_input(user, name):
    """One second to finish, and one to tidy up."""
    with Client(user) as client:
        client.begin(deaf(name))
        await_file(user, name)
        return timed(lambda: (client.process.stdin.close(), client.process.wait(60)))


def signalled_server(user, name):
    with Client(user) as client:
        client.begin(deaf(name))
        await_file(user, name)
        return timed(end_by_signal, client.process)


def five_reports_of_progress(user, _):
    with Client(user) as client:
        client.output("true")
        began = time.monotonic()
        call = client.send("tools/call", name="run_shell", arguments={"command": "sleep 100"},
                           _meta={**META, "progressToken": "t"})
        assert [client.read()["params"]["progress"] for _ in range(5)] == [1, 2, 3, 4, 5]
        client.cancel(call)
        return time.monotonic() - began


@pytest.mark.slow
def test_graces(user, live):
    side_by_side(
        user, (3, cancelled_run), (3, cancelled_exec), (3, stopped_job), (3, stopped_sandbox),
        (5, server_that_takes_nothing), (3, killed_job), (3, cancelled_call), (3 + 5, stuck_init),
        (3, input_with_no_answer), (0.25, input_with_an_answer), (1 + 1, end_of_input),
        (1, signalled_server), (5, five_reports_of_progress), (10, full_service),
        (10, full_published_port))


def test_the_wait_for_a_terminals_answer(user):
    master, tty = os.openpty()
    with open(master), open(tty):
        taken = timed(user.outside, "setsid", "-cw", user.binary, "run", "printf", r"\033[6n",
                      stdin=tty, stdout=tty, stderr=tty, check=True)
    assert 0.2 <= taken < 0.2 + SLACK


def test_the_pause_before_a_question(me):
    me.write("job", "touch ready; until [ -e go ]; do sleep 0.01; done; curl -s http://a.test/")
    with Tmux(me) as terminal:
        terminal.enter("hutch run --ask sh job")
        await_file(me, "ready")
        assert 0.4 <= timed(lambda: (me.write("go"), terminal.expect("Allow it"))) < 0.4 + SLACK


def longest_wait(trace, name):
    """The most seconds that a process with this name has asked `poll` for, short of for ever."""
    calls = "\n".join(re.findall(rf"^\d+<{name}> +(.*)", trace.read_text(), re.M))
    milliseconds = re.findall(r"^poll\(\w+, \w+, 0x(\w{1,7})[ )]", calls, re.M)
    pairs = re.findall(r"^ppoll\(.*tv_sec=(\d+), tv_nsec=(\d+)", calls, re.M)
    return max([0, *(int(each, 16) / 1e3 for each in milliseconds),
                *(int(whole) + int(part) / 1e9 for whole, part in pairs)])


def assert_deadline(user, name, stated, flag, request="", port="${http_proxy##*:}"):
    """A command sends `request` to a port and stays silent. Process `name` then waits so long.

    What passes before the kernel is asked is missing from the wait, so a stall gets another try.
    """
    script = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf '{request}' >&3; sleep 100"
    for attempt in range(3):
        trace = user.write(user.home / f"{name}-{stated}-{attempt}.trace")
        run = user.start("strace", "-DfqqY", "-o", trace, "--trace=?poll,ppoll", "--raw=?poll",
                         user.binary, "run", flag, "-c", script)
        try:
            wait_until(lambda: longest_wait(trace, name) > stated * 0.55)
        finally:
            run.kill()
            run.wait()
        if (seconds := longest_wait(trace, name)) > stated - 1:
            break
    assert stated - 1 < seconds <= stated


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        yield inhabitant


def tunnel(host, port=80):
    return rf"CONNECT {host}:{port} HTTP/1.1\r\n\r\n"


def test_the_head_of_a_request_has_30_seconds(me):
    assert_deadline(me, "hutch-relay", 30, "--allow-host=a.test", "GET ")


def test_a_connection_has_30_seconds(me):
    """A listener whose queue is full drops further attempts without a word."""
    me.world.socket((PUBLIC, 80)).listen(0)
    me.world.connect(PUBLIC, 80)
    assert_deadline(me, "hutch-broker", 30, f"--allow-host={PUBLIC}", tunnel(PUBLIC))


def test_a_resolver_that_hangs_has_60_seconds(me):
    me.world.names["a.test"] = lambda: time.sleep(100) or []
    assert_deadline(me, "hutch-relay", 60, "--allow-host=a.test", tunnel("a.test"))


def test_a_connection_may_be_silent_for_10_minutes(me):
    me.world.site("a.test")
    assert_deadline(me, "hutch-relay", 600, "--allow-host=a.test", tunnel("a.test"))


def test_a_connection_to_a_service_has_30_seconds(user, live):
    live.start("db")
    assert_deadline(user, "hutch-broker", 30, "--reach=db:7000", port=7000)


def test_a_tls_handshake_has_30_seconds(user):
    """It begins with its first byte."""
    with key_holder(user) as me:
        assert_deadline(me, "hutch-tls", 30, GRANT, tunnel("api.test", 443) + r"\x16")


def test_a_keys_command_has_2_minutes(user):
    """It reads its own timer, which has run for no longer than hutch has."""
    code = "import signal; open('left', 'w').write(str(signal.getitimer(0)[0])); print('k' * 32)"
    taken = timed(user.run, GRANT, f'--credential-from=KEY=command:exec {PYTHON} -ISc "{code}"',
                  "true", check=True)
    assert 120 - taken <= float((user.home / "left").read_text()) <= 120
