"""Starting in an image of ten layers, and unpacking one, beside the container tools."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from core import Bench, Command

# The first layer has /bin/true with its libraries, and the others have the host's headers.
LAYERS = 10


def call(*command: object) -> None:
    subprocess.run([*map(str, command)], check=True, stdin=subprocess.DEVNULL,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def make_layout(layout: Path, name: str, files: list[Path]) -> str:
    """Gives LAYOUT:NAME, as umoci takes it."""
    needed = subprocess.check_output(["ldd", "/bin/true"], text=True).split()
    program = ["/bin/true", *(word for word in needed if word.startswith("/"))]
    image, tar = f"{layout}:{name}", layout.with_name("layer.tar")
    call("umoci", "new", "--image", image)
    size = len(files) // (LAYERS - 1) + 1
    names = [str(path) for path in files]
    for paths in [program, *(names[n * size:(n + 1) * size] for n in range(LAYERS - 1))]:
        subprocess.run(["tar", "-chf", tar, "--transform=s,^/,,", "-PT-"], check=True, text=True,
                       input="\n".join(paths))
        call("umoci", "raw", "add-layer", "--image", image, tar)
    return image


def seconds(*command: object) -> float:
    os.sync()
    began = time.perf_counter()
    call(*command)
    return time.perf_counter() - began


def measure_unpacking(bench: Bench, image: str) -> Path:
    """Leaves the image in the store, and gives umoci's bundle of it."""
    ours, theirs = [], []
    for turn in range(3):
        bundle = bench.home / f"bundle-{turn}"
        subprocess.run([bench.hutch, "image", "remove", "large"], stderr=subprocess.DEVNULL)
        ours.append(seconds(bench.hutch, "image", "pull", f"oci:{image}", "large"))
        theirs.append(seconds("umoci", "unpack", "--rootless", "--image", image, bundle))
    bench.report("hutch image pull", statistics.median(ours), "s")
    bench.report("umoci unpack", statistics.median(theirs), "s")
    bench.report("unpacking against umoci", statistics.median(ours) / statistics.median(theirs),
                 at_most=1)
    return bundle


def measure_engines(bench: Bench, bundle: Path, peer: float) -> None:
    """Both get the root that umoci unpacked, so neither has layers to mount."""
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(terminal=False, args=["/bin/true"])
    config["linux"]["namespaces"].append({"type": "network"})
    config["mounts"] = [mount for mount in config["mounts"] if "/sys" not in mount["destination"]]
    (bundle / "config.json").write_text(json.dumps(config))
    short = tempfile.mkdtemp()  # podman takes no more than 50 characters for this path
    commands: dict[str, Command] = {
        "runc": ["--root", bundle / "state", "run", "--bundle", bundle, "bench"],
        "podman": ["--root", bundle / "podman", "--runroot", short, "--tmpdir",
                   bundle / "tmp", "--cgroup-manager=cgroupfs", "--events-backend=none", "run",
                   "--rm", "--network=none", "--rootfs", bundle / "rootfs", "/bin/true"]}
    os.environ["XDG_RUNTIME_DIR"] = str(bundle)
    for name, words in commands.items():
        command = [shutil.which(name) or name, *words]
        try:
            call(*command)
            times = bench.take_turns({f"{name}, rootless": command}, rounds=10)
            bench.report(f"{name} against bubblewrap", times[f"{name}, rootless"].median / peer)
        except (OSError, subprocess.CalledProcessError):
            print(f"  {name} is missing, or does not run for this user")
    # podman leaves a process that keeps its user namespace.
    for pause in bundle.glob("*/**/pause.pid"):
        os.kill(int(pause.read_text()), signal.SIGKILL)
    shutil.rmtree(short)


def measure(bench: Bench) -> None:
    unpacker = Path(bench.hutch).with_name("hutch-unpack")
    if not (shutil.which("umoci") and shutil.which("skopeo") and unpacker.exists()):
        print("  this needs umoci, skopeo and hutch-unpack")
        return
    layout = bench.home / "layout"
    call("umoci", "init", "--layout", layout)
    headers = sorted(path for path in Path("/usr/include").rglob("*") if path.is_file())[:2000]
    call(bench.hutch, "image", "pull", f"oci:{make_layout(layout, 'small', headers[:90])}", "small")
    bundle = measure_unpacking(bench, make_layout(layout, "large", headers))

    cases = {"90 files": "small", f"{len(headers)} files": "large"}
    times = bench.take_turns({
        "bubblewrap, on the host's root": [*bench.bwrap_recipe(), "/bin/true"],
        "hutch run, with no image": [bench.hutch, "run", "/bin/true"],
        **{f"hutch run, {case}": [bench.hutch, "run", "--image", name, "/bin/true"]
           for case, name in cases.items()}}, seconds=5)
    peer = times["bubblewrap, on the host's root"].median
    for case in cases:
        bench.report(f"{LAYERS} layers and {case}, against bubblewrap",
                     times[f"hutch run, {case}"].median / peer, at_most=0.8)
    measure_engines(bench, bundle, peer)
