"""What a command leaves in the sandbox's own /tmp and home is saved or named, if it matters."""

import json
import os
import shlex
import time

import pytest

from mcp_client import Client
from test_disk import on_own_disk
from tmux import Tmux


def precious(user, path, content="precious", age=100):
    path = user.write(path, content)
    then = (int(time.time()) - age) * 10**9 + 123456789
    os.utime(path, ns=(then, then))
    return path


def rescued(user):
    """The content of each saved file, by its path in its folder."""
    return {str(path.relative_to(folder)): path.read_text()
            for folder in user.home.glob(".local/state/hutch/workspaces/*/rescued/*")
            for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


@pytest.mark.parametrize("command, saved", [
    ("mv d/n ..", "n"), ("mv d/n ~/.n", ".n"), ("mv d/n /tmp/", "n"), ("mv d /var/tmp", "d/n"),
    ("mv d/n /tmp/other; cat /tmp/other", "other"), ("mv d/n ~/bin", "bin"),
    ("mkdir -p ~/.local/bin; mv d/n ~/.local/bin", "n"),
    ("mkdir -p /tmp/a/b; mv d/n /tmp/a/b", "a/b/n"),
    ("mkdir -p ~/a/b/c; mv d/n ~/a/b/c", "a/b/c/n"),
    ("python3 -c 'import shutil; shutil.move(\"d/n\", \"/tmp\")'", "n"),
])
def test_a_moved_file_is_saved(user, command, saved):
    precious(user, "d/n")
    precious(user, "same-size-and-time", "PRECIOUS")
    [note] = user.result("-c", command)["notes"]
    assert rescued(user) == {saved: "precious"}
    folder = shlex.split(note.partition("It is saved in ")[2])[0].rstrip(".")
    assert os.path.exists(f"{folder}/{saved}")


def test_a_move_from_a_folder_that_rw_shows_is_saved_until_prune_names_it(anyone):
    path = precious(anyone, anyone.base / "data/n")
    assert "is saved" in anyone.run("--rw", path.parent, "mv", path, "/tmp", check=True).stderr
    assert "/rescued" in anyone.hutch("prune", check=True).stdout
    assert rescued(anyone) == {"n": "precious"}
    anyone.hutch("prune", "rescued", check=True)
    assert not rescued(anyone)


def test_no_link_is_followed_and_names_are_escaped(user):
    decoy = precious(user, user.base / "decoy/secret", "secret")
    precious(user, "\x1b[2J/n")
    script = f"ln -s {decoy.parent} ~/bin; cd ./*J; ln -s {decoy} f; ln -s {decoy.parent} d; cd .."
    said = user.run("-c", f"{script}; mv ./*J /tmp", check=True).stderr
    assert "is saved" in said and "\x1b" not in said and "secret" not in said
    assert rescued(user) == {"\x1b[2J/n": "precious"}


def test_what_cannot_be_saved_is_named(user):
    precious(user, "d/n", "x" * 600_000)
    [note] = user.result("--disk", "1M", "-c", "mv d /tmp; ln /tmp/d/n /tmp/d/again")["notes"]
    assert "Not all of it could be saved" in note and len(rescued(user)) == 1
    assert "more than --disk allows" in note


@pytest.mark.parametrize("used, size, options, is_saved", [
    (0, "23M", "", True), (0, "25M", "", False), (0, "25M", "--disk none", True),
    (23, "2M", "", True), (28, "1900K", "", True), (28, "2100K", "", False)])
def test_saving_does_not_fill_the_disk(user, used, size, options, is_saved):
    """The store has a disk of 32M, on which the guard's mark is at 8M."""
    path = precious(user, user.base / "data/n")
    done = user.outside(*on_own_disk("32M", f"""
        head -c {used}M /dev/zero > ../used; mkdir -m 700 ../state
        head -c {size} /dev/zero > {path}; touch -d '2020-01-01 00:00:00.5' {path}
        XDG_STATE_HOME=${{PWD%/*}}/state $DROP {user.binary} run --json {options} \\
            --rw {path.parent} mv {path} /var/tmp
        find ../state -name n | wc -l"""), check=True)
    result, copies = done.stdout.splitlines()
    [note] = json.loads(result)["notes"]
    assert int(copies) == is_saved
    assert ("It is saved" if is_saved else "could not be saved: it would leave the disk") in note


@pytest.mark.parametrize("command", [
    "cp -p d/n $TO/other", "cp -a . $TO/copy", "tar -xf d.tar -C $TO", "mv d/n $TO; mv $TO/n .",
    "mkdir $TO/p; tar --format pax -c d | tar -xC $TO/p", "python3 -m tarfile -e d.tar $TO",
    "echo a > $(mktemp)", "echo a > $HOME/.history", "mkdir -p ~/go/p; echo a > ~/go/p/sum",
])
def test_copies_and_temporary_files_are_silent(user, command):
    precious(user, "d/n")
    precious(user, "archived/n", "only in the archive")
    user.shell("tar -cf d.tar archived; rm -r archived")
    user.write("script", f"set -e; TO=/tmp; {command}; touch output")
    result = user.result("sh", "script")
    assert (result["exit_code"], result["notes"], rescued(user)) == (0, [], {})


@pytest.mark.parametrize("more", [0, 1])
@pytest.mark.parametrize("folder, bound", [("/var/tmp", 10_000), ("/var/tmp/a", 100_000)])
def test_a_search_that_stops_short_says_so(user, folder, bound, more):
    """--disk keeps most of the empty files out of the copy."""
    precious(user, "n")
    user.write("script", f"mkdir -p {folder}; mv n {folder}; cd {folder}\n"
                         f"seq {bound - 1 + more} | xargs touch")
    notes = " ".join(user.result("--disk", "64K", "sh", "script")["notes"])
    assert ("/var/tmp had too many files" in notes) == bool(more)
    assert more or "seems to have been moved" in notes


def test_a_closed_folder_is_named_only_if_something_may_have_been_moved(user):
    precious(user, "d/n")
    time.sleep(0.05)
    user.write("../script", "mkdir /tmp/d; cd /var/tmp; seq 10001 | xargs touch; chmod 0 /tmp/d")
    assert user.result("--ro", "../script", "sh", "../script")["notes"] == []
    [note] = user.result("-c", "mv d /tmp; chmod 0 /tmp/d")["notes"]
    assert "a closed folder" in note


def test_a_file_that_is_moved_among_many_copies_is_saved(user):
    for number in range(300):
        precious(user, f"d/{number}", str(number))
    precious(user, "n")
    user.write("script", "cp -a d /tmp; mkdir /tmp/d/deeper; $1 n /tmp/d/deeper; touch output")
    assert user.result("sh", "script", "cp -p")["notes"] == []
    user.run("sh", "script", "mv", check=True)
    assert rescued(user)["d/deeper/n"] == "precious"


def test_a_draft_has_the_original_still(user):
    path = precious(user, "n")
    user.run("--discard", "mv", "n", "/tmp", check=True)
    assert path.exists() and not rescued(user)


def test_output_beside_the_workspace_gets_the_option_that_keeps_it(user):
    user.write(user.home / "code/app/script", "mkdir ../copy; echo a > ../copy/f; echo b > ../g")
    [note] = user.result("sh", "script", cwd="../code/app")["notes"]
    assert "with 1 more in its folder" in note and "is gone" in note
    option = shlex.split(note.partition("To keep it, add ")[2].rstrip("."))
    assert user.result(*option, "sh", "script", cwd="../code/app")["notes"] == []
    assert (user.home / "code/copy/f").exists()


@pytest.mark.parametrize("folder", [".local/bin", "bin", "go/bin"])
def test_an_installed_program_is_named(user, folder):
    user.write("script", f"install -D script ~/{folder}/tool")
    [note] = user.result("sh", "script")["notes"]
    assert f"/{folder}/tool was written" in note and "--home keep" in note
    assert user.result("--home", "keep", "sh", "script")["notes"] == []
    user.run("--home", "keep", "test", "-x", user.home / folder / "tool", check=True)


def test_a_live_sandbox_warns_once_and_saves_at_its_end(user, live):
    precious(user, "n")
    live.start("box")
    [note] = live.result("box", "mv", "n", "..")["notes"]
    assert "will be gone" in note
    assert live.result("box", "true")["notes"] == []
    assert "It is saved in" in user.hutch("stop", "box", check=True).stderr
    assert rescued(user) == {"n": "precious"}


def test_a_shell_warns_at_the_prompt_and_saves_at_its_end(user):
    precious(user, "n")
    with Tmux(user) as tmux:
        tmux.enter("SHELL=/bin/bash hutch shell")
        tmux.expect("@hutch:")
        tmux.enter("mv n ..")
        tmux.expect("will be gone")
        tmux.enter("exit")
        tmux.expect("seems to have been moved")
    assert rescued(user) == {"n": "precious"}


def test_a_server_warns_and_saves_at_its_end(user):
    precious(user, "n")
    with Client(user) as client:
        assert "will be gone" in client.shell("mv n ..")["notes"][0]
    assert rescued(user) == {"n": "precious"}
    assert "It is saved in" in client.stderr
