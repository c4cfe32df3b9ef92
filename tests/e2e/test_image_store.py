"""hutch image: each kind of source, what layers do to each other, and the store's soundness."""

import json
import os
import shutil
import subprocess
import tarfile
from glob import glob
from pathlib import Path

import pytest

import images
from harness import wait_until
from images import (EMPTY, Layout, busybox, entry, folder, hard_link, layer, pull, source, store,
                    stored, symlink)


def inside(user, image, script, *options):
    return user.run("--image", image, *options, "-c", script, check=True).stdout


def listed(user):
    return {image["name"]: image
            for image in json.loads(user.hutch("image", "list", "--json", check=True).stdout)}


def prune(user, *words):
    return json.loads(user.hutch("prune", "--json", *words, check=True).stdout)


@pytest.mark.parametrize("how", ["gzip", "zstd", None])
def test_an_oci_layout(anyone, how):
    origin = source(anyone, layer(*busybox()), layer(entry("mark", "two")), how=how)
    anyone.hutch("image", "pull", origin, check=True)
    assert inside(anyone, "layout", "cat /mark") == "two"
    assert len(listed(anyone)["layout"]["layers"]) == 2


@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive"])
def test_an_archive_of_an_image(user, kind):
    origin = source(user, layer(*busybox()), Env=["A=1"])
    user.outside("skopeo", "copy", origin, f"{kind}:saved.tar", check=True)
    assert f"pull {kind}:saved.tar" in user.hutch("image", "pull", "saved.tar").stderr
    user.hutch("image", "pull", f"{kind}:saved.tar", check=True)
    assert inside(user, "saved", "echo $A") == "1\n"


def test_a_tar_or_a_folder_of_a_root_needs_no_skopeo(user):
    tar = user.write("root ü,:.tar.gz",
                     images.compress(layer(*busybox(), entry(".env", "A")), "gzip"))
    user.shell(f"mkdir root; tar -C root -xf '{tar}'")
    for name, origin in ("tar", tar), ("folder", "./root"):
        user.hutch("image", "pull", origin, name, check=True, env={"PATH": "/nowhere"})
    for image in "tar", "folder", "./root":
        assert inside(user, image, "cat /.env /etc/os-release; rm /.env") == "AID=tiny\n"
    assert (user.project / "root/.env").exists()
    assert "write ./root for the folder" in user.hutch("explain", "--image", "root").stderr
    said = user.hutch("image", "pull", "oci:root", env={"PATH": "/nowhere"}).stderr
    assert "install the package skopeo" in said


def test_a_list_of_architectures_gives_this_machines(user):
    layout = Layout(user)
    manifests = [layout.manifest(layer(*busybox(), entry("cpu", name)), architecture=name)
                 for name in ("s390x", images.ARCHITECTURE)]
    both = layout.blob({"schemaVersion": 2, "manifests": manifests}, "index.v1+json")
    user.hutch("image", "pull", layout.source(both), "both", check=True)
    assert inside(user, "both", "cat /cpu") == images.ARCHITECTURE
    assert "linux/s390x" in user.hutch("image", "pull", layout.source(manifests[0])).stderr


def test_a_registry_with_a_login_and_layers_that_are_fetched_once(user):
    base = layer(*busybox())
    with images.registry(user, password="made-up") as server:
        one, two = (server.push(source(user, base, layer(entry("n", name))), f"team/{name}",
                                "--dest-creds=tester:made-up", "--format=v2s2")
                    for name in ("one", "two"))
        refused = user.result("--image", one, "true")
        assert refused["exit_code"] == 125 and "unauthorized" in refused["message"]
        user.env["REGISTRY_AUTH_FILE"] = user.home / "auth.json"
        user.outside("skopeo", "login", "--tls-verify=false", "-u", "tester", "-p", "made-up",
                     server.address, check=True)

        done = user.run("--image", one, "cat", "/n", check=True)
        assert done.stdout == "one" and "Copying blob" in done.stderr
        before = server.blobs_served()
        assert user.result("--image", f"{two}:latest", "cat", "/n")["stdout"] == "two"
        assert server.blobs_served() - before == 2  # its configuration, and its own layer
    assert inside(user, two, "cat /n") == "two"
    assert stored(user) == {"names": 2, "trees": 2, "layers": 3, "tmp": 0}
    assert len({path.stat().st_ino for path in store(user).rglob("busybox")}) == 1


