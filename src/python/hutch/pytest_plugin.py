"""`pytest --hutch`: starts the same run again inside a sandbox, before any conftest.py loads."""

from __future__ import annotations

import os
from typing import Iterator

import pytest

# What the run outside tells the one inside.
PROGRESS_FILE = "HUTCH_PYTEST_PROGRESS"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hutch", "running in a sandbox")
    group.addoption("--hutch", action="store_true", help="run in a hutch sandbox")
    group.addoption("--hutch-option", action="append", default=[], metavar="NAME=VALUE",
                    help="an option of hutch run, such as memory=8G; implies --hutch")
    parser.addini("hutch", "run in a hutch sandbox", type="bool", default=False)
    parser.addini("hutch_options", "lines of NAME = VALUE that tighten the sandbox",
                  type="linelist")


class Inside:
    """Keeps the names of the running tests where a kill cannot lose them."""

    def __init__(self) -> None:
        # Taken out, since xdist's workers and the tests' own runs of pytest are not this run.
        path = os.environ.pop(PROGRESS_FILE, None)
        self.file = os.open(path, os.O_WRONLY) if path else None
        self.running: list[str] = []

    def record(self, names: list[str]) -> None:
        if self.file is not None:
            os.pwrite(self.file, "\n".join(names).encode(errors="replace") + b"\0", 0)

    def pytest_report_header(self) -> list[str]:
        return ["already inside a hutch sandbox, whose options apply"] if self.file is None else []

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self.record([f"the collection of {collector.nodeid}"] if collector.nodeid else [])

    def pytest_collection_finish(self) -> None:
        self.record([])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.running.append(nodeid)
        self.record(self.running)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.running = [name for name in self.running if name != nodeid]
        self.record(self.running)


def is_inside() -> bool:
    """A stray variable alone must not switch the sandbox off."""
    return os.environ.get("HUTCH") == "1" and os.uname().nodename == "hutch"


def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    given = early_config.known_args_namespace
    if given.hutch or given.hutch_option or early_config.getini("hutch"):
        if not is_inside():
            from ._pytest_outside import run_inside

            raise SystemExit(run_inside(early_config))
        early_config.pluginmanager.register(Inside())
    yield


# As the first wrapper it comes before pytest captures the descriptors and coverage starts.
pytest.hookimpl(hookwrapper=True, tryfirst=True)(pytest_load_initial_conftests)
