"""The Python package, as installed from its wheel."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import uuid

import pytest

import wheels
from harness import REPOSITORY, processes_with, wait_until
from installed import assert_works

dev, installed = wheels.dev, wheels.installed

PRELUDE = """
import asyncio, json, logging, os, sys, threading, time
from pathlib import Path
import hutch

# On a crowded machine any step of a task can be slow enough for asyncio to say so.
logging.getLogger("asyncio").addFilter(lambda record: not record.msg.startswith("Executing"))

def raised(kind, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")

def children():
    return [pid for file in Path("/proc/self/task").glob("*/children")
            for pid in file.read_text().split()]
"""


@pytest.fixture
def python(dev):
    """Runs a program as the user. It must end well, and leak nothing that Python warns of."""
    def run(program, **more):
        done = dev.outside("python", "-X", "dev", "-W", "error", "-c",
                           PRELUDE + textwrap.dedent(program), **more)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout
    return run


def test_a_picked_port_is_in_the_result(python):
    python("""
        [port] = hutch.run(["true"], publish="0:80").ports
        assert port.inside == 80 and port.host > 0 and hutch.run(["true"]).ports == []
    """)


def test_a_programs_data_goes_in_and_comes_out_whole(python):
    python("""
        import hashlib
        with hutch.Sandbox() as box:
            for data in b"", b"\\xff", b"\\0\\xfe", b"abc", bytes(range(256)) * 4000:
                assert box.run("md5sum", input=data).stdout[:32] == hashlib.md5(data).hexdigest()
            assert box.run("cat", input="caf\\xe9").stdout == "caf\\xe9"
            assert len(box.run("seq 300000").stdout) == 1988895
            assert not box.run_python("print('x' * 9000)").truncated
            call = {"type": "tool_use", "id": "1", "name": "run_shell",
                    "input": {"command": "seq 300000"}}
            assert len(box.dispatch(call)["content"]) < 8400
        with hutch.Sandbox(max_output=100) as box:
            assert box.run("seq 1000").truncated
    """)


def test_a_sandboxs_notes_are_logged(python):
    python("""
        import io, logging
        logging.basicConfig(stream=(log := io.StringIO()))
        with hutch.Sandbox() as box:
            box.run("git init")
        assert "WARNING:hutch:" in log.getvalue() and ".git is new" in log.getvalue()
    """)


def test_a_planted_link_does_not_choose_the_workspace(python):
    python("""
        import os
        os.mkdir("../private")
        assert hutch.run("ln -s ../private web").ok
        for start in lambda: hutch.run("true", cwd="web"), hutch.Sandbox(cwd="web").__enter__:
            try:
                start()
            except hutch.SetupError as error:
                assert "a sandbox could have put it" in str(error)
            else:
                raise AssertionError
    """)


def test_a_command_that_fails_is_a_result(python):
    python("""
        result = hutch.run("echo out; echo err >&2; exit 125")
        assert (result.status, result.exit_code, result.ok) == ("exited", 125, False)
        assert (result.stdout, result.stderr) == ("out\\n", "err\\n")
        assert hutch.run(["missing"]).status == "not_started"
        assert hutch.run(["sleep", "20"], timeout=0.2).timed_out
        full = hutch.run_python("x = b'x' * (200 << 20); import time; time.sleep(20)", memory="64M")
        assert (full.status, full.blocked[0].wall) == ("out_of_memory", "memory")
        assert full.usage.peak_memory_bytes > 0
    """)


def test_the_result_has_every_field_of_the_json(python, user):
    fields = python("import dataclasses; print(*dataclasses.asdict(hutch.run('true')))")
    assert fields.split() == list(user.result("--publish", "0:80", "true"))


def test_a_sandbox_that_cannot_be_built_is_an_exception(python):
    python("""
        assert "memory" in str(raised(hutch.SetupError, hutch.run, "true", memroy="1G"))
        assert "gone" in str(raised(hutch.SetupError, hutch.run, "true", ro="gone"))
        raised(hutch.SetupError, hutch.run, "true", cwd="gone")
        raised(hutch.SetupError, hutch.run, "x" * 200_000)
        raised(TypeError, hutch.run, "true", json=False)
        raised(TypeError, hutch.run, "true", memory=object())
        raised(ValueError, hutch.run, "true", env={"A=B": "C"})
        assert "memory" in str(raised(hutch.SetupError, hutch.Sandbox(memroy="1G").__enter__))
        assert "gone" in str(raised(hutch.SetupError, hutch.Sandbox(ro="gone").run, "true"))
        raised(hutch.SetupError, asyncio.run, hutch.run_async("true", pids="many"))
        assert not children()
    """)


def test_keywords_are_the_options(python, user):
    user.write("sub/a", "A"), user.write(user.home / "b", "B"), user.write(user.home / "c", "C")
    python("""
        result = hutch.run('cat a ~/b ~/c -; echo " $X $Y"; ulimit -n', cwd="sub", input=b"\\xff",
                           ro=[Path.home() / "b", "~/c"], env={"X": "--net=host", "Y": 1},
                           open_files=50, tmp_exec=False, memory="none", timeout=None)
        assert result.stdout == "ABC\\ufffd --net=host 1\\n50\\n", result
        assert result.limits_by["memory"] is None
        assert hutch.run(["--help"]).status == "not_started"
        assert hutch.run("cat").stdout == ""
    """, input="the caller's own input")


def test_run_python(python, user):
    user.write("secret.txt")
    python("""
        code = "import os, sys; print(os.listdir(), sys.flags.isolated, input())"
        for padding in "", "#" * 2_000_000:
            result = hutch.run_python(code + padding, input="hi", profile="strict")
            assert result.stdout == "[] 1 hi\\n", result
        assert hutch.run_python("print(1)\\nwhile True: pass", timeout=2).stdout == "1\\n"
        assert asyncio.run(hutch.run_python_async("print(6 * 7)")).stdout == "42\\n"
    """)


def test_a_sandbox_lasts_and_serves_threads(python):
    python("""
        with hutch.Sandbox() as box:
            box.run("mkfifo /tmp/meet")
            other = threading.Thread(target=box.run, args=["echo hello >/tmp/meet"])
            other.start()
            assert box.run(["cat", "meet"], cwd="/tmp").stdout == "hello\\n"
            other.join()
            assert box.run(["echo", "$HOME; *"]).stdout == "$HOME; *\\n"
            assert box.run("wc -c", input="é" * 500_000).stdout == "1000000\\n"
            assert box.run("sleep 20", timeout=0.2).timed_out
            assert box.run_python("print(6 * 7)").stdout == "42\\n"
            raised(hutch.HutchError, box.run, "true", timeout=-1)
            raised(hutch.HutchError, box.run, "echo \\udcff")
            raised(hutch.HutchError, box.run_python, "x" * (33 << 20))
            assert box.run_python("#" * (31 << 20)).ok
        assert "closed" in str(raised(hutch.HutchError, box.run, "true"))
        assert not children() and threading.active_count() == 1
    """)


def test_a_server_that_dies_is_an_exception(python):
    python("""
        with hutch.Sandbox() as box:
            threading.Timer(0.2, os.kill, [int(children()[0]), 9]).start()
            raised(hutch.HutchError, box.run, "sleep 20")
            raised(hutch.HutchError, box.run, "true")
    """)


def test_drafts(python, user):
    user.write("app/file", "old\n")
    user.write("app.conf", f"workspace = {user.project}/app\n")
    python("""
        file = Path("app/file")
        with hutch.Sandbox(workspace="app", draft="one") as box:
            box.run("echo new >file; echo more >other")
            assert "-old\\n+new\\n" in box.diff() and "other" not in box.diff("file")
        assert file.read_text() == "old\\n"
        os.chdir("/")
        assert box.apply().applied == ["file", "other"]
        os.chdir(Path.home() / "project")
        assert file.read_text() == "new\\n"

        with hutch.Sandbox(profile="app.conf", draft="two") as box:
            box.run("echo theirs >file")
            file.write_text("mine\\n")
            assert raised(hutch.ConflictError, box.apply).paths == ["file"]
            box.discard()
        assert file.read_text() == "mine\\n"
        raised(hutch.HutchError, box.diff)
        raised(hutch.HutchError, hutch.Sandbox().apply)

        file.write_text("1\\n2\\n3\\n")
        with hutch.Sandbox(workspace="app", draft="three") as box:
            box.run("sed -i s/1/one/ file; echo theirs >other")
        file.write_text("1\\n2\\nthree\\n")
        Path("app/other").write_text("mine\\n")
        applied = box.apply(merge=True, force=True)
        assert (applied.merged, applied.applied) == (["file"], ["file", "other"])
        assert applied.undo and applied.not_undoable == []
        assert file.read_text() == "one\\n2\\nthree\\n"
    """)


def test_tools_and_dispatch(python):
    python("""
        from types import SimpleNamespace as Object
        with hutch.Sandbox(tools="run_shell", memory="300M", max_calls=5) as box:
            [anthropic], [chat] = box.tools("anthropic"), box.tools("openai")
            [responses] = box.tools("openai-responses")
            assert "300M" in anthropic["description"] and responses["name"] == "run_shell"
            assert anthropic["input_schema"] == chat["function"]["parameters"]

            def use(name, input):
                return box.dispatch(Object(type="tool_use", id="a", name=name, input=input))

            def call(arguments):
                return box.dispatch({"id": "b", "type": "function",
                                     "function": {"name": "run_shell", "arguments": arguments}})

            reply = use("run_shell", {"command": "echo $((6 * 7))"})
            assert "42" in reply.pop("content")
            assert reply == {"type": "tool_result", "tool_use_id": "a", "is_error": False}
            reply = call('{"command": "echo $((6 * 7))"}')
            assert "42" in reply.pop("content") and reply == {"role": "tool", "tool_call_id": "b"}
            reply = box.dispatch({"type": "function_call", "call_id": "c", "name": "run_shell",
                                  "arguments": '{"command": "echo $((6 * 7))"}'})
            assert "42" in reply.pop("output")
            assert reply == {"type": "function_call_output", "call_id": "c"}

            assert use("execute_python", {"code": "1"})["is_error"]
            for mistake in ('{"command', "[]", "[" * 100_000, '{"command": "\\\\ud800"}',
                            '{"command": "true", "timeout": NaN}', '{"\\\\u0000": 1}',
                            '{"command": %s}' % ("[" * 200 + "]" * 200),
                            '{"command": %s}' % ("9" * 40)):
                assert "argument" in call(mistake)["content"], mistake
            spent = [use("run_shell", {"command": "true"})["is_error"] for _ in range(3)]
            assert spent[-1]
    """)


def test_async_tools_and_dispatch(python):
    python("""
        async def main():
            async with hutch.AsyncSandbox() as box:
                await box.run("touch /tmp/kept")
                assert len(await box.tools("openai")) == 6
                call = {"type": "tool_use", "id": "a", "name": "unknown", "input": {}}
                assert (await box.dispatch(call))["is_error"]
                assert (await box.run_python("open('/tmp/kept')")).ok
        asyncio.run(main())
    """)


ENDINGS = {
    "run": "hutch.run(SLEEP)",
    "run_async": "asyncio.run(hutch.run_async(SLEEP))",
    "Sandbox": "with hutch.Sandbox() as box: box.run(SLEEP)",
    "AsyncSandbox": "async def main():\\n"
                    " async with hutch.AsyncSandbox() as box: await box.run(SLEEP)\\n"
                    "asyncio.run(main())",
    "one call": "box = hutch.Sandbox(); box.run('touch /tmp/kept'); box.run(SLEEP)",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_ctrl_c_ends_the_command(dev, ending):
    seconds = f"60.{uuid.uuid4().int % 10 ** 9}"
    program = PRELUDE + textwrap.dedent(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        SLEEP = "sleep {seconds}"
        raised(KeyboardInterrupt, exec, compile("{ENDINGS[ending]}", "", "exec"), globals())
        if {ending == "one call"}:
            assert box.run("test -e /tmp/kept").ok
        else:
            assert not children()
        print("interrupted", flush=True)
        input()
    """)
    child = dev.start("python", "-c", program, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                      start_new_session=True)
    with child:
        wait_until(lambda: processes_with(f"sleep\0{seconds}"))
        (os.killpg if ending == "one call" else os.kill)(child.pid, signal.SIGINT)
        assert child.stdout.readline() == b"interrupted\n"
        wait_until(lambda: not processes_with(f"sleep\0{seconds}"), 10)
        child.communicate(b"\n")
    assert child.returncode == 0


