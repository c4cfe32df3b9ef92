"""The guard against a full disk, on a disk that may be filled."""

import json

from .callers import login


def test_a_sandbox_that_fills_an_ext4_is_ended_first(machine):
    """The guest's own disk is made small by a file that takes the rest."""
    left = "df --block-size=1M --output=avail / | tail -1"
    machine.sh(f"fallocate -l $(($({left}) - 300))M /ballast")
    try:
        done = login(machine).shell("hutch run --json dd if=/dev/zero of=f bs=1M count=400 || :\n"
                                    f"{left}; rm f")
    finally:
        machine.sh("rm /ballast")
    result, mebibytes = done.stdout.splitlines()
    assert "about to fill the disk" in json.loads(result)["message"]
    assert 20 < int(mebibytes) < 200
