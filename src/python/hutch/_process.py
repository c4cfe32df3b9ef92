"""A job with real streams, through `hutch exec`."""

from __future__ import annotations

import codecs
import json
import os
import signal
import subprocess
import threading
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, AsyncIterator, Awaitable, Callable, Generic, Iterator, Optional, TypeVar

from ._program import PATIENCE_SECONDS, complaint, launch
from ._result import HutchError, Result, Usage, read_result
from ._run import encode

T = TypeVar("T")
Listener = Optional[Callable[[str], object]]

MOST_UNREAD = 64 << 20


class Job:
    """One `hutch exec`, or `hutch run`, whose streams are the caller's to serve."""

    def __init__(self, verb: str, words: list[str], cwd: str, **streams: Any) -> None:
        self._report: Future[bytes] = Future()
        self._first_signal = threading.Lock()
        ours, theirs = os.pipe()
        try:
            self.client = launch([verb, "--quiet", "--read-ahead", f"--result=/dev/fd/{theirs}",
                                  *words], cwd, pass_fds=[theirs], **streams)
        except BaseException:
            os.close(ours)
            raise
        finally:
            os.close(theirs)
        threading.Thread(target=self._reap, args=[ours], daemon=True).start()

    def _reap(self, fd: int) -> None:
        with open(fd, "rb") as source:
            report = source.read()
        self.client.wait()
        self._report.set_result(report)

    def when_over(self, action: Callable[[], object]) -> None:
        self._report.add_done_callback(lambda _: action())

    def ends_within(self, seconds: float | None) -> bool:
        return bool(wait([self._report], seconds).done)

    def interrupt(self) -> None:
        """A second signal would take away the command's time to tidy up."""
        if self._first_signal.acquire(blocking=False):
            self.client.terminate()

    def stop(self) -> None:
        self.interrupt()
        if not self.ends_within(PATIENCE_SECONDS):
            self.client.kill()
            self.ends_within(None)

    def result(self, stdout: str, stderr: str) -> Result:
        if report := self._report.result():
            return read_result({**json.loads(report), "stdout": stdout, "stderr": stderr})
        if self.client.returncode != -signal.SIGTERM:
            raise HutchError(complaint(self.client.returncode, (stderr or stdout).encode()))
        return Result("cancelled", 128 + signal.SIGTERM, "SIGTERM", False, 0,
                      "Cancelled before it started.", "", "", 0, 0, False, Usage(0, 0), {}, [], [])


async def in_thread(work: Callable[[], T], undo: Callable[[], object] | None = None) -> T:
    """asyncio's own pool is small, and these waits can be long. Cancelling calls `undo`."""
    import asyncio

    def run() -> None:
        with suppress(InvalidStateError):
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    future: Future[T] = Future()
    threading.Thread(target=run, daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        if undo:
            await in_thread(undo)
        raise


async def to_its_end(work: Callable[[], T]) -> T:
    """For work that cannot be stopped. Cancelling waits, so that none of it happens later."""
    def run() -> T:
        try:
            return work()
        finally:
            ended.set()

    ended = threading.Event()
    return await in_thread(run, ended.wait)


class SharedWait(Generic[T]):
    """A wait in a thread. One that is cancelled goes on, and the next call takes it over."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._task: Any = None

    def __call__(self) -> Awaitable[T]:
        import asyncio

        if self._task is None or self._task.done():
            self._task = asyncio.ensure_future(in_thread(self._work))
        return asyncio.shield(self._task)


class Output:
    """One stream of a process. A thread collects it, so the process need not wait for a reader."""

    def __init__(self, fd: int, listener: Listener) -> None:
        self._unread = bytearray()
        self._newlines = 0
        self._changed = threading.Condition()
        self._has_ended = self._may_drop = self._has_gap = False
        threading.Thread(target=self._collect, args=[fd, listener], daemon=True).start()

    def read(self) -> bytes:
        """The bytes that have come, waiting for some if need be. Empty at the end."""
        with self._changed:
            self._await(False)
            return self._take(False)

    def __iter__(self) -> Iterator[str]:
        """Lines of text, with their ends."""
        while True:
            with self._changed:
                self._await(True)
                if not (line := self._take(True)):
                    return
            yield line.decode(errors="replace")

    def _collect(self, fd: int, listener: Listener) -> None:
        """With a listener it keeps everything, and max_output is the bound."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with open(fd, "rb", 0) as source:
            while not self._has_ended:
                chunk = source.read(1 << 16)
                if listener and (text := decoder.decode(chunk, not chunk)):
                    listener(text)
                with self._changed:
                    self._changed.wait_for(lambda: listener or self._may_drop or not chunk
                                           or len(self._unread) < MOST_UNREAD)
                    self._unread += chunk
                    self._newlines += chunk.count(b"\n")
                    self._has_ended = not chunk
                    if self._may_drop and not listener and len(self._unread) > MOST_UNREAD:
                        del self._unread[:-MOST_UNREAD]
                        self._has_gap = True
                    self._changed.notify_all()

    def _has(self, line: bool) -> bool:
        return (self._has_ended or self._newlines > 0
                or len(self._unread) >= (MOST_UNREAD if line else 1))

    def _await(self, line: bool) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._has(line))

    def _take(self, line: bool) -> bytes:
        with self._changed:
            if self._has_gap:
                raise HutchError(f"output was dropped: over {MOST_UNREAD >> 20} MiB went unread")
            size = line and self._unread.find(b"\n") + 1 or len(self._unread)
            taken = bytes(self._unread[:size])
            del self._unread[:size]
            self._newlines -= taken.count(b"\n")
            self._changed.notify_all()
            return taken

    def _let_run(self) -> None:
        with self._changed:
            self._may_drop = True
            self._changed.notify_all()

    def _rest(self) -> str:
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended)
            return self._unread.decode(errors="replace")


