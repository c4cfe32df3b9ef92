"""What the tests of drafts share."""

import contextlib
import json
import os
import stat
import subprocess

import pytest

both_methods = pytest.mark.parametrize("method", ["overlay", "copy"])

# `set -e` overlooks a command after "!".
PRELUDE = 'set -e; not() { if "$@"; then echo "$* worked" >&2; exit 99; fi; }; '


class Draft:
    def __init__(self, user, method="auto", name="fix"):
        self.user, self.name = user, name
        self.flags = ["--draft", name, "--draft-by", method]

    def run(self, script, *flags, check=True):
        return self.user.run(*self.flags, *flags, "-c", PRELUDE + script, check=check)

    @contextlib.contextmanager
    def running(self, script):
        """The script has run, and its sandbox lives until the block ends."""
        with self.user.start(self.user.binary, "run", *self.flags, "-c",
                             f"set -e; ({script}) >&2; echo ready; cat", stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE) as process:
            assert process.stdout.readline() == b"ready\n"
            yield process

    def hutch(self, action, *words, **more):
        return self.user.hutch("draft", action, self.name, *words, **more)

    def patch(self, *words):
        return self.hutch("diff", *words, check=True).stdout

    def diff(self, *words):
        return json.loads(self.patch("--json", *words))

    def changes(self, *words):
        return {change["path"]: change["change"] for change in self.diff(*words)["changes"]}

    def held(self):
        return {change["path"] for change in self.diff()["changes"] if change["held"]}

    def apply(self, *words, code=0):
        done = self.hutch("apply", "--json", *words)
        assert done.returncode == code, done
        return json.loads(done.stdout)

    @property
    def folder(self):
        found, = self.user.home.glob(f".local/state/hutch/workspaces/*/drafts/{self.name}")
        return found


def drafts(user):
    listed = json.loads(user.hutch("draft", "list", "--json", check=True).stdout)
    return {draft["name"]: draft for draft in listed["drafts"]}


def snapshot(top, prefix=""):
    """Each path's mode and content. What is closed is opened for a moment."""
    found = {}
    for entry in os.scandir(top):
        mode = entry.stat(follow_symlinks=False).st_mode
        needed = 0o500 if stat.S_ISDIR(mode) else 0o400
        closed = mode & needed != needed and os.getuid() != 0
        if closed:
            os.chmod(entry, mode | needed)
        content = None
        if stat.S_ISLNK(mode):
            content = os.readlink(entry)
        elif stat.S_ISREG(mode):
            with open(entry, "rb") as file:
                content = file.read()
        elif stat.S_ISDIR(mode):
            found.update(snapshot(entry, f"{prefix}{entry.name}/"))
        if closed:
            os.chmod(entry, mode)
        found[prefix + entry.name] = stat.filemode(mode), content
    return found


def as_git_sees(tree):
    """Git knows no directories or FIFOs, and one bit of a file's mode."""
    return {path: (mode[0], mode[3] == "x", content) for path, (mode, content) in tree.items()
            if mode[0] in "-l" and not path.startswith(".git/")}


def commit_all(user):
    user.git("init", "-q")
    user.git("add", "-A")
    user.git("commit", "-qm", "Start")