def test_cancelling_a_call_ends_its_processes_alone(python):
    python("""
        async def main():
            async with hutch.AsyncSandbox() as box:
                await box.run("cd /tmp; mkfifo started other")
                doomed = asyncio.ensure_future(box.run("echo $$ >/tmp/started; exec sleep 60"))
                other = asyncio.ensure_future(box.run("cat /tmp/other"))
                pid = int((await box.run("cat /tmp/started")).stdout)
                doomed.cancel()
                assert (await box.run(f"while test -e /proc/{pid}; do sleep .01; done",
                                      timeout=20)).ok
                await box.run("echo alive >/tmp/other")
                assert (await other).stdout == "alive\\n"
        asyncio.run(main())
    """)


def test_a_forgotten_sandbox_is_closed(python):
    python("""
        box = hutch.Sandbox()
        box.run("sleep 60 &")
        assert children()
        del box
        assert not children()
    """)


def test_the_tool_loop_example(dev, installed):
    output = dev.outside("python", installed / "examples/tool_loop.py", check=True).stdout
    assert "Read-only file system" in output and "42" in output


def test_the_drafts_example(dev, installed):
    output = dev.outside("python", installed / "examples/drafts.py", check=True).stdout
    assert "add-greeting kept: greet.py" in output and "add-farewell dropped" in output
    assert os.listdir(dev.project) == ["greet.py"]
    assert json.loads(dev.hutch("draft", "list", "--json").stdout)["drafts"] == []


