"""make bench [B='TOPIC... PROGRAM...']: measures hutch beside its peers, against the targets.

Each module in topics/ has one or more of the functions that USERS names. A word with a slash in it
is another build of hutch, for the topics `compare` and `guest`. The figures also go to
build/bench.json, and the chart to build/speed.svg.
"""

import dataclasses
import importlib
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType
from typing import Callable, Optional

from chart import draw
from core import BUILD, REPOSITORY, Bench, Results

UNPRIVILEGED = 61000

# Who runs each of a topic's functions. None is the caller, with the caller's environment.
USERS = {"measure": os.getuid() or UNPRIVILEGED, "measure_as_root": 0, "measure_as_caller": None}


def find_topics(wanted: list[str]) -> dict[str, ModuleType]:
    names = sorted(path.stem for path in Path(__file__).parent.glob("topics/[a-z]*.py"))
    if not set(wanted) <= set(names):
        sys.exit(f"the topics are: {' '.join(names)}")
    usual = ["start", *(name for name in names if name not in ("start", "compare"))]
    return {name: importlib.import_module(f"topics.{name}") for name in wanted or usual}


def install(base: Path, others: list[str]) -> dict[str, str]:
    """Copies the programs to where every user can run them. Gives each hutch by its label."""
    for program in "hutch", "hutch-bwrap", "turns":
        shutil.copy(BUILD / program, base)
    for companion in (BUILD / f"hutch-{path.name}" for path in REPOSITORY.glob("src/companions/*")):
        if companion.exists():
            shutil.copy(companion, base)
    builds = {"this build": str(base / "hutch")}
    for number, other in enumerate(others):
        builds[other] = str(shutil.copy(other, base / f"hutch-{number}"))
    for name in "minijail0", "runsc":
        if peer := shutil.which(name):
            shutil.copy(peer, base)
    if srt := shutil.which("srt"):
        (base / "srt").symlink_to(srt)
    return builds


def become(uid: int, home: Path) -> None:
    if uid != os.getuid():
        os.chown(home, uid, uid)
        os.setgroups([])
        os.setgid(uid)
        os.setuid(uid)
    os.environ.clear()
    os.environ.update(PATH="/usr/local/bin:/usr/bin:/bin:/usr/sbin", HOME=str(home),
                      USER="bench", LANG="C.UTF-8")


def run_as(uid: Optional[int], measure: Callable[[Bench], None], base: Path,
           builds: dict[str, str]) -> Results:
    """Measures in a child with a new home, so that this process can still tidy up after it."""
    home = Path(tempfile.mkdtemp(prefix="home-", dir=base))
    with tempfile.TemporaryFile() as answer:
        child = os.fork()
        if child == 0:
            try:
                if uid is not None:
                    become(uid, home)
                bench = Bench(base, builds, home)
                os.chdir(bench.project)
                measure(bench)
                pickle.dump(bench.results, answer)
                answer.flush()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        if os.waitpid(child, 0)[1]:
            sys.exit("the benchmark failed")
        answer.seek(0)
        results: Results = pickle.load(answer)
        return results


def measure_all(topics: dict[str, ModuleType], base: Path, builds: dict[str, str]) -> Results:
    results = Results()
    for name, topic in topics.items():
        print(f"\n{name}: {(topic.__doc__ or '').splitlines()[0]}")
        for function, uid in USERS.items():
            if not hasattr(topic, function):
                continue
            if uid == 0 and os.getuid() != 0:
                print("  The figures for root are left out: start the benchmark as root for them.")
                continue
            part = run_as(uid, getattr(topic, function), base, builds)
            results.figures += part.figures
            results.start_up.update(part.start_up)
    return results


def main() -> None:
    sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)
    topics = find_topics([word for word in sys.argv[1:] if "/" not in word])
    base = Path(tempfile.mkdtemp(prefix="hutch-bench-", dir="/var/tmp"))
    base.chmod(0o755)
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores")
    try:
        results = measure_all(topics, base, install(base, [w for w in sys.argv[1:] if "/" in w]))
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", base])
        shutil.rmtree(base)

    figures = [dataclasses.asdict(figure) for figure in results.figures]
    (BUILD / "bench.json").write_text(json.dumps(figures, indent=1))
    if results.start_up:
        (BUILD / "speed.svg").write_text(draw(results.start_up))
    missed = [figure.name for figure in results.figures if figure.met is False]
    if any(figure.target for figure in results.figures):
        print("\nMissed: " + "; ".join(missed) if missed else "\nEvery target is met.")


if __name__ == "__main__":
    main()
