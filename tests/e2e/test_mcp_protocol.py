"""hutch mcp on the wire: both generations of the protocol, bad input, and the official clients."""

import json
import subprocess
from pathlib import Path

import pytest

import npm
from mcp_client import CAPABILITIES, META, VERSION, Client, text_of

MIB = 1 << 20


@pytest.mark.parametrize("asked, agreed", [
    ("2025-11-25", "2025-11-25"), ("2025-06-18", "2025-06-18"), ("2024-11-05", "2024-11-05"),
    ("2026-07-28", "2025-11-25"), ("1999-01-01", "2025-11-25")])
def test_initialize_agrees_on_a_version(user, asked, agreed):
    with Client(user, meta=None) as client:
        result = client.initialize(asked)
        assert result["protocolVersion"] == agreed
        assert result["serverInfo"]["name"] == "hutch"
        assert result["capabilities"] == {"tools": {}}
        client.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        assert client.request("ping")["result"] == {}
        assert list(client.request("tools/list")["result"]) == ["tools"]
        assert client.output("echo hello") == "hello\n"
        assert not client.early


def test_the_stateless_generation_needs_no_opening(user):
    with Client(user) as client:
        answer = client.call("run_shell", command="echo hello")
        found = client.request("server/discover")["result"]
        listed = client.request("tools/list")["result"]
    assert answer["structuredContent"]["stdout"] == "hello\n"
    assert found["supportedVersions"] == ["2026-07-28"]
    assert found["capabilities"] == {"tools": {}}
    for result in answer, found, listed:
        assert result["resultType"] == "complete"
        assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "hutch"
    for result in found, listed:
        assert (result["ttlMs"], result["cacheScope"]) == (0, "private")


def test_every_stateless_request_is_judged_by_its_own_meta(user):
    with Client(user) as client:
        assert "result" in client.request("server/discover")
        for meta in {}, {CAPABILITIES: {}}, {VERSION: "2026-07-28"}, {**META, VERSION: 5}:
            for method in "server/discover", "tools/list", "tools/call":
                assert client.request(method, _meta=meta)["error"]["code"] == -32602
        error = client.request("tools/list", _meta={**META, VERSION: "2099-01-01"})["error"]
        assert error["code"] == -32022
        assert error["data"] == {"supported": ["2026-07-28"], "requested": "2099-01-01"}
        assert client.request("ping")["error"]["code"] == -32601
        assert client.request("resources/list")["error"]["code"] == -32601


def call_with(arguments):
    """As the official clients write it, with the id last."""
    return (b'{"method":"tools/call","params":{"name":"run_shell","arguments":%s},'
            b'"jsonrpc":"2.0","id":7}' % arguments)


