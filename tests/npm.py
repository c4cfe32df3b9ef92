"""The npm tarball, installed outside the checkout, and folders of packages from the registry."""

import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, REPOSITORY

QUIETLY = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]


def installed_from(source):
    """A copy of the folder with its packages, installed once for each version of the lock file."""
    if not shutil.which("npm"):
        pytest.skip("needs Node.js 20 and npm")
    folder = BUILD / "npm" / source.name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.copytree(source, folder, dirs_exist_ok=True)
        stamp, wanted = folder / "installed", (source / "package-lock.json").read_text()
        if not stamp.exists() or stamp.read_text() != wanted:
            subprocess.run(["npm", "ci", "--prefer-offline", *QUIETLY], cwd=folder, check=True)
            stamp.write_text(wanted)
    return folder


@pytest.fixture(scope="session")
def packed(programs):
    """A project whose node_modules has the package."""
    if not shutil.which("npm"):
        pytest.skip("needs Node.js 20 and npm")
    folder = programs / "node"
    if not folder.exists():
        tarball = subprocess.check_output(
            [sys.executable, "-B", REPOSITORY / "scripts/npm_package.py", folder], text=True,
            env={**os.environ, "HUTCH_BUILD": str(BUILD)}).strip()
        (folder / "package.json").write_text('{"type": "module"}')
        subprocess.run(["npm", "install", "--offline", *QUIETLY, tarball], cwd=folder, check=True)
    return folder


@pytest.fixture
def node(user, packed):
    """Runs node as a user who has the package above the project, and no hutch on PATH."""
    (user.home / "node_modules").symlink_to(packed / "node_modules")

    def run(*words, program="node", who=user):
        done = who.outside(program, *words, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
    return run
