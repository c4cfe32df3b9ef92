"""A day's work with git gives the same outcome inside as outside, or hutch says why not."""

import contextlib
import os
import shlex
import subprocess

import pytest

from git_layouts import inside, make_repository, sh
from harness import wait_until


@pytest.mark.parametrize("layout", ["plain", "worktree"])
@pytest.mark.parametrize("how", ["-a", "README"])
@pytest.mark.parametrize("options", ["", "--discard", "--workspace .:/work"])
def test_a_hook_checks_the_index_that_is_being_committed(user, layout, how, options):
    top = make_repository(user, layout)
    user.write(".git/hooks/pre-commit",
               f"#!/bin/sh\n{user.binary} run {options} git diff --cached --check\n", 0o755)
    done = user.shell(f"echo 'bad ' >> README; git commit -m x {how}", check=False, cwd=top)
    assert done.returncode == 1 and "trailing whitespace" in done.stderr
    sh(user, f"echo good > README; git commit -m x {how}", cwd=top)


def test_an_index_outside_the_workspace_is_shown(user):
    make_repository(user)
    user.env["GIT_INDEX_FILE"] = user.base / "index"
    user.git("add", "README")
    assert inside(user, "git ls-files") == "README\n"


@pytest.mark.parametrize("runner", ["HUTCH run --git rw -c", "sh -c"])
def test_a_hook_cannot_stage_a_nested_repository(user, runner):
    make_repository(user)
    nest = ("(unset GIT_INDEX_FILE; git init -q n; git -C n commit -q --allow-empty -m x); "
            "git add n")
    user.write(".git/hooks/pre-commit",
               f"#!/bin/sh\n{runner.replace('HUTCH', user.binary)} '{nest}'\n", 0o755)
    sh(user, "echo two >> README; git commit -qam x")
    assert (user.project / "n/.git").exists() == (runner == "sh -c")


@pytest.mark.parametrize("layout", ["plain", "worktree", "submodule"])
@pytest.mark.parametrize("command", [
    "git stash", "git add README", "git commit -am status", "git -C src branch a/b", "git tag one",
    "git restore README", "git switch -c a/b", "git tag -a one -m x", "git notes add -m x",
    "git hash-object -w README", "git repack -a", "git fetch . HEAD",
    "git -c maintenance.auto=false fetch . HEAD",
])
def test_a_refused_write_names_git_rw(user, layout, command):
    top = make_repository(user, layout)
    sh(user, "echo two >> README", cwd=top)
    result = user.result("-c", command, cwd=top)
    assert result["exit_code"] != 0
    assert [wall["allow_with"] for wall in result["blocked"]] == ["--git rw"]
    inside(user, command, "--git", "rw", cwd=top)


def test_git_that_only_reads_meets_no_wall(user):
    make_repository(user)
    result = user.result("-c", """touch README; git status; git -C src -c a.b=c diff
                                  git describe --always --dirty; git log; git switch a/b
                                  git notes show; git hash-object no; sh -c 'exit 128' fetch
                                  cd /tmp; git init -q; git commit --allow-empty -m x; false""")
    assert result["blocked"] == [] and "root-commit" in result["stdout"]


def test_git_rw_is_no_hint_where_the_data_is_writable(user):
    make_repository(user)
    result = user.result("--rw", ".git", "git", "fetch", "nowhere")
    assert result["exit_code"] == 128 and result["blocked"] == []


def test_git_rw_is_no_hint_for_a_repository_that_ro_shows(user):
    make_repository(user)
    user.git("clone", "-q", ".", "../other")
    result = user.result("--ro", "../other", "git", "-C", "../other", "tag", "one")
    assert result["exit_code"] == 128 and "--git rw" not in str(result["blocked"])


def test_git_rw_is_no_hint_for_a_change_of_settings(user):
    make_repository(user)
    assert [wall["allow_with"] for wall in user.result("git", "config", "a.b", "c")["blocked"]] == [
        None]


def with_lfs(user, layout):
    user.need("git-lfs")
    top = make_repository(user, layout)
    sh(user, """git lfs install; git lfs track '*.bin'; echo one > m.bin; git add -A
                git commit -qm one; echo two > m.bin; git commit -qam two""", cwd=top)
    return top


@pytest.mark.slow
@pytest.mark.parametrize("layout, options", [
    ("plain", []), ("plain", ["--discard"]), ("plain", ["-p", "strict"]), ("worktree", []),
])
def test_real_lfs_can_be_read(anyone, layout, options):
    top = with_lfs(anyone, layout)
    before = sh(anyone, "find .git -type f | sort")
    script = """set -e; touch m.bin; git status --short; git cat-file --filters HEAD~:m.bin
                git lfs ls-files; echo three > m.bin; git status --short; git diff
                echo two > m.bin"""
    result = anyone.result(*options, "-c", script, cwd=top)
    assert (result["exit_code"], result["stderr"], result["blocked"]) == (0, "", [])
    assert sh(anyone, "find .git -type f | sort") == before
    assert result["stdout"] == sh(anyone, script, cwd=top) and " M m.bin" in result["stdout"]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["plain", "worktree"])
