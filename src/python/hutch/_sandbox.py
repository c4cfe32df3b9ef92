"""One sandbox for a whole task. `hutch mcp` holds it, and `hutch exec` carries its streams."""

from __future__ import annotations

import base64
import os
import re
import threading
import weakref
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, Callable, Mapping, Sequence, TypeVar, Union

from . import _draft
from ._ask import Asker, asking
from ._connection import Connection, Refusal
from ._draft import Applied
from ._files import Transfer
from ._process import AsyncProcess, Listener, Process, in_thread, to_its_end
from ._program import (Answer, Invocation, Option, PathName, complaint, flags, launch, spell, stop,
                       with_asker)
from ._result import HutchError, Result, SetupError, read_result
from ._run import Command, bytes_of, encode, words_of
from ._tools import Format, ToolCall, define, text_of

S = TypeVar("S", bound="Sandbox")
A = TypeVar("A", bound="AsyncSandbox")
T = TypeVar("T")
R = TypeVar("R", bound="Requests")
Variables = Union[Mapping[str, str], Sequence[str], None]

# A profile's cap on output is meant for a model, and would cut a program's data.
MOST_OUTPUT = 64 << 20
FOR_A_PROGRAM = {"hutch/maxOutput": MOST_OUTPUT}

# More than this is quicker through a pipe. In JSON a character takes up to six bytes.
LONGEST_INPUT, TEXT_GROWTH = 6 << 20, 6

# How a patch or a file's name holds a byte that is not UTF-8. JSON cannot carry it.
ESCAPED_BYTE = re.compile(r"[\udc80-\udcff]")


def result_of(reply: Any) -> Result:
    if "structuredContent" not in reply:
        raise Refusal(text_of(reply["content"]))
    return read_result(reply["structuredContent"])


def tool_reply(call: ToolCall, reply: Any) -> dict[str, Any]:
    if reply.get("structuredContent", {}).get("status") == "setup_failed":
        result_of(reply)  # A sandbox that cannot be built is not for the model to mend.
    return call.reply(reply["content"], reply.get("isError", False))


def ignore(text: str) -> None:
    """With a listener a process keeps all that max_output lets through."""


def shell_text(command: Command) -> str:
    """shlex.join leaves `A=1` and `time` bare, and the shell would take those for its own."""
    return command if isinstance(command, str) else " ".join(
        "'" + os.fsdecode(word).replace("'", "'\\''") + "'" for word in command)


def variables_of(env: Variables) -> dict[str, str] | None:
    """A list names the caller's own variables, which only `hutch exec` can look up."""
    return ({name: spell("env", value) for name, value in env.items()}
            if isinstance(env, Mapping) else None)


