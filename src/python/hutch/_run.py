"""One command in a sandbox of its own."""

from __future__ import annotations

import os
from typing import Mapping, Sequence, Union

from ._program import Invocation, Option, PathName, flags
from ._result import Result, read_result

Command = Union[str, Sequence[PathName]]

# The kernel takes 128 KiB in one argument.
LONGEST_ARGUMENT = 100_000


def bytes_of(data: str | bytes) -> bytes:
    """To be called before a command starts, which could empty a file and then get nothing."""
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    try:
        return data if isinstance(data, bytes) else memoryview(data).tobytes()
    except TypeError:
        raise TypeError(f"data must be text or bytes, not {type(data).__name__}") from None


def encode(data: str | bytes | None) -> bytes | None:
    return None if data is None else bytes_of(data)


def words_of(command: Command) -> list[str]:
    return ([f"--command={command}"] if isinstance(command, str)
            else ["--", *map(os.fsdecode, command)])


def for_command(command: Command, input: str | bytes | None, cwd: PathName | None,
                options: Mapping[str, Option]) -> Invocation:
    return Invocation(["run", "--json", "--read-ahead", *flags(options), *words_of(command)], cwd,
                      encode(input), options.get("ask"))


def for_python(code: str, input: str | bytes | None, cwd: PathName | None,
               options: Mapping[str, Option]) -> Invocation:
    source = code.encode()
    if len(source) > LONGEST_ARGUMENT or "\0" in code:
        input = source + (encode(input) or b"")
        code = (f"exec(compile(__import__('sys').stdin.buffer.read({len(source)}).decode(), "
                "'<string>', 'exec'))")
    if options.get("workspace") is None:
        options = {**options, "workspace": "none"}
    # -I makes Python deaf to PYTHONUNBUFFERED, and what is in a buffer is lost at a kill.
    return for_command(["python3", "-I", "-B", "-u", "-c", code], input, cwd, options)


def run(command: Command, *, input: str | bytes | None = None, cwd: PathName | None = None,
        **options: Option) -> Result:
    """Runs a list of words, or a string in the shell, as `hutch run` would from `cwd`."""
    return read_result(for_command(command, input, cwd, options).run().json())


def run_python(code: str, *, input: str | bytes | None = None, cwd: PathName | None = None,
               **options: Option) -> Result:
    """Runs the code with an isolated python3, in an empty workspace unless one is given."""
    return read_result(for_python(code, input, cwd, options).run().json())


async def run_async(command: Command, *, input: str | bytes | None = None,
                    cwd: PathName | None = None, **options: Option) -> Result:
    """`run` for asyncio. Cancelling it ends the sandbox."""
    return read_result((await for_command(command, input, cwd, options).run_async()).json())


async def run_python_async(code: str, *, input: str | bytes | None = None,
                           cwd: PathName | None = None, **options: Option) -> Result:
    """`run_python` for asyncio. Cancelling it ends the sandbox."""
    return read_result((await for_python(code, input, cwd, options).run_async()).json())
