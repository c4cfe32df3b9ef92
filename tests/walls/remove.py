"""make test-walls [W='WORD...']: removes each wall in a scratch build, and sees its test fail.

Every *.walls file here has rows like this one. Only the named test is run against that build, so it
is that test which must be harmless without the wall.

    The name of the wall
    in    src/folder/file.c
    cut   text that occurs once in the file, with any white space standing for any other
    put   the text that takes its place
    test  test_file.py::test_name
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections import namedtuple
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]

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


def is_noticed(wall, scratch):
    path = scratch / wall.file
    source = path.read_text()
    path.write_text(without(wall, source))
    subprocess.run(["make", "-s", "-j2", "CFLAGS=-O1 -w"], cwd=scratch, check=True)
    done = subprocess.run([sys.executable, "-m", "pytest", "-qx", f"tests/e2e/{wall.test}"],
                          cwd=scratch, capture_output=True, text=True)
    path.write_text(source)
    return done.returncode == 1 and " 1 failed" in " " + done.stdout.splitlines()[-1]


def main():
    walls = [wall for wall in read_walls()
             if not sys.argv[1:] or any(word in wall.name + wall.test for word in sys.argv[1:])]
    unnoticed = 0
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder) / "hutch"
        shutil.copytree(REPOSITORY, scratch, symlinks=True,
                        ignore=shutil.ignore_patterns(".git", "build"))
        for wall in walls:
            noticed = is_noticed(wall, scratch)
            unnoticed += not noticed
            print("noticed  " if noticed else "UNNOTICED", wall.name, flush=True)
    print(f"{len(walls) - unnoticed} of {len(walls)} removed walls were noticed")
    return unnoticed > 0


if __name__ == "__main__":
    sys.exit(main())
