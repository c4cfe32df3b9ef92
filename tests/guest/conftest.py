import pytest

from harness import BUILD

from .callers import CALLERS
from .machine import Machine


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under pytest-xdist with --dist loadgroup, one worker boots the guest and runs them all.

    They come first, since that takes longer than any other piece of work.
    """
    for item in items:
        if "machine" in item.fixturenames:
            item.add_marker(pytest.mark.guest)
            item.add_marker(pytest.mark.xdist_group("guest"))
    items.sort(key=lambda item: "machine" not in item.fixturenames)


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """One guest for all the tests, with the program under test installed."""
    with Machine(tmp_path_factory.mktemp("guest")) as machine:
        machine.install(BUILD / "hutch", "/usr/bin/hutch")
        machine.sh("systemctl start user@1000.service user@1001.service")
        yield machine


@pytest.fixture(params=CALLERS)
def place(request):
    return request.param


@pytest.fixture
def caller(machine, place):
    return CALLERS[place](machine)
