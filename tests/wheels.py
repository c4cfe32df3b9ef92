"""The wheel, installed in a virtualenv outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, REPOSITORY


def make_venv(folder):
    """pip and pytest come from the system's Python, so nothing is downloaded."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "--system-site-packages",
                    folder], check=True)
    (folder / "bin/pytest").write_text(
        f"#!{folder}/bin/python\nimport sys, pytest\nsys.exit(pytest.console_main())\n")
    (folder / "bin/pytest").chmod(0o755)
    return folder


def pip(venv, *words, **env):
    subprocess.run([venv / "bin/python", "-m", "pip", *words, "--quiet", "--no-index",
                    "--no-cache-dir", "--disable-pip-version-check"], check=True, cwd="/",
                   env={**os.environ, "HUTCH_BUILD": str(BUILD), **env})


@pytest.fixture(scope="session")
def installed(programs):
    folder = programs / "python"
    if not (folder / "examples").exists():
        venv = make_venv(folder / "venv")
        pip(venv, "wheel", "--wheel-dir", folder, REPOSITORY)
        pip(venv, "install", "--ignore-installed", *folder.glob("*.whl"))
        shutil.copytree(REPOSITORY / "examples", folder / "examples")
    return folder


@pytest.fixture
def dev(user, installed):
    """A user who has activated that virtualenv."""
    user.env["PATH"] = f"{installed}/venv/bin:{user.env['PATH']}"
    return user
