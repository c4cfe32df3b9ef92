"""Memory, processes and cpus, under each mechanism that this machine has."""

import json
import os
import shutil
import signal
import subprocess
import textwrap

import pytest

from cgroups import leaves_of, private_cgroups
from harness import KERNEL, wait_until

MIB = 1 << 20
CGROUPS = ("cgroup1", "cgroup2")


class Holder:
    """A user, and the mechanism that holds that user's limits."""

    def __init__(self, user, mode):
        self.user, self.mode = user, mode

    def python(self, code, *options):
        return self.user.result("--limits-by", self.mode, *options,
                                "python3", "-I", "-S", "-c", textwrap.dedent(code))


def need_cgroups(root):
    explained = root.result("--cpus", "1", "true")["limits_by"]
    if not all(by in CGROUPS for by in explained.values()):
        pytest.skip("root has no cgroup for every limit on this machine")


@pytest.fixture(params=["user-watch", "root-watch", "root-cgroup"])
def holder(request):
    kind, mode = request.param.split("-")
    user = request.getfixturevalue(kind)
    if mode == "cgroup":
        need_cgroups(user)
    return Holder(user, mode)


@pytest.fixture
def watched(user):
    return Holder(user, "watch")


def walls(result):
    return [entry["wall"] for entry in result["blocked"]]


def assert_out_of_memory(result):
    assert (result["status"], result["exit_code"]) == ("out_of_memory", 137), result
    assert "memory" in walls(result)
    assert "survived" not in result["stdout"]


def assert_survived(result):
    assert (result["status"], result["stdout"]) == ("exited", "survived\n"), result


# Memory. A program that must be stopped waits, because watch is not instant.

ALLOCATE = """
    import time
    block = b"x" * ({} << 20)
    time.sleep({})
    print("survived")
"""

CHILDREN = """
    import os, time
    for _ in range(20):
        if os.fork() == 0:
            block = b"x" * ({} << 20)
            time.sleep({})
            os._exit(0)
    for _ in range(20):
        os.wait()
    time.sleep({})
    print("survived")
"""


def test_strict_stops_900M(holder):
    result = holder.python(ALLOCATE.format(900, 10), "-p", "strict")
    assert_out_of_memory(result)
    assert result["limits_by"]["memory"] in (CGROUPS if holder.mode == "cgroup" else ["watch"])
    assert result["usage"]["peak_memory_bytes"] >= 250 * MIB
    assert_survived(holder.python(ALLOCATE.format(200, 0.2), "-p", "strict"))


def test_memory_passes_with_the_limit_lifted(watched):
    result = watched.python(ALLOCATE.format(300, 0.2), "-p", "strict", "--memory", "none")
    assert_survived(result)
    assert result["limits_by"]["memory"] is None


def test_twenty_children_count_together(holder):
    assert_out_of_memory(holder.python(CHILDREN.format(50, 10, 10), "--memory", "256M"))
    assert_survived(holder.python(CHILDREN.format(5, 0.3, 0), "--memory", "256M"))


def test_the_whole_sandbox_ends_when_a_child_goes_over(holder):
    assert_out_of_memory(holder.user.result(
        "--limits-by", holder.mode, "--memory", "16M", "-c",
        "head -c 100M /dev/zero | { tail; sleep 10; }; sleep 10; echo survived"))


def test_scratch_files_count_as_memory(holder):
    def fill(size):
        return holder.user.result(
            "--limits-by", holder.mode, "--memory", "64M", "-c",
            f"for dir in /tmp /var/tmp /dev/shm; do head -c {size}M /dev/zero > $dir/f; done;"
            f"sleep {10 if size > 20 else 0.2}; echo survived")
    assert_out_of_memory(fill(28))
    assert_survived(fill(12))


def test_shared_anonymous_memory_counts(holder):
    assert_out_of_memory(holder.python("""
        import mmap, time
        block = mmap.mmap(-1, 200 << 20)
        for at in range(0, len(block), 4096):
            block[at] = 1
        time.sleep(10)
    """, "--memory", "64M"))


