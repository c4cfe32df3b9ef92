"""The same line goes to bubblewrap and to hutch-bwrap, and the command must see the same."""

import json
import os
import random
import re
import shutil
import stat
import struct
from pathlib import Path

import pytest

PROBE = (Path(__file__).parent / "fixtures/describe_sandbox.py").read_text()
NAMESPACES = {name: os.readlink(f"/proc/self/ns/{name}")
              for name in ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts")}
SYSTEM = ("--ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
          "--symlink usr/bin /bin --ro-bind /proc /.proc")
DESCRIPTORS = "3<file 4<dir/inner 5<dir 6<allow.bpf 7<allow.bpf 8<flags"
PROBE_EXIT_CODE = 7

WORKING = [
    "",
    "--proc /proc --dev /dev --tmpfs /tmp --tmpfs /home --bind $PWD /work --chdir /work "
    "--unshare-all --die-with-parent --new-session --clearenv --setenv PATH /usr/bin",
    "--unshare-user", "--unshare-user-try", "--unshare-ipc", "--unshare-pid", "--unshare-net",
    "--unshare-uts --hostname box", "--unshare-cgroup", "--unshare-cgroup-try",
    "--unshare-all --share-net", "--share-net --unshare-all", "--unshare-pid --as-pid-1",
    "--unshare-user --uid 0 --gid 0", "--unshare-all --uid 12 --gid 34", "--uid $UID",
    "--cap-drop ALL", "--cap-drop CAP_SYS_ADMIN --cap-drop cap_net_raw",
    "--unshare-user --cap-drop CAP_CHOWN", "--unshare-user --cap-drop ALL",
    "--proc /proc", "--proc /a/b --unshare-pid", "--dev /a/dev", "--unshare-ipc --mqueue /a/queues",
    "--bind dir /a/b --ro-bind dir /c --dev-bind dir /d --bind file /e/f --ro-bind link /g",
    "--bind-try gone /a --ro-bind-try gone /b --dev-bind-try gone /c --ro-bind-try dir /d",
    "--bind dir /a --ro-bind file /a/new/file --tmpfs /a/tmp --dir /a/made --symlink x /a/link",
    "--tmpfs /a/b --tmpfs /a", "--tmpfs /a --tmpfs /a/b --remount-ro /a", "--remount-ro /",
    "--bind-fd 5 /a --ro-bind-fd 3 /b", "--bind-data 3 /a/b --ro-bind-data 4 /c",
    "--perms 0444 --ro-bind-data 3 /a/b --perms 0640 --file 4 /c/d",
    "--file 3 /a --file 4 /a", "--bind dir /a --ro-bind-data 3 /a/inner",
    "--file 3 /a --remount-ro / --ro-bind-data 4 /a",
    "--perms 0700 --dir /a/b/c --perms 0 --dir /d/e --perms 0705 --dir /f/g --dir /a",
    "--perms 01777 --size 1048576 --tmpfs /a --size 8192 --perms 0750 --tmpfs /b/c --tmpfs /d",
    "--perms 0 --tmpfs /a --remount-ro /a", "--dir /a --chmod 02750 /a --file 3 /b --chmod 0 /b",
    "--dir /a --symlink /a /b --dir /b/c --bind dir /b/d", "--symlink a /b/c --symlink a /b/c",
    "--dir /a --symlink ../../../a /up --tmpfs /up/b", "--dir a/./b/ --dir //c",
    "--chdir /usr/share", "--chdir usr", "--chdir /usr --chdir /bin", "--bind $PWD $PWD",
    "--setenv HOME /usr/lib", "--unsetenv HOME", "--clearenv",
    "--setenv A 1 --clearenv --setenv B 'x y' --setenv C '' --setenv B =2 --unsetenv NONE",
    "--argv0 other", "--args 8 --dir /after", "--seccomp 6",
    "--add-seccomp-fd 6 --add-seccomp-fd 7 --unshare-pid", "--block-fd 3", "--perms 0700", "--",
    "--overlay-src dir --tmp-overlay /a --overlay-src dir --overlay-src top --tmp-overlay /b/c",
    "--overlay-src top --overlay-src dir --tmp-overlay /a --bind file /a/new --remount-ro /",
    "--lock-file /usr/bin/env --unshare-pid", "--sync-fd 3", "--not-a-security-boundary",
    "--unshare-user --cap-drop ALL --cap-add CAP_NET_RAW --cap-add cap_chown --cap-drop CAP_CHOWN",
]

# The whole message must be the same.
FAILING = [
    "--nonsense", "-x", "--hostname box", "--as-pid-1", "--uid x", "--gid -1",
    "--bind gone /a", "--bind-try file/below /a", "--chdir /gone", "--level-prefix --chdir /gone",
    "--perms 0700 --bind dir /a", "--perms 8 --dir /a", "--perms 10000 --dir /a",
    "--perms 1 --perms 2 --dir /a", "--size 0 --tmpfs /a", "--size 1k --tmpfs /a",
    "--size 1 --dir /a", "--size 1 --size 1 --tmpfs /a", "--size 9223372036854775808 --tmpfs /a",
    "--dir /usr/hutch-test", "--tmpfs /bin", "--bind file /usr", "--file 3 /a --dir /a",
    "--file 3 /a --bind dir /a", "--symlink gone /a --bind dir /a",
    "--ro-bind dir /a --symlink x /a/new", "--ro-bind dir /a --chmod 0700 /a",
    "--file x /a", "--args 77", "--seccomp 77", "--seccomp 3", "--seccomp 6 --add-seccomp-fd 7",
    "--add-seccomp-fd 6 --seccomp 7", "--argv0 a --argv0 b", "--cap-drop chown", "--tmpfs /",
    "--unshare-uts --hostname " + "x" * 65,
    "--symlink a /b --symlink c /b", "--dir /b --symlink c /b", "--file 3 /a --dir /a/b",
    "--tmp-overlay /a", "--overlay-src dir --ro-overlay /a", "--overlay-src dir --dir /a",
    "--overlay-src dir", "--overlay-src gone --tmp-overlay /a",
    "--disable-userns", "--assert-userns-disabled", "--unshare-pid --as-pid-1 --lock-file /usr",
]


def lay_out(user):
    if user.project.exists():
        user.outside("chmod", "-R", "u+rwX", ".")
        for entry in user.project.iterdir():
            shutil.rmtree(entry) if stat.S_ISDIR(entry.lstat().st_mode) else entry.unlink()
    user.write("file", "first file\n")
    user.write("dir/inner", "second file\n")
    user.write("top/inner", "third file\n")
    user.write("allow.bpf", struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    user.write("flags", "--setenv\0FROM\0two words\0--tmpfs\0/from-args\0")
    (user.project / "link").symlink_to("dir/inner")


def host_files(user):
    return {str(path): [stat.filemode(path.lstat().st_mode), path.lstat().st_size]
            for path in user.project.rglob("*") if path.name != "dir"}


def observe(user, program, line):
    lay_out(user)
    done = user.outside(
        "bash", "-c", f'exec "$0" {line} /usr/bin/python3 -IS -c "$@" {DESCRIPTORS}',
        program, PROBE, json.dumps(NAMESPACES))
    seen = json.loads(done.stdout) if done.stdout else {}
    return {"exit code": done.returncode, "stderr": done.stderr, "host": host_files(user), **seen}


@pytest.fixture(scope="module")
def bubblewrap():
    program = shutil.which("bwrap")
    assert program, "install the packages of scripts/packages/test-bwrap.txt"
    version = re.search(r"(\d+)\.(\d+)", os.popen(f"{program} --version").read())
    if tuple(map(int, version.groups())) < (0, 12):
        pytest.skip("hutch-bwrap follows bubblewrap 0.12, and this one is older")
    return program


def compare(user, bubblewrap, line, same_words=True):
    theirs, ours = (observe(user, program, line) for program in (bubblewrap, user.bwrap_binary))
    if not same_words and theirs["exit code"] == 1:
        # bubblewrap finds some faults only after it has begun to create files.
        assert (ours["exit code"], ours["stderr"][:7]) == (1, "bwrap: "), (line, theirs["stderr"])
        return 1
    for key in theirs:
        assert ours.get(key) == theirs[key], f"{key} differs for: {line}"
    return theirs["exit code"]


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_working_lines(anyone, bubblewrap, part):
    for line in WORKING[part::4]:
        assert compare(anyone, bubblewrap, f"{SYSTEM} {line}") == PROBE_EXIT_CODE, line


def test_failing_lines(anyone, bubblewrap):
    for line in FAILING:
        assert compare(anyone, bubblewrap, f"{SYSTEM} {line}") == 1, line


@pytest.mark.parametrize("line", [
    "--new-session --die-with-parent --tmpfs /tmp --dev /dev --bind $PWD $PWD "
    "--ro-bind dir $PWD/dir --perms 000 --ro-bind-data 3 $PWD/file --unshare-user --unshare-pid "
    "--unshare-net --proc /proc --argv0 helper --",
    "--unshare-net --ro-bind /dev/null $PWD/file --cap-drop ALL --unshare-pid --proc /proc",
])
def test_lines_over_the_hosts_root(anyone, bubblewrap, line):
    """Codex and sandbox-runtime start from the whole host, read-only."""
    assert compare(anyone, bubblewrap, f"--ro-bind / / {line}") == PROBE_EXIT_CODE


def test_a_current_directory_behind_a_link(user, bubblewrap):
    user.write("real/file")
    (user.project / "link").symlink_to("real")
    for mounts in "--ro-bind / /", f"{SYSTEM} --bind . {user.project}/real":
        theirs, ours = (user.shell(f"cd link; {program} {mounts} printenv PWD").stdout
                        for program in (bubblewrap, user.bwrap_binary))
        assert ours == theirs


def random_line(dice, is_root):
    # With another uid, bubblewrap leaves root's /proc/irq writable, and hutch-bwrap does not.
    uid = 0 if is_root else 7

    def place():
        return "/" + "/".join(dice.choices("abcdef", k=dice.randint(1, 3)))

    def perms():
        return dice.choice(["", "", "--perms 0700 ", "--perms 0750 ", "--perms 01777 "])

    data = [4, 3]
    makers = [
        lambda: f"--{dice.choice(['bind', 'ro-bind', 'dev-bind'])} "
                f"{dice.choice(['dir', 'dir', 'file', 'link'])} {place()}",
        lambda: f"--ro-bind-try {dice.choice(['dir', 'gone'])} {place()}",
        lambda: f"{perms()}--dir {place()}",
        lambda: f"{perms()}{dice.choice(['', '--size 65536 '])}--tmpfs {place()}",
        lambda: "--tmpfs {0} --dir {0}/g --remount-ro {0}".format(place()),
        lambda: "--dir {0} --chmod 0711 {0}".format(place()),
        lambda: f"--symlink {dice.choice([place(), place()[1:], '..', '/'])} {place()}",
        lambda: f"{perms()}--{dice.choice(['file', 'bind-data', 'ro-bind-data'])} {data.pop()} "
                f"{place()}" if data else "",
        lambda: f"--{dice.choice(['dev', 'proc'])} {place()}",
        lambda: "--unshare-" + dice.choice("all user ipc pid net uts cgroup user-try".split()),
        lambda: dice.choice(["--share-net", "--new-session", "--die-with-parent", "--clearenv",
                             "--cap-drop ALL", f"--unshare-user --uid {uid}",
                             "--unshare-all --gid 8"]),
        lambda: dice.choice([f"--setenv HOME {place()}", "--setenv A b", "--unsetenv LANG"]),
    ]
    return " ".join(dice.choice(makers)() for _ in range(dice.randint(2, 10)))


@pytest.mark.parametrize("seed", range(int(os.environ.get("BWRAP_SEEDS", 2))))
@pytest.mark.slow
def test_random_lines(anyone, bubblewrap, seed):
    dice = random.Random(seed * 2 + anyone.is_root)
    lines = [random_line(dice, anyone.is_root) for _ in range(25)]
    codes = [compare(anyone, bubblewrap, f"{SYSTEM} {line}", same_words=False) for line in lines]
    assert codes.count(PROBE_EXIT_CODE) > len(codes) / 2


@pytest.mark.parametrize("tail, exit_code", [
    ("--unshare-all true", 0), ("false", 1), ("--unshare-net sh -c 'exit 125'", 125),
    ("sh -c 'kill -TERM $$'", 143), ("--unshare-pid sh -c 'kill -KILL $$'", 137),
    ("--unshare-pid --as-pid-1 sh -c 'exit 3'", 3), ("missing", 1), ("/usr", 1),
    ("--bind /usr", 1), ("--dir", 1),
])
def test_exit_codes_and_json(user, bubblewrap, tail, exit_code):
    def observe(program):
        done = user.shell(f"{program} {SYSTEM} --info-fd 3 --json-status-fd 4 {tail} "
                          "3>info 4>status", check=False)
        texts = [(user.project / name).read_text() for name in ("info", "status")]
        return done.returncode, done.stderr, [re.sub(r'(pid|space)": \d+', "N", t) for t in texts]

    assert observe(user.bwrap_binary) == observe(bubblewrap)
    assert observe(user.bwrap_binary)[0] == exit_code