BAD_LINES = {
    "words": (lambda: b"hello", -32700, None),
    "cut short": (lambda: b'{"jsonrpc":"2.0","id":7,"method":"pi', -32700, 7),
    "not UTF-8": (lambda: call_with(b'{"command":"\xff"}'), -32700, 7),
    "half a surrogate": (lambda: call_with(b'{"command":"\\ud800"}'), -32700, 7),
    "raw NUL": (lambda: call_with(b'{"timeout":1\0}'), -32700, 7),
    "duplicate key": (lambda: call_with(b'{"command":"a","command":"b"}'), -32700, 7),
    "deep": (lambda: call_with(b"[" * 100000 + b"]" * 100000), -32600, 7),
    "never closed": (lambda: b"[" * MIB, -32600, None),
    "wide": (lambda: call_with(b"[" + b"0," * 200000 + b"0]"), -32600, 7),
    "oversized": (lambda: call_with(b'{"id":1,"command":"%s"}' % (b"x" * 33 * MIB)), -32600, 7),
    "number": (lambda: b"42", -32600, None),
    "batch": (lambda: b'[{"jsonrpc":"2.0","id":7,"method":"ping"}]', -32600, None),
    "no version": (lambda: b'{"id":7,"method":"ping"}', -32600, 7),
    "no method": (lambda: b'{"jsonrpc":"2.0","id":7}', -32600, 7),
    "null id": (lambda: b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, None),
    "object id": (lambda: b'{"jsonrpc":"2.0","id":{},"method":"ping"}', -32600, None),
    "NUL in method": (lambda: b'{"jsonrpc":"2.0","id":7,"method":"ping\\u0000"}', -32600, 7),
    "unknown method": (lambda: b'{"jsonrpc":"2.0","id":"x","method":"nope"}', -32601, "x"),
    "params": (lambda: b'{"jsonrpc":"2.0","id":7,"method":"ping","params":[]}', -32602, 7),
    "arguments": (lambda: call_with(b'"ls"'), -32602, 7),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_bad_input_gets_an_error_and_the_server_goes_on(user, name):
    line, code, id = BAD_LINES[name]
    with Client(user, meta=None) as client:
        client.initialize()
        client.write(line() + b"\n")
        reply = client.read()
        assert (reply["error"]["code"], reply.get("id", "absent")) == (code, id or "absent")
        assert client.output("echo alive") == "alive\n"


@pytest.mark.parametrize("version, has_id", [(None, False), ("2025-06-18", True)])
def test_only_the_older_versions_get_a_null_id(user, version, has_id):
    with Client(user, meta=None) as client:
        if version:
            client.initialize(version)
        client.write(b"hello\n")
        assert ("id" in client.read()) == has_id


def test_the_version_that_has_batches_gets_them(user):
    def message(method, id=None, **params):
        return {"jsonrpc": "2.0", "method": method, "params": params, **({"id": id} if id else {})}

    def shell(id, command):
        return message("tools/call", id, name="run_shell", arguments={"command": command})

    def exchange(*batch):
        client.write(json.dumps(batch).encode() + b"\n")
        return client.read()

    with Client(user, meta=None) as client:
        assert client.initialize("2025-03-26")["protocolVersion"] == "2025-03-26"
        client.write(json.dumps([message("notifications/initialized")]).encode() + b"\n")
        replies = exchange(shell("slow", "sleep 0.1; echo a"), message("ping", "ping"), 42, [],
                           shell("gone", "sleep 60"), message("tools/call", "bad", name="nope"),
                           message("notifications/cancelled", requestId="gone"))
        assert [reply["id"] for reply in replies] == ["ping", None, None, "bad", "slow"]
        assert text_of(replies[-1]["result"]).endswith("a\n")
        assert len(exchange(*(shell(n + 1, "true") for n in range(100)))) == 100
        for batch in [], [message("ping", 1)] * 101:
            assert exchange(*batch)["error"]["code"] == -32600


@pytest.mark.parametrize("name, options, is_structured", [
    ("codex-mcp-client", [], False), ("claude-code", ["--structured", "yes"], True),
    ("other", [], True), ("other", ["--structured", "no"], False)])
def test_a_client_that_shows_its_model_the_object_gets_only_the_text(user, name, options,
                                                                     is_structured):
    info = {"name": name, "version": "1"}
    for meta in None, {**META, "io.modelcontextprotocol/clientInfo": info}:
        with Client(user, *options, meta=meta) as client:
            if not meta:
                client.request("initialize", protocolVersion="2025-11-25", clientInfo=info)
            answer = client.call("run_shell", command="true")
        assert (text_of(answer), "structuredContent" in answer) == ("exit code 0\n", is_structured)


def test_what_is_not_a_request_gets_no_reply(user):
    call = {"jsonrpc": "2.0", "method": "tools/call",
            "params": {"name": "run_shell", "arguments": {"command": "touch ran"}, "_meta": META}}
    with Client(user) as client:
        client.write(b'\n \r\n{"jsonrpc":"2.0","method":"nope"}\r\n'
                     b'{"jsonrpc":"2.0","id":1,"result":{}}\n' + json.dumps(call).encode() + b"\n")
        client.cancel(12345)
        assert client.output("ls") == ""
        assert not client.early


def test_ids_come_back_as_they_were_sent(user):
    with Client(user) as client:
        for id in 0, -1, 2**63 - 1, "", "1", "\N{RABBIT}\0\n":
            assert "result" in client.reply(client.send("tools/list", id=id))


def test_an_id_in_progress_cannot_be_used_again(user):
    with Client(user) as client:
        id = client.begin("sleep 60")
        client.send("tools/call", id=id, name="run_shell", arguments={"command": "true"})
        assert client.reply(id)["error"]["code"] == -32600
        client.cancel(id)


def test_a_piped_request_is_answered(user):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
               "params": {"name": "run_shell", "arguments": {"command": "echo 42"}, "_meta": META}}
    done = user.hutch("mcp", input=json.dumps(request))
    assert done.returncode == 0
    assert text_of(json.loads(done.stdout)["result"]) == "exit code 0\nstdout:\n42\n"


@pytest.mark.parametrize("words, complaint", [
    (["--tools", "run_shel"], "run_shell, execute_python"),
    (["--tools", "show_changes"], "needs --draft"),
    (["--tools", ","], "names no tool"),
    (["--memroy", "1G"], "--memory"),
    (["--ro", "/no/such/path"], "/no/such/path"),
    (["--log", "/no/such/folder/log"], "/no/such/folder"),
    (["ls"], "only options")])
def test_bad_usage_stops_the_server_at_once(user, words, complaint):
    done = user.hutch("mcp", *words)
    assert (done.returncode, done.stdout) == (125, "")
    assert complaint in done.stderr


@pytest.fixture(scope="session")
def official_clients():
    return npm.installed_from(Path(__file__).parent / "mcp_clients")


@pytest.mark.parametrize("flavour, version", [
    ("sdk", None), ("legacy", "2025-11-25"), ("auto", "2026-07-28"), ("pinned", "2026-07-28")])
@pytest.mark.download
def test_official_client(user, official_clients, flavour, version):
    user.write("file", "old\n")
    become = ["setpriv", f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups"]
    server = [*(become if "user" in user.options() else []), user.binary, "mcp", "--draft", "task"]
    settings = {"command": server[0], "args": server[1:], "env": user.env, "cwd": str(user.project)}
    done = subprocess.run(["node", official_clients / "drive.mjs", flavour, json.dumps(settings)],
                          capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen == {
        "version": version,
        "tools": ["run_shell", "execute_python", "show_changes", "job", "read_file", "write_file",
                  "edit_file"],
        "failed": {"isError": True, "exit_code": 3, "stdout": "piped"},
        "python": "exit code 0\nstdout:\nkept\n",
        "aborted": True,
        "survivors": "",
        "picture": [{"type": "image", "mimeType": "image/gif", "data": "R0lGODlh" + "A" * 16}],
        "typed": 7,
        "progress": "waiting",
        "unknown": -32602,
        "changes": seen["changes"],
        "errors": [],
    }
    assert "-old\n+new\n" in seen["changes"]
    assert (user.project / "file").read_text() == "old\n"
