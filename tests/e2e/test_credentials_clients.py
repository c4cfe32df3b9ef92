"""--credential with real clients, and with all the shapes that their traffic has."""

import base64
import hashlib
import json
import os
import socket
import struct
import subprocess
import threading

import pytest

from harness import TOOLS, wait_until
from key_world import BEARER, FETCH, GRANT, KEY, SHOW_EVERYTHING, basic, key_holder, sent
from network_world import OTHER_PUBLIC, PUBLIC
from scripted_model import events_for
from test_network_install import git_server, needs


@pytest.fixture
def me(user):
    with key_holder(user) as holder:
        yield holder


def serve_by_hand(me, talk):
    """talk(connection, head) answers for api.test, after the head of the first request."""
    def handle(connection, server):
        with me.world.tls.wrap_socket(connection, server_side=True) as secure:
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := secure.recv(1)):
                head += byte
            talk(secure, head.decode())
    me.world.listen(handle, OTHER_PUBLIC, 443, ["api.test"])


CLIENTS = {
    "curl": ("", f"curl -sS {BEARER} https://api.test https://api.test"),
    "python3": ("""
import os, ssl, urllib.request
from pip._vendor import requests
headers = {"Authorization": "Bearer " + os.environ["KEY"]}
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
request = urllib.request.Request("https://api.test", headers=headers)
print(urllib.request.urlopen(request, context=strict).read().decode(), end="")
print(requests.get("https://api.test", headers=headers).text, end="")
""", "python3 client"),
    "node": ("""
const get = () => fetch("https://api.test", {headers: {authorization: `Bearer ${process.env.KEY}`}})
    .then(reply => reply.text()).then(text => process.stdout.write(text));
get().then(get);
""", f"{TOOLS}/bin/node client"),
    "go": ("""package main
import ("io"; "net/http"; "os")
func main() {
    for i := 0; i < 2; i++ {
        request, _ := http.NewRequest("GET", "https://api.test", nil)
        request.Header.Set("Authorization", "Bearer " + os.Getenv("KEY"))
        reply, err := http.DefaultClient.Do(request)
        if err != nil { panic(err) }
        io.Copy(os.Stdout, reply.Body)
    }
}""", "cp client main.go; go run main.go"),
    "java": ("""class Client {
    public static void main(String[] words) throws Exception {
        for (int i = 0; i < 2; i++) {
            var link = java.net.URI.create("https://api.test").toURL().openConnection();
            link.setRequestProperty("Authorization", "Bearer " + System.getenv("KEY"));
            link.getInputStream().transferTo(System.out);
        }
        System.out.flush();
    }
}""", "cp client Client.java; java Client.java"),
}


@pytest.mark.slow
@pytest.mark.parametrize("program", CLIENTS)
def test_a_client_needs_no_setting_and_keeps_its_connection(me, program):
    me.need("pnpm" if program == "node" else program)
    source, command = CLIENTS[program]
    me.write("client", source)
    assert me.run(GRANT, "-c", command, check=True).stdout == "hellohello"
    assert sent(me.api) == [f"Bearer {KEY}"] * 2
    assert me.api.connections == 1 or program in ("python3", "node")


@needs("git")
def test_a_token_for_reading_clones_and_cannot_push(me):
    served = me.world.folder / "served"
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", served / "repo"], check=True)

    def guard(page):
        def guarded(request):
            if request.headers["Authorization"] == basic("git", KEY):
                return page(request)
            request.status, request.reply_headers = 401, {"WWW-Authenticate": "Basic realm=git"}
            return b""
        return guarded
    me.api.pages = {path: guard(page) for path, page in git_server(served).items()}
    me.write("data", os.urandom(2 << 20))
    reading = ("--credential=KEY@api.test/repo/info/refs,GET",
               "--credential=KEY@api.test/repo/git-upload-pack,POST")
    clone = "git clone -q https://git:$KEY@api.test/repo /tmp/a"
    push = (f"set -e; {clone}; cp data /tmp/a; cd /tmp/a; git add data; "
            "git -c user.name=a -c user.email=a@example.org commit -qm data; "
            "git push -q origin HEAD")
    result = me.result(*reading, "-c", push)
    assert result["exit_code"] and not list(served.glob("repo/refs/heads/*"))
    me.run(*reading, *result["blocked"][0]["allow_with"].split(), "-c", push, check=True)
    me.run(*reading, "-c", f"{clone} && cmp data /tmp/a/data", check=True)


