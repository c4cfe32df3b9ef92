"""Cgroup v2 and systemd, in the emulated guest, where only the ratios mean anything."""

import json
import os
import subprocess
import sys

from core import BUILD, REPOSITORY, Bench, Timing, show


def measure_as_caller(bench: Bench) -> None:
    """The guest's disk is cached in the caller's own home."""
    env = {**os.environ, "PYTHONPATH": str(REPOSITORY / "tests"), "HUTCH_BUILD": str(BUILD)}
    output = subprocess.check_output([sys.executable, "-B", "-m", "guest.timing", bench.turns,
                                      *bench.builds.values()], env=env)
    for label, samples in zip(bench.builds, json.loads(output)):
        times = {case: Timing(milliseconds) for case, milliseconds in samples.items()}
        print(f"  {label}")
        show(times)
        for case, plain, target in (
                ("desktop, a leaf", "desktop, no cgroup", 1.15),
                ("login, a scope and a leaf", "login, no cgroup", None),
                ("first run of a login", "first run of a login, no cgroup", None)):
            bench.report(f"{case}, against no cgroup", times[case].median / times[plain].median,
                         at_most=target if label == "this build" else None)
