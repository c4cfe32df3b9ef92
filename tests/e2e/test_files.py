"""The walls around files: what is mounted, what is writable, and what cannot be steered."""

import os
import shutil
import socket
import subprocess
from contextlib import closing

import pytest

from probes import inside, outside, python

WRITE = "print(*[attempt(open, path, 'w') for path in {!r}])"


def refused(done, *words):
    """Set-up failed with one line that has these words."""
    return (done.returncode == 125 and done.stdout == "" and done.stderr.count("\n") == 1
            and all(str(word) in done.stderr for word in words))


def test_only_the_workspace_is_writable_under_strict(anyone):
    name = anyone.base.name
    paths = [f"{anyone.home}/x", f"/home/{name}", f"/usr/{name}", f"/{name}", f"/etc/{name}",
             f"/dev/{name}", "x"]
    # With the wall missing, root would make this file in the host's /usr.
    tidy = f"; attempt(os.unlink, '/usr/{name}')"
    assert inside(anyone, WRITE.format(paths) + tidy, "-p", "strict") == "EROFS " * 6 + "ok"
    assert (anyone.project / "x").stat().st_uid == anyone.uid


def test_the_home_is_empty_and_writes_to_it_are_lost(anyone):
    decoy = anyone.write(anyone.home / ".ssh/id_rsa", "decoy")
    assert anyone.outside("cat", decoy).stdout == "decoy"
    done = anyone.run("-c", "ls -A ~; echo new > ~/new && cat ~/new; touch /{,var/}tmp/new")
    assert (done.returncode, done.stdout) == (0, ".cache\n.gradle\n.npm\n.yarn\nproject\nnew\n")
    assert not (anyone.home / "new").exists()
    assert anyone.run("-c", "ls /tmp/new /var/tmp/new ~/new").stdout == ""


def test_the_hosts_root_is_gone(anyone):
    mounts = anyone.run("cat", "/proc/self/mountinfo").stdout.splitlines()
    assert [line.split()[-3] for line in mounts if line.split()[4] == "/"] == ["tmpfs"]
    assert anyone.run("ls", "/..").stdout == anyone.run("ls", "/").stdout


def test_secrets_of_the_system_are_absent(anyone):
    paths = ["/etc/passwd", "/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/etc/sudoers",
             "/sys/kernel", "/sys/firmware", "/run/lock", "/var/lib", "/dev/kmsg"]
    code = f"print([path for path in {paths} if os.path.lexists(path)])"
    assert "/sys/kernel" in outside(anyone, code)
    assert inside(anyone, code) == "['/etc/passwd']"


def test_every_mount_is_nosuid_private_and_without_devices(anyone):
    lines = anyone.run("--ro", anyone.base, "cat", "/proc/self/mountinfo").stdout.splitlines()
    assert len(lines) > 10
    for line in lines:
        dest, options, tag = line.split()[4:7]
        assert "nosuid" in options and tag == "-", line
        assert "nodev" in options or dest.startswith(("/dev/", "/proc/")), line


def test_read_only_is_recursive(anyone):
    anyone.write(anyone.base / "data/below/.keep")
    script = ("mount -t tmpfs none $DATA/below && touch $DATA/below/control && "
              "$HUTCH_BIN run --ro $DATA:/data -c 'ls /data/below; touch /data/below/x'")
    done = anyone.outside("unshare", "-rm", "bash", "-c", script,
                          env={"DATA": anyone.base / "data", "HUTCH_BIN": anyone.binary})
    assert done.stdout == "control\n" and "Read-only file system" in done.stderr


def test_global_entries_of_proc_cannot_be_changed(anyone):
    # Nothing is written, and the mode is set to what it is already.
    code = """
for path in '/proc/sys/kernel/core_pattern', '/proc/sys/vm/swappiness', '/proc/self/comm':
    print(attempt(os.open, path, os.O_WRONLY))
for path in '/proc/meminfo', '/dev/null':
    print(attempt(os.chmod, path, os.stat(path).st_mode & 0o777))
print(repr(open('/proc/keys').read() if os.path.exists('/proc/keys') else ''))
"""
    if anyone.is_root:
        assert outside(anyone, code).split()[:5] == ["ok"] * 5
    said = inside(anyone, code).split()
    assert [word == "ok" for word in said[:5]] == [False, False, True, False, False]
    assert said[5] == "''"


