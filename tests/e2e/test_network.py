"""--allow-host, --publish, --reach and --net host. Every server is in the test's own network."""

import hashlib
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from mcp_client import Client
from network_world import LINK_LOCAL, OTHER_PUBLIC, PRIVATE, PUBLIC, pump, receive_all, resident

CURL = ("curl", "-sS", "--max-time", "60")

# Sends its standard input to the proxy, and prints all that comes back.
RAW = ("python3", "-ISc", """
import os, socket, sys
proxy = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
proxy.sendall(sys.stdin.buffer.read())
proxy.shutdown(socket.SHUT_WR)
while data := proxy.recv(1 << 16):
    sys.stdout.buffer.write(data)
""")


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        yield inhabitant


@pytest.fixture
def either(anyone):
    with resident(anyone) as inhabitant:
        yield inhabitant


def allow(*hosts):
    return [f"--allow-host={host}" for host in hosts]


def raw(me, request, *hosts, **more):
    return me.run(*allow(*hosts), *RAW, input=request, text=False, check=True, **more).stdout


def network_blocks(result):
    return [entry for entry in result["blocked"] if entry["wall"] == "network"]


def failing(user, call, error, *words):
    """hutch run WORDS..., with every use of one system call made to fail."""
    return user.outside("strace", "-fqq", "-o", "/dev/null", f"--trace={call}",
                        f"--inject={call}:error={error}", user.binary, "run", *words)


def echo(connection, _):
    pump(connection, connection)


@pytest.fixture
def running():
    """Starts a sandbox whose command prints one line when it is ready."""
    started = []

    def start(me, *words, **more):
        started.append(me.start(me.binary, "run", *words, stdout=subprocess.PIPE, **more))
        assert started[-1].stdout.readline()
        return started[-1]
    yield start
    for process in started:
        process.terminate()
        process.communicate()


# The allowlist


def test_listed_hosts_are_reached_by_tunnel_and_by_plain_request(either):
    either.world.site("a.test")
    either.world.secure_site("a.test")
    done = either.run(*allow("A.test."), *CURL, "http://a.test/", "https://a.test/",
                      env={"CURL_CA_BUNDLE": either.world.authority})
    assert (done.stdout, done.stderr) == ("hellohello", "")


@pytest.mark.parametrize("rule, target, flag", [
    ("a.test", "b.test", "--allow-host b.test"),
    ("a.test", "a.test:8080", "--allow-host a.test:8080"),
    ("*.a.test", "nota.test", "--allow-host nota.test"),
    ("*.a.test", "a.test", "--allow-host a.test"),
    ("a.test", PUBLIC, f"--allow-host {PUBLIC}"),
])
def test_a_refusal_names_the_flag_that_lifts_it(either, rule, target, flag):
    sites = [either.world.site("a.test", "b.test", "nota.test", port=port) for port in (80, 8080)]
    result = either.result(*allow(rule), *CURL, "-w", "%{http_code}", f"http://{target}/")
    assert result["stdout"].endswith(f"not among the allowed hosts; allow it with {flag}\n403")
    assert [entry["allow_with"] for entry in network_blocks(result)] == [flag]
    assert either.world.lookups == [] and not any(site.connections for site in sites)
    assert either.run(*allow(rule), *flag.split(), *CURL, f"http://{target}/").stdout == "hello"


def test_a_failed_command_is_told_what_was_refused(me):
    done = me.run(*allow("a.test"), *CURL, "https://b.test/")
    assert done.returncode != 0 and "403" in done.stderr and "--allow-host b.test" in done.stderr


def test_a_program_that_ignores_the_proxy_has_no_route(either):
    site = either.world.site("a.test")
    script = f"tail -n +3 /proc/net/dev | cut -d: -f1; curl -sS --noproxy '*' http://{PUBLIC}/"
    done = either.run(*allow(PUBLIC), "-c", script)
    assert done.stdout.split() == ["lo"] and done.returncode == 7 and site.connections == 0
    assert either.run(*allow(PUBLIC), *CURL, f"http://{PUBLIC}/").stdout == "hello"