# Each line of code takes another mebibyte, or a little more.
UNMAPPED = {
    "memfd": "os.write(memfd, bytes(1 << 20))",
    "segments": "at = libc.shmat(libc.shmget(0, 1 << 20, 0o600), None, 0); "
                "ctypes.memset(at, 1, 1 << 20); libc.shmdt(ctypes.c_void_p(at))",
    "queues": "[libc.msgsnd(queue, b'1' * 8200, 8192, 0) "
              "for queue in [libc.msgget(0, 0o600) for _ in range(64)] * 2]",
    "semaphores": "libc.semget(0, 16384, 0o600)",
    "sockets": "for _ in range(8): a, b = socket.socketpair(); a.send(bytes(1 << 17)); "
               "kept.append(b)",
    "page-tables": "kept.append(mmap.mmap(-1, 512 << 20, mmap.MAP_PRIVATE, mmap.PROT_READ)); "
                   "kept[-1].madvise(mmap.MADV_NOHUGEPAGE); kept[-1][::2 << 20]",
}

TAKE = """
import ctypes, mmap, os, socket, time
libc, memfd, kept = ctypes.CDLL(None), os.memfd_create("m"), []
libc.shmat.restype = ctypes.c_void_p
for _ in range({}):
    {}
time.sleep({})
print("survived")
"""


@pytest.mark.parametrize("kind", UNMAPPED)
@pytest.mark.parametrize("holder", ["user-watch", "root-watch"], indirect=True)
def test_memory_that_no_process_maps_counts(holder, kind):
    assert_out_of_memory(holder.python(TAKE.format(60, UNMAPPED[kind], 10), "--memory", "48M"))
    assert_survived(holder.python(TAKE.format(20, UNMAPPED[kind], 0.1), "--memory", "48M"))


@pytest.mark.parametrize("mapping", [
    "os.truncate(memfd, 40 << 20); kept = mmap.mmap(memfd, 0); "
    "[kept.write(bytes(1 << 20)) for _ in range(40)]; os.fork() and os.wait()",
    "ctypes.memset(libc.shmat(libc.shmget(0, 40 << 20, 0o600), None, 0), 1, 40 << 20)",
])
def test_a_mapped_object_counts_once(watched, mapping):
    result = watched.python(TAKE.format(1, mapping, 0.2), "--memory", "72M")
    assert result["status"] == "exited" and "survived" in result["stdout"], result


def test_memory_of_a_process_whose_main_thread_has_exited_counts(watched):
    assert_out_of_memory(watched.python("""
        import ctypes, threading, time
        def work():
            time.sleep(0.2)
            block = b"x" * (200 << 20)
            time.sleep(10)
        threading.Thread(target=work).start()
        ctypes.CDLL(None).pthread_exit(0)
    """, "--memory", "64M", "--timeout", "20"))


SHARED_WITH_CHILDREN = """
    import ctypes, os, time
    ctypes.CDLL(None).prctl(4, {dumpable}, 0, 0, 0)
    block = bytearray(b"x") * (100 << 20)
    for _ in range(8):
        if os.fork() == 0:
            time.sleep(0.3)
            if {writes}:
                for at in range(0, len(block), 4096):
                    block[at] = 0
                time.sleep(30)
            os._exit(0)
    for _ in range(8):
        os.wait()
    print("survived")
"""


@pytest.mark.parametrize("dumpable", [0, 1])
def test_pages_shared_with_children_count_once(watched, dumpable):
    code = SHARED_WITH_CHILDREN.format(dumpable=dumpable, writes=False)
    assert_survived(watched.python(code, "--memory", "160M"))


def test_copies_of_shared_pages_count(watched):
    code = SHARED_WITH_CHILDREN.format(dumpable=1, writes=True)
    assert_out_of_memory(watched.python(code, "--memory", "160M"))


def test_a_child_that_has_yet_to_exec_does_not_count_its_parent_again(watched):
    # The child of posix_spawn shares the parent's address space until the FIFO opens.
    assert_survived(watched.python("""
        import os, subprocess
        os.mkfifo("/tmp/fifo")
        opener = subprocess.Popen("read x; sleep 2.5; : > /tmp/fifo", shell=True,
                                  stdin=subprocess.PIPE)
        block = b"x" * (100 << 20)
        opener.stdin.close()
        os.posix_spawn("/bin/true", ["true"], {},
                       file_actions=[(os.POSIX_SPAWN_OPEN, 9, "/tmp/fifo", os.O_RDONLY, 0)])
        print("survived")
    """, "--memory", "160M"))


