"""The tools of hutch mcp: their descriptions, arguments and results, and the policy over them."""

import json
import socket

import pytest

from images import pull
from mcp_client import Client, either_way, text_of

MIB = 1 << 20


def described(user, *options):
    with Client(user, *options) as client:
        return client.tools()["run_shell"]


def test_descriptions_follow_the_policy(user):
    usual = described(user)
    for fact in (f"{user.project} is writable, and holds the user's real files", "Network: none",
                 "120 seconds", "1024 processes", "8000 bytes", "Calls share the sandbox"):
        assert fact in usual["description"]
    assert usual["annotations"]["destructiveHint"] and not usual["annotations"]["openWorldHint"]

    other = described(user, "--draft", "d", "--memory", "300M", "--timeout", "1.5", "--fresh",
                      "--allow-host", "example.org", "--max-calls", "9")
    for fact in "draft", "300M", "1.5 seconds", "new sandbox", "only example.org", "9 calls":
        assert fact in other["description"]
    assert other["annotations"]["openWorldHint"] and not other["annotations"]["destructiveHint"]

    assert f"{user.project} is read-only" in described(user, "--ro", ".")["description"]
    assert "Network: the host's" in described(user, "--net", "host")["description"]


def test_descriptions_name_the_network_and_the_system_that_are_in_force(user):
    user.env["KEY"] = "made-up-for-the-test"
    keyed = described(user, "--credential", "KEY@api.test")
    assert "only api.test" in keyed["description"] and keyed["annotations"]["openWorldHint"]
    shut = described(user, "--allow-host", "a.test", "--reach", "9", "--net", "none")
    assert "own localhost.\n" in shut["description"] and not shut["annotations"]["openWorldHint"]
    assert "system is read-only" in shut["description"]
    assert "system is writable" in described(user, "--image", pull(user, "tiny"))["description"]


def test_a_workspace_whose_name_is_not_text_is_still_described(user):
    folder = user.write(b"odd\xff\x1b/file".decode(errors="surrogateescape")).parent
    with Client(user, cwd=folder) as client:
        assert "odd\\xff\\x1b" in client.tools()["run_shell"]["description"]
        assert client.output("ls") == "file\n"


@either_way
def test_a_result_is_the_same_object_as_a_runs(user, way):
    command = "echo out; echo err >&2; exit 3"
    expected = user.result("-p", "agent", "-c", command)
    with Client(user, *way) as client:
        answer = client.call("run_shell", command=command)
    result = answer["structuredContent"]
    assert list(result) == list(expected)
    for varying in "seconds", "usage":
        del result[varying], expected[varying]
    assert result == expected
    assert answer["isError"]
    assert text_of(answer) == "exit code 3\nstdout:\nout\nstderr:\nerr\n"


def test_the_text_keeps_the_order_between_the_streams(user):
    def text(*steps):
        return text_of(client.call("run_shell", command="; sleep 0.1; ".join(steps)))

    with Client(user, "--max-output", "100") as client:
        assert text("echo 1 >&2", "printf 2", "echo 3 >&2", "echo 2; echo 4") == (
            "exit code 0\nstderr:\n1\nstdout:\n22\nstderr:\n3\nstdout:\n4\n")
        cut = text("seq 5000", "echo middle >&2", "seq 5001 9999", "echo late >&2", "echo end")
        assert "\nstderr:\nmiddle\nstdout:\n[... " in cut
        assert cut.endswith("\n9999\nstderr:\nlate\nstdout:\nend\n")


@either_way
def test_merged_output_has_the_exact_order(user, way):
    script = "for n in {1..500}; do echo $n >&$((n % 2 + 1)); done"
    with Client(user, "--merge-output", *way) as client:
        for result in client.shell(script), user.result("--merge-output", "-c", script):
            assert result["stdout"].split() == [str(n) for n in range(1, 501)]
    with Client(user, "--structured", "no", *way) as client:
        assert text_of(client.call("run_shell", command="echo 1; echo 2 >&2; echo 3")) == (
            "exit code 0\noutput:\n1\n2\n3\n")


