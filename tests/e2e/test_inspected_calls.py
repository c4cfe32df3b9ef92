"""The system calls that the supervisor looks at before it answers them."""

import os
import subprocess

import pytest

from probes import inside, outside, python

MIB = 1 << 20


def test_reserving_space_obeys_the_file_size(anyone):
    def reserve(*options):
        result = anyone.result(*options, "-c", "rm -f f; touch f; fallocate -n -l 20M f")
        return result, (anyone.project / "f").stat().st_blocks * 512

    result, taken = reserve("--file-size", "1M", "--allow-syscall", "fallocate")
    assert "File too large" in result["stderr"] and taken == 0
    assert result["blocked"] == [
        {"wall": "disk", "detail": "limit 1M", "allow_with": "--file-size 20M"}]
    result, taken = reserve(*result["blocked"][0]["allow_with"].split())
    assert result["exit_code"] == 0 and taken >= 20 * MIB


@pytest.mark.parametrize("number", [0x40305828, 0x4030582a, 0x40305839])
def test_no_ioctl_reserves_space(user, number):
    code = f"""
import struct
print(attempt(fcntl.ioctl, open("f", "w"), {number}, struct.pack("hhqq24x", 0, 0, 0, 1 << 20)))"""
    assert inside(user, code) == "ENOTTY"
    assert outside(user, code) in ("ok", "ENOTSUP")


@pytest.mark.parametrize("name", ["fallocate", "fchown"])
def test_an_inspected_call_can_be_denied(user, name):
    code = f"print(call(*{dict(fallocate=(285, 47), fchown=(93, 55))[name]}, 999, 61000, -1, 1))"
    assert inside(user, code.replace("61000", str(user.uid))) != "EPERM"
    assert inside(user, code, "--deny-syscall", name) == "EPERM"


MAP = """
import mmap
file = open("program", "{mode}")
print(attempt(lambda: mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)))
"""


@pytest.mark.parametrize("bits", [0o4755, 0o2755])
def test_root_cannot_map_a_setuid_file_for_writing(root, bits):
    root.write("program", "text", mode=bits)
    result = root.result(*python(MAP.format(mode="r+b")))
    assert result["stdout"] == "EPERM\n"
    assert "privileged program" in result["blocked"][0]["detail"]
    assert outside(root, MAP.format(mode="r+b")) == "ok"
    assert inside(root, MAP.format(mode="rb")) == "ok"
    root.write("program", "text", mode=0o755)
    assert inside(root, MAP.format(mode="r+b")) == "ok"


def test_root_cannot_map_a_file_with_capabilities_for_writing(root):
    net_raw = bytes.fromhex("01000002" "00200000" + "00" * 12)
    os.setxattr(root.write("program", "text", mode=0o755), "security.capability", net_raw)
    assert inside(root, MAP.format(mode="r+b")) == "EPERM"


BY_MASK = "--limits-by", "watch", "--cpus"


def test_a_thread_can_be_bound_within_the_sandboxs_cpus(user):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cpus")
    code = """
import threading
first, second = sorted(os.sched_getaffinity(0))
thread = threading.Thread(target=time.sleep, args=[9], daemon=True)
thread.start()
os.sched_setaffinity(thread.native_id, [second])
os.sched_setaffinity(os.getpid(), [first])
print(os.sched_getaffinity(thread.native_id) == {second}, os.sched_getaffinity(0) == {first})
os.sched_setaffinity(0, range(1024))
print(os.sched_getaffinity(0) == {first, second})
"""
    assert inside(user, code, *BY_MASK, "2").split() == ["True"] * 3


def test_a_cpu_that_the_sandbox_lacks_is_named(user):
    code = "print(attempt(os.sched_setaffinity, 0, set(range(1024)) - os.sched_getaffinity(0)))"
    result = user.result(*BY_MASK, "1", *python(code))
    assert result["stdout"] == "EINVAL\n"
    assert [each["allow_with"] for each in result["blocked"]] == ["--cpus none"]


@pytest.mark.parametrize("binding", ["false", "true"])
def test_openmp_runs_under_a_cpu_limit(user, binding):
    user.write("sum.c", """
        #include <stdio.h>
        int main(void) {
            long sum = 0;
        #pragma omp parallel for reduction(+ : sum) num_threads(4)
            for (int i = 0; i < 1000; i++) sum += i;
            printf("%ld\\n", sum);
        }""")
    user.outside(user.need("clang"), "-fopenmp", "sum.c", check=True)
    result = user.result("-p", "agent", "--limits-by", "watch", "-e", f"OMP_PROC_BIND={binding}",
                         "./a.out")
    assert (result["stdout"], result["stderr"], result["blocked"]) == ("499500\n", "", [])


def test_giving_a_file_away_fails_as_it_does_outside(user):
    user.write("f")
    code = """print(attempt(os.chown, "f", 1234, -1), attempt(os.lchown, "f", -1, 1234),
        attempt(os.fchown, os.open("f", os.O_RDONLY), 0, 0),
        attempt(lambda: os.chown("f", 1234, 1234, dir_fd=os.open(".", os.O_RDONLY))),
        attempt(os.chown, "f", os.getuid(), os.getgid()), attempt(os.chown, "g", -1, -1))"""
    result = user.result(*python(code))
    assert result["stdout"].strip() == outside(user, code) == "EPERM EPERM EPERM EPERM ok ENOENT"
    assert (result["notes"], result["blocked"]) == ([], [])


def test_root_is_told_why_it_cannot_give_a_file_away(root):
    done = root.run("-c", "touch f; chown 1234 f")
    assert "not permitted" in done.stderr and "not given to another user" in done.stderr


@pytest.mark.parametrize("command", ["sed -i s/a/b/ f", "chgrp 1234 f"])
def test_a_group_that_is_lost_is_noted(root, user, command):
    os.chown(user.write("f", "a"), -1, 1234)
    options = {**user.options(capture_output=True, text=True), "extra_groups": [1234]}
    done = subprocess.run([user.binary, "run", "-c", command], **options)
    assert "one of your other groups" in done.stderr
