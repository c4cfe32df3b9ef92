"""hutch doctor, on this machine and on broken hosts that the tests build in namespaces."""

import json
import os
import re

import pytest

from cgroups import private_cgroups
from harness import REPOSITORY

WALLS = ["files", "secrets", "environment", "processes", "network", "privileges", "syscalls",
         "deadline"]
NESTED = ["unshare", "--user", "--map-root-user", "--mount"]


def doctor(user, *prefix, **more):
    done = user.outside(*prefix, user.binary, "doctor", "--json", **more)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    assert all(check.keys() == {"name", "state", "detail", "fix"} for check in report["checks"])
    return report["ok"], {check["name"]: check for check in report["checks"]}


def after(text):
    return [*NESTED, "sh", "-c", text + ' && exec "$@"', "sh"]


def test_every_wall_holds_here(anyone):
    temporary = anyone.write(anyone.base / "tmp/.keep").parent
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("a limit on cpus can be proven only where there are two")
    ok, checks = doctor(anyone, env={"TMPDIR": temporary}, cwd=anyone.home)
    assert ok, checks
    assert {name: checks[name]["state"] for name in WALLS} == dict.fromkeys(WALLS, "holds")
    assert [path.name for path in temporary.iterdir()] == [".keep"]

    for limit, by in anyone.result("--cpus", "1", "true")["limits_by"].items():
        check = checks[limit]
        if by == "affinity" or (limit, by) == ("memory", "watch"):
            assert check["state"] == "weaker"
        assert f"({by})" in check["detail"]

    manual = (REPOSITORY / "man/hutch-doctor.1").read_text()
    assert all(re.search(rf"^\.It Sy .*\b{name}\b", manual, re.M) for name in checks)


def test_the_control_for_cpus_gets_through_on_a_crowded_cpu(user):
    crowd = "for _ in {1..12}; do while [ -e /proc/$$ ]; do :; done & done"
    user.outside("taskset", "-c", str(min(os.sched_getaffinity(0))), "bash", "-c",
                 f"{crowd}; trap 'kill $(jobs -p)' EXIT; {user.binary} probe spin", check=True)


def test_the_text_has_a_line_for_each_check(user):
    lines = user.hutch("doctor", check=True).stdout.splitlines()
    states = [line.split()[:2] for line in lines if not line.startswith("    fix: ")]
    assert all(state in ("holds", "weaker") for state, _ in states)
    assert set(WALLS) < {name for _, name in states}


def test_a_wall_that_a_profile_lifts_is_missing(user):
    user.write(user.home / ".config/hutch/default.conf",
               "net = host\nenv = HUTCH_DOCTOR_DECOY\nallow-syscall = unshare\n")
    ok, checks = doctor(user)
    assert not ok
    missing = {name for name, check in checks.items() if check["state"] == "missing"}
    assert missing == {"network", "environment", "syscalls"}


def test_a_default_that_needs_a_workspace_is_no_missing_wall(user):
    user.write(user.home / ".config/hutch/default.conf",
               "home = keep\ncache = keep\ndraft = work\nchdir = src\nimage = a\nuser = 0\n")
    ok, checks = doctor(user)
    assert ok, checks


@pytest.mark.parametrize("breakage, cause, fix", [
    ("echo 0 > /proc/sys/user/max_user_namespaces",
     "user namespaces are switched off", "sysctl -w user.max_user_namespaces="),
    ("echo 0 > /proc/sys/user/max_net_namespaces",
     "net namespaces are switched off", "sysctl -w user.max_net_namespaces="),
    ("mount --bind /dev/null /proc/keys", "/proc are masked", "systempaths=unconfined"),
])
def test_doctor_and_run_agree_on_a_broken_host(user, breakage, cause, fix):
    ok, checks = doctor(user, *after(breakage))
    check = checks["user-namespaces"]
    assert not ok and check["state"] == checks["sandbox"]["state"] == "missing"
    assert cause in check["detail"] and fix in check["fix"]

    done = user.outside(*after(breakage), user.binary, "run", "true")
    assert done.returncode == 125 and len(done.stderr.splitlines()) == 1
    assert check["detail"] in done.stderr and check["fix"] in done.stderr
    user.outside(*after("true"), user.binary, "run", "true", check=True)


def test_hutch_within_hutch_is_named(user):
    done = user.run("--ro", user.binary, user.binary, "run", "true")
    assert done.returncode == 125
    assert "a hutch sandbox already" in done.stderr


def test_a_filter_like_dockers_is_named(user):
    done = user.run("--ro", user.binary, "env", "-u", "HUTCH", user.binary, "doctor")
    assert done.returncode == 1
    assert "--security-opt seccomp=unconfined" in done.stdout


def test_an_old_kernel_is_named(user):
    _, checks = doctor(user, "setarch", "--uname-2.6")
    assert checks["kernel"]["state"] == "weaker" and "5.15" in checks["kernel"]["detail"]


def test_an_unrelated_failure_gets_no_diagnosis(user):
    done = user.run("--ro", "/no/such/path", "true")
    assert done.returncode == 125 and "mend" not in done.stderr


def test_the_fix_for_cgroup_v1_works(user, root):
    become = ["setpriv", f"--reuid={user.uid}", f"--regid={user.gid}", "--clear-groups"]
    place = {"cwd": user.project, "env": user.env}
    with private_cgroups() as (enter, folders):
        _, checks = doctor(root, *enter, *become, **place)
        fix = checks["memory"]["fix"]
        assert any(str(folder) in fix for folder in folders)

        mended = ["sh", "-c", f'{{ {fix.replace("sudo ", "")}; }} >&2 && exec "$@"', "sh"]
        _, checks = doctor(root, *enter, *mended, *become, **place)
        assert checks["memory"]["state"] == "holds" and "cgroup1" in checks["memory"]["detail"]
        assert "rlimit" in checks["pids"]["detail"]


def test_an_interrupted_doctor_tidies_up_and_blames_nothing(user):
    temporary = user.write(user.base / "tmp/.keep").parent
    # The signal comes as the first listener is made, which is after the folder of decoys.
    done = user.outside("strace", "-o", "/dev/null", "-e", "inject=listen:signal=TERM:when=1",
                        user.binary, "doctor", env={"TMPDIR": temporary})
    assert (done.returncode, done.stdout) == (143, "")
    assert [path.name for path in temporary.iterdir()] == [".keep"]


def test_bad_usage(user):
    done = user.hutch("doctor", "now")
    assert (done.returncode, done.stdout) == (125, "")
    assert json.loads(user.hutch("doctor", "--json", "--frob").stdout)["ok"] is False