def test_behind_a_companys_proxy(me):
    del me.world.names["api.test"]
    proxy = me.world.company_proxy({"api.test:443": (PUBLIC, 443)}, basic("me", "decoy"))
    env = {"HTTPS_PROXY": f"http://me:decoy@proxy.corp.test:{proxy.port}"}
    assert me.run(GRANT, "-c", FETCH, env=env).stdout == "hello"
    assert sent(me.api) == [f"Bearer {KEY}"] and sent(me.api, "Proxy-Authorization") == [None]
    assert [head.split()[1] for head in proxy.requests] == ["api.test:443"]


def test_large_bodies_go_both_ways_whole(me):
    data = me.write("data", os.urandom(24 << 20)).read_bytes()
    me.api.pages = {"/counted": lambda request: request.body, "/chunks": b""}
    me.run(GRANT, "-c", f"{FETCH}/counted -T data | cmp - data && "
                        f"head -c 3000000 data | {FETCH}/chunks -T -", check=True)
    assert me.api.requests[1].body == data[:3000000]
    assert sent(me.api, "Expect") == ["100-continue"] * 2


def test_many_connections_at_once(me):
    all_open = threading.Barrier(40, timeout=60)
    me.api.pages = {"/": lambda request: b"." * (all_open.wait() >= 0)}
    done = me.run(GRANT, "-c", f"{FETCH}/?[1-40] --parallel --parallel-immediate")
    assert done.stdout == "." * 40


@pytest.mark.parametrize("framing", ["Transfer-Encoding: chunked", "Content-Length: 27", "A: b"])
def test_each_event_arrives_before_the_next_is_sent(me, framing):
    heard, gone = threading.Semaphore(0), threading.Event()

    def talk(connection, head):
        connection.sendall(f"HTTP/1.1 200 OK\r\n{framing}\r\n\r\n".encode())
        for number in range(2):
            event = b"data: %d\n\n" % number
            connection.sendall(b"9\r\n%s\r\n" % event if "chunked" in framing else event)
            heard.acquire(timeout=60)
        try:
            connection.recv(1)
        finally:
            gone.set()
    serve_by_hand(me, talk)
    with me.start(me.binary, "run", GRANT, "-c", f"{FETCH} -N & read -r; kill $!; cat",
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        for number in range(2):
            assert run.stdout.read(9) == b"data: %d\n\n" % number
            heard.release()
        # A model stops writing when its reader has gone.
        os.write(run.stdin.fileno(), b"\n")
        assert gone.wait(60)


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_body_with_no_length_ends_as_it_did_at_the_server(me, is_cut):
    def talk(connection, head):
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf\n")
        wait_until(lambda: (me.project / "got").exists() and (me.project / "got").read_text())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_cut, 0))
    serve_by_hand(me, talk)
    assert bool(me.run(GRANT, "-c", f"{FETCH} -N > got").returncode) == is_cut
    assert (me.project / "got").read_text() == "half\n"


def test_a_key_is_swapped_back_in_a_body_with_no_length(me):
    """It is long enough for TLS to cut it into records."""
    body = f"{KEY}." * 2000
    serve_by_hand(me, lambda peer, _: peer.sendall(f"HTTP/1.0 200 OK\r\n\r\n{body}".encode()))
    inside, said = me.run(GRANT, "-c", f"echo $KEY; {FETCH}", check=True).stdout.splitlines()
    assert said.count(KEY) == 0 and said.count(f"{inside}.") == 2000


