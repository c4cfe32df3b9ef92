"""Runs end-to-end tests inside the guest: python3 -m guest.walls PYTEST_ARGUMENT..."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BUILD, REPOSITORY

from .machine import Machine

HOURS = 3600


def pack(folder, *names):
    return subprocess.check_output(["tar", "-C", folder, "--owner=0", "--group=0", "-c", *names])


def main():
    with tempfile.TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        sources = pack(REPOSITORY, "tests", "profiles", "man", "docs", "src", "VERSION")
        programs = pack(BUILD, "hutch", "hutch-bwrap")
        machine.sh("mkdir -p /opt/hutch/build; tar -C /opt/hutch -x", stdin=sources)
        machine.sh("tar -C /opt/hutch/build -x", stdin=programs)
        # The tests' controls expect a host with an address, and glibc does not count 127.0.0.1.
        machine.sh("ip address add 127.0.0.2/8 dev lo")
        print(machine.sh("uname -srm"), end="", flush=True)
        done = machine.run("env", "-C", "/opt/hutch", "HOME=/root", "python3", "-m", "pytest",
                           *sys.argv[1:], timeout=3 * HOURS)
    print(done.stdout + done.stderr, end="")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
