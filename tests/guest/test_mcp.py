"""hutch mcp on an older kernel and cgroup v2, where one process makes leaf after leaf."""

import json

from mcp_client import META

from .callers import login

CLIENT = f"""
import json, os, subprocess
def start(*options):
    return subprocess.Popen(["hutch", "mcp", "--memory", "32M", *options], stdin=-1, stdout=-1)
def send(server, command, id=1, **more):
    params = dict(name="run_shell", arguments=dict(command=command, **more), _meta={META!r})
    request = dict(jsonrpc="2.0", id=id, method="tools/call", params=params)
    os.write(server.stdin.fileno(), json.dumps(request).encode() + b"\\n")
def show(server):
    result = json.loads(server.stdout.readline())["result"]["structuredContent"]
    print(json.dumps([result["status"], result["stdout"], result["limits_by"]["memory"]]))
def call(server, command, **more):
    send(server, command, **more)
    show(server)
"""


def converse(machine, script):
    done = login(machine).shell(f"cd $(mktemp -d); python3 -S - <<'END'\n{CLIENT}{script}\nEND")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_timeouts_guards_and_a_new_sandbox_after_running_out_of_memory(machine):
    assert converse(machine, """
server = start()
call(server, "sleep 100 & echo $! > /tmp/kept")
call(server, "setsid sleep 100 & wait", timeout=2)
open(".env", "w").write("secret")
call(server, "cat .env; kill -0 $(< /tmp/kept) && grep -lx sleep /proc/*/comm | wc -l")
call(server, "tail /dev/zero")
call(server, "test -e /tmp/kept || echo new")
server.communicate()
""") == [["exited", "", "cgroup2"], ["timeout", "", "cgroup2"], ["exited", "1\n", "cgroup2"],
         ["out_of_memory", "", "cgroup2"], ["exited", "new\n", "cgroup2"]]


def test_fresh_calls_have_a_leaf_each(machine):
    assert converse(machine, """
server = start("--fresh")
send(server, "until [ -e go ]; do sleep 0.1; done; echo spared", id=2)
call(server, "tail /dev/zero")
open("go", "w")
show(server)
server.communicate()
""") == [["out_of_memory", "", "cgroup2"], ["exited", "spared\n", "cgroup2"]]
