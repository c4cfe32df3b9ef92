"""--why: flags that work when pasted, no noise, and never a credential."""

import shlex

import pytest

from harness import SYSTEM_PATH


def refused(user, command, *flags, **more):
    result = user.result("--why", *flags, "-c", command, **more)
    assert result["status"] == "exited", result
    return [entry for entry in result["blocked"] if entry["wall"] == "path"]


def suggested(user, command, *flags, **more):
    return [entry["allow_with"] for entry in refused(user, command, *flags, **more)]


def recovers(user, command, *flags, **more):
    """The command fails, and then works with what was suggested. Gives the suggestions."""
    assert user.run(*flags, "-c", command, **more).returncode != 0
    found = suggested(user, command, *flags, **more)
    pasted = user.shell(f'"$HUTCH_BIN" run {shlex.join(flags)} {" ".join(found)} '
                        f"-c {shlex.quote(command)}", check=False, **more)
    assert pasted.returncode == 0, (found, pasted.stderr)
    return found


@pytest.mark.parametrize("command", [
    "cat ~/data/file", "cat ../data/file", "test -e ~/data/file", "cat link", "cp ~/data/file .",
    "python3 -c 'import os; os.open(\"data/file\", 0, dir_fd=os.open(\"..\", 0))'",
    "python3 -c 'import threading as t, os; x = t.Thread(target=lambda: os._exit("
    "not os.path.exists(\"../data/file\"))); x.start()'",
])
def test_a_hidden_file_is_named(anyone, command):
    path = anyone.write(anyone.home / "data/file")
    anyone.shell("ln -s ../data/file link")
    assert recovers(anyone, command) == [f"--ro {path}"]


def test_without_why_or_without_a_wall_there_is_no_entry(user):
    user.write(user.home / "data/file")
    assert user.result("-c", "cat ~/data/file")["blocked"] == []
    user.write("closed", mode=0)
    assert refused(user, "cat ~/missing closed; touch /usr/x; echo Permission denied; false") == []


def test_the_flags_are_printed_when_the_command_fails(user):
    path = user.write(user.home / "data/file")
    assert f"--ro {path}" in user.run("--why", "cat", path).stderr


@pytest.mark.parametrize("command, path", [
    ("echo > ~/out/new", "out"), ("mkdir ~/out/new", "out"), ("rm ~/out/old", "out"),
    ("echo >> ~/out/old", "out/old"), ("mv ~/out/old ~/out/new", "out"),
])
def test_a_write_to_something_read_only(user, command, path):
    user.write(user.home / "out/old")
    assert recovers(user, command, "--ro", "~/out") == [f"--rw {user.home / path}"]


def test_a_write_to_a_hidden_folder(user):
    folder = user.write(user.home / "out/old").parent
    assert recovers(user, "echo > ~/out/new") == [f"--rw {folder}"]
    assert suggested(user, "test -d ~/out || mkdir ~/out; echo > ~/out/new") == []


def test_a_read_only_workspace_and_home(user):
    assert recovers(user, "touch new", "--ro", ".") == [f"--rw {user.project}"]
    assert recovers(user, "touch ~/new", "--home", "ro") == ["--home fresh"]


def test_gits_data_gets_its_own_flag_and_its_hooks_none(user):
    user.git("init")
    user.write("file")
    assert suggested(user, "git status") == []
    assert recovers(user, "git add file") == ["--git rw"]
    for flags in [], ["--git", "rw"]:
        assert suggested(user, "echo > .git/hooks/pre-commit", *flags) == [None]


def test_a_package_cache_gets_its_own_flag_and_a_toolchain_none(user):
    user.write(user.home / ".cargo/bin/cargo", mode=0o755)
    user.write(user.home / ".cargo/registry/old")
    env = {"PATH": f"{user.home}/.cargo/bin:{SYSTEM_PATH}"}
    assert recovers(user, "touch ~/.cargo/registry/new", env=env) == ["--downloads keep"]
    assert suggested(user, "touch ~/.cargo/bin/new", env=env) == [None]


def test_the_system_is_never_offered_for_writing(root):
    assert suggested(root, "test -w /usr/share || touch /usr/share/hutch-test") == [None]


def test_a_program_comes_with_its_prefix(user):
    user.write(user.home / "sdk/lib/data")
    user.write(user.home / "sdk/bin/tool", "#!/bin/sh\ncat ~/sdk/lib/data", 0o755)
    assert recovers(user, "~/sdk/bin/tool") == [f"--ro {user.home}/sdk"]


def test_many_paths_are_boiled_down(user):
    for n in range(300):
        user.write(user.home / f"data/{n % 30}/{n}")
    command = "for n in $(seq 0 299); do : < ~/data/$((n % 30))/$n || bad=1; done; exit $bad"
    assert recovers(user, command) == [f"--ro {user.home}/data"]
    assert "299 more" in refused(user, command)[0]["detail"]


@pytest.mark.slow
@pytest.mark.parametrize("count", [2048, 2049])
def test_the_most_paths_in_many_folders_take_little_cpu_time(user, count):
    user.shell("cd; mkdir -p data/{0..1024}; touch data/{0..1024}/{0,1} data/.env")
    command = f"for n in {{0..{count - 1}}}; do test -e ~/data/$((n / 2))/$((n % 2)); done"
    done = user.outside("prlimit", "--cpu=5", user.binary, "run", "--why", "-c", command)
    assert f"--ro {user.home}/data/1023\n" in done.stderr
    assert ("the first 2048 refused paths only" in done.stderr) == (count > 2048)


