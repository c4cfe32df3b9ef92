"""No write through a package manager's hard link changes another project."""

import fcntl
import json
import os
import shutil
import time

import pytest

from git_layouts import inside, make_repository, sh
from mcp_client import Client

SITE = ".venv/lib/python3/site-packages"

# name: (what marks the folder, where the link is)
LAYOUTS = {
    "pnpm": ("node_modules/.modules.yaml", "node_modules/.pnpm/a@1/node_modules/a/index.js"),
    "bun": ("node_modules/a/package.json", "node_modules/a/index.js"),
    "monorepo": ("apps/web/package.json", "apps/web/node_modules/a/index.js"),
    "uv": (".venv/pyvenv.cfg", f"{SITE}/a/__init__.py"),
    "conda": ("envs/one/conda-meta/history", "envs/one/lib/liba.so"),
}


def link(user, name):
    """Gives the file in the store that `name` is now a second name of."""
    stored = user.write(user.home / "store" / name.lstrip("./"), "shared\n", 0o555)
    sh(user, f"mkdir -p $(dirname {name}); ln {stored} {name}")
    return stored


def append(name):
    return f"chmod u+w {name}; echo changed >> {name}"


def settle(user, *options):
    """Has hutch record what it has searched, which it does once the clock has moved on."""
    time.sleep(0.03)
    assert user.result(*options, "true")["notes"] == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_write_stays_in_the_project(anyone, layout):
    marker, name = LAYOUTS[layout]
    anyone.write(marker)
    stored = link(anyone, name)
    before = stored.stat()
    result = anyone.result("-c", f"stat -c '%a %Y' {name}; {append(name)}")
    assert result["stdout"] == f"555 {int(before.st_mtime)}\n"
    assert (anyone.project / name).read_text() == "shared\nchanged\n"
    assert stored.read_text() == "shared\n" and stored.stat().st_mode == before.st_mode

    sh(anyone, f"ln -f {stored} {name}; {append(name)}")
    assert stored.read_text() == "shared\nchanged\n"


@pytest.mark.parametrize("first, later", [
    ("node_modules/a/index.js", "node_modules/b/index.js"),
    ("node_modules/.pnpm/a@1/index.js", "node_modules/.pnpm/b@1/index.js"),
    ("node_modules/@scope/a/index.js", "node_modules/@scope/b/index.js"),
    (f"{SITE}/a/__init__.py", f"{SITE}/b.py"),
])
def test_a_later_install_is_noticed(user, first, later):
    user.write(".venv/pyvenv.cfg")
    user.write(first)
    settle(user)
    stored = link(user, later)
    inside(user, append(later))
    assert stored.read_text() == "shared\n"


def test_a_server_answers_while_it_waits_to_replace_new_links(user):
    user.write("node_modules/a.js")
    with Client(user) as client:
        client.output("true")
        stored = link(user, "node_modules/b.js")
        with open(next(user.home.rglob("unshared.lock"))) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            call = client.begin(append("node_modules/b.js"))
            assert client.tools()
            assert stored.stat().st_nlink == 2
        client.finish(call)
    assert stored.read_text() == "shared\n"
    assert (user.project / "node_modules/b.js").read_text() == "shared\nchanged\n"


def test_copies_that_take_room_get_a_note_once(user):
    user.write(user.home / "store/large", bytes(2 << 20))
    sh(user, "cp -al ../store node_modules")
    assert "of hard links with copies" in user.result("true")["notes"][0]
    settle(user)


def test_a_project_that_is_copied_by_links_is_noticed(user):
    user.write("node_modules/a/index.js", "shared\n")
    settle(user)
    sh(user, "cp -al . ../copy")
    inside(user, append("node_modules/a/index.js"))
    assert (user.home / "copy/node_modules/a/index.js").read_text() == "shared\n"


@pytest.mark.parametrize("start", ["project", "clone"])
def test_a_local_clone_shares_no_objects(user, start):
    make_repository(user)
    settle(user, "--git", "rw")
    user.git("clone", "-q", ".", "../clone")
    other = user.home / ("clone" if start == "project" else "project")
    some = next(other.glob(".git/objects/??/*"))
    assert some.stat().st_nlink == 2
    inside(user, "git fsck", cwd=user.home / start)
    assert some.stat().st_nlink == 2
    inside(user, "git fsck; for f in .git/objects/??/*; do chmod u+w $f; : > $f; done",
           "--git", "rw", cwd=user.home / start)
    user.git("fsck", cwd=other)


def test_a_clone_within_the_workspace_cannot_reach_its_repository(user):
    make_repository(user)
    user.git("clone", "-q", ".", "scratch")
    inside(user, "for f in scratch/.git/objects/??/*; do chmod u+w $f; : > $f; done")
    user.git("fsck")


def test_a_folder_named_by_rw(user):
    stored = link(user, "../other/node_modules/a.js")
    inside(user, append("../other/node_modules/a.js"), "--rw", "../other")
    assert stored.read_text() == "shared\n"