class Requests:
    """What the two kinds of sandbox share."""

    def __init__(self, *, cwd: PathName | None = None, **options: Option) -> None:
        self._options = options
        self._flags = flags(options)
        self._cwd = os.path.abspath(cwd or ".")
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._asker: Popen[bytes] | None = None
        self._closed = self._is_joined = False
        self._name = str(options.get("name") or f"python-{os.urandom(6).hex()}")
        if not options.get("fresh") and not options.get("name"):
            self._flags += flags({"name_try": self._name})
        self._place: list[str] = []
        # Each with the id of the process that made it, since a forked child must leave it be.
        self._processes: weakref.WeakKeyDictionary[Process, int] = weakref.WeakKeyDictionary()
        self._marks: dict[str, int] = {}

    @property
    def name(self) -> str:
        """What `hutch exec` and `connect` know the sandbox by."""
        return self._name

    @classmethod
    def _find(cls: type[R], answer: Answer, name: str, cwd: PathName | None) -> R:
        listed = answer.json()
        found = ([entry for entry in listed if entry["name"] == name]
                 or [entry for entry in listed if entry["draft"] == name])
        if not found:
            raise SetupError(f"no sandbox named {name} is running here; see hutch ps --all")
        entry = max(found, key=lambda entry: len(entry["workspace"]))
        box = cls(cwd=cwd, name=entry["name"], draft=entry["draft"],
                  workspace=entry.get("draft_workspace") or entry["workspace"])
        box._is_joined = True
        box._place = [f"--workspace={entry['workspace']}", entry["name"]]
        box._flags = flags({"join": entry["name"], "workspace": entry["workspace"]})
        return box

    def _take_questions(self, ask: Asker) -> Future[None]:
        """Done once the questions of a connected sandbox go to `ask`."""
        def confirm() -> None:
            with suppress(InvalidStateError):
                ready.set_result(None)

        def watch(asker: Popen[bytes]) -> None:
            said = asker.communicate()[1]
            with suppress(InvalidStateError):
                ready.set_exception(SetupError(complaint(asker.returncode, said)))

        ready: Future[None] = Future()
        with asking(ask, confirm) as fds:
            self._asker = launch(with_asker(["ask", *self._place], fds), self._cwd, pass_fds=fds,
                                 stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE)
        weakref.finalize(self, stop, self._asker)
        threading.Thread(target=watch, args=[self._asker], daemon=True).start()
        return ready

    def _open(self) -> Future[Any]:
        if not self._is_joined:
            return self._request("hutch/open")
        done: Future[Any] = Future()
        done.set_result(None)
        return done

    def _take_place(self, opened: Mapping[str, str]) -> None:
        if "workspace" not in opened:
            raise HutchError(opened.get("unnamed", "fresh=True keeps no sandbox to do this in"))
        self._place = [f"--workspace={opened['workspace']}", self._name]

    def _reach(self) -> list[str]:
        """The words that name the sandbox to `hutch exec`. This waits until it stands."""
        if self._closed:
            raise HutchError("the sandbox is closed")
        if not self._place:
            self._take_place(wait(self._open()))
        return self._place

    def _start(self, command: Command, timeout: Option, cwd: Option, env: Variables,
               max_output: Option, pty: bool = False, listener: Listener = None) -> Process:
        if max_output is None:
            max_output = self._options.get("max_output") or MOST_OUTPUT
        options = {"timeout": timeout, "chdir": cwd, "env": env, "tty": pty,
                   "merge_output": self._options.get("merge_output"), "max_output": max_output}
        process = Process([*self._reach(), *flags(options), *words_of(command)], self._cwd,
                          listener)
        with self._lock:
            self._processes[process] = os.getpid()
        return process

    def _spawn(self, command: Command, timeout: Option, cwd: Option, env: Variables,
               pty: bool) -> Process:
        return self._start(command, "none" if timeout is None else timeout, cwd, env, "none", pty)

    def _is_call(self, input: str | bytes | None, env: Variables, *extras: object) -> bool:
        """A call to the server is the quickest way, but has no streams and few options."""
        size = len(input or "") * (TEXT_GROWTH if isinstance(input, str) else 1)
        return (not self._is_joined and all(extra is None for extra in extras)
                and (env is None or isinstance(env, Mapping))
                and (size <= LONGEST_INPUT or bool(self._options.get("fresh"))))

    def _transfer(self, path: PathName) -> Transfer:
        return Transfer(self._reach(), self._cwd, path)

    def _checkpoint(self, name: str | None) -> str:
        mark = name or f"mark-{os.urandom(6).hex()}"
        _draft.name_of(self._options, "checkpoint")
        wait(self._open())  # which makes the draft
        _draft.check(self._on_draft("copy", mark).run())
        if not name:
            self._marks[mark] = os.getpid()
            if self._closed:
                self._drop_marks()
                raise HutchError("the sandbox is closed")
        return mark

    def _restore(self, mark: str) -> None:
        name = _draft.name_of(self._options, "restore")
        _draft.check(_draft.invocation("copy", {**self._options, "draft": mark}, self._cwd, [name],
                                       force=True).run())

    def _fork(self: R, draft: str) -> R:
        if self._is_joined:
            raise HutchError("the options of a connected sandbox are not known; use checkpoint")
        options: dict[str, Any] = {**self._options, "draft": self._checkpoint(draft), "name": None}
        return type(self)(cwd=self._cwd, **options)

    def _request(self, method: str, **params: Any) -> Future[Any]:
        with self._lock:
            if self._closed:
                raise HutchError("the sandbox is closed")
            if self._connection is None:
                self._connection = Connection(self._flags, self._cwd, self._options.get("ask"))
                weakref.finalize(self, self._connection.close)
                self._connection.request("initialize", protocolVersion="2025-11-25",
                                         capabilities={},
                                         clientInfo={"name": "hutch-python", "version": "1"})
                self._connection.notify("notifications/initialized")
        return self._connection.request(method, **params)

    def _shell(self, command: Command, timeout: float | str | None, cwd: PathName | None,
               input: str | bytes | None, env: Variables) -> Future[Any]:
        meta = FOR_A_PROGRAM
        if input is not None and (not isinstance(input, str) or ESCAPED_BYTE.search(input)):
            meta = {**meta, "hutch/stdinIsBase64": True}
            input = base64.b64encode(bytes_of(input)).decode()
        return self._request("tools/call", name="run_shell", _meta=meta, arguments={
            "command": shell_text(command), "timeout": timeout, "cwd": cwd and os.fspath(cwd),
            "stdin": input, "env": variables_of(env)})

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
            processes = [one for one, pid in self._processes.items() if pid == os.getpid()]
        for process in processes:
            process._interrupt()
        for process in processes:
            process.kill()
        if self._asker:
            stop(self._asker)
        if self._connection:
            self._connection.close()
        self._drop_marks()

    def _drop_marks(self) -> None:
        for mark in list(self._marks):
            if self._marks.pop(mark, None) == os.getpid():
                _draft.invocation("discard", {**self._options, "draft": mark}, self._cwd, []).run()