@pytest.mark.parametrize("where", ["cores", "machines"])
def test_the_parallel_example(dev, installed, where):
    """The other machine is a stand-in for ssh that runs the command here, in the home."""
    ssh = dev.write(dev.home / "ssh", '#!/bin/sh\nshift; [ "$1" != -- ] || shift\n'
                    'cd && SHELL=/bin/sh exec sh -c "$*"\n', 0o755)
    flags = {"cores": ["-j2"], "machines": ["-S", f"2/{ssh} far", "--workdir", "project"]}[where]
    tasks = ["echo 'a  $b' | tee file", "exit 3", "pwd; ls"]
    done = dev.outside(installed / "examples/parallel.sh", *flags, input="\n".join(tasks))
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(result["exit_code"], result["stdout"]) for result in results] == [
        (0, "a  $b\n"), (3, ""), (0, f"{dev.project}\n")], done.stderr
    assert not os.listdir(dev.project)


def test_the_manuals_python_runs(python, user):
    user.write("Makefile", "test:\n\ttouch tested\n")
    user.write("test_one.py", "def test(): pass\n")
    user.write(user.home / "datasets/one")
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text(), re.S)
    python("\n".join(blocks))
    assert (user.project / "tested").exists()


def test_the_agents_page_shows_the_examples_as_they_are():
    examples = " ".join(" ".join(path.read_text().split())
                        for path in (REPOSITORY / "examples").iterdir() if path.is_file())
    page = (REPOSITORY / "docs/agents.md").read_text()
    blocks = re.findall(r"```(?:python|sh)\n(.*?)```", page, re.S)
    blocks = [block for block in blocks if not block.startswith("hutch start")]
    assert len(blocks) == 3
    for block in blocks:
        assert " ".join(block.split()) in examples


