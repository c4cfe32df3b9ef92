"""A leaf never allows more than the cgroup of hutch's caller."""

import pytest

from . import probes
from .callers import Caller, desktop
from .probes import HOLD

LIMITS = ["MemoryMax=200M", "MemoryHigh=190M", "TasksMax=40", "CPUQuota=70%"]
CONFINED = {
    "desktop": lambda machine, *limits: desktop(machine, *limits),
    "root": lambda machine, *limits: Caller(machine, "root", limits),
    "service": lambda machine, *limits: Caller(machine, "alice", limits),
    "hutch-scope": lambda machine, *limits: Caller(machine, "alice", limits, ["hutch", "scope"]),
}

# The tightest value of each file from the leaf upward.
TIGHTEST = """
for file in memory.max memory.high pids.max cpu.max; do
    for ((dir = 0; dir < 8; dir++)); do
        cut -d' ' -f1 "$leaf/$file" 2>/dev/null || true
        leaf=$leaf/..
    done | grep -v max | sort -n | head -1
done
"""


@pytest.mark.parametrize("where", CONFINED)
def test_asking_for_more_gets_the_callers_limits(machine, where):
    shown = CONFINED[where](machine, *LIMITS).shell(
        HOLD + "hold --memory 1G --pids none --cpus 2" + TIGHTEST + "release")
    assert shown.stdout.split() == [str(200 << 20), str(190 << 20), "40", "70000"]


@pytest.mark.parametrize("where", ["desktop", "service"])
def test_the_callers_memory_limit_stops_a_command(machine, where):
    result = CONFINED[where](machine, "MemoryMax=80M").python(probes.ALLOCATE, "--memory", "1G")
    assert result["status"] == "out_of_memory"
    assert "the cgroup that hutch was started in" in result["message"]
    assert [each["allow_with"] for each in result["blocked"]] == [None]


def test_the_limit_of_a_slice_that_is_left_counts_too(machine):
    machine.sh("systemctl set-property --runtime small.slice TasksMax=20")
    result = Caller(machine, "alice", ["Slice=small.slice"]).python(probes.COUNT_FORKS)
    assert result["limits_by"]["pids"] == "cgroup2"
    assert 10 < int(result["stdout"]) < 20


@pytest.mark.parametrize("user, limit, named", [
    ("root", "AllowedCPUs=0", "cpuset.cpus"),
    ("alice", "IOReadBandwidthMax=/dev/nvme0n1 500M", "io.max"),
    ("nocpu", "CPUQuota=90%", "cpu limit"),
])
def test_a_limit_that_cannot_be_repeated_is_not_left(machine, user, limit, named):
    caller = Caller(machine, user, [limit])
    assert caller.result("true")["limits_by"]["memory"] == "watch"
    assert named in caller.result("--limits-by", "cgroup", "true")["message"]
