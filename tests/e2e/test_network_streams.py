"""A stream ends on the far side of the proxy as it ended on the near side: whole, or reset."""

import contextlib
import inspect
import os
import queue
import signal
import socket
import struct
import subprocess
import time

import pytest

from network_world import proxy_processes, resident

HEAD = b"HTTP/1.1 200 OK\r\n\r\n"
FLAGS = {"reach": "--reach=8000", "publish": "--publish=8000", "tunnel": "--allow-host=a.test",
         "plain": "--allow-host=a.test"}


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        yield inhabitant


# These run both in the test and in the sandbox.

def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def drain(peer):
    """How many bytes came, and how the stream ended."""
    size = 0
    try:
        while data := peer.recv(1 << 16):
            size += len(data)
    except ConnectionResetError:
        return size, "reset"
    return size, "whole"


def flood(peer):
    """Whether sending fails before 64M have gone."""
    try:
        for _ in range(64):
            peer.sendall(bytes(1 << 20))
    except ConnectionError:
        return "failed"
    return "sent"


def open_peer(route):
    if route == "publish":
        listener = socket.create_server(("127.0.0.1", 8000))
        print(flush=True)
        return listener.accept()[0]
    peer = socket.create_connection(("127.0.0.1", 8000 if route == "reach" else 31280))
    if route == "tunnel":
        peer.sendall(b"CONNECT a.test:80 HTTP/1.1\r\n\r\n")
        peer.recv(len(b"HTTP/1.1 200 Connection established\r\n\r\n"), socket.MSG_WAITALL)
    if route == "plain":
        peer.sendall(b"PUT http://a.test/ HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n")
    return peer


@contextlib.contextmanager
def connected(me, route, script, *flags):
    """Runs `script` inside with a socket `peer`. Gives hutch's process and the other end."""
    peers = queue.Queue()
    if route != "publish":
        me.world.listen(lambda peer, _: peers.put(peer.dup()), names=["a.test"], **(
            {"address": "127.0.0.1", "port": 8000} if route == "reach" else {"port": 80}))
    source = "".join(map(inspect.getsource, (reset, drain, flood, open_peer)))
    code = f"import socket, struct, sys\n{source}\npeer = open_peer({route!r})\n{script}"
    with me.start(me.binary, "run", FLAGS[route], *flags, "python3", "-ISc", code, text=True,
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as hutch:
        try:
            if route == "publish":
                hutch.stdout.readline()
                peers.put(me.world.connect("127.0.0.1", 8000))
            with peers.get(timeout=30) as peer:
                peer.settimeout(30)
                head = b""
                while route == "plain" and not head.endswith(b"\r\n\r\n"):
                    head += peer.recv(1)
                yield hutch, peer
        finally:
            hutch.kill()


@pytest.mark.parametrize("flags, curl", [
    ("--reach=80", "localhost"), ("--allow-host=a.test", "a.test"),
    ("--allow-host=a.test", "--proxytunnel a.test"),
])
@pytest.mark.parametrize("sent, ending, exit_code", [
    (HEAD + b"half", reset, 56), (b"", reset, 56), (HEAD + b"half", socket.socket.close, 0),
])
def test_curl_ends_as_it_does_directly(me, flags, curl, sent, ending, exit_code):
    def answer(peer, _):
        request = b""
        while not request.endswith(b"\r\n\r\n"):
            request += peer.recv(1)
        peer.sendall(sent)
        ending(peer)
    me.world.listen(answer, port=80, names=["a.test"])
    me.world.listen(answer, "127.0.0.1", 80)
    for done in me.outside("curl", "-s", *curl.split()), me.run(flags, "curl", "-s", *curl.split()):
        assert (done.returncode, done.stdout) == (exit_code, sent[len(HEAD):].decode())


@pytest.mark.parametrize("route", FLAGS)
def test_a_reset_from_inside(me, route):
    with connected(me, route, "peer.send(b'half'); input(); reset(peer); input()") as (hutch, peer):
        assert peer.recv(4) == b"half"
        print(file=hutch.stdin, flush=True)
        assert drain(peer) == (0, "reset")


@pytest.mark.parametrize("route", FLAGS)
def test_a_reset_from_outside(me, route):
    script = "peer.recv(1); peer.send(b'.'); print(drain(peer)[1])"
    with connected(me, route, script) as (hutch, peer):
        peer.sendall(HEAD)
        peer.recv(1)
        reset(peer)
        assert hutch.stdout.read() == "reset\n"


@pytest.mark.parametrize("route", ["reach", "publish", "tunnel"])
def test_a_reset_that_the_relay_meets_while_it_writes(me, route):
    """The outside fills every buffer, so the relay is waiting to write when the reset comes."""
    with connected(me, route, "input(); reset(peer); input()") as (hutch, peer):
        peer.settimeout(0.3)
        with pytest.raises(TimeoutError):
            flood(peer)
        peer.settimeout(30)
        print(file=hutch.stdin, flush=True)
        assert drain(peer) == (0, "reset")


@pytest.mark.parametrize("route", ["reach", "publish", "tunnel"])
def test_sending_to_a_peer_that_has_closed_fails(me, route):
    with connected(me, route, "print(drain(peer)[1], flood(peer))") as (hutch, peer):
        peer.close()
        assert hutch.stdout.read() == "whole failed\n"
    if route == "publish":
        with connected(me, route, "peer.close(); input()") as (hutch, peer):
            assert (drain(peer), flood(peer)) == ((0, "whole"), "failed")


@pytest.mark.parametrize("route", FLAGS)
def test_what_was_sent_before_the_command_ended_arrives(me, route):
    """The command fills every buffer on the way and exits, and only then the outside reads."""
    script = """
size = 0
peer.settimeout(0.2)
try:
    while True:
        size += peer.send(bytes(1 << 16))
except TimeoutError:
    print(size, flush=True)
"""
    with connected(me, route, script) as (hutch, peer):
        size = int(hutch.stdout.readline())
        time.sleep(0.3)
        assert drain(peer) == (size, "whole")
        assert (hutch.wait(), hutch.stderr.read()) == (0, "")


def test_a_message_that_is_sent_on_the_way_out_arrives(me):
    arrived = queue.Queue()
    me.world.listen(lambda peer, _: arrived.put(drain(peer)), "127.0.0.1", 8125)
    for _ in range(10):
        me.run("--reach=8125", "-c", "printf gone >/dev/tcp/127.0.0.1/8125", check=True)
        assert arrived.get(timeout=10) == (4, "whole")


def test_a_server_that_takes_nothing_cannot_hold_the_run_past_its_deadline(me):
    script = "peer.settimeout(0.2)\ntry: flood(peer)\nexcept TimeoutError: pass"
    with connected(me, "reach", script, "--timeout=2s") as (hutch, peer):
        assert hutch.wait(4.5) == 0
        assert "a server had not taken all that was sent" in hutch.stderr.read()
        assert drain(peer)[1] == "reset"


@pytest.mark.parametrize("route", ["reach", "publish"])
def test_a_stream_is_reset_if_the_relay_dies(me, route):
    with connected(me, route, "peer.send(b'half'); print(drain(peer))") as (hutch, peer):
        assert peer.recv(4) == b"half"
        os.kill(dict(proxy_processes(hutch))["hutch-relay"], signal.SIGKILL)
        assert drain(peer) == (0, "reset") and hutch.stdout.read() == "(0, 'reset')\n"
