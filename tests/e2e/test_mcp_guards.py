"""The guards behind hutch mcp, as the host changes the workspace between two calls."""

import pytest

from harness import wait_until
from mcp_client import Client, either_way, wait_for


def replace(user, name, content):
    """Saves a file as editors do, which takes away a mount that covered it."""
    user.write(f"{name}.new", content).rename(user.project / name)


@pytest.mark.parametrize("options", [[], ["--draft", "d"], ["--fresh"]], ids=str)
def test_a_secret_that_is_saved_meanwhile_is_hidden(anyone, options):
    anyone.write("old/.env", "secret")
    with Client(anyone, "--hide", "*.key", *options) as client:
        assert client.output("cat old/.env") == ""
        for name in ".env", "new/.env.local", "a.key", "plain":
            anyone.write(name, "secret")
        replace(anyone, "old/.env", "secret")
        assert client.shell("grep -rl secret .")["stdout"] == "./plain\n"
        replace(anyone, ".env", "secret")
        assert client.shell("cat .env; mv new moved; cat moved/.env.local")["stdout"] == ""
    assert (anyone.project / "new/.env.local").exists()


def test_git_does_not_stage_a_secret_that_was_hidden_later(user):
    user.git("init")
    with Client(user, "--git", "rw") as client:
        client.output("touch file")
        for name in ".env", ".env.local", ".netrc":
            user.write(name, "secret")
            assert client.output("git add -A; git ls-files") == "file\n"


def test_a_token_that_git_is_given_meanwhile_is_kept_from_the_sandbox(anyone):
    anyone.git("init")
    with Client(anyone, "--git", "rw") as client:
        for remote in "first", "second":
            client.output("true")
            anyone.git("remote", "add", remote, "https://user:swordfish@example.org/repo")
            config = client.output("cat .git/config; ! echo >> .git/config")
            assert remote in config and "swordfish" not in config


def test_guards_that_stand_are_not_put_up_again(user):
    user.git("init")
    user.write("deep/down/.env")
    user.write("rules")
    with Client(user, "--git", "rw", "--ro", "rules", "--tmpfs", "deep") as client:
        assert len({client.output("cat /proc/self/mountinfo") for _ in range(3)}) == 1
    with Client(user) as client:
        client.output("chmod 0 deep")
        assert len({client.shell("cat /proc/self/mountinfo")["stdout"] for _ in range(3)}) == 1


def test_read_only_files_stay_so_when_the_host_replaces_them(anyone):
    anyone.git("init")
    anyone.write("rules", "kept")
    with Client(anyone, "--git", "rw", "--ro", "rules") as client:
        client.output("true")
        anyone.git("config", "some.thing", "1")
        replace(anyone, "rules", "saved")
        assert client.shell("echo >> .git/config")["exit_code"] != 0
        assert client.shell("cat rules; echo >> rules || rm rules")["stdout"] == "saved"
        client.output("echo >> .git/description")
    assert (anyone.project / "rules").read_text() == "saved"


@either_way
def test_a_new_repository_does_not_move_the_workspace_away_from_a_secret(user, way):
    user.git("init")
    with Client(user, *way, cwd=user.write("sub/file").parent) as client:
        client.output("true")
        user.git("init", cwd="sub")
        user.write(".env", "secret")
        user.write("plain", "plain")
        assert client.output("cat ../.env ../plain") == "plain"


@either_way
def test_the_starting_directory_can_be_replaced(user, way):
    user.git("init")
    with Client(user, *way, cwd=user.write("sub/old").parent) as client:
        client.output("cd .. && rm -r sub && mkdir sub && touch sub/new")
        assert client.output("ls") == "new\n"


def test_a_repository_that_the_user_makes_meanwhile_is_guarded(anyone):
    with Client(anyone) as client:
        client.output("true")
        anyone.git("init")
        assert client.shell("touch .git/hooks/pre-commit")["exit_code"] != 0
        client.output("git status")


@pytest.mark.parametrize("then", ["call", "leave"])
def test_what_a_background_process_plants_in_git_is_set_aside(user, then):
    user.git("init")
    planted = user.project / ".git/commondir"
    with Client(user, "--git", "rw") as client:
        client.output(f"({wait_for('go')}; echo ../decoy > .git/commondir) &")
        user.write("go")
        wait_until(lambda: planted.exists() and planted.read_text())
        if then == "call":
            result = client.shell("ls .git/commondir*")
            assert result["stdout"] == ".git/commondir.set-aside\n"
            assert "commondir" in result["notes"][0]
            assert client.shell("true")["notes"] == [] and not planted.exists()
    assert "commondir" in client.stderr
    assert not planted.exists()


def test_a_call_does_not_run_if_its_guards_cannot_be_checked(user):
    with Client(user, "--ro", "rules", cwd=user.write("rules").parent) as client:
        client.output("touch /tmp/kept")
        (user.project / "rules").unlink()
        assert client.shell("touch ran")["status"] == "setup_failed"
        user.write("rules")
        assert client.output("rm /tmp/kept && ls") == "rules\n"
