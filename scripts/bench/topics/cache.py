"""A build that has been run before, inside against outside. Each side has its own warm cache."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import Optional

from core import Bench

# Where scripts/install-tools puts Gradle.
TOOLS = Path("/var/cache" if os.getuid() == 0 else
             os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hutch-tests/prefix/bin"


def write(top: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


def compare(bench: Bench, top: Path, command: list[str], rounds: int,
            env: Optional[dict[str, str]] = None) -> float:
    """The first round, which fills the caches, is not counted. Gives the time inside."""
    name = f"{Path(command[0]).name} {command[1]}"
    inside, outside = bench.take_turns(
        {f"{name}, inside": [bench.hutch, "run", *command], f"{name}, outside": command},
        rounds=rounds, cwd=top, env=env).values()
    bench.report(f"a repeated {name} against outside", inside.median / outside.median, at_most=1.2)
    return inside.median


def measure_go(bench: Bench, go: str) -> None:
    files = {"go.mod": "module it\ngo 1.19\n"}
    for n in range(8):
        files[f"p{n}/it.go"] = 'package it\nimport "net/http"\nvar Text = http.StatusText(200)\n'
        files[f"p{n}/it_test.go"] = ('package it\nimport "testing"\n'
                                     'func TestIt(t *testing.T) { if Text != "OK" { t.Fail() } }\n')
    compare(bench, write(bench.repository("go-project"), files), [go, "test", "./..."], 15)


def measure_npm(bench: Bench, npm: str) -> None:
    top = bench.repository("npm-project")
    names = [f"package-{n}" for n in range(50)]
    project = {"dependencies": dict.fromkeys(names, "1.0.0")}
    locked: dict[str, object] = {"": project}
    for name in names:
        files = {f"{n}.js": f"exports.name = '{name}-{n}'\n" * 100 for n in range(20)}
        files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
        with tarfile.open(top / f"{name}.tgz", "w:gz") as archive:
            archive.add(write(bench.home / "package", files), "package")
        digest = base64.b64encode(hashlib.sha512((top / f"{name}.tgz").read_bytes()).digest())
        locked[f"node_modules/{name}"] = {
            "version": "1.0.0", "integrity": f"sha512-{digest.decode()}",
            "resolved": f"https://registry.example/{name}/-/{name}-1.0.0.tgz"}
    write(top, {"package.json": json.dumps(project),
                "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": locked})})
    offline = ["--offline", "--no-audit", "--no-update-notifier"]
    for before in ["env"], [bench.hutch, "run"]:
        subprocess.run([*before, npm, "cache", "add", *offline,
                        *(f"./{name}.tgz" for name in names)], cwd=top, check=True)
    compare(bench, top, [npm, "ci", *offline], 7)


def measure_gradle(bench: Bench, gradle: str) -> None:
    top = write(bench.repository("gradle-project"), {
        "settings.gradle": "", "build.gradle": "plugins { id 'java' }\n",
        "src/main/java/It.java": "class It {}\n"})
    # Java takes the home from the user database, and not from HOME.
    env = {**os.environ, "GRADLE_USER_HOME": str(bench.home / ".gradle"),
           "PATH": f"{os.environ['PATH']}:{Path(gradle).parent}"}
    build = [gradle, "assemble", "--offline", "--quiet"]
    inside = compare(bench, top, [*build, "--no-daemon"], 3, env)
    try:
        (warm,) = bench.take_turns({"gradle assemble, outside, with its daemon": build}, rounds=3,
                                   cwd=top, env=env).values()
    finally:
        subprocess.run([gradle, "--stop", "--quiet"], cwd=top, env=env, check=True)
    bench.report("the same against a daemon, which no run can leave", inside / warm.median)


def measure(bench: Bench) -> None:
    for name, measure_one in ("go", measure_go), ("npm", measure_npm), ("gradle", measure_gradle):
        if program := shutil.which(name, path=f"{os.environ['PATH']}:{TOOLS}"):
            measure_one(bench, program)
        else:
            print(f"  {name} is not installed; scripts/test installs it")
