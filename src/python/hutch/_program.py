"""The hutch command: finding it, spelling its options, and running it to its end."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence, Union

from ._ask import Asker, asking
from ._result import HutchError, SetupError

PathName = Union[str, "os.PathLike[str]"]
Value = Union[PathName, bool, int, float]
Option = Union[Value, Sequence[Value], Mapping[str, Value], Asker, None]

# Asked to stop, hutch ends the sandbox and tidies up. Only if it does not is it killed.
PATIENCE_SECONDS = 30


def find_program() -> str:
    """The hutch that was installed with this package, or else the one on PATH."""
    folders = Path(__file__).parents
    if len(folders) > 4 and folders[3].name in ("lib", "lib64"):
        program = folders[4] / "bin/hutch"
        if os.access(program, os.X_OK):
            return str(program)
    found = shutil.which("hutch")
    if found is None:
        raise SetupError("the hutch command is not on PATH; installing hutch's wheel brings it")
    return os.path.abspath(found)


def spell(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and name != "env":
        return f"{value:.3f}".rstrip("0").rstrip(".")
    if isinstance(value, (str, int, float)):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"{name} cannot be of type {type(value).__name__}")


def spell_each(name: str, option: Option) -> Iterator[str]:
    if isinstance(option, Mapping) and name == "env":
        for variable, value in option.items():
            if "=" in variable:
                raise ValueError(f"{variable!r} is not the name of a variable")
            yield f"{variable}={spell(name, value)}"
    elif isinstance(option, (list, tuple)):
        yield from (spell(name, value) for value in option)
    elif option is not None and not (name == "ask" and callable(option)):
        yield spell(name, option)


def flags(options: Mapping[str, Option]) -> list[str]:
    """Each flag is one word, so that no value can be read as another flag."""
    for name in options:
        if name in ("json", "help", "command") or not name.isidentifier():
            raise TypeError(f"{name!r} is not an option here")
    return [f"--{name.replace('_', '-')}={value}"
            for name, option in options.items() for value in spell_each(name, option)]


def cannot_start(error: OSError) -> SetupError:
    return SetupError(f"cannot start hutch: {error}")


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def complaint(exit_code: int | None, stderr: bytes) -> str:
    text = stderr.decode(errors="replace").strip().removeprefix("hutch: ")
    return text or f"hutch ended with status {exit_code} and gave no answer"


@dataclass(frozen=True)
class Answer:
    exit_code: int | None
    stdout: bytes
    stderr: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise HutchError(complaint(self.exit_code, self.stderr)) from None


def start_in(cwd: PathName | None) -> dict[str, Any]:
    """Keywords for Popen. By $PWD hutch sees whether a planted link led to the directory."""
    named = None if cwd is None else str(Path(os.fsdecode(cwd)).absolute())
    if named is None or named == os.path.realpath(named):
        return {"cwd": cwd}
    return {"cwd": cwd, "env": {**os.environ, "PWD": named}}


def launch(words: list[str], cwd: str, **streams: Any) -> subprocess.Popen[bytes]:
    """In its own session it is spared the terminal's Ctrl-C, which is for one call only."""
    try:
        return subprocess.Popen([find_program(), *words], start_new_session=True,
                                **start_in(cwd), **streams)
    except OSError as error:
        raise cannot_start(error) from error


def with_asker(words: list[str], fds: list[int]) -> list[str]:
    return [words[0], *(f"--ask-fd={fd}" for fd in fds), *words[1:]]


@dataclass(frozen=True)
class Invocation:
    """One run of hutch. Whatever interrupts the wait for it ends it too."""

    words: list[str]
    cwd: PathName | None = None
    input: bytes | None = None
    ask: object = None

    def _settings(self) -> dict[str, Any]:
        stdin = subprocess.DEVNULL if self.input is None else subprocess.PIPE
        return dict(start_in(self.cwd), stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def run(self) -> Answer:
        try:
            with asking(self.ask) as fds:
                process = subprocess.Popen([find_program(), *with_asker(self.words, fds)],
                                           pass_fds=fds, **self._settings())
        except OSError as error:
            raise cannot_start(error) from error
        try:
            stdout, stderr = process.communicate(self.input)
        except BaseException:
            # Or hutch could wait for room in which to write its result.
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                with suppress(OSError):
                    pipe.close()
            stop(process)
            raise
        return Answer(process.returncode, stdout, stderr)

    async def run_async(self) -> Answer:
        import asyncio  # It is slow to load, and every run of pytest loads this package.

        try:
            with asking(self.ask) as fds:
                process = await asyncio.create_subprocess_exec(
                    find_program(), *with_asker(self.words, fds), pass_fds=fds, **self._settings())
        except OSError as error:
            raise cannot_start(error) from error
        exchange = asyncio.ensure_future(process.communicate(self.input))
        try:
            stdout, stderr = await asyncio.shield(exchange)
        except BaseException:
            with suppress(ProcessLookupError):
                process.terminate()
            try:
                await asyncio.wait_for(process.wait(), PATIENCE_SECONDS)
            except asyncio.TimeoutError:
                process.kill()
            raise
        return Answer(process.returncode, stdout, stderr)
