"""The part of `pytest --hutch` that stays outside, and waits for the run inside."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pytest

from ._program import find_program
from ._pytest_policy import choose_flags, config_files, path_flag
from ._result import HutchError
from .pytest_plugin import PROGRESS_FILE

# Like the pytest script, and unlike `python -m pytest`, it keeps "." off the path.
SCRIPT = ("import sys; sys.path[:] = filter(None, sys.path); sys.argv[0] = 'pytest'; "
          "import pytest; sys.exit(pytest.main())")


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    print("hutch:", printable(text), file=sys.stderr)


def header(plan: Any) -> str:
    network = [row["value"] for row in plan["network"] if row["value"] != "none"]
    limits = [f"{row['name']} {row['value']}" for row in plan["limits"] if row["value"] != "none"]
    hidden = sum(row["kind"] == "hidden" for row in plan["mounts"])
    return printable(", ".join([
        f"workspace {plan['workspace'] or 'none'}",
        f"network {' '.join(network)}" if network else "no network",
        *limits, *([f"{hidden} hidden"] if hidden else [])]))


def pytest_command(config: pytest.Config) -> list[str]:
    plugins = list(config.invocation_params.plugins or ())
    if not all(isinstance(plugin, str) for plugin in plugins):
        raise pytest.UsageError("hutch: a plugin object cannot move into the sandbox; name it")
    main = getattr(sys.modules["__main__"].__spec__, "name", None)
    switches: list[str] = getattr(subprocess, "_args_from_interpreter_flags", list)()
    return [sys.executable, *switches,
            *(["-m", "pytest"] if main == "pytest.__main__" else ["-c", SCRIPT]),
            *(f"-p{plugin}" for plugin in plugins), *map(os.fspath, config.invocation_params.args)]


def is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def call(command: list[str]) -> int:
    process = subprocess.Popen(command)

    def pass_on(number: int, frame: object) -> None:
        # The terminal has sent its Ctrl-C to hutch as well.
        if number != signal.SIGINT or not is_in_foreground():
            process.send_signal(number)

    before = {number: signal.signal(number, pass_on)
              for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        code = process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return code if code >= 0 else 128 - code


def as_pytest_options(flags: str) -> str:
    """hutch's flags as pytest takes them. The values keep their quotes."""
    options: list[str] = []
    for word in re.findall(r"(?:\$'(?:\\.|[^'\\])*'|'[^']*'|\\.|\S)+", flags):
        if word.startswith("-"):
            options.append(f"--hutch-option {'profile' if word == '-p' else word[2:]}")
        elif options:
            options[-1] += f"={word}"
    return " ".join(options)


def name_options(result: Any) -> None:
    flags = dict.fromkeys(entry["allow_with"] for entry in result["blocked"])
    options = " ".join(as_pytest_options(each) for each in flags if each)
    if options:
        say(f"pytest takes that as {options}")


def name_running_tests(result: Any, progress: IO[bytes]) -> None:
    """The names come from inside. One that reads like a sentence is quoted, as not hutch's."""
    if result["status"] in ("timeout", "out_of_memory", "signaled"):
        for line in progress.read(16384).partition(b"\0")[0].splitlines():
            name = line.decode(errors="replace")
            is_plain = name.removeprefix("the collection of ").count(" ") == 0
            say(f"the run was killed during {name if is_plain else repr(name)}")


def run_inside(config: pytest.Config) -> int:
    command = pytest_command(config)
    try:
        flags, plan = choose_flags(config)
    except (HutchError, OSError) as error:
        raise pytest.UsageError(f"hutch: {error}") from error

    known = config_files(config)
    # Printed here, because a line from inside could say anything about the walls.
    given = vars(config.known_args_namespace)
    if given.get("verbose", -1) >= 0 and not given.get("no_header"):
        print("hutch:", header(plan), flush=True)
    # Both are held open: where TMPDIR lies in the workspace, the run could replace them.
    with tempfile.TemporaryDirectory(prefix="hutch-pytest-") as folder, \
            Path(folder, "result").open("w+b") as result, \
            Path(folder, "progress").open("w+b") as progress:
        code = call([find_program(), "run", f"--result={result.name}", *flags,
                     path_flag("rw", Path(progress.name)) + ":/run/hutch-pytest",
                     f"--env={PROGRESS_FILE}=/run/hutch-pytest", "--", *command])
        with suppress(OSError, ValueError):
            outcome = json.load(result)
            name_options(outcome)
            name_running_tests(outcome, progress)
    for file in sorted(config_files(config) - known):
        say(f"the run created {file}, which pytest reads outside the sandbox; review it first")
    return code
