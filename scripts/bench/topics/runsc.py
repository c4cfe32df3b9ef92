"""Start to exit of /bin/true under --runtime runsc, beside runsc on its own."""

import json
import os
from pathlib import Path

from core import Bench, Command


def runsc_command(bench: Bench, runsc: Path) -> Command:
    """A rootless container on the host's /usr and the project, with no walls around runsc."""
    bundle = bench.home / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    for link in "bin", "lib", "lib64":
        (bundle / "rootfs" / link).symlink_to(f"usr/{link}")
    (bundle / "config.json").write_text(json.dumps({
        "ociVersion": "1.0.0", "root": {"path": "rootfs"},
        "process": {"args": ["/bin/true"], "cwd": "/work"},
        "mounts": [
            {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["ro"]},
            {"destination": "/work", "type": "bind", "source": str(bench.project)}]}))
    return [runsc, "--root", bundle / "state", "--rootless", "--ignore-cgroups", "--network=none",
            "--file-access=shared", "--overlay2=none", "run", "--bundle", bundle, "bench"]


def measure(bench: Bench) -> None:
    runsc = Path(bench.hutch).with_name("runsc")
    if not runsc.exists():
        print("  this needs runsc on the PATH")
        return
    os.environ["PATH"] += f":{runsc.parent}"
    ours, theirs = bench.take_turns({
        "hutch run --runtime runsc": [bench.hutch, "run", "--runtime", "runsc", "/bin/true"],
        "runsc run": runsc_command(bench, runsc)}, rounds=60).values()
    bench.report("hutch under runsc against runsc alone", ours.median / theirs.median, at_most=1.15)
