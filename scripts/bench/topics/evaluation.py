"""What examples/evaluation/evaluate.py spends on a task whose patch and test take no time."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from core import REPOSITORY, Bench

TASKS = 200
EXAMPLE = (REPOSITORY / "examples/evaluation/evaluate.py").read_text()
TASK = {"image": "task", "folder": "/testbed", "test": "grep -q 42 answer",
        "patch": "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-41\n+42\n"}


def measure(bench: Bench) -> None:
    busybox = shutil.which("busybox")
    if not (busybox and Path(bench.hutch).with_name("hutch-unpack").exists()):
        print("  this needs busybox-static and hutch-unpack")
        return
    root = bench.home / "root"
    for folder in "bin", "testbed":
        (root / folder).mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for name in "sh", "grep", "patch":
        (root / "bin" / name).symlink_to("busybox")
    (root / "testbed/answer").write_text("41\n")
    subprocess.run([bench.hutch, "image", "pull", root, "task"], check=True, capture_output=True)
    Path("evaluate.py").write_text(EXAMPLE)
    Path("tasks").write_text("".join(json.dumps({"id": f"t{n}", **TASK}) + "\n"
                                     for n in range(TASKS)))

    os.environ["PATH"] += f":{Path(bench.hutch).parent}"
    began = time.perf_counter()
    subprocess.run(["python3", "evaluate.py", "tasks", "results", "0", "1"], check=True)
    bench.report("a task, with its result synced to the disk",
                 (time.perf_counter() - began) * 1000 / TASKS, "ms")
    codes = [json.loads(path.read_text())["exit_code"] for path in Path().glob("results/*/*.json")]
    bench.report("tasks that passed", codes.count(0), at_least=TASKS)
