"""--image: what the image decides, and that all else works as it does without one."""

import json
import socket

import pytest

from harness import KERNEL, wait_until
from images import entry, folder, pull, symlink
from mcp_client import Client, text_of
from probes import PYTHON


def test_variables_come_from_the_image_and_the_hosts_toolchains_stay_out(user):
    pull(user, "t", Env=["A=image", "B=image", "PATH=/opt/bin:/bin", "LANG=de_DE.UTF-8"])
    tool = user.write(user.home / ".cargo/bin/cargo", "#!/bin/sh\n", 0o755)
    user.env["PATH"] += f":{tool.parent}"
    user.run("cargo", check=True)
    done = user.run("--image", "t", "-e", "B=flag", "--path", "/first", "-c",
                    f"echo $A $B $PATH $LANG $SHELL; ls {tool}")
    assert done.stdout == "image flag /first:/opt/bin:/bin de_DE.UTF-8 /bin/sh\n"
    result = user.result("--image", "t", "cargo")
    assert "not found in the image t" in result["message"] and not result["blocked"]


def test_the_entry_point_runs_if_no_command_is_given(user, live):
    pull(user, "t", entry("app/serve", '#!/bin/sh\necho "$PWD" "$@"\n', 0o755),
         Entrypoint=["./serve", "a"], Cmd=["b c"], WorkingDir="/app")
    assert user.run("--image", "t").stdout == "/app a b c\n"
    assert user.run("--image", "t", "pwd").stdout == f"{user.project}\n"
    assert user.run("--image", "t", "--workspace", "none", "pwd").stdout == "/app\n"
    live.start("box", "--image", "t")
    assert user.hutch("logs", "box", "1", "--follow").stdout == "/app a b c\n"
    assert live.exec("box", "pwd").stdout == f"{user.project}\n"
    assert "no command is given" in user.run("--image", pull(user, "bare")).stderr


def test_a_profile_names_the_image_and_explain_shows_it(user):
    profile = user.write("image.conf", f"image = {pull(user, 't')}\nuser = 0\n")
    plan = json.loads(user.hutch("explain", "--json", "-p", profile).stdout)
    assert plan["mounts"][0]["kind"] == "image"
    process = {row["name"]: row["value"] for row in plan["process"]}
    assert (process["image"], process["user"]) == ("t", "0")
    user.run("-p", profile, "--image", "none", "--user", "5", PYTHON, "-V", check=True)


def test_users_and_homes(anyone):
    pull(anyone, "t", entry("root/.rc", "root's "), entry("home/app/.rc", "app's "))
    script = "cat /root/.rc /home/app/.rc; touch ~/new && id -un"
    for options, name in ([], "tester"), (["--user", "999"], "app"), (["--user", "0"], "root"):
        assert anyone.run("--image", "t", *options, "-c", script).stdout == f"root's app's {name}\n"


@pytest.mark.parametrize("options", [[], ["--user", "0"]])
def test_writes_last_as_long_as_the_sandbox(anyone, live, options):
    pull(anyone, "t", entry("old/a"))
    live.start("box", "--image", "t", *options)
    live.exec("box", "-c", "rm -r /old; mkdir /new; mv /new /old; touch /old/b", check=True)
    anyone.write(".env", "A=1")
    assert live.exec("box", "-c", "cat .env; ls /old").stdout == "b\n"
    assert anyone.run("--image", "t", *options, "ls", "/old").stdout == "a\n"
    anyone.hutch("stop", "box", check=True)
    wait_until(lambda: not [*anyone.home.glob(".local/state/hutch/discard/*")])


def test_limits_count_what_is_written_to_the_image(user):
    image, fill = ["--image", pull(user, "t")], "busybox dd if=/dev/zero of=/f bs=1M count=20"
    user.run(*image, "-c", fill, check=True)
    result = user.result(*image, "--user", "0", "--disk", "1M", "-c", f"{fill}; sleep 60")
    assert [each["wall"] for each in result["blocked"]] == ["disk"]
    if KERNEL >= (6, 6):
        assert "No space left" in user.run(*image, "--tmp-size", "1M", "-c", fill).stderr


def test_the_workspace_with_its_guards_and_a_draft(anyone):
    pull(anyone, "t")
    anyone.write(".env", "A=1")
    anyone.git("init", "-q")
    done = anyone.run("--image", "t", "-c", "cat .env; touch made .git/hooks/pre-commit")
    assert done.stdout == "" and "pre-commit: Read-only" in done.stderr
    anyone.run("--image", "t", "--draft", "d", "-c", "mv made moved", check=True)
    assert (anyone.project / "made").exists()
    anyone.hutch("draft", "apply", "d", check=True)
    assert (anyone.project / "moved").exists()


