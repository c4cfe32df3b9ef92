"""The walls around system calls, and the network's simplest one."""

import platform
import socket

import pytest

from probes import inside, outside, python

# With these arguments each call is harmless, and outside it gives something other than EPERM.
DENIED = {
    "unshare": "call(272, 97, 0)",
    "setns": "call(308, 268, 999, 0)",
    "mount": "call(165, 40, 0, 0, 0, 0, 0)",
    "open_tree": "call(428, 428, 999, 0, 0xffff0000)",
    "keyctl": "call(250, 219, 9999)",
    "add_key": "call(248, 217, 0, 0, 0, 0, 0)",
    "userfaultfd": "call(323, 282, 1)",
    "perf_event_open": "call(298, 241, 0, 0, 0, 0, 0xffff)",
}


@pytest.mark.parametrize("name", DENIED)
def test_a_denied_call_fails_and_is_named(anyone, name):
    code = f"print({DENIED[name]})"
    result = anyone.result(*python(code))
    assert result["stdout"] == "EPERM\n"
    assert result["blocked"] == [
        {"wall": "syscall", "detail": name, "allow_with": f"--allow-syscall {name}"}]
    assert inside(anyone, code, "--allow-syscall", name) != "EPERM"


def test_modules_and_bpf_are_denied(anyone):
    result = anyone.result(*python("call(321, 280, 9999, 0, 0), call(313, 273, 999, 0, 0)"))
    assert [entry["detail"] for entry in result["blocked"]] == ["bpf", "finit_module"]


def test_clone_makes_no_namespace(anyone):
    # CLONE_NEWUSER with CLONE_FS is invalid, so no process is made either way.
    code = "print(call(56, 220, 0x10000200, 0, 0, 0, 0), call(435, 435, 0, 0))"
    assert outside(anyone, code) == "EINVAL EINVAL"
    assert inside(anyone, code) == "EPERM ENOSYS"


def test_unlisted_calls_and_io_uring_look_absent(anyone):
    code = "print(call(303, 264, 999, 0, 0, 0, 0), call(425, 425, 0, 0))"
    assert "ENOSYS" not in outside(anyone, code).split()[0]
    result = anyone.result(*python(code))
    assert (result["stdout"], result["blocked"]) == ("ENOSYS ENOSYS\n", [])
    assert anyone.result(*python(code + "; sys.exit(1)"))["blocked"] == []
    failed = anyone.result("--why", *python(code + "; sys.exit(1)"))
    assert [entry["detail"] for entry in failed["blocked"]] == ["io_uring_setup"]


@pytest.mark.parametrize("family, kind, protocol, allowed", [
    ("AF_UNIX", "SOCK_SEQPACKET", 0, True),
    ("AF_INET", "SOCK_STREAM", 0, True),
    ("AF_NETLINK", "SOCK_RAW", 0, True),
    ("AF_NETLINK", "SOCK_RAW", 15, False),
    ("AF_VSOCK", "SOCK_STREAM", 0, False),
    ("AF_ALG", "SOCK_SEQPACKET", 0, False),
    ("AF_VSOCK + (1 << 32)", "SOCK_STREAM", 0, False),
    ("AF_APPLETALK", "SOCK_DGRAM", 0, False),
])
def test_socket_families(user, family, kind, protocol, allowed):
    code = f"print(call(41, 198, socket.{family}, socket.{kind}, {protocol}))"
    assert outside(user, code) != "EPERM"
    assert inside(user, code) == ("ok" if allowed else "EPERM")


@pytest.mark.parametrize("request_number", [0x5412, 0x541C, 0x5412 | 1 << 32])
def test_no_typing_into_a_terminal(anyone, request_number):
    code = f"print(call(16, 29, 0, {request_number}, 0))"  # on /dev/null
    assert outside(anyone, code) == "ENOTTY"
    assert inside(anyone, code) == "EPERM"
    assert inside(anyone, code, "--allow-syscall", "ioctl") == "EPERM"


def test_the_command_gets_no_seccomp_listener(anyone):
    code = "print(call(317, 277, 1, 8, 0))"
    assert (outside(anyone, code), inside(anyone, code)) == ("EFAULT", "EBUSY")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the probe is x86-64 machine code")
def test_another_abi_kills_the_process(anyone):
    x32 = "call(0x40000000 + 39, 0); print('alive')"
    assert outside(anyone, x32) == "alive"
    assert anyone.result(*python(x32))["signal"] == "SIGSYS"

    i386 = """
import mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex('b814000000 cd80 c3'))  # getpid by int 0x80
ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
"""
    has_i386 = anyone.outside(*python(i386)).returncode == 0
    assert anyone.result(*python(i386))["signal"] == ("SIGSYS" if has_i386 else "SIGSEGV")


def test_strict_denies_ptrace(user):
    code = "print(call(101, 117, 0x4206, 99999, 0, 0))"
    assert (inside(user, code), inside(user, code, "-p", "strict")) == ("ESRCH", "EPERM")
    assert inside(user, code, "-p", "strict", "--allow-syscall", "ptrace") == "ESRCH"


@pytest.mark.parametrize("name", ["uname", "chdir", "close_range", "dup2"])
def test_any_call_can_be_denied(user, name):
    done = user.run("--deny-syscall", name, "uname", "-s")
    assert (done.returncode, done.stdout) == ((1, "") if name == "uname" else (0, "Linux\n"))


def test_denying_chmod_does_not_let_root_set_the_setuid_bit(root):
    root.home.chmod(0o700)
    code = """
print(attempt(os.fchmod, os.open("a", os.O_CREAT), 0o4644))
print(call(437, 437, 999, 0, 0, 0) == "ENOSYS")  # openat2
"""
    assert inside(root, code, "--deny-syscall", "chmod").split() == ["EPERM", "True"]
    assert inside(root, code, "--allow-syscall", "chmod").split() == ["ok", "False"]


def test_a_call_that_cannot_be_denied_or_does_not_exist(user):
    assert "without execve" in user.run("--deny-syscall", "execve", "true").stderr
    assert "did you mean 'ptrace'" in user.run("--deny-syscall", "ptrce", "true").stderr


def test_a_connection_has_no_route(anyone):
    code = "only_loopback(); print(attempt(socket.socket().connect, ('192.0.2.1', 80)))"
    result = anyone.result("-p", "strict", *python(code))
    assert result["stdout"] == "ENETUNREACH\n"
    assert [(entry["wall"], entry["allow_with"]) for entry in result["blocked"]] == [
        ("network", "--net host")]


def test_a_failed_lookup_is_evidence_too(user):
    result = user.result(*python("only_loopback(); socket.gethostbyname('name.invalid')"))
    assert [entry["wall"] for entry in result["blocked"]] == ["network"]


def test_the_hosts_loopback_is_another(anyone):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"print(attempt(socket.socket().connect, {server.getsockname()}))"
        assert inside(anyone, code, "--net", "host") == "ok"
        assert inside(anyone, code) == "ECONNREFUSED"


def test_printed_text_is_no_evidence(user):
    result = user.result("-c", "echo 'Permission denied; Network is unreachable' >&2; exit 1")
    assert (result["exit_code"], result["blocked"]) == (1, [])
