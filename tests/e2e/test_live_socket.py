"""A live sandbox's control socket: who may give orders there, and what it does with bad ones."""

import os
import signal

from harness import wait_until
from probes import PYTHON

ASK = """
import os, socket, sys
path, verb, version = sys.argv[1:]
client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
client.connect(path)
words = [verb, "version=" + version, "fds=nnnn", "arg=true", "", ""]
socket.send_fds(client, ["\\0".join(words).encode()], [os.open("/proc/self/ns/user", 0)])
print(client.recv(4096).replace(b"\\0", b" ").decode())
"""


def control_socket(user):
    [path] = (user.home / ".local/state/hutch/live").iterdir()
    return path


def test_a_client_of_another_version_is_told_to_restart_and_can(user, live):
    live.start("box")
    path = control_socket(user)
    assert user.outside(PYTHON, "-c", ASK, path, "job", "1").stdout.startswith("started")
    for verb, version in ("job", "2"), ("unknown", "1"):
        assert "hutch stop box" in user.outside(PYTHON, "-c", ASK, path, verb, version).stdout
    user.outside(PYTHON, "-c", ASK, path, "stop", "2", check=True)
    assert live.ps() == []


def test_ps_removes_the_socket_of_a_killed_supervisor_but_not_another_machines(user, live):
    live.start("box")
    path = control_socket(user)
    os.link(path, other := path.with_name("x" + path.name[1:]))
    os.kill(live.pid("box"), signal.SIGKILL)
    wait_until(lambda: live.ps() == [] and not path.exists())
    assert other.exists()


def test_no_sandbox_sees_a_control_socket(anyone, live):
    live.start("box")
    path = control_socket(anyone)
    assert path.parent.stat().st_mode & 0o077 == 0
    assert anyone.outside(PYTHON, "-c", ASK, path, "job", "1").stdout.startswith("started")
    assert "FileNotFound" in anyone.run("--rw", "~", PYTHON, "-c", ASK, path, "job", "1").stderr


def test_a_process_in_another_namespace_is_refused_even_if_it_sees_the_socket(user, live):
    live.start("box")
    ask = [PYTHON, "-c", ASK, control_socket(user), "job", "1"]
    assert user.outside(*ask).stdout.startswith("started")
    inside = user.outside(user.bwrap_binary, "--unshare-user", "--dev-bind", "/", "/", *ask)
    assert "takes no orders from inside" in inside.stdout


def test_a_job_can_take_nothing_from_init_or_the_leader_of_its_terminal(user, live):
    live.start("box")
    look = ("import os\nfor pid in os.getpid(), os.getppid(), 1:\n"
            "    try: print(pid > 1, bool(os.listdir(f'/proc/{pid}/fd')))\n"
            "    except OSError: print(pid > 1, False)")
    on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    done = user.outside(PYTHON, "-c", on_terminal, user.binary, "exec", "box", PYTHON, "-c", look)
    assert done.stdout.split() == ["True", "True", "True", "False", "False", "False"]


def test_another_user_is_refused(user, root, live):
    user.hutch("start", "box", check=True)
    try:
        path = control_socket(user)
        assert user.outside(PYTHON, "-c", ASK, path, "job", "1").stdout.startswith("started")
        assert "another user's" in root.outside(PYTHON, "-c", ASK, path, "job", "1").stdout
    finally:
        user.hutch("stop", "box", check=True)


NOISE = """
import os, random, socket, sys
random.seed(1)
words = ("job status logs stop signal suspend resume cancel done fds=dddd fds=nnnn fds=ttt "
         "arg=true arg= text=exit env== env=A detach=1 nothing=1 job=1 job=0 job=x "
         "follow=1 value=9 value=99999999999 "
         " timeout=18446744073709551615 grace=1 chdir=/nosuch from=x").split()
own = os.open("/proc/self/ns/user", 0)
for _ in range(400):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect(sys.argv[1])
        for turn in range(3):
            said = [random.choice(words[:3] if turn == 0 else words[4:9]), "version=1",
                    *random.sample(words[9:], 6), ""]
            packet = "\\0".join(said).encode() + b"\\0" + random.randbytes(random.choice([0, 68]))
            packet = packet[:random.choice([1, 7, 999, 999, 999])]
            try:
                socket.send_fds(client, [packet], [0] * random.choice([0, 0, 4, 9]) + [own])
            except OSError:
                break
"""


def test_the_supervisor_outlasts_a_client_that_talks_nonsense(user, live):
    live.start("box")
    pid = live.pid("box")
    user.outside(PYTHON, "-c", NOISE, control_socket(user), check=True)
    assert live.exec("box", "echo", "up").stdout == "up\n" and live.pid("box") == pid
    for job in live.ps()[0]["jobs"]:
        user.hutch("stop", "box", str(job["job"]))
    wait_until(lambda: len(os.listdir(f"/proc/{pid}/fd")) < 40)
