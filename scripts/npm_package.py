"""Packs the Node package, with the programs that make builds, into the folder that is named."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bundle import LICENSE, TOP, VERSION, build_programs, notices


def fill(package: Path) -> None:
    subprocess.run([TOP / "scripts/node/run", "tsc", "-p", TOP / "src/node", "--outDir",
                    package / "lib"], check=True)
    programs = {f"bin/{name}": program for name, program in build_programs().items()}
    about = {
        **json.loads((TOP / "src/node/package.json").read_text()),
        "version": VERSION,
        "license": LICENSE,
        "cpu": [subprocess.check_output(["node", "-p", "process.arch"], text=True).strip()],
        "bin": {"hutch": "bin/hutch", "hutch-bwrap": "bin/hutch-bwrap", "hutch-sh": "bin/hutch"},
    }
    files = {**programs, **{f"licenses/{name}": text for name, text in notices().items()},
             "README.md": (TOP / "docs/node.md").read_bytes(),
             "package.json": json.dumps(about, indent=2).encode()}
    for name, data in files.items():
        (package / name).parent.mkdir(exist_ok=True)
        (package / name).write_bytes(data)
        (package / name).chmod(0o755 if name in programs else 0o644)


if __name__ == "__main__":
    os.makedirs(folder := os.path.abspath(sys.argv[1]), exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        fill(Path(scratch))
        packed = subprocess.check_output(["npm", "pack", "--silent", "--pack-destination", folder],
                                         cwd=scratch, text=True)
    print(Path(sys.argv[1], packed.strip()))
