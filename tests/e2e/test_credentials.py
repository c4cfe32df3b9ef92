"""--credential: where a key goes, and what comes back."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from gvisor import with_runsc
from harness import wait_until
from images import pull
from key_world import BEARER, CURL, FETCH, GRANT, KEY, SHOW_EVERYTHING, basic, key_holder, sent
from network_world import OTHER_PUBLIC, PUBLIC, descendants, proxy_processes, receive_all

# Sends its standard input over one connection, and prints all that comes back.
RAW = r"""
import os, socket, ssl, sys
tunnel = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].split(":")[-1])))
tunnel.sendall(b"CONNECT api.test:443 HTTP/1.1\r\n\r\n")
tunnel.recv(100)
if sys.argv[1:] != ["plain"]:
    tunnel = ssl.create_default_context().wrap_socket(tunnel, server_hostname="api.test")
tunnel.sendall(sys.stdin.read().replace("$KEY", os.environ["KEY"]).replace("\n", "\r\n").encode())
while data := tunnel.recv(65536):
    sys.stdout.buffer.write(data)
"""


@pytest.fixture
def me(user):
    with key_holder(user) as holder:
        yield holder


@pytest.fixture
def either(anyone):
    with key_holder(anyone) as holder:
        yield holder


def raw(me, requests, *words, grant=GRANT):
    return me.run(grant, "python3", "-IS", "-c", RAW, *words, input=requests, check=True).stdout


def request(line, *fields, host="api.test"):
    return "\n".join([f"{line} HTTP/1.1", f"Host: {host}", "Authorization: $KEY", *fields, "\n"])


def test_the_server_gets_the_key_and_the_command_never_does(either):
    me, log = either, either.home / "log"
    script = f"{FETCH}/v1?secret=1 -H \"X-Api-Key: $KEY\"; {SHOW_EVERYTHING}"
    done = me.run(GRANT, "-e", "K*", "--log", log, "-c", script, check=True)
    assert done.stdout.startswith("hello") and not done.stderr
    assert (sent(me.api), sent(me.api, "X-Api-Key")) == ([f"Bearer {KEY}"], [KEY])
    explained = me.hutch("explain", GRANT, check=True).stdout
    assert "KEY@api.test" in explained
    assert KEY[8:] not in done.stdout + log.read_text() + explained
    assert "PRIVATE KEY-----" not in done.stdout
    [use] = json.loads(log.read_text())["credentials"]
    assert use.pop("time").endswith("Z")
    assert use == {"name": "KEY", "method": "GET", "host": "api.test:443", "path": "/v1"}
    assert KEY in me.run("-e", "KEY", "-c", SHOW_EVERYTHING).stdout


@pytest.mark.parametrize("key, prefix", [
    ("sk-ant-api03-" + "Z" * 95, "sk-ant-api03-"), ("github_pat_11" + "Z" * 80, "github_pat_"),
    ("abcdef-ghijkl-" + "Z" * 80, "abcdef-ghijkl-"), ("abcdef-zzzzzzz-" + "Z" * 80, "abcdef-"),
    ("zzzzzzzz-zzzz-zzzz-zzzz-zzzzzzzzzzzz", ""), ("zz-zz", ""), ("Z" * 8192, "")])
def test_a_stand_in_has_the_keys_length_and_prefix_and_stays_the_same(me, key, prefix):
    first, second = (me.run(GRANT, "-c", f"{FETCH} >&2; echo $KEY", env={"KEY": key}).stdout.strip()
                     for _ in range(2))
    assert first == second and len(first) == max(len(key), 16) and first.startswith(prefix)
    assert "z" not in first[len(prefix):].lower()
    assert sent(me.api) == [f"Bearer {key}"] * 2


def test_a_key_goes_to_its_own_host_alone(either):
    me = either
    other = me.world.secure_site("other.test", address=OTHER_PUBLIC)
    plain, odd_port = me.world.site("api.test"), me.world.secure_site("api.test", port=8443)

    def redirect(handler):
        handler.status, handler.reply_headers = 302, {"Location": "https://other.test/"}
        return b""
    me.api.pages = {"/": redirect}
    script = f"{FETCH} --location-trusted http://api.test https://api.test:8443; echo; echo $KEY"
    result = me.result(GRANT, "--credential=SECOND@other.test", "--allow-host=api.test:8443",
                       "-c", script, env={"SECOND": "another-made-up-key"})
    stand_in = f"Bearer {result['stdout'].split()[-1]}"
    assert sent(me.api) == [f"Bearer {KEY}"] != [stand_in]
    assert sent(other) == sent(plain) == sent(odd_port) == [stand_in]
    assert result["notes"] == ["Network: a request to api.test went without its key, which is sent "
                               "only with https."]


def test_a_key_for_port_80_is_not_left_out_in_silence(me):
    plain = me.world.site("api.test")
    result = me.result(f"{GRANT}:80", "-c", f"{CURL} {BEARER} http://api.test")
    assert KEY not in sent(plain)[0] and "went without its key" in result["notes"][0]


def test_only_a_host_with_a_key_has_its_tls_ended(me):
    me.world.secure_site("other.test", address=OTHER_PUBLIC)
    done = me.run(GRANT, "--allow-host=other.test", "curl", "-sv", "https://api.test",
                  "https://other.test", check=True)
    assert [line.split(": ")[1] for line in done.stderr.splitlines() if "issuer:" in line] == [
        "O=hutch sandbox authority", "CN=authority"]


def test_the_authority_is_for_one_sandbox_and_its_hosts(me):
    show = "! touch $SSL_CERT_FILE.new && openssl storeutl -text $NODE_EXTRA_CA_CERTS"
    first, second = (me.run(GRANT, "-c", show, check=True).stdout for _ in range(2))
    assert first.split("pub:")[-1][:200] != second.split("pub:")[-1][:200]
    assert ("Name Constraints: critical Permitted: DNS:api.test Excluded: IP:0.0.0.0/0.0.0.0"
            in " ".join(first.split()))


@pytest.mark.parametrize("fault, said", [("authority", "unable to get local issuer certificate"),
                                         ("name", "hostname mismatch")])
def test_a_server_that_is_not_verified_gets_nothing(either, fault, said):
    me = either
    me.world.names["else.test"] = [PUBLIC]
    host, env = ("api.test", {"SSL_CERT_FILE": None}) if fault == "authority" else ("else.test", {})
    result = me.result(f"--credential=KEY@{host}", "-c", f"{CURL} -k {BEARER} https://{host}",
                       env=env)
    assert said in result["stdout"] and said in result["notes"][0]
    assert me.api.connections == 1 and not me.api.requests


def test_each_way_of_naming_an_authority_counts(me):
    folder = me.write(me.home / "hashes/own.pem", me.world.authority.read_text()).parent
    me.outside("openssl", "rehash", folder, check=True)
    for name, value in ("SSL_CERT_DIR", folder), ("NODE_EXTRA_CA_CERTS", me.world.authority):
        done = me.run(GRANT, "-c", FETCH, env={"SSL_CERT_FILE": None, name: value})
        assert done.stdout == "hello"
    own = me.write("own.pem", me.world.authority.read_text())
    done = me.run(GRANT, "-c", f"{FETCH}; echo >> own.pem", env={"SSL_CERT_FILE": own})
    assert done.stdout == "hello" and "Read-only" in done.stderr


@pytest.mark.parametrize("second, status", [
    (request("GET /", host="other.test"), 403),
    (request("GET /", "Host: other.test"), 403),
    (request("GET https://other.test/"), 400),
    (request("TRACE /"), 400),
    (request("CONNECT other.test:443"), 400),
    (request("POST /", "Content-Length: 1", "Transfer-Encoding: chunked"), 400),
    (request("GET /", "A: 1", " folded"), 400),
    (request("GET /", "A: " + "a" * 33000), 431),
], ids=["host", "two-hosts", "url", "trace", "connect", "two-lengths", "folded", "long"])
def test_a_later_request_on_the_connection_is_checked_too(me, second, status):
    answers = raw(me, request("GET /") + second)
    assert answers.startswith("HTTP/1.1 200") and f"helloHTTP/1.1 {status}" in answers
    assert sent(me.api) == [KEY]


def test_a_tunnel_without_tls_carries_no_key(me):
    heard = []
    me.world.listen(lambda peer, _: heard.append(receive_all(peer)), OTHER_PUBLIC, 443,
                    ["api.test"])
    assert "reached only with https" in raw(me, request("GET /"), "plain")
    assert wait_until(lambda: heard) == [b""]


def test_a_body_that_may_not_have_been_read_ends_the_connection(me):
    answers = raw(me, request("POST /", "Content-Length: 2") + "hi"
                  + request("GET /", "Content-Length: 2") + "hi"
                  + request("GET /", "Connection: close"))
    assert answers.count("200 OK") == len(me.api.requests) == 2 and "Connection: close" in answers


@pytest.mark.parametrize("host, way", [("localhost", ""), ("127.0.0.1", ""),
                                       ("127.0.0.1", "--proxytunnel --noproxy ''"),
                                       ("api.localhost", "--noproxy ''")])
def test_plain_http_takes_a_key_to_loopback(me, host, way):
    server = me.world.site(address="127.0.0.1", port=0)
    place = f"{host}:{server.port}"
    done = me.run(f"--credential=KEY@{place}", f"--allow-host=127.0.0.1:{server.port}", "-c",
                  f"{CURL} {way} {BEARER} {place}/a {place}/b")
    assert done.stdout == "hellohello" and sent(server) == [f"Bearer {KEY}"] * 2


def test_both_names_of_loopback_take_a_key_over_tls(me):
    server = me.world.secure_site("localhost", address="127.0.0.1", port=0)
    urls = f"https://localhost:{server.port} https://127.0.0.1:{server.port}"
    done = me.run(f"--credential=KEY@localhost:{server.port}", "-c", f"{CURL} {BEARER} {urls}")
    assert done.stdout == "hellohello" and sent(server) == [f"Bearer {KEY}"] * 2, done.stderr


def test_methods_and_paths(either):
    me = either
    rules = "--credential=KEY@api.test/repos/me/,get", "--credential=KEY@api.test/search,POST"
    passed = ["/repos/me", "/repos/me/a?next=/..", "/repos/me/@scope%2fname", "/repos/me/a -I",
              "/search -d x"]
    refused = ["/repos/me/a -d x", "/repos/mentor", "/search", "/repos/me/../you",
               "/repos/me/%2e%2E/you", "/repos/me/..%2fyou", "/repos/me/%252e%252e/you",
               "/repos/me/..%5cyou", "/repos/me/..%3b/you",
               "/repos/me/a -H X-HTTP-Method-Override:DELETE", "/repos/me/a -H X_Original_URL:/you"]
    script = "; ".join(f"{FETCH}{each} --path-as-is -o /dev/null -w '%{{http_code}} '"
                       for each in passed + refused)
    result = me.result(*rules, "-c", f"{script}; {CURL} https://api.test/without")
    assert result["stdout"] == "200 " * len(passed) + "403 " * len(refused) + "hello"
    assert sent(me.api) == [f"Bearer {KEY}"] * len(passed) + [None]

    flags = [blocked["allow_with"] for blocked in result["blocked"]]
    assert flags[3:] == [None] * (len(flags) - 3)
    assert shlex.split(flags[0]) == ["--credential", "KEY@api.test/repos/me/a,POST"]
    assert me.run(*rules, *shlex.split(flags[0]), "-c", FETCH + refused[0]).stdout == "hello"


def test_a_key_that_comes_back_is_swapped_back(either):
    me = either

    def echo(handler):
        value = handler.headers["Authorization"]
        handler.reply_headers = {"X-Echo": f"<{value}>", "Set-Cookie": f"k={KEY}"}
        return f"{value}.".encode() * 5000
    me.api.pages = {"/": echo}
    for how, stand_in in (BEARER, "Bearer {}".format), ("-u me:$KEY", lambda it: basic("me", it)):
        said = me.run(GRANT, "-c", f"echo $KEY; {CURL} -i {how} https://api.test",
                      check=True).stdout
        inside = said.split()[0]
        assert f"<{stand_in(inside)}>" in said and f"k={inside}" in said
        assert said.count(f"{stand_in(inside)}.") == 5000 and KEY not in said
    assert sent(me.api) == [f"Bearer {KEY}", basic("me", KEY)]


@pytest.mark.parametrize("padding", ["", "====="])
def test_a_basic_form_is_swapped_back_however_it_was_padded(me, padding):
    me.api.pages = {"/": lambda handler: handler.headers["Authorization"].encode()}
    inside, said = me.run(GRANT, "-c", f"""echo $KEY; code=$(printf me:$KEY | base64 -w0 | tr -d =)
        {CURL} -H "Authorization: Basic ${{code}}{padding}" https://api.test""").stdout.splitlines()
    assert sent(me.api) == [basic("me", KEY)] and said == basic("me", inside)


