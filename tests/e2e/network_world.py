"""A network of the test's own, with a name server and web servers, and a user who lives in it."""

import contextlib
import http.server
import json
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
from pathlib import Path

from harness import User, children_of, proc_text

# The first two are reserved for documentation, which makes them public as far as hutch can tell.
PUBLIC, OTHER_PUBLIC, PRIVATE, LINK_LOCAL = "203.0.113.1", "203.0.113.2", "10.1.2.3", "169.254.7.7"


def in_background(work, *arguments):
    def quietly():
        with contextlib.suppress(OSError):
            work(*arguments)
    threading.Thread(target=quietly, daemon=True).start()


def receive_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def pump(source, sink):
    while data := source.recv(1 << 16):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


def descendants(pid):
    return [each for child in children_of(pid) for each in [child, *descendants(child)]]


def proxy_processes(supervisor):
    named = [(proc_text(pid, "comm").strip(), pid) for pid in descendants(supervisor.pid)]
    return [(name, pid) for name, pid in named if name.startswith("hutch-")]


class Resident(User):
    """A user whose commands all run in the world."""

    def __init__(self, user, world):
        vars(self).update(vars(user))
        self.world = world

    def enter(self, cwd):
        who = ([f"--setuid={self.uid}", f"--setgid={self.gid}"] if os.getuid() == 0
               else ["--user", "--preserve-credentials"])
        return ["/usr/bin/nsenter", f"--target={self.world.host.pid}", "--net", "--mount", *who,
                "/usr/bin/env", f"--chdir={self.project / (cwd or '.')}"]

    def options(self, **more):
        options = super().options(**more)
        return {k: v for k, v in options.items() if k not in ("user", "group", "extra_groups")}

    def start(self, *command, **more):
        return super().start(*self.enter(more.get("cwd")), *command, **more)

    def outside(self, *command, **more):
        return super().outside(*self.enter(more.get("cwd")), *command, **more)


class Site(http.server.BaseHTTPRequestHandler):
    """Serves `server.pages`, each bytes or a function of the request, and "hello" by default."""

    protocol_version = "HTTP/1.1"

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def do_GET(self):
        self.body = self.read_body()
        self.server.requests.append(self)
        pages = self.server.pages
        page = b"hello" if pages is None else pages.get(self.path.split("?")[0])
        self.status, self.reply_headers = 200, {}
        page = page(self) if callable(page) else page
        self.send_response(404 if page is None else self.status)
        for name, value in {"Content-Length": len(page or b""), **self.reply_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page if page and self.command != "HEAD" else b"")

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


class Server:
    def __init__(self, port, pages=None):
        self.port, self.pages = port, pages
        self.connections = 0
        self.requests = []


class World:
    """`names` maps a name to its addresses, or to a function that gives them. Lookups are kept."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir()
        self.etc = self.folder / "etc"
        self.names, self.lookups, self.sockets = {}, [], []
        self.lock = threading.Lock()
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        as_self = ["--user", "--map-current-user", "--keep-caps"] if os.getuid() else []
        with theirs:
            self.host = subprocess.Popen(
                ["unshare", *as_self, "--net", "--mount", sys.executable, "-IS",
                 Path(__file__).with_name("network_host.py"), self.folder,
                 PUBLIC, OTHER_PUBLIC, PRIVATE, LINK_LOCAL],
                stdin=theirs, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        in_background(self.serve_names, self.socket(("127.0.0.53", 53), socket.SOCK_DGRAM))

    def close(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self.channel.close()
        self.host.wait()

    def mount(self, source, dest):
        """Shows a folder of the test's at `dest`, in this world only."""
        with self.lock:
            self.channel.send(json.dumps({"source": str(source), "dest": dest}).encode())
            assert self.channel.recv(1)

    def socket(self, address=None, kind=socket.SOCK_STREAM):
        family = socket.AF_INET6 if address and ":" in address[0] else socket.AF_INET
        with self.lock:
            self.channel.send(json.dumps([family, kind, address]).encode())
            made = socket.socket(fileno=socket.recv_fds(self.channel, 1, 1)[1][0])
        self.sockets.append(made)
        return made

    def connect(self, address, port):
        connection = self.socket()
        connection.settimeout(60)
        connection.connect((address, port))
        return connection

    def serve_names(self, server):
        while (received := server.recvfrom(512))[0]:
            in_background(self.answer, server, *received)

    def answer(self, server, query, client):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1:at + 1 + size].decode())
            at += 1 + size
        name, addresses = ".".join(labels), []
        if query[at + 1:at + 3] == b"\0\1":
            self.lookups.append(name)
            addresses = self.names.get(name, [])
            addresses = addresses() if callable(addresses) else addresses
        flags = 0x8180 if name in self.names else 0x8183
        records = [struct.pack("!HHHIH", 0xc00c, 1, 1, 0, 4) + socket.inet_aton(address)
                   for address in addresses]
        server.sendto(query[:2] + struct.pack("!HHHHH", flags, 1, len(records), 0, 0)
                      + query[12:at + 5] + b"".join(records), client)

    def listen(self, handle, address=PUBLIC, port=0, names=()):
        """Calls handle(connection, server) in a thread for each connection."""
        listener = self.socket((address, port))
        listener.listen(1024)
        server = Server(listener.getsockname()[1])
        self.names.update({name: [address] for name in names})

        def serve(connection):
            with connection:
                handle(connection, server)

        def accept():
            while True:
                connection, _ = listener.accept()
                server.connections += 1
                in_background(serve, connection)
        in_background(accept)
        return server

    def site(self, *names, address=PUBLIC, port=80, pages=None, tls=None):
        def handle(connection, server):
            if tls:
                connection = tls.wrap_socket(connection, server_side=True)
            with connection:
                Site(connection, ("", 0), server)
        server = self.listen(handle, address, port, names)
        server.pages = pages
        return server

    def secure_site(self, *names, port=443, **more):
        """Its certificate is signed by `self.authority`, which is made on first use."""
        def openssl(name, *words):
            subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                            "ec_paramgen_curve:prime256v1", "-nodes", "-subj", f"/CN={name}",
                            "-keyout", f"{name}.key", "-out", f"{name}.pem", *words],
                           cwd=self.folder, check=True, capture_output=True)
        self.authority = self.folder / "authority.pem"
        if not self.authority.exists():
            openssl("authority", "-addext", "keyUsage=keyCertSign")
            self.authority.chmod(0o644)
        openssl("site", "-CA", "authority.pem", "-CAkey", "authority.key",
                "-addext", "basicConstraints=CA:FALSE",
                "-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names))
        context = self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "site.pem", self.folder / "site.key")
        return self.site(*names, port=port, tls=context, **more)

    def company_proxy(self, routes, authorization=None):
        """A proxy at a private address that alone knows the `routes`. Keeps the heads it gets."""
        def handle(connection, server):
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
                head += byte
            server.requests.append(head.decode())
            method, target, _ = head.decode().split(" ", 2)
            if authorization and f"Proxy-Authorization: {authorization}\r\n" not in head.decode():
                connection.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
            elif method == "CONNECT":
                remote = self.connect(*routes[target])
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                in_background(pump, connection, remote)
                pump(remote, connection)
            else:
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")
                receive_all(connection)
        return self.listen(handle, PRIVATE, names=["proxy.corp.test"])


@contextlib.contextmanager
def resident(user):
    world = World(user.base / "world")
    try:
        yield Resident(user, world)
    finally:
        world.close()
