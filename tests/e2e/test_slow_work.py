"""While processes run inside, the loop goes on turning beside work that takes long.

strace stops whichever process gets to the slow step, and the server must answer all the same.
"""

import os
import re
import shutil
import signal
import time

import pytest

from harness import children_of, proc_text, wait_until
from mcp_client import Client

BACKGROUND = "sleep 100 &"
REWRITE = "for i in 1 2 3; do dd if=/dev/zero of=late/file bs=1M count=3 conv=fsync; done"


class StalledServer(Client):
    def __init__(self, user, call, path, *options):
        self.trace, self.stops = user.home / "trace", 0
        # No limit has a helper of its own, unless the test asks for that.
        super().__init__(user, "--memory=none", "--limits-by=watch", *options, under=[
            "strace", "-D", "-f", "-qq", "-o", self.trace, "-e", f"trace={call}",
            "-e", f"inject={call}:signal=STOP", *(["-P", user.project / path] if path else [])])
        self.request("tools/list")

    def __exit__(self, *failure):
        self.process.kill()
        self.process.wait()
        super().__exit__(*failure)

    def stopped(self):
        return re.findall(r"^(\d+) +--- stopped by", self.trace.read_text(), re.M)[self.stops:]

    def idle(self):
        for _ in range(10):
            time.sleep(0.01)
            assert self.tools()

    def await_result(self, id, signal_to_send=signal.SIGCONT):
        deadline = time.monotonic() + 60
        while id not in self.early:
            assert time.monotonic() < deadline
            for pid in self.stopped():
                self.idle()
                self.stops += 1
                os.kill(int(pid), signal_to_send)
            time.sleep(0.01)
            self.tools()
        return self.finish(id)

    def outlast(self, command, signal_to_send=signal.SIGCONT):
        """The result of a command that meets at least one stop."""
        before = self.stops
        result = self.await_result(self.begin(command), signal_to_send)
        assert self.stops > before
        return result


@pytest.mark.parametrize("options", [[], ["--fresh"]], ids=["shared", "fresh"])
def test_planning(user, options):
    with StalledServer(user, "getdents64", "late", *options) as server:
        server.output(BACKGROUND)
        user.write(user.project / "late/.env", "KEY=made-up")
        assert server.outlast("wc -c < late/.env")["stdout"] == "0\n"


@pytest.mark.parametrize("options", [[], ["--fresh"]], ids=["shared", "fresh"])
@pytest.mark.parametrize("sent", [signal.SIGCONT, signal.SIGKILL], ids=["slow", "killed"])
def test_the_review(user, options, sent):
    """What a helper that dies has left undone is done in place."""
    user.run("git", "init", "-q", check=True)
    with StalledServer(user, "setitimer", None, *options) as server:
        result = server.outlast(f"echo 'exit 1' > .envrc; {BACKGROUND}", sent)
        assert any(".envrc" in note for note in result["notes"]), result


@pytest.mark.parametrize("sent", [signal.SIGCONT, signal.SIGKILL], ids=["slow", "killed"])
def test_a_job_that_ends_during_the_plan_for_the_next_is_reviewed_by_the_old_one(user, sent):
    with StalledServer(user, "setitimer", None, "--guard", "planted") as server:
        first = server.begin("touch began; until [ -e go ]; do sleep 0.01; done; touch planted")
        wait_until((user.project / "began").exists)
        [init] = children_of(server.process.pid)
        [running] = children_of(init)
        second = server.begin("true")
        [planner] = wait_until(server.stopped)
        # Without the process for the second job, the first leaves the sandbox empty.
        [spare] = wait_until(lambda: set(children_of(init)) - {running})
        os.kill(spare, signal.SIGKILL)
        wait_until(lambda: children_of(init) == [running])
        user.write("go")
        wait_until(lambda: running not in children_of(init))
        server.idle()
        server.stops += 1
        os.kill(int(planner), sent)
        assert "Set aside" in str(server.await_result(first)["notes"])
        server.await_result(second)
        assert not (user.project / "planted").exists()


def test_calls_that_wait_together_share_a_plan_and_its_failure(user):
    with StalledServer(user, "setitimer", None, "--ro", user.write(user.home / "data")) as server:
        server.outlast(BACKGROUND)
        user.write(".env", "KEY=made-up")
        before, ids = server.stops, [server.begin("wc -c < .env") for _ in range(20)]
        assert [server.await_result(id)["stdout"] for id in ids] == ["0\n"] * 20
        assert server.stops - before < 20

        (user.home / "data").unlink()
        ids = [server.begin("touch ran") for _ in range(5)]
        assert [server.await_result(id)["status"] for id in ids] == ["setup_failed"] * 5
        assert not (user.project / "ran").exists()


def test_no_sandbox_shares_memory_with_the_planner_of_another(root):
    """Only root can read the maps of a sandbox's init."""
    with StalledServer(root, "getdents64", "late", "--fresh") as server:
        root.write("late/file")
        server.begin("true")
        wait_until(server.stopped)
        assert " rw-s " in proc_text(server.process.pid, "maps")
        shutil.rmtree(root.project / "late")
        server.begin("touch began; sleep 100")
        wait_until((root.project / "began").exists)
        maps = [proc_text(pid, "maps") for pid in children_of(server.process.pid)]
        assert [" rw-s " in text for text in maps] == [True, False]


def test_the_first_sample_of_memory(user):
    with StalledServer(user, "setitimer", None, "--memory=256M") as server:
        assert server.outlast("sleep 0.5")["exit_code"] == 0


def test_a_first_sample_that_outlasts_its_job_takes_no_process_from_the_next(user):
    """Its helper joins the sandbox's user namespace, and counts there until it is reaped."""
    with StalledServer(user, "setns", None, "--memory=256M") as server:
        call = server.begin("until [ -e go ]; do sleep 0.01; done")
        [helper] = wait_until(server.stopped)
        user.write("go")
        server.finish(call)
        with pytest.raises(ProcessLookupError):
            wait_until(lambda: os.kill(int(helper), signal.SIGCONT))


def test_renewing_a_guard(user):
    with StalledServer(user, "setgid", None) as server:
        server.output(BACKGROUND)
        user.write(user.project / ".env", "KEY=made-up")
        assert server.outlast("wc -c < .env")["stdout"] == "0\n"


@pytest.mark.parametrize("command, is_over", [
    (REWRITE, False), (f"{REWRITE}; fallocate -l 1M late/more", False),
    ("head -c 6M /dev/zero > late/file", True), ("touch late/file; fallocate -l 6M big", True)])
def test_counting_the_disk(user, command, is_over):
    with StalledServer(user, "statx", "late", "--disk", "5M") as server:
        server.output(f"mkdir late; {BACKGROUND}")
        result = server.outlast(command)
        assert [entry["wall"] for entry in result["blocked"]] == ["disk"] * is_over, result
        assert (result["exit_code"] != 0) == is_over


def test_moving_two_folders_of_a_draft(user):
    for name in "ab":
        user.write(user.project / name / "file", name)
    with StalledServer(user, "setfsuid", None, "--discard", "--draft-by", "overlay") as server:
        move = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
        result = server.outlast(f"{move} a c & {move} b d; wait; cat c/* d/*")
        assert (result["stdout"], result["stderr"]) == ("ab", "")
