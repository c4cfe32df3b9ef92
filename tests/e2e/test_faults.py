"""Each system call of the set-up fails in turn: the command never runs, or has all its walls."""

import errno
import itertools
import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import KERNEL
from images import pull

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parent / "fixtures"
PROCESSES = {"supervisor": 0, "head_start": 1, "init": 1, "command": 2}

# These are mere failures. ENOENT, ENOSYS and EPERM are answers too, which hutch has to believe.
ERRORS = os.environ.get("FAULT_ERRORS", "EIO").split()

# Of the features' calls, every so many fails. FAULT_STEP=1 takes them all.
STEP = int(os.environ.get("FAULT_STEP", 3))

# What may differ from run to run: hutch's own mounts and variables, and which empty file covers
# .env. The command reads that file, so a cover that is missing shows all the same.
NO_WALL = r"mount /\.hutch\b|mount \S*/\.env |variable (SHELL=|npm_config_)"

MEMORY_ERROR = r"ERROR: AddressSanitizer: |: runtime error: "


@pytest.fixture(scope="module")
def tools(programs):
    for name in "fail_call", "walls":
        subprocess.run(["cc", "-D_GNU_SOURCE", "-static", "-o", programs / name,
                        FIXTURES / f"{name}.c"], check=True)
    return programs


class Bench:
    def __init__(self, user, tools):
        self.user, self.tools = user, tools
        self.ran, self.report = user.project / "ran", user.base / "report"
        self.host_namespaces = {os.readlink(link) for link in Path("/proc/self/ns").iterdir()}
        user.git("init", "-q")
        user.write(".env", "TOKEN=decoy\n")
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.listener.bind(str(user.project / "socket"))
        user.own(user.project / "socket")

    def walls(self):
        """What the command saw, or None if it never ran."""
        if not self.ran.exists():
            return None
        lines = self.ran.read_text().splitlines()
        self.ran.unlink()
        return [f"{line.split(':')[0]} {line.split()[1] in self.host_namespaces}"
                if line.startswith("namespace ") else line for line in lines
                if not re.match(NO_WALL, line)]

    def run(self, process, index, error):
        """Gives the number of the call that failed (None if there was none), and the outcome."""
        cpus = "all" if process == "head_start" else "one"
        with open(os.devnull) as inherited:
            done = self.user.outside(
                self.tools / "fail_call", str(PROCESSES[process]), str(index),
                str(getattr(errno, error)), self.report,
                self.user.binary, "run", "--json", "-p", "strict", "--pids", "4",
                "--file-size", "1M", "--ro", self.tools, self.tools / "walls", "socket",
                pass_fds=[inherited.fileno()], env={"DECOY": "1", "CPUS": cpus}, timeout=60)
        return self.report.read_text().strip() or None, done


def was_cut_short(walls, expected):
    return len(walls) < len(expected) and "\n".join(expected).startswith("\n".join(walls))


def differences(walls, expected):
    """Only the mounts that show something may be missing. /etc may or may not be a prepared one."""
    return [*(f"has {line!r}" for line in walls
              if line not in expected and not re.match(r"mount /etc\S* ro,nosuid,nodev", line)),
            *(f"lacks {line!r}" for line in expected
              if line not in walls and not line.startswith(("mount /etc", "mount /sys")))]


def breaches(walls, expected, done):
    if re.search(MEMORY_ERROR, done.stderr):
        return [done.stderr]
    if walls is None:
        # The loader gives 127, and malloc or the C library may abort, before there is a result.
        if done.returncode == 0 or not (done.stdout or done.stderr):
            return [f"never ran, yet gave {done.returncode} {done.stdout} {done.stderr}"]
        return []
    if was_cut_short(walls, expected):
        return [] if done.returncode != 0 else ["was killed, yet gave 0"]

    if KERNEL < (6, 14) and '"pids": "watch"' in done.stdout:
        # Root has lost its cgroup, so its processes are only counted, and too many end the run.
        if done.returncode != 0:
            return [] if '"wall": "pids"' in done.stdout else ["was ended, and not for --pids"]
        walls = ["forks 3" if line.startswith("forks ") else line for line in walls]
    found = differences(walls, expected)
    if done.returncode == 0 and not done.stdout:
        found += [] if done.stderr else ["lost its result and said nothing"]
    elif done.returncode == 0 and None in json.loads(done.stdout)["limits_by"].values():
        found.append("lacks a limit")
    return found


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("process", [
    "supervisor", "init", "command",
    pytest.param("head_start", marks=pytest.mark.unsanitized("that build has no head start"))])