def test_a_mapped_scratch_file_counts_once(watched):
    assert_survived(watched.python("""
        import mmap, time
        file = open("/dev/shm/block", "w+b")
        file.truncate(70 << 20)
        block = mmap.mmap(file.fileno(), 0)
        for at in range(0, len(block), 4096):
            block[at] = 1
        own = b"x" * (50 << 20)
        time.sleep(0.4)
        print("survived")
    """, "--memory", "160M"))


def test_a_scratch_file_that_is_unmapped_during_a_sample_counts_once(watched):
    assert_survived(watched.python("""
        import mmap, time
        file = open("/dev/shm/block", "w+b")
        for _ in range(70):
            file.write(bytes(1 << 20))
        own, end = b"x" * (50 << 20), time.monotonic() + 2
        while time.monotonic() < end:
            mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE).close()
        print("survived")
    """, "--memory", "160M"))


def test_a_mapped_file_on_disk_does_not_count(watched):
    kind = watched.user.outside("stat", "-fc", "%T", ".", check=True).stdout.strip()
    if kind == "tmpfs":
        pytest.skip("the temporary folder is in memory")
    os.truncate(watched.user.write("data"), 200 * MIB)
    assert_survived(watched.python("""
        import mmap, time
        file = open("data", "rb")
        block = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        sum(block[at] for at in range(0, len(block), 4096))
        time.sleep(0.3)
        print("survived")
    """, "--memory", "64M"))


@pytest.mark.parametrize("runtime", ["java", "node", "asan"])
def test_watch_ignores_address_space(user, runtime):
    user.need("cc" if runtime == "asan" else runtime)
    if runtime == "java":
        user.write("Main.java", "class Main { public static void main(String[] a) throws Exception"
                                '{ Thread.sleep(300); System.out.println("survived"); } }')
        command = ["java", "-Xmx2g", "-Xms16m", "Main.java"]
    elif runtime == "node":
        command = ["node", "-e", "const memory = new WebAssembly.Memory({initial: 1});"
                                 "setTimeout(() => console.log('survived'), 300)"]
    else:
        user.write("main.c", "#include <stdio.h>\n#include <unistd.h>\n"
                             'int main(void) { usleep(300000); puts("survived"); }')
        user.outside("cc", "-fsanitize=address", "main.c", check=True)
        command = ["./a.out"]
    assert_survived(user.result("--limits-by", "watch", "--memory", "256M", *command))
    assert user.outside("prlimit", f"--as={256 * MIB}", *command).returncode != 0


# Processes

# The first sample of the memory sends a helper inside for a moment, which would count too.
EIGHT = "--pids", "8", "--memory", "none"

FORKS = """
    import os, time
    forked = 0
    try:
        while forked < 100:
            if os.fork() == 0:
                time.sleep(20)
                os._exit(0)
            forked += 1
    except BlockingIOError:
        print(forked)
        raise
    print(forked)
"""


def skip_if_only_sampled(holder):
    if holder.user.is_root and holder.mode == "watch" and KERNEL < (6, 14):
        pytest.skip("before Linux 6.14 watch can only sample root's processes")


def test_strict_stops_forks_after_31(holder):
    skip_if_only_sampled(holder)
    before = open("/proc/sys/kernel/pid_max").read()
    result = holder.python(FORKS, "-p", "strict", "--memory", "none")
    assert result["stdout"] == "31\n"
    assert "pids" in walls(result)
    without_cgroup = "watch" if holder.user.is_root else "rlimit"
    expected = CGROUPS if holder.mode == "cgroup" else [without_cgroup]
    assert result["limits_by"]["pids"] in expected
    assert open("/proc/sys/kernel/pid_max").read() == before

    lifted = holder.python(FORKS, "-p", "strict", "--pids", "none")
    assert (lifted["stdout"], lifted["blocked"]) == ("100\n", [])


def test_threads_count_as_processes(holder):
    skip_if_only_sampled(holder)
    result = holder.python("""
        import threading, time
        try:
            for started in range(100):
                threading.Thread(target=time.sleep, args=[20], daemon=True).start()
        except RuntimeError:
            print(started)
    """, *EIGHT)
    assert result["stdout"] == "7\n"


