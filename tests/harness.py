"""What the end-to-end tests share: a user with a home and a project, who runs hutch."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("HUTCH_BUILD", REPOSITORY / "build"))
COMPANIONS = [name for source in REPOSITORY.glob("src/companions/*")
              if (BUILD / (name := f"hutch-{source.name}")).exists()]
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

# The prefix that scripts/install-tools fills.
TOOLS = Path("/var/cache" if os.getuid() == 0 else
             os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hutch-tests/prefix"

# When the tests run as root, "unprivileged" is this uid, which has no entry in /etc/passwd.
UNPRIVILEGED = 61000

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))

TRACER = r"(^|/)(strace|fail_call)\b"
IS_SANITIZED = "ASAN_OPTIONS" in os.environ


class User:
    """`home` is this user's alone, and `project` is an empty folder in it, where commands start.

    `base` is the home's parent, for decoys that belong to neither. `env` is the whole environment.
    """

    def __init__(self, uid, base, programs):
        self.uid = uid
        self.gid = uid if uid != os.getuid() else os.getgid()
        self.base = base
        self.home = base / "home"
        self.project = self.home / "project"
        self.binary = str(programs / "hutch")
        self.bwrap_binary = str(programs / "hutch-bwrap")
        self.env = {"PATH": SYSTEM_PATH, "HOME": str(self.home), "USER": "tester",
                    "LANG": "C.UTF-8"}
        self.env.update({k: v for k, v in os.environ.items() if k.endswith("SAN_OPTIONS")})
        self.project.mkdir(parents=True)
        for folder in base, self.home, self.project:
            os.chown(folder, self.uid, self.gid)

    @property
    def is_root(self):
        return self.uid == 0

    def own(self, path):
        """Gives a tree to this user."""
        if self.uid != os.getuid():
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.gid}", path], check=True)

    def write(self, path, content="", mode=None):
        """Writes a file of this user's, with its folders. A relative path is in the project."""
        path = self.project / path
        created = [path] + [folder for folder in path.parents if not folder.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        for each in created:
            os.chown(each, self.uid, self.gid)
        if mode is not None:
            path.chmod(mode)
        return path

    def options(self, env=None, cwd=None, **more):
        """Keywords for subprocess. `env` adds to the user's; a value of None removes a name."""
        merged = {k: str(v) for k, v in {**self.env, **(env or {})}.items() if v is not None}
        options = {"env": merged, "cwd": self.project / (cwd or "."), **more}
        if self.uid != os.getuid():
            options.update(user=self.uid, group=self.gid, extra_groups=[])
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return options

    def _launch(self, how, command, more):
        words, options = [os.fspath(word) for word in command], self.options(**more)
        is_traced = any(re.search(TRACER, os.fsdecode(word)) for word in words)
        if "ASAN_OPTIONS" in options["env"] and is_traced:
            options["env"]["ASAN_OPTIONS"] += ":detect_leaks=0"  # which needs ptrace for itself
        return how(words, **options)

    def start(self, *command, **more):
        """Starts any command as this user, outside the sandbox."""
        return self._launch(subprocess.Popen, command, more)

    def outside(self, *command, check=False, **more):
        """Runs any command as this user, outside the sandbox, and captures its output as text."""
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120}
        if more.get("text", True):
            defaults.update(text=True, errors="surrogateescape")
        done = self._launch(subprocess.run, command, {**defaults, **more})
        assert not check or done.returncode == 0, (command, done.stdout, done.stderr)
        return done

    def shell(self, script, check=True, **more):
        """Runs shell text outside the sandbox, with $HUTCH_BIN naming the program."""
        env = {"HUTCH_BIN": self.binary, **more.pop("env", {})}
        return self.outside("bash", "-c", script, check=check, env=env, **more)

    def hutch(self, *words, **more):
        """hutch WORDS..."""
        return self.outside(self.binary, *words, **more)

    def run(self, *words, **more):
        """hutch run WORDS..."""
        return self.hutch("run", *words, **more)

    def result(self, *words, **more):
        """hutch run --json WORDS..., parsed."""
        done = self.run("--json", *words, **more)
        result = json.loads(done.stdout)
        assert result["exit_code"] == done.returncode
        return result

    def need(self, program):
        """The path of a real program, or a skip. One from TOOLS goes on the end of the PATH."""
        if not shutil.which(program, path=self.env["PATH"]):
            self.env["PATH"] += f":{TOOLS}/bin"
        return shutil.which(program, path=self.env["PATH"]) or pytest.skip(
            f"{program} is not installed; scripts/test installs it with apt or micromamba")

    def both(self, script, outcome, *flags, clean=":", **more):
        """Runs shell text inside, then `clean`, then the text outside, which so cannot help the
        first run. Both must give the same exit code and matches of `outcome`, which are returned.
        """
        inside = self.run(*flags, "-c", script, **more)
        self.shell(clean)
        outside = self.shell(script, check=False, **more)
        found = [(done.returncode, re.findall(outcome, done.stdout + done.stderr, re.MULTILINE))
                 for done in (inside, outside)]
        assert found[0] == found[1] and found[0][1], "\n".join(
            [str(found), inside.stdout, inside.stderr, outside.stdout, outside.stderr])
        return found[0]

    def git(self, *words, **more):
        """Runs git outside, as someone with a name, and gives its output."""
        if not (self.home / ".gitconfig").exists():
            self.write(self.home / ".gitconfig",
                       "[user]\nname = Test\nemail = test@example.org\n"
                       "[init]\ndefaultBranch = main\n")
        return self.outside("git", *words, check=True, **more).stdout


def wait_until(condition, seconds=30):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def proc_text(pid, name):
    """A file in /proc/PID. It is empty once the process has gone, as it can at any moment."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children_of(pid):
    return [int(child) for child in proc_text(pid, f"task/{pid}/children").split()]


def processes_with(marker):
    """The live processes on this machine that have `marker` in their command line."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
        except OSError:
            pass
    return found