def test_what_a_program_asks_for_is_checked(user):
    with Client(user) as client:
        for key, value in ("maxOutput", -1), ("maxOutput", "1"), ("stdinIsBase64", True):
            meta = {f"hutch/{key}": value}
            answer = client.request("tools/call", name="run_shell", _meta={**client.meta, **meta},
                                    arguments={"command": "true", "stdin": "a\0a="})["result"]
            assert text_of(answer).startswith("Nothing was run")


@pytest.mark.parametrize("method", ["overlay", "copy"])
def test_a_new_connection_is_told_of_the_drafts_earlier_changes(user, method):
    user.write("file")
    for command, is_told in ("true", False), ("touch new", False), ("true", True):
        with Client(user, "--draft", "task", "--draft-by", method) as client:
            instructions = client.request("server/discover")["result"]["instructions"]
            for said in instructions, str(client.shell(command)["notes"]):
                assert ("changes from before this connection" in said) == is_told
            assert client.shell("true")["notes"] == []


@either_way
def test_input_and_directory(user, way):
    user.write("sub dir/file")
    text = "nul\0 \N{RABBIT}\n" * 200000
    with Client(user, *way) as client:
        assert client.output("wc -c", stdin=text) == f"{len(text.encode())}\n"
        assert client.output("true", stdin=text) == ""
        assert client.output("echo more >&0; cat /dev/stdin", stdin="again") == "again"
        assert client.output("cat") == ""
        assert client.output("pwd", cwd="sub dir") == f"{user.project}/sub dir\n"
        assert client.output("pwd", cwd="/tmp") == "/tmp\n"
        assert client.output("pwd", cwd=None, timeout=None) == f"{user.project}\n"
        missing = client.shell("touch ran", cwd="nowhere")
        assert missing["status"] == "not_started" and "nowhere" in missing["message"]
        assert client.shell("-x")["exit_code"] == 127
    assert not (user.project / "ran").exists()


def test_output_is_cut_in_the_middle_and_is_valid_text(user):
    with Client(user) as client:
        answer = client.call("run_shell", command=r"seq 300000; printf '\xff\0end' >&2")
    result = answer["structuredContent"]
    assert result["truncated"] and result["stdout_bytes"] == 1988895
    assert result["stdout"].startswith("1\n2\n") and result["stdout"].endswith("\n300000\n")
    assert result["stderr"] == "\N{REPLACEMENT CHARACTER}\0end"
    assert len(text_of(answer)) < 8400


@either_way
@pytest.mark.parametrize("size", [0, 100 * 1024 - 200, 128 * 1024, MIB])
def test_long_sources(user, way, size):
    filler = "x" * size
    with Client(user, *way) as client:
        python = client.python(f"import os\ns = '{filler}\N{RABBIT}'\n"
                               "print(len(s), __name__, os.listdir('/proc/self/fd'))\nexit(4)")
        shell = client.shell(f"s={filler}\necho ${{#s}} $(cat); ls /proc/self/fd; exit 5",
                             stdin="input")
    assert python["stdout"] == f"{size + 1} __main__ ['0', '1', '2', '3']\n"
    assert shell["stdout"] == f"{size} input\n0\n1\n2\n3\n"
    assert (python["exit_code"], shell["exit_code"]) == (4, 5)


def test_python_imports_from_the_workspace_and_leaves_nothing(user):
    user.write("local.py", "answer = 42\n")
    with Client(user) as client:
        result = client.python("import local\nprint(local.answer)\n1 / 0")
    assert (result["stdout"], result["exit_code"]) == ("42\n", 1)
    assert "line 3" in result["stderr"] and "ZeroDivisionError" in result["stderr"]
    assert [path.name for path in user.project.iterdir()] == ["local.py"]


