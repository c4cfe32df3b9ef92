"""A layer is hostile, and so is all else that an image says. Each target here is a decoy."""

import shutil
import tarfile
from pathlib import Path

import pytest

from images import (EMPTY, Layout, busybox, digest, entry, folder, hard_link, layer, pull, source,
                    store, stored, symlink)

LONGEST = ("n" * 199 + "/") * 20 + "n" * 94  # 4,095 bytes with its first slash


@pytest.fixture
def decoy(anyone):
    """A file outside, alone in a folder that the user can write to. Neither may change."""
    path = anyone.write(anyone.home / "decoy/file", "decoy")
    yield path
    assert [*path.parent.iterdir()] == [path]
    assert (path.read_text(), path.stat().st_nlink, path.stat().st_mode) == ("decoy", 1, 0o100644)


def refusal(user, *tars, options=(), **more):
    done = user.hutch("image", "pull", "-q", *options, source(user, *tars, **more), "t")
    assert done.returncode == 125 and stored(user) == EMPTY
    return done.stderr


def test_a_name_cannot_leave_the_layer(anyone, decoy):
    climb = "../" * 20 + str(decoy)[1:]
    assert "'..'" in refusal(anyone, layer(entry(climb, "changed")))
    assert "'..'" in refusal(anyone, layer(hard_link("x", climb)))
    assert "hard link" in refusal(anyone, layer(hard_link("x", decoy)))
    assert "symlink" in refusal(anyone, layer(symlink("x", decoy.parent), entry("x/file", "new")))
    assert "hard link" in refusal(anyone, layer(symlink("x", decoy.parent)),
                                  layer(hard_link("y", "x/file")))


def test_a_lower_layers_link_is_not_followed(anyone, decoy):
    lower = layer(*busybox(), *(symlink(name, decoy.parent) for name in "abc"), symlink("d", decoy))
    upper = layer(entry("a/file", "new"), entry("b/.wh.file"), entry("c/.wh..wh..opq"),
                  entry("d", "new", 0o755))
    anyone.hutch("image", "pull", source(anyone, lower, upper), "t", check=True)
    assert anyone.run("--image", "t", "cat", "/a/file", "/d").stdout == "newnew"


@pytest.mark.parametrize("name", [".wh.", ".wh..", ".wh..."])
def test_a_whiteout_names_an_entry_of_its_folder(user, name):
    assert "names no entry" in refusal(user, layer(entry(f"a/b/{name}")))


def test_the_unpacker_is_confined(anyone, decoy):
    """In the place of hutch-unpack is a script that does what a subverted one might."""
    hutch = anyone.write(anyone.base / "bin/hutch", Path(anyone.binary).read_bytes(), 0o755)
    assert "libarchive-dev" in anyone.outside(hutch, "image", "pull", decoy).stderr
    anyone.write(hutch.with_name("hutch-unpack"), f"""#!/bin/sh
        exec >&2; touch own && echo own; echo changed >> $2; echo changed >> {decoy}
        touch {store(anyone)}/names/planted; exit 1""", 0o755)
    assert ": own" in anyone.outside(hutch, "image", "pull", decoy).stderr
    assert stored(anyone) == EMPTY and decoy.read_text() == "decoy"


