"""A bare client for `hutch mcp`, which lets a test say exactly what goes over the wire."""

import contextlib
import itertools
import json
import os
import select
import subprocess

import pytest

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META = {VERSION: "2026-07-28", CAPABILITIES: {}}

either_way = pytest.mark.parametrize("way", [[], ["--fresh"]], ids=["shared", "fresh"])


class Client:
    """With `meta` it speaks the stateless generation; with None, call `initialize` first."""

    def __init__(self, user, *options, meta=META, under=(), **more):
        self.process = user.start(*under, user.binary, "mcp", *options, stdin=subprocess.PIPE,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE, **more)
        self.meta = meta
        self.ids = itertools.count(1)
        self.unread = bytearray()
        self.early = {}

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure or self.process.poll() is not None:
            self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        expected = self.process.returncode or 0
        code = self.process.wait(30)
        self.stderr = self.process.stderr.read().decode()
        assert failure or code == expected, self.stderr

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read(self):
        """The next message, or None at the end."""
        fd = self.process.stdout.fileno()
        while b"\n" not in self.unread:
            assert select.select([fd], [], [], 60)[0], "the server says nothing"
            if not (more := os.read(fd, 1 << 16)):
                assert not self.unread
                return None
            self.unread += more
        line, _, self.unread = self.unread.partition(b"\n")
        return json.loads(line.decode())

    def send(self, method, id=None, **params):
        """Sends a request and gives its id."""
        id = next(self.ids) if id is None else id
        if self.meta:
            params.setdefault("_meta", self.meta)
        message = {"method": method, "params": params, "jsonrpc": "2.0", "id": id}
        self.write(json.dumps(message).encode() + b"\n")
        return id

    def cancel(self, id):
        message = {"jsonrpc": "2.0", "method": "notifications/cancelled",
                   "params": {"requestId": id}}
        self.write(json.dumps(message).encode() + b"\n")

    def reply(self, id):
        while id not in self.early:
            message = self.read()
            assert message, self.process.stderr.read().decode()
            self.early[message["id"]] = message
        return self.early.pop(id)

    def request(self, method, **params):
        return self.reply(self.send(method, **params))

    def initialize(self, version="2025-11-25"):
        return self.request("initialize", protocolVersion=version, capabilities={},
                            clientInfo={"name": "test", "version": "1"})["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    def call(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)["result"]

    def begin(self, command, **arguments):
        """Starts a shell command and gives the id to `finish` it with."""
        return self.send("tools/call", name="run_shell",
                         arguments={"command": command, **arguments})

    def finish(self, id):
        return self.reply(id)["result"]["structuredContent"]

    def shell(self, command, **arguments):
        return self.finish(self.begin(command, **arguments))

    def output(self, command, **arguments):
        """The output of a command that must succeed."""
        result = self.shell(command, **arguments)
        assert (result["status"], result["exit_code"]) == ("exited", 0), result
        return result["stdout"]

    def python(self, code, **arguments):
        return self.call("execute_python", code=code, **arguments)["structuredContent"]


def text_of(answer):
    [content] = answer["content"]
    assert content["type"] == "text"
    return content["text"]


def wait_for(path):
    return f"until [ -e {path} ]; do sleep 0.01; done"
