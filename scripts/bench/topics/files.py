"""100 MB in and out of a draft through the Python package, against cp."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

from core import REPOSITORY, Bench

sys.path.append(str(REPOSITORY / "src/python"))
import hutch  # noqa: E402

SIZE, ROUNDS = 100_000_000, 11


def measure(bench: Bench) -> None:
    os.environ["PATH"] = f"{Path(bench.hutch).parent}:{os.environ['PATH']}"
    source, target = bench.home / "source", bench.home / "target"
    source.write_bytes(data := os.urandom(SIZE))
    with hutch.Sandbox(draft="files") as box:
        box.upload(source, "kept")
        ways: dict[str, Callable[[], object]] = {
            "cp": lambda: subprocess.run(["cp", "--reflink=never", source, target], check=True),
            "Python's own read": source.read_bytes,
            "upload": lambda: box.upload(source, "new"),
            "download": lambda: box.download("kept", target),
            "write": lambda: box.write("new", data),
            "read": lambda: box.read("kept"),
        }
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, way in ways.items():
                began = time.perf_counter()
                made = way()
                seconds[name].append(time.perf_counter() - began)
                del made
                target.unlink(missing_ok=True)
                box.run("rm -f new")
        if box.read("kept") != data:
            raise RuntimeError("the file came back changed")

    plain = statistics.median(seconds.pop("cp"))
    bench.report("cp of 100 MB", plain * 1000, "ms")
    bench.report("reading it into new memory, with no sandbox",
                 statistics.median(seconds.pop("Python's own read")) * 1000, "ms")
    for name, samples in seconds.items():
        bench.report(f"speed of {name} against cp", plain / statistics.median(samples),
                     at_least=0.5)