def test_no_device_and_no_privileged_file_is_stored(anyone):
    pull(anyone, "t", entry("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=3),
         entry("su", mode=0o6777), folder("open", 0o777))
    top = store(anyone) / "names/t/root"
    assert not (top / "null").exists()
    assert [(top / name).stat().st_mode & 0o7777 for name in ("su", "open")] == [0o755, 0o755]


def test_a_layer_must_have_its_digest(user):
    promised, given = layer(entry("a", "promised")), layer(entry("a", "another"))
    assert f"promises {digest(promised)}" in refusal(user, given, diff_ids=[digest(promised)])
    assert "no SHA-256" in refusal(user, given, diff_ids=["sha256:../../../x"])

    layout = Layout(user)
    origin = layout.source(layout.manifest(promised, how=None))
    (layout.path / "blobs" / digest(promised).replace(":", "/")).write_bytes(given)
    assert "Digest did not match" in user.hutch("image", "pull", origin).stderr
    assert stored(user) == EMPTY


def test_a_bomb_is_refused_before_it_is_written(user):
    """The header promises 10G, and the file ends there."""
    header = entry("zeros", size=10 << 30)[0].tobuf()
    assert "the most for its packed size" in refusal(user, header)


@pytest.mark.parametrize("excess", [0, 1])
def test_the_default_bound_on_what_is_unpacked(user, excess):
    """The one entry is a hole, so the tar has its least size."""
    packed = 10240
    size = (256 << 20) + 100 * packed - 4096 + excess
    user.shell(f"truncate -s {size} hole; tar --sparse -cf root.tar hole")
    assert (user.project / "root.tar").stat().st_size == packed
    done = user.hutch("image", "pull", "./root.tar", "t")
    assert done.returncode == 125 * excess, done.stderr
    assert ("the most for its packed size" in done.stderr) == bool(excess)
    assert {path.stat().st_size for path in store(user).rglob("hole")} == (
        set() if excess else {size})


@pytest.mark.parametrize("tars", [
    lambda: [layer(entry("zeros", bytes(2 << 20)))],
    lambda: [layer(entry(name, bytes(600 << 10))) for name in "ab"],
    lambda: [layer(*(entry(str(n)) for n in range(300)))],
    lambda: [layer(*(entry(f"{n}/{'d/' * 100}f") for n in range(3)))],
    lambda: [layer(entry("a")) + bytes(2 << 20)],
], ids=["size", "layers", "entries", "folders", "padding"])
def test_the_bound_on_what_is_unpacked(user, tars):
    assert "more than 1M" in refusal(user, *tars(), options=["--disk", "1M"]).replace(".0M", "M")
    user.hutch("image", "pull", "--disk", "3M", source(user, *tars()), check=True)


def test_the_other_bounds(user):
    assert "200 folders deep" in refusal(user, layer(entry("d/" * 200 + "f")))
    assert "more than 4095 bytes" in refusal(user, layer(entry(LONGEST + "n")))
    assert "the most is 256" in refusal(user, layer(), diff_ids=[digest(layer())] * 257)
    assert "the most is 1000" in refusal(user, layer(), Env=["A=1"] * 1001)
    assert "runcated" in refusal(user, layer(entry("a", "x" * 9000))[:5000])
    assert "cannot pull" in refusal(user, layer(), Labels={"a": "x" * (4 << 20)})
    assert "up to 255" in user.hutch("image", "pull", source(user, layer()), "n" * 256).stderr


@pytest.mark.slow
def test_an_image_at_every_bound_runs(user):
    top = layer(entry("d/" * 199 + "f", "deep "), entry(LONGEST, "long "))
    origin = source(user, layer(*busybox()), *[layer()] * 254, top,
                    Env=[f"V{n}={n}" for n in range(1000)], Labels={"a": "x" * (4050 << 10)})
    name = "n" * 255
    user.hutch("image", "pull", origin, name, check=True)
    done = user.run("--image", name, "-c", f"cat /{'d/' * 199}f /{LONGEST}; echo $V999")
    assert done.stdout == "deep long 999\n"
    assert "256 layers" in user.hutch("image", "build", "b", "--from", name, "-c", "true").stderr


def test_links_in_an_image_lead_to_none_of_the_hosts_files(anyone, decoy):
    top = anyone.project.parts[1]
    pull(anyone, "t", *(symlink(name, decoy) for name in ("etc/passwd", "etc/group", "etc/hosts")),
         *(symlink(name, decoy.parent) for name in ("work", "data", "dev", "proc", "run", top)))
    anyone.write("mine", "mine")
    for place in [], ["--workspace", ".:/work", "--ro", "mine:/data/file"]:
        done = anyone.run("--image", "t", *place, "-c", "cat mine /etc/passwd /etc/group /etc/hosts"
                          f" /dev/null /proc/self/comm && ! grep -s decoy {decoy}", check=True)
        assert done.stdout.startswith("mine") and "decoy" not in done.stdout
    assert "has no folder" in anyone.run("--image", "t", "--workspace", ":/work", "true").stderr


def test_an_image_cannot_supply_the_covers(anyone, decoy):
    pull(anyone, "t", folder(".hutch/pile"), entry(".hutch/file", "planted"),
         entry(".hutch/folder/planted"), symlink(".hutch/covers", decoy.parent))
    anyone.write(".env", "A=1"), anyone.write("private/notes")
    done = anyone.run("--image", "t", "--hide", "private", "-c", "cat .env; ls private", check=True)
    assert done.stdout == ""


def test_an_image_chooses_no_variable_or_path_of_the_hosts(anyone, decoy):
    pull(anyone, "t", entry("src/.git", f"gitdir: {anyone.project}/.git\n"),
         entry("src/.hutch.conf", f"ro = {decoy}\n"), User="0", Volumes={str(decoy.parent): {}},
         Env=["TOKEN", "T*", "HUTCH=", "COPY=$TOKEN", f"PATH={decoy.parent}:/bin",
              f"SSL_CERT_FILE={decoy}"])
    anyone.git("init", "-q")
    done = anyone.run("--image", "t", "--workspace", ":/src", "-c",
                      f"env; id -u; cat {decoy} {anyone.project}/.git/HEAD; true",
                      env={"TOKEN": "made-up"}, check=True)
    assert "COPY=$TOKEN\n" in done.stdout and "HUTCH=1\n" in done.stdout
    assert "made-up" not in done.stdout and "\n0\n" not in done.stdout
    assert done.stderr.count("No such file") == 2


def test_no_run_changes_an_image(anyone):
    anyone.env["HUTCH_IMAGE_STORE"] = str(anyone.base / "store")
    pull(anyone, "t", entry("src/a", "old"))
    file = (anyone.base / "store/names/t/root/src/a").resolve()
    for words in (["--image", "t"], ["--image", "t", "--user", "0"],
                  ["--image", "t", "--workspace", ":/src"]):
        anyone.run(*words, "-c", "echo new > /src/a; chmod 777 /src/a", check=True)
    for words in ["--rw", anyone.base], ["--workspace", file.parent]:
        assert "Read-only" in anyone.run(*words, "-c", f"echo new > {file}").stderr
    assert (file.read_text(), file.stat().st_mode) == ("old", 0o100644)


def test_the_pretended_root_has_no_capability(anyone):
    pull(anyone, "t")
    anyone.write(".env", "A=1")
    done = anyone.run("--image", "t", "--user", "0", "-c", """
        id -u; grep Cap /proc/self/status | grep -vc 0000000000000000
        chown 5:5 /etc/passwd && stat -c %u:%g /etc/passwd
        mknod null c 1 3 && mknod fifo p && ls
        busybox umount .env || busybox chroot / true || ls /.hutch || cat .env
        cd /proc/sys; for setting in kernel/pid_max kernel/shmmni net/ipv4/ip_forward; do
            true >> $setting && echo $setting
        done""")
    assert done.stdout.split() == ["0", "0", "0:0", "fifo"], done.stderr
    assert "not permitted" in anyone.run("--image", "t", "chown", "5:5", "/etc/passwd").stderr


def test_the_pretended_root_builds_no_sandbox(user):
    done = user.run("--image", pull(user, "t"), "--user", "0", "--nesting", "yes", "true")
    assert "cannot go with --nesting" in done.stderr


def test_an_image_is_read_only_where_scratch_cannot_be_run(anyone):
    script = ["--image", pull(anyone, "t"), "-c", "cp /bin/busybox /true && /true"]
    anyone.run(*script, check=True)
    assert "Read-only" in anyone.run("-p", "strict", *script).stderr


def test_a_planted_link_is_no_image(user):
    user.shell("mkdir ../private; ln -s ../private root")
    shutil.copy(user.write("../private/root.tar", layer(*busybox())), user.base)
    user.hutch("image", "pull", user.base / "root.tar", check=True)
    for words in ["run", "--image", "./root", "true"], ["image", "pull", "./root"]:
        assert "symbolic link" in user.hutch(*words).stderr


def test_the_workspace_supplies_no_skopeo(user):
    origin = source(user, layer(entry("a")))
    for place, runs in (user.project / ".venv/bin", False), (user.base / "bin", True):
        user.write(place / "skopeo", f"#!/bin/sh\ntouch {user.base}/ran; exit 1", 0o755)
        done = user.hutch("image", "pull", origin, env={"PATH": f"{place}:{user.env['PATH']}"})
        assert ((user.base / "ran").exists(), done.returncode != 0) == (runs, runs)