def test_what_was_sent_arrives_after_the_command_has_ended(me):
    ended, got = me.project / "ended", []
    # With or without hutch, a ticket that reaches a closed socket resets the connection.
    me.world.tls.num_tickets = 0

    def talk(connection, head):
        wait_until(ended.exists)
        got.append(len(connection.makefile("rb").read()))
    serve_by_hand(me, talk)
    me.run(GRANT, "python3", "-c", """
import http.client, os
link = http.client.HTTPSConnection(os.environ["https_proxy"].split("//")[1])
link.set_tunnel("api.test")
link.request("PUT", "/", bytes(300000))
open("ended", "w")""", check=True)
    assert wait_until(lambda: got) == [300000]


def test_a_websocket(me):
    me.need("pnpm")

    def talk(connection, head):
        fields = dict(line.lower().split(": ")[:1] + line.split(": ")[1:]
                      for line in head.splitlines()[1:-1])
        accept = hashlib.sha1(f"{fields['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
                              .encode()).digest()
        connection.sendall(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n"
                           b"Connection: Upgrade\r\n"
                           b"Sec-WebSocket-Accept: %s\r\n\r\n" % base64.b64encode(accept))
        frame = connection.makefile("rb").read(10)
        said = bytes(byte ^ mask for byte, mask in zip(frame[6:], frame[2:6]))
        answer = said + b" %r" % (fields["authorization"] == KEY)
        connection.sendall(bytes([0x81, len(answer)]) + answer)
        connection.recv(100)
    serve_by_hand(me, talk)
    done = me.run(GRANT, TOOLS / "bin/node", "-e", """
const link = new WebSocket("wss://api.test", {headers: {authorization: process.env.KEY}});
link.onopen = () => link.send("ping");
link.onmessage = event => { console.log(event.data); process.exit(); };""")
    assert done.stdout == "ping True\n", done.stderr


CODEX = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "https://localhost:%d/v1"
wire_api = "responses"
env_key = "KEY"
"""


@pytest.mark.slow
def test_codex_runs_inside_and_fixes_a_test_with_its_key_outside(me):
    test = "exec_command", {"cmd": "python3 -B test_calc.py"}
    search = "exec_command", {"cmd": "sh search > /dev/shm/all; mv /dev/shm/all .; echo searched",
                              "yield_time_ms": 30000}
    script = [test, ("exec_command", {"cmd": "sed -i 's/a - b/a + b/' calc.py"}), test, search]

    def model(request):
        request.reply_headers["Content-Type"] = "text/event-stream"
        return b"".join(events_for(json.loads(request.body), script))
    server = me.world.secure_site("localhost", address="127.0.0.1", port=0,
                                  pages={"/v1/responses": model})
    me.write("calc.py", "def add(a, b):\n    return a - b\n")
    me.write("test_calc.py",
             "from calc import add\nassert add(2, 3) == 5, 'wrong'\nprint('passed')")
    me.write("config.toml", CODEX % server.port)
    me.write("search", SHOW_EVERYTHING)
    done = me.run(f"--credential=KEY@localhost:{server.port}", "-c",
                  f"mkdir ~/.codex; cp config.toml ~/.codex; echo $KEY; {TOOLS}/bin/node "
                  f"{me.need('codex')} exec --skip-git-repo-check -s danger-full-access 'Fix it.'",
                  check=True)

    turns = [request for request in server.requests if request.command == "POST"]
    assert len(turns) == len(script) + 1 and set(sent(server)) == {f"Bearer {KEY}"}
    outputs = [item["output"] for item in json.loads(turns[-1].body)["input"]
               if item.get("type") == "function_call_output"]
    assert "wrong" in outputs[0] and "passed" in outputs[2] and "searched" in outputs[3]
    found = (me.project / "all").read_bytes()
    assert done.stdout.split()[0].encode() in found and KEY[8:].encode() not in found