def listing(cwd: PathName | None, workspace: PathName | None) -> Invocation:
    return Invocation(["ps", "--json", *flags({"workspace": workspace})], cwd)


def wait(future: Future[Any]) -> Any:
    try:
        return future.result()
    finally:
        future.cancel()


class Sandbox(Requests):
    """Files in /tmp and background processes last from call to call. Threads may share it.

    Keywords are the options of `hutch mcp`, which starts in `cwd` with the agent profile.
    """

    @classmethod
    def connect(cls: type[S], name: str, *, cwd: PathName | None = None,
                workspace: PathName | None = None, ask: Asker | None = None) -> S:
        """A running sandbox, by its name or else its draft's. It goes on after `close`."""
        box = cls._find(listing(cwd, workspace).run(), name, cwd)
        if ask:
            wait(box._take_questions(ask))
        return box

    def __enter__(self: S) -> S:
        try:
            wait(self._open())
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
            cwd: PathName | None = None, input: str | bytes | None = None, env: Variables = None,
            max_output: int | str | None = None, on_output: Listener = None) -> Result:
        """Runs a list of words, or a string in the shell. `cwd` is a path inside."""
        if self._is_call(input, env, max_output, on_output):
            return result_of(wait(self._shell(command, timeout, cwd, input, env)))
        data = encode(input)
        return self._start(command, timeout, cwd, env, max_output,
                           listener=on_output or ignore)._finish(data)

    def run_python(self, code: str, *, timeout: float | str | None = None) -> Result:
        """Runs the code with python3, in the workspace."""
        if self._is_joined:
            return self.run(["python3", "-B", "-u", "-"], timeout=timeout, input=code)
        return result_of(wait(self._python(code, timeout)))

    def spawn(self, command: Command, *, timeout: float | str | None = None,
              cwd: PathName | None = None, env: Variables = None, pty: bool = False) -> Process:
        """Starts a command and returns at once. It has no timeout but the one given here."""
        return self._spawn(command, timeout, cwd, env, pty)

    def read(self, path: PathName) -> bytes:
        """The whole file."""
        return self._transfer(path).read()

    def write(self, path: PathName, data: str | bytes) -> None:
        """Makes the folders above it too."""
        self._transfer(path).write(bytes_of(data))

    def upload(self, source: PathName, path: PathName) -> None:
        """Copies a file or folder of the host's to `path`."""
        self._transfer(path).upload(os.path.abspath(source))

    def download(self, path: PathName, target: PathName) -> None:
        """Copies a file or folder to `target` on the host."""
        self._transfer(path).download(os.path.abspath(target))

    def checkpoint(self, name: str | None = None) -> str:
        """Copies the draft. Without a name, the copy is dropped at `close`."""
        return self._checkpoint(name)

    def restore(self, mark: str) -> None:
        """Takes the draft back to a checkpoint. Every process ends, and /tmp is emptied."""
        self._restore(mark)

    def fork(self: S, draft: str) -> S:
        """Another sandbox with the same options, on a copy of the draft."""
        return self._fork(draft)

    def tools(self, format: Format) -> list[dict[str, Any]]:
        """The `tools` of a request to a model. Their descriptions state this sandbox's policy."""
        return [define(tool, format) for tool in wait(self._request("tools/list"))["tools"]]

    def dispatch(self, call: object) -> dict[str, Any]:
        """Makes a model's tool call and gives the reply to send it, even to its mistakes."""
        use = ToolCall.read(call)
        try:
            return tool_reply(use, wait(self._tool(use)))
        except Refusal as refusal:
            return use.refusal(refusal)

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


