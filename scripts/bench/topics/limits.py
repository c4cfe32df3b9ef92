"""Limits without a cgroup: how far watch overshoots, what it costs, and 10,000 runs in a row."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from core import REPOSITORY, Bench

LIMIT_MIB = 256
DISK_MIB = 64

# Read now, because the user who measures may not be allowed into the repository.
STRESS = (REPOSITORY / "tests/e2e/fixtures/stress.py").read_text()

# Each process fills memory at full speed, and keeps its count of mebibytes in a shared file.
FILL = """
import mmap, os, sys, time
processes = int(sys.argv[1])
with open("filled", "w+b") as file:
    file.truncate(4 * processes)
    counts = memoryview(mmap.mmap(file.fileno(), 0)).cast("I")
rank = next((rank for rank in range(1, processes) if os.fork() == 0), 0)
blocks = []
while sum(counts) < 2048:
    blocks.append(mmap.mmap(-1, 1 << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
    counts[rank] += 1
time.sleep(10)
"""


def overshoot_mib(bench: Bench, processes: int) -> int:
    done = subprocess.run([bench.hutch, "run", "-q", "--limits-by", "watch", "--memory",
                           f"{LIMIT_MIB}M", "python3", "-S", "-c", FILL, str(processes)])
    if done.returncode != 137:
        raise RuntimeError("watch did not stop the command")
    counts = bench.project / "filled"
    filled = sum(memoryview(counts.read_bytes()).cast("I"))
    counts.unlink()
    return filled - LIMIT_MIB


def disk_overshoot_mib(bench: Bench, command: str) -> float:
    """Each command stops by itself at a gibibyte."""
    folder = bench.project / "filled"
    folder.mkdir()
    done = subprocess.run([bench.hutch, "run", "-q", "--disk", f"{DISK_MIB}M", "--chdir", folder,
                           "-c", command])
    taken = sum(file.stat().st_blocks for file in folder.iterdir()) / 2048
    shutil.rmtree(folder)
    if done.returncode != 137:
        raise RuntimeError("--disk did not stop the command")
    return taken - DISK_MIB


def percent_of_a_core(bench: Bench, memory: str, processes: int) -> float:
    text = f"for i in $(seq {processes - 1}); do sleep 60 & done; echo; read -r line; true"
    with subprocess.Popen([bench.hutch, "run", "--limits-by", "watch", "--memory", memory,
                           "-c", text], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        def spent() -> float:
            return int(Path(f"/proc/{run.pid}/schedstat").read_text().split()[0]) / 1e9

        assert run.stdout and run.stdout.readline()
        before, start = spent(), time.monotonic()
        time.sleep(6)
        return 100 * (spent() - before) / (time.monotonic() - start)


def measure(bench: Bench) -> None:
    for processes, who in (1, "one process"), (20, "20 processes"):
        overshoots = [overshoot_mib(bench, processes) for _ in range(15)]
        bench.report(f"overshoot of {LIMIT_MIB}M by {who}, median",
                     statistics.median(overshoots), "MiB", at_most=16 * processes)
        bench.report(f"overshoot of {LIMIT_MIB}M by {who}, worst", max(overshoots), "MiB")

    for command, what in (("dd if=/dev/zero of=f bs=1M count=1024", "one file"),
                          ("head -c 1G /dev/zero | split -b 64K -a 4", "files of 64K")):
        overshoots = [round(disk_overshoot_mib(bench, command)) for _ in range(9)]
        name = f"overshoot of --disk {DISK_MIB}M in {what}"
        bench.report(f"{name}, median", statistics.median(overshoots), "MiB")
        bench.report(f"{name}, worst", max(overshoots), "MiB")

    for memory, processes in ("256M", 1), ("256M", 20), ("4G", 500):
        bench.report(f"watching {processes} far below {memory}",
                     percent_of_a_core(bench, memory, processes), "% cpu", at_most=1)

    seen = json.loads(subprocess.check_output([sys.executable, "-c", STRESS, bench.hutch, "10000"]))
    bench.report("10,000 runs, 64 at a time, a tenth killed", seen["seconds"], "s")
    bench.report("wrong results and surviving processes",
                 len(seen["faults"]) + len(seen["survivors"]), at_most=0)
    bench.report("the last thousand against the first",
                 seen["last_tenth_seconds"] / seen["first_tenth_seconds"], at_most=1.25)
