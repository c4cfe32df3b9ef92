"""`hutch doctor` on hosts that work, and on those that cannot."""

import pytest

from .callers import Caller, login

WEAKER = {"no-cpu-delegation": {"cpus"}, "no-user-manager": {"memory", "cpus"}}

# The Landlock of these kernels is too old to guard Unix sockets.
BEYOND_THE_KERNEL = {"sockets", "abstract-sockets"}


def examine(caller):
    report, code = caller.json("doctor")
    assert report["ok"] == (code == 0)
    return report["ok"], {check["name"]: check for check in report["checks"]}


@pytest.mark.parametrize("place", ["login", "desktop", "hutch-scope", "root", *WEAKER])
def test_a_working_host(caller, place):
    ok, checks = examine(caller)
    details = "\n".join(" ".join(map(str, check.values())) for check in checks.values())
    assert ok, details
    short = {name for name in checks if checks[name]["state"] != "holds"} - BEYOND_THE_KERNEL
    assert short == WEAKER.get(place, set()), details
    assert all(checks[name]["state"] == "weaker" and checks[name]["fix"] for name in short)


def assert_diagnosed(caller, fix):
    ok, checks = examine(caller)
    assert not ok
    assert any(fix in (check["fix"] or "") for check in checks.values()), checks
    done = caller.hutch("run", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert fix in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"])
def test_user_namespaces_off(machine, name):
    before = machine.sh(f"sysctl -n {name}; sysctl -q {name}=0").strip()
    try:
        assert_diagnosed(login(machine), name)
    finally:
        machine.sh(f"sysctl -q {name}={before}")


def test_a_filter_like_dockers(machine):
    caller = login(machine).through("/usr/local/bin/filtered", "docker")
    assert_diagnosed(caller, "seccomp=unconfined")


def test_a_masked_proc(machine):
    # systemd's own BindPaths= leaves a whole /proc beneath the root, which satisfies the kernel.
    mask = ("mount --bind /dev/null /proc/keys && cd /home/alice/work && export HOME=/home/alice"
            " && exec setpriv --reuid alice --regid alice --clear-groups bash -e /run/script")
    caller = Caller(machine, "root", [], ["unshare", "-m", "sh", "-c", mask])
    assert_diagnosed(caller, "systempaths=unconfined")
