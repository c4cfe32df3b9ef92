"""Test suites of Python projects, from Debian: each test ends inside as it does outside.

The parts were chosen to be short, and to talk to nothing but their own listeners on loopback.
"""

import importlib.util
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

TORNADO = ["process", "tcpserver", "httpserver", "http1connection", "websocket", "wsgi", "routing"]

CPYTHON = {
    "test_subprocess": ["POSIXProcessTestCase", "ContextManagerTests", "MiscTests"],
    "test_multiprocessing_fork": [
        "WithProcessesTestListenerClient", "WithProcessesTestPicklingConnections",
        "WithProcessesTestSharedCTypes", "WithProcessesTestLock", "WithManagerTestContainers",
        "WithProcessesTestPoolWorkerErrors", "WithProcessesTestSubclassingProcess",
        "TestStartMethod"],
    "test_socket": ["BasicTCPTest", "BasicUDPTest", "BasicSocketPairTest", "TestUnixDomain",
                    "TestLinuxAbstractNamespace", "SendRecvFdsTests", "CreateServerFunctionalTest"],
    "test_socketserver": ["SocketServerTest"],
}
SLOW = ["test_swap_fds", "test_swap_std_fds_with_one_closed", "test_close_fds*", "test_pass_fds",
        "test_unhandled_exception_in_*", "test_rapid_restart"]


def outcomes(report):
    cases = ElementTree.parse(report).iter("testcase")
    found = {(case.get("classname"), case.get("name")): next(
        (part.tag for part in case if part.tag in ("failure", "error", "skipped")), "passed")
        for case in cases if case.get("name")}
    report.unlink()
    return found


def compare(user, command, least, stopped=()):
    """`stopped` names the tests that a wall is right to stop."""
    report = user.project / "report.xml"
    done = user.run("-p", "pytest", *command, timeout=600)
    assert report.exists(), done.stdout + done.stderr
    inside = outcomes(report)
    user.outside(*command, timeout=600)
    outside = outcomes(report)
    differing = {key for key in inside | outside if inside.get(key) != outside.get(key)}
    assert {name.split(".")[-1] for _, name in differing} == set(stopped), done.stdout
    assert Counter(inside.values())["passed"] >= least, done.stdout


def need(module):
    try:
        assert importlib.util.find_spec(module)
    except (AssertionError, ImportError):
        pytest.skip(f"{module} is not installed")


@pytest.mark.slow
def test_tornado(user):
    need("tornado.test")
    compare(user, [sys.executable, "-m", "pytest", "--junitxml=report.xml", "--pyargs",
                   *(f"tornado.test.{name}_test" for name in TORNADO)], least=140)


@pytest.mark.slow
def test_cpython_subprocesses_sockets_and_multiprocessing(user):
    need("test.test_subprocess")
    classes = [f"--match={name}" for names in CPYTHON.values() for name in names]
    slow = [f"--ignore={name}" for name in SLOW]
    # These two try to become another user and expect EPERM. Inside there is none: EINVAL.
    compare(user, [sys.executable, "-m", "test", "--junit-xml", user.project / "report.xml",
                   "--use=network", *classes, *slow, *CPYTHON],
            least=130, stopped=["test_user", "test_group"])
