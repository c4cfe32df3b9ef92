"""Start to exit of /bin/true, in a git repository, with every default wall on."""

import json
import shutil
import subprocess
from pathlib import Path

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


def hutch_and_bubblewrap(bench: Bench, case: str = "") -> dict[str, Command]:
    return {f"hutch run{case}": [bench.hutch, "run", "/bin/true"],
            f"bubblewrap{case}": [*bench.bwrap_recipe(), "/bin/true"]}


def show_mechanisms(bench: Bench) -> None:
    result = subprocess.check_output([bench.hutch, "run", "--json", "/bin/true"],
                                     stdin=subprocess.DEVNULL)
    print("  limits by", json.dumps(json.loads(result)["limits_by"]))


def measure(bench: Bench) -> None:
    show_mechanisms(bench)
    commands: dict[str, Command] = {
        "no sandbox": ["/bin/true"], **hutch_and_bubblewrap(bench),
        "hutch-bwrap": [*bench.bwrap_recipe(bench.hutch_bwrap), "/bin/true"]}
    if bench.minijail:
        commands["minijail"] = [*bench.minijail_recipe(bench.minijail), "/bin/true"]
    times = bench.results.start_up = bench.take_turns(commands, rounds=1000)
    ours, peer = times["hutch run"], times["bubblewrap"].median
    bench.report("hutch run against bubblewrap (the goal is 0.5)", ours.median / peer, at_most=0.6)
    bench.report("its p99 against bubblewrap's median", ours.p99 / peer, at_most=1)
    if bench.minijail:
        bench.report("hutch run against minijail", ours.median / times["minijail"].median,
                     at_most=1)
    if runc := shutil.which("runc"):
        times.update(bench.take_turns({"runc, rootless": runc_command(bench, runc)}, rounds=100))
    if (srt := Path(bench.hutch).with_name("srt")).exists():
        bench.take_turns({"sandbox-runtime": [srt, "/bin/true"]}, rounds=20)

    ours, theirs = bench.take_turns(hutch_and_bubblewrap(bench, ", with toolchains"),
                                    env=bench.developer()).values()
    bench.report("with toolchains, against bubblewrap", ours.median / theirs.median, at_most=0.65)

    rates = bench.runs_per_second(hutch_and_bubblewrap(bench), seconds=15)
    for name, rate in rates.items():
        bench.report(f"{name}, four at a time", rate, "runs/s")
    bench.report("runs a second against bubblewrap's", rates["hutch run"] / rates["bubblewrap"],
                 at_least=1.4)


def measure_as_root(bench: Bench) -> None:
    show_mechanisms(bench)
    ours, theirs = bench.take_turns(hutch_and_bubblewrap(bench, ", as root")).values()
    bench.report("as root, against bubblewrap", ours.median / theirs.median, at_most=0.75)
