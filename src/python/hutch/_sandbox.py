"""One sandbox for a whole task, on `hutch mcp`."""

from __future__ import annotations

import base64
import os
import shlex
import threading
import weakref
from concurrent.futures import Future
from typing import Any, TypeVar

from . import _draft
from ._connection import Connection, Refusal
from ._draft import Applied
from ._program import Invocation, Option, PathName, flags
from ._result import HutchError, Result, read_result
from ._run import Command
from ._tools import Format, ToolCall, define

S = TypeVar("S", bound="Sandbox")
A = TypeVar("A", bound="AsyncSandbox")

# A profile's cap on output is meant for a model, and would cut a program's data.
FOR_A_PROGRAM = {"hutch/maxOutput": 64 << 20}


def text_of(reply: Any) -> str:
    return "".join(part["text"] for part in reply["content"])


def result_of(reply: Any) -> Result:
    if "structuredContent" not in reply:
        raise Refusal(text_of(reply))
    return read_result(reply["structuredContent"])


def tool_reply(call: ToolCall, reply: Any) -> dict[str, Any]:
    if "status" in reply.get("structuredContent", {}):
        result_of(reply)  # A sandbox that cannot be built is not for the model to mend.
    return call.reply(text_of(reply), reply.get("isError", False))


class Requests:
    """All of a sandbox but the waiting."""

    def __init__(self, *, cwd: PathName | None = None, **options: Option) -> None:
        self._options = options
        self._flags = flags(options)
        self._cwd = os.path.abspath(cwd or ".")
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._closed = False

    def _request(self, method: str, **params: Any) -> Future[Any]:
        with self._lock:
            if self._closed:
                raise HutchError("the sandbox is closed")
            if self._connection is None:
                self._connection = Connection(self._flags, self._cwd)
                weakref.finalize(self, self._connection.close)
                self._connection.request("initialize", protocolVersion="2025-11-25",
                                         capabilities={},
                                         clientInfo={"name": "hutch-python", "version": "1"})
                self._connection.notify("notifications/initialized")
        return self._connection.request(method, **params)

    def _shell(self, command: Command, timeout: float | str | None, cwd: PathName | None,
               input: str | bytes | None) -> Future[Any]:
        text = command if isinstance(command, str) else shlex.join(map(os.fsdecode, command))
        meta = FOR_A_PROGRAM
        if input is not None and not isinstance(input, str):
            meta = {**meta, "hutch/stdinIsBase64": True}
            input = base64.b64encode(input).decode()
        return self._request("tools/call", name="run_shell", _meta=meta, arguments={
            "command": text, "timeout": timeout, "cwd": cwd and os.fspath(cwd), "stdin": input})

    def _python(self, code: str, timeout: float | str | None) -> Future[Any]:
        return self._request("tools/call", name="execute_python", _meta=FOR_A_PROGRAM,
                             arguments={"code": code, "timeout": timeout})

    def _tool(self, call: ToolCall) -> Future[Any]:
        return self._request("tools/call", name=call.name, arguments=call.arguments())

    def _on_draft(self, verb: str, *paths: PathName, **switches: bool) -> Invocation:
        return _draft.invocation(verb, self._options, self._cwd, paths, **switches)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        if self._connection:
            self._connection.close()


def wait(future: Future[Any]) -> Any:
    try:
        return future.result()
    finally:
        future.cancel()


class Sandbox(Requests):
    """Files in /tmp and background processes last from call to call. Threads may share it.

    Keywords are the options of `hutch mcp`, which starts in `cwd` with the agent profile.
    """

    def __enter__(self: S) -> S:
        try:
            wait(self._request("hutch/open"))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every process inside. The draft stays."""
        self._close()

    def run(self, command: Command, *, timeout: float | str | None = None,
            cwd: PathName | None = None, input: str | bytes | None = None) -> Result:
        """Runs a list of words, or a string in the shell. `cwd` is a path inside."""
        return result_of(wait(self._shell(command, timeout, cwd, input)))

    def run_python(self, code: str, *, timeout: float | str | None = None) -> Result:
        """Runs the code with python3, in the workspace."""
        return result_of(wait(self._python(code, timeout)))

    def tools(self, format: Format) -> list[dict[str, Any]]:
        """The `tools` of a request to a model. Their descriptions state this sandbox's policy."""
        return [define(tool, format) for tool in wait(self._request("tools/list"))["tools"]]

    def dispatch(self, call: object) -> dict[str, Any]:
        """Makes a model's tool call and gives the reply to send it, even to its mistakes."""
        use = ToolCall.read(call)
        try:
            return tool_reply(use, wait(self._tool(use)))
        except Refusal as refusal:
            return use.reply(str(refusal), True)

    def diff(self, *paths: PathName, stat: bool = False, ignored: bool = False) -> str:
        """The draft as a patch."""
        return _draft.read_patch(self._on_draft("diff", *paths, stat=stat, ignored=ignored).run())

    def apply(self, *paths: PathName, force: bool = False, ignored: bool = False,
              merge: bool = False) -> Applied:
        """Closes the sandbox and writes the draft to the workspace."""
        invocation = self._on_draft("apply", *paths, force=force, ignored=ignored, merge=merge)
        self.close()
        return _draft.read_applied(invocation.run())

    def discard(self) -> None:
        """Closes the sandbox and drops the draft."""
        invocation = self._on_draft("discard")
        self.close()
        _draft.check(invocation.run())


async def wait_async(future: Future[Any]) -> Any:
    import asyncio

    try:
        return await asyncio.wrap_future(future)
    finally:
        future.cancel()


class AsyncSandbox(Requests):
    """`Sandbox` for asyncio. Cancelling a call ends the processes that it started."""

    async def __aenter__(self: A) -> A:
        try:
            await wait_async(self._request("hutch/open"))
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        import asyncio

        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self._close))

    async def run(self, command: Command, *, timeout: float | str | None = None,
                  cwd: PathName | None = None, input: str | bytes | None = None) -> Result:
        return result_of(await wait_async(self._shell(command, timeout, cwd, input)))

    async def run_python(self, code: str, *, timeout: float | str | None = None) -> Result:
        return result_of(await wait_async(self._python(code, timeout)))

    async def tools(self, format: Format) -> list[dict[str, Any]]:
        listed = await wait_async(self._request("tools/list"))
        return [define(tool, format) for tool in listed["tools"]]

    async def dispatch(self, call: object) -> dict[str, Any]:
        use = ToolCall.read(call)
        try:
            return tool_reply(use, await wait_async(self._tool(use)))
        except Refusal as refusal:
            return use.reply(str(refusal), True)

    async def diff(self, *paths: PathName, stat: bool = False, ignored: bool = False) -> str:
        invocation = self._on_draft("diff", *paths, stat=stat, ignored=ignored)
        return _draft.read_patch(await invocation.run_async())

    async def apply(self, *paths: PathName, force: bool = False, ignored: bool = False,
                    merge: bool = False) -> Applied:
        invocation = self._on_draft("apply", *paths, force=force, ignored=ignored, merge=merge)
        await self.close()
        return _draft.read_applied(await invocation.run_async())

    async def discard(self) -> None:
        invocation = self._on_draft("discard")
        await self.close()
        _draft.check(await invocation.run_async())
