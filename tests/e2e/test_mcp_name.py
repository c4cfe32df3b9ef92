"""`hutch mcp --name`, and the options of `hutch exec` that are meant for programs."""

import json
import os
import subprocess

import pytest

from harness import wait_until
from mcp_client import Client


def test_jobs_and_calls_share_the_sandbox_until_the_server_ends(user, live):
    with Client(user, "--name", "box", "--max-calls", "2") as client:
        assert client.request("hutch/open")["result"]["workspace"] == str(user.project)
        client.output("echo call > /tmp/file")
        assert live.exec("box", "-c", "echo job >> /tmp/file").returncode == 0
        assert live.exec("box", input="cat /tmp/file").stdout == "call\njob\n"
        assert client.output("cat /tmp/file") == "call\njob\n"
        job = live.spawn("box", "-c", "echo; sleep 99")
        job.stdout.readline()
    job.communicate(timeout=30)
    assert job.returncode != 0 and live.ps() == []


def test_stop_ends_the_server(user, live):
    with Client(user, "--name", "box") as client:
        client.output("true")
        user.hutch("stop", "box", check=True)
        assert client.process.wait(30) == 143


def test_a_name_that_is_taken(user, live):
    live.start("box")
    refused = user.hutch("mcp", "--name", "box")
    assert refused.returncode == 125 and "box" in refused.stderr
    with Client(user, "--name-try", "box") as client:
        assert "box" in client.request("hutch/open")["result"]["unnamed"]
    assert live.exec("box", "true").returncode == 0
    assert "--fresh" in user.hutch("mcp", "--name", "other", "--fresh").stderr


def test_calls_wait_while_jobs_have_every_slot(user, live):
    with Client(user, "--name", "box") as client:
        client.output("true")
        for _ in range(64):
            live.detach("box", "sleep", "99")
        assert "64" in live.exec("box", "--detach", "true").stderr
        call = client.begin("touch ran")
        client.tools()
        assert not (user.project / "ran").exists()
        user.hutch("stop", "box", "1", check=True)
        assert client.finish(call)["exit_code"] == 0


def test_only_a_servers_timeout_can_be_lifted(user, live):
    live.start("own", "--timeout", "2")
    assert live.result("own", "--timeout", "none", "sleep", "9")["timed_out"]
    with Client(user, "--name", "box", "--timeout", "0.1") as client:
        client.tools()
        assert live.result("box", "sleep", "9")["timed_out"]
        assert live.result("box", "--timeout", "none", "sleep", "0.3")["exit_code"] == 0


def test_a_terminal_for_a_caller_who_has_pipes(live):
    live.start("box")
    done = live.exec("box", "--tty", "-c", "cat > typed; stty size >&2", input="ab\x7fc", text=True)
    assert done.stdout.endswith("24 80\n") and done.stderr == ""
    assert (live.user.project / "typed").read_text() == "ac"
    job = live.spawn("box", "--tty", "-c", "echo; exec sleep 99")
    job.stdout.readline()
    job.communicate("\x03", timeout=30)
    assert job.returncode == 130
    assert "--tty cannot" in live.exec("box", "--tty", "--detach", "true").stderr


def test_a_terminal_whose_reader_stalls_can_be_cancelled(user, live):
    with live.spawn(live.start("box"), "--tty", "yes") as job:
        job.stdout.read(1)
        job.terminate()
        wait_until(lambda: job.poll() is not None)


@pytest.mark.parametrize("source", ["cat data |", "< data", "< /proc/version"])
def test_input_that_is_read_ahead_arrives_whole(user, source):
    user.write("data", os.urandom(3 << 20))
    done = user.shell(f'{source} md5sum; {source} "$HUTCH_BIN" run --read-ahead md5sum',
                      stderr=subprocess.STDOUT)
    outside, inside = done.stdout.splitlines()
    assert inside == outside


@pytest.mark.parametrize("more", [{}, {"shell": "one"}])
def test_a_call_can_start_at_the_home(user, more):
    with Client(user) as client:
        home = client.output("mkdir ~/sub; echo ~").strip()
        assert client.output("pwd", cwd="~", **more) == f"{home}\n"
        assert client.output("pwd", cwd="~/sub", **more) == f"{home}/sub\n"


def test_a_joined_server_logs_the_policy_of_the_sandbox(user, live):
    live.start("box", "--pids", "77", "-e", "KEY=made-up")
    with Client(user, "--join", "box", "--log", "../log") as client:
        client.output("true")
    policy = json.loads((user.home / "log").read_text())["policy"]
    assert (policy["profiles"], policy["options"]["pids"][-1], policy["options"]["env"]) == (
        ["default"], "77", ["KEY"])
