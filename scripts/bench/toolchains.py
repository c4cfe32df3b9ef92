"""What toolchains in the home add to start-up, and what --why costs."""

import os
import shutil

from core import Bench, Command

# A developer's home: three managers on the PATH, and three package caches.
PROGRAMS = [".pyenv/shims/python3", ".cargo/bin/cargo", ".nvm/versions/node/v20/bin/node"]
FOLDERS = [".pyenv/versions/3.11", ".pyenv/versions/3.12", ".rustup/toolchains/stable",
           ".cargo/registry", "go/pkg/mod", ".m2/repository"]


def measure(bench: Bench) -> None:
    home = bench.home / "developer"
    for folder in FOLDERS:
        (home / folder).mkdir(parents=True)
    for program in PROGRAMS:
        (home / program).parent.mkdir(parents=True)
        (home / program).symlink_to("/usr/bin/true")
    path = ":".join([*(str((home / name).parent) for name in PROGRAMS), os.environ["PATH"]])

    # Every contender pays for the same `env`, which is measured alone and taken off.
    env = [shutil.which("env") or "env", f"HOME={home}", f"PATH={path}"]
    commands: dict[str, Command] = {
        "no sandbox": ["/bin/true"],
        "no sandbox, through env": [*env, "/bin/true"],
        "hutch run with pyenv, rustup, nvm and caches": [*env, bench.hutch, "run", "/bin/true"],
        "bubblewrap, with none of them": [*env, *bench.bwrap_recipe(), "/bin/true"],
    }
    bare, wrapped, ours, theirs = (timing.median for timing in bench.take_turns(commands).values())
    bench.report("with toolchains, against bubblewrap",
                 (ours - wrapped + bare) / (theirs - wrapped + bare), at_most=0.75)

    imports = ["/usr/bin/python3", "-c", "import asyncio, email.message, json, unittest"]
    plain, watched = bench.take_turns({
        "Python's imports inside": [bench.hutch, "run", *imports],
        "the same with --why": [bench.hutch, "run", "--why", *imports],
    }, rounds=20).values()
    bench.report("--why against a plain run", watched.median / plain.median)