def test_the_sandboxs_own_loopback_stays_direct(me):
    host = me.world.site(address="127.0.0.1", port=8000)
    me.write("page", "inside ")
    done = me.run(*allow("a.test"), "-c", "python3 -m http.server 8000 >/dev/null 2>&1 & "
                  "curl -s --retry 30 --retry-delay 1 --retry-connrefused localhost:8000/page "
                  "127.0.0.1:8000/page")
    assert done.stdout == "inside inside " and host.connections == 0


def test_the_proxy_is_not_open_to_the_host(either, running):
    either.world.site("a.test")
    running(either, *allow("a.test"), "-c", "echo $http_proxy >url; echo; exec sleep 100")
    url = (either.project / "url").read_text().strip()
    request = (*CURL, "--proxy", url, "http://a.test/")
    assert either.outside(*request).returncode == 7
    assert either.run(*allow("a.test"), *request).stdout == "hello"


@pytest.mark.parametrize("address, listed", [
    ("127.0.0.1", "localhost"), ("127.0.0.1", "127.0.0.1:8080"), (PRIVATE, PRIVATE),
    (LINK_LOCAL, f"{LINK_LOCAL}:8080"),
])
def test_a_name_with_a_private_address_needs_that_listed_too(either, address, listed):
    site = either.world.site("a.test", address=address, port=8080)
    result = either.result(*allow("a.test:8080"), *CURL, "-f", "http://a.test:8080/")
    assert "403" in result["stderr"] and site.connections == 0
    assert [entry["allow_with"] for entry in network_blocks(result)] == [
        f"--allow-host {address}:8080"]
    assert either.run(*allow("a.test:8080", listed), *CURL, "http://a.test:8080/").stdout == "hello"


def test_a_name_is_resolved_once_and_only_its_public_addresses_are_used(either):
    public, private = either.world.site(), either.world.site(address=PRIVATE)
    answers = iter([[PRIVATE, PUBLIC]])
    either.world.names["a.test"] = lambda: next(answers, [PRIVATE])
    assert either.run(*allow("a.test"), *CURL, "http://a.test/").stdout == "hello"
    assert (either.world.lookups, public.connections, private.connections) == (["a.test"], 1, 0)


def test_a_static_build_loads_none_of_the_hosts_resolver_modules(me):
    me.world.site("a.test")
    (me.world.etc / "nsswitch.conf").write_text("hosts: files absent dns\n")
    done = me.outside("strace", "-fqq", "--trace=openat", me.binary, "run", *allow("a.test"),
                      *CURL, "a.test")
    is_static = b"/ld-linux" not in Path(me.binary).read_bytes()[:4096]
    assert done.stdout == "hello" and ("libnss_absent" not in done.stderr) == is_static


def test_a_name_below_localhost_is_loopback_and_is_not_looked_up(me):
    me.world.site(address="127.0.0.1")
    request = b"GET http://a.localhost/ HTTP/1.1\r\n\r\n"
    assert b"resolves to the loopback address" in raw(me, request, "a.localhost")
    assert raw(me, request, "a.localhost", "localhost").endswith(b"hello")
    assert me.world.lookups == []


@pytest.mark.parametrize("silent", [False, True])
def test_the_next_address_is_tried(me, silent):
    me.world.site(address=OTHER_PUBLIC)
    me.world.names["a.test"] = [PUBLIC, OTHER_PUBLIC]
    if silent:
        # A listener whose queue is full drops further attempts without a word.
        me.world.socket((PUBLIC, 80)).listen(0)
        me.world.connect(PUBLIC, 80)
    assert me.run(*allow("a.test"), *CURL, "http://a.test/").stdout == "hello"


@pytest.mark.parametrize("target", [
    b"a.test\0.b.test:80", b"a%2etest:80", b"user@a.test:80", b"3405803777:80", b"0xcb.0.113.1:80",
    b"[::ffff:203.0.113.1]:80", b"a.test:080", b"\x1b[2Ja.test:80",
])
def test_odd_spellings_are_refused(me, target):
    site = me.world.site("a.test")
    for request in b"CONNECT %s HTTP/1.1\r\n\r\n", b"GET http://%s/ HTTP/1.1\r\n\r\n":
        assert raw(me, request % target, "a.test", PUBLIC).startswith(b"HTTP/1.1 403 ")
    assert site.connections == 0 and me.world.lookups == []