@pytest.mark.parametrize("excess", [0, 1])
def test_5000_names_are_searched_for_a_secret(user, excess):
    """A folder's own names come before those below it, so the secret's is the last."""
    user.write(user.home / "data/sub/.env")
    user.shell(f"cd ~/data; seq {4998 + excess} | xargs touch")
    assert suggested(user, "ls ~/data") == [f"--ro {user.home}/data"] * excess


@pytest.mark.parametrize("excess", [0, 1])
def test_three_levels_are_searched_for_a_secret(user, excess):
    user.write(user.home / "data" / ("sub/" * (2 + excess)) / ".env")
    assert suggested(user, "ls ~/data") == [f"--ro {user.home}/data"] * excess


def test_boiling_stops_short_of_the_home_and_of_secrets(user):
    names = [f"file{n}" for n in range(12)] + [f"other/file{n}" for n in range(4)]
    for name in *names, "other/sub/.env":
        user.write(user.home / name)
    result = user.result("--why", "-c", f"cd; cat {' '.join(names)}")
    assert [entry["allow_with"] for entry in result["blocked"]] == [
        f"--ro {user.home / name}" for name in names[-8:]]
    assert any("8 more" in note for note in result["notes"])


@pytest.mark.parametrize("count", [8, 9])
def test_eight_entries_need_no_note(user, count):
    paths = [user.write(user.home / f"file{n}") for n in range(count)]
    result = user.result("--why", "cat", *paths)
    assert (len(result["blocked"]), len(result["notes"])) == (8, count - 8)


@pytest.mark.parametrize("secret, is_suggested", [("a/b/.env", False), ("a/b/c/.env", True)])
def test_a_folder_is_searched_three_levels_down(user, secret, is_suggested):
    user.write(user.home / "data" / secret)
    assert suggested(user, "test -d ~/data") == [f"--ro {user.home}/data"] * is_suggested


@pytest.mark.parametrize("command", [
    "cat ~/.ssh/id_rsa", "ls ~/.ssh", "echo >> ~/.ssh/authorized_keys", "cat ~/.aws/config",
    "cat ~/.cargo/credentials.toml", "ls ~/.cargo", "ls ~/.config", "cat ~/dotfiles/gh/hosts.yml",
    "ls ~/dotfiles", "cat ~/other/.env", "ls ~/other", "cat .env; echo > .env", "cat /etc/shadow",
    "cat ~/innocent", "cat ~/app/api_token ~/app/secrets/db",
    "cat private/file; touch private/new", "cat ~/.local/state/hutch/x",
])
def test_credentials_are_never_suggested(anyone, command):
    for path in (".ssh/id_rsa", ".aws/config", ".cargo/credentials.toml", "dotfiles/gh/hosts.yml",
                 "other/.env", "project/.env", "project/private/file", ".config/app", "control",
                 ".local/state/hutch/x", "app/api_token", "app/secrets/db"):
        anyone.write(anyone.home / path, "decoy")
    anyone.shell("cd; ln -s ../dotfiles/gh .config/gh; ln -s .ssh/id_rsa innocent")
    assert suggested(anyone, f"{command}; cat ~/control", "--hide", "private") == [
        f"--ro {anyone.home}/control"]


def test_ordinary_probing_is_left_out(anyone):
    for path in ".bashrc", ".profile", ".inputrc", ".cache/pip/x", ".gitconfig", ".editorconfig":
        anyone.write(anyone.home / path)
    anyone.write("test_it.py", "def test_it(tmp_path): pass")
    anyone.write("it.c", "int main(void) {}")
    anyone.git("init")
    command = "bash -lic 'python3 -m pytest && cc it.c && git status && ls -l && id && date'"
    result = anyone.result("--why", "-c", command)
    assert (result["exit_code"], result["blocked"]) == (0, [])
    assert suggested(anyone, "cat ~/.inputrc") == [f"--ro {anyone.home}/.inputrc"]


def test_odd_names_stay_text(user):
    name = "a b'$(touch pwned)\x1b[31m\n;"
    user.write(user.home / "data" / name)
    user.write("name", name + ".")
    command = 'name=$(cat name); test -e ~/data/"${name%.}"'
    assert "\x1b" not in recovers(user, command)[0] + user.run("--why", "-c", command).stderr
    assert not (user.project / "pwned").exists()


def test_bad_arguments_get_the_kernels_own_answer(user):
    user.write("probe.py", """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
os.symlink("loop", "loop")
for path, code in (None, errno.EFAULT), (b"x" * 9000, errno.ENAMETOOLONG), (b"loop", errno.ELOOP):
    assert libc.open(path, 0) == -1 and ctypes.get_errno() == code
assert libc.openat(999, b"x", 0) == -1 and ctypes.get_errno() == errno.EBADF
""")
    result = user.result("--why", "python3", "probe.py")
    assert (result["exit_code"], result["blocked"]) == (0, [])
