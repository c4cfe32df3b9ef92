"""Drafts: the start of a run, and diff and apply by the number of changes."""

import statistics
import subprocess
import time
from pathlib import Path

from core import Bench

FILES_IN_FOLDER = 100


def populate(folder: Path, files: int, lines: int = 40) -> None:
    for number in range(files):
        path = folder / f"d{number // FILES_IN_FOLDER}" / f"f{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"line {line} of file {number}\n" for line in range(lines)))


def workspace(bench: Bench, name: str, ignored_files: int) -> Path:
    top = bench.repository(name)
    (top / ".gitignore").write_text("node_modules/\n")
    populate(top / "few", 1_000)
    populate(top / "node_modules", ignored_files, lines=0)
    return top


def milliseconds(bench: Bench, top: Path, *words: str) -> float:
    began = time.perf_counter()
    subprocess.run([bench.hutch, *words], cwd=top, check=True, stdin=subprocess.DEVNULL,
                   stdout=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def review(bench: Bench, top: Path, folder: str, method: str,
           repeats: int = 3) -> tuple[float, float]:
    """The times of diff and of apply, with a line added to every file in the folder."""
    rounds = []
    for _ in range(repeats):
        milliseconds(bench, top, "run", "--draft", "edit", "--draft-by", method, "-c",
                     f'for file in {folder}/*/*; do echo more >> "$file"; done')
        # Otherwise apply would pay for writing out what the run has left in the cache.
        subprocess.run(["sync", "-f", top], check=True)
        rounds.append((milliseconds(bench, top, "draft", "diff", "edit"),
                       milliseconds(bench, top, "draft", "apply", "-q", "edit")))
    diffs, applies = zip(*rounds)
    return statistics.median(diffs), statistics.median(applies)


def checkpoint(bench: Bench, top: Path) -> tuple[float, float]:
    """The times of a checkpoint and of a rollback, with 100 changed files and a process inside."""
    milliseconds(bench, top, "start", "marked", "--draft", "marked")
    try:
        milliseconds(bench, top, "exec", "marked", "-c",
                     'for file in few/d0/*; do echo more >> "$file"; done')
        rounds = []
        for number in range(9):
            milliseconds(bench, top, "exec", "marked", "--detach", "sleep", "60")
            rounds.append((
                milliseconds(bench, top, "draft", "copy", "marked", f"mark{number}"),
                milliseconds(bench, top, "draft", "copy", f"mark{number}", "marked", "--force")))
    finally:
        milliseconds(bench, top, "stop", "marked")
    marks, rollbacks = zip(*rounds)
    return statistics.median(marks), statistics.median(rollbacks)


def measure(bench: Bench) -> None:
    small, large = workspace(bench, "drafted", 0), workspace(bench, "drafted-large", 99_000)
    for top, size in (bench.project, "4 files"), (large, "100,000 files"):
        run = [bench.hutch, "run"]
        plain, draft, discard = bench.take_turns({
            f"hutch run, {size}": [*run, "/bin/true"],
            f"hutch run --draft, {size}": [*run, "--draft", "start", "/bin/true"],
            f"hutch run --discard, {size}": [*run, "--discard", "/bin/true"],
        }, rounds=300, cwd=top).values()
        bench.report(f"--draft against a plain run, {size}", draft.median / plain.median,
                     at_most=1.5)
        bench.report(f"--discard against a plain run, {size}", discard.median / plain.median,
                     at_most=1.5)

    mark, rollback = checkpoint(bench, large)
    bench.report("a checkpoint of 100 changes in 100,000 files", mark, "ms", at_most=100)
    bench.report("a rollback to it", rollback, "ms")

    few = review(bench, small, "few", "overlay")
    in_large = review(bench, large, "few", "overlay")
    cases = {"1,000 changes": few, "1,000 changes in a copy": review(bench, small, "few", "copy")}
    populate(small / "many", 10_000)
    cases["10,000 changes"] = review(bench, small, "many", "overlay", repeats=1)
    for column, action in enumerate(["diff", "apply"]):
        for case, times in cases.items():
            bench.report(f"draft {action}, {case}", times[column], "ms")
        bench.report(f"draft {action} in 100,000 files against 1,000",
                     in_large[column] / few[column], at_most=1.5)