def test_a_host_that_is_down_is_a_502_and_a_note(me):
    result = me.result(*allow("a.test"), *CURL, "https://a.test/")
    assert "502" in result["stderr"] and network_blocks(result) == []
    assert any("a.test:443 is allowed but was not reached: cannot look up" in note
               for note in result["notes"])


def test_the_log_has_the_hosts_reached_and_refused(me):
    me.world.site("a.test")
    me.run("--log", me.home / "log", *allow("a.test"), *CURL, *["http://a.test/"] * 2,
           "https://b.test/")
    line = json.loads((me.home / "log").read_text())
    assert line["hosts"] == {"reached": ["a.test:80"], "refused": ["b.test:443"]}


def test_a_flood_of_refusals_is_bounded_and_hides_no_host_that_was_reached(me):
    me.world.site("a.test")
    result = me.result("--log", me.home / "log", *allow("a.test"), *CURL, "-o", "/dev/null",
                       "http://h[1-1100].test/", "http://a.test/")
    hosts = json.loads((me.home / "log").read_text())["hosts"]
    assert hosts["reached"] == ["a.test:80"] and len(hosts["refused"]) == 1024
    assert len(result["blocked"]) == 64
    assert "The command tried more hosts than are recorded." in result["notes"]


def test_each_call_of_a_long_lived_sandbox_gets_its_own_refusals(me):
    me.world.site("a.test")
    with Client(me, *allow("a.test")) as client:
        for host in "b.test", "c.test", "b.test":
            blocked = network_blocks(client.shell(f"curl -s {host}"))
            assert [entry["allow_with"] for entry in blocked] == [f"--allow-host {host}"]
        result = client.shell("curl -s a.test")
        assert (result["stdout"], result["blocked"]) == ("hello", [])


def test_explain_lists_the_hosts_that_hold(me):
    def hosts(*flags):
        done = me.hutch("explain", "--json", *flags, env={"PIP_INDEX_URL": "https://a.test/"})
        return {row["value"]: row["origin"] for row in json.loads(done.stdout)["network"]
                if row["name"] == "allow-host"}
    assert hosts("-p", "install")["a.test:443"] == "PIP_INDEX_URL"
    assert hosts("-p", "install", "--net=none") == {}
    me.write("off.conf", "net = none\n")
    assert hosts("-p", "install", "-p", "off.conf") == {}
    assert hosts("--allow-host", "a.test", "--mirrors", "--net=none") == {}
    assert list(hosts("-p", "install", "--net=none", "--allow-host", "a.test")) == ["a.test"]


@pytest.mark.parametrize("rule, advice", [
    ("https://a.test/x", "as in a.test"), ("*", "--net host"), ("a.*.test", "at the start"),
    ("a.test:0", "1 to 65535"), ("127.1", "four decimal numbers"), ("::1", "[ADDRESS]"),
])
def test_a_bad_rule_is_an_error_with_its_origin(user, rule, advice):
    user.write("net.conf", f"\nallow-host = {rule}\n")
    done = user.run("-p", "./net.conf", "true")
    assert done.returncode == 125 and "net.conf:2" in done.stderr and advice in done.stderr


# HTTP


@pytest.mark.parametrize("framing, body", [
    (b"", b""), (b"Content-Length: 3\r\n", b"abc"),
    (b"Transfer-Encoding: chunked\r\n", b"3\r\nabc\r\n0\r\n\r\n"),
])
def test_a_connection_cannot_be_turned_to_another_host(either, framing, body):
    def record(connection, server):
        server.requests.append(receive_all(connection))
        connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\n")
    server = either.world.listen(record, port=80, names=["a.test", "b.test"])
    reply = raw(either, b"PUT http://a.test/ HTTP/1.1\r\nHost: b.test\r\n" + framing + b"\r\n"
                + body + b"GET http://b.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n", "a.test")
    assert reply == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
    assert server.requests == [
        b"PUT / HTTP/1.1\r\nHost: a.test\r\n" + framing + b"Connection: close\r\n\r\n" + body]