def test_processes_that_have_ended_make_room(holder):
    result = holder.user.result("--limits-by", holder.mode, "--pids", "4", "-c",
                                "for i in {1..50}; do /bin/true || exit; done; exit 3")
    assert (result["exit_code"], result["blocked"]) == (3, [])


def test_the_command_cannot_raise_its_process_limit(holder):
    skip_if_only_sampled(holder)
    result = holder.python("""
    import contextlib, resource
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NPROC, (1000, 1000))
    for path, value in ("/proc/sys/kernel/ns_last_pid", "1"), ("/sys/fs/cgroup/pids.max", "max"):
        with contextlib.suppress(OSError), open(path, "r+") as file:
            file.write(value)
    """.rstrip(" ") + FORKS, *EIGHT)
    assert result["stdout"] == "7\n"


def test_the_callers_other_processes_do_not_count(user):
    others = [user.start("sleep", "60") for _ in range(10)]
    try:
        assert Holder(user, "watch").python(FORKS, *EIGHT)["stdout"] == "7\n"
    finally:
        for other in others:
            other.kill()
            other.wait()


def test_a_lower_limit_of_the_callers_is_no_error(user):
    done = user.outside("prlimit", "--nproc=2000", user.binary, "run", "--limits-by", "watch",
                        "-c", "ulimit -Hu")
    assert done.stdout == "2000\n"


def test_root_is_held_in_another_users_workspace(root, user):
    skip_if_only_sampled(Holder(root, "watch"))
    for mode in "auto", "watch":
        def run(code):
            return Holder(root, mode).python(code, "-p", "strict", "--workspace", user.project)
        assert run(FORKS)["stdout"] == "31\n"
        assert_out_of_memory(run(ALLOCATE.format(400, 10)))


def test_the_widest_limits_are_taken(holder):
    result = holder.user.result("--limits-by", holder.mode, "--memory", "1024T", "--pids",
                                "4000000", "--cpus", "1000", "true")
    assert result["status"] == "exited", result


def test_root_under_another_number_is_still_held(root):
    skip_if_only_sampled(Holder(root, "watch"))
    done = root.outside("unshare", "--map-user=1234", "--map-group=1234", root.binary, "run",
                        "--limits-by", "watch", "--pids", "8", "python3", "-c",
                        textwrap.dedent(FORKS))
    assert done.stdout == "7\n" or done.returncode == 137, done.stderr


def test_root_on_an_old_kernel_is_sampled(root):
    def sleepers(count, seconds):
        return root.outside("setarch", "--uname-2.6", root.binary, "run", "--limits-by", "watch",
                            "--pids", "8", "-c",
                            f"for i in {{1..{count}}}; do sleep {seconds} & done; wait")
    crowded = sleepers(30, 10)
    assert crowded.returncode == 137 and "--pids" in crowded.stderr
    assert sleepers(7, 0.2).returncode == 0


# Cpus

AFFINITY = """
    import os
    given = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, range(os.cpu_count()))
    except OSError:
        pass
    print(*given | os.sched_getaffinity(0))
"""


@pytest.fixture
def two_cpus():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cpus")


def test_affinity_cannot_be_widened(anyone, two_cpus):
    result = Holder(anyone, "watch").python(AFFINITY, "--cpus", "0.5")
    assert len(result["stdout"].split()) == 1
    assert result["limits_by"]["cpus"] == "affinity"
    assert len(Holder(anyone, "watch").python(AFFINITY)["stdout"].split()) > 1


def test_affinity_varies_between_runs(user, two_cpus):
    command = ["--limits-by", "watch", "--cpus", "1", "grep", "Cpus_allowed_list",
               "/proc/self/status"]
    assert len({user.run(*command, check=True).stdout for _ in range(40)}) > 1


def test_affinity_stays_within_the_callers(user, two_cpus):
    cpu = str(max(os.sched_getaffinity(0)))
    done = user.outside("taskset", "-c", cpu, user.binary, "run", "--limits-by", "watch",
                        "--cpus", "2", "python3", "-c", textwrap.dedent(AFFINITY))
    assert done.stdout.split() == [cpu]


