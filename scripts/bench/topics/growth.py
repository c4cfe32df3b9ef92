"""Start-up with ten times the work trees, hidden files or mounts, which is to be linear."""

import subprocess
from pathlib import Path
from typing import Callable

from core import Bench, Command


def with_work_trees(top: Path, count: int) -> Command:
    for number in range(count):
        subprocess.run(["git", "worktree", "add", "-q", "--detach", f"trees/{number}"], cwd=top,
                       check=True)
    return []


def make_files(top: Path, count: int) -> list[Path]:
    (top / "data").mkdir()
    files = [top / f"data/{number}.txt" for number in range(count)]
    for file in files:
        file.write_text("text\n")
    return files


def with_hidden_files(top: Path, count: int) -> Command:
    make_files(top, count)
    return ["--hide", top / "data/*.txt"]


def with_ro_lines(top: Path, count: int) -> Command:
    profile = top.with_suffix(".conf")
    profile.write_text("".join(f"ro = {file}\n" for file in make_files(top, count)))
    return ["-p", profile]


def compare(bench: Bench, things: str, few: int, prepare: Callable[[Path, int], Command]) -> None:
    commands: dict[str, Command] = {}
    for count in few, 10 * few:
        top = bench.repository(f"{prepare.__name__}-{count}")
        commands[f"{count:,} {things}"] = [bench.hutch, "run", "--workspace", top,
                                           *prepare(top, count), "/bin/true"]
    small, large = bench.take_turns(commands, rounds=5).values()
    # Linear growth gives 10, and a little more once the processor's caches are too small.
    bench.report(f"{10 * few:,} {things} against {few:,}", large.median / small.median, at_most=12)


def measure(bench: Bench) -> None:
    compare(bench, "work trees", 50, with_work_trees)
    compare(bench, "hidden files", 1_000, with_hidden_files)
    compare(bench, "ro lines", 990, with_ro_lines)  # a run takes 10,000 options at most
