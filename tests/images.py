"""Small images, written entry by entry, and a registry on loopback that serves them."""

import contextlib
import ctypes
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import wait_until

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"
APPLETS = "sh cat chmod chown cp echo env find grep id ln ls mkdir mknod mv pwd readlink rm sleep"\
          " sort stat touch true"


def entry(name, content=b"", mode=0o644, kind=tarfile.REGTYPE, **more):
    info = tarfile.TarInfo(name)
    content = content if isinstance(content, bytes) else content.encode()
    for key, value in {"type": kind, "mode": mode, "size": len(content), **more}.items():
        setattr(info, key, value)
    return info, content


def folder(name, mode=0o755):
    return entry(name, mode=mode, kind=tarfile.DIRTYPE)


def symlink(name, target):
    return entry(name, kind=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, kind=tarfile.LNKTYPE, linkname=str(target))


def layer(*entries):
    """The bytes of a tar."""
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return tar.getvalue()


def busybox():
    """The entries of a root with a shell, in which /bin is a link as it is in Debian."""
    program = shutil.which("busybox") or pytest.skip("busybox-static is not installed")
    return [symlink("bin", "usr/bin"), entry("usr/bin/busybox", Path(program).read_bytes(), 0o755),
            *(symlink(f"usr/bin/{name}", "/bin/busybox") for name in APPLETS.split()),
            entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:999:999::/srv:/bin/sh\n"),
            entry("etc/group", "root:x:0:\n"), entry("etc/os-release", "ID=tiny\n")]


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def compress(tar, how):
    if how == "zstd":
        return subprocess.run(["zstd"], input=tar, capture_output=True, check=True).stdout
    return gzip.compress(tar, 1, mtime=0) if how == "gzip" else tar


class Layout:
    """An OCI layout in the user's base folder."""

    def __init__(self, user, name="layout"):
        user.need("skopeo")
        self.user, self.path = user, user.base / name
        user.write(self.path / "oci-layout", '{"imageLayoutVersion": "1.0.0"}')

    def blob(self, data, kind):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.user.write(self.path / "blobs" / digest(data).replace(":", "/"), data)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    def manifest(self, *tars, how="gzip", architecture=ARCHITECTURE, diff_ids=None, **settings):
        machine = {"architecture": architecture, "os": "linux"}
        config = {**machine, "config": settings,
                  "rootfs": {"type": "layers", "diff_ids": diff_ids or [*map(digest, tars)]}}
        kind = f"layer.v1.tar+{how}" if how else "layer.v1.tar"
        manifest = {"schemaVersion": 2, "config": self.blob(config, "config.v1+json"),
                    "layers": [self.blob(compress(tar, how), kind) for tar in tars]}
        return {**self.blob(manifest, "manifest.v1+json"), "platform": machine}

    def source(self, descriptor):
        """Makes it the layout's one image, and gives what to pull."""
        self.user.write(self.path / "index.json",
                        json.dumps({"schemaVersion": 2, "manifests": [descriptor]}))
        return f"oci:{self.path}"


def source(user, *tars, **more):
    layout = Layout(user)
    return layout.source(layout.manifest(*tars, **more))


def pull(user, name, *entries, **settings):
    """Stores an image of busybox, with these entries as a second layer."""
    tars = [layer(*busybox()), *([layer(*entries)] if entries else [])]
    user.hutch("image", "pull", source(user, *tars, **settings), name, check=True)
    return name


def store(user):
    return user.home / ".local/state/hutch/images"


def stored(user):
    """How many of each kind the store has."""
    return {kind: len([*store(user).glob(f"{kind}/*")])
            for kind in ("names", "trees", "layers", "tmp")}


EMPTY = {"names": 0, "trees": 0, "layers": 0, "tmp": 0}


def bcrypt(password):
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return crypt(password.encode(), b"$2b$04$" + b"." * 22).decode()


class Registry:
    def __init__(self, user, address, log):
        self.user, self.address, self.log = user, address, log

    def push(self, origin, name, *options):
        self.user.outside("skopeo", "copy", "--dest-tls-verify=false", *options, origin,
                          f"docker://{self.address}/{name}", check=True)
        return f"{self.address}/{name}"

    def blobs_served(self):
        return len(re.findall(r'"GET /v2/\S+/blobs/', self.log.read_text()))


@contextlib.contextmanager
def registry(user, password=None):
    program = user.need("docker-registry")
    config = {"version": 0.1, "http": {"addr": "127.0.0.1:0"},
              "storage": {"filesystem": {"rootdirectory": str(user.base / "registry")}}}
    if password:
        logins = user.write(user.base / "logins", f"tester:{bcrypt(password)}\n")
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(logins)}}
    log = user.write(user.base / "registry.log")
    with log.open("a") as output:
        server = user.start(program, "serve", user.write(user.base / "registry.yml",
                                                         json.dumps(config)),
                            stdout=output, stderr=output)
    try:
        listening = wait_until(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))
        yield Registry(user, listening[1], log)
    finally:
        server.kill()
        server.wait()
