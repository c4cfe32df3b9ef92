"""Each limit in hutch-mcp(1), at it and just past it. The rest are beside their tools' tests."""

import json
import os

import pytest

from harness import wait_until
from mcp_client import CAPABILITIES, META, Client, text_of
from network_world import resident

MIB = 1 << 20


def ping(padding):
    return b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"x":%s}}' % padding


@pytest.mark.parametrize("limit, line", [
    (32 * MIB, lambda size: ping(b"0").ljust(size)),
    (64, lambda depth: ping(b"[" * (depth - 2) + b"]" * (depth - 2))),
    (100_000, lambda values: ping(b"[" + b"0," * (values - 6) + b"0]")),
], ids=["size", "nesting", "values"])
def test_a_message(user, limit, line):
    with Client(user, meta=None) as client:
        client.write(line(limit + 1) + b"\n")
        assert client.reply(7)["error"]["code"] == -32600
        client.write(line(limit) + b"\n")
        assert client.reply(7)["result"] == {}


def test_calls_that_run_at_once(user):
    with Client(user) as client:
        client.output("true")
        running = [client.begin("exec sleep 100") for _ in range(63)]
        client.output("true")
        client.begin("exec sleep 100")
        waiting = client.send("tools/call", name="job", arguments={"job": 1})
        client.tools()
        assert not client.early
        client.cancel(running[0])
        assert "no job 1" in text_of(client.reply(waiting)["result"])
        client.process.terminate()
        client.process.wait(30)


@pytest.mark.parametrize("count, size", [
    (4096, 0), pytest.param(8, 32 * MIB - 1000, marks=pytest.mark.slow)], ids=["count", "size"])
def test_calls_not_yet_answered(user, count, size):
    def call(id, size):
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {
            "name": "run_shell", "arguments": {"command": "sleep 100", "shell": "a"},
            "_meta": client.meta}}).encode().ljust(size) + b"\n"

    with Client(user) as client:
        for id in range(count):
            client.write(call(id, size))
        client.write(call("more", 9000))
        assert "too many calls" in text_of(client.reply("more")["result"]) and not client.early
        client.process.kill()
        client.process.wait(30)


def test_an_ended_job_that_was_read_makes_room_before_one_that_was_not(user):
    with Client(user) as client:
        client.shell("echo crashed", background=True)
        for job in range(2, 34):
            client.shell("true", background=True)
            client.call("job", job=job, wait=30)
        assert text_of(client.call("job", job=1, wait=30)).endswith("crashed\n")
        assert "nothing of it is kept" in text_of(client.call("job", job=2))
        assert "no job 0" in text_of(client.call("job", job=0))


@pytest.mark.parametrize("more", [0, 1])
def test_output_between_two_looks(user, more):
    with Client(user, "--max-output", "2M") as client:
        client.shell(f"head -c {MIB + more} /dev/zero | tr '\\0' x", background=True)
        result = client.call("job", job=1, wait=30)["structuredContent"]
        assert result["stdout"] == "[... 1 bytes left out ...]\n" * more + "x" * MIB


def test_a_typed_line_counts_across_calls(user):
    def type(text, wait=0.001):
        return client.call("job", job=1, input=text, wait=wait)

    with Client(user) as client:
        client.shell("wc -lcL > /tmp/counts", background=True)
        assert not type("x" * 4000 + "\r" + "x" * 4000)["isError"]
        assert "4095" in text_of(type("x" * 96 + "\n"))
        assert not type("x" * 95 + "\n\x04", wait=30)["isError"]
        assert client.output("cat /tmp/counts").split() == ["2", "8097", "4095"]


def test_input_that_a_job_has_not_read(user):
    def type(size, wait=0.001):
        return client.call("job", job=1, input=("x" * 63 + "\n") * (size // 64), wait=wait)

    with Client(user) as client:
        client.shell(f"head -c {MIB // 2} > /dev/null; touch /tmp/half; "
                     f"until [ -e /tmp/go ]; do sleep 0.02; done; head -c {MIB - 65536} | wc -c",
                     background=True)
        assert "at most 1048576 bytes" in text_of(type(MIB + 64))
        assert not type(MIB)["isError"]
        client.output("until [ -e /tmp/half ]; do sleep 0.02; done")
        assert not type(MIB // 2)["isError"] and type(MIB // 4)["isError"]
        client.output("touch /tmp/go")
        assert text_of(client.call("job", job=1, wait=30)).endswith(f"\n{MIB - 65536}\n")


def test_a_page_a_picture_and_a_file_to_edit(user):
    def read(content, size):
        os.truncate(user.write("file", content), size)
        return client.call("read_file", path="file")["content"]

    def edit(size):
        os.truncate(file := user.write("file", "old"), size)
        said = text_of(client.call("edit_file", path="file", old="\1", new=""))
        assert file.stat().st_size == size
        return said

    with Client(user) as client:
        assert [len(read("x\n" * 20000, size)) for size in (32_000, 32_001)] == [1, 2]
        assert read(b"GIF89a", 3_750_000)[0]["type"] == "image"
        assert "scale it down" in read(b"GIF89a", 3_750_001)[0]["text"]
        assert "does not occur" in edit(64 * MIB) and "over 64 MiB" in edit(64 * MIB + 1)


def test_a_file_of_cut_output(user):
    with Client(user) as client:
        for size, said in (8 * MIB, "The whole output"), (8 * MIB + 1, "The first 8 MiB"):
            [note] = client.shell(f"head -c {size} /dev/zero")["notes"]
            assert note.startswith(said)
            assert client.output(f"wc -c < {note.split()[-1][:-1]}") == f"{8 * MIB}\n"


def test_results_that_wait_for_their_calls_to_come_again(user):
    def claim(ticket):
        return client.request("tools/call", name="run_shell", requestState=ticket)

    with resident(user) as me, Client(me, "--ask", "--name=task", "--log", log := me.home / "log",
                                      meta={**META, CAPABILITIES: {"elicitation": {}}}) as client:
        me.world.site(*(hosts := [f"h{number}.test" for number in range(17)]))
        tickets = []
        for host in hosts:
            tickets.append(client.call("run_shell", command=f"curl -s {host}")["requestState"])
            me.hutch("allow", "task", "--allow-host", host, check=True)
            wait_until(lambda: log.read_text().count("\n") == len(tickets))
        assert ["result" in claim(ticket) for ticket in tickets] == [False] + [True] * 16
