"""Processes, checkpoints and connections, from the Python package."""

import pytest

import images
import test_python
from gvisor import with_runsc
from network_world import resident

dev, installed, python = test_python.dev, test_python.installed, test_python.python


def test_a_call_has_its_own_variables_cap_and_listener(python):
    python("""
        with hutch.Sandbox() as box:
            heard = []
            result = box.run("echo $A; cat >&2; exit 3", env={"A": "a b"}, input="in",
                             on_output=heard.append)
            assert (result.stdout, result.stderr, result.exit_code) == ("a b\\n", "in", 3)
            assert sorted(heard) == ["a b\\n", "in"] and box.run("echo $A").stdout == "\\n"
            os.environ["B"] = "passed"
            assert box.run("echo $B", env=["B"]).stdout == "passed\\n"
            odd = {"A": "~/$HOME *\\n'"}
            assert box.spawn('printf %s "$A"', env=odd).wait().stdout == odd["A"]
            assert box.run('printf %s "$A"', env=odd).stdout == odd["A"]
            assert box.run("echo $B", env={"B": 1}).stdout == "1\\n"
            assert box.run("seq 9999", max_output=100).truncated
            assert len(box.run("seq 300000", env={}).stdout) == 1988895
            assert box.run("wc -c", input=bytes(40 << 20)).stdout == f"{40 << 20}\\n"
            raised(ZeroDivisionError, box.run, "echo; sleep 99", on_output=lambda text: 1 / 0)
    """)


def test_a_patch_that_is_not_utf_8_can_be_input(python):
    python("""
        with hutch.Sandbox(draft="task") as box:
            box.write("latin", b"caf\\xe9\\n")
            for way in {}, {"max_output": 9}:
                assert box.run("cat > /tmp/patch", input=box.diff(), **way).ok
                assert b"+caf\\xe9\\n" in box.read("/tmp/patch")
    """)


def test_values_arrive_as_they_were_given(python):
    python("""
        assert hutch.run("echo $RATE", env={"RATE": 1e-5}).stdout == "1e-05\\n"
        Path("module.py").touch()
        with hutch.Sandbox() as box:
            assert box.run("echo $RATE", env={"RATE": 1e-5}).stdout == "1e-05\\n"
            assert box.run(["A=1", "true"]).exit_code == 127
            assert box.run(["echo", "it's"]).stdout == "it's\\n"
            raised(hutch.SetupError, box.spawn("true", timeout=0).wait)
            raised(hutch.SetupError, box.run, "true", max_output=0)
            with hutch.Sandbox.connect(box.name) as joined:
                assert joined.run_python("import module").ok and os.listdir() == ["module.py"]
    """)


def test_a_process_has_streams_or_a_terminal_and_ends_with_the_sandbox(python):
    python("""
        with hutch.Sandbox() as box:
            cat = box.spawn("cat; echo end >&2")
            cat.write(b"\\xff")
            assert cat.stdout.read() == b"\\xff"
            raised(TimeoutError, cat.wait, 0.01)
            cat.write("a\\nb")
            cat.close_input()
            assert list(cat.stdout) == ["a\\n", "b"] and cat.wait().stderr == "end\\n"
            raised(BrokenPipeError, cat.write, "late")

            asker = box.spawn("stty size; read x </dev/tty; echo got $x", pty=True)
            assert next(iter(asker.stdout)) == "24 80\\r\\n"
            asker.write("yes\\n")
            assert asker.wait(20).stdout == "yes\\r\\ngot yes\\r\\n"

            assert box.spawn("head -c 70M /dev/zero").wait().truncated
            server = box.spawn("echo up; sleep 99")
            server.stdout.read()
        assert server.wait().status == "cancelled" and not children()
    """)


def test_a_process_outlasts_the_timeout_of_calls_and_has_time_to_tidy_up(python):
    python("""
        with hutch.Sandbox(timeout=0.2) as box:
            assert box.run("sleep 99", timeout=99, on_output=print).timed_out
            assert box.spawn("sleep 99", timeout=0.1).wait().timed_out
            assert box.spawn("sleep 0.4").wait().ok
            (early := box.spawn("sleep 99")).kill()
            assert early.wait().status == "cancelled"
            tidy = box.spawn("trap 'sleep 0.2; echo tidy; exit' TERM; echo; sleep 99 & wait")
            tidy.stdout.read()
        assert tidy.wait().stdout == "tidy\\n"
    """)


