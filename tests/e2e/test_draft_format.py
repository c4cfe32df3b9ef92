"""The drafts that hutch 0.1 stored still open and apply, whole.

fixtures/format1.json has a draft of each method, made by that release from the scripts in it. A
stamp holds an inode number and a ctime, so each one is given anew for the files that are made here.
"""

import json
import os
import stat
import struct
from pathlib import Path

import pytest

from drafting import Draft, both_methods, drafts, snapshot

FIXTURE = json.loads((Path(__file__).parent / "fixtures/format1.json").read_text())


def stamp(path):
    status, digest = path.lstat(), 1
    for word in (status.st_ino, status.st_size, status.st_mode, *divmod(status.st_mtime_ns, 10**9),
                 *divmod(status.st_ctime_ns, 10**9), struct.calcsize("7Q")):
        digest = (digest ^ word) * 0x9e3779b97f4a7c15 % 2**64
        digest = (digest ^ digest >> 32) * 0xd6e8feb86659fd93 % 2**64
        digest ^= digest >> 29
    return f"{digest:x}"


def restore(user, method):
    user.shell(FIXTURE["start"])
    Draft(user, name="other").run("true")
    folder = Draft(user, name="other").folder.with_name("fix")
    stored = FIXTURE[method]
    for name, (mode, content, attributes) in stored["entries"].items():
        path = folder / name
        if stat.S_ISDIR(mode):
            path.mkdir(stat.S_IMODE(mode))
        elif stat.S_ISLNK(mode):
            path.symlink_to(content)
        else:
            os.mknod(path, mode)
            if content:
                path.write_text(content)
        for key, value in attributes.items():
            os.setxattr(path, key, value.encode())
    user.own(folder)
    for name, records in stored["lists"].items():
        user.write(folder / name, "".join(
            record.replace("HOST", stamp(user.project / path) if "HOST" in record else "")
            .replace("COPY", stamp(folder / "files" / path) if "COPY" in record else "")
            + f" {path}\0" for record, path in records))


@both_methods
@pytest.mark.parametrize("more", ["", "echo more >> edited; mv new/deep later"])
def test_a_draft_of_the_first_release_applies_whole(user, method, more):
    restore(user, method)
    direct = user.home / "direct"
    user.shell(f"mkdir {direct}; cd {direct}; {FIXTURE['start']}; {FIXTURE['run']}; {more}")
    assert drafts(user)["fix"]["method"] == method
    if more:
        Draft(user).run(more)
    assert Draft(user).apply("--ignored", ".", ".vscode")["dropped"]
    assert snapshot(user.project) == snapshot(direct)


@both_methods
def test_it_still_knows_a_conflict_from_a_touch(user, method):
    restore(user, method)
    user.shell("touch edited; echo host >> gone")
    assert Draft(user).apply(code=1)["conflicts"] == ["gone"]
