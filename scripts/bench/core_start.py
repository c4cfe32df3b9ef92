"""Start to exit of /bin/true, in a git repository, with every default wall on."""

import json
import shutil
import subprocess
import time

from core import Bench, Command


def runc_command(bench: Bench, runc: str) -> Command:
    """A rootless container on the host's /usr: the least that any container engine pays."""
    bundle = bench.home / "bundle"
    (bundle / "rootfs").mkdir(parents=True)
    for link in "bin", "lib", "lib64":
        (bundle / "rootfs" / link).symlink_to(f"usr/{link}")
    subprocess.run([runc, "spec", "--rootless"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(terminal=False, args=["/bin/true"])
    config["linux"]["namespaces"].append({"type": "network"})
    config["mounts"] = [mount for mount in config["mounts"] if "/sys" not in mount["destination"]]
    config["mounts"].append({"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]})
    (bundle / "config.json").write_text(json.dumps(config))
    return [runc, "--root", bundle / "state", "run", "--bundle", bundle, "bench"]


def runs_per_second(bench: Bench, commands: list[Command], at_once: int) -> list[float]:
    """The commands take turns here too, in short bursts."""
    bursts, rounds = 6, 100
    seconds = [0.0] * len(commands)
    for _ in range(bursts):
        for index, command in enumerate(commands):
            began = time.perf_counter()
            workers = [subprocess.Popen([bench.turns, str(rounds), *map(str, command)],
                                        stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
                       for _ in range(at_once)]
            if any([worker.wait() for worker in workers]):
                raise RuntimeError(f"{command[0]} failed under load")
            seconds[index] += time.perf_counter() - began
    return [bursts * rounds * at_once / total for total in seconds]


def measure(bench: Bench) -> None:
    hutch, bwrap = [bench.hutch, "run", "/bin/true"], [*bench.bwrap_recipe(), "/bin/true"]
    result = json.loads(subprocess.check_output([bench.hutch, "run", "--json", "/bin/true"],
                                                stdin=subprocess.DEVNULL))
    print("  limits by", json.dumps(result["limits_by"]))

    commands: dict[str, Command] = {
        "no sandbox": ["/bin/true"], "hutch run": hutch, "bubblewrap": bwrap,
        "hutch-bwrap": [*bench.bwrap_recipe(bench.hutch_bwrap), "/bin/true"]}
    times = bench.start_up = bench.take_turns(commands, rounds=1000)
    peer = times["bubblewrap"].median
    bench.report("hutch run against bubblewrap", times["hutch run"].median / peer, at_most=0.6)
    bench.report("its p99 against bubblewrap's median", times["hutch run"].p99 / peer, at_most=1)

    runc = shutil.which("runc")
    if runc:
        times.update(bench.take_turns({"runc, rootless": runc_command(bench, runc)}, rounds=100))

    ours, theirs = runs_per_second(bench, [hutch, bwrap], at_once=4)
    bench.report("hutch run, four at a time", ours, "runs/s")
    bench.report("bubblewrap, four at a time", theirs, "runs/s")
    bench.report("runs a second against bubblewrap's", ours / theirs, at_least=1.6)
