"""The flags of a pytest run's sandbox. What the workspace says can only tighten it."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import site
import sys
from pathlib import Path
from typing import Any, Iterator

import pytest

from ._program import Invocation, complaint

LIMITS = "memory", "pids", "cpus", "timeout", "open-files", "file-size", "disk"

# The other options that the ini file may set, and the only value that it may give each, if any.
TIGHTENING = {"hide": None, "deny-syscall": None, "tmp-exec": "no", "home": "ro", "net": "none",
              "git": "ro"}

# The units in which `hutch explain` writes limits.
UNITS = {"": 1, "K": 2 ** 10, "M": 2 ** 20, "G": 2 ** 30, "T": 2 ** 40,
         "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}

CONFIG_NAMES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml",
                "tox.ini", "setup.cfg")


def typed_options(config: pytest.Config) -> argparse.Namespace:
    """pytest's own view of the command line has the ini file's addopts mixed in."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--hutch-option", action="append", default=[])
    parser.add_argument("--junitxml", "--junit-xml")
    words = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *config.invocation_params.args]
    typed = parser.parse_known_args([os.fspath(word) for word in words])[0]
    if set(config.known_args_namespace.hutch_option) - set(typed.hutch_option):
        raise pytest.UsageError("hutch: --hutch-option counts only on the command line or in "
                                "PYTEST_ADDOPTS; the ini file has hutch_options")
    return typed


def ini_flags(config: pytest.Config) -> Iterator[str]:
    for line in config.getini("hutch_options"):
        name, _, value = (part.strip() for part in line.partition("="))
        if name not in LIMITS and TIGHTENING.get(name, "") not in (None, value or None):
            allowed = [*LIMITS, *(f"{key} = {only}" if only else key
                                  for key, only in TIGHTENING.items())]
            raise pytest.UsageError(
                f"hutch: the ini file cannot set {line!r}, only {', '.join(allowed)}; "
                "use --hutch-option on the command line")
        yield f"--{name}={value}"


def explain(flags: list[str]) -> Any:
    answer = Invocation(["explain", "--json", *flags]).run()
    if answer.exit_code != 0:
        said = answer.json() if answer.stdout else {}
        raise pytest.UsageError("hutch: " + (said.get("error") or said.get("message")
                                             or complaint(answer.exit_code, answer.stderr)))
    return answer.json()


def amount(limit: str) -> float:
    match = re.fullmatch(r"([0-9.]+)([a-zA-Z]*)", limit)
    if match:
        return float(match[1]) * UNITS[match[2]]
    return sys.float_info.max if limit == "auto" else float("inf")


def check_tighter(plan: Any, baseline: Any) -> None:
    for limit, most in zip(plan["limits"], baseline["limits"]):
        if amount(limit["value"]) > amount(most["value"]):
            raise pytest.UsageError(
                f"hutch: the ini file cannot raise {limit['name']} above {most['value']}; "
                f"use --hutch-option {limit['name']}={limit['value']} on the command line")


def config_files(config: pytest.Config) -> set[Path]:
    """The ini file, and those beside it that a later run might read in its place."""
    folder = config.inipath.parent if config.inipath else config.invocation_params.dir
    files = {folder / name for name in CONFIG_NAMES} | {config.inipath or folder / "pytest.ini"}
    return {file for file in files if os.path.lexists(file)}


def python_folders() -> Iterator[Path]:
    """This Python's own files. sys.path will not do, since the ini file can add to it."""
    prefix, base = Path(sys.prefix), Path(sys.base_prefix)
    if prefix != base:
        holds_project = Path.cwd().is_relative_to(prefix.resolve())
        parts = ["bin", "lib", "pyvenv.cfg"] if holds_project else ["."]
        yield from (prefix / part for part in parts)
    if not base.is_relative_to("/usr"):
        yield from (base / "bin", base / "lib")
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())


def path_flag(name: str, path: Path) -> str:
    if re.search(":[/~]", str(path)):
        raise pytest.UsageError(f"hutch: {str(path)!r} would be read as PATH:DEST; rename it")
    return f"--{name}={path}"


def report_flags(report: str | None, workspace: str | None) -> list[str]:
    """The caller may ask for the report anywhere. Outside the workspace that one file is shown."""
    if not report:
        return []
    path = Path(os.path.abspath(os.path.expanduser(os.path.expandvars(report))))
    # A link in the workspace may have been planted, so a path that passes through it gets nothing.
    steps = [step.resolve() for step in (path, *path.parents)]
    if workspace and any(step.is_relative_to(workspace) for step in steps):
        return []
    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("a").close()  # A folder fails here, and is not shown whole.
    return [path_flag("rw", path)]


def choose_flags(config: pytest.Config) -> tuple[list[str], Any]:
    """Gives the flags, and what `hutch explain` says of them."""
    typed = typed_options(config)
    callers = [f"--{option}" for option in typed.hutch_option]
    inis = list(ini_flags(config))
    plan = explain(["--profile=pytest", *inis, *callers])
    if inis:
        check_tighter(plan, explain(["--profile=pytest", *callers]))

    workspace = plan["workspace"]
    guarded = [file for file in sorted(config_files(config)) if file == config.inipath
               or (workspace and file.is_relative_to(workspace) and not file.is_symlink())]
    guarded += [folder for folder in python_folders() if folder.exists()]
    return ["--profile=pytest", *inis, *(path_flag("ro", path) for path in guarded),
            *report_flags(typed.junitxml, workspace), *callers], plan
