"""What the wheel and the npm tarball share: the programs, and what their licences ask for."""

from __future__ import annotations

import gzip
import io
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
BUILD = TOP / os.environ.get("HUTCH_BUILD", "build")
VERSION = (TOP / "VERSION").read_text().strip()
NAME = f"hutch-{VERSION}"
LICENSE = "MIT AND LGPL-2.1-only AND LGPL-2.1-or-later"
SOURCES = ("LICENSE", "Makefile", "VERSION", "pyproject.toml", "docs/python.md", "licenses", "man",
           "profiles", "scripts", "src")
LIBRARIES = ("libc6-dev", "libseccomp-dev", "libcap-ng-dev", "libjansson-dev")


def build_programs() -> dict[str, bytes]:
    folder = os.path.relpath(BUILD, TOP)  # make cannot take the spaces that TOP may have
    if subprocess.run(["make", "-s", f"-j{os.cpu_count() or 1}", f"BUILD={folder}"],
                      cwd=TOP).returncode != 0:
        needs = " ".join((TOP / "scripts/packages/build.txt").read_text().split())
        raise SystemExit(f"hutch did not build. On Debian and Ubuntu it needs: {needs}")
    programs = {}
    companions = [f"hutch-{source.name}" for source in sorted(TOP.glob("src/companions/*"))]
    for name in "hutch", "hutch-bwrap", *(name for name in companions if (BUILD / name).exists()):
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["strip", "-o", Path(scratch, name), BUILD / name], check=True)
            programs[name] = Path(scratch, name).read_bytes()
    return programs


def as_source(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.mtime = entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith(("/__pycache__", "/node_modules")) else entry


def source_archive(extras: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for source in SOURCES:
            archive.add(TOP / source, f"{NAME}/{source}", filter=as_source)
        for name, data in extras.items():
            entry = tarfile.TarInfo(f"{NAME}/{name}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), 6, mtime=0)


def library_versions() -> bytes:
    """Debian's names lead to the very source. The libraries may come from elsewhere, though."""
    script = """dpkg-query -Wf '${source:Package} ${source:Version}\\n' "$@" 2>/dev/null ||
        { getconf GNU_LIBC_VERSION; for name in libseccomp libcap-ng jansson; do
            echo $name $(pkg-config --modversion $name); done; }"""
    return subprocess.check_output(["sh", "-c", script, "sh", *LIBRARIES])


def notices() -> dict[str, bytes]:
    """The LGPL asks that users can link the programs anew, so the source goes along."""
    texts = {path.name: path.read_bytes() for path in [TOP / "LICENSE", *TOP.glob("licenses/*")]}
    return {**texts, "VERSIONS.txt": library_versions(), "source.tar.gz": source_archive({})}
