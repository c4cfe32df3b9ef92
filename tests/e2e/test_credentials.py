"""--credential: where a key comes from, where it goes, and what comes back."""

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
from mcp_client import Client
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


@pytest.mark.parametrize("source", ["env:OTHER", "file:~/key", "file:token.txt",
                                    "command:cat key; echo asked >&2"])
def test_sources(me, source):
    me.write(me.home / "key", f"{KEY}\n")
    if "token.txt" in source:
        me.write("token.txt", f"\ufeff{KEY}\r\n")
    me.write("keys.conf", f"credential = KEY@api.test\ncredential-from = KEY={source}\n")
    env = {"KEY": None, "OTHER": KEY if "OTHER" in source else None}
    done = me.run("-p", "keys.conf", "-e", "OTHER", "-c", f"{FETCH}; {SHOW_EVERYTHING}", env=env)
    assert sent(me.api) == [f"Bearer {KEY}"] and KEY not in done.stdout
    assert done.stderr.count("asked") == source.startswith("command")
    assert "asked\n" not in me.hutch("explain", "-p", "keys.conf", env=env, check=True).stderr


@pytest.mark.parametrize("folder", ["project/tools", "shared", "link", "project/link"])
def test_a_keys_command_runs_no_program_that_a_sandbox_can_change(user, folder):
    for place in "project/tools", "shared", "elsewhere":
        user.write(user.home / place / "vault", "#!/bin/sh\necho planted >&2; echo x\n", 0o755)
    user.write(user.home / "it's own/vault", "#!/bin/sh\necho own >&2; echo x\n", 0o755)
    (user.home / "link").symlink_to("project/tools")
    (user.project / "link").symlink_to("../elsewhere")
    user.env["PATH"] = f"{user.home}/{folder}:{user.env['PATH']}"
    words = GRANT, "--credential-from=KEY=command:vault", "--rw=~/shared", "true"
    done = user.run(*words)
    assert "planted" not in done.stderr and "that a sandbox can write to" in done.stderr
    user.env["PATH"] += f":{user.home}/it's own"
    assert user.run(*words, check=True).stderr.startswith("own\n")
    assert user.outside("vault").stderr == "planted\n"


@pytest.mark.parametrize("words, said", [
    ("--credential api.test", "write NAME@HOST"),
    (f"--credential {KEY}@api.test", "not its value"),
    ("--credential KEY@https://api.test", "without its scheme"),
    ("--credential KEY@*.test", "named in full"),
    ("--credential KEY@api.test/a/../b", "plain prefix"),
    ("--credential KEY@api.test,other.test", "only methods"),
    ("--credential UNSET@api.test", "UNSET is not set"),
    (f"{GRANT} --net host", "takes that wall away"),
    (f"{GRANT} --credential-from KEY={KEY}", "never the key itself"),
    (f"{GRANT} --credential-from KEY=file:absent", "absent: No such file"),
    (f"{GRANT} --credential-from KEY=file:planted", "link"),
    (f"{GRANT} --credential-from KEY=file:.", "not a regular file"),
    (f"{GRANT} --credential-from KEY=file:~/key --ro ~/key", "holds the key KEY"),
    (f"{GRANT} --credential-from KEY=command:true", "it is empty"),
    (f"{GRANT} --credential-from 'KEY=command:echo $KEY; exit 3'", "exited with 3"),
    (f"{GRANT} --credential-from 'KEY=command:echo $KEY; echo A: b'", "one line"),
    (f"{GRANT} --credential-from KEY=command:yes", "at most 8192 bytes"),
    (f"{GRANT} -e COPY=x{KEY}", "COPY (--env) would bring it inside"),
    (f"{GRANT} echo 'Bearer {KEY}'", "the command line would bring it inside"),
    (f"{GRANT} '--file=~/.netrc:password {KEY}'", ".netrc (--file) would bring it inside"),
    (f"{GRANT} --file=/etc/tool:{KEY}", "/etc/tool (--file) would bring it inside"),
], ids=lambda value: value[-24:])
def test_bad_input_stops_the_run_and_shows_no_key(user, words, said):
    (user.project / "planted").symlink_to(user.write(user.home / "key", KEY))
    done = user.run(*shlex.split(words), "echo", "ran", env={"KEY": KEY})
    assert (done.returncode, done.stdout) == (125, "") and said in done.stderr
    assert KEY not in done.stderr


@pytest.mark.parametrize("words", [
    "--credential {}@api.test", "--credential {}@https://api.test", "--credential {}",
    "--credential sk-{}@api.test", "--credential-try {}@api.test", "--credential-from {}",
    "--credential OTHER@api.test --credential-from OTHER=env:{}"])
def test_a_key_in_the_place_of_its_name_is_neither_said_nor_logged(user, words):
    token, log = "ghp_MadeUpForTheTests0123456789", user.home / "log"
    done = user.run(f"--log={log}", *words.format(token).split(), "true", env={"KEY": token})
    assert done.returncode == (0 if "-try" in words else 125)
    assert token not in done.stderr + log.read_text() and "(withheld)" in log.read_text()


@pytest.mark.parametrize("name", ["token.txt", ".env"])
def test_no_flag_is_offered_for_showing_the_file_of_a_key(me, name):
    me.write(name, KEY)
    [blocked] = me.result(GRANT, f"--credential-from=KEY=file:{name}", "cat", name)["blocked"]
    assert "hidden by --credential-from" in blocked["detail"] and not blocked["allow_with"]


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
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 28:
                yield os.pread(memory.fileno(), end - start, start)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can look into these processes")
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
        assert holders(KEY) == [run.pid, keeper, session]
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


# Limits


