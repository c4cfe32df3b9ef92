"""Under load nothing leaks. Out of namespaces, hutch waits and then says so."""

import json
import os
import shutil
from pathlib import Path

import pytest

from cgroups import leaves_of, private_cgroups

# STRESS_RUNS=10000 is the full trial, which takes a minute or two.
RUNS = int(os.environ.get("STRESS_RUNS", 1500))


def stress(user, runs, prefix=()):
    driver = shutil.copy(Path(__file__).parent / "fixtures/stress.py", user.base)
    temporary = user.write(user.base / "tmp/.keep").parent
    user.outside(*prefix, user.binary, "run", "true", check=True)  # which fills hutch's store
    files = set(user.base.rglob("*"))
    done = user.outside(*prefix, "nice", "python3", "-I", driver, user.binary, str(runs),
                        env={"TMPDIR": temporary}, timeout=900, check=True)
    report = json.loads(done.stdout)
    print(report)
    assert (report["runs"], report["faults"], report["survivors"]) == (runs, [], [])
    assert set(user.base.rglob("*")) == files
    assert str(user.base) not in Path("/proc/self/mountinfo").read_text()


def calls_of_a_run(user, prefix):
    """The supervisor's calls on directories and locks, which is what a history would add to."""
    done = user.outside(*prefix, "strace", "-e", "trace=getdents64,flock,unlinkat,mkdirat",
                        "-e", "signal=none", "-e", "status=successful", user.binary, "run", "true",
                        check=True)
    return [line.split("(")[0] for line in done.stderr.splitlines()]


@pytest.mark.slow
def test_runs_in_cgroups_leave_nothing(root):
    with private_cgroups() as (enter, folders):
        root.outside(*enter, root.binary, "run", "true", check=True)
        before = calls_of_a_run(root, enter)
        stress(root, RUNS, enter)
        root.outside(*enter, root.binary, "run", "true", check=True)
        assert leaves_of(folders) == set()
        assert calls_of_a_run(root, enter) == before


@pytest.mark.slow
def test_runs_without_a_cgroup_leave_nothing(user):
    stress(user, RUNS)


def with_few_namespaces(user, kind, most, text):
    """The sysctl belongs to a user namespace that the test has made."""
    return user.outside("unshare", "--user", "--map-root-user", "bash", "-c",
                        f"echo {most} > /proc/sys/user/max_{kind}_namespaces && {text}",
                        env={"HUTCH_BIN": user.binary})


def test_running_out_of_namespaces_is_named(user):
    for kind in "user", "net", "pid":
        done = with_few_namespaces(user, kind, 1, """
            coproc $HUTCH_BIN run -c 'echo; cat'
            read -r <&"${COPROC[0]}" && $HUTCH_BIN run touch ran || exit
        """.strip())
        assert done.returncode == 125
        assert f"run out of {kind} namespaces" in done.stderr
        assert f"sysctl -w user.max_{kind}_namespaces=" in done.stderr
        assert len(done.stderr.splitlines()) == 1
        assert not (user.project / "ran").exists()


def test_a_run_waits_for_a_namespace_to_come_free(user):
    # The kernel frees a namespace a while after its last process is gone.
    for kind in "user", "net":
        done = with_few_namespaces(user, kind, 2,
                                   "for i in {1..8}; do $HUTCH_BIN run true || exit; done")
        assert (done.returncode, done.stderr) == (0, "")
