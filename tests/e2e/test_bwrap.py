"""hutch-bwrap: what a comparison of two finished runs cannot show."""

import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import KERNEL, REPOSITORY, processes_with, wait_until

HOST = ["--ro-bind", "/", "/", "--dev", "/dev"]
MANUAL = (REPOSITORY / "man/hutch-bwrap.1").read_text()
REFUSED = re.findall(r"Fl -([a-z0-9-]+)", MANUAL.split(".Sh REFUSED")[1].split(".Sh")[0])


def bwrap(user, *words, **more):
    return user.outside(user.bwrap_binary, *HOST, *words, **more)


def sleeper():
    """A shell command that waits, and the text by which to find its process."""
    seconds = f"60.{uuid.uuid4().int % 10 ** 9}"
    return f"sleep {seconds}", f"sleep\0{seconds}"


def test_version_is_one_that_tools_can_parse(user):
    assert re.match(r"bubblewrap 0\.12\.0 \(hutch-bwrap \d", bwrap(user, "--version").stdout)


def test_every_flag_of_bubblewraps_is_documented_and_taken_or_refused(user):
    def flags(program):
        return set(re.findall(r"^ +--([a-z0-9-]+)", user.outside(program, "--help").stdout, re.M))

    taken = flags(user.bwrap_binary)
    assert flags("bwrap") <= taken | set(REFUSED)
    assert taken == set(re.findall(r"Fl -([a-z0-9-]+)", MANUAL)) - set(REFUSED)
    for name in REFUSED:
        done = bwrap(user, f"--{name}", "0", "echo", "ran")
        assert (done.returncode, done.stdout) == (1, "")
        assert f"--{name} is not supported" in done.stderr


def test_no_command_is_a_usage_error(user):
    done = bwrap(user)
    assert (done.returncode, done.stdout) == (1, "") and done.stderr.startswith("usage: bwrap")


def test_hutch_run_has_none_of_the_looser_flags(user):
    for flag in "--share-net", "--dev-bind", "--as-pid-1", "--cap-drop", "--seccomp":
        assert user.run(flag, "true").returncode == 125


def test_messages_are_escaped(user):
    assert bwrap(user, "--\x1b[2J").stderr == "bwrap: Unknown option --\\x1b[2J\n"


@pytest.mark.parametrize("count, code", [(100_000, 0), (100_001, 1)])
def test_limit_on_arguments(user, count, code):
    done = bwrap(user, "--args", "0", "true", input="--share-net\0" * (count - len(HOST) - 3))
    assert done.returncode == code and ("arguments 100000" in done.stderr) == bool(code)


@pytest.mark.slow
@pytest.mark.parametrize("more", [0, 1])
def test_limit_on_data(user, more):
    done = user.shell(f"truncate -s {(256 << 20) + more} data; "
                      f"{user.bwrap_binary} --file 3 /a --version 3<data", check=False)
    assert done.returncode == more and ("more than 256M" in done.stderr) == bool(more)


def test_limit_on_layers(user):
    most = 500 if KERNEL >= (6, 8) else 12
    user.shell(f"mkdir {{0..{most}}}")
    layers = [word for number in range(most + 1) for word in ("--overlay-src", str(number))]
    bwrap(user, *layers[2:], "--tmp-overlay", "/mnt", "true", check=True)
    done = bwrap(user, *layers, "--tmp-overlay", "/mnt", "true")
    assert done.returncode == 1 and ("at most 500 layers" in done.stderr or most == 12)


def test_a_descriptor_serves_one_flag(user):
    done = user.outside(user.bwrap_binary, "--file", "0", "/a", "--file", "0", "/b", "true")
    assert done.stderr == "bwrap: Can't read data for /b: Bad file descriptor\n"


