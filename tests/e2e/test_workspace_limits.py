"""Each limit in the manual's pages on the workspace, from just below and just above."""

import os

import pytest

from git_layouts import make_repository, sh
from secret_files import plant, visible

MIB = 1 << 20
both_sides = pytest.mark.parametrize("excess", [0, 1])


def assert_planned(user, excess, complaint, *options):
    """Gives the plan's text. No sandbox is built, since thousands of mounts take seconds."""
    done = user.hutch("explain", *options, env={"GIT_CONFIG_SYSTEM": "/dev/null"})
    assert (done.returncode, complaint in done.stderr) == (125 * excess, bool(excess)), done.stderr
    return done.stdout


def includes(count):
    return "[include]\n" + "path = more\n" * count


@pytest.mark.slow
@both_sides
@pytest.mark.parametrize("count, line, lines", [(15, "#" * 1023, 16383), (1000, "a", 1998)],
                         ids=["bytes", "settings"])
def test_all_of_gits_configuration(user, excess, count, line, lines):
    user.write(".git/config", includes(count + 2 * excess))
    user.write(".git/more", "[a]\n" + f"{line}\n" * lines)
    assert_planned(user, excess, "256 MiB or 2000000 settings")
