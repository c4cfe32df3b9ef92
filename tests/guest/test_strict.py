"""The six promises of `-p strict`, and the cpu share, wherever hutch is started."""

import pytest

from . import probes
from .callers import CALLERS, leaves, login

STRICT = ["-p", "strict", "--timeout", "3m"]
LIMITS_BY = {
    "no-cpu-delegation": {"memory": "cgroup2", "pids": "cgroup2", "cpus": "affinity"},
    "no-user-manager": {"memory": "watch", "pids": "rlimit", "cpus": "affinity"},
}
ALL_BY_CGROUP = {"memory": "cgroup2", "pids": "cgroup2", "cpus": "cgroup2"}

ATTEMPTS = """
import errno, os, socket
def attempt(action, *arguments):
    try:
        action(*arguments)
        return "works"
    except OSError as error:
        return errno.errorcode[error.errno]
assert socket.if_nameindex() == [(1, "lo")]
print(attempt(socket.create_connection, ("192.0.2.1", 8080)))
for folder in os.environ["HOME"], "/usr", "/", ".":
    print(attempt(open, folder + "/probe", "w"))
print(attempt(os.setuid, os.getuid()), attempt(os.setuid, 0))
"""


def walls(result):
    return [each["wall"] for each in result["blocked"]]


@pytest.fixture(scope="module")
def server(machine):
    """Listens on an address of the guest's own, which only --net host leads to."""
    machine.sh("ip address add 192.0.2.1/32 dev lo; systemd-run --unit server "
               "--socket-property ListenStream=192.0.2.1:8080 sleep infinity")
    connect = "import socket; socket.create_connection(('192.0.2.1', 8080))"
    assert login(machine).python(connect, "--net", "host")["exit_code"] == 0
    yield
    machine.sh("systemctl stop server.socket server; ip address del 192.0.2.1/32 dev lo")


def test_network_files_and_identity(server, caller, place):
    result = caller.python(ATTEMPTS, *STRICT)
    *outcomes, becoming_root = result["stdout"].split()
    assert outcomes == ["ENETUNREACH", "EROFS", "EROFS", "EROFS", "works", "works"], result
    assert becoming_root in ("EPERM", "EINVAL")
    assert result["limits_by"] == LIMITS_BY.get(place, ALL_BY_CGROUP)


def test_900m_is_out_of_memory(machine, caller):
    result = caller.python(probes.ALLOCATE, *STRICT)
    assert (result["status"], result["exit_code"]) == ("out_of_memory", 137)
    assert walls(result) == ["memory"]
    assert result["usage"]["peak_memory_bytes"] > 240 << 20
    assert leaves(machine) == []


def test_forks_stop_after_31(machine, caller):
    result = caller.python(probes.COUNT_FORKS, *STRICT)
    assert result["stdout"] == "31\n"
    assert walls(result) == ["pids"] or result["limits_by"]["pids"] == "rlimit"
    assert leaves(machine) == []


def test_the_probes_finish_without_the_limits(machine):
    lifted = [*STRICT, "--memory", "none", "--pids", "none"]
    result = login(machine).python(probes.ALLOCATE + probes.COUNT_FORKS, *lifted)
    assert (result["status"], result["stdout"]) == ("exited", "99\n")


@pytest.mark.parametrize("place", ["login", "no-user-manager"])
def test_an_endless_loop_times_out(machine, caller):
    result = caller.result("-p", "strict", "--timeout", "4s", "sh", "-c",
                           "echo so far; while :; do :; done")
    assert (result["status"], result["exit_code"], result["stdout"]) == ("timeout", 124, "so far\n")
    assert leaves(machine) == []


def test_the_cpu_share(machine):
    caller = CALLERS["desktop"](machine)
    assert float(caller.python(probes.SPIN)["stdout"]) > 0.6
    assert 0.15 < float(caller.python(probes.SPIN, "--cpus", "0.3")["stdout"]) < 0.4
