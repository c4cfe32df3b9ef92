"""The C unit tests and a short, seeded run of each fuzzer, all under ASan and UBSan."""

import fcntl
import os
import subprocess

import pytest

from harness import BUILD, REPOSITORY

UNITS = sorted(path.stem for path in REPOSITORY.glob("tests/unit/test_*.c"))
FUZZERS = sorted(path.stem for path in REPOSITORY.glob("tests/fuzz/fuzz_*.c"))
FUZZ_SECONDS = os.environ.get("FUZZ_SECONDS")


def build(variant, program, *settings):
    folder = BUILD / variant
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-j2", f"BUILD={folder}", "CFLAGS=-O1 -g", *settings,
                        folder / program], cwd=REPOSITORY, check=True)
    return folder / program


@pytest.mark.parametrize("name", UNITS)
def test_unit(name, tmp_path):
    program = build("sanitized", f"tests/unit/{name}", "SANITIZE=address,undefined")
    assert subprocess.run([program], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzer(name, tmp_path):
    program = build("fuzz", f"tests/fuzz/{name}", "CC=clang",
                    "SANITIZE=address,undefined,fuzzer-no-link")
    seeds = REPOSITORY / "tests/fuzz/corpus" / name.removeprefix("fuzz_")
    assert any(seeds.iterdir())
    length = [f"-max_total_time={FUZZ_SECONDS}"] if FUZZ_SECONDS else ["-seed=1", "-runs=20000"]
    assert subprocess.run([program, *length, tmp_path, seeds], cwd=tmp_path).returncode == 0
