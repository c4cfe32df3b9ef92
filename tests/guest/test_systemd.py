"""When hutch asks the user's systemd for a scope, and what it does without an answer."""

import json

import pytest

from .callers import CGROUPS, Caller, desktop, login

TRACE = "strace -e trace=connect "
SOCKET = "/systemd/private"


def test_a_login_asks_once_for_each_run(machine):
    assert login(machine).shell(TRACE + "hutch run true").stderr.count(SOCKET) == 1


@pytest.mark.parametrize("place", ["hutch-scope", "desktop", "root", "delegated-service"])
def test_elsewhere_nothing_is_asked(caller):
    done = caller.shell(TRACE + "hutch scope hutch run --limits-by cgroup --cpus 1 true")
    assert "connect(" not in done.stderr


def test_nothing_is_asked_without_a_need(machine):
    done = login(machine).shell(f"""
        {TRACE} hutch run --memory none --pids none true
        {TRACE} hutch run --limits-by watch true
        {TRACE} hutch explain
    """)
    assert "connect(" not in done.stderr
    assert "cgroup2" in done.stdout


def test_a_cleared_environment_still_finds_the_manager(machine):
    login(machine).shell("env -i /usr/bin/hutch run --limits-by cgroup /bin/true")


def test_hutch_scope_lasts_as_long_as_its_program(machine):
    done = login(machine).shell(f"""
        own=$(hutch scope cut -d: -f3 /proc/self/cgroup)
        echo "$own"
        timeout 30 sh -c "while [ -e {CGROUPS}$(dirname "$own") ]; do sleep 0.1; done"
    """)
    assert "/user@1000.service/app.slice/hutch-" in done.stdout
    assert done.stderr == ""


def test_hutch_scope_without_a_manager_says_so_and_goes_on(machine):
    done = login(machine, "nomanager").hutch("scope", "echo", "started")
    assert (done.returncode, done.stdout) == (0, "started\n")
    assert "loginctl enable-linger" in done.stderr


def test_a_stuck_manager_costs_a_bounded_wait(machine):
    done = login(machine).shell("""
        manager=$(systemctl show --value -p MainPID user@1000.service)
        kill -STOP "$manager"
        trap 'kill -CONT "$manager"' EXIT
        timeout 40 hutch run --json --limits-by cgroup true >refused &
        timeout 40 hutch run --json true
        wait
        cat refused >&2
    """)
    assert json.loads(done.stdout)["limits_by"]["memory"] == "watch"
    assert "no scope within 5 seconds" in json.loads(done.stderr)["message"]


@pytest.mark.parametrize("user, options, fix", [
    ("nomanager", [], "loginctl enable-linger"),
    ("nocpu", ["--cpus", "1"], "Delegate=cpu"),
])
def test_limits_by_cgroup_refuses_and_names_the_fix(machine, user, options, fix):
    result = login(machine, user).result("--limits-by", "cgroup", *options, "true")
    assert result["status"] == "setup_failed"
    assert fix in result["message"]


def test_a_desktop_without_cpu_keeps_its_other_limits(machine):
    result = desktop(machine, user="nocpu").result("--cpus", "1", "true")
    assert result["limits_by"] == {"memory": "cgroup2", "pids": "cgroup2", "cpus": "affinity"}


def test_read_only_cgroups_are_named_as_the_cause(machine):
    caller = Caller(machine, "alice", ["ProtectControlGroups=yes"])
    assert "is read-only" in caller.result("--limits-by", "cgroup", "true")["message"]
