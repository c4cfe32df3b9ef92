"""Runs a user's sandboxes under gVisor, by way of that user's default profile."""

import pytest

from harness import TOOLS

# Where scripts/unpack-packages puts it.
RUNSC = TOOLS.parent / "runsc/usr/bin/runsc"


def with_runsc(user):
    """Puts runsc on the user's PATH."""
    if not RUNSC.exists():
        pytest.skip("runsc is not installed; scripts/unpack-packages fetches it")
    user.env["PATH"] = f"{RUNSC.parent}:{user.env['PATH']}"
    return user


def under_runsc(user):
    user.write(user.home / ".config/hutch/default.conf", "runtime = runsc\n")
    return with_runsc(user)