def test_what_layers_do_to_those_below(user):
    lower = layer(*busybox(), *(entry(f"t/{name}", "old") for name in (
        "gone", "gone-folder/a", "opaque/a", "opaque/b/c", "file-to-folder", "folder-to-file/a",
        "kept/a", "again", "target")), symlink("t/link-to-folder", "kept"))
    upper = layer(entry("t/.wh.gone"), entry("t/.wh.gone-folder"), entry("t/.wh.never-there"),
                  entry("t/opaque/new"), entry("t/opaque/.wh..wh..opq"), entry("t/kept/b"),
                  entry("t/again", "new"), entry("t/.wh.again"), entry("t/file-to-folder/a"),
                  entry("t/folder-to-file"), folder("t/link-to-folder"), entry("t/one", "1"),
                  hard_link("t/two", "./t/one"), hard_link("t/below", "t/target"),
                  hard_link("t/one", "t/one"))
    user.hutch("image", "pull", source(user, lower, upper), "t", check=True)
    assert inside(user, "t", "cd /t; find * | sort").split() == [
        "again", "below", "file-to-folder", "file-to-folder/a", "folder-to-file", "kept", "kept/a",
        "kept/b", "link-to-folder", "one", "opaque", "opaque/new", "target", "two"]
    assert inside(user, "t", "cd /t; cat again two below; [ one -ef two -a below -ef target ]"
                  ) == "new1old"


def test_modes_times_and_odd_names(anyone):
    names = ["ü\n'", os.fsdecode(b"\xff"), "n" * 255]
    pull(anyone, "t", folder("closed", 0), entry("closed/shadow", "secret", 0),
         folder("fixed", 0o555), entry("fixed/su", mode=0o6777, uid=7, gid=8, mtime=1234),
         entry("/absolute"), *(entry(f"odd/{name}") for name in names))
    assert inside(anyone, "t", "cat /closed/shadow /absolute; touch /fixed/new") == "secret"
    assert inside(anyone, "t", "stat -c '%a %Y' /fixed/su") == "755 1234\n"
    anyone.run("--image", "t", "cat", *(f"/odd/{name}" for name in names), check=True)
    anyone.hutch("image", "remove", "t", check=True)
    assert stored(anyone) == EMPTY


def test_127_layers(user):
    tars = [layer(entry(f"n/{number}"), entry("last", str(number))) for number in range(126)]
    user.hutch("image", "pull", source(user, layer(*busybox()), *tars), "tall", check=True)
    assert inside(user, "tall", "set /n/*; echo $# $(cat /last)") == "126 125\n"


def test_a_build_keeps_changes_and_nothing_of_hutchs(anyone):
    pull(anyone, "base", entry("old/a"), entry("gone"), Env=["A=1"], Cmd=["cat", "/list"])
    anyone.write("list", "wanted")
    anyone.hutch("image", "build", "new", "--from", "base", "-e", "TOKEN=made-up", "-c",
                 "cp list /list; touch stray; rm -r /old /gone; mkdir /old; id -u > /old/b\n"
                 "chown 5:5 /list; chmod 4111 /old/b; chmod 0 /old; echo x >> /etc/passwd",
                 check=True)
    assert anyone.run("--image", "new").stdout == "wanted"
    assert inside(anyone, "new", "echo /old/* /gon* $A $TOKEN; cat /old/b") == "/old/b /gon* 1\n0\n"
    assert inside(anyone, "base", "echo /old/* /gon*") == "/old/a /gone\n"
    top = store(anyone) / "layers" / listed(anyone)["new"]["layers"][-1] / "files"
    assert sorted(str(path.relative_to(top)) for path in top.rglob("*")) == [
        "etc", "etc/passwd", "gone", "list", "old", "old/.wh..wh..opq", "old/b"]
    assert not (anyone.project / "stray").exists()
    anyone.hutch("image", "build", "new", "--from", "new", "-c", "rm /list", check=True,
                 cwd=anyone.home)
    assert anyone.run("--image", "new").returncode == 1


@pytest.mark.parametrize("words, code", [(["-c", "touch /x; exit 3"], 3),
                                         (["--timeout", "1s", "-c", "touch /x; sleep 60"], 124),
                                         (["-c", "touch /x /.wh..."], 125),
                                         (["-p", "strict", "-c", "true"], 125)])
def test_a_build_that_fails_leaves_nothing(user, words, code):
    pull(user, "base")
    before = sorted(store(user).rglob("*"))
    assert user.hutch("image", "build", "new", "--from", "base", *words).returncode == code
    assert sorted(store(user).rglob("*")) == before