def test_a_cgroup_holds_a_share_of_a_cpu(root):
    need_cgroups(root)
    result = Holder(root, "cgroup").python("""
        import time
        start, spent = time.monotonic(), time.process_time()
        while time.process_time() < spent + 0.06:
            pass
        print(time.monotonic() - start)
    """, "--cpus", "0.03")
    assert float(result["stdout"]) > 1.4


# Choosing a mechanism, and cleaning up

@pytest.mark.parametrize("option, last, beyond", [
    ("--memory", "4M", "4095K"), ("--memory", "1024T", "1025T"), ("--pids", "1", "0"),
    ("--pids", "4000000", "4000001"), ("--cpus", "0.01", "0.009"), ("--cpus", "8192", "8193"),
    ("--open-files", "4", "3"), ("--timeout", "365d", "366d"), ("--max-output", "1G", "1025M")])
def test_each_end_of_a_limits_range_runs_and_no_more(holder, option, last, beyond):
    def run(value):
        return holder.user.run("--limits-by", holder.mode, option, value, "echo", "ran")
    assert run(last).stdout == "ran\n"
    refused = run(beyond)
    assert (refused.returncode, refused.stdout) == (125, "") and option in refused.stderr


def test_a_sandbox_has_at_most_64_scratch_mounts(user):
    def run(count):
        return user.run(*(f"--tmpfs=/s{number}" for number in range(count)), "true")
    room = 64 - len(["/tmp", "/var/tmp", "/dev/shm", "/home", user.home])
    assert run(room).returncode == 0
    assert "at most 64 scratch mounts" in run(room + 1).stderr


def test_limits_by_cgroup_never_settles_for_watch(user):
    result = user.result("--limits-by", "cgroup", "touch", "ran")
    if user.result("true")["limits_by"]["memory"] in CGROUPS:
        assert result["limits_by"]["memory"] in CGROUPS
    else:
        assert result["status"] == "setup_failed"
        assert "no cgroup can hold --memory" in result["message"]
        assert not (user.project / "ran").exists()


def test_a_short_run_is_never_sampled(user):
    assert shutil.which("strace")

    def trace(*command):
        return user.outside("strace", "-e", "trace=fstatfs,openat,execve", "-r", user.binary, "run",
                            "--limits-by", "watch", *command, check=True).stderr

    def trace_of_a_short_run():
        lines = trace("true")
        return lines if sum(float(line.split()[0]) for line in lines.splitlines()) < 0.25 else None
    assert '/status"' not in wait_until(trace_of_a_short_run, seconds=120)
    assert '/status"' in trace("sleep", "1.5")


def test_a_later_run_sweeps_dead_leaves_and_spares_live_ones(root):
    with private_cgroups() as (enter, folders):
        def start():
            process = root.start(*enter, root.binary, "run", "--cpus", "1", "-c", "echo; cat",
                                 stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            process.stdout.readline()
            return process

        with start() as live:
            live_leaves = leaves_of(folders)
            assert len(live_leaves) == len(folders)
            with start() as killed:
                killed.send_signal(signal.SIGKILL)
            assert len(leaves_of(folders)) == 2 * len(folders)

            def swept():
                root.outside(*enter, root.binary, "run", "true", check=True)
                return leaves_of(folders) == live_leaves
            wait_until(swept)
        assert live.returncode == 0
        assert leaves_of(folders) == set()


def test_in_a_shell_the_command_that_goes_over_dies_alone(holder):
    hog = "python3 -S -c 'import time; block = b\"x\" * (200 << 20); time.sleep(20)'"
    done = holder.user.hutch(
        "shell", "--limits-by", holder.mode, "--memory", "64M", "--result", "../result.json",
        input=f"sleep 60 &\n{hog}; echo $?\n{hog}; echo $?\nsleep 0.1; kill $! && echo alive\n")
    assert (done.returncode, done.stdout.split()) == (0, ["137", "137", "alive"]), done.stderr
    assert "over its 64M of memory, so its largest process was killed" in done.stderr
    assert walls(json.loads((holder.user.home / "result.json").read_text())) == ["memory"]


def test_a_shell_that_goes_over_by_itself_is_out_of_memory(holder):
    done = holder.user.hutch("shell", "--limits-by", holder.mode, "--memory", "32M",
                             input="text=$(head -c 100M /dev/zero | tr '\\0' x); sleep 20\n")
    assert done.returncode == 137 and "needed more than its 32M" in done.stderr
