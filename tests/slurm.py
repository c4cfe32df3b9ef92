"""A real Slurm of two nodes, from the packages that scripts/unpack-packages has unpacked.

It lives in namespaces of its own: a network with nothing but a loopback, and mounts in which the
packages lie over /usr and the only cgroup in sight is a new one below the test's. Each node has its
own name, processes and /var/tmp, so it dies as a machine does.
"""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from cgroups import private_cgroups
from harness import TOOLS, wait_until

PACKAGES = TOOLS.parent / "slurm"
NODES = ["one", "two"]

CONFIGURATION = """
ClusterName=test
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
AuthInfo=cred_expire=10
StateSaveLocation=/run/state
SlurmdSpoolDir=/var/tmp/spool
SlurmdPidFile=/var/tmp/slurmd.pid
SlurmdTimeout=15
KillWait=20
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity,task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=300
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
NodeName=one NodeAddr=127.0.0.1 Port=6820 CPUs={cpus} RealMemory=300
NodeName=two NodeAddr=127.0.0.1 Port=6821 CPUs={cpus} RealMemory=300
PartitionName=all Nodes=ALL Default=YES
"""

HEAD = """
ip link set lo up
ip address add 192.0.2.1/32 dev lo  # glibc looks up no IPv4 address on a machine without one
hostname head
mount -t overlay -o lowerdir={folder}/usr:{packages}/usr:/usr overlay /usr
mount -t overlay -o lowerdir={folder}/etc:/etc overlay /etc
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge /run/state
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/memory
mount -t cgroup -o memory cgroup /sys/fs/cgroup/memory
mungekey --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
exec slurmctld-wlm -D
"""

NODE = """
hostname {name}
mount --bind {disk} /var/tmp
mount --bind -o ro {store} {store}
mkdir /var/tmp/spool
slurmd-wlm -D -N {name} & wait
"""


def only_child(process):
    children = Path(f"/proc/{process}/task/{process}/children")
    return int(wait_until(children.read_text))


class Cluster:
    """`store` is read-only on the nodes, and `disks` has each one's /var/tmp."""

    def __init__(self, user, store):
        self.user, self.store = user, store
        self.folder = user.base / "cluster"
        self.disks = {name: self.folder / name for name in NODES}
        self.started = {}

    def launch(self, name, way_in, script):
        with open(self.folder / f"{name}.log", "w") as log:
            self.started[name] = subprocess.Popen(
                [*way_in, "unshare", "--mount", "--uts", "--ipc", "--pid", "--kill-child",
                 "--mount-proc", "sh", "-ec", script], stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, env={"PATH": "/usr/sbin:/usr/bin"})

    def configure(self):
        (self.folder / "usr/sbin").mkdir(parents=True)
        (self.folder / "usr/sbin/slurmstepd").symlink_to("slurmstepd-wlm")
        etc = self.folder / "etc"
        (etc / "slurm").mkdir(parents=True)
        (etc / "slurm/slurm.conf").write_text(CONFIGURATION.format(cpus=os.cpu_count()))
        (etc / "slurm/cgroup.conf").write_text("CgroupPlugin=cgroup/v1\nConstrainRAMSpace=yes\n")
        uid, gid = self.user.uid, self.user.gid
        (etc / "passwd").write_text(f"root:x:0:0::/:/bin/sh\ntester:x:{uid}:{gid}::/:/bin/sh\n")
        (etc / "group").write_text(f"root:x:0:\ntester:x:{gid}:\n")
        (etc / "hosts").write_text(f"127.0.0.1 localhost head {' '.join(NODES)}\n")

    def start(self, into_cgroups):
        self.configure()
        self.launch("head", [*into_cgroups, "unshare", "--net", "--cgroup"],
                    HEAD.format(packages=PACKAGES, folder=shlex.quote(str(self.folder))))
        self.head = only_child(self.started["head"].pid)
        wait_until(lambda: "slurmctld" in Path(f"/proc/{self.head}/comm").read_text())
        for name, disk in self.disks.items():
            disk.mkdir()
            disk.chmod(0o1777)
            self.launch(name, [*into_cgroups, *self.enter("--cgroup")],
                        NODE.format(name=name, disk=disk, store=self.store))
        wait_until(self.is_idle, seconds=60)

    def is_idle(self):
        time.sleep(0.2)
        assert "fatal:" not in self.logs()
        return self.call("sinfo", "-ho", "%t %D") == "idle 2"

    def enter(self, *more):
        return ["nsenter", "--target", str(self.head), "--net", "--mount", "--uts", *more]

    def call(self, *command):
        """Runs one of Slurm's commands as the user, in the project, and gives what it printed."""
        user = self.user
        return subprocess.run(
            [*self.enter(f"--setuid={user.uid}", f"--setgid={user.gid}", f"--wdns={user.project}"),
             *map(str, command)], env={**user.env, "TMPDIR": "/var/tmp"}, text=True, check=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=120).stdout.strip()

    def processes(self, name):
        """The command lines on a node."""
        proc = Path(f"/proc/{only_child(self.started[name].pid)}/root/proc")
        found = []
        for entry in proc.glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                found.append(entry.read_text().replace("\0", " "))
        return found

    def kill(self, name):
        process = self.started.pop(name)
        if process.poll() is None:
            os.kill(only_child(process.pid), signal.SIGKILL)
        process.wait(60)

    def logs(self):
        return "\n".join(f"{log}:\n{log.read_text()[-2000:]}" for log in self.folder.glob("*.log"))


@contextlib.contextmanager
def cluster(user, store):
    if os.getuid() != 0:
        pytest.skip("Slurm's daemons need root, and the tests were not started as root")
    if not PACKAGES.exists():
        pytest.skip("Slurm is not there; scripts/unpack-packages fetches it")
    with private_cgroups() as (into_cgroups, _):
        slurm = Cluster(user, store)
        try:
            slurm.start(into_cgroups)
            yield slurm
        finally:
            print(slurm.logs())
            for name in reversed([*slurm.started]):
                slurm.kill(name)
