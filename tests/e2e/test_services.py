"""Ports between live sandboxes, ports that hutch picks, and hutch allow."""

import http.server
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest

from harness import children_of, proc_text, wait_until
from mcp_client import Client
from probes import PYTHON

ECHO = """
import socketserver, sys
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(sys.argv[2].encode() + b" " + line)
socketserver.ThreadingTCPServer.request_queue_size = 512
socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Echo).serve_forever()
"""

ASK = """
import socket, sys
server = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rw")
for line in sys.argv[2:] or sys.stdin:
    print(line.strip(), file=server, flush=True)
    print(server.readline(), end="", flush=True)
"""


def ask(port):
    return PYTHON, "-c", ASK, str(port), "hello"


def serve(live, name, port, word):
    live.detach(name, PYTHON, "-c", ECHO, str(port), word)
    wait_until(lambda: live.exec(name, *ask(port)).returncode == 0)


def ask_from_host(port):
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(b"hello\n")
        return server.makefile().readline()


@pytest.fixture
def db(live):
    serve(live, live.start("db"), 7000, "db")


@pytest.fixture
def site():
    """The port of a web server on the host's loopback."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"site")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_one_port_of_another_sandbox_is_reached(anyone, live, db):
    serve(live, "db", 7001, "other")
    assert anyone.run("--reach", "db:7000", *ask(7000)).stdout == "db hello\n"
    assert anyone.run("--reach", "db:7001:80", *ask(80)).stdout == "other hello\n"
    assert "refused" in anyone.run("--reach", "db:7000", *ask(7001)).stderr
    assert "refused" in anyone.run(*ask(7000)).stderr


@pytest.mark.parametrize("way", [[], ["--fresh"]])
def test_an_agent_reaches_a_service(user, db, way):
    with Client(user, "--reach", "db:7000", *way) as client:
        assert client.output(shlex.join(ask(7000))).strip() == "db hello"


def test_a_port_of_the_hosts_is_remapped(user, site):
    assert user.run("--reach", f"{site}:80", "curl", "-s", "localhost").stdout == "site"


def test_a_service_is_found_from_below_and_from_a_profile(user, live, db):
    profile = user.write("deep/tests.conf", "reach = db:7000:7\n")
    assert user.run("-p", profile, *ask(7), cwd=profile.parent).stdout == "db hello\n"
    assert "db:7000:7" in user.hutch("explain", "-p", profile).stdout


def test_a_profile_may_name_the_sandbox_that_it_starts(user, live):
    serve(live, live.start("db", "-p", user.write("all.conf", "reach = db:7000\n")), 7000, "db")


def test_a_service_may_come_late_and_be_restarted(user, live):
    assert "no sandbox named db" in user.hutch("start", "app", "--reach", "db:7000").stderr
    for word in "first", "second":
        assert "db:7000 was not reached: no sandbox named db" in live.exec("app", *ask(7000)).stderr
        live.start("db")
        assert "nothing listens on port 7000 in db" in live.exec("app", *ask(7000)).stderr
        serve(live, "db", 7000, word)
        assert live.exec("app", *ask(7000)).stdout == f"{word} hello\n"
        user.hutch("stop", "db", check=True)


@pytest.mark.parametrize("flags, words", [
    ("--reach db:7000", "no sandbox named db is running"),
    ("--reach db", "'db' is not a port"),
    ("--reach db:0", "'0' is not a port"),
    ("--reach db:1:2:3", "'2:3' is not a port"),
    ("--reach a/b:1", "cannot name a sandbox"),
    ("--reach localhost:1", "is no sandbox's name"),
    ("--reach a:1 --reach b:1", "leads to another server already"),
    ("--publish 0", "'0' is not a port"),
    ("--publish 0:0", "'0' is not a port"),
])
def test_bad_ports_stop_the_run(user, flags, words):
    done = user.run(*flags.split(), "true")
    assert done.returncode == 125 and words in done.stderr


def test_a_service_does_not_lend_its_own_ways_out(user, live, site):
    live.start("db", "--reach", f"{site}:80")
    assert live.exec("db", "curl", "-s", "localhost").stdout == "site"
    done = user.run("--reach", "db:80", "curl", "-s", "localhost")
    assert done.stdout == "" and "leads out of it" in done.stderr


def test_a_sandbox_on_the_hosts_network_is_no_service(user, live, site):
    live.start("db", "--net", "host")
    done = user.run("--reach", f"db:{site}", "curl", "-s", f"localhost:{site}")
    assert done.stdout == "" and f"use --reach {site}" in done.stderr


def test_a_command_cannot_widen_a_policy(user, live, db):
    words = [user.binary, "allow", "db", "--reach", "1"]
    done = user.run("--reach", "db:7000", "--ro", user.binary, *words)
    assert done.returncode == 125 and "no sandbox named db" in done.stderr
    user.outside(*words, check=True)


def test_many_connections_at_once(user, live, db):
    script = """