def test_a_failed_call_never_costs_a_wall(anyone, tools, process, error):
    if process == "head_start" and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("with one cpu no process makes the namespaces ahead")
    bench = Bench(anyone, tools)
    with bench.listener:
        call, done = bench.run(process, 10 ** 6, error)
        expected = bench.walls()
        assert (call, done.returncode) == (None, 0), done.stdout
        assert {"descriptors 0", "forks 3", "git -1", "namespace net False"} <= set(expected)
        anyone.outside(tools / "walls", "socket", check=True)
        assert {"forks 8", "git 0", "namespace net True", "socket 0"} <= set(bench.walls())

        faults, refusals = [], 0
        for index in itertools.count():
            started = time.monotonic()
            call, done = bench.run(process, index, error)
            if call is None:
                break
            walls = bench.walls()
            if time.monotonic() > started + 25:
                faults.append(f"call {index} (number {call}): hung until the deadline")
            refusals += walls is None
            faults += [f"call {index} (number {call}): {breach}"
                       for breach in breaches(walls, expected, done)]
    print(f"{index} calls, of which {refusals} stopped the run")
    # Without its head start, a run makes the namespaces itself.
    assert (refusals == 0 and index >= 4) if process == "head_start" else refusals > 20
    assert not faults, "\n".join(faults)


FEATURES = {
    "terminal": ["run"],
    "proxy": ["run", "--allow-host", "unused.test"],
    "draft": ["run", "--draft", "work", "--draft-by", "overlay"],
    "live": ["start", "box", "--idle", "1ms"],
    "image": ["run", "--image", "tiny"],
}


@pytest.mark.parametrize("feature", FEATURES)
def test_nor_does_it_in_the_set_up_of_a_feature(user, tools, feature):
    bench = Bench(user, tools)
    bench.ran = user.write(user.base / "side/ran")
    if feature == "image":
        pull(user, "tiny")

    def run(process, index):
        master, terminal = os.openpty()
        streams = ("stdin", "stdout") if feature == "terminal" else ()
        with open(master), open(terminal):
            done = user.outside(
                tools / "fail_call", str(process), str(index), str(errno.EIO), bench.report,
                user.binary, *FEATURES[feature], "-p", "strict", "--pids", "4", "--ro", tools,
                "--rw", bench.ran.parent, "-e", f"RAN={bench.ran}", "--", tools / "walls", "socket",
                timeout=25, **dict.fromkeys(streams, terminal))
        return bench.report.read_text().strip(), done, bench.walls()

    with bench.listener:
        _, done, expected = run(0, 10 ** 6)
        assert {"descriptors 0", "git -1", "namespace net False"} <= set(expected), done.stderr
        faults, refusals = [], 0
        for process in range(10):
            for index in itertools.count(0, STEP):
                call, done, walls = run(process, index)
                if not call:
                    break
                if re.search(MEMORY_ERROR, done.stderr):
                    found = [done.stderr]
                elif walls is None:
                    refusals += 1
                    # hutch start has returned by the time that its job is lost.
                    is_told = done.stderr if done.returncode else feature == "live"
                    found = [] if is_told else ["never ran, in silence"]
                else:
                    found = [] if was_cut_short(walls, expected) else differences(walls, expected)
                faults += [f"process {process}, call {index} (number {call}): {breach}"
                           for breach in found]
    print(f"{refusals} failed calls stopped the run")
    assert refusals > 100 // STEP and not faults, "\n".join(faults)
