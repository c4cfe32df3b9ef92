"""Run in new network and mount namespaces by network_world.py, which it hands sockets from there.

The namespace has only loopback, so nothing in it can reach a real host. Its /etc is a copy without
the machine's settings for name servers, pip and npm.
"""

import glob
import json
import os
import socket
import subprocess
import sys

FROM_ETC = ("passwd group ld.so.* alternatives ssl java* maven python3* localtime services "
            "protocols os-release debian_version chromium.d fonts containers").split()
FILES = {"etc/nsswitch.conf": "hosts: files dns\n", "etc/hosts": "127.0.0.1 localhost\n",
         "resolver": "nameserver 127.0.0.53\noptions timeout:25 attempts:1\n", "empty": ""}
OTHER_SETTINGS = ["/usr/etc/npmrc", "/usr/local/etc/npmrc", "/run/nscd/socket"]


def run(*command):
    subprocess.run(command, check=True)


def build(folder, addresses):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    run("ip", "link", "set", "lo", "up")
    for address in addresses:
        run("ip", "address", "add", address, "dev", "lo")

    etc = f"{folder}/etc"
    os.mkdir(etc)
    sources = [path for pattern in FROM_ETC for path in glob.glob(f"/etc/{pattern}")]
    subprocess.run(["cp", "-dR", *sources, etc], stderr=subprocess.DEVNULL)
    for path, text in FILES.items():
        with open(f"{folder}/{path}", "w") as file:
            file.write(text)
    os.symlink(f"{folder}/resolver", f"{etc}/resolv.conf")
    for path in filter(os.path.exists, OTHER_SETTINGS):
        run("mount", "-n", "--bind", f"{folder}/empty", path)
    run("mount", "-n", "--bind", etc, "/etc")


def main():
    os.umask(0o022)
    build(sys.argv[1], sys.argv[2:])
    channel = socket.socket(fileno=0)
    while request := json.loads(channel.recv(4096) or "null"):
        if isinstance(request, dict):
            run("mount", "-n", "--bind", request["source"], request["dest"])
            channel.send(b".")
            continue
        family, kind, address = request
        with socket.socket(family, kind) as made:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if address:
                made.bind(tuple(address))
            socket.send_fds(channel, [b"."], [made.fileno()])


if __name__ == "__main__":
    main()
