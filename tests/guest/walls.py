"""Runs end-to-end tests inside the guest: python3 -m guest.walls PYTEST_ARGUMENT..."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gvisor import RUNSC
from harness import BUILD, COMPANIONS, REPOSITORY

from .machine import ARCH, Machine

GUEST_RUNSC = Path("/var/cache/hutch-tests/runsc/usr/bin/runsc")
PYTEST = """cd /opt/hutch; : > log
(HOME=/root python3 -m pytest "$@" > log 2>&1; echo $? > code) < /dev/null > /dev/null 2>&1 &"""


def pack(folder, *names):
    return subprocess.check_output(["tar", "-C", folder, "--owner=0", "--group=0", "-c", *names])


def follow(machine):
    """Shows the output as it comes, since the whole suite takes long. Gives the exit code."""
    shown, code = 0, ""
    while not code:
        time.sleep(10)
        code = machine.run("cat", "/opt/hutch/code").stdout
        log = machine.sh("cat /opt/hutch/log")
        print(log[shown:], end="", flush=True)
        shown = len(log)
    return int(code)


def main():
    with tempfile.TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        sources = pack(REPOSITORY, "--exclude=./build", "--exclude=./.git", ".")
        programs = pack(BUILD, "hutch", "hutch-bwrap", "completions", *COMPANIONS)
        machine.sh("mkdir -p /opt/hutch/build; tar -C /opt/hutch -x", stdin=sources)
        machine.sh("tar -C /opt/hutch/build -x", stdin=programs)
        if ARCH == "amd64" and RUNSC.exists():
            machine.sh(f"mkdir -p {GUEST_RUNSC.parent}")
            machine.install(RUNSC, GUEST_RUNSC)
        # The tests' controls expect a host with an address, and glibc does not count 127.0.0.1.
        machine.sh("ip address add 127.0.0.2/8 dev lo")
        print(machine.sh("uname -srm"), end="", flush=True)
        machine.run("sh", "-c", PYTEST, "sh", *sys.argv[1:])
        return follow(machine)


if __name__ == "__main__":
    sys.exit(main())
