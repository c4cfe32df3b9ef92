"""Puts the questions of --ask to a function."""

from __future__ import annotations

import json
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Callable, Iterator

from ._result import from_json

ANSWERS = ("once", "sandbox", "never", "no")


@dataclass(frozen=True)
class Question:
    """The sandbox wants to connect to a host that is not allowed."""

    host: str
    port: int
    text: str


Asker = Callable[[Question], object]


@contextmanager
def asking(ask: object, ready: Callable[[], object] = lambda: None) -> Iterator[list[int]]:
    """Gives the descriptors for --ask-fd: none, unless `ask` is a function.

    Its thread ends with the hutch that is started in this block. It calls `ready` when
    `hutch ask` says that it is.
    """
    if not callable(ask):
        yield []
        return
    ours, theirs = socket.socketpair()
    with theirs:
        threading.Thread(target=serve, args=[ours, ask, running_loop(), ready], daemon=True).start()
        yield [theirs.fileno()]


def running_loop() -> Any:
    with suppress(KeyError, RuntimeError):
        return sys.modules["asyncio"].get_running_loop()


def serve(line: socket.socket, ask: Asker, loop: Any, ready: Callable[[], object]) -> None:
    with suppress(OSError), line, line.makefile("rb") as questions:
        for question in map(json.loads, questions):
            if "id" not in question:
                ready()
                continue
            word = answer(ask, from_json(Question, question), loop)
            reply = {"id": question["id"], "answer": word}
            line.sendall(json.dumps(reply).encode() + b"\n", socket.MSG_NOSIGNAL)


def answer(ask: Asker, question: Question, loop: Any) -> str:
    import asyncio

    try:
        given = ask(question)
        if asyncio.iscoroutine(given):
            given = (asyncio.run_coroutine_threadsafe(given, loop).result() if loop
                     else asyncio.run(given))
        if given is None or isinstance(given, bool):
            return "once" if given else "no"
        if given not in ANSWERS:
            raise ValueError(f"ask gave {given!r}, which is not a bool or one of {ANSWERS}")
        return str(given)
    except Exception:
        sys.excepthook(*sys.exc_info())
        return "no"
