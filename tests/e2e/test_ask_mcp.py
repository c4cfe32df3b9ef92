"""--ask by MCP's elicitation, in both generations. Every server is the test's own."""

import json
import shutil
import socket
import subprocess

import pytest

from harness import wait_until
from live import Live
from mcp_client import CAPABILITIES, META, Client
from network_world import resident
from test_mcp_protocol import official_clients  # noqa: F401

FETCH = "echo ran >> runs; curl -s -o /dev/null -w '%{http_code}' http://one.test/"
ELICITS = {**META, CAPABILITIES: {"elicitation": {}}}


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        inhabitant.site = inhabitant.world.site("one.test", "two.test")
        yield inhabitant


def accept(word):
    return {"action": "accept", "content": {"allow": word}}


def shake_hands(client, **modes):
    client.request("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": modes},
                   clientInfo={"name": "test", "version": "1"})


def respond(client, request, **fields):
    client.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **fields}).encode() + b"\n")


def retry(client, question, answer):
    return client.request("tools/call", name="run_shell", arguments={"command": FETCH},
                          requestState=question["requestState"],
                          inputResponses={key: answer for key in question["inputRequests"]})


@pytest.mark.download
@pytest.mark.parametrize("flavour", ["sdk", "legacy", "pinned"])
def test_official_client(me, official_clients, flavour):  # noqa: F811
    shutil.copy(__file__.replace("test_ask_mcp.py", "mcp_clients/ask.mjs"), official_clients)
    command, *words = *me.enter(None), me.binary, "mcp", "--ask"
    settings = {"command": command, "args": words, "env": me.env}
    done = subprocess.run(["node", official_clients / "ask.mjs", flavour, json.dumps(settings)],
                          capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "asked": [f"The sandbox wants to connect to {host}.test:80." for host in ("one", "two")],
        "outputs": ["ran 200 200 403 ", "ran 200 "], "errors": []}


def test_only_an_accepted_choice_is_a_yes(me):
    with Client(me, "--ask", meta=None) as client:
        shake_hands(client, form={})
        for fields, status in [
                ({"result": {**accept("once"), "action": "decline"}}, "403"),
                ({"result": {"action": "accept"}}, "403"), ({"result": accept(True)}, "403"),
                ({"error": {"code": -32601, "message": "no"}}, "403"),
                ({"result": accept("once")}, "200")]:
            call = client.begin(FETCH)
            request = client.read()
            assert request["method"] == "elicitation/create"
            respond(client, {"id": call}, result=accept("once"))
            respond(client, request, **fields)
            assert client.finish(call)["stdout"] == status


@pytest.mark.parametrize("meta", [META, None])
def test_a_client_without_forms_is_not_asked(me, meta):
    with Client(me, "--ask", meta=meta) as client:
        if not meta:
            shake_hands(client, url={})
        result = client.shell(FETCH)
        assert result["stdout"] == "403" and "nobody to ask" in result["blocked"][0]["detail"]


def test_a_question_that_was_answered_elsewhere_is_taken_back(me):
    with Client(me, "--ask", "--name=task", meta=None) as client:
        shake_hands(client)
        call = client.begin(FETCH)
        request = client.read()
        me.hutch("allow", "task", "--allow-host=one.test", check=True)
        assert client.read()["params"]["requestId"] == request["id"]
        assert client.finish(call)["stdout"] == "200"


def test_a_call_that_ends_before_it_comes_again_runs_once(me):
    with Client(me, "--ask", "--name=task", "--log", me.home / "log", meta=ELICITS) as client:
        question = client.reply(client.begin(FETCH))["result"]
        assert question["resultType"] == "input_required"
        me.hutch("allow", "task", "--allow-host=one.test", check=True)
        wait_until((me.home / "log").read_text)
        assert retry(client, question, accept("never"))["result"]["structuredContent"][
            "stdout"] == "200"
        assert retry(client, question, accept("once"))["error"]["code"] == -32602
    assert (me.project / "runs").read_text() == "ran\n"


def test_with_fresh_an_answer_lasts_as_long_as_the_server(me):
    with Client(me, "--ask", "--fresh", meta=ELICITS) as client:
        retry(client, client.reply(client.begin(FETCH))["result"], accept("sandbox"))
        assert client.output(FETCH) == "200" and me.site.connections == 2


def test_a_server_that_has_joined_asks_too(me):
    sandboxes = Live(me)
    try:
        with Client(me, "--join", sandboxes.start("task", "--ask"), meta=ELICITS) as client:
            reply = retry(client, client.reply(client.begin(FETCH))["result"], accept("once"))
            assert reply["result"]["structuredContent"]["stdout"] == "200"
    finally:
        sandboxes.close()


def test_a_program_is_asked_in_place_of_the_client(me):
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    with ours, theirs, Client(me, f"--ask-fd={theirs.fileno()}", meta=ELICITS,
                              pass_fds=[theirs.fileno()]) as client:
        call = client.begin(FETCH + "; readlink /proc/$$/fd/* | grep socket")
        question = json.loads(ours.recv(1024))
        ours.sendall(json.dumps({"id": question["id"], "answer": "once"}).encode() + b"\n")
        assert client.finish(call)["stdout"] == "200"
        ours.close()
        reply = client.reply(client.begin(FETCH))["result"]
        assert reply["resultType"] != "input_required"
        assert reply["structuredContent"]["stdout"] == "403"