def test_a_key_in_an_unusual_field_asks_for_a_readable_answer(me):
    me.run(GRANT, "-c", f"{FETCH} --compressed; {FETCH} --compressed -r 0-9 -H \"X-Beta: $KEY\"")
    assert sent(me.api, "X-Beta") == [None, KEY] and sent(me.api, "Range") == [None, None]
    assert ["gzip" in (each or "") for each in sent(me.api, "Accept-Encoding")] == [True, False]


def test_a_stand_in_stays_as_it_is_in_a_url_or_body(me):
    result = me.result(GRANT, "-c", f'{CURL} -d "$KEY" "https://api.test/?key=$KEY" >&2; echo $KEY')
    [seen], stand_in = me.api.requests, result["stdout"].strip()
    assert (seen.path, seen.body) == (f"/?key={stand_in}", stand_in.encode())
    assert "swapped only in header fields" in result["notes"][0]


def test_a_program_that_does_not_trust_the_authority_is_told_what_to_trust(me):
    result = me.result(GRANT, "-c", f"{FETCH} --cacert /etc/ssl/certs/ca-certificates.crt")
    bundle = result["notes"][0].split()[-1].rstrip(".")
    assert result["exit_code"] == 60
    assert me.run(GRANT, "-c", f"{FETCH} --cacert {bundle}").stdout == "hello"


