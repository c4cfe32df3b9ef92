"""Start to exit of /bin/true in large repositories, against a small one."""

import subprocess
import time
from pathlib import Path

from core import Bench, Command

# The search for secrets covers 2,000 folders. A larger tree has no target of its own.
TARGETS = {"100,000 files, most in node_modules": 1.25, "2,000 folders": 1.6}


def fill(top: Path, parent: str, packages: int) -> None:
    """Each package has 100 files in 5 folders."""
    for package in range(packages):
        for name in "src", "src/parts", "tests", "docs", "data":
            folder = top / parent / f"package-{package}" / name
            folder.mkdir(parents=True)
            for number in range(20):
                (folder / f"file-{number}.js").touch()


def make(bench: Bench, name: str, own: int, installed: int) -> Command:
    """Each has one secret, so that all pay for the same mounts."""
    top = bench.repository(name)
    fill(top, "packages", own)
    fill(top, "node_modules", installed)
    (top / ".gitignore").write_text("node_modules\n.env\n")
    (top / "services/api").mkdir(parents=True)
    (top / "services/api/.env").write_text("TOKEN=1\n")
    subprocess.run(["git", "add", "."], cwd=top, check=True)
    subprocess.run(["git", "commit", "-qm", "Fill"], cwd=top, check=True)
    return [bench.hutch, "run", "--quiet", "--workspace", top]


def measure(bench: Bench) -> None:
    runs = {"small": make(bench, "small", 0, 0),
            "100,000 files, most in node_modules": make(bench, "application", 20, 980),
            "2,000 folders": make(bench, "packages", 332, 0),
            "100,000 files, all tracked": make(bench, "monorepo", 1000, 0)}
    subprocess.run(["sync", "-f", bench.home], check=True)
    for name, run in runs.items():
        began = time.perf_counter()
        subprocess.run([*run, "test", "!", "-s", "services/api/.env"], check=True,
                       stdin=subprocess.DEVNULL)
        bench.report(f"first run: {name}", (time.perf_counter() - began) * 1000, "ms")

    times = bench.take_turns({name: [*run, "/bin/true"] for name, run in runs.items()})
    small = times.pop("small").median
    for name, timing in times.items():
        bench.report(f"{name}, against small", timing.median / small, at_most=TARGETS.get(name))
