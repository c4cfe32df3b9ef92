"""make test-walls [W='WORD...']: removes each wall in a scratch build, and sees its test fail.

Every *.walls file here has rows like this one. Only the named test is run against that build, so it
is that test which must be harmless without the wall.

    The name of the wall
    in    src/folder/file.c
    cut   text that occurs once in the file, with any white space standing for any other
    put   the text that takes its place
    test  test_file.py::test_name

A word picks the walls that have it in their name, file or test. As the control, the same tests must
first pass on a scratch build that has every wall.
"""

import os
import queue
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))

Wall = namedtuple("Wall", "name file cut put test")


def read_walls():
    for table in sorted(REPOSITORY.glob("tests/walls/*.walls")):
        for row in table.read_text().strip().split("\n\n"):
            name, *lines = row.splitlines()
            yield Wall(name, *[line[6:] for line in lines])


def without(wall, source):
    pattern = r"\s+".join(map(re.escape, wall.cut.split()))
    changed, count = re.subn(pattern, lambda _: wall.put, source)
    assert count == 1, f"{wall.name}: its text occurs {count} times in {wall.file}"
    return changed


def build(tree):
    return subprocess.run(["make", "-s", f"-j{CORES}", "BUILD=build", "CFLAGS=-O0 -w"],
                          cwd=tree).returncode == 0


def run_tests(tree, *words):
    env = {**os.environ, "HUTCH_BUILD": str(tree / "build"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run([sys.executable, "-m", "pytest", "-q", *words], cwd=tree / "tests/e2e",
                          env=env, capture_output=True, text=True)


def restore(tree, whole, wall):
    """Puts back the source and what was built from it, with their times, so make skips them."""
    built = [path.relative_to(whole) for path in whole.glob("build/**/*") if path.is_file()]
    for name in wall.file, *built:
        if (tree / name).stat().st_mtime_ns != (whole / name).stat().st_mtime_ns:
            shutil.copy2(whole / name, tree / name)


def verdict(wall, tree):
    path = tree / wall.file
    path.write_text(without(wall, path.read_text()))
    if not build(tree):
        return "UNBUILT"
    done = run_tests(tree, "-x", "--tb=no", wall.test)
    failed = done.returncode == 1 and " 1 failed" in " " + done.stdout.splitlines()[-1]
    return "noticed" if failed else "UNNOTICED"


def remove_each(walls, whole):
    """Gives each wall's verdict. Tests often wait, so there are more trees than cores."""
    trees = queue.Queue()
    for number in range(2 * CORES):
        trees.put(shutil.copytree(whole, whole.with_name(str(number)), symlinks=True))

    def remove(wall):
        tree, began = trees.get(), time.monotonic()
        try:
            found = verdict(wall, tree)
        finally:
            restore(tree, whole, wall)
            trees.put(tree)
        print(f"{found:<9} {time.monotonic() - began:5.1f} s  {wall.name}\n", end="", flush=True)
        return found

    with ThreadPoolExecutor(2 * CORES) as pool:
        return list(pool.map(remove, walls))


def main(words):
    walls = [wall for wall in read_walls()
             if not words or any(word in wall.name + wall.file + wall.test for word in words)]
    if not walls:
        return "no wall has one of those words"
    for wall in walls:
        without(wall, (REPOSITORY / wall.file).read_text())

    with tempfile.TemporaryDirectory() as folder:
        whole = shutil.copytree(REPOSITORY, Path(folder) / "whole", symlinks=True,
                                ignore=shutil.ignore_patterns(".git", "build"))
        if not build(whole):
            return "hutch does not build"
        control = run_tests(whole, "-p", "xdist.plugin", "-n", str(2 * CORES),
                            *sorted({wall.test for wall in walls}))
        if control.returncode:
            return control.stdout + control.stderr + "these tests fail with every wall in place"
        verdicts = remove_each(walls, whole)

    print(f"{verdicts.count('noticed')} of {len(walls)} removed walls were noticed")
    return verdicts.count("noticed") < len(walls)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