def test_an_optional_key_and_a_closed_network(me):
    script = f"echo ${{KEY:+set}}; {FETCH}"
    assert me.run("--credential-try=KEY@api.test", "-c", script).stdout == "set\nhello"
    assert me.run("--credential-try=KEY@api.test", "-c", script, env={"KEY": None}).stdout == "\n"
    assert me.run("--credential-try=KEY@api.test", "--credential-from=KEY=file:absent", "-c",
                  script).stdout == "\n"
    assert me.run(GRANT, "--net=none", "-c", script).stdout == "\n"
    profile = me.write("key.conf", "credential = KEY@api.test\n")
    assert "the command has none" in me.run("-p", profile, "--net=host", "true").stderr


def test_without_hutch_tls_the_package_is_named(user):
    (user.base / "alone").mkdir()
    alone = shutil.copy(user.binary, user.base / "alone")
    done = user.outside(alone, "run", GRANT, "true", env={"KEY": KEY})
    assert done.returncode == 125 and "libssl-dev" in done.stderr
    assert user.outside(alone, "run", "--allow-host=api.test", "true").returncode == 0


def test_a_live_sandbox_keeps_its_keys_through_hutch_allow(me, live):
    live.user = me
    live.start("box", GRANT, "--log", me.home / "log")
    assert live.exec("box", "-c", FETCH).stdout == "hello"
    me.hutch("allow", "box", "--allow-host=other.test", check=True)
    done = live.exec("box", "-e", "KEY", "-c", f"{FETCH}; env")
    assert done.stdout.startswith("hello") and KEY not in done.stdout
    assert "KEY was not passed on" in done.stderr and sent(me.api) == [f"Bearer {KEY}"] * 2
    live.exec("box", "-c", f"(until [ -e go ]; do sleep 0.01; done; {FETCH}) >/dev/null 2>&1 &")
    me.write("go")
    wait_until(lambda: len(me.api.requests) == 3)
    live.close()
    assert [len(json.loads(line).get("credentials", []))
            for line in (me.home / "log").read_text().splitlines()] == [1, 1, 0, 1]


