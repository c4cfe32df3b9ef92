"""--home keep, and the package caches under --downloads."""

import json
import signal
import subprocess

import pytest

from harness import SYSTEM_PATH, wait_until
from mcp_client import Client

KEEP = ("--home", "keep")
DOWNLOAD = ("--downloads", "keep")


@pytest.fixture
def with_cargo(anyone):
    """Someone with a stand-in for cargo, and one package of their own."""
    anyone.write(anyone.home / ".cargo/bin/cargo", "#!/bin/sh\necho cargo\n", 0o755)
    anyone.write(anyone.home / ".cargo/registry/cache/old", "old\n")
    anyone.env["PATH"] = f"{anyone.home}/.cargo/bin:{SYSTEM_PATH}"
    return anyone


def output(user, *words, **more):
    done = user.run(*words, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def kept_home(user):
    (home,) = user.home.glob(".local/state/hutch/workspaces/*/home")
    return home


def test_a_kept_home_lasts_and_belongs_to_one_workspace(anyone):
    anyone.write(anyone.home / "diary", "private")
    other = anyone.write(anyone.home / "other/file").parent
    output(anyone, *KEEP, "-c", "mkdir ~/.cache && echo kept > ~/.cache/file")
    look = ("-c", "cat ~/.cache/file ~/diary 2>/dev/null; true")
    assert output(anyone, *KEEP, *look) == "kept\n"
    assert output(anyone, *look) == ""
    assert output(anyone, *KEEP, *look, cwd=other) == ""
    assert not (anyone.home / ".cache").exists()


@pytest.mark.parametrize("workspace", ["none", "~"])
def test_a_kept_home_needs_a_workspace_apart_from_it(user, workspace):
    done = user.run(*KEEP, "--workspace", workspace, "true")
    assert done.returncode == 125 and "--home fresh" in done.stderr


def test_state_that_cannot_be_written_is_a_clear_error(user):
    done = user.run(*KEEP, "true", env={"XDG_STATE_HOME": "/usr/share/state"})
    assert done.returncode == 125 and "XDG_STATE_HOME" in done.stderr


@pytest.mark.parametrize("plant", ["ln -s {decoy} ~/.cargo", "echo work > ~/.cargo",
                                   "mkdir ~/.cargo; ln -s {decoy} ~/.cargo/bin",
                                   "mkdir -m 0 ~/.cargo", "mkfifo ~/.cargo", "chmod 0 ~"])
def test_what_a_run_leaves_at_a_mount_point_leads_nowhere(with_cargo, plant):
    decoy = with_cargo.write(with_cargo.base / "decoy/file").parent
    output(with_cargo, *KEEP, "--toolchains", "none", "-c", plant.format(decoy=decoy))
    assert output(with_cargo, *KEEP, "cargo") == "cargo\n"
    assert [path.name for path in decoy.iterdir()] == ["file"]
    if "work" in plant:
        assert (kept_home(with_cargo) / ".cargo.moved-1").read_text() == "work\n"


def test_a_file_can_be_shown_in_a_kept_home(user):
    path = user.write(user.home / "deep/er/data", "data")
    assert output(user, *KEEP, "--ro", path, "cat", path) == "data"
    user.shell("ln -s deep/er ~/link")
    assert output(user, *KEEP, "--ro", "~/link", "-c", "cat ~/link/data") == "data"


def test_root_keeps_a_home_in_another_users_workspace(root):
    subprocess.run(["chown", "-R", "61001:61001", root.project], check=True)
    output(root, *KEEP, "-c", "echo kept > ~/file")
    assert output(root, *KEEP, "-c", "cat ~/file") == "kept\n"


CHANGE = "cd ~/.cargo/registry/cache && echo changed >> old && echo new > new"
LOOK = ("-c", "cat ~/.cargo/registry/cache/*")


def assert_untouched(user):
    cache = user.home / ".cargo/registry/cache"
    assert {path.name: path.read_text() for path in cache.iterdir()} == {"old": "old\n"}
    assert not (user.home / ".cargo/git").exists()


def test_the_users_packages_can_be_read_and_not_changed(with_cargo):
    assert output(with_cargo, *LOOK) == "old\n"
    assert "Read-only file system" in with_cargo.run("-c", CHANGE).stderr
    assert_untouched(with_cargo)


def test_kept_downloads_lie_over_the_users_for_this_workspace_alone(with_cargo):
    other = with_cargo.write(with_cargo.home / "other/file").parent
    output(with_cargo, *DOWNLOAD, "-c", f"{CHANGE} && echo repository > ~/.cargo/git/db")
    assert_untouched(with_cargo)
    assert output(with_cargo, *LOOK) == "new\nold\nchanged\n"
    assert output(with_cargo, "-c", "cat ~/.cargo/git/db") == "repository\n"
    assert output(with_cargo, *LOOK, cwd=other) == "old\n"
    assert "Read-only file system" in with_cargo.run("-c", CHANGE).stderr

    with_cargo.write(with_cargo.home / ".cargo/registry/cache/recent", "recent\n")
    assert output(with_cargo, *DOWNLOAD, *LOOK) == "new\nold\nchanged\nrecent\n"


def test_downloads_with_a_network_work_and_are_thrown_away(with_cargo):
    output(with_cargo, "--net", "host", "-c", CHANGE)
    assert output(with_cargo, *LOOK) == "old\n"
    assert_untouched(with_cargo)


def test_downloads_that_are_thrown_away_count_as_memory(with_cargo):
    fill = "for x in /tmp ~/.cargo/registry; do head -c 40M /dev/zero > $x/big; done; sleep 20"
    flags = "--net host --limits-by watch --memory 64M --tmp-size 50M".split()
    assert with_cargo.result(*flags, "-c", fill)["status"] == "out_of_memory"


@pytest.mark.parametrize("root", ["/no/such/cargo", "/usr/share/cargo-home"])
def test_a_cache_in_a_read_only_place_takes_downloads(with_cargo, root):
    with_cargo.env["CARGO_HOME"] = root
    registry = "${CARGO_HOME}/registry"
    output(with_cargo, "--net", "host", "-c", f"mkdir -p {registry}/thrown-away")
    output(with_cargo, *DOWNLOAD, "-c", f"mkdir -p {registry}/kept")
    assert output(with_cargo, "-c", f"ls {registry}") == "kept\n"


def test_a_kept_home_keeps_its_downloads(with_cargo):
    output(with_cargo, *KEEP, "--net", "host", "-c", CHANGE)
    assert output(with_cargo, *KEEP, *LOOK) == "new\nold\nchanged\n"
    assert_untouched(with_cargo)


def test_downloads_are_kept_where_no_overlay_can_be_written(with_cargo):
    state = subprocess.check_output(["mktemp", "-d", "-p", "/dev/shm"], text=True).strip()
    try:
        with_cargo.own(state)
        with_cargo.env["XDG_STATE_HOME"] = state
        result = with_cargo.result(*DOWNLOAD, "-c", "cd ~/.cargo/registry; mkdir cache; "
                                   "echo new > cache/new")
        assert result["exit_code"] == 0 and "without it" in " ".join(result["notes"])
        assert output(with_cargo, *LOOK) == "new\nold\n"

        with_cargo.write("pnpm-lock.yaml")
        old = with_cargo.write(with_cargo.home / ".local/share/pnpm/old", "old\n")
        done = with_cargo.run(*DOWNLOAD, "-c", f"echo new >> {old} && cat {old}")
        assert done.stdout == "old\nnew\n" and "do not last" in done.stderr
        assert output(with_cargo, "cat", old) == old.read_text() == "old\n"
    finally:
        subprocess.run(["rm", "-rf", state], check=True)


def test_two_downloads_take_turns(with_cargo):
    first = with_cargo.start(with_cargo.binary, "run", *DOWNLOAD, "-c", "touch started; read _",
                             stdin=subprocess.PIPE)
    try:
        wait_until((with_cargo.project / "started").exists)
        impatient = with_cargo.run(*DOWNLOAD, "--timeout", "100ms", "true")
        assert impatient.returncode == 125 and "still downloading" in impatient.stderr
        assert output(with_cargo, *KEEP, "--net", "host", *LOOK) == "old\n"
        second = with_cargo.start(with_cargo.binary, "run", *DOWNLOAD, "true",
                                  stderr=subprocess.PIPE)
        assert b"waiting" in second.stderr.readline()
    finally:
        first.communicate(b"\n")
    second.communicate(timeout=30)
    assert second.returncode == 0


@pytest.fixture
def downloading(with_cargo):
    """A run that holds the lock on the downloads until it is sent a line."""
    with with_cargo.start(with_cargo.binary, "run", *DOWNLOAD, "-c", "touch started; read _",
                          stdin=subprocess.PIPE) as first:
        wait_until((with_cargo.project / "started").exists)
        yield first


def test_a_signal_during_the_wait_for_downloads_cancels_the_run(with_cargo, downloading):
    record = with_cargo.home / "result"
    with with_cargo.start(with_cargo.binary, "run", *DOWNLOAD, "--result", record, "touch", "ran",
                          stderr=subprocess.PIPE) as second:
        assert b"waiting" in second.stderr.readline()
        second.terminate()
        assert second.wait(30) == 128 + signal.SIGTERM
    assert json.loads(record.read_text())["status"] == "cancelled"
    assert not (with_cargo.project / "ran").exists()


@pytest.mark.parametrize("ending", ["lock released", "signal"])
def test_a_server_that_waits_for_downloads_goes_on_answering(with_cargo, downloading, ending):
    with Client(with_cargo, *DOWNLOAD) as client:
        call = client.begin("echo ran")
        assert "run_shell" in client.tools() and call not in client.early
        if ending == "signal":
            client.process.terminate()
            client.process.wait(30)
            assert downloading.poll() is None
        else:
            downloading.communicate(b"\n")
            assert client.finish(call)["stdout"] == "ran\n"