def test_an_image_in_use_stays(user, live):
    pull(user, "t", entry("mark", "first"))
    live.start("box", "--image", "t")
    assert "in use by a sandbox" in user.hutch("image", "remove", "t").stderr
    pull(user, "t", entry("mark", "second"))
    assert prune(user)["images"]["removed_layers"] == 0
    assert live.exec("box", "cat", "/mark").stdout == "first"
    user.hutch("stop", "box", check=True)

    wait_until(lambda: prune(user, "--dry-run")["images"]["removed_layers"] == 1)
    assert stored(user)["layers"] == 3
    assert "1 unused removed" in user.hutch("prune").stdout
    assert stored(user) == {"names": 1, "trees": 1, "layers": 2, "tmp": 0}
    assert inside(user, "t", "cat /mark") == "second"


def test_pulls_at_once(user):
    origin = source(user, layer(*busybox()), layer(*(entry(f"n/{n}") for n in range(500))))
    hutches = [user.start(user.binary, *words, stdout=subprocess.DEVNULL) for name in "aabc"
               for words in (["image", "pull", "-q", origin, name], ["prune"])]
    assert [hutch.wait() for hutch in hutches] == [0] * 8
    assert stored(user) == {"names": 3, "trees": 1, "layers": 2, "tmp": 0}
    assert inside(user, "a", "set /n/*; echo $#") == "500\n"


@pytest.mark.parametrize("moment", ["tmp/*/oci", "tmp/*/*/files/n/1", "tmp/*/tree/root/n/1"])
def test_a_pull_that_is_killed(user, moment):
    origin = source(user, layer(*busybox(), *(entry(f"n/{n}") for n in range(3000))))
    hutch = user.start(user.binary, "image", "pull", "-q", origin, "t")
    while hutch.poll() is None and not glob(f"{store(user)}/{moment}"):
        pass
    hutch.kill()
    hutch.wait()
    if not listed(user):
        wait_until(lambda: user.hutch("prune") and stored(user) == EMPTY)
        user.hutch("image", "pull", origin, "t", check=True)
    assert inside(user, "t", "set /n/*; echo $#") == "3000\n"


@pytest.mark.parametrize("room", ["size=3m", "size=20m", "nr_inodes=1500"])
def test_a_pull_that_fills_the_disk(user, room):
    """The sizes stop skopeo and the unpacking, and the inodes stop the tree."""
    small = user.write(user.base / "small.tar", layer(entry("mark")))
    large = source(user, layer(entry("noise", os.urandom(4 << 20)), entry("zeros", bytes(30 << 20)),
                               *(folder(f"n/{n}") for n in range(1000))))
    user.write(user.base / "disk/.keep")
    script = f"""mount -t tmpfs -o {room} none $HUTCH_IMAGE_STORE
        exec unshare --map-user=1000 --map-group=1000 sh -c '
            $0 image pull -q {small}; $0 image pull -q {large} large; echo $?
            cd $HUTCH_IMAGE_STORE; ls names tmp; ls layers | wc -l' {user.binary}"""
    done = user.outside("unshare", "-rm", "sh", "-ec", script,
                        env={"HUTCH_IMAGE_STORE": user.base / "disk"})
    assert done.stdout.split() == ["125", "names:", "small", "tmp:", "1"], done.stderr
    assert "space left" in done.stderr or "fill the disk" in done.stderr


def test_a_store_that_is_shared_and_read_only(root):
    shared = {"HUTCH_IMAGE_STORE": root.base / "shared"}
    root.base.chmod(0o755)
    shared["HUTCH_IMAGE_STORE"].mkdir(0o755)
    root.env.update(shared)
    pull(root, "t")
    reader = type(root)(61000, root.base / "reader", Path(root.binary).parent)
    done = reader.run("--image", "t", "-c", "cat /etc/os-release; touch here /x", env=shared)
    assert done.stdout == "ID=tiny\n" and "/x: Read-only" in done.stderr
    assert (reader.project / "here").exists()
    assert reader.hutch("image", "remove", "t", env=shared).returncode == 125
    reader.hutch("prune", env=shared, check=True)


