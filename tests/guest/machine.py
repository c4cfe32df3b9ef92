"""A Debian guest under QEMU, with no network, and a way to run commands in it."""

import base64
import json
import os
import socket
import subprocess
from pathlib import Path

from harness import REPOSITORY

ARCH = os.environ.get("GUEST_ARCH", "amd64")
KERNEL = os.environ.get("GUEST_KERNEL", "6.1")
EXTRA_PACKAGES = os.environ.get("GUEST_PACKAGES", "").split()

BOOT_SECONDS = 600
EMULATORS = {
    "amd64": ("qemu-system-x86_64 -machine q35", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -machine virt -cpu cortex-a72", "ttyAMA0"),
}


class Machine:
    """Boots from a throw-away copy of the cached disk. It powers off when the channel closes."""

    def __init__(self, folder):
        build = [REPOSITORY / "scripts/guest", ARCH, KERNEL, *EXTRA_PACKAGES]
        built = subprocess.check_output(build, text=True)
        self.console = folder / "console.log"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.qemu = subprocess.Popen(
                self._command(Path(built.strip()), theirs.fileno()),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
            ours.settimeout(BOOT_SECONDS)
            self.socket = ours.dup()
        self.channel = self.socket.makefile("rw")
        try:
            self._receive()
        except BaseException:
            self.close()
            raise

    def _command(self, image, channel):
        emulator, console = EMULATORS[ARCH]
        # Debian's cloud kernels have NVMe and ext4 built in, so no initramfs is needed.
        # QEMU translates code anew at each address, so without norandmaps a program takes six
        # times as long to start.
        arguments = (
            f"root=/dev/nvme0n1 rootwait rw console={console} quiet panic=-1 mitigations=off "
            "norandmaps cryptomgr.notests init=/lib/systemd/systemd systemd.unit=agent.service"
        )
        disk = str(image / "disk").replace(",", ",,")
        return [
            *emulator.split(),
            *"-accel tcg -smp 2 -m 4G -nic none -nodefaults -display none -no-reboot".split(),
            *["-kernel", image / "kernel", "-append", arguments],
            *["-serial", f"file:{self.console}"],
            *["-drive", f"if=none,id=disk,format=raw,snapshot=on,file={disk}"],
            *["-device", "nvme,drive=disk,serial=guest"],
            *["-chardev", f"socket,id=agent,fd={channel}"],
            *["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"],
        ]

    def _receive(self):
        try:
            line = self.channel.readline()
        except OSError:
            line = ""
        if not line:
            console = self.console.read_text(errors="replace") if self.console.exists() else ""
            raise RuntimeError(f"The guest does not answer. Its console:\n{console[-4000:]}")
        return line

    def run(self, *argv, stdin=b"", timeout=180):
        """Runs a command as root, in a system service."""
        request = {"argv": argv, "stdin": base64.b64encode(stdin).decode(), "timeout": timeout}
        self.socket.settimeout(timeout + 60)
        print(json.dumps(request), file=self.channel, flush=True)
        code, stdout, stderr = json.loads(self._receive())
        assert code is not None, f"{argv} did not end in {timeout} s:\n{stdout}{stderr}"
        return subprocess.CompletedProcess(argv, code, stdout, stderr)

    def sh(self, script, **options):
        """Runs a script as root and returns its output. The script must succeed."""
        done = self.run("sh", "-ec", script, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def install(self, source, destination):
        self.sh(f"cat >{destination}; chmod 755 {destination}", stdin=Path(source).read_bytes())

    def close(self):
        self.qemu.kill()
        self.qemu.wait()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
