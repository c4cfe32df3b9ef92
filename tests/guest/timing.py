"""Times runs in the guest for the benchmark: python3 -m guest.timing TURNS HUTCH...

Prints a JSON list with an object for each HUTCH, which gives the milliseconds of each case.
"""

import json
import sys
import tempfile
from pathlib import Path

from .callers import desktop, login
from .machine import Machine

CGROUP, WATCH = "run --limits-by cgroup /bin/true", "run --limits-by watch /bin/true"


def take_turns(caller, rounds, commands):
    """The milliseconds of each command's runs."""
    output = caller.shell(f"/usr/bin/turns {rounds} {' :: '.join(commands)}").stdout
    rows = [[int(word) / 1e6 for word in line.split()] for line in output.splitlines()]
    return [list(column) for column in zip(*rows)]


def measure(machine, programs):
    times = [{} for _ in programs]
    both = [f"{program} {words}" for program in programs for words in (CGROUP, WATCH)]
    take_turns(desktop(machine), 3, both)
    for caller, rounds, names in (
            (desktop(machine), 150, ["desktop, a leaf", "desktop, no cgroup"]),
            (login(machine), 40, ["login, a scope and a leaf", "login, no cgroup"])):
        for index, samples in enumerate(take_turns(caller, rounds, both)):
            times[index // 2][names[index % 2]] = samples

    # Each call of take_turns is a new login.
    for _ in range(5):
        for index, command in enumerate(both):
            name = ["first run of a login", "first run of a login, no cgroup"][index % 2]
            times[index // 2].setdefault(name, []).extend(*take_turns(login(machine), 1, [command]))
    return times


def main():
    turns, *builds = sys.argv[1:]
    programs = [f"/usr/bin/hutch-{number}" for number in range(len(builds))]
    with tempfile.TemporaryDirectory() as folder, Machine(Path(folder)) as machine:
        for source, destination in zip([turns, *builds], ["/usr/bin/turns", *programs]):
            machine.install(source, destination)
        machine.sh("systemctl start user@1000.service")
        login(machine).shell("git init -q")
        print(json.dumps(measure(machine, programs)))


if __name__ == "__main__":
    main()