import socket
servers = [socket.create_connection(("127.0.0.1", 7000)) for _ in range(150)]
for server in servers:
    server.sendall(b"x\\n")
print({server.makefile().readline() for server in servers})
"""
    assert user.run("--reach", "db:7000", PYTHON, "-c", script).stdout == "{'db x\\n'}\n"
    supervisor = live.pid("db")
    wait_until(lambda: len(children_of(supervisor)) == 1)


def test_64_connections_are_opened_at_a_time_and_the_others_wait(user, live):
    """While the server's queue is full, each that is being opened keeps a helper."""
    live.detach(live.start("db"), PYTHON, "-c", """
import os, socket, time
server = socket.create_server(("127.0.0.1", 7000), backlog=0)
socket.create_connection(("127.0.0.1", 7000)).close()
open("full", "w")
while not os.path.exists("go"):
    time.sleep(0.02)
server.listen(128)
while True:
    server.accept()[0].sendall(b"x")
""")
    wait_until((user.project / "full").exists)
    supervisor = live.pid("db")
    client = user.start(user.binary, "run", "--reach", "db:7000", PYTHON, "-c", """
import socket
servers = [socket.create_connection(("127.0.0.1", 7000)) for _ in range(66)]
print(b"".join(server.recv(1) for server in servers).decode())
""", stdout=subprocess.PIPE, text=True)
    wait_until(lambda: len(children_of(supervisor)) >= 1 + 64)
    time.sleep(0.5)
    helpers = len(children_of(supervisor)) - 1
    user.write("go")
    assert (helpers, client.communicate(timeout=60)[0]) == (64, "x" * 66 + "\n")


def test_a_picked_port_is_told_before_the_command_and_in_the_result(user):
    done = user.run("--publish", "0:80", "-c", "echo started >&2")
    assert re.fullmatch(r"hutch: Port 80 inside is published at [\d.:]+\nstarted\n", done.stderr)
    ports = user.result("--publish", "0:80", "--publish", "0:81", "true")["ports"]
    assert [port["inside"] for port in ports] == [80, 81]
    assert len({port["host"] for port in ports} - {0}) == 2


def test_a_picked_port_of_a_live_sandbox(user, live):
    ports = json.loads(user.hutch("start", "web", "--json", "--publish", "0:80").stdout)["ports"]
    serve(live, "web", 80, "web")
    assert ask_from_host(ports[0]["host"]) == "web hello\n"
    assert live.ps()[0]["ports"] == live.result("web", "true")["ports"] == ports


def kill_init(live, name):
    supervisor = live.pid(name)
    [init] = [pid for pid in children_of(supervisor)
              if re.search(r"^NSpid:.*\t1$", proc_text(pid, "status"), re.M)
              and not proc_text(pid, "comm").startswith("hutch-")]
    os.kill(init, signal.SIGKILL)
    wait_until(lambda: not children_of(supervisor))


