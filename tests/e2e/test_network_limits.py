"""The hosts on record, at their limit and just past it. Every server is the test's own."""

import json

import pytest

from harness import wait_until
from mcp_client import Client
from network_world import resident

NOTE = "The command tried more hosts than are recorded."
HOSTS = [f"h{number}.a.test" for number in range(1, 1026)]
RULES = {"reached": "--allow-host=*.a.test", "refused": "--allow-host=b.test"}

pytestmark = pytest.mark.parametrize("excess", [0, 1])


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        inhabitant.world.site(*HOSTS)
        yield inhabitant


def visit(first, last):
    return f"curl -s 'http://h[{first}-{last}].a.test/' >/dev/null"


def assert_recorded(log, kind, excess):
    line = json.loads(log.read_text())
    assert line["hosts"][kind] == [f"{host}:80" for host in HOSTS[:1024]]
    assert line["result"]["notes"].count(NOTE) == excess


@pytest.mark.parametrize("kind", [pytest.param("reached", marks=pytest.mark.slow), "refused"])
def test_hosts_on_record(me, kind, excess):
    """A host that is on record already takes no room."""
    script = f"{visit(1, 1024 + excess)}; {visit(1, 1)}"
    me.run("--log", log := me.home / "log", RULES[kind], "-c", script, check=True)
    assert_recorded(log, kind, excess)


def test_hosts_of_a_job_that_is_looked_at_meanwhile(me, excess):
    """Each look moves the proxy's record to the job's, so the first never fills up."""
    with Client(me, "--log", log := me.home / "log", RULES["refused"]) as client:
        client.shell(f"{visit(1, 500)}; touch half; until [ -e go ]; do sleep 0.02; done; "
                     f"{visit(500, 1024 + excess)}", background=True)
        wait_until((me.project / "half").exists)
        client.call("job", job=1)
        me.write("go")
        client.call("job", job=1, wait=50)
    assert_recorded(log, "refused", excess)
