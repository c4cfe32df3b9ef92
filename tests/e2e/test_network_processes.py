"""The proxy's own processes: what they hold, how they are confined, and how they end."""
# Fixtures are imported, which flake8 takes for a redefinition.
# flake8: noqa: F811

import contextlib
import json
import os
import signal
import threading
from pathlib import Path

import pytest

from harness import IS_SANITIZED, wait_until
from network_world import proxy_processes
from test_network import allow, either, failing, me, running  # noqa: F401


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except OSError:
        return False


def memory_holds(pid, text):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(part, 16) for part in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 28:
                if text.encode() in os.pread(memory.fileno(), end - start, start):
                    return True
    return False


@pytest.mark.skipif(os.getuid() != 0, reason="only root can look into the proxy's processes")
def test_the_relay_is_confined(either, running):
    secret, token = ("decoy-" + os.urandom(8).hex() for _ in range(2))
    decoy = either.write(either.home / ".npmrc", f"registry=https://me:{token}@a.test/\n")
    with open(decoy) as inherited:
        supervisor = running(either, "--mirrors", "-c", "echo; exec sleep 100",
                             env={"TOKEN": secret, "https_proxy": f"http://me:{secret}@p.test"},
                             pass_fds=[inherited.fileno()])
    processes = dict(proxy_processes(supervisor))
    relay, broker = (Path(f"/proc/{processes[name]}") for name in ("hutch-relay", "hutch-broker"))

    assert Path(f"{broker}/root{decoy}").exists()
    assert all(name.isdigit() for name in os.listdir(relay / "root"))
    assert memory_holds(broker.name, secret) and not memory_holds(relay.name, token)
    # AddressSanitizer keeps a copy of the environment for itself.
    assert not memory_holds(relay.name, secret) or IS_SANITIZED
    assert {os.readlink(fd).split(":")[0] for fd in (relay / "fd").iterdir()} == {"socket", "pipe"}
    for process in relay, broker:
        status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
        assert {int(status[f"Cap{s}"], 16) for s in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
        assert status["NoNewPrivs"] == "1"
        assert (process != relay) == (
            f"Seccomp_filters:\t{status['Seccomp_filters']}\n"
            in Path(f"/proc/{supervisor.pid}/status").read_text())


@pytest.mark.skipif(os.getuid() != 0, reason="only root can look into the proxy's processes")
def test_the_proxy_holds_no_value_that_is_passed_to_the_command(either, running):
    passed, given = ("decoy-" + os.urandom(8).hex() for _ in range(2))
    supervisor = running(either, *allow("a.test"), "--publish=8000", "-e", "TOKEN", "-e",
                         f"OTHER={given}", "-c", "echo; exec sleep 100", env={"TOKEN": passed})
    processes = dict(proxy_processes(supervisor))
    for value in passed, given:
        assert memory_holds(supervisor.pid, value)
        for name in "hutch-relay", "hutch-broker", "hutch-publisher":
            assert not memory_holds(processes[name], value), name


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_proxy_dies_with_the_supervisor(either, running, how):
    either.world.names["slow.test"] = lambda: threading.Event().wait(30) or []
    supervisor = running(either, *allow("slow.test"), "--publish=8000", "-c",
                         "echo; curl -s http://slow.test/")
    wait_until(lambda: either.world.lookups)
    processes = proxy_processes(supervisor)
    assert sorted(name for name, _ in processes if name != "hutch-init") == [
        "hutch-broker", "hutch-broker", "hutch-publisher", "hutch-relay"]
    supervisor.send_signal(how)
    try:
        wait_until(lambda: not any(is_alive(pid) for _, pid in processes), seconds=15)
    except AssertionError:
        for pid in filter(is_alive, (pid for _, pid in processes)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        raise


def test_a_proxy_that_dies_is_noted_and_lets_nothing_through(me, running):
    site = me.world.site("a.test")
    supervisor = running(me, *allow("a.test"), "--result", me.home / "result", "-c",
                         "echo; until test -e go; do sleep 0.02; done; curl -s http://a.test/")
    processes = dict(proxy_processes(supervisor))
    os.kill(processes["hutch-relay"], signal.SIGKILL)
    wait_until(lambda: not is_alive(processes["hutch-broker"]))
    me.write("go")
    assert supervisor.wait(30) != 0 and site.connections == 0
    notes = json.loads((me.home / "result").read_text())["notes"]
    assert any("The proxy has ended" in note for note in notes)


def test_the_command_does_not_run_if_the_relay_cannot_be_confined(me):
    done = failing(me, "chroot", "EIO", *allow("a.test"), "touch", "ran")
    assert done.returncode == 125 and "give up the file system" in done.stderr
    assert not (me.project / "ran").exists()
    assert failing(me, "chroot", "EIO", "true").returncode == 0


def test_the_proxys_processes_do_not_count_against_pids(either):
    script = """
import os, time
for forks in range(50):
    try:
        os.fork() or (time.sleep(60), os._exit(0))
    except OSError:
        break
print(forks)
"""
    count = "--pids=8", "--memory=none", "python3", "-ISc", script
    done = either.run("--publish=8000", *allow("a.test"), *count)
    assert done.stdout == either.run(*count).stdout != ""


def test_32_old_proxies_can_have_connections(me, live):
    live.user = me
    live.start("box", "--publish=8000")
    server = ("import socket; s = socket.create_server(('127.0.0.1', 8000)); print(flush=True); "
              "[(peer := s.accept()[0], peer.send(b'.')) for _ in range(99)]")
    live.spawn("box", "python3", "-ISc", server).stdout.readline()
    for changes in range(33):
        assert (client := me.world.connect("127.0.0.1", 8000)).recv(1) == b"."
        done = me.hutch("allow", "box", f"--allow-host={changes}.a.test")
        assert (done.returncode == 0) == (changes < 32)
    assert "the last 32 changes" in done.stderr and client.send(b".")