def test_rules_are_added_to_no_network_and_outlast_the_sandbox(anyone, live, db, site):
    fetch = "-c", f'curl -s --noproxy "" -x "${{http_proxy:?}}" http://site.localhost:{site}'
    live.start("app")
    assert live.exec("app", *fetch).stdout == ""
    said = anyone.hutch("allow", "app", "--publish", "0:80", check=True).stderr
    port = int(re.search(r"127.0.0.1:(\d+)", said)[1])
    anyone.hutch("allow", "app", "--allow-host", f"site.localhost:{site}",
                 "--allow-host", f"localhost:{site}", check=True)
    anyone.hutch("allow", "app", "--reach", "db:7000", check=True)
    for _ in range(2):
        serve(live, "app", 80, "app")
        assert ask_from_host(port) == "app hello\n"
        assert live.exec("app", *fetch).stdout == "site"
        assert live.exec("app", *ask(7000)).stdout == "db hello\n"
        kill_init(live, "app")
    anyone.hutch("allow", "app", "--reach", "db:7000:7", check=True)
    assert live.exec("app", *ask(7)).stdout == "db hello\n"


def test_open_connections_outlast_a_change(user, live, db):
    live.start("app", "--reach", "db:7000")
    supervisor = live.pid("app")
    with live.spawn("app", *ask(7000)[:-1]) as client:
        for port in range(1, 4):
            print(port, file=client.stdin, flush=True)
            assert client.stdout.readline() == f"db {port}\n"
            user.hutch("allow", "app", "--reach", f"db:7000:{port}", check=True)
    wait_until(lambda: len(children_of(supervisor)) == 2)


def test_a_rule_that_fails_changes_nothing(user, live, db, site):
    for flags, words in [
        (f"--reach 1 --publish {site}:80", "already in use"),
        ("--reach 1 --reach 7000", "listen on port 7000 inside"),
        ("--reach 1 --allow-host http://x/", "--allow-host"),
        ("--rw /", "not an option of this command"),
        ("", "after the name comes"),
    ]:
        done = user.hutch("allow", "db", *flags.split())
        assert done.returncode == 125 and words in done.stderr
    kill_init(live, "db")
    for port in 1, 7000:
        serve(live, "db", port, "free")


@pytest.mark.parametrize("flags, host", [
    ([], "localhost"), (["--allow-host", "a.test"], "a.localhost"),
])
def test_a_hint_is_a_command_that_works(user, live, site, flags, host):
    live.start("app", *flags)
    fetch = ["curl", "-sf", "--noproxy", "", f"http://{host}:{site}"]
    for _ in range(2):
        result = live.result("app", *fetch)
        if result["exit_code"]:
            program, *words = shlex.split(result["blocked"][0]["allow_with"])
            assert [program, *words[:2]] == ["hutch", "allow", "app"]
            user.hutch(*words, check=True)
    assert words and live.exec("app", *fetch).stdout == "site"


SUITE = """
import subprocess

def say(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

def sql(text):
    return say("psql", "-h", "localhost", "-U", "app", "-qAtc", text, "postgres")

def test_rows_are_kept():
    sql("create table t as select generate_series(1, 100000) n")
    assert len(sql("select n from t").split()) == 100000

def test_a_sum_is_cached():
    assert say("redis-cli", "set", "sum", sql("select sum(n) from t")) == "OK"
    assert say("redis-cli", "get", "sum") == "5000050000"
"""


def listeners_of_host():
    lines = [line.split() for table in ("tcp", "tcp6")
             for line in Path("/proc/net", table).read_text().splitlines()]
    return {int(words[1].split(":")[1], 16) for words in lines if words[3] == "0A"}


@pytest.mark.slow
def test_a_suite_against_postgresql_and_redis(user, live):
    user.need("psql"), user.need("redis-server")
    live.start("db", "--workspace", "none", "-c", """
        PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
        initdb -N -U app -A trust -D /tmp/db && exec postgres -D /tmp/db -k /tmp""")
    live.start("cache", "--workspace", "none", "--", "redis-server", "--save", "")
    wait_until(lambda: live.exec("db", "pg_isready", "-h", "localhost").returncode == 0)
    wait_until(lambda: live.exec("cache", "redis-cli", "ping").returncode == 0)
    user.write("test_app.py", SUITE)
    before = listeners_of_host()
    live.start("tests", "--reach", "db:5432", "--reach", "cache:6379")
    assert "2 passed" in live.exec("tests", PYTHON, "-m", "pytest", "-q").stdout
    assert not (listeners_of_host() - before) & {5432, 6379}
    assert "2 failed" in user.run(PYTHON, "-m", "pytest", "-q").stdout