LIMITS = {
    "output of hutch.run": """
        for size in 1 << 20, (1 << 20) + 1:
            assert hutch.run(f"yes | head -c {size}").truncated == (size > 1 << 20)
    """,
    "output of a call": """
        for size in 64 << 20, (64 << 20) + 1:
            result = box.run(f"yes {'y' * 999} | head -c {size}", env=[])
            assert (result.stdout_bytes, result.truncated) == (size, size > 64 << 20)
    """,
    "unread output": """
        whole, cut = (box.spawn(f"head -c {size} /dev/zero") for size in ("64M", "65M"))
        assert not whole.wait().truncated and len(whole.stdout.read()) == 64 << 20
        assert cut.wait().truncated and "dropped" in str(raised(hutch.HutchError, cut.stdout.read))
    """,
    "a streamed command": """
        assert box.run("#" * (127 << 10), on_output=print).ok
        assert "too long" in str(raised(hutch.SetupError, box.spawn, "#" * (128 << 10)))
    """,
    "read, scaled down": """
        assert hutch._files.LONGEST_READ == 1 << 30
        hutch._files.LONGEST_READ = 1000
        box.run("truncate -s 1000 fits; truncate -s 1001 over")
        assert len(box.read("fits")) == 1000
        assert "use download" in str(raised(OSError, box.read, "over"))
    """,
    "processes": """
        running = [box.spawn("echo; exec cat") for _ in range(64)]
        assert all(process.stdout.read() for process in running)
        raised(TimeoutError, (late := box.spawn("true")).wait, 0.1)
        running[0].close_input()
        assert late.wait().ok
    """,
}


@pytest.mark.parametrize("limit", LIMITS)
def test_at_a_limit_and_past_it(python, limit):
    python("with hutch.Sandbox() as box:" + LIMITS[limit])


def test_a_model_gets_a_picture_and_can_give_variables(python):
    python("""
        import base64
        Path("plot.png").write_bytes(picture := b"\\x89PNG\\r\\n\\x1a\\n" + bytes(20))
        data, use = base64.b64encode(picture).decode(), {"id": "1", "name": "read_file"}
        text = '{"path": "plot.png"}'
        with hutch.Sandbox() as box:
            [part] = box.dispatch({**use, "type": "tool_use", "input": json.loads(text)})["content"]
            assert part["source"] == {"type": "base64", "media_type": "image/png", "data": data}
            [part] = box.dispatch({**use, "type": "function_call", "arguments": text})["output"]
            assert part == {"type": "input_image", "image_url": "data:image/png;base64," + data}
            assert "picture" in box.dispatch({"function": {**use, "arguments": text}})["content"]
            shell = {"type": "tool_use", "name": "run_shell",
                     "input": {"command": "echo $A", "env": {"A": "given"}}}
            assert "given" in box.dispatch(shell)["content"]
    """)


def test_checkpoints_and_forks(python):
    python("""
        with hutch.Sandbox(draft="task") as box:
            empty = box.checkpoint()
            box.write("file", "one")
            mark = box.checkpoint()
            with box.fork("other") as other:
                box.write("file", "two")
                assert other.read("file") == b"one"
            box.restore(mark)
            assert box.read("file") == b"one"
            box.restore(empty)
            raised(FileNotFoundError, box.read, "file")
        import subprocess
        listed = subprocess.check_output(["hutch", "draft", "list"], text=True)
        assert "other" in listed and mark not in listed
    """)


def test_connect_leaves_the_sandbox_running(python):
    python("""
        with hutch.Sandbox(draft="task") as owner:
            with hutch.Sandbox.connect("task") as box:
                assert box.run_python("open('made', 'w').write('x')").ok
                assert "+x" in box.diff()
            assert box.name == owner.name and owner.run("cat made").stdout == "x"
        raised(hutch.SetupError, hutch.Sandbox.connect, owner.name)
    """)


def test_the_same_for_asyncio(python):
    python("""
        async def main():
            async with hutch.AsyncSandbox(draft="task") as box:
                await box.write("file", b"\\xff")
                mark = await box.checkpoint()
                heard = []
                await box.run("rm file; echo $A", env={"A": "1"}, on_output=heard.append)
                await box.restore(mark)
                assert heard == ["1\\n"] and await box.read("file") == b"\\xff"
                cat = await box.spawn("cat")
                await asyncio.wait([read := asyncio.create_task(cat.stdout.read())], timeout=0.05)
                read.cancel()
                await cat.write("a\\nb\\n")
                await cat.close_input()
                assert [line async for line in cat.stdout] == ["a\\n", "b\\n"]
                assert (await cat.wait()).ok
                slow = asyncio.create_task(
                    box.run("echo; sleep 99", on_output=lambda _: slow.cancel()))
                await asyncio.wait([slow])
                assert slow.cancelled() and len(children()) == 1
        asyncio.run(main())
    """)


def test_a_cancelled_copy_of_the_draft_does_not_happen_later(python):
    python("""
        import time
        from hutch._program import Invocation
        busy = []

        def slowly(invocation, run=Invocation.run):
            busy.append(invocation)
            time.sleep(0.3)
            try:
                return run(invocation)
            finally:
                busy.pop()

        async def main():
            async with hutch.AsyncSandbox(draft="task") as box:
                mark = await box.checkpoint()
                Invocation.run = slowly
                for copy in box.restore(mark), box.checkpoint(), box.fork("other"):
                    task = asyncio.create_task(copy)
                    while not busy and not task.done():
                        await asyncio.sleep(0.01)
                    task.cancel()
                    await asyncio.wait([task])
                    assert not busy
        asyncio.run(main())
    """)


