"""Real agents work through hutch, led by a scripted model in a network namespace of their own."""

import json
import os
from pathlib import Path

import pytest
from harness import TOOLS

pytestmark = pytest.mark.slow

CODEX = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
sandbox_mode = "read-only"
features = { shell_tool = false, unified_exec = false, view_image = false, apps = false }

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:8000/v1"
wire_api = "responses"
env_key = "MADE_UP_KEY"

[mcp_servers.hutch]
command = "%s"
args = ["mcp", "--draft", "agent"]
required = true
default_tools_approval_mode = "approve"
"""

PLOT = r"""
import struct, zlib
def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
with open("/tmp/plot.png", "wb") as file:
    file.write(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 8, 8, 0, 0, 0, 0))
               + chunk(b"IDAT", zlib.compress(bytes(72))) + chunk(b"IEND", b""))
"""

TEST = """
from urllib.request import urlopen
from calc import add
assert add(2, 3) == 5, "add is wrong"
assert b"def add" in urlopen("http://127.0.0.1:8123/calc.py").read()
print("passed")
"""


def converse(user, script, agent, *words):
    """Gives the tools that the agent offered its model, and what each call gave the model."""
    # A live sandbox takes orders only from the user namespace that it was started in.
    then_stop = "sh", "-c", '"$@"; status=$?; "$0" stop agent; exit $status', user.binary
    server = user.write(user.home / "scripted_model.py",
                        Path(__file__).with_name("scripted_model.py").read_text())
    steps, seen = user.write(user.home / "script", json.dumps(script)), user.home / "seen"
    user.outside("unshare", "--map-current-user", "--keep-caps", "--net", "python3", server, steps,
                 seen, *then_stop, TOOLS / "bin/node", user.need(agent), *words, check=True,
                 env={"MADE_UP_KEY": "none", "PI_OFFLINE": "1"})
    request = json.loads(seen.read_text())
    outputs = [json.dumps(item["output"]) for item in request["input"]
               if item.get("type") == "function_call_output"]
    assert len(outputs) == len(script)
    return {tool.get("name") for tool in request["tools"]}, outputs


def test_codex_fixes_a_test_through_hutch_alone(user):
    code = user.write("calc.py", "def add(a, b):\n    return a - b\n")
    user.write("test_calc.py", TEST)
    user.write(user.home / ".codex/config.toml", CODEX % user.binary)
    test = "run_shell", {"command": "python3 -B test_calc.py"}
    serve = "python3 -m http.server -b 127.0.0.1 8123"
    await_server = "until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.1; done"
    offered, outputs = converse(user, [
        test,
        ("read_file", {"path": "test_calc.py"}),
        ("edit_file", {"path": "calc.py", "old": "a - b", "new": "a + b"}),
        ("run_shell", {"command": serve, "background": True}),
        ("run_shell", {"command": await_server}),
        ("execute_python", {"code": PLOT}),
        ("read_file", {"path": "/tmp/plot.png"}),
        test,
        ("job", {"job": 1}),
        ("show_changes", {}),
    ], "codex", "exec", "--skip-git-repo-check", "Fix the test.")

    assert not offered & {"shell", "shell_command", "exec_command", "apply_patch", "view_image"}
    for output, wanted in zip(outputs, [
            "add is wrong", "from calc import add", "Edited at line 2", "job 1 running",
            "exit code 0", "exit code 0", "data:image/png;base64,", "passed", "GET /calc.py",
            "+    return a + b"]):
        assert wanted in output
    assert "a - b" in code.read_text()
    assert sorted(os.listdir(user.project)) == ["calc.py", "test_calc.py"]
    user.hutch("draft", "apply", "agent", check=True)
    assert "a + b" in code.read_text()


def test_pi_gets_every_call_into_one_sandbox_with_hutch_sh(user):
    private = user.write(user.home / "private", "the host's")
    shell = user.home / "hutch-sh"
    shell.symlink_to(user.binary)
    user.write(user.home / ".pi/agent/settings.json", json.dumps({"shellPath": str(shell)}))
    user.write(user.home / ".pi/agent/models.json", json.dumps({"providers": {"scripted": {
        "baseUrl": "http://127.0.0.1:8000/v1", "api": "openai-responses", "apiKey": "none",
        "models": [{"id": "scripted"}]}}}))
    _, outputs = converse(user, [
        ("bash", {"command": "echo lasting > /tmp/note; sleep 600 & echo $! > /tmp/pid"}),
        ("bash", {"command": "cat /tmp/note /proc/$(cat /tmp/pid)/comm"}),
        ("bash", {"command": f"cat {private}"}),
    ], "pi", "--provider", "scripted", "--model", "scripted", "--tools", "bash", "-p", "Go.")
    assert "lasting\\nsleep" in outputs[1]
    assert "No such file" in outputs[2]