def test_bind_fd_does_not_mount_what_took_the_files_place(anyone):
    anyone.write("a", "first")
    line = f"{anyone.bwrap_binary} --ro-bind / / --tmpfs /mnt --ro-bind-fd 3 /mnt/a cat /mnt/a"
    assert anyone.shell(f"exec 3<a; mv a b; echo other >a; {line}").stdout == "first"
    done = anyone.shell(f"exec 3<b; rm b; echo other >'b (deleted)'; {line}", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "no longer" in done.stderr


def test_a_link_does_not_lead_a_destination_onto_the_host(anyone):
    decoy = anyone.write(anyone.base / "decoy/file").parent
    (anyone.project / "link").symlink_to(decoy)
    anyone.outside(anyone.bwrap_binary, "--bind", ".", anyone.project, "--dir",
                   anyone.project / "made", "--dir", anyone.project / "link/made", "true")
    assert (anyone.project / "made").exists() and not (decoy / "made").exists()


@pytest.mark.parametrize("times", [1, 2, 3])
def test_the_hosts_root_is_gone_from_under_a_mount_on_the_root(anyone, times):
    decoy = anyone.write("decoy", "host")
    done = anyone.outside(anyone.bwrap_binary, *["--ro-bind", "/", "/"] * times, "--tmpfs",
                          anyone.project, "sh", "-c", f"echo ran; cat /..{decoy} /usr/..{decoy}")
    assert done.stdout == "ran\n"


def test_the_filter_binds_the_command(anyone):
    mkdirat = {"x86_64": 258, "aarch64": 34}[os.uname().machine]
    program = [(0x20, 0, 0, 0), (0x15, 0, 1, mkdirat), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
    data = b"".join(struct.pack("HBBI", *step) for step in program)
    code = "import os; os.mkdir('a', dir_fd=os.open('/dev/shm', 0))"
    assert bwrap(anyone, "python3", "-c", code).returncode == 0
    done = bwrap(anyone, "--seccomp", "0", "python3", "-c", code, input=data, text=False)
    assert b"Operation not permitted" in done.stderr

    anyone.write("deny", data), anyone.write("allow", data[-8:])
    anyone.shell(f'{anyone.bwrap_binary} {" ".join(HOST)} --seccomp 3 --seccomp 4 '
                 f'python3 -c "{code}" 3<deny 4<allow')


def test_init_is_no_way_around_the_filter(user):
    user.write("allow.bpf", struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    line = (f"{user.bwrap_binary} --ro-bind / / --unshare-pid --proc /proc --info-fd 3 %s "
            "readlink /proc/1/ns/net 3>/dev/null 4<allow.bpf")
    assert user.shell(line % "", check=False).returncode == 0
    assert user.shell(line % "--seccomp 4", check=False).returncode == 1


def test_a_filter_that_allows_only_prctl_does_not_stop_the_next(user):
    def denying(call):
        """Load the call's number; if it is `call`, EPERM; else allow."""
        return struct.pack("HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, call, 6, 0, 0, 0x50001,
                           6, 0, 0, 0x7FFF0000)
    seccomp, uname = {"x86_64": (317, 63), "aarch64": (277, 160)}[os.uname().machine]
    user.write("first", denying(seccomp))
    user.write("second", denying(uname))
    done = user.shell(f"{user.bwrap_binary} --ro-bind / / --add-seccomp-fd 3 --add-seccomp-fd 4 "
                      "uname 3<first 4<second", check=False)
    assert done.stderr.startswith("uname: ") and "not permitted" in done.stderr


@pytest.mark.parametrize("more", [[], ["--uid", "0", "--cap-add", "ALL"], ["--unshare-pid"]])
def test_disable_userns_cannot_be_undone(anyone, more):
    limit = "/proc/sys/user/max_user_namespaces"
    script = f"test $(cat {limit}) = 0 && echo 9 >{limit}; unshare --user true"
    line = ("--unshare-user", "--bind", "/proc", "/proc", *more)
    assert bwrap(anyone, *line, "unshare", "--user", "true").returncode == 0
    done = bwrap(anyone, *line, "--disable-userns", "sh", "-c", script)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_an_overlay_keeps_its_writes_and_takes_many_layers(user):
    layers = []
    for number in range(40 if KERNEL >= (6, 8) else 12):
        layers += ["--overlay-src", user.write(f"a:,{number}/top", str(number)).parent]
    user.outside("mkdir", "upper", "work")
    done = bwrap(user, *layers, "--overlay", "upper", "work", "/mnt", "sh", "-c",
                 "cat /mnt/top; echo new >/mnt/top")
    assert done.stdout == str(number), done.stderr
    assert (user.project / "upper/top").read_text() == "new\n"
    assert (user.project / f"a:,{number}/top").read_text() == str(number)
    done = bwrap(user, *layers[:4], "--ro-overlay", "/mnt", "sh", "-c", "cat /mnt/top; >/mnt/top")
    assert done.stdout == "1" and "Read-only" in done.stderr
    done = bwrap(user, "--overlay-src", "upper", "--overlay", "upper", "work", "/mnt", "true")
    assert "Overlay directories may not overlap" in done.stderr


def test_a_tmp_overlay_counts_as_memory(user):
    done = bwrap(user, "--overlay-src", ".", "--tmp-overlay", "/mnt", "sh", "-c",
                 "head -c 100M /dev/zero >/mnt/big; sleep 10",
                 env={"HUTCH_MEMORY": "32M", "HUTCH_LIMITS_BY": "watch"})
    assert done.returncode == 137


@pytest.mark.parametrize("more, script", [
    ([], "echo; read line"), (["--unshare-pid"], "echo; exec 3<&0; read line <&3 &"),
])
def test_the_lock_and_the_descriptor_last_as_long_as_the_sandbox(user, more, script):
    def is_locked():
        with open(lock, "a") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return True

    lock = user.write("lock")
    ours, theirs = os.pipe2(os.O_NONBLOCK)
    with open(ours, "rb", 0) as sync, user.start(
            user.bwrap_binary, *HOST, *more, "--bind", ".", "/mnt", "--lock-file", "/mnt/lock",
            "--sync-fd", str(theirs), "sh", "-c", script, pass_fds=[theirs],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        os.close(theirs)
        child.stdout.readline()
        child.kill()
        child.wait()
        assert is_locked() and sync.read(1) is None
        child.stdin.close()
        wait_until(lambda: not is_locked() and sync.read(1) == b"")


def test_the_command_does_not_run_without_its_lock(user):
    done = bwrap(user, "--lock-file", "/gone", "echo", "ran")
    assert (done.returncode, done.stdout) == (1, "") and "Unable to open lock file" in done.stderr


def test_another_sandboxs_namespaces_can_be_joined(user):
    show = "readlink /proc/self/ns/user /proc/self/ns/pid"
    with user.start("bash", "-c", f"exec {user.bwrap_binary} --ro-bind / / --unshare-pid --uid 7 "
                    f"--info-fd 3 sh -c '{show}; read line' 3>info", text=True,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        theirs = first.stdout.readline() + first.stdout.readline()
        pid = json.loads((user.project / "info").read_text())["child-pid"]
        done = user.shell(f"{user.bwrap_binary} --ro-bind / / --userns 3 --pidns 4 --proc /proc sh "
                          f"-c '{show}; id -u' 3</proc/{pid}/ns/user 4</proc/{pid}/ns/pid",
                          env={"LSAN_OPTIONS": "detect_leaks=0"})  # which hangs after a setns
    assert done.stdout == theirs + "7\n"


def test_block_fd_holds_the_command_while_the_caller_looks(user):
    (info, info_end), (block_end, block) = os.pipe(), os.pipe()
    child = user.start(user.bwrap_binary, *HOST, "--unshare-all", "--bind", ".", "/mnt",
                       "--info-fd", str(info_end), "--block-fd", str(block_end), "sh", "-c",
                       "cat /mnt/late; readlink /proc/self/ns/net",
                       pass_fds=[info_end, block_end], stdout=subprocess.PIPE, text=True)
    os.close(info_end), os.close(block_end)
    with open(info) as reader, open(block, "w") as writer:
        facts = json.load(reader)
        namespace = user.outside("readlink", f"/proc/{facts['child-pid']}/ns/net").stdout
        user.write("late", "written meanwhile\n")
        writer.write("go")
    assert child.communicate(timeout=60)[0] == "written meanwhile\n" + namespace
    assert namespace == f"net:[{facts['net-namespace']}]\n"


@pytest.mark.parametrize("flags", [[], ["--unshare-pid"]])
def test_the_command_alone_holds_a_descriptor(user, flags):
    reader, writer = os.pipe()
    child = user.start(user.bwrap_binary, *HOST, *flags, "bash", "-c",
                       f"echo ready >&{writer}; exec {writer}>&-; read",
                       pass_fds=[writer], stdin=subprocess.PIPE)
    os.close(writer)
    assert subprocess.run("cat", stdin=reader, capture_output=True, timeout=30).stdout == b"ready\n"
    os.close(reader)
    child.communicate(b"\n", timeout=30)
    assert child.returncode == 0


@pytest.mark.parametrize("flags, has_terminal", [([], True), (["--new-session"], False)])
def test_new_session_leaves_the_terminal(user, flags, has_terminal):
    master, slave = pty.openpty()
    done = user.outside("setsid", "--ctty", "--wait", user.bwrap_binary, *HOST, *flags, "sh", "-c",
                        "test -c /dev/console || exit 9; exec 3</dev/tty", stdin=slave,
                        stdout=slave)
    os.close(master), os.close(slave)
    assert done.returncode == (0 if has_terminal else 2), done.stderr


@pytest.mark.parametrize("namespace", ["--unshare-pid", "--unshare-ipc"])
@pytest.mark.parametrize("tied", [True, False])
def test_die_with_parent(anyone, namespace, tied):
    command, marker = sleeper()
    line = [anyone.bwrap_binary, *HOST, namespace, *["--die-with-parent"] * tied]
    parent = anyone.start("sh", "-c", '"$@"; :', "sh", *line, "sh", "-c", f"exec {command}")
    [pid] = wait_until(lambda: processes_with(marker))
    parent.kill(), parent.wait()
    if not tied:
        assert processes_with(marker) == [pid]
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not processes_with(command) and not processes_with(marker))


@pytest.mark.parametrize("flags, env, survives", [
    ([], {}, True), (["--die-with-parent"], {}, False), ([], {"HUTCH_PIDS": 50}, False)])
def test_what_the_command_leaves_behind(user, flags, env, survives):
    command, marker = sleeper()
    done = bwrap(user, "--unshare-pid", *flags, "sh", "-c", f"{command} >&- 2>&- & exit 4", env=env)
    assert done.returncode == 4
    if survives:
        os.kill(wait_until(lambda: processes_with(marker))[0], signal.SIGKILL)
    else:
        assert not processes_with(command) and not processes_with(marker)


def test_an_ignored_sigchld_does_not_lose_the_exit_code(user):
    line = [user.bwrap_binary, *HOST, "sh", "-c", "exit 5"]
    assert user.outside("env", "--ignore-signal=CHLD", *line).returncode == 5


@pytest.mark.parametrize("flags", [[], ["--unshare-all", "--proc", "/proc"],
                                   ["--unshare-pid", "--as-pid-1"]])
class TestLimits:
    def test_timeout(self, anyone, flags):
        command, marker = sleeper()
        done = bwrap(anyone, *flags, "--clearenv", "sh", "-c",
                     f"trap '' TERM; setsid {command} & {command}", env={"HUTCH_TIMEOUT": "300ms"})
        assert done.returncode == 124 and "HUTCH_TIMEOUT=300ms" in done.stderr
        assert not processes_with(marker)

    def test_memory(self, anyone, flags):
        code = "import time; data = b'x' * (%d << 20); time.sleep(%d)"
        env = {"HUTCH_MEMORY": "64M"}
        assert bwrap(anyone, *flags, "python3", "-c", code % (8, 0), env=env).returncode == 0
        done = bwrap(anyone, *flags, "python3", "-c", code % (200, 20), env=env)
        assert done.returncode == 137 and "HUTCH_MEMORY=64M" in done.stderr

    def test_pids(self, anyone, flags):
        code = ("import os, signal\nfor n in range(40):\n"
                "    try: os.fork() or signal.pause()\n    except OSError: break\nprint(n)")
        done = bwrap(anyone, *flags, "python3", "-c", code, env={"HUTCH_PIDS": 8})
        assert done.stdout == "7\n", done.stderr


def test_cpus(user):
    env = {"HUTCH_CPUS": "1", "HUTCH_LIMITS_BY": "watch"}
    assert bwrap(user, "nproc", env=env).stdout == "1\n"


@pytest.mark.parametrize("folder", ["/", "/tmp"])
def test_files_in_a_tmpfs_count_as_memory(user, folder):
    done = user.outside(
        user.bwrap_binary, "--ro-bind", "/usr", "/usr", "--symlink", "usr/lib", "/lib", "--symlink",
        "usr/lib64", "/lib64", "--dev", "/dev", "--tmpfs", "/tmp", "sh", "-c",
        f"head -c 100M /dev/zero >{folder}/big; sleep 20", env={"HUTCH_MEMORY": "32M"})
    assert done.returncode == 137


@pytest.mark.parametrize("place, code", [(64, 137), (65, 1)])
def test_a_tmpfs_beyond_those_that_are_measured_is_bounded(user, place, code):
    mounts = [word for n in range(3, place + 1) for word in ("--tmpfs", f"/mnt/{n}")]
    done = bwrap(user, "--tmpfs", "/mnt", *mounts, "sh", "-c",
                 f"head -c 20M /dev/zero >/mnt/{place}/big && sleep 10",
                 env={"HUTCH_MEMORY": "16M", "HUTCH_LIMITS_BY": "watch"})
    assert done.returncode == code and ("No space left" in done.stderr) == (code == 1)


def test_a_bad_limit_stops_the_run(user):
    done = bwrap(user, "echo", "ran", env={"HUTCH_MEMORY": "1,5G"})
    assert (done.returncode, done.stdout) == (1, "") and "bwrap: HUTCH_MEMORY: " in done.stderr


def test_a_signal_ends_a_limited_sandbox(anyone):
    command, marker = sleeper()
    child = anyone.start(anyone.bwrap_binary, *HOST, "sh", "-c", command,
                         env={"HUTCH_MEMORY": "64M"})
    wait_until(lambda: processes_with(marker))
    child.terminate()
    assert child.wait(30) == -signal.SIGTERM and not processes_with(marker)


@pytest.mark.parametrize("outer, inner, words", [
    (["--ro-bind", "/dev/null", "/proc/uptime"], ["--unshare-pid", "--proc", "/proc"],
     "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"),
    (["--unshare-user", "--disable-userns"], [], "bwrap: Creating new namespace failed"),
    (["--uid", "7", "--remount-ro", "/proc"], [], "bwrap: setting up uid map: "),
])
def test_a_restricted_host_is_reported_in_words_that_tools_know(user, outer, inner, words):
    done = user.outside("bwrap", *HOST, "--unshare-pid", "--proc", "/proc", *outer,
                        user.bwrap_binary, *HOST, *inner, "true")
    assert done.returncode == 1 and done.stderr.startswith(words)


@pytest.mark.parametrize("flag, code", [("--unshare-user-try", 0), ("--unshare-user", 1)])
def test_root_can_do_without_a_user_namespace(user, flag, code):
    done = user.outside("bwrap", *HOST, "--unshare-user", "--disable-userns", "--uid", "0",
                        "--cap-add", "ALL", user.bwrap_binary, *HOST, flag, "true")
    assert done.returncode == code, done.stderr


def test_the_lines_of_the_migration_page(user):
    user.write("Makefile", "test:\n\t@echo ran\n")
    user.write("job.py", "print('ran')")
    page = (REPOSITORY / "docs/migrating.md").read_text()
    lines = re.findall(r"```sh\n((?:bwrap|hutch) .*?)```", page, re.S)
    assert len(lines) == 3
    path = f"{Path(user.binary).parent}:{user.env['PATH']}"
    for line in lines:
        done = user.shell(line.replace("bwrap", "hutch-bwrap"), env={"PATH": path})
        assert done.stdout == "ran\n"


@pytest.mark.download
def test_sandbox_runtime_runs_on_it(user):
    """Its list of allowed domains is empty, and the commands make no connection."""
    client = user.base / "srt"
    shutil.copytree(Path(__file__).parent / "srt", client,
                    ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"],
                   cwd=client, check=True, timeout=300)
    programs = user.base / "bin"
    programs.mkdir()
    (programs / "bwrap").symlink_to(user.bwrap_binary)
    shutil.copy(shutil.which("node"), programs)
    secret = user.write(user.home / "secret/key", "decoy")
    settings = user.write(user.home / "settings.json", json.dumps({
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [str(secret.parent)], "allowWrite": ["."], "denyWrite": []}}))

    def srt(command, **env):
        return user.outside(client / "node_modules/.bin/srt", "--settings", settings, "-c", command,
                            env={"PATH": f"{programs}:{user.env['PATH']}", **env})

    done = srt(f"echo made >inside; echo made >../outside; cat {secret}; "
               "tail -n +3 /proc/net/dev | cut -d: -f1; exit 3")
    assert (done.returncode, done.stdout.split()) == (3, ["lo"]), done.stderr
    assert (user.project / "inside").exists() and not (user.home / "outside").exists()
    assert "HUTCH_TIMEOUT=500ms" in srt("sleep 20", HUTCH_TIMEOUT="500ms").stderr
