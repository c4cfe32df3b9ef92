"""What the benchmark's topics share: a place to work, a stopwatch and the table of figures."""

import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence, Union

Command = Sequence[Union[str, Path]]


@dataclass
class Timing:
    """Milliseconds from spawn to exit."""

    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def p99(self) -> float:
        return sorted(self.samples)[int(len(self.samples) * 0.99)]


@dataclass
class Figure:
    name: str
    value: float
    unit: str
    target: str
    met: Optional[bool]


class Bench:
    """Runs as an unprivileged user whose HOME is `home`, with only the system's PATH.

    `project` is a small git repository and the current directory.
    """

    def __init__(self, programs: Path, home: Path) -> None:
        self.hutch = str(programs / "hutch")
        self.hutch_bwrap = str(programs / "hutch-bwrap")
        self.turns = str(programs / "turns")
        self.home = home
        self.figures: list[Figure] = []
        self.start_up: dict[str, Timing] = {}
        self.project = self.repository("project")

    def repository(self, name: str) -> Path:
        """A new git repository in the home, with a few folders and files committed."""
        top = self.home / name
        for file in "README.md", "src/app.py", "src/util.py", "tests/test_app.py":
            (top / file).parent.mkdir(parents=True, exist_ok=True)
            (top / file).write_text("# text\n")
        (self.home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.org\n")
        for words in ["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]:
            subprocess.run(["git", *words], cwd=top, check=True)
        return top

    def bwrap_recipe(self, program: str = "bwrap") -> list[str]:
        """The usual hand-written line, up to the command."""
        before = ("--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
                  "--symlink usr/bin /bin --ro-bind /etc/alternatives /etc/alternatives "
                  "--proc /proc --dev /dev --tmpfs /tmp --tmpfs /home --bind")
        after = ("/work --chdir /work --unshare-all --die-with-parent --new-session --clearenv "
                 "--setenv PATH /usr/bin --setenv HOME /home")
        return [shutil.which(program) or program, *before.split(), str(self.project),
                *after.split()]

    def take_turns(self, commands: dict[str, Command], rounds: int = 500,
                   cwd: Optional[Path] = None) -> dict[str, Timing]:
        """Each command must succeed, and start with an absolute path. Its output is dropped."""
        warm_up = max(1, rounds // 20)
        words = [str(word) for command in commands.values() for word in ["::", *command]][1:]
        output = subprocess.run([self.turns, str(warm_up + rounds), *words], cwd=cwd, check=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True).stdout
        rows = [line.split() for line in output.splitlines()[warm_up:]]
        timings = {name: Timing([int(row[column]) / 1e6 for row in rows])
                   for column, name in enumerate(commands)}
        for name, timing in timings.items():
            print(f"  {name:<52} median {timing.median:9.3f} ms   p99 {timing.p99:9.3f} ms")
        return timings

    def report(self, name: str, value: float, unit: str = "", *, at_most: Optional[float] = None,
               at_least: Optional[float] = None) -> None:
        """Prints a figure, with its target if it has one."""
        target, met = "", None
        if at_most is not None:
            target, met = f"at most {at_most:g}", value <= at_most
        if at_least is not None:
            target, met = f"at least {at_least:g}", value >= at_least
        self.figures.append(Figure(name, value, unit, target, met))
        verdict = "" if met is None else f"{target}: {'met' if met else 'MISSED'}"
        print(f"  {name:<52} {value:16.3f} {unit:<8} {verdict}".rstrip(), flush=True)