def test_a_checkpoint_that_close_overtakes_is_dropped(python):
    python("""
        from hutch._program import Invocation

        def close_first(invocation, run=Invocation.run):
            if "copy" in invocation.words:
                box.close()
            return run(invocation)

        with hutch.Sandbox(draft="task") as box:
            box.write("file", "")
            Invocation.run = close_first
            assert "closed" in str(raised(hutch.HutchError, box.checkpoint))
        listed = Invocation(["draft", "list"]).run().stdout
        assert b"task" in listed and b"mark-" not in listed
    """)


def test_an_asynchronous_wait_takes_a_timeout(python):
    python("""
        async def main():
            async with hutch.AsyncSandbox() as box:
                cat = await box.spawn("cat")
                late, = await asyncio.gather(cat.wait(timeout=0.01), return_exceptions=True)
                assert type(late) is TimeoutError
                await cat.write("still here")
                await cat.close_input()
                assert (await cat.wait(60)).stdout == "still here" and (await cat.wait(0)).ok
        asyncio.run(main())
    """)


def test_polling_a_quiet_process_piles_up_no_threads(python):
    python("""
        async def main():
            async with hutch.AsyncSandbox() as box:
                cat = await box.spawn("cat")
                for poll in [cat.stdout.read, cat.wait] * 20:
                    await asyncio.wait([task := asyncio.create_task(poll())], timeout=0.001)
                    task.cancel()
                assert threading.active_count() < 20
                await cat.write("late")
                assert await cat.stdout.read() == b"late"
                await cat.close_input()
                assert (await cat.wait()).ok
        asyncio.run(main())
    """)


@pytest.mark.parametrize("option", ["image", "runtime"])
def test_files_and_terminals_in_an_image_and_under_runsc(python, user, option):
    if option == "image":
        value = images.pull(user, "tiny", images.symlink("usr/bin/tar", "/bin/busybox"))
    else:
        value = with_runsc(user) and "runsc"
    python(f"""
        Path(".env").write_text("KEY=1")
        with hutch.Sandbox(draft="task", {option}={value!r}) as box:
            box.write("sub/file", data := os.urandom(3 << 20))
            box.download("sub", "../out")
            box.upload("../out", "/tmp/in")
            assert box.read("/tmp/in/file") == data
            raised(FileNotFoundError, box.read, "missing")
            raised(PermissionError, box.read, ".env")
            assert box.spawn("test -t 0", pty=True).wait().ok
    """)


@pytest.mark.parametrize("place", ["workspace=':/testbed'", "profile='./place.conf'"])
def test_the_draft_of_a_folder_in_an_image(python, user, place):
    images.pull(user, "task", images.entry("testbed/answer", "41\n"))
    user.write("place.conf", "workspace = :/testbed\n")
    python(f"""
        with hutch.Sandbox(image="task", {place}, draft="fix") as box:
            box.run("echo 42 > answer")
            mark = box.checkpoint()
            box.run("echo 43 > answer")
            box.restore(mark)
            assert "-41\\n+42\\n" in box.diff()
            with hutch.Sandbox.connect(box.name) as joined:
                assert joined.diff() == box.diff()
            assert "never changes" in str(raised(hutch.HutchError, box.apply))
            box.discard()
    """)


def test_a_function_answers_questions(dev):
    with resident(dev) as me:
        me.world.site("one.test")
        done = me.outside("python", "-c", test_python.PRELUDE + """
fetch = "curl -s -o /dev/null -w '%{http_code} ' http://one.test/;"
answers = [False, "maybe", True, "sandbox", "once", "once"]
def ask(question):
    return (question.host, question.port) == ("one.test", 80) and answers.pop(0)

assert hutch.run(fetch * 3, ask=ask).stdout == "403 403 200 "
with hutch.Sandbox(ask=ask) as box:
    assert box.run(fetch * 2, on_output=len).stdout == "200 200 "
with hutch.Sandbox() as box:
    raised(hutch.SetupError, hutch.Sandbox.connect, box.name, ask=ask)
with hutch.Sandbox(ask=True) as owner, hutch.Sandbox.connect(owner.name, ask=ask) as box:
    assert box.run(fetch).stdout == "200 "

async def main():
    async def ask_later(question):
        return asyncio.get_running_loop() is loop and ask(question)
    loop = asyncio.get_running_loop()
    async with hutch.AsyncSandbox(ask=ask_later) as box:
        assert (await box.run(fetch)).stdout == "200 "
asyncio.run(main())
""")
        assert done.returncode == 0 and "'maybe'" in done.stderr, done.stderr


def test_a_sandbox_works_with_no_place_for_its_name(python):
    python("""
        os.environ["XDG_STATE_HOME"] = "/proc/none"
        with hutch.Sandbox() as box:
            assert box.run("true").ok
            assert "/proc/none" in str(raised(hutch.HutchError, box.read, "file"))
    """)


def test_a_forked_child_closes_nothing_of_its_parents(python):
    python("""
        import signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with hutch.Sandbox(draft="task") as box:
            process, mark = box.spawn("sleep 50"), box.checkpoint()
            if not (child := os.fork()):
                signal.alarm(10)
                box.close()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            process.kill()
            box.restore(mark)
    """)
