"""make bench [B='TOPIC...']: measures hutch beside its peers, against the targets.

Each other module in this folder that has `def measure(bench: Bench) -> None` is a topic.
The figures also go to build/bench.json, and the chart to build/speed.svg.
"""

import dataclasses
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType
from typing import TextIO

from core import Bench
from core_chart import draw

BUILD = Path(os.environ["HUTCH_BUILD"])
UNPRIVILEGED = 61000


def find_topics(wanted: list[str]) -> dict[str, ModuleType]:
    modules = {path.stem: importlib.import_module(path.stem)
               for path in sorted(Path(__file__).parent.glob("*.py")) if path.stem != "main"}
    topics = {name.removeprefix("core_"): module for name, module in modules.items()
              if hasattr(module, "measure")}
    if not set(wanted) <= set(topics):
        sys.exit(f"the topics are: {' '.join(topics)}")
    return {name: topics[name] for name in wanted or sorted(topics, key=lambda n: n != "start")}


def measure(topics: dict[str, ModuleType], base: Path, figures: TextIO, chart: TextIO) -> None:
    if os.getuid() == 0:
        os.chown(base / "home", UNPRIVILEGED, UNPRIVILEGED)
        os.setgroups([])
        os.setgid(UNPRIVILEGED)
        os.setuid(UNPRIVILEGED)
    os.environ.clear()
    os.environ.update(PATH="/usr/local/bin:/usr/bin:/bin:/usr/sbin", HOME=str(base / "home"),
                      USER="bench", LANG="C.UTF-8")
    os.chdir(base)
    bench = Bench(base, base / "home")
    for name, topic in topics.items():
        print(f"\n{name}: {(topic.__doc__ or '').splitlines()[0]}", flush=True)
        os.chdir(bench.project)
        topic.measure(bench)

    json.dump([dataclasses.asdict(figure) for figure in bench.figures], figures, indent=1)
    chart.write(draw(bench.start_up))
    missed = [figure.name for figure in bench.figures if figure.met is False]
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery target is met.")


def main() -> int:
    topics = find_topics(sys.argv[1:])
    base = Path(tempfile.mkdtemp(prefix="hutch-bench-", dir="/var/tmp"))
    base.chmod(0o755)
    (base / "home").mkdir()
    for program in "hutch", "hutch-bwrap", "turns":
        shutil.copy(BUILD / program, base)
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores, unprivileged", flush=True)

    # A child gives up root, so that this process can still tidy up after it.
    child = os.fork()
    if child == 0:
        try:
            with open(BUILD / "bench.json", "w") as figures, \
                    open(BUILD / "speed.svg", "w") as chart:
                measure(topics, base, figures, chart)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        sys.stdout.flush()
        os._exit(0)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", base])
        shutil.rmtree(base)


if __name__ == "__main__":
    sys.exit(main())