def test_the_fields_that_connection_names_go_no_further(me):
    def record(connection, server):
        server.requests.append(receive_all(connection))
        connection.sendall(b"HTTP/1.1 200 OK\r\nB: 1\r\n 2\r\nConnection: b\r\nA: 1\r\n\r\n")
    server = me.world.listen(record, port=80, names=["a.test"])
    reply = raw(me, b"PUT http://a.test/ HTTP/1.1\r\nA: 1\r\nB: 1\r\nTE: trailers\r\n"
                b"Connection: close , a\r\nconnection: Content-Length,te\r\nContent-Length: 1\r\n"
                b"\r\nx", "a.test")
    assert reply == b"HTTP/1.1 200 OK\r\nA: 1\r\nConnection: close\r\n\r\n"
    assert server.requests == [b"PUT / HTTP/1.1\r\nHost: a.test\r\nB: 1\r\nContent-Length: 1\r\n"
                               b"Connection: close\r\n\r\nx"]


@pytest.mark.parametrize("path, asked, answered, status", [
    (8192, 64, 64, b"200"), (8193, 1, 1, b"400"), (1, 65, 1, b"400"), (1, 1, 65, b"502")])
def test_the_path_and_the_names_in_connection_are_bounded(me, path, asked, answered, status):
    def end_of_head(names):
        return b"\r\nConnection: %s\r\n\r\n" % b",".join([b"a"] * names)

    def answer(connection, _):
        receive_all(connection)
        connection.sendall(b"HTTP/1.1 200 OK" + end_of_head(answered))
    me.world.listen(answer, port=80, names=["a.test"])
    request = b"GET http://a.test%s HTTP/1.1" % b"/?".ljust(path, b"a") + end_of_head(asked)
    assert raw(me, request, "a.test").split()[1] == status


def test_a_client_that_reuses_connections_is_checked_for_each_request(me):
    site = me.world.site("a.test", "b.test")
    done = me.run(*allow("a.test"), *CURL, "-w", " %{http_code}\n",
                  "http://a.test/", "http://b.test/", "http://a.test/")
    assert [line[-3:] for line in done.stdout.splitlines() if "hutch" not in line] == [
        "200", "403", "200"]
    assert [request.headers["Host"] for request in site.requests] == ["a.test", "a.test"]


@pytest.mark.parametrize("header", ["Expect: 100-continue", "Transfer-Encoding: chunked"])
def test_large_bodies_arrive_whole(me, header):
    data = os.urandom(5 << 20)
    me.write("data", data)
    me.world.site("a.test", pages={"/echo": lambda request: request.body})
    done = me.run(*allow("a.test"), "-c",
                  f"curl -sS -H '{header}' -T data http://a.test/echo | sha256sum")
    assert done.stdout.split()[0] == hashlib.sha256(data).hexdigest()


def test_a_tunnel_carries_early_bytes_and_a_half_close(me):
    me.world.listen(echo, port=22, names=["a.test"])
    reply = raw(me, b"CONNECT a.test:22 HTTP/1.1\r\n\r\nearly", "a.test:22")
    assert reply.startswith(b"HTTP/1.1 200 ") and reply.endswith(b"\r\n\r\nearly")


@pytest.mark.parametrize("size, status", [(32768, b"200"), (32769, b"431"), (1 << 20, b"431")])
def test_the_head_is_bounded(me, size, status):
    me.world.site("a.test")
    request = b"GET http://a.test/ HTTP/1.1\r\nA: ".ljust(size - 4, b"a") + b"\r\n\r\n"
    assert raw(me, request, "a.test").split()[1] == status


def test_a_server_that_speaks_no_http_is_a_502(me):
    me.world.listen(lambda connection, _: connection.sendall(b"SSH-2.0\r\n\r\n"), port=80,
                    names=["a.test"])
    assert raw(me, b"GET http://a.test/ HTTP/1.1\r\n\r\n", "a.test").split()[1] == b"502"


MANY = """
import os, resource, select, socket
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)

def call(text):
    client = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
    client.sendall(text)
    return client
"""


