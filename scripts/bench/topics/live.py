"""A job in a live sandbox, an idle one, 200 at once, and 100,000 jobs with a tenth killed."""

import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from core import Bench

JOBS, AT_ONCE, SANDBOXES = int(os.environ.get("BENCH_JOBS", 100_000)), 64, 200


def start(bench: Bench, name: str) -> int:
    """Gives the supervisor's pid."""
    return int(json.loads(subprocess.check_output([bench.hutch, "start", name, "--json"]))["pid"])


def family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(member for child in children for member in family(int(child)))]


def total(supervisor: int, file: str, key: str) -> int:
    """A number from /proc, over the supervisor, init and the process that awaits the next job."""
    lines = [line for pid in family(supervisor) for line in open(f"/proc/{pid}/{file}")]
    return sum(int(line.split()[1]) for line in lines if key in line)


def footprint(supervisor: int) -> tuple[int, int]:
    """KiB that the sandbox's processes share with nobody else, and the supervisor's descriptors."""
    time.sleep(0.5)
    return total(supervisor, "status", "RssAnon:"), len(os.listdir(f"/proc/{supervisor}/fd"))


def measure_cost(bench: Bench, supervisor: int) -> None:
    ours, theirs = bench.take_turns({
        "hutch exec": [bench.hutch, "exec", "box", "/bin/true"],
        "bubblewrap": [*bench.bwrap_recipe(), "/bin/true"]}).values()
    bench.report("hutch exec against bubblewrap", ours.median / theirs.median, at_most=0.3)

    private, _ = footprint(supervisor)
    bench.report("an idle sandbox's own memory", private / 1024, "MiB", at_most=4)
    bench.report("with the program's pages counted in each process",
                 total(supervisor, "status", "VmRSS:") / 1024, "MiB")
    wakes = total(supervisor, "status", "ctxt_switches:")
    time.sleep(3)
    bench.report("its wake-ups in 3 s", total(supervisor, "status", "ctxt_switches:") - wakes,
                 at_most=0)


def is_wrong(bench: Bench, number: int) -> bool:
    """Runs one job, whose exit code and output are its own. Every tenth client is killed."""
    line = [bench.hutch, "exec", "box", "/bin/sh", "-c", f"echo {number}; exit {number % 100}"]
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        if number % 10 == 0:
            time.sleep(random.random() * 0.1)
            client.kill()
        output = client.communicate()[0]
    if client.returncode == -9:
        return number % 10 != 0
    return (client.returncode, output) != (number % 100, b"%d\n" % number)


def measure_load(bench: Bench, supervisor: int) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        wrong = sum(pool.map(lambda number: is_wrong(bench, number), range(JOBS // 10)))
        memory, descriptors = footprint(supervisor)
        wrong += sum(pool.map(lambda number: is_wrong(bench, number), range(JOBS // 10, JOBS)))
    later_memory, later_descriptors = footprint(supervisor)
    bench.report(f"wrong results of {JOBS:,} jobs, {AT_ONCE} at a time", wrong, at_most=0)
    bench.report("memory grown since the first tenth", later_memory - memory, "KiB", at_most=512)
    bench.report("descriptors gained", later_descriptors - descriptors, at_most=2)


def measure_many(bench: Bench) -> None:
    names = [f"box{number}" for number in range(SANDBOXES)]
    try:
        for name in names:
            start(bench, name)
        served = sum(subprocess.run([bench.hutch, "exec", name, "/bin/true"]).returncode == 0
                     for name in names)
        bench.report("sandboxes that stand at once", served, at_least=SANDBOXES)
    finally:
        for name in names:
            subprocess.run([bench.hutch, "stop", name])


def measure(bench: Bench) -> None:
    supervisor = start(bench, "box")
    try:
        measure_cost(bench, supervisor)
        measure_load(bench, supervisor)
    finally:
        subprocess.run([bench.hutch, "stop", "box"])
    measure_many(bench)