def test_a_store_can_be_moved_and_says_its_format(user):
    pull(user, "t")
    moved = {"HUTCH_IMAGE_STORE": shutil.move(store(user), user.base / "a store:, moved")}
    user.env.update(moved)
    assert inside(user, pull(user, "u", entry("mark", "u")), "cat /mark") == "u"
    assert inside(user, "t", "cat /etc/os-release") == "ID=tiny\n"

    top = moved["HUTCH_IMAGE_STORE"]
    assert (top / "format").read_text() == "format 1\n"
    (top / "format").write_text("format 2\n")
    (top / "names/t/record").write_text('{"format": 2}')
    assert "a newer hutch" in user.run("--image", "t", "true").stderr
    for words in ["prune"], ["image", "remove", "u"], ["image", "pull", f"oci:{user.base}/layout"]:
        assert "does not know" in user.hutch(*words).stderr


def test_what_a_build_removed_stays_away_in_a_tar_of_the_store(user):
    pull(user, "t", entry("old/a"), entry("gone"))
    user.hutch("image", "build", "t", "--from", "t", "-c", "rm -r /old /gone; mkdir /old",
               check=True)
    user.shell(f"mkdir ../copy; tar -C {store(user)} -c . | tar -C ../copy -x")
    user.env["HUTCH_IMAGE_STORE"] = user.home / "copy"
    user.hutch("image", "build", "t", "--from", "t", "-c", "true", check=True)
    assert inside(user, "t", "echo /old/* /gon*") == "/old/* /gon*\n"


def test_a_folder_with_other_things_in_it_becomes_no_store(user):
    tar, mine = user.write("t.tar", layer(entry("a"))), user.write("data/tmp/thesis", "mine")
    done = user.hutch("image", "pull", tar, env={"HUTCH_IMAGE_STORE": user.project / "data"})
    assert done.returncode == 125 and "has tmp in it" in done.stderr
    assert [*(user.project / "data").rglob("*")] == [mine.parent, mine]
    user.shell("mkdir -p disk/lost+found disk/.snapshot")
    user.hutch("image", "pull", tar, env={"HUTCH_IMAGE_STORE": user.project / "disk"}, check=True)


@pytest.mark.parametrize("words, said", [
    ("image", "takes pull, build, list or remove"),
    ("image pull", "usage: hutch image pull SOURCE [NAME]"),
    ("image pull missing.tar", "No such file"),
    ("image pull empty.tar", "neither a folder nor a file with something"),
    ("image pull text.tar", "cannot pull text.tar"),
    ("image pull text.tar ../x", "cannot be an image's name"),
    ("image pull --memory 1G text.tar", "does not take --memory"),
    ("image build new -c true", "--from IMAGE"),
    ("image remove nothing", "there is no image nothing"),
    ("explain --image nothing", "`hutch image pull nothing` fetches it"),
    ("explain --image a.target.invalid/b", "fetches it"),
    ("image pull text.tar none:latest", "cannot be an image's name"),
    ("image pull text.tar a:latest:latest", "cannot be an image's name"),
    ("run --image text.tar true", "`hutch image pull text.tar NAME`"),
    ("run --image ./text.tar true", "is not a folder"),
    ("run --image . true", "holds your home or the workspace"),
    ("run --workspace :/src true", "name that with --image"),
])
def test_mistakes(user, words, said):
    user.write("empty.tar"), user.write("text.tar", "no tar\n" * 999)
    done = user.hutch(*words.split(), env={"PATH": "/nowhere"})
    assert done.returncode == 125 and said in done.stderr
    assert stored(user) == EMPTY


def test_prune_keeps_the_layers_of_an_image_whose_record_it_cannot_read(user):
    user.hutch("image", "pull", source(user, layer(entry("a"))), check=True)
    [record] = store(user).glob("trees/*/record")
    record.chmod(0)
    prune(user)
    assert stored(user)["layers"] == 1


def test_a_hard_link_to_a_device_is_left_out_with_it(user):
    tar = layer(entry("a"), entry("null", kind=tarfile.CHRTYPE), hard_link("too", "null"))
    user.hutch("image", "pull", source(user, tar), check=True)
    assert not [*store(user).rglob("too")]


def test_a_pull_with_sigchld_ignored(user):
    user.outside("env", "--ignore-signal=CHLD", user.binary, "image", "pull",
                 source(user, layer(entry("a"))), check=True)


@pytest.mark.parametrize("over", [0, 1])
def test_the_largest_manifest(user, over):
    layout = Layout(user)
    small = layout.manifest(layer(entry("a")))["digest"].replace(":", "/")
    padded = (layout.path / "blobs" / small).read_bytes().ljust((4 << 20) + over)
    done = user.hutch("image", "pull", layout.source(layout.blob(padded, "manifest.v1+json")))
    assert (done.returncode, "at most 4M" in done.stderr) == (125 * over, over), done.stderr
    assert stored(user)["names"] == 1 - over
