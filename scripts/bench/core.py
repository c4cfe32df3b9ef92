"""What the benchmark's topics share: a place to work, a stopwatch and the table of figures."""

import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional, Sequence, Union

Command = Sequence[Union[str, Path]]

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HUTCH_BUILD", REPOSITORY / "build")).resolve()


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


@dataclass
class Results:
    figures: list[Figure] = field(default_factory=list)
    start_up: dict[str, Timing] = field(default_factory=dict)  # for the chart


def show(timings: dict[str, Timing]) -> None:
    for name, timing in timings.items():
        print(f"  {name:<52} median {timing.median:9.3f} ms   p99 {timing.p99:9.3f} ms")


class Bench:
    """`home` is new and is the user's HOME. `project`, the current directory, is a small git
    repository in it. `builds` has each hutch that is to be compared, by its label.
    """

    def __init__(self, programs: Path, builds: dict[str, str], home: Path) -> None:
        self.hutch = str(programs / "hutch")
        self.hutch_bwrap = str(programs / "hutch-bwrap")
        self.turns = str(programs / "turns")
        self.minijail = shutil.which("minijail0", path=programs)
        self.builds = builds
        self.home = home
        self.results = Results()
        self.project = self.repository("project")

    def repository(self, name: str) -> Path:
        """A new git repository in the home, with a few folders and files committed."""
        top = self.home / name
        for file in "README.md", "src/app.py", "src/util.py", "tests/test_app.py":
            (top / file).parent.mkdir(parents=True, exist_ok=True)
            (top / file).write_text("# text\n")
        (self.home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.org\n")
        for words in ["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]:
            subprocess.run(["git", *words], cwd=top, check=True,
                           env={"HOME": str(self.home), "PATH": os.environ["PATH"]})
        return top

    def developer(self) -> dict[str, str]:
        """The environment of a home with three version managers and three package caches."""
        home = self.home / "developer"
        programs = [home / name for name in (".pyenv/shims/python3", ".cargo/bin/cargo",
                                             ".nvm/versions/node/v20/bin/node")]
        for folder in (".pyenv/versions/3.11", ".pyenv/versions/3.12", ".rustup/toolchains/stable",
                       ".cargo/registry", "go/pkg/mod", ".m2/repository"):
            (home / folder).mkdir(parents=True)
        for program in programs:
            program.parent.mkdir(parents=True)
            program.symlink_to("/usr/bin/true")
        path = ":".join([*(str(program.parent) for program in programs), os.environ["PATH"]])
        return {**os.environ, "HOME": str(home), "PATH": path}

    def bwrap_recipe(self, program: str = "bwrap") -> list[str]:
        """The usual hand-written line, up to the command."""
        before = ("--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
                  "--symlink usr/bin /bin --ro-bind /etc/alternatives /etc/alternatives "
                  "--proc /proc --dev /dev --tmpfs /tmp --tmpfs /home --bind")
        after = ("/work --chdir /work --unshare-all --die-with-parent --new-session --clearenv "
                 "--setenv PATH /usr/bin --setenv HOME /home")
        return [shutil.which(program) or program, *before.split(), str(self.project),
                *after.split()]

    def minijail_recipe(self, program: str) -> list[str]:
        """The same namespaces and as near the same mounts, again with no filter or limits."""
        root = self.home / "minijail-root"
        for folder in "tmp", "proc":
            (root / folder).mkdir(parents=True, exist_ok=True)
        ids = ["-U", f"-m0 {os.getuid()} 1", f"-M0 {os.getgid()} 1"]
        devices = [f"-b/dev/{name}" for name in "null zero full random urandom tty".split()]
        binds = [f"-b{path}" for path in ("/usr", "/lib", "/lib64", "/bin", "/etc/alternatives")
                 if os.path.exists(path)]
        return [program, "-T", "static", *ids, *"-p -e -l -N --uts -n -v -r -t".split(),
                "-kproc,/proc,proc,0xe",
                "-P", str(root), *binds, *devices, f"-b{self.project},/work,1", "--"]

    def take_turns(self, commands: dict[str, Command], rounds: int = 500,
                   cwd: Optional[Path] = None, env: Optional[dict[str, str]] = None,
                   seconds: Optional[float] = None) -> dict[str, Timing]:
        """Each command must succeed, and start with an absolute path. Its output is dropped.

        With `seconds`, there are as many rounds as fit in about that time.
        """
        words = [str(word) for command in commands.values() for word in ["::", *command]][1:]

        def run(count: int) -> list[list[int]]:
            output = subprocess.check_output([self.turns, str(count), *words], cwd=cwd, env=env,
                                             stdin=subprocess.DEVNULL, text=True)
            return [[int(word) for word in line.split()] for line in output.splitlines()]

        warm_up = run(10 if seconds else max(1, rounds // 20))
        if seconds:
            rounds = max(5, int(seconds * 1e9 / statistics.median(sum(row) for row in warm_up)))
        timings = {name: Timing([nanoseconds / 1e6 for nanoseconds in column])
                   for name, column in zip(commands, zip(*run(rounds)))}
        show(timings)
        return timings

    def runs_per_second(self, commands: dict[str, Command], seconds: float) -> dict[str, float]:
        """Four at a time. The commands take turns here too, in short bursts."""
        at_once, rounds = 4, 25
        spent = dict.fromkeys(commands, 0.0)
        bursts = 0
        while sum(spent.values()) < seconds:
            bursts += 1
            for name in list(commands)[::1 if bursts % 2 else -1]:
                began = time.perf_counter()
                workers = [subprocess.Popen([self.turns, str(rounds), *map(str, commands[name])],
                                            stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
                           for _ in range(at_once)]
                if any([worker.wait() for worker in workers]):
                    raise RuntimeError(f"{name} failed under load")
                spent[name] += time.perf_counter() - began
        return {name: bursts * rounds * at_once / total for name, total in spent.items()}

    def report(self, name: str, value: float, unit: str = "", *, at_most: Optional[float] = None,
               at_least: Optional[float] = None) -> None:
        """Prints a figure, with its target if it has one."""
        target, met = "", None
        if at_most is not None:
            target, met = f"at most {at_most:g}", value <= at_most
        if at_least is not None:
            target, met = f"at least {at_least:g}", value >= at_least
        self.results.figures.append(Figure(name, value, unit, target, met))
        verdict = "" if met is None else f"{target}: {'met' if met else 'MISSED'}"
        print(f"  {name:<52} {value:16.3f} {unit:<8} {verdict}".rstrip())
