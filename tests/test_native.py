"""The C unit tests, also under ASan and UBSan, and a short, seeded run of each fuzzer."""

import fcntl
import os
import subprocess

import pytest

from harness import BUILD, REPOSITORY

UNITS = sorted(path.stem for path in REPOSITORY.glob("tests/unit/test_*.c"))
FUZZERS = sorted(path.stem for path in REPOSITORY.glob("tests/fuzz/fuzz_*.c"))
FUZZ_SECONDS = os.environ.get("FUZZ_SECONDS")


def build(folder, program, *settings):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-j2", f"BUILD={folder}", *settings, folder / program],
                       cwd=REPOSITORY, check=True)
    return folder / program


@pytest.mark.parametrize("name", UNITS)
def test_unit(name, tmp_path):
    """On the objects of the ordinary build. There is no static cmocka to link them with."""
    program = build(BUILD, f"tests/unit/{name}", "STATIC=no")
    assert subprocess.run([program], cwd=tmp_path).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", UNITS)
def test_unit_sanitized(name, tmp_path):
    program = build(BUILD / "sanitized", f"tests/unit/{name}", "CFLAGS=-O1 -g",
                    "SANITIZE=address,undefined")
    assert subprocess.run([program], cwd=tmp_path).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzer(name, tmp_path):
    program = build(BUILD / "fuzz", f"tests/fuzz/{name}", "CFLAGS=-O1 -g", "CC=clang",
                    "SANITIZE=address,undefined,fuzzer-no-link")
    seeds = REPOSITORY / "tests/fuzz/corpus" / name.removeprefix("fuzz_")
    assert any(seeds.iterdir())
    runs = 1000 if name == "fuzz_git_agrees" else 20000  # that one starts git each time
    length = [f"-max_total_time={FUZZ_SECONDS}"] if FUZZ_SECONDS else ["-seed=1", f"-runs={runs}"]
    assert subprocess.run([program, *length, tmp_path, seeds], cwd=tmp_path).returncode == 0
