"""--device and --gpu. /dev/zero stands in for each node, on a host that hutch-bwrap makes up."""

import pytest

NVIDIA = ["nvidia0", "nvidia1", "nvidiactl", "nvidia-uvm", "nvidia-caps/nvidia-cap1"]
AMD = ["kfd", "dri/renderD128", "dri/card0"]
WORKING = """cd /dev; for node in {}; do
    test -c $node && head -c1 $node >/dev/null && echo > $node && echo $node; done"""


def run_on(user, nodes, *words, **more):
    opt = user.write(user.base / "opt/rocm-6.0/lib/libhsa.so", "library").parents[2]
    if not (opt / "rocm").exists():
        (opt / "rocm").symlink_to("rocm-6.0")
    binds = [word for node in nodes for word in ("--dev-bind", "/dev/zero", f"/dev/{node}")]
    return user.outside(user.bwrap_binary, "--bind", "/", "/", "--dev", "/dev", *binds,
                        "--ro-bind", opt, "/opt", user.binary, "run", *words, **more)


@pytest.mark.parametrize("nodes", [NVIDIA, AMD, ["dxg", "sda"]])
def test_gpu_shows_the_nodes_for_computing_and_no_other(anyone, nodes):
    script = WORKING.format(" ".join(nodes))
    assert run_on(anyone, nodes, "--gpu", "-c", script).stdout.split() == nodes[:-1]
    assert run_on(anyone, nodes, "-c", script).stdout == ""


def test_gpu_shows_the_drivers_files_and_keeps_the_choice_of_gpu(user):
    script = "cat /opt/rocm/lib/libhsa.so; echo $ROCR_VISIBLE_DEVICES; cat /sys/dev/char/1:5/dev"
    done = run_on(user, AMD, "--gpu", "-c", script, env={"ROCR_VISIBLE_DEVICES": "3"})
    assert (done.stdout, done.stderr) == ("library3\n1:5\n", "")


def test_gpu_says_what_the_host_lacks(user):
    done = run_on(user, ["nvidiactl"], "--gpu", "true")
    assert done.returncode == 125 and "no GPU" in done.stderr
    assert "nvidia-modprobe" in run_on(user, ["nvidia0", "nvidiactl"], "--gpu", "true").stderr


def test_device_shows_a_node_or_a_folder_of_them(anyone):
    script = WORKING.format("kvm snd/a snd/b other ttyS0 ttyUSB0")
    done = run_on(anyone, ["kvm", "snd/a", "snd/b", "other", "ttyUSB0"], "--device", "/dev/kvm",
                  "--device", "/dev/snd", "--device", "/dev/ttyUSB0:/dev/ttyS0", "-c", script)
    assert done.stdout.split() == ["kvm", "snd/a", "snd/b", "ttyS0"]


@pytest.mark.parametrize("path, complaint", [
    ("/dev", "name each"), ("/dev/shm", "name each"), ("/etc/passwd", "not a device"),
    ("/dev/absent", "No such file")])
def test_device_takes_nothing_else(user, path, complaint):
    done = user.run("--device", path, "true")
    assert done.returncode == 125 and complaint in done.stderr