def test_stalled_connections_and_a_slow_lookup_hold_up_no_others(me):
    released = threading.Event()
    # On a busy machine the test's name server would drop some of 200 queries.
    (me.world.etc / "hosts").write_text(f"{PUBLIC} a.test\n")
    me.world.names["slow.test"] = lambda: [PUBLIC] if released.wait(60) else []
    me.world.site("a.test", pages={"/": b"hello", "/big": bytes(32 << 20),
                                   "/release": lambda _: released.set() or b"hello"})
    script = MANY + """
def get(url):
    return call(b"GET http://%s HTTP/1.1\\r\\n\\r\\n" % url)

silent, unread, slow = call(b"GET "), get(b"a.test/big"), get(b"slow.test/")
for client in [get(b"a.test/") for _ in range(200)]:
    assert client.makefile("rb").read().endswith(b"hello")
assert not select.select([slow], [], [], 0)[0]
for client in get(b"a.test/release"), slow:
    assert client.makefile("rb").read().endswith(b"hello")
assert unread.makefile("rb").read().endswith(b"\\r\\n\\r\\n" + bytes(32 << 20))
"""
    me.run(*allow("a.test", "slow.test"), "python3", "-ISc", script, check=True)


def test_connections_beyond_the_limit_wait_their_turn(me):
    script = MANY + """
held = [call(b"GET ") for _ in range(511)]
assert call(b"CONNECT b.test:1 HTTP/1.1\\r\\n\\r\\n").recv(99).startswith(b"HTTP/1.1 403")
held.append(call(b"GET "))
waiting = call(b"CONNECT b.test:1 HTTP/1.1\\r\\n\\r\\n")
waiting.settimeout(0.5)
try:
    raise SystemExit(waiting.recv(99))
except TimeoutError:
    held[0].close()
waiting.settimeout(20)
assert waiting.recv(99).startswith(b"HTTP/1.1 403")
"""
    me.run(*allow("a.test"), "python3", "-ISc", script, check=True)


# Ports

ECHO_SERVER = """
import socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
listeners = [socket.create_server((sys.argv[1], port), family=family) for port in (3000, 3001)]
print(flush=True)
while True:
    with listeners[0].accept()[0] as client:
        client.sendall(client.makefile("rb").read())
"""


@pytest.mark.parametrize("inside", ["127.0.0.1", "::1"])
def test_publish_opens_that_port_on_loopback_and_no_other(either, running, inside):
    running(either, "--publish=8000:3000", "python3", "-ISc", ECHO_SERVER, inside)
    data = os.urandom(3 << 20)
    for _ in range(2):
        client = either.world.connect("127.0.0.1", 8000)
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert receive_all(client) == data
    for closed in ("127.0.0.1", 3000), ("127.0.0.1", 3001), (PUBLIC, 8000):
        with pytest.raises(ConnectionRefusedError):
            either.world.connect(*closed)


def test_a_port_below_1024_can_be_served_inside_and_not_on_the_host(either, running):
    server = ECHO_SERVER.replace("(3000, 3001)", "(80,)")
    running(either, "--publish=8000:80", "python3", "-ISc", server, "127.0.0.1")
    client = either.world.connect("127.0.0.1", 8000)
    client.sendall(b"hello")
    client.shutdown(socket.SHUT_WR)
    assert receive_all(client) == b"hello"
    bind = ("python3", "-ISc", "import socket; socket.create_server(('127.0.0.1', 80))")
    assert either.run(*bind).returncode == 0
    assert "Permission denied" in either.run("--net=host", *bind).stderr


def test_a_published_port_with_no_server_yet_resets_the_connection(me, running):
    running(me, "--publish=8000", "-c", "echo; exec sleep 100")
    with pytest.raises(ConnectionResetError):
        receive_all(me.world.connect("127.0.0.1", 8000))


def test_64_ports_each_way_and_no_more(me, live):
    live.user = me
    me.world.site(address="127.0.0.1", port=9063)
    live.start("box", *allow("a.test"), *[f"--publish={8000 + each}" for each in range(64)],
               *[f"--reach={9000 + each}" for each in range(64)])
    for flag in "--publish=7000", "--reach=7000", "--allow-host=localhost:7000":
        assert "at most 64 ports" in me.hutch("allow", "box", flag).stderr
    me.hutch("allow", "box", *allow("b.test"), check=True)
    assert live.exec("box", *CURL, "localhost:9063").stdout == "hello"
    with pytest.raises(ConnectionResetError):
        receive_all(me.world.connect("127.0.0.1", 8063))


