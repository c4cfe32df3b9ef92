import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from gvisor import skip_if_native_only, under_runsc
from harness import BUILD, COMPANIONS, UNPRIVILEGED, User
from live import Live

IS_UNDER_RUNSC = os.environ.get("HUTCH_TEST_RUNTIME") == "runsc"


def pytest_configure():
    """A shell starts background jobs with these ignored, and every child would inherit that."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_runtest_setup(item):
    if IS_UNDER_RUNSC:
        skip_if_native_only(item)


def open_folder():
    """pytest's own temporary folders are closed to other users."""
    folder = Path(tempfile.mkdtemp(prefix="hutch-test-")).resolve()
    folder.chmod(0o755)
    return folder


def remove(folder):
    """The programs are for what Python cannot remove: closed folders, and very deep trees."""
    with contextlib.suppress(OSError, RecursionError):
        return shutil.rmtree(folder)
    subprocess.run(["chmod", "-R", "u+rwX", folder], stderr=subprocess.DEVNULL)
    subprocess.run(["rm", "-rf", folder], check=True)


@pytest.fixture(scope="session")
def programs():
    """A folder that every user can read, with copies of the programs under test."""
    folder = open_folder()
    for name in "hutch", "hutch-bwrap", *COMPANIONS:
        shutil.copy(BUILD / name, folder)
    (folder / "hutch-sh").symlink_to("hutch")
    yield folder
    remove(folder)


def make_user(kind, programs):
    if kind == "root" and os.getuid() != 0:
        pytest.skip("runs hutch as root, and the tests were not started as root")
    base = open_folder()
    user = User(0 if kind == "root" else os.getuid() or UNPRIVILEGED, base, programs)
    yield under_runsc(user) if IS_UNDER_RUNSC else user
    remove(base)


@pytest.fixture(params=["unprivileged", "root"])
def anyone(request, programs):
    """For walls: the test runs as an unprivileged user, and again as root."""
    yield from make_user(request.param, programs)


@pytest.fixture
def user(programs):
    """An unprivileged user."""
    yield from make_user("unprivileged", programs)


@pytest.fixture
def root(programs):
    yield from make_user("root", programs)


@pytest.fixture
def live(request):
    """Live sandboxes of the test's `anyone` or `root`, or else of its `user`."""
    who = next((name for name in ("anyone", "root") if name in request.fixturenames), "user")
    sandboxes = Live(request.getfixturevalue(who))
    yield sandboxes
    sandboxes.close()