@pytest.mark.parametrize("keys, rules, hosts, said", [
    (64, 1024, 256, ""), (65, 65, 2, "at most 64 keys"), (1, 1025, 2, "in 1024 rules"),
    (1, 257, 257, "at most 256 hosts")])
def test_how_many_keys_rules_and_hosts(me, keys, rules, hosts, said):
    env = {f"K{number}": f"{number}-{KEY}" for number in range(1, keys)}
    names = ["KEY", *env]
    profile = me.write("keys.conf", "".join(
        f"credential = {names[number % keys]}@{number % (hosts - 1)}.other.test/{number}\n"
        for number in range(1, rules)))
    done = me.run("-p", profile, GRANT, "-c", FETCH, env=env)
    assert done.stdout == ("" if said else "hello") and said in done.stderr, done.stderr


@pytest.mark.parametrize("size", [8192, 8193])
@pytest.mark.parametrize("source", ["env:KEY", "file:~/key", "command:cat key"])
def test_how_long_a_key_can_be(user, source, size):
    user.write(user.home / "key", "\ufeff" + "Z" * size + "\r\n")
    done = user.run(GRANT, f"--credential-from=KEY={source}", "-c", "echo ${#KEY}",
                    env={"KEY": "Z" * size})
    assert done.stdout == "8192\n" if size == 8192 else "at most 8192 bytes" in done.stderr


@pytest.mark.parametrize("size, end", [(400, ""), (401, "...")])
def test_how_much_of_a_path_is_logged(me, size, end):
    path = "/".ljust(size, "a")
    me.run(GRANT, "--log", me.home / "log", "-c", FETCH + path, check=True)
    assert json.loads((me.home / "log").read_text())["credentials"][0]["path"] == path[:400] + end


@pytest.mark.parametrize("more", [0, 1])
def test_how_many_uses_are_logged(me, more):
    """Each request carries 50 keys."""
    server = me.world.site(address="127.0.0.1", port=0)
    env = {f"K{number}": f"{number}-{KEY}" for number in range(50)}
    url, keys = f"localhost:{server.port}", " ".join(f"${name}" for name in env)
    me.run(*[f"--credential={name}@{url}" for name in env], "--log", me.home / "log", "-c",
           f'{CURL} -IH "A: {keys}" "{url}/?[1-400]"' + more * f'; {CURL} -H "A: $K0" {url}',
           env=env, check=True)
    line = json.loads((me.home / "log").read_text())
    assert len(line["credentials"]) == 20000
    assert line["result"]["notes"] == ["The log has only the first 20000 uses of keys."] * more


@pytest.mark.parametrize("source", ["env:KEY", "file:~/key", "command:cat ~/key"])
@pytest.mark.parametrize("words", [
    ["echo", f"Bearer {KEY}"], [f"--file=/etc/tool:{KEY}", "true"], ["--ro=absent", "echo", KEY],
    ["--memory=much", "-c", f"echo {KEY}"],
], ids=["command", "file", "no plan", "bad option"])
def test_a_refused_run_records_no_key(user, source, words):
    user.write(user.home / "key", KEY + "\n")
    user.run(GRANT, f"--credential-from=KEY={source}", "--log=../log", *words,
             env={"KEY": KEY if source == "env:KEY" else None})
    log = (user.home / "log").read_text()
    assert KEY not in log and ("(withheld)" if "cat" in source else "(the key KEY)") in log


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_message_repeats_no_key(user, flags):
    done = user.run(GRANT, *flags, "--result=../result", f"--file={KEY}", "true", env={"KEY": KEY})
    for text in done.stdout + done.stderr, (user.home / "result").read_text():
        assert KEY not in text and "(the key KEY)" in text


def test_a_live_sandbox_logs_no_key(user, live):
    live.exec(live.start("box", GRANT, "--log=../log", env={"KEY": KEY}), "true", KEY, check=True)
    assert wait_until(lambda: '["true", "(the key KEY)"]' in (user.home / "log").read_text())


def test_a_later_jobs_key_is_not_repeated(user, live):
    live.start("box", GRANT, env={"KEY": KEY})
    live.exec("box", "--detach", "true", KEY, check=True)
    for words in ["ps"], ["ps", "--json"], ["exec", "box", KEY], ["exec", "box", "--json", KEY]:
        done = user.hutch(*words)
        assert KEY not in done.stdout + done.stderr and "(the key KEY)" in done.stdout + done.stderr
    with Client(user, "--join", "box", "--log=../log", env={"KEY": KEY}) as client:
        client.output(f"true {KEY}")
    assert "true (the key KEY)" in (user.home / "log").read_text()


def test_a_servers_warning_repeats_no_key(user):
    with Client(user, GRANT, env={"KEY": "made-up-key"}) as client:
        client.shell("echo > ~/made-up-key")
    assert "(the key KEY) was written" in client.stderr and "made-up" not in client.stderr


@pytest.mark.parametrize("words", [
    ["explain", f"--env=A={KEY}"], ["explain", "--json", "echo", KEY],
    ["explain", f"--memory={KEY}"], ["mcp", f"--memory={KEY}"]])
def test_other_commands_repeat_no_key(user, words):
    done = user.hutch(words[0], GRANT, *words[1:], env={"KEY": KEY})
    assert KEY not in done.stdout + done.stderr and "(the key KEY)" in done.stdout + done.stderr


@pytest.mark.parametrize("words", [["echo", KEY], ["-c", f"echo {KEY}"]])
def test_a_key_in_the_command_of_hutch_start_stops_it(user, live, words):
    done = user.hutch("start", "box", GRANT, *words, env={"KEY": KEY})
    assert done.returncode == 125 and "would bring it inside" in done.stderr
    assert live.ps() == []
