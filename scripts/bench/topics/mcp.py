"""A call in a running hutch mcp against a bare spawn, and the server after 100,000 calls."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Callable

from core import Bench

COMMAND = "echo hello"
CALLS = 100_000


def request(tool: str, **arguments: str) -> bytes:
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {}}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
        "name": tool, "arguments": arguments, "_meta": meta}}).encode() + b"\n"


RUN, READ = request("run_shell", command=COMMAND), request("read_file", path="README.md")


class Server:
    def __init__(self, bench: Bench, *options: str) -> None:
        self.process = subprocess.Popen([bench.hutch, "mcp", *options], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE)

    def call(self, line: bytes = RUN) -> None:
        assert self.process.stdin and self.process.stdout
        os.write(self.process.stdin.fileno(), line)
        reply = self.process.stdout.readline()
        if b'"isError":false' not in reply:
            raise RuntimeError(f"the call failed: {reply!r}")

    def footprint(self) -> tuple[int, int]:
        """KiB resident in the supervisor and init together, and the supervisor's descriptors."""
        self.call()
        time.sleep(0.1)
        pid = self.process.pid
        pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        lines = [line for each in pids for line in open(f"/proc/{each}/status")]
        return (sum(int(line.split()[1]) for line in lines if line.startswith("VmRSS:")),
                len(os.listdir(f"/proc/{pid}/fd")))

    def close(self) -> None:
        self.process.communicate()


def bare_spawn() -> None:
    """The least that a caller can do to run the command and have its output."""
    ours, theirs = os.pipe()
    pid = os.posix_spawn("/bin/bash", ["bash", "-c", COMMAND], os.environ,
                         file_actions=[(os.POSIX_SPAWN_DUP2, theirs, 1)])
    os.close(theirs)
    while os.read(ours, 4096):
        pass
    os.close(ours)
    if os.waitpid(pid, 0)[1]:
        raise RuntimeError("bash failed")


def medians(ways: dict[str, Callable[[], None]], turns: int = 40) -> dict[str, float]:
    """Each way has a burst in turn, so that work which it puts off is paid by its own next call."""
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(turns):
        for name, way in ways.items():
            for _ in range(25):
                began = time.perf_counter()
                way()
                samples[name].append((time.perf_counter() - began) * 1000)
    return {name: statistics.median(values) for name, values in samples.items()}


def measure_cost(bench: Bench) -> None:
    servers = {"a call": Server(bench), "a call with --draft": Server(bench, "--draft", "bench"),
               "a call beside a background process": Server(bench),
               "a call with --fresh": Server(bench, "--fresh")}
    servers["a call beside a background process"].call(request("run_shell", command="sleep 1000 &"))
    times = medians({"a bare spawn": bare_spawn, "read_file": lambda: servers["a call"].call(READ),
                     **{name: server.call for name, server in servers.items()}})
    for name, milliseconds in times.items():
        bench.report(name, milliseconds, "ms")
    for name, server in servers.items():
        server.close()
        bench.report(f"{name}, in bare spawns", times[name] / times["a bare spawn"],
                     at_most=None if "--fresh" in name else 1.2)
    bench.report("read_file of a small file, in bare spawns",
                 times["read_file"] / times["a bare spawn"], at_most=0.5)


def measure_growth(bench: Bench) -> None:
    server = Server(bench)
    for _ in range(1000):
        server.call()
    memory, descriptors = server.footprint()
    for _ in range(CALLS):
        server.call()
    later_memory, later_descriptors = server.footprint()
    server.close()
    bench.report(f"resident after {CALLS:,} calls", later_memory, "KiB")
    bench.report("of which grown since the first 1,000", later_memory - memory, "KiB", at_most=128)
    bench.report("descriptors gained", later_descriptors - descriptors, at_most=0)


def measure(bench: Bench) -> None:
    measure_cost(bench)
    measure_growth(bench)