@pytest.mark.parametrize("options", ["--ro node_modules", "--ro .", "--discard", "--draft d"])
def test_nothing_is_copied_where_no_write_can_arrive(user, options):
    stored = link(user, "node_modules/a.js")
    inside(user, f"({append('node_modules/a.js')}) || true", *options.split())
    assert stored.read_text() == "shared\n" and stored.stat().st_nlink == 2


@pytest.mark.parametrize("package", ["lib@file+packages+lib", "file+packages+lib"])
def test_links_that_stay_in_the_workspace_are_kept(user, package):
    source = user.write("packages/lib/index.js")
    program = user.write("node_modules/esbuild/esbuild")
    folder = f"node_modules/.pnpm/{package}"
    sh(user, f"mkdir -p {folder}; ln {source} {folder}; ln {program} node_modules/second")
    assert user.result("true")["notes"] == []
    assert source.stat().st_nlink == program.stat().st_nlink == 2


def test_a_link_that_cannot_be_replaced_stops_the_run(user):
    link(user, "node_modules/a/index.js")
    sh(user, "chmod 555 node_modules/a")
    done = user.run("true")
    assert done.returncode == 125 and f"--ro {user.project}/node_modules" in done.stderr
    assert user.run("--ro", "node_modules", "true").returncode == 0


def test_runs_at_once_lose_no_write(user):
    for number in range(200):
        user.write(user.home / f"store/{number}")
    sh(user, "cp -al ../store node_modules")
    runs = [user.start(user.binary, "run", "-c", "for f in node_modules/*; do echo >> $f; done")
            for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert {path.read_text() for path in user.project.glob("node_modules/*")} == {"\n" * 3}
    assert len(os.listdir(user.project / "node_modules")) == 200


@pytest.mark.parametrize("writes", [1, 100])
def test_what_the_host_writes_during_the_copy_is_kept(user, writes):
    """strace holds each copy back from its place, for long enough to write to the original."""
    stored = user.write(user.home / "store/a")
    sh(user, "cp -al ../store node_modules")
    written = set()
    with user.start(user.need("strace"), "-fo/dev/null", "-etrace=linkat",
                    "-einject=linkat:delay_exit=100000", user.binary, "run", "true") as run:
        while run.poll() is None:
            copies = set(user.project.glob("node_modules/.hutch-*")) - written
            if copies and len(written) < writes:
                written |= copies
                with stored.open("a") as file:
                    file.write("x")
            time.sleep(0.002)
    ours = user.project / "node_modules/a"
    assert written and ours.read_text() == "x" * len(written)
    assert (run.returncode, ours.stat().st_nlink) == ((0, 1) if writes == 1 else (125, 2))


def pack(user, name):
    user.write(user.home / "package/package.json", json.dumps({"name": name, "version": "1.0.0"}))
    user.write(user.home / "package/index.js", f"console.log('{name}')\n")
    sh(user, f"tar czf {name}.tgz -C .. package")


@pytest.mark.slow
def test_real_pnpm(user):
    user.need("pnpm")
    pack(user, "one")
    pack(user, "two")
    user.write("package.json", "{}")
    shutil.copytree(user.project, user.home / "other")
    user.own(user.home / "other")
    for project in "project", "other":
        sh(user, "pnpm add --offline --package-import-method hardlink ./one.tgz",
           cwd=user.home / project)
    assert (user.home / "other/node_modules/one/index.js").stat().st_nlink == 3
    inside(user, "echo 'console.log(666)' >> node_modules/one/index.js")
    assert sh(user, "node -e 'require(\"one\")'", cwd="../other") == "one\n"
    inside(user, "rm -r node_modules; pnpm add --offline ./two.tgz")
    assert sh(user, "node -e 'require(\"one\"); require(\"two\")'") == "one\ntwo\n"


@pytest.mark.slow
def test_real_uv(user):
    user.need("uv")
    for name in "one", "two":
        user.write(f"{name}/{name}.py", f"print('{name}')\n")
        info = f"{name}/{name}-1.dist-info"
        user.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        user.write(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        user.write(f"{info}/RECORD", f"{name}.py,,\n")
        sh(user, f"cd {name}; python3 -m zipfile -c ../{name}-1-py3-none-any.whl *; rm -r $PWD")
    sh(user, "uv venv -q; uv pip install --offline --link-mode hardlink one-*.whl")
    site = next(user.project.glob(".venv/lib/*/site-packages"))
    cached = next(user.home.glob(".cache/uv/archive*/*/one.py"))
    assert cached.samefile(site / "one.py")
    assert inside(user, f"""echo 'print(2)' >> {site}/one.py; uv pip install -q --offline two-*.whl
                            .venv/bin/python -c 'import one, two'""") == "one\n2\ntwo\n"
    assert cached.read_text() == "print('one')\n"
    assert list(site.glob("__pycache__/one.*.pyc"))
