"""The places in the guest from which someone might start hutch."""

import json
import shlex

CGROUPS = "/sys/fs/cgroup"


class Caller:
    """Each script runs in a new unit with these `properties`, through the words of `wrapper`."""

    def __init__(self, machine, user, properties=(), wrapper=()):
        self.machine, self.user = machine, user
        self.properties, self.wrapper = list(properties), list(wrapper)

    def through(self, *words):
        return Caller(self.machine, self.user, self.properties, [*self.wrapper, *words])

    def shell(self, script, check=True):
        home = "/root" if self.user == "root" else f"/home/{self.user}"
        properties = [f"User={self.user}", f"WorkingDirectory={home}/work", *self.properties]
        # The script travels in a file, because systemd would expand each $ in an argument.
        done = self.machine.run(
            *["sh", "-c", 'cat >/run/script && exec "$@"', "sh"],
            *["systemd-run", "--quiet", "--wait", "--pipe", "--collect"],
            *[f"--property={each}" for each in properties],
            *[*self.wrapper, "bash", "-e", "/run/script"],
            stdin=script.encode(),
        )
        assert not check or done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done

    def hutch(self, *words):
        return self.shell(shlex.join(["hutch", *words]), check=False)

    def json(self, command, *words):
        done = self.hutch(command, "--json", *words)
        assert done.stdout, done.stderr
        return json.loads(done.stdout), done.returncode

    def result(self, *words):
        result, code = self.json("run", *words)
        assert result["exit_code"] == code
        return result

    def python(self, code, *options):
        return self.result(*options, "python3", "-S", "-c", code)


def login(machine, user="alice"):
    """As sshd does it: PAM has logind put the process in a session scope that root owns."""
    return Caller(machine, user, ["PAMName=login"])


def desktop(machine, *properties, user="alice"):
    """As a terminal emulator does it: a scope of the user's manager, which is not delegated."""
    options = [f"--property={each}" for each in properties]
    return login(machine, user).through("systemd-run", "--user", "--scope", "--quiet", *options)


def container(machine):
    """As in a privileged container: the root of a cgroup namespace, with processes in it."""
    mount = f"umount {CGROUPS} && mount -t cgroup2 none {CGROUPS} && exec bash -e /run/script"
    return Caller(machine, "root", ["Delegate=yes"], ["unshare", "-Cm", "sh", "-c", mount])


def without_systemd(machine):
    """As where nothing manages cgroups: every process lies in the real root."""
    move = f"echo 0 >{CGROUPS}/cgroup.procs && exec bash -e /run/script"
    return Caller(machine, "root", [], ["sh", "-c", move])


CALLERS = {
    "login": login,
    "desktop": desktop,
    "hutch-scope": lambda machine: login(machine).through("hutch", "scope", "--"),
    "root": lambda machine: login(machine, "root"),
    "delegated-service": lambda machine: Caller(machine, "nomanager", ["Delegate=yes"]),
    "container": container,
    "root-cgroup": without_systemd,
    "no-cpu-delegation": lambda machine: login(machine, "nocpu"),
    "no-user-manager": lambda machine: login(machine, "nomanager"),
}


def leaves(machine):
    """Every cgroup in the guest that is the leaf of a run.

    systemd removes cgroups at any moment. A glob passes over those, where `find` would fail.
    """
    glob = f"shopt -s globstar nullglob; echo {CGROUPS}/**/hutch-run-*/"
    return machine.sh(f"bash -c '{glob}'").split()
