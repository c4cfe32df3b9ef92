"""--allow-host: its start-up, a large download, and many connections with a stalled one."""

import os
import socket
import statistics
import subprocess
import threading
from contextlib import suppress

from core import Bench

# Not 127.0.0.1, which a sandbox keeps for itself and does not send to the proxy.
ADDRESS = "127.0.0.2"
GIB, BLOCK = 1 << 30, 4 << 20
PARALLEL = 200


class Server:
    """/big is 1 GiB, sent without a copy. /stalled is answered only after PARALLEL others."""

    def __init__(self) -> None:
        self.listener = socket.create_server((ADDRESS, 0), backlog=1024)
        self.host = f"{ADDRESS}:{self.listener.getsockname()[1]}"
        self.block = os.memfd_create("block")
        os.write(self.block, os.urandom(BLOCK))
        # No small request is answered until all of them are open at once.
        self.all_open = threading.Barrier(PARALLEL - 1, timeout=30)
        self.answered = threading.Semaphore(0)
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]]).start()

    def serve(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as request:
            path = request.readline().split()[1]
            while request.readline().strip():
                pass
            if path == b"/stalled":
                if not all(self.answered.acquire(timeout=30) for _ in range(PARALLEL - 1)):
                    return
            elif path != b"/big":
                self.all_open.wait()
            size, sent = GIB if path == b"/big" else BLOCK // 16, 0
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
            while sent < size:
                sent += os.sendfile(client.fileno(), self.block, sent % BLOCK, size - sent)
            if path.startswith(b"/small"):
                self.answered.release()


def download_speed(command: list[str], url: str) -> float:
    """In GiB a second, by curl's own clock."""
    words = ["-sSf", "-o", "/dev/null", "-w", "%{size_download} %{time_total}", url]
    size, seconds = subprocess.check_output([*command, *words], stdin=subprocess.DEVNULL).split()
    if int(size) != GIB:
        raise RuntimeError(f"{size!r} bytes arrived")
    return 1 / float(seconds)


def measure(bench: Bench) -> None:
    server = Server()
    run = [bench.hutch, "run", "--allow-host", server.host]
    times = bench.take_turns({"hutch run": [bench.hutch, "run", "/bin/true"],
                              "hutch run --allow-host": [*run, "/bin/true"]})
    added = times["hutch run --allow-host"].median - times["hutch run"].median
    bench.report("--allow-host adds to start-up", added, "ms", at_most=1)

    ways = {"direct": ["curl"], "through a tunnel": [*run, "curl", "--proxytunnel"],
            "as a plain request": [*run, "curl"]}
    rounds = [[download_speed(command, f"http://{server.host}/big") for command in ways.values()]
              for _ in range(7)]
    speeds: dict[str, float] = {way: statistics.median(row[column] for row in rounds)
                                for column, way in enumerate(ways)}
    for way, speed in speeds.items():
        bench.report(f"1 GiB {way}", speed, "GiB/s")
        if way != "direct":
            bench.report(f"1 GiB {way}, against direct", speed / speeds["direct"], at_least=0.5)

    output = subprocess.run(
        [*run, "curl", "-s", "--proxytunnel", "--parallel", "--parallel-immediate",
         "--parallel-max", str(PARALLEL),
         "-w", "%{exitcode}:%{http_code}\n", "-o", "/dev/null", f"http://{server.host}/stalled",
         "-o", "/dev/null", f"http://{server.host}/small[2-{PARALLEL}]"],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
    bench.report(f"of {PARALLEL} connections at once, one stalled, finish",
                 output.split().count(b"0:200"), at_least=PARALLEL)
    server.listener.shutdown(socket.SHUT_RDWR)
