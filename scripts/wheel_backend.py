"""A PEP 517 backend. The wheel holds the programs that make builds, and the Python package."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
VERSION = (TOP / "VERSION").read_text().strip()
NAME = f"hutch-{VERSION}"
TAG = f"py3-none-linux_{platform.machine()}"
SOURCES = ("LICENSE", "Makefile", "VERSION", "pyproject.toml", "docs/python.md", "man", "profiles",
           "scripts", "src")

METADATA = f"""\
Metadata-Version: 2.1
Name: hutch
Version: {VERSION}
Summary: A fast sandbox for commands that nobody reviewed
License: MIT
Requires-Python: >=3.9
Classifier: Framework :: Pytest
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Description-Content-Type: text/markdown

{(TOP / "docs/python.md").read_text(encoding="utf-8")}""".encode()


def build_programs() -> dict[str, bytes]:
    build = TOP / os.environ.get("HUTCH_BUILD", "build")
    folder = os.path.relpath(build, TOP)  # make cannot take the spaces that TOP may have
    if subprocess.run(["make", "-s", f"-j{os.cpu_count() or 1}", f"BUILD={folder}"],
                      cwd=TOP).returncode != 0:
        needs = " ".join((TOP / "scripts/packages/build.txt").read_text().split())
        raise SystemExit(f"hutch did not build. On Debian and Ubuntu it needs: {needs}")
    programs = {}
    companions = [f"hutch-{source.name}" for source in sorted(TOP.glob("src/companions/*"))]
    for name in "hutch", "hutch-bwrap", *(name for name in companions if (build / name).exists()):
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["strip", "-o", Path(scratch, name), build / name], check=True)
            programs[name] = Path(scratch, name).read_bytes()
    # A wheel can hold no link.
    return {**programs, "hutch-sh": programs["hutch"]}


def wheel_files() -> dict[str, bytes]:
    package = TOP / "src/python/hutch"
    files = {f"hutch/{path.name}": path.read_bytes()
             for path in sorted([*package.glob("*.py"), package / "py.typed"])}
    for name, program in build_programs().items():
        files[f"{NAME}.data/scripts/{name}"] = program
    for page in sorted(TOP.glob("man/*.[0-9]")):
        files[f"{NAME}.data/data/share/man/man{page.name[-1]}/{page.name}"] = page.read_bytes()
    about = {
        "METADATA": METADATA,
        "LICENSE": (TOP / "LICENSE").read_bytes(),
        "WHEEL": (f"Wheel-Version: 1.0\nGenerator: hutch\nRoot-Is-Purelib: false\nTag: {TAG}\n"
                  ).encode(),
        "entry_points.txt": b"[pytest11]\nhutch = hutch.pytest_plugin\n",
    }
    return {**files, **{f"{NAME}.dist-info/{name}": data for name, data in about.items()}}


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    files, record = wheel_files(), f"{NAME}.dist-info/RECORD"
    files[record] = "".join([*map(record_line, files, files.values()), f"{record},,\n"]).encode()

    name = f"{NAME}-{TAG}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if "/scripts/" in path else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{NAME}.tar.gz"
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        for source in SOURCES:
            archive.add(TOP / source, f"{NAME}/{source}",
                        filter=lambda entry: None if "__pycache__" in entry.name else entry)
        about = tarfile.TarInfo(f"{NAME}/PKG-INFO")
        about.size = len(METADATA)
        archive.addfile(about, io.BytesIO(METADATA))
    return name


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
