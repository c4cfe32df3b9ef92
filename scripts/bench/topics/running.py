"""What a sandbox costs once it runs: output, memory, a pytest suite, and --why."""

import subprocess
import sys
import time
from pathlib import Path

from core import Bench

GIB = 1 << 30

SUITE = """
import json, subprocess, pytest

@pytest.mark.parametrize("size", range(600))
def test_files_and_processes(size, tmp_path_factory):
    data = [{"n": n, "text": str(n) * 5} for n in range(size * 4)]
    path = tmp_path_factory.getbasetemp() / "data.json"
    path.write_text(json.dumps(data))
    assert json.loads(subprocess.check_output(["cat", path])) == data
"""


def resident_mib(pid: int) -> float:
    """The peak resident size of a process."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def peak_while_printing(bench: Bench, *options: str) -> float:
    """Of the supervisor and init together. Pages that they share are counted twice."""
    done = bench.project / "printed"
    script = f"yes | head -c {GIB}; touch printed; read -r line"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader, \
        subprocess.Popen([bench.hutch, "run", "-q", *options, "-c", script],
                         stdin=subprocess.PIPE, stdout=reader.stdin) as run:
        while not done.exists():
            if run.poll() is not None:
                raise RuntimeError("the run ended early")
            time.sleep(0.01)
        init = int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text())
        peak = resident_mib(run.pid) + resident_mib(init)
    done.unlink()
    return peak


def measure(bench: Bench) -> None:
    write = f"dd if=/dev/zero bs=128K count={GIB >> 17} status=none"
    times = bench.take_turns({
        "1 GiB to a pipe": ["/bin/sh", "-c", f"{write} | cat"],
        "the same through hutch": ["/bin/sh", "-c", f"{bench.hutch} run {write} | cat"],
    }, rounds=7)
    plain, relayed = times.values()
    bench.report("speed of output against no sandbox", plain.median / relayed.median, at_least=0.8)

    bench.report("supervisor and init, after 1 GiB", peak_while_printing(bench), "MiB", at_most=4)
    bench.report("the same with --json", peak_while_printing(bench, "--json"), "MiB", at_most=4)

    suite = bench.repository("suite")
    (suite / "tests/test_app.py").write_text(SUITE)
    pytest = [sys.executable, "-m", "pytest", "-q", "--basetemp", "/dev/shm/hutch-bench"]
    times = bench.take_turns({"a pytest suite": pytest,
                              "the same in hutch": [bench.hutch, "run", "-q", *pytest]},
                             rounds=7, cwd=suite)
    subprocess.run(["rm", "-rf", "/dev/shm/hutch-bench"], check=True)
    plain, inside = times.values()
    bench.report("pytest against no sandbox", inside.median / plain.median, at_most=1.02)

    imports = ["/usr/bin/python3", "-c", "import asyncio, email.message, json, unittest"]
    plain, watched = bench.take_turns({
        "Python's imports inside": [bench.hutch, "run", *imports],
        "the same with --why": [bench.hutch, "run", "--why", *imports],
    }, rounds=20).values()
    bench.report("--why against a plain run", watched.median / plain.median)
