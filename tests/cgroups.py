"""Cgroups of a test's own, on cgroup v1, so that it sees no other run's leaves."""

import contextlib
import os
import uuid
from pathlib import Path

import pytest

from harness import wait_until

CONTROLLERS = ("memory", "pids", "cpu")


def own_cgroups():
    """This process's writable v1 cgroups, for the controllers that hutch uses."""
    folders = set()
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        for name in set(names.split(",")) & set(CONTROLLERS):
            folders.add(Path(f"/sys/fs/cgroup/{name}{path}").resolve())
    return [folder for folder in sorted(folders) if os.access(folder, os.W_OK)]


def leaves_of(folders):
    """Unlike rglob, os.walk passes over a cgroup that is removed meanwhile."""
    return {Path(path) for folder in folders for path, _, _ in os.walk(folder)
            if Path(path).name.startswith("hutch-run-")}


def remove(folder):
    try:
        for below, _, _ in os.walk(folder, topdown=False):
            os.rmdir(below)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def private_cgroups():
    """Gives the words that start a command in the new cgroups, and their folders."""
    folders = [parent / f"hutch-test-{uuid.uuid4().hex}" for parent in own_cgroups()]
    if not folders:
        pytest.skip("needs a writable cgroup v1; the guest covers v2")
    try:
        for folder in folders:
            folder.mkdir()
        joins = "".join(f"echo 0 > '{folder}/tasks' && " for folder in folders)
        yield ["sh", "-c", joins + 'exec "$@"', "sh"], folders
    finally:
        for folder in folders:
            wait_until(lambda: remove(folder))
