"""JSON-RPC with one `hutch mcp`. Any thread may make requests, and each gets a future."""

from __future__ import annotations

import itertools
import json
import logging
import os
import queue
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from subprocess import PIPE
from typing import IO, Any

from ._ask import asking
from ._program import complaint, launch, stop, with_asker
from ._result import HutchError, SetupError

LONGEST_MESSAGE = 32 << 20
EXIT_SETUP_FAILED = 125

logger = logging.getLogger("hutch")
logger.addHandler(logging.NullHandler())


class Refusal(HutchError):
    """The server would not make this call, and goes on."""


class Connection:
    """Threads do the reading and writing, so that Ctrl-C cannot leave half a message."""

    def __init__(self, flags: list[str], cwd: str, ask: object) -> None:
        with asking(ask) as fds:
            self._process = launch(with_asker(["mcp", *flags], fds), cwd, pass_fds=fds,
                                   stdin=PIPE, stdout=PIPE, stderr=PIPE)
        self._owner = os.getpid()
        self._ids = itertools.count(1)
        self._lock = threading.RLock()
        self._waiting: dict[int, Future[Any]] = {}
        self._end: HutchError | None = None
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._last_warning = b""
        self._threads = [threading.Thread(target=work, args=[pipe], daemon=True) for work, pipe in
                         ((self._warn, self._process.stderr), (self._write, self._process.stdin),
                          (self._read, self._process.stdout))]
        for thread in self._threads:
            thread.start()

    def notify(self, method: str, **params: Any) -> None:
        self._outbox.put(encode({"method": method, "params": params}))

    def request(self, method: str, **params: Any) -> Future[Any]:
        """Cancelling the future ends what the request started."""
        if os.getpid() != self._owner:
            raise HutchError("a sandbox serves only the process that opened it")
        number = next(self._ids)
        line = encode({"id": number, "method": method, "params": params})
        future: Future[Any] = Future()
        with self._lock:
            if self._end:
                raise type(self._end)(*self._end.args)
            self._waiting[number] = future
        future.add_done_callback(lambda _: self._forget(number, future))
        self._outbox.put(line)
        return future

    def close(self) -> None:
        """Returns when every process is gone and the draft is free."""
        if os.getpid() != self._owner:
            return
        self._fail_all(HutchError("the sandbox is closed"))
        stop(self._process)
        self._outbox.put(b"")
        # The garbage collector may call this from any thread.
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()

    def _forget(self, number: int, future: Future[Any]) -> None:
        with self._lock:
            del self._waiting[number]
        if future.cancelled():
            self.notify("notifications/cancelled", requestId=number)

    def _fail_all(self, error: HutchError) -> None:
        with self._lock:
            self._end = self._end or error
            futures = list(self._waiting.values())
        for future in futures:
            with suppress(InvalidStateError):
                future.set_exception(type(error)(*error.args))

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(BrokenPipeError), pipe:
            while line := self._outbox.get():
                pipe.write(line)
                pipe.flush()

    def _warn(self, pipe: IO[bytes]) -> None:
        """The results of `dispatch` go to the model alone, and some notes come after the last."""
        with pipe:
            for self._last_warning in pipe:
                logger.warning("%s", self._last_warning.decode(errors="replace").rstrip())

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                if line.endswith(b"\n"):
                    self._deliver(json.loads(line))
            exit_code = self._process.wait()
            self._threads[0].join()
            kind = SetupError if exit_code == EXIT_SETUP_FAILED else HutchError
            self._fail_all(kind(complaint(exit_code, self._last_warning)))

    def _deliver(self, reply: dict[str, Any]) -> None:
        error = reply.get("error")
        if error and reply.get("id") is None:
            # Nothing says whose request it was, and that caller would wait for ever.
            self._fail_all(HutchError(error["message"]))
        future = self._waiting.get(reply.get("id", 0))
        with suppress(InvalidStateError):
            if future and not error:
                future.set_result(reply["result"])
            elif future and error:
                failed = isinstance(error.get("data"), dict) and "status" in error["data"]
                future.set_exception(SetupError(error["data"]["message"]) if failed
                                     else Refusal(error["message"]))


def encode(message: dict[str, Any]) -> bytes:
    """Refuses what the server could not even read the id of."""
    try:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False,
                          allow_nan=False).encode() + b"\n"
    except ValueError as error:
        raise Refusal(f"the arguments are not valid JSON: {error}") from None
    if len(line) > LONGEST_MESSAGE:
        raise Refusal(f"a call may have at most {LONGEST_MESSAGE >> 20} MiB")
    return line