def test_a_missing_interpreter_is_named(user):
    with Client(user, "-e", "PATH=/nowhere") as client:
        result = client.python("1")
    assert (result["status"], result["exit_code"]) == ("not_started", 127)
    assert "python3" in result["message"]


def test_bad_arguments_are_explained_to_the_model(user):
    run = {"command": "touch ran"}
    with Client(user) as client:
        for arguments, complaint in [
            ({}, 'needs the argument "command"'), ({"command": ["ls"]}, "must be a string"),
            ({"command": "touch ran\0 x"}, "NUL"), ({**run, "timeout": 0}, "more than 0"),
            ({**run, "timeout": -1}, "more than 0"), ({**run, "timeout": True}, "seconds"),
            ({**run, "timeout": "soon"}, "soon"), ({**run, "stdin": 1}, "must be a string"),
            ({**run, "cwd": "x" * 5000}, "4096"), ({**run, "net": "host"}, 'no argument "net"'),
        ]:
            answer = client.call("run_shell", **arguments)
            assert answer["isError"] and complaint in text_of(answer)
    assert not (user.project / "ran").exists()


@either_way
def test_a_call_can_shorten_its_timeout_but_not_lengthen_it(user, way):
    with Client(user, *way) as client:
        for timeout in 0.05, "50ms":
            result = client.shell("sleep 60", timeout=timeout)
            assert (result["status"], result["exit_code"]) == ("timeout", 124)
            assert "50ms" in result["message"]
    with Client(user, "--timeout", "0.2", *way) as client:
        answer = client.call("run_shell", command="sleep 10", timeout=1e300)
        assert answer["structuredContent"]["timed_out"]
        assert "cannot raise the timeout" in text_of(answer)


def test_tools_is_an_allowlist(user):
    with Client(user, "--tools", "execute_python") as client:
        assert list(client.tools()) == ["execute_python"]
        assert client.python("print(1)")["stdout"] == "1\n"
        for name in "run_shell", "show_changes":
            reply = client.request("tools/call", name=name, arguments={"command": "touch ran"})
            assert reply["error"]["code"] == -32602
    assert not (user.project / "ran").exists()


def test_max_calls_is_a_budget_even_for_calls_sent_together(user):
    with Client(user, "--max-calls", "3") as client:
        assert client.call("run_shell")["isError"]
        ids = [client.begin(f"touch {number}") for number in range(6)]
        answers = [client.reply(id)["result"] for id in ids]
    assert [answer["isError"] for answer in answers] == [False] * 3 + [True] * 3
    assert "budget of 3 calls" in text_of(answers[-1])
    assert sorted(path.name for path in user.project.iterdir()) == ["0", "1", "2"]


@either_way
def test_the_log_has_every_call_and_is_out_of_reach(anyone, way):
    options = "--log", "audit.jsonl", "--max-calls", "4", "-e", "TOKEN=swordfish", *way
    with Client(anyone, *options) as client:
        assert client.shell("echo forged > audit.jsonl || rm audit.jsonl")["exit_code"] != 0
        client.python("print(1)")
        client.shell("true", cwd="/tmp")
        long = client.begin("sleep 60")
        client.call("run_shell", command="echo over budget")
        client.cancel(long)
    text = (anyone.project / "audit.jsonl").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [(line["command"][-1], line["result"]["status"]) for line in lines[1:]] == [
        ("print(1)", "exited"), ("true", "exited"), ("echo over budget", "setup_failed"),
        ("sleep 60", "cancelled")]
    assert [line["cwd"] for line in lines[1:3]] == [str(anyone.project), "/tmp"]
    assert "swordfish" not in text


def test_calls_stop_when_the_log_cannot_be_written(user):
    with Client(user, "--log", "/dev/full") as client:
        assert "/dev/full" in client.shell("true")["notes"][0]
        assert "cannot write to /dev/full" in text_of(client.call("run_shell", command="touch ran"))
    assert not (user.project / "ran").exists()