@pytest.mark.slow
def test_under_gvisor(me):
    assert with_runsc(me).run(GRANT, "--runtime=runsc", "-c", FETCH, check=True).stdout == "hello"
    assert sent(me.api) == [f"Bearer {KEY}"]


def test_in_an_image(me):
    server = me.world.site(address="127.0.0.1", port=0)
    script = ("grep -c BEGIN $NODE_EXTRA_CA_CERTS; "
              "printf 'GET / HTTP/1.0\\r\\nA: %s\\r\\n\\r\\n' $KEY"
              f" | busybox nc 127.0.0.1 {server.port}")
    done = me.run(f"--credential=KEY@localhost:{server.port}", "--image", pull(me, "t"), "--user=0",
                  "-c", script)
    assert done.stdout.startswith("2\n") and sent(server, "A") == [KEY], done.stderr


def memory_of(pid):
    """Nothing, for a helper that has ended since it was listed."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError), \
            open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 28:
                yield os.pread(memory.fileno(), end - start, start)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can look into these processes")
@pytest.mark.unsanitized("they keep a copy of the environment")
def test_the_keeper_is_confined_and_no_other_process_has_the_key(me):
    second = me.write(me.home / "second", "the-key-of-another-host")
    hold = "exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}; printf 'CONNECT api.test:443 " \
           "HTTP/1.1\\r\\n\\r\\n' >&3; read -r <&3; echo open; cat"
    with me.start(me.binary, "run", GRANT, "--credential=B@other.test",
                  f"--credential-from=B=file:{second}", "-c", hold,
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"open\n"

        def keepers():
            found = [pid for name, pid in proxy_processes(run) if name == "hutch-tls"]
            return len(found) == 2 and found

        def holders(key):
            return [pid for pid in [run.pid, *descendants(run.pid)]
                    if any(key.encode() in part for part in memory_of(pid))]
        keeper, session = wait_until(keepers)
        wait_until(lambda: holders(second.read_text()) == [keeper])
        wait_until(lambda: holders(KEY) == [run.pid, keeper, session])
        status = Path(f"/proc/{session}/status").read_text()
        assert "Seccomp:\t2" in status and f"CapPrm:\t{0:016}" in status
        assert not os.path.exists(f"/proc/{session}/root/etc")
        run.send_signal(signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{session}/fd/3"))


def test_other_runs_never_start_hutch_tls(me):
    for flag, expected in ("--allow-host=api.test", False), (GRANT, True):
        with me.start(me.binary, "run", flag, "-c", "echo; cat", stdin=subprocess.PIPE,
                      stdout=subprocess.PIPE) as run:
            run.stdout.readline()
            assert ("hutch-tls" in dict(proxy_processes(run))) == expected