def test_everyday_programs_find_what_they_need(anyone):
    code = """
import grp, locale, mimetypes, multiprocessing, pty, ssl, zoneinfo
socket.getaddrinfo('localhost', 'http', socket.AF_INET, flags=socket.AI_ADDRCONFIG)
socket.gethostbyname(socket.gethostname()), socket.getprotobyname('tcp')
multiprocessing.Lock(), pty.openpty(), os.cpu_count()
print(locale.getpreferredencoding(), platform.freedesktop_os_release()['ID'])
"""
    assert inside(anyone, code + "grp.getgrgid(os.getgid())") == outside(anyone, code)


def test_the_workspace_is_the_work_tree_and_the_directory_stays(user):
    user.git("init", "-q")
    user.write("deep/er/.keep")
    done = user.run("-c", "pwd; touch ../../made", cwd="deep/er")
    assert done.stdout == f"{user.project}/deep/er\n" and (user.project / "made").exists()


def test_the_search_for_a_work_tree_stops_below_the_home(user):
    user.git("init", "-q", cwd=user.home)
    user.write(user.home / "decoy")
    assert user.run("--cache", "fresh", "ls", "-A", "..").stdout == "project\n"


@pytest.mark.parametrize("place", ["~", "~/..", "/", "/etc", "/usr", "/usr/lib", "~/.ssh"])
def test_dangerous_workspaces_are_refused(anyone, place):
    anyone.write(anyone.home / ".ssh/.keep")
    cwd = place.replace("~", str(anyone.home))
    assert refused(anyone.run("echo", "ran", cwd=cwd), "--workspace")
    assert anyone.run("--workspace", "none", "pwd", cwd=cwd).stdout == "/workspace\n"


def test_another_workspace_elsewhere(user):
    user.write(user.base / "other/sub/file", "text")
    done = user.run("--workspace", f"{user.base}/other:/work", "--chdir", "sub", "-c",
                    f"pwd; cat file; ls {user.project}")
    assert done.stdout == "/work/sub\ntext" and done.returncode == 2


def test_root_works_as_the_owner_of_the_workspace(root):
    os.chown(root.project, 61001, 61002)
    root.project.chmod(0o700)
    root.home.chmod(0o700)
    done = root.run("-c", "mkdir made; id -G; echo again > /dev/stdout")
    made = (root.project / "made").stat()
    assert (made.st_uid, made.st_gid, done.stdout) == (61001, 61002, "61002\nagain\n")


@pytest.mark.parametrize("options, expected", [
    ([], "ok ok"),
    (["--ro", "."], "EROFS EROFS"),
    (["--ro", ".", "--rw", "out"], "EROFS ok"),
    (["--rw", "out", "--ro", "."], "EROFS ok"),
    (["--rw", "out", "--ro", "out"], "ok EROFS"),
    (["--ro", "out", "--rw", "out/"], "ok ok"),
    (["--ro", ".", "--tmpfs", "out"], "EROFS ok"),
])
def test_the_most_specific_path_wins_and_then_the_later(user, options, expected):
    user.write("out/.keep")
    assert inside(user, WRITE.format(["x", "out/x"]), *options) == expected


def test_paths_outside_the_workspace(user):
    data = user.write(user.base / "a:b c/file", "text").parent
    assert user.run("--ro", data, "cat", data / "file").stdout == "text"
    assert user.run("--ro", f"{data}/file:/etc/given", "cat", "/etc/given").stdout == "text"
    assert user.run("--rw", f"{data}:~/data", "-c", "touch ~/data/new").returncode == 0
    assert (data / "new").exists()
    assert refused(user.run("--ro", "/no/such", "true"), "--ro", "/no/such")


def test_a_link_outside_the_workspace_is_followed(user):
    user.write(user.base / "real/file", "text")
    (user.home / "link").symlink_to("../real")
    assert user.run("--ro", "~/link", "-c", "cat ~/link/file").stdout == "text"


