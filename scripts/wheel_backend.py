"""A PEP 517 backend. The wheel holds the programs that make builds, and the Python package."""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import subprocess
import sys
import zipfile
from pathlib import Path

from bundle import BUILD, LICENSE, NAME, TOP, VERSION, build_programs, notices, source_archive

METADATA = f"""\
Metadata-Version: 2.1
Name: hutch
Version: {VERSION}
Summary: A fast sandbox for commands that nobody reviewed
License: {LICENSE}
Requires-Python: >=3.9
Classifier: Framework :: Pytest
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Description-Content-Type: text/markdown

{(TOP / "docs/python.md").read_text(encoding="utf-8")}""".encode()


def platform_tag(program: Path) -> str:
    """An index takes only a wheel that runs without the builder's libraries.

    hutch itself then needs none. Its companions need a glibc as new as this one.
    """
    libc, version = platform.libc_ver()
    headers = subprocess.check_output(["readelf", "--program-headers", program], text=True)
    is_portable = libc == "glibc" and "INTERP" not in headers
    system = "manylinux_" + "_".join(version.split(".")[:2]) if is_portable else "linux"
    return f"py3-none-{system}_{platform.machine()}"


def wheel_files(programs: dict[str, bytes], tag: str) -> dict[str, bytes]:
    package = TOP / "src/python/hutch"
    files = {f"hutch/{path.name}": path.read_bytes()
             for path in sorted([*package.glob("*.py"), package / "py.typed"])}
    # A wheel can hold no link.
    for name, program in {**programs, "hutch-sh": programs["hutch"]}.items():
        files[f"{NAME}.data/scripts/{name}"] = program
    for page in sorted(TOP.glob("man/*.[0-9]")):
        files[f"{NAME}.data/data/share/man/man{page.name[-1]}/{page.name}"] = page.read_bytes()
    about = {
        "METADATA": METADATA,
        **{f"licenses/{name}": text for name, text in notices().items()},
        "WHEEL": (f"Wheel-Version: 1.0\nGenerator: hutch\nRoot-Is-Purelib: false\nTag: {tag}\n"
                  ).encode(),
        "entry_points.txt": b"[pytest11]\nhutch = hutch.pytest_plugin\n",
    }
    return {**files, **{f"{NAME}.dist-info/{name}": data for name, data in about.items()}}


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    programs, tag = build_programs(), platform_tag(BUILD / "hutch")
    files, record = wheel_files(programs, tag), f"{NAME}.dist-info/RECORD"
    files[record] = "".join([*map(record_line, files, files.values()), f"{record},,\n"]).encode()

    name = f"{NAME}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if "/scripts/" in path else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{NAME}.tar.gz"
    Path(sdist_directory, name).write_bytes(source_archive({"PKG-INFO": METADATA}))
    return name


if __name__ == "__main__":
    os.makedirs(sys.argv[1], exist_ok=True)
    print(Path(sys.argv[1], build_wheel(sys.argv[1])))