class Process:
    """A running job. With a terminal, all of its output is in `stdout`."""

    def __init__(self, words: list[str], cwd: str, listener: Listener) -> None:
        self._failure: BaseException | None = None
        self._listener = listener
        self._telling, self._writing = threading.Lock(), threading.Lock()
        (out, their_out), (err, their_err) = os.pipe(), os.pipe()
        try:
            self._job = Job("exec", words, cwd, bufsize=0, stdin=subprocess.PIPE,
                            stdout=their_out, stderr=their_err)
        finally:
            os.close(their_out)
            os.close(their_err)
            self.stdout, self.stderr = (Output(fd, listener and self._tell) for fd in (out, err))
        self._input = self._job.client.stdin
        self._job.when_over(self.close_input)

    def write(self, data: str | bytes) -> None:
        """Waits until the process has room for it. Raises BrokenPipeError if that has ended."""
        rest = memoryview(encode(data) or b"")
        with self._writing:
            if not self._input or self._input.closed:
                raise BrokenPipeError("the input of the process is closed")
            while rest:
                rest = rest[self._input.write(rest):]

    def close_input(self) -> None:
        """On a terminal this types Ctrl-D."""
        with self._writing:
            if self._input:
                self._input.close()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, with the output that was not read. TimeoutError leaves it running."""
        self._let_run()
        if not self._job.ends_within(timeout):
            raise TimeoutError(f"the process still runs after {timeout} seconds")
        stdout, stderr = self.stdout._rest(), self.stderr._rest()
        if self._failure:
            raise self._failure
        result = self._job.result(stdout, stderr)
        has_gap = self.stdout._has_gap or self.stderr._has_gap
        return replace(result, truncated=result.truncated or has_gap)

    def kill(self) -> None:
        """SIGTERM, and SIGKILL three seconds later. Returns when the job is gone."""
        self._let_run()
        self._job.stop()

    def _interrupt(self) -> None:
        self._let_run()
        self._job.interrupt()

    def _let_run(self) -> None:
        self.stdout._let_run()
        self.stderr._let_run()

    def _tell(self, text: str) -> None:
        with self._telling:
            try:
                if self._listener and not self._failure:
                    self._listener(text)
            except BaseException as error:
                self._failure = error
                self._job.interrupt()

    def _finish(self, input: str | bytes | None) -> Result:
        try:
            with suppress(BrokenPipeError):
                self.write(input or b"")
            self.close_input()
            return self.wait()
        finally:
            self.kill()


class AsyncOutput:
    """`Output` for asyncio. A cancelled read loses nothing."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._waits = {line: SharedWait(partial(output._await, line)) for line in (False, True)}

    async def _take(self, line: bool) -> bytes:
        while not self._output._has(line):
            await self._waits[line]()
        return self._output._take(line)

    async def read(self) -> bytes:
        return await self._take(False)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._take(True):
            yield line.decode(errors="replace")


class AsyncProcess:
    """`Process` for asyncio. Cancelling `wait` leaves it running."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._wait = SharedWait(process.wait)
        self.stdout, self.stderr = AsyncOutput(process.stdout), AsyncOutput(process.stderr)

    async def write(self, data: str | bytes) -> None:
        await in_thread(lambda: self._process.write(data))

    async def close_input(self) -> None:
        await in_thread(self._process.close_input)

    async def wait(self, timeout: float | None = None) -> Result:
        import asyncio

        waiting = asyncio.ensure_future(self._wait())
        try:
            await asyncio.wait([waiting], timeout=timeout)
            # Before Python 3.11, wait_for raises a TimeoutError of asyncio's own.
            if not waiting.done() and not self._process._job.ends_within(0):
                raise TimeoutError(f"the process still runs after {timeout} seconds")
            return await waiting
        finally:
            waiting.cancel()

    async def kill(self) -> None:
        await in_thread(self._process.kill)