def in_loop(listener: Callable[[str], object]) -> Listener:
    """Lets another thread call it in this event loop, and wait for it."""
    import asyncio

    async def call(text: str) -> None:
        if asyncio.iscoroutine(outcome := listener(text)):
            await outcome

    loop = asyncio.get_running_loop()
    return lambda text: asyncio.run_coroutine_threadsafe(call(text), loop).result()


class AsyncSandbox(Requests):
    """`Sandbox` for asyncio. Cancelling a call ends the processes that it started."""

    @classmethod
    async def connect(cls: type[A], name: str, *, cwd: PathName | None = None,
                      workspace: PathName | None = None, ask: Asker | None = None) -> A:
        box = cls._find(await listing(cwd, workspace).run_async(), name, cwd)
        if ask:
            await wait_async(box._take_questions(ask))
        return box

    async def __aenter__(self: A) -> A:
        try:
            await wait_async(self._open())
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
                  cwd: PathName | None = None, input: str | bytes | None = None,
                  env: Variables = None, max_output: int | str | None = None,
                  on_output: Listener = None) -> Result:
        if self._is_call(input, env, max_output, on_output):
            return result_of(await wait_async(self._shell(command, timeout, cwd, input, env)))
        data = encode(input)
        await self._stand()
        process = self._start(command, timeout, cwd, env, max_output,
                              listener=in_loop(on_output) if on_output else ignore)
        return await in_thread(lambda: process._finish(data), process.kill)

    async def run_python(self, code: str, *, timeout: float | str | None = None) -> Result:
        if self._is_joined:
            return await self.run(["python3", "-B", "-u", "-"], timeout=timeout, input=code)
        return result_of(await wait_async(self._python(code, timeout)))

    async def spawn(self, command: Command, *, timeout: float | str | None = None,
                    cwd: PathName | None = None, env: Variables = None,
                    pty: bool = False) -> AsyncProcess:
        await self._stand()
        return AsyncProcess(self._spawn(command, timeout, cwd, env, pty))

    async def read(self, path: PathName) -> bytes:
        return await self._move(path, Transfer.read)

    async def write(self, path: PathName, data: str | bytes) -> None:
        await self._move(path, lambda transfer: transfer.write(bytes_of(data)))

    async def upload(self, source: PathName, path: PathName) -> None:
        await self._move(path, lambda transfer: transfer.upload(os.path.abspath(source)))

    async def download(self, path: PathName, target: PathName) -> None:
        await self._move(path, lambda transfer: transfer.download(os.path.abspath(target)))

    async def checkpoint(self, name: str | None = None) -> str:
        await wait_async(self._open())
        return await to_its_end(lambda: self._checkpoint(name))

    async def restore(self, mark: str) -> None:
        await to_its_end(lambda: self._restore(mark))

    async def fork(self: A, draft: str) -> A:
        await wait_async(self._open())
        return await to_its_end(lambda: self._fork(draft))

    async def _stand(self) -> None:
        if not self._place:
            self._take_place(await wait_async(self._open()))

    async def _move(self, path: PathName, work: Callable[[Transfer], T]) -> T:
        await self._stand()
        transfer = self._transfer(path)
        return await in_thread(lambda: work(transfer), transfer.cancel)

    async def tools(self, format: Format) -> list[dict[str, Any]]:
        listed = await wait_async(self._request("tools/list"))
        return [define(tool, format) for tool in listed["tools"]]

    async def dispatch(self, call: object) -> dict[str, Any]:
        use = ToolCall.read(call)
        try:
            return tool_reply(use, await wait_async(self._tool(use)))
        except Refusal as refusal:
            return use.refusal(refusal)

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