def test_the_installed_package_uses_its_own_hutch_and_is_typed(dev, installed):
    python = installed / "venv/bin/python"
    dev.outside(python, "-c", "import hutch; assert hutch.run('true').ok", check=True,
                env={"PATH": "/usr/bin"})
    assert dev.outside("hutch-bwrap", "--version").returncode == 0
    assert os.access(installed / "venv/bin/hutch-sh", os.X_OK)
    assert list(installed.glob("venv/lib/*/site-packages/hutch/py.typed"))


def test_the_wheel_brings_a_whole_hutch(user, installed):
    assert_works(user, installed / "venv/bin/hutch")


def test_the_wheel_has_the_licences_and_a_tag_that_an_index_takes(installed):
    [wheel], [texts] = installed.glob("*.whl"), installed.glob("venv/lib/*/*/hutch-*/licenses")
    is_static = "=>" not in subprocess.getoutput(f"ldd {installed}/venv/bin/hutch")
    assert bool(re.search(r"-manylinux_2_\d+_", wheel.name)) == is_static
    assert "GNU LESSER" in (texts / "LGPL-2.1.txt").read_text()
    assert "libseccomp 2." in (texts / "VERSIONS.txt").read_text()
    source = subprocess.check_output(["tar", "-tf", texts / "source.tar.gz"], text=True)
    assert "/src/cli/main.c" in source and "node_modules" not in source


@pytest.mark.slow
def test_pip_installs_from_a_git_url(user):
    """By way of the source archive, which shows that nothing is missing from that either."""
    source = user.base / "source"
    source.mkdir()
    subprocess.run([sys.executable, "-Bc", "import sys, wheel_backend as backend; "
                    "backend.build_sdist(sys.argv[1])", source], cwd=REPOSITORY / "scripts",
                   check=True)
    subprocess.run("tar xf *.tar.gz --no-same-owner --strip-components=1 && rm *.tar.gz && "
                   "git init -q && git add . && "
                   "git -c user.name=Test -c user.email=test@example.org commit -qm Source",
                   shell=True, cwd=source, check=True)
    venv = wheels.make_venv(user.base / "venv")
    wheels.pip(venv, "install", "--ignore-installed", f"git+file://{source}", HUTCH_BUILD="build",
               CFLAGS="-O0 -U_FORTIFY_SOURCE", MAKEFLAGS="", SANITIZE="")
    user.write("test_one.py", "import socket\ndef test(): assert socket.gethostname() == 'hutch'\n")
    assert "1 passed" in user.outside(venv / "bin/pytest", "--hutch", check=True).stdout