def test_real_lfs_commits_and_switches(user, layout):
    top = with_lfs(user, layout)
    script = """set -e; echo three > m.bin; git commit -qam three; git show HEAD:m.bin
                git switch -q --detach HEAD~2; cat m.bin; git switch -q -; cat m.bin
                git lfs fsck"""
    code, found = user.both(script, "^(?:oid .*|one|three|.*fsck OK)$", "--git", "rw", cwd=top,
                            clean=f"cd {top} && git lfs fsck && git reset --hard HEAD~")
    assert code == 0 and len(found) == 4


def test_aliases_are_for_the_shell_and_have_no_tokens(user):
    make_repository(user)
    sh(user, """git config --global alias.last 'log -1 --format=%s'
                git config --global color.ui never
                git config --global core.editor 'code --wait'
                git config --global alias.a '!GH_TOKEN=decoy gh pr list'
                git config --global alias.b 'push https://decoy@a.example/r'""")
    seen = user.hutch("shell", input="git last; git config --list\n").stdout
    assert "first\n" in seen and "color.ui=never" in seen
    assert "decoy" not in seen and "core.editor" not in seen
    assert "alias" not in inside(user, "git config --list")


def hinted(user, note):
    """The option in a note, as the user's shell would expand it."""
    option = note[note.index("--"):].split(" lets ")[0].split(" shows ")[0]
    return shlex.split(sh(user, f"echo {option}"))


COMMIT = ["--git", "rw", "git", "commit", "--allow-empty", "-m", "x"]


@contextlib.contextmanager
def agent(user, socket, *command):
    with user.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(socket.exists)
            yield
        finally:
            process.terminate()


@pytest.mark.parametrize("where, key", [("--global", "id.pub"), ("--global", "id"),
                                        ("--local", "id.pub")])
def test_commits_are_signed_by_ssh_agent(request, where, key):
    # ssh-keygen wants a user who is in /etc/passwd.
    user = request.getfixturevalue("user" if os.getuid() else "root")
    user.need("ssh-agent")
    make_repository(user)
    socket = user.env["SSH_AUTH_SOCK"] = user.base / "agent"
    with agent(user, socket, "ssh-agent", "-D", "-a", socket):
        sh(user, f"""mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id; ssh-add -q ~/.ssh/id
                     echo "test@example.org $(cat ~/.ssh/id.pub)" > ~/.ssh/signers
                     git config --global gpg.ssh.allowedSignersFile '~/.ssh/signers'
                     git config {where} gpg.format ssh; git config {where} commit.gpgSign true
                     git config {where} user.signingKey '~/.ssh/{key}'""")
        assert user.result("--git", "rw", "git", "status")["notes"] == []
        options = hinted(user, user.result(*COMMIT)["notes"][0])
        assert user.git("log", "-1", "--format=%G?") == "N\n"
        assert user.result(*options, *COMMIT)["notes"] == []
        assert user.git("log", "-1", "--format=%G?") == "G\n"
        assert inside(user, "git log -1 --format=%G?; ! test -e ~/.ssh/id", *options) == "G\n"


def test_commits_are_signed_by_gpg_agent(user):
    user.need("gpg-agent")
    make_repository(user)
    try:
        sh(user, """gpg -q --batch --passphrase '' --quick-gen-key 'Test <test@example.org>' ed25519
                    git config --global commit.gpgSign true""")
        options = hinted(user, user.result(*COMMIT)["notes"][0])
        assert user.git("log", "-1", "--format=%G?") == "N\n"
        result = user.result(*options, *COMMIT)
        assert (result["exit_code"], result["notes"]) == (0, []), result
        assert user.git("log", "-1", "--format=%G?") == "G\n"
        assert user.run(*options, "gpg", "--batch", "--export-secret-keys").stdout == ""
        assert user.outside("gpg", "--batch", "--export-secret-keys").stdout
    finally:
        user.outside("gpgconf", "--kill", "gpg-agent")


def test_a_commit_without_the_users_hooks_gets_a_note(user):
    make_repository(user)
    user.write(user.home / "hooks/pre-commit", "#!/bin/sh\necho rejected; exit 1\n", 0o755)
    user.git("config", "--global", "core.hooksPath", "~/hooks")
    done = user.run(*hinted(user, user.result(*COMMIT)["notes"][0]), *COMMIT)
    assert done.returncode == 1 and "rejected" in done.stderr


@pytest.mark.parametrize("flags", ["--git ro", "--git rw", "--git rw --why"])
def test_a_refused_change_to_gits_configuration_is_explained(user, flags):
    user.git("init", "-q")
    result = user.result(*flags.split(), "git", "remote", "add", "origin", "../other")
    assert [(entry["detail"], entry["allow_with"]) for entry in result["blocked"]] == [
        (f"{user.project}/.git/config is read-only", None)]
    assert "git -c" in str(result["notes"])
    commit = user.result("--git", "rw", "git", "commit", "--allow-empty", "-m", "First")
    assert (commit["exit_code"], commit["blocked"]) == (0, [])
