"""--credential: what a key adds to the start, to a request, and to a streamed event."""

import json
import os
import socket
import ssl
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from core import Bench

# Not 127.0.0.1, which a sandbox keeps for itself and does not send to the proxy.
ADDRESS = "127.0.0.2"
KEY = "sk-made-up-0123456789abcdef0123456789"
EVENTS, BLOCKS, BLOCK = 100, 256, bytes(1 << 20)

CLIENT = f"""
import http.client, json, os, ssl, statistics, sys, time
context = ssl.create_default_context()
headers = {{"Authorization": "Bearer " + os.environ["KEY"]}}

def connect():
    link = http.client.HTTPSConnection(os.environ["https_proxy"].split("//")[1], context=context)
    link.set_tunnel(sys.argv[1])
    return link

def get(link, path):
    link.request("GET", path, headers=headers)
    return link.getresponse()

def took(work):
    began = time.monotonic()
    work()
    return (time.monotonic() - began) * 1000

def once():
    link = connect()
    get(link, "/").read()
    link.close()

def download():
    reply, room = get(link, "/big"), bytearray(1 << 20)
    while reply.readinto(room):
        pass

link, first = connect(), took(once)
print(json.dumps({{
    "first": first,
    "new": statistics.median(took(once) for _ in range(50)),
    "open": statistics.median(took(lambda: get(link, "/").read()) for _ in range(1000)),
    "event": statistics.median((time.monotonic() - float(line)) * 1000
                               for line in get(link, "/events")),
    "big": {BLOCKS} / took(download) * 1000}}))
"""


class Server:
    """Answers only a request that has the real key. An event says when it was sent."""

    def __init__(self, folder: Path) -> None:
        self.certificate, secret = folder / "server.pem", folder / "server.key"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=bench", "-addext",
                        f"subjectAltName=IP:{ADDRESS}", "-keyout", secret, "-out",
                        self.certificate], check=True, capture_output=True)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(self.certificate, secret)
        self.listener = socket.create_server((ADDRESS, 0))
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.host = f"{ADDRESS}:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=[self.listener.accept()[0]]).start()

    def serve(self, plain: socket.socket) -> None:
        with suppress(OSError), self.context.wrap_socket(plain, server_side=True) as client:
            while KEY.encode() in (head := client.recv(4096)):
                if b" /events " in head:
                    client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                    for _ in range(EVENTS):
                        time.sleep(0.005)
                        client.sendall(b"20\r\n%31.9f\n\r\n" % time.monotonic())
                    client.sendall(b"0\r\n\r\n")
                    continue
                count = BLOCKS if b" /big " in head else 0
                client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count << 20))
                for _ in range(count):
                    client.sendall(BLOCK)


def measure(bench: Bench) -> None:
    server = Server(bench.home)
    env = {**os.environ, "KEY": KEY, "SSL_CERT_FILE": str(server.certificate)}
    ways = {"hutch run --allow-host -e": ["--allow-host", server.host, "-e", "KEY"],
            "hutch run --credential": ["--credential", f"KEY@{server.host}"]}
    times = bench.take_turns({way: [bench.hutch, "run", *flags, "/bin/true"]
                              for way, flags in ways.items()}, rounds=200, env=env)
    shown, lent = (timing.median for timing in times.values())
    bench.report("a key adds to start-up", lent - shown, "ms", at_most=5)

    python = "/usr/bin/python3" if os.path.exists("/usr/bin/python3") else sys.executable
    rounds = [[json.loads(subprocess.check_output(
        [bench.hutch, "run", *flags, python, "-I", "-c", CLIENT, server.host], env=env,
        stdin=subprocess.DEVNULL)) for flags in ways.values()] for _ in range(3)]

    def added(figure: str) -> float:
        return float(statistics.median(lent[figure] - shown[figure] for shown, lent in rounds))
    bench.report("to a request on an open connection", added("open"), "ms", at_most=1)
    bench.report("to the way of a streamed event", added("event"), "ms", at_most=1)
    bench.report("to a new connection", added("new"), "ms")
    bench.report("to a sandbox's first connection", added("first"), "ms")
    for column, way in enumerate(ways):
        bench.report(f"a download with {way}",
                     statistics.median(row[column]["big"] for row in rounds), "MiB/s")
    server.listener.shutdown(socket.SHUT_RDWR)