def test_a_wall_that_was_hit_is_reported_by_that_call_alone(user):
    mount = "import ctypes; exit(ctypes.CDLL(None).mount(b'', b'/tmp', b'tmpfs', 0, 0))"
    with socket.create_server(("127.0.0.1", 0)) as server, \
            Client(user, "--tmp-size", "1M") as client:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        for code, wall in [(mount, "syscall"), (connect, "network"),
                           ("open('/tmp/big', 'wb').write(bytes(2 << 20))", "disk")]:
            answer = client.call("execute_python", code=code)
            assert [hit["wall"] for hit in answer["structuredContent"]["blocked"]] == [wall]
            assert f"hutch: blocked ({wall})" in text_of(answer)
            assert client.shell("rm -f /tmp/big; false")["blocked"] == []


@either_way
def test_why_and_a_changed_filter(user, way):
    decoy = user.write(user.base / "decoy/file")
    with Client(user, "--why", "--deny-syscall", "uname", *way) as client:
        assert str(decoy) in str(client.shell(f"cat {decoy}")["blocked"])
        assert "--allow-syscall uname" in str(client.shell("uname")["blocked"])
        assert str(decoy) not in str(client.shell("false")["blocked"])


@either_way
def test_listed_hosts_are_reached_and_others_refused(user, way):
    with socket.create_server(("127.0.0.1", 0)) as listed, \
            socket.create_server(("127.0.0.1", 0)) as other:
        good, bad = (f"127.0.0.1:{each.getsockname()[1]}" for each in (listed, other))
        tunnel = ("import os, socket\n"
                  "proxy = int(os.environ['https_proxy'].rstrip('/').rpartition(':')[2])\n"
                  "line = socket.create_connection(('127.0.0.1', proxy))\n"
                  "line.sendall(b'CONNECT %s HTTP/1.1\\r\\n\\r\\n')\n"
                  "print(line.recv(999).split()[1].decode())")
        with Client(user, "--allow-host", good, *way) as client:
            refused, reached = client.python(tunnel % bad), client.python(tunnel % good)
    assert (reached["stdout"], reached["blocked"]) == ("200\n", [])
    assert refused["stdout"] == "403\n" and bad in refused["blocked"][0]["detail"]


@either_way
def test_a_draft_takes_the_writes_and_shows_them(user, way):
    user.write("file", "old\n")
    with Client(user, "--draft", "task", *way) as client:
        assert text_of(client.call("show_changes")) == "The draft has no changes.\n"
        ids = [client.begin("echo new > file"), client.begin("echo added > other")]
        assert [client.finish(id)["exit_code"] for id in ids] == [0, 0]
        assert client.output("cat file") == "new\n"
        diff = text_of(client.call("show_changes"))
    assert "-old\n+new\n" in diff and "+added\n" in diff
    assert (user.project / "file").read_text() == "old\n"
    assert user.hutch("draft", "apply", "task").returncode == 0
    assert (user.project / "file").read_text() == "new\n"


def test_show_changes_keeps_hidden_files_from_the_model(user):
    with Client(user, "--draft", "task", "--hide", "*.key") as client:
        client.output("echo guess | tee .env a.key plain")
        user.write(".env", "swordfish\n")
        user.write("a.key", "swordfish\n")
        user.write("plain", "visible\n")
        diff = text_of(client.call("show_changes"))
    assert "-visible" in diff and "swordfish" not in diff


@either_way
def test_a_sandbox_that_cannot_be_built_is_a_result_and_the_next_call_tries_again(user, way):
    with Client(user, "--draft", "task", *way) as second:
        with Client(user, "--draft", "task") as first:
            assert "result" in first.request("hutch/open")
            assert second.request("hutch/open")["error"]["data"]["status"] == "setup_failed"
            result = second.shell("true")
            assert (result["status"], result["exit_code"]) == ("setup_failed", 125)
        assert second.output("echo built") == "built\n"