def test_mounts_follow_the_images_links_and_hide_names_its_files(user):
    pull(user, "t", entry("answers/1.txt", "42"), entry("answers/2.txt", "43"), entry("key/a"),
         symlink("alias", "/answers"))
    user.write("tool", "#!/bin/sh\ncat /answers/*; ls /key; echo ran", 0o755)
    options = ["--image", "t", "--ro", "tool:/bin/tool"]
    assert user.run(*options, "tool").stdout == "4243a\nran\n"
    assert user.run(*options, "--hide", "/alias/*.txt", "--hide", "/key", "tool").stdout == "ran\n"


def test_the_allowlist_and_the_hosts_network(user):
    pull(user, "t")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        send = ["--image", "t", "-c", f"busybox nc -w 1 localhost {port} -e true"]
        assert user.run(*send).returncode == 1
        for options in ["--allow-host", f"localhost:{port}"], ["--net", "host"]:
            user.run(*options, *send, check=True)
            server.settimeout(30)
            server.accept()[0].close()


def test_a_virtualenv_of_the_hosts_is_kept_from_harm(user):
    user.outside(PYTHON, "-m", "venv", "--without-pip", ".venv", check=True)
    remove = ["--image", pull(user, "t"), "rm", "-r", ".venv/lib"]
    assert "is read-only, or tools would delete it" in user.run(*remove).stderr
    user.shell("mv .venv/lib/python3.* .venv/lib/python3.99")
    assert user.run(*remove, check=True).stderr == ""


def test_why_asks_for_none_of_the_hosts_system(user):
    notes = user.write(user.home / "notes")
    result = user.result("--image", pull(user, "t"), "--why", "cat", PYTHON, "/etc/services", notes)
    assert [each["allow_with"] for each in result["blocked"]] == [f"--ro {notes}"]


@pytest.fixture
def task(user):
    """The options for an image that has its repository inside."""
    user.write("calc.py", "a - b\n")
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]:
        user.git(*words)
    files = [(f"testbed/{path.relative_to(user.project)}", path)
             for path in user.project.rglob("*")]
    pull(user, "task", *(folder(name) if path.is_dir() else entry(name, path.read_bytes())
                         for name, path in files))
    return ["--image", "task", "--workspace", ":/testbed"]


@pytest.mark.parametrize("method", ["overlay", "copy"])
def test_a_folder_of_the_image_as_the_workspace(user, task, method):
    edit = ["-c", "pwd; cat calc.py; echo 'a + b' > calc.py"]
    for draft in [], ["--draft", "fix", "--draft-by", method]:
        assert user.run(*task, *draft, *edit, check=True).stdout == "/testbed\na - b\n"
    # A new tree links to the same files, which moves their times of change.
    user.hutch("image", "build", "other", "--from", "task", "-c", "true", check=True)
    assert user.run(*task, "--draft", "fix", "cat", "calc.py").stdout == "a + b\n"
    diff = user.hutch("draft", "diff", "fix", *task, check=True)
    assert diff.stderr == ""
    user.outside("git", "apply", input=diff.stdout, check=True)
    assert (user.project / "calc.py").read_text() == "a + b\n"

    assert "never changes" in user.hutch("draft", "apply", "fix", *task).stderr
    assert "in use by the draft fix" in user.hutch("image", "remove", "task").stderr
    user.hutch("draft", "discard", "fix", *task, check=True)
    user.hutch("image", "remove", "task", check=True)


def test_a_live_sandbox_on_a_folder_of_the_image(user, live, task):
    live.start("box", *task, "--draft", "fix", "--user", "0")
    live.exec("box", "-c", "echo new > /testbed/new", check=True)
    assert live.exec("box", "--workspace", ":/testbed", "cat", "new").stdout == "new\n"
    assert "+new" in user.hutch("draft", "diff", "fix", *task).stdout


def test_mcp(user, task):
    with Client(user, *task, "--draft", "fix") as client:
        client.output("echo kept > /etc/mark")
        client.call("edit_file", path="calc.py", old="-", new="+")
        assert "kept" in text_of(client.call("read_file", path="/etc/mark"))
        assert "+a + b" in text_of(client.call("show_changes"))
        assert "in use" in user.hutch("image", "remove", "task").stderr