@pytest.mark.parametrize("options", [
    ["--ro", "planted"], ["--rw", "planted/sub"], ["--workspace", "planted"],
    ["--ro", "/usr/share:{project}/planted/new"], ["--tmpfs", "planted/sub"],
    ["--result", "planted/new"], ["--log", "planted/sub/key"], ["--result", "planted-file"],
])
def test_a_planted_link_is_not_followed(anyone, options):
    key = anyone.write(anyone.base / "private/sub/key", "decoy")
    private = anyone.base / "private"
    anyone.run("-c", f"ln -s {private} planted; ln -s {key} planted-file", check=True)
    assert anyone.outside("cat", "planted/sub/key").stdout == "decoy"

    options = [word.format(project=anyone.project) for word in options]
    assert refused(anyone.run(*options, "echo", "ran"), "link")
    assert os.listdir(private) == ["sub"] and key.read_text() == "decoy"


def test_set_up_creates_nothing_in_the_workspace(anyone):
    assert refused(anyone.run("--tmpfs", "cache", "true"), "create it first")
    assert refused(anyone.run("--ro", f"/usr/share:{anyone.project}/a/b", "true"))
    anyone.run("true", check=True)
    assert os.listdir(anyone.project) == []
    assert sorted(os.listdir(anyone.home)) == [".local", "project"]


def test_a_guarded_path_cannot_be_renamed_away(anyone):
    anyone.write("config/deep/rules", "fixed")
    code = """
print(attempt(open, 'config/deep/rules', 'w'), attempt(os.rename, 'config/deep/rules', 'x'))
print(attempt(os.rename, 'config/deep', 'config/old'), attempt(os.rename, 'config', 'old'))
print(attempt(open, 'new', 'w'), attempt(os.rename, 'new', 'config/deep/new'))
"""
    assert inside(anyone, code, "--ro", "config/deep/rules").split() == [
        "EROFS", "EBUSY", "EBUSY", "EBUSY", "ok", "ok"]
    assert inside(anyone, code).split()[:4] == ["ok"] * 4


def test_a_run_cannot_rewrite_its_policy_or_its_record(anyone):
    anyone.write("ci/tests.conf", "timeout = 1m\n")
    program = anyone.write(".venv/bin/hutch", mode=0o755)
    shutil.copyfile(anyone.binary, program)
    module = anyone.write(".venv/lib/python3.11/site-packages/hutch/__init__.py")
    code = f"""
for path in 'ci/tests.conf', 'result.json', 'runs.log', '.venv/bin/hutch', '{module}':
    print(attempt(os.chmod, path, 0o755), attempt(os.rename, path, path + '~'))
"""
    done = anyone.outside(program, "run", "-p", "ci/tests.conf", "--result", "result.json",
                          "--log", "runs.log", *python(code), check=True)
    assert done.stdout.split() == ["EROFS", "EBUSY"] * 4 + ["EROFS"] * 2
    assert inside(anyone, code).split() == ["ok"] * 10


def test_naming_a_guarded_path_opens_it_at_its_destination_alone(anyone):
    anyone.write(".env", "decoy")
    done = anyone.run("--log", "log", "--rw", "log:/mnt/log", "--ro", ".env:/mnt/env", "-c",
                      "cat .env; echo; cat /mnt/env; test -w /mnt/log && ! test -w log")
    assert (done.stdout, done.returncode) == ("\ndecoy", 0)


def test_a_planted_link_does_not_choose_a_workspace_within_the_workspace(anyone):
    anyone.git("init", "-q")
    anyone.run("ln", "-s", ".git/hooks", "out", check=True)
    assert refused(anyone.run("--workspace", "out", "touch", "planted"), "link")


def test_a_profile_that_links_into_the_workspace_is_read_only(user):
    user.write("ci.conf")
    assert inside(user, WRITE.format(["ci.conf"])) == "ok"
    user.shell("mkdir -p ~/.config/hutch && ln -s $PWD/ci.conf ~/.config/hutch")
    assert inside(user, WRITE.format(["ci.conf"])) == "EROFS"


def test_a_tmpfs_named_through_a_link_covers_the_real_folder(user):
    user.write("data/file")
    (user.home / "link").symlink_to(".")
    assert user.run("--tmpfs", "~/link/project/data", "ls", "data", check=True).stdout == ""