def test_a_port_in_use_is_a_clear_error(me):
    me.world.site(address="127.0.0.1", port=8000)
    done = me.run("--publish=8000:3000", "touch", "ran")
    assert done.returncode == 125 and not (me.project / "ran").exists()
    assert "port 8000 of the host: Address already in use" in done.stderr
    assert "--publish PORT:3000" in done.stderr


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_reach_opens_that_port_and_no_other(either, address):
    _, other = (either.world.site(address=address, port=port) for port in (5432, 5433))
    done = either.run("--reach=5432", "-c",
                      "env | grep -i proxy; curl -s localhost:5432 localhost:5433")
    assert (done.stdout, done.returncode, other.connections) == ("hello", 7, 0)


def test_reach_lets_the_server_speak_first(me):
    me.world.listen(lambda connection, _: connection.sendall(b"greeting"), "127.0.0.1", 3306)
    assert me.run("--reach=3306", "-c", "cat </dev/tcp/127.0.0.1/3306").stdout == "greeting"


def test_reach_with_no_server_is_noted(me):
    result = me.result("--reach=5432", *CURL, "localhost:5432")
    assert "Network: port 5432 of the host's loopback was not reached: Connection refused." \
        in result["notes"]


def test_reach_gives_the_proxy_no_way_to_other_ports(either):
    site = either.world.site(address="127.0.0.1", port=5433)
    done = either.run("--reach=5432", *allow("a.test"), *CURL, "--noproxy", "", "localhost:5433")
    assert "--allow-host localhost:5433" in done.stdout and site.connections == 0


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.0.0.9", "[::1]"])
def test_an_allowed_loopback_port_is_the_hosts(me, host):
    me.world.site(address=host.replace("localhost", "127.0.0.1").strip("[]"), port=3141)
    assert me.run(*allow(f"{host}:3141"), *CURL, f"http://{host}:3141/").stdout == "hello"


def test_the_proxy_makes_way_for_a_reached_port(me):
    me.world.site("a.test")
    port = me.run(*allow("a.test"), "-c", "echo ${http_proxy##*:}").stdout.strip()
    me.world.site(address="127.0.0.1", port=int(port))
    done = me.run(*allow("a.test"), "--reach", port, *CURL, "a.test", f"localhost:{port}")
    assert done.stdout == "hellohello"


@pytest.mark.parametrize("flags, cause", [
    ("--publish=8000 --reach=8000", "both reached and published"),
    ("--publish=8000:1 --publish=8000:2", "published twice"),
    ("--net=host --allow-host=a.test", "takes that wall away"),
    ("--net=host --publish=8000", "takes that wall away"),
])
def test_options_that_contradict_each_other(me, flags, cause):
    done = me.run(*flags.split(), "true")
    assert done.returncode == 125 and cause in done.stderr


# --net


def test_the_hosts_network_resolves_names_through_a_linked_resolv_conf(either):
    either.world.secure_site("a.test")
    assert (either.world.etc / "resolv.conf").is_symlink()
    done = either.run("--net=host", *CURL, "https://a.test/",
                      env={"CURL_CA_BUNDLE": either.world.authority})
    assert done.stdout == "hello"


def test_the_hosts_network_has_the_hosts_own_names_and_the_sandboxs(me):
    (me.world.etc / "hosts").write_text(f"{PRIVATE} build.test")
    done = me.run("--net=host", "-c", "getent hosts build.test $HOSTNAME")
    assert [line.split()[0] for line in done.stdout.splitlines()] == [PRIVATE, "127.0.0.1"]


def test_the_hosts_network_without_landlock_is_noted(me):
    def notes(*flags):
        done = failing(me, "landlock_create_ruleset", "ENOSYS", "--json", *flags, "true")
        return " ".join(json.loads(done.stdout)["notes"])
    assert "abstract Unix sockets" in notes("--net=host") and "abstract" not in notes()


def test_a_net_flag_wins_over_the_hosts_of_a_profile(me):
    me.world.site("a.test", "b.test")
    me.write("net.conf", "allow-host = a.test\n")
    assert me.run("-p", "./net.conf", *CURL, "a.test").stdout == "hello"
    assert me.run("-p", "./net.conf", "--net=none", *CURL, "a.test").returncode == 6
    assert me.run("-p", "./net.conf", "--net=host", *CURL, "b.test").stdout == "hello"
