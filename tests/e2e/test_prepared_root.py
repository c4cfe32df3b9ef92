"""The prepared root. The host's /etc is stood in for by a folder that the tests change."""

import os
import shutil
import subprocess
import time

import pytest

from harness import UNPRIVILEGED, wait_until

LISTING = ("find /* -regex '/\\(proc\\|usr\\|tmp\\|sys\\)/.*' -prune -o -printf '%p %y %m %l\\n' "
           "| sort; "
           "find /etc -type f | sort | xargs -r sha256sum")
NO_STORE = {"XDG_STATE_HOME": "/nonexistent/state"}


def sources(mountinfo):
    """Of the root and the mounts in /etc. That of a root that was not prepared is "/"."""
    rows = [line.split() for line in mountinfo.splitlines()]
    return {row[4]: row[3] for row in rows if row[4] == "/" or row[4].startswith("/etc")}


class Host:
    def __init__(self, user):
        self.user = user
        self.etc = user.base / "etc"
        self.store = user.home / ".local/state/hutch/roots"
        for name in "services", "ssl/openssl.cnf", "fonts/fonts.conf":
            self.write(name, "first\n")
        self.write("shadow", "decoy\n")
        (self.etc / "os-release").symlink_to("../usr/lib/os-release")

    def write(self, name, text, mode=0o644):
        return self.user.write(self.etc / name, text, mode)

    def line(self, *words):
        return [self.user.bwrap_binary, "--dev-bind", "/", "/", "--bind", self.etc, "/etc",
                self.user.binary, "run", *words]

    def run(self, *words, **more):
        return self.user.outside(*self.line(*words), check=True, **more).stdout

    def mounts(self, *words, **more):
        return sources(self.run(*words, "cat", "/proc/self/mountinfo", **more))

    def warm(self):
        """Gives the folder that runs now mount."""
        time.sleep(0.03)  # what has changed within a tick of the clock is not copied
        self.run("true")
        return self.store / os.path.basename(self.mounts()["/"])


@pytest.fixture
def host(user):
    return Host(user)


def test_the_prepared_root_looks_like_its_entries(anyone):
    anyone.git("init", "-q")
    if anyone.is_root:
        os.chown(anyone.project, UNPRIVILEGED, UNPRIVILEGED)
    before = anyone.run("-c", LISTING, check=True, umask=0o077).stdout
    assert sources(anyone.run("cat", "/proc/self/mountinfo").stdout)["/"] != "/"
    assert anyone.run("-c", LISTING, check=True).stdout == before


def test_it_holds_nothing_that_is_private_on_the_host(host):
    host.write("protocols", "decoy\n", 0o640)
    host.user.git("init", "-q")
    host.warm()
    assert set(host.mounts()) == {"/", "/etc/fonts", "/etc/protocols"}
    assert host.user.outside("grep", "-rl", "decoy", host.store).stdout == ""
    assert host.store.stat().st_mode & 0o077 == 0


def test_each_workspace_gets_its_own_generated_files(host):
    for name in "one", "other":
        host.user.git("init", "-q", f"../{name}")
    for name in ["one", "other"] * 2:
        assert host.run("git", "config", "safe.directory", cwd=f"../{name}").endswith(f"/{name}\n")


def test_a_command_cannot_open_the_stash(host):
    host.user.write(".env", "TOKEN=decoy\n")
    host.warm()
    attempt = "cat .env; chmod 700 {0} && ls {0} && echo opened; true"
    assert host.run("-c", "mkdir -m 0 /tmp/own; " + attempt.format("/tmp/own")) == "opened\n"
    assert host.run("-c", attempt.format("/.hutch")) == ""


def edit_in_place(path):
    """The inode, the size and the time of modification all stay."""
    before = path.stat()
    with path.open("r+") as file:
        file.write("later")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "a file": lambda host: edit_in_place(host.etc / "services"),
    "a file in a folder": lambda host: edit_in_place(host.etc / "fonts/fonts.conf"),
    "a new entry": lambda host: host.write("java-99/release", "later\n"),
    "a removed entry": lambda host: (host.etc / "ssl/openssl.cnf").unlink(),
    "a mode": lambda host: (host.etc / "services").chmod(0o600),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_next_run_sees_a_change_on_the_host(host, change):
    host.warm()
    before = host.run("-c", LISTING)
    CHANGES[change](host)
    time.sleep(0.03)
    expected = host.run("-c", LISTING, env=NO_STORE)
    assert before != expected == host.run("-c", LISTING)
    host.warm()
    assert host.run("-c", LISTING) == expected


def test_options_still_shape_etc(host):
    host.warm()
    for _ in range(2):
        assert "x:4321:4321" in host.run("--user", "4321", "cat", "/etc/passwd")
        assert host.run("--hide", "/etc/services", "cat", "/etc/services") == ""
        assert host.run("--ro", "/etc/shadow", "cat", "/etc/shadow") == "decoy\n"


def test_no_sandbox_can_write_to_the_prepared_root(host):
    folder = host.warm()
    attempt = "echo evil >> {0}/services; touch ~/control"
    host.run("-c", attempt.format("/etc"))
    host.run("--rw", "~", "-c", attempt.format(folder / "etc"))
    assert (host.user.home / "control").exists()
    assert (folder / "etc/services").read_text() == "first\n"
    assert host.mounts("--rw", "~")["/"] == "/"


def test_old_folders_go_but_not_from_under_a_sandbox(host):
    host.warm()
    waiting = host.user.start(*host.line("-c", "touch ready; read word; cat /etc/services"),
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        wait_until((host.user.project / "ready").exists)
        for uid in range(2000, 2036):
            host.run("--user", str(uid), "true")
            assert 2 <= len(list(host.store.iterdir())) <= 32
    finally:
        output = waiting.communicate("go\n", timeout=60)[0]
    assert output == "first\n"


def test_runs_that_race_all_get_a_whole_etc(host):
    loop = 'for i in $(seq 30); do USER=u$((i % 11 * $$)) "$@" || exit; done'
    line = host.line("cat", "/etc/services", "/etc/fonts/fonts.conf")
    workers = [host.user.start("sh", "-c", loop, "sh", *line, stdout=subprocess.PIPE, text=True)
               for _ in range(4)]
    assert [worker.communicate()[0] for worker in workers] == ["first\n" * 60] * 4


@pytest.mark.parametrize("damage", [lambda folder: (folder / "etc/services").unlink(),
                                    shutil.rmtree,
                                    lambda folder: folder.rename(folder.parent / "new")])
def test_a_damaged_store_is_passed_over_and_mended(host, damage):
    expected = host.run("-c", LISTING)
    damage(host.warm())
    assert host.run("-c", LISTING) == expected
    assert (host.warm() / "etc/services").exists() and host.run("-c", LISTING) == expected


def test_root_makes_no_store_in_the_home_of_another(root):
    os.chown(root.home, UNPRIVILEGED, UNPRIVILEGED)
    root.run("true", check=True)
    assert not (root.home / ".local").exists()
    os.chown(root.home, 0, 0)
    root.run("true", check=True)
    assert (root.home / ".local/state/hutch/roots").exists()
