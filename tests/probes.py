"""Small Python programs that try a wall and say how it went."""

PYTHON = "/usr/bin/python3"

PRELUDE = """
import ctypes, errno, fcntl, os, platform, resource, signal, socket, sys, termios, time
libc = ctypes.CDLL(None, use_errno=True)

def attempt(action, *arguments):
    try:
        action(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]

def call(x86_64, aarch64, *arguments):
    number = x86_64 if platform.machine() == "x86_64" else aarch64
    words = [ctypes.c_ulong(word) if isinstance(word, int) else word for word in arguments]
    if libc.syscall(number, *words) >= 0:
        return "ok"
    return errno.errorcode[ctypes.get_errno()]

def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
"""


def python(code):
    """The command that runs `code` after the prelude."""
    return [PYTHON, "-ISu", "-c", PRELUDE + code]


def inside(user, code, *options, **more):
    """What `code` prints in a sandbox."""
    return user.run(*options, "--", *python(code), check=True, **more).stdout.strip()


def outside(user, code, **more):
    """What it prints with no sandbox: the control."""
    return user.outside(*python(code), check=True, **more).stdout.strip()