def test_root_leaves_no_setuid_file(root):
    root.home.chmod(0o700)
    code = """
open('a', 'w')
print(attempt(os.chmod, 'a', 0o4644), attempt(os.chmod, os.open('a', 0), 0o2644))
print(attempt(os.open, 'b', os.O_CREAT, 0o4644), attempt(os.mknod, 'c', 0o104644))
print(attempt(os.open, '.', os.O_TMPFILE | os.O_RDWR, 0o4644), attempt(os.chmod, 'a', 0o600))
print(call(437, 437, 999, 0, 0, 0) == 'ENOSYS')  # openat2
"""
    for options in [], ["--why"]:
        assert inside(root, code, *options).split() == ["EPERM"] * 5 + ["ok", "True"]
    assert inside(root, code, "--allow-syscall", "chmod").split() == ["ok"] * 6 + ["False"]


def test_the_owner_of_a_workspace_is_not_handed_roots_group(root):
    os.chown(root.project, 61001, 0)
    root.run("touch", "made", check=True)
    assert (root.project / "made").stat().st_gid == 65534


def test_hutchs_own_folders_are_guarded_in_a_writable_home(anyone):
    code = WRITE.format(["../.config/hutch/default.conf", "../.local/state/hutch/x",
                         "../.config/other"])
    assert inside(anyone, code, "--workspace", "~") == "EROFS EROFS ok"
    anyone.write(anyone.home / ".local/state/hutch/stored")
    assert anyone.run("--ro", "~:/host", "ls", "/host/.local/state/hutch", check=True).stdout == ""
    assert refused(anyone.run("--ro", "~/.local/state/hutch", "true"), "state")


def test_scratch_mounts_have_a_size_and_can_be_noexec(user):
    script = "cp /bin/true /tmp/true && /tmp/true"
    assert user.run("-c", script).returncode == 0
    assert user.run("--tmp-exec", "no", "-c", script).returncode == 126
    size = "print(os.statvfs('/var/tmp').f_blocks * os.statvfs('/var/tmp').f_bsize >> 20)"
    assert inside(user, size, "--memory", "200M") == "100"

    result = user.result("--tmp-size", "1M", "-c", "head -c 2M /dev/zero > /tmp/big")
    assert result["blocked"] == [
        {"wall": "disk", "detail": "/tmp is full, at 1M", "allow_with": "--tmp-size 2M"}]


def landlock_version():
    return int(subprocess.check_output(python("print(libc.syscall(444, None, 0, 1))")))


def listener(address):
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    return closing(server)


CONNECT = "print(attempt(socket.socket(socket.AF_UNIX).connect, {!r}))\n"
CONNECT_TO_OWN = "own = socket.socket(socket.AF_UNIX); own.bind({0!r}); own.listen()\n" + \
    CONNECT.replace("{!r}", "{0!r}")


def test_the_hosts_unix_sockets_cannot_be_reached(anyone):
    if landlock_version() < 9:
        pytest.skip("this kernel's Landlock cannot fence Unix sockets by path")
    with listener(str(anyone.project / "host.sock")):
        (anyone.project / "host.sock").chmod(0o777)
        assert outside(anyone, CONNECT.format("host.sock")) == "ok"
        code = CONNECT.format("host.sock") + CONNECT_TO_OWN.format("own.sock")
        assert inside(anyone, code).split() == ["EACCES", "ok"]


def test_abstract_sockets_cannot_be_reached_on_the_hosts_network(anyone):
    if landlock_version() < 6:
        pytest.skip("this kernel's Landlock cannot fence abstract sockets")
    name = f"\0{anyone.base.name}"
    with listener(name):
        assert outside(anyone, CONNECT.format(name)) == "ok"
        code = CONNECT.format(name) + CONNECT_TO_OWN.format(name + "-own")
        assert inside(anyone, code, "--net", "host").split() == ["EPERM", "ok"]


def test_ten_times_the_usual_number_of_mounts_and_variables(user):
    options = []
    for index in range(600):
        options += ["--ro", user.write(f"d{index % 30}/f{index}"), "-e", f"V{index}=x"]
    done = user.run(*options, "-c", "grep -c /f /proc/mounts; env | grep -c ^V", check=True)
    assert [int(count) >= 600 for count in done.stdout.split()] == [True, True]


def test_a_refused_workspace_is_reported_in_the_result_file(user):
    user.write("root/usr/file")
    done = user.run("--image", "./project/root", "--ro", "/usr/share", "--result", "r", "true",
                    cwd=user.home)
    assert done.returncode == 125 and "is your home" in (user.home / "r").read_text()
