"""What is kept and said when a live sandbox, or one of its jobs, ends; and odd workspaces."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from images import pull
from key_world import FETCH, GRANT, key_holder
from mcp_client import Client


def test_the_log_that_goes_is_of_the_job_that_ended_first(user, live):
    live.start("box", "-c", "echo served; exec sleep 50")
    for _ in range(32):
        user.hutch("logs", "box", live.detach("box", "true"), "--follow", check=True)
    user.hutch("stop", "box", "1", check=True)
    assert user.hutch("logs", "box", "1").stdout == "served\n"
    assert [job["job"] for job in live.ps()[0]["jobs"]] == [1, *range(3, 34)]


def test_stop_says_that_it_did_not_reach_what_an_ended_job_left(user, live):
    live.start("box", "--", "true")
    live.detach("box", "-c", "sleep 50 &")
    wait_until(lambda: all(job["status"] == "exited" for job in live.ps()[0]["jobs"]))
    assert user.hutch("stop", "box", "1", check=True).stderr == ""
    assert "left behind" in user.hutch("stop", "box", "2", check=True).stderr


def test_the_last_notes_of_a_sandbox_that_nobody_stops_are_logged(user, live):
    user.git("init", "-q")
    live.start("box", "--git", "rw", "--log", "../log")
    live.exec("box", "-c", "(until [ -e go ]; do sleep 0.02; done; echo .. > .git/commondir) &")
    user.write("go")
    wait_until((user.project / ".git/commondir").exists)
    user.outside("bash", "-c", f"kill {live.pid('box')}", check=True)
    wait_until(lambda: live.ps() == [])
    last = json.loads((user.home / "log").read_text().splitlines()[-1])
    assert last["command"] == [] and "commondir" in last["result"]["notes"][0]


def test_a_key_that_is_used_after_a_servers_last_call_is_logged(user):
    with key_holder(user) as me, Client(me, GRANT, "--log", me.home / "log") as client:
        client.output(f"(until [ -e go ]; do sleep 0.02; done; {FETCH}; touch done) &")
        me.write("go")
        wait_until((me.project / "done").exists)
    last = json.loads((me.home / "log").read_text().splitlines()[-1])
    assert [use["name"] for use in last["credentials"]] == ["KEY"]


def test_a_sandbox_whose_workspace_is_gone_can_be_stopped(user, live):
    other = user.write("../other/file").parent
    live.start("box", cwd=other)
    shutil.rmtree(other)
    user.hutch("stop", "box", "--workspace", "../other", check=True)
    assert live.ps("--all") == []


def test_ps_finds_a_workspace_whose_name_is_not_text(user, live):
    other = user.write("../caf\udce9/file").parent
    live.start("box", cwd=other)
    listed = live.ps(cwd=other)
    user.hutch("stop", "box", cwd=other, check=True)
    assert [entry["name"] for entry in listed] == ["box"]


def test_a_detached_job_can_lift_a_servers_timeout_but_not_a_sandboxs(user, live):
    live.start("own", "--timeout", "0.1")
    with Client(user, "--name", "box", "--timeout", "0.1") as client:
        client.tools()
        for name, seconds in ("box", "0.3"), ("own", "9"):
            job = live.detach(name, "--timeout", "none", "sleep", seconds)
            user.hutch("logs", name, job, "--follow")
        assert [entry["jobs"][0]["status"] for entry in live.ps()] == ["exited", "timeout"]


def test_a_detached_job_promises_no_result_file(user, live):
    done = live.exec(live.start("box"), "--detach", "--result", "result", "true")
    assert done.returncode == 125 and "--result cannot go with --detach" in done.stderr


@pytest.mark.parametrize("is_running", [True, False])
def test_hutch_sh_uses_the_shell_that_the_sandbox_has(user, live, is_running):
    user.write(".hutch.conf", f"image = {pull(user, 'tiny')}\n")
    user.hutch("trust", check=True)
    if is_running:
        live.start("agent")
    done = user.outside(Path(user.binary).with_name("hutch-sh"), "-c", "echo $0")
    assert done.stdout == "/bin/sh\n", done.stderr


def test_the_log_of_a_running_job_has_no_verdict(user, live):
    live.start("web", "--", "sleep", "50")
    assert user.hutch("logs", "web", check=True).stderr == ""


BUSY_ONCE = """import os, select, signal, socket, struct, sys
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
os.chdir(sys.argv[1]), server.bind(sys.argv[2]), server.listen(), print(flush=True)
for answer in b"busy", b"refused\\0why=it came again":
    with server.accept()[0] as client:
        client.recv(1 << 16)
        if answer == b"busy":
            peer = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            os.kill(struct.unpack("3i", peer)[0], signal.SIGUSR1)
            select.select([client], [], [])
        client.send(answer + bytes(2))"""


def test_a_signal_that_crosses_the_answer_busy_does_not_end_the_wait(user, live):
    """The delay lets the stand-in for the supervisor hang up before its answer is read."""
    live.start("box")
    [path] = (user.home / ".local/state/hutch/live").glob("*-box")
    live.close()
    path.unlink(missing_ok=True)
    with user.start("python3", "-ISc", BUSY_ONCE, path.parent, path.name,
                    stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        done = user.outside("strace", "-o", "/dev/null", "-e", "inject=recvmsg:delay_enter=50ms",
                            user.binary, "exec", "box", "true")
        server.kill()
    assert "it came again" in done.stderr
