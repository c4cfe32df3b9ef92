"""A wall that was hit is named, with an option that works when pasted. No other wall is."""

import json
import os
import shlex
import socket
import subprocess

import pytest

from git_layouts import make_repository, sh
from harness import TOOLS
from mcp_client import Client
from network_world import PUBLIC, resident
from secret_files import SECRET, plant
from test_network_install import node_package


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        yield inhabitant


def hints(user, *words, **more):
    return [entry["allow_with"] for entry in user.result(*words, **more)["blocked"]]


def pasted(user, *words, flags=(), **more):
    """The command fails, and passes with what hutch printed. Gives that."""
    failed = user.run(*flags, *words, **more)
    found = [line.split(marker)[1] for line in failed.stderr.splitlines()
             for marker in ("; allow it with ", "; add ") if marker in line]
    options = " ".join(found).rstrip(".")
    assert failed.returncode != 0 and options, failed.stderr
    result = json.loads(user.shell(f'"$HUTCH_BIN" run --json {shlex.join(flags)} {options} '
                                   f"{shlex.join(map(str, words))}", check=False, **more).stdout)
    assert (result["exit_code"], result["blocked"]) == (0, []), (options, result)
    return options


# Hidden files


@pytest.mark.parametrize("command", [
    "grep -q decoy .env", ". ./.env; test $TOKEN", "cp .env /tmp/copy; test -s /tmp/copy",
    "python3 -c 'assert open(\".env\").read()'",
])
def test_a_hidden_file_that_was_read(anyone, command):
    plant(anyone, ".env", ".npmrc")
    assert pasted(anyone, "-c", command) == "--ro .env"


@pytest.mark.parametrize("command, hint", [
    ("echo A=1 >>a/.env", "--rw a/.env"), ("true && cp /etc/passwd a/.env", "--rw a/.env"),
    ("rm -rf a", "--secrets show"), ("mv a/.env b", "--secrets show"),
])
def test_a_hidden_file_that_was_to_change(user, command, hint):
    plant(user, "a/.env")
    user.write("script", command)
    assert hint in user.result("--why", "sh", "script")["notes"][0]
    assert pasted(user, "-c", command) == hint


@pytest.mark.parametrize("words", [
    ["mv", "a b", "c"], ["-c", "mv 'a b' c"], ["-c", r"rm -r a\ b 2>/dev/null"],
    ["sed", "-i", "s/a/b/", "a b/.env"],
])
def test_a_hidden_file_that_was_to_be_replaced_or_moved(user, words):
    plant(user, "a b/.env")
    [note] = user.result("--why", *words)["notes"]
    assert "--secrets show" in note
    assert pasted(user, *words) == "--secrets show"


@pytest.mark.parametrize("command, is_named", [
    ("tar czf b.tgz a/.env file", True), ("tar -c -f b.tar a", True), ("tar cf b.tar file", False),
    ("tar cf b.tar --exclude .env a", False), ("ls a/.env", False), ("test -f a/.env", False),
])
def test_a_hidden_file_that_was_archived_unread(user, command, is_named):
    user.write("file")
    plant(user, "a/.env")
    for words in command.split(), ["-c", command]:
        assert hints(user, *words) == ["--ro a/.env"] * is_named


@pytest.mark.parametrize("text, is_named", [
    ("cat > script <<END\ntar cf b.tar a\nEND", False), ("tar cf b.tar file # and not a", False),
    ("rsync() { :; }; rsync file a </dev/null", False), ("# don't\ntar cf b.tar a <file", True),
])
def test_what_the_shell_does_not_run_gets_no_hint(user, text, is_named):
    user.write("file")
    plant(user, "a/.env")
    assert hints(user, "bash", "-ec", text) == hints(user, "-c", text) == ["--ro a/.env"] * is_named


@pytest.mark.parametrize("cwd, command, expected", [
    (".", "tar cf b.tar a", ["--ro a/.env"]), ("a", "tar cf ../b.tar .", ["--ro a/.env"]),
    ("other", "tar cf ../b.tar .", []), ("a", "mv .env b", ["--secrets show"]),
])
def test_a_later_jobs_command_line_is_read_too(user, live, cwd, command, expected):
    plant(user, "a/.env")
    user.write("other/file")
    with Client(user) as client:
        results = [client.shell(command, cwd=cwd)]
    results.append(live.result(live.start("box"), "--chdir", cwd, *command.split()))
    for result in results:
        assert [entry["allow_with"] for entry in result["blocked"]] == expected


def test_a_job_is_not_told_what_another_has_archived(user, live):
    plant(user, "a/.env")
    other = live.spawn(live.start("box"), "-c", "echo; until [ -e done ]; do sleep 0.05; done")
    other.stdout.readline()
    assert len(live.result("box", "tar", "cf", "b.tar", "a")["blocked"]) == 1
    user.write("done")
    assert not other.communicate(timeout=30)[1]


@pytest.mark.parametrize("command", ["cp file ~/archive/", "mv file ~/archive/"])
def test_why_names_a_folder_that_was_to_take_a_file(user, command):
    user.write("file")
    user.write("../archive/old")
    assert pasted(user, "-c", command, flags=["--why"]) == f"--rw {user.home}/archive"


def test_a_draft_is_not_told_to_open_git_data_that_lies_outside(user):
    make_repository(user)
    user.git("worktree", "add", "../linked")
    result = user.result("--draft=x", "git", "commit", "--allow-empty", "-m.", cwd="../linked")
    assert [entry["allow_with"] for entry in result["blocked"]] == [None]
    assert "`hutch draft apply`" in result["notes"][0]


def test_a_tmpfs_in_a_hidden_folder(user):
    user.write("a/b/file")
    assert "whole folder a --tmpfs" in user.run("--hide=a", "--tmpfs=a/b", "true").stderr
    assert user.run("--tmpfs=a", "--tmpfs=a/b", "ls", "a/b", check=True).stdout == ""


@pytest.mark.parametrize("word, advice", [("ls | wc", "-c"), ("A=/b", "-e"), ("absent", "found.")])
def test_a_first_word_that_only_a_shell_reads(user, word, advice):
    assert f" {advice}" in user.result(word)["message"]


def test_the_proxys_refusal_is_not_taken_for_an_imitation(user):
    done = user.run("--allow-host=mock.test", "-c", "curl -s http://b.mock.test/ >&2")
    assert "proxy: b.mock.test:80 is not" in done.stderr and "looks like" not in done.stderr


def test_git_cannot_move_the_folder_of_a_hidden_file(user):
    user.write("a/file")
    user.git("init", "-q")
    user.git("add", "a")
    plant(user, "a/.env")
    assert pasted(user, "git", "mv", "a", "b", flags=["--git", "rw"]) == "--secrets show"


def test_why_names_a_hidden_folder_that_was_looked_into(user):
    plant(user, "private/file")
    result = user.result("--why", "--hide", "private", "cat", "private/file")
    assert result["notes"] == ["private is hidden by --hide."]


def test_a_hidden_file_that_was_not_read_is_not_named(anyone):
    plant(anyone, ".env")
    assert anyone.run("-c", "ls -lA; stat .env; test -s .env").stderr == ""


@pytest.mark.parametrize("name, flags, cwd", [
    ("a b/'$(x)/.env", [], "."), (".env", [], "sub"), ("-x/.env", [], "."), ("~/.env", [], "."),
    ("sub/.env", ["--workspace", ".:/work"], "."), (".env", ["--draft", "d"], "."),
    (".env", ["--draft", "d", "--draft-by", "copy"], "."), (".env", ["--ro", "."], "."),
])
def test_the_hint_for_a_hidden_file_works_wherever_that_is(user, name, flags, cwd):
    make_repository(user)
    user.write("sub/file")
    plant(user, name)
    pasted(user, "grep", "-q", "decoy", "../.env" if cwd == "sub" else f"./{name}",
           flags=flags, cwd=cwd)


def test_many_hidden_files_are_one_entry(user):
    names = plant(user, *(f"{number}/.env" for number in range(9)))
    assert pasted(user, "grep", "-q", "decoy", *names) == "--secrets show"
    assert sorted(hints(user, "cat", *names[:8])) == [f"--ro {number}/.env" for number in range(8)]


def test_each_call_is_told_of_its_own_reads(user):
    with Client(user) as client:
        client.output("true")
        plant(user, ".env")
        for command, named in ("cat .env", True), ("ls", False), ("cat .env", True):
            assert ("--ro .env" in str(client.shell(command))) == named
        client.output("echo A=1 > .env.test")
        assert client.output("cat .env.test") == "A=1\n"


def test_nobody_is_told_to_undo_a_hide(user):
    plant(user, "notes")
    [entry] = user.result("--hide", "notes", "cat", "notes")["blocked"]
    assert "--hide" in entry["detail"] and entry["allow_with"] is None


def test_a_cover_cannot_be_filled(anyone):
    plant(anyone, ".env")
    assert anyone.run("-c", "chmod 600 .env; echo x > .env || cat .env && echo ran").stdout == (
        "ran\n")
    assert anyone.run("-c", "chmod 600 .env; echo x > .env").returncode == 1


@pytest.mark.download
def test_a_build_that_succeeds_without_its_settings(user):
    user.env["PATH"] = f"{TOOLS}/bin:{user.env['PATH']}"
    user.need("vite")
    user.write(".env.local", "VITE_API=decoy\n")
    user.write("index.html", '<script type="module">alert(import.meta.env.VITE_API)</script>')
    done = user.run("vite", "build", check=True)
    assert [line for line in done.stderr.splitlines() if line.startswith("hutch")] == [
        "hutch: blocked (path): .env.local is hidden, and was read as empty; "
        "allow it with --ro .env.local"]
    pasted(user, "-c", "vite build && grep -rq decoy dist")


# What a run wrote itself


@pytest.mark.parametrize("command", [
    "rm -rf dist; mkdir dist; echo A=1 > dist/.env", "echo A=1 >> .env", "sh build.sh",
])
def test_what_a_run_wrote_is_no_secret_from_the_next(user, command):
    user.write("build.sh", "set -e; rm -rf out; mkdir out; echo A=1 > out/.env")
    for _ in range(3):
        assert user.result("-c", command)["exit_code"] == 0
    assert "A=1" in user.run("grep", "-r", "A=1", "--include=.env").stdout
    sh(user, "find -name .env -exec sed -i '$a B=decoy' {} +")
    assert user.run("grep", "-r", "decoy").stdout == ""


def test_what_a_run_wrote_stays_visible_when_its_folder_moves(user):
    for command in "mkdir a; echo A=1 > a/.env", "mv a b", "grep A=1 b/.env", "rm -r b":
        user.run("-c", command, check=True)


def test_a_guess_at_who_wrote_a_file_is_announced(user):
    user.write("set-up.sh", "mkdir a; echo A=1 > a/.env")
    assert "a/.env changed during this run" in user.run("sh", "set-up.sh").stderr
    assert user.run("-c", "echo A=1 > .env.one").stderr == ""
    assert ".env changed during this run" in user.run("-c", "echo A=1 > .env; sleep 1").stderr


@pytest.mark.parametrize("before, command", [
    ("", "echo process.env > log; read; sleep 1"), ("", "read; cat .env"),
    ("x", "echo > log; read; ls .env"),
])
def test_what_the_host_saves_during_a_run_is_hidden_from_the_next(user, before, command):
    if before:
        user.write(".env", before)
    with user.start(user.binary, "run", "-c", f"echo; {command}", stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        user.write(".env", SECRET)
        run.communicate(b"\n")
    assert user.run("cat", ".env", check=True).stdout == ""


# The network


@pytest.mark.parametrize("flags", [[], ["--why"]])
def test_a_port_of_the_hosts(me, flags):
    port = me.world.site(address="127.0.0.1", port=0).port
    assert pasted(me, "curl", "-s", f"localhost:{port}", flags=flags) == f"--reach {port}"
    assert f"--reach {port}" in me.run(*flags, "-c", f"curl -s localhost:{port}; true").stderr


def test_a_port_is_no_wall_if_it_is_closed_on_the_host_or_opens_inside(me):
    port = me.world.site(address="127.0.0.1", port=0).port
    assert hints(me, "curl", "-s", f"localhost:{port + 1}") == []
    code = (f"from socket import *; at = '127.0.0.1', {port}; assert socket().connect_ex(at)\n"
            "server = create_server(at); create_connection(at); exit(1)")
    assert hints(me, "python3", "-c", code) == []


def test_a_port_is_named_after_much_other_traffic(me):
    port = me.world.site(address="127.0.0.1", port=0).port
    code = ("from socket import *; import time; server = create_server(('127.0.0.1', 1234))\n"
            "for _ in range(1500): create_connection(('127.0.0.1', 1234)); server.accept()\n"
            f"time.sleep(.2); create_connection(('127.0.0.1', {port}))")
    assert hints(me, "python3", "-c", code) == [f"--reach {port}"]


def test_a_name_that_was_looked_up(me):
    me.world.site("api.test", port=8080)
    assert pasted(me, "curl", "-s", "http://api.test:8080/") == "--allow-host api.test:8080"
    code = "import socket; socket.create_connection(('api.test', 8080))"
    assert pasted(me, "python3", "-c", code) == "--net host"
    assert hints(me, "--allow-host", "api.test:8080", "python3", "-c", code) == [None]


def test_an_address_by_number(me):
    me.world.site()
    assert pasted(me, "curl", "-s", PUBLIC) == "--net host"


def test_a_damaged_query_is_no_name(user):
    code = r"""from socket import *
for body in b'', b'\77a', b'\3a b\0\0\1\0\1', b'\1a' * 200 + bytes(5), b'\1a\0', bytes(9):
    socket(AF_INET, SOCK_DGRAM).sendto(bytes(12) + body, ('127.0.0.1', 53))
socket(AF_INET, SOCK_DGRAM).sendto(bytes(12) + b'\2OK\0\0\1\0\1', ('127.0.0.1', 53))"""
    [entry] = user.result("python3", "-c", code)["blocked"]
    assert entry["detail"].startswith("a lookup of ok ")


@pytest.mark.parametrize("count", [32, 33])
def test_the_last_32_names_are_told(user, count):
    code = rf"""from socket import *
for n in range({count}):
    query = bytes(12) + b'\3n%02d\0\0\1\0\1' % n
    socket(AF_INET, SOCK_DGRAM).sendto(query, ('127.0.0.1', 53))"""
    names = [entry["detail"].split()[3] for entry in user.result("python3", "-c", code)["blocked"]]
    assert sorted(names) == [f"n{n:02}" for n in range(count - 32, count)]


@pytest.mark.slow
def test_a_registry_is_refused_at_once(me):
    me.need("npm")
    me.world.secure_site("registry.npmjs.org", pages=node_package(me, "true"))
    env = {"NODE_EXTRA_CA_CERTS": me.world.authority}
    assert pasted(me, "npm", "ci", flags=["--timeout", "9s"], env=env) == "-p install"
    result = me.result("--timeout", "9s", "npx", "--yes", "cowsay", "hi")
    assert (result["status"], result["blocked"][0]["allow_with"]) == ("exited", "-p install")
    assert hints(me, "--cache", "fresh", "npm", "test") == []


# Programs, sockets and devices


@pytest.mark.parametrize("start", [[], ["-c"], ["--why", "-c"]])
def test_a_program_comes_with_its_environment(user, start):
    conda, modules = user.home / "envs/ml", user.home / "other/node_modules"
    for path in (conda / "conda-meta/history", conda / "lib/test.key", modules / "b/credentials.js",
                 user.home / "other/.env"):
        user.write(path)
    user.write(conda / "bin/python", f"#!/bin/sh\ncat {conda}/lib/test.key", 0o755)
    user.write(modules / "a/cli.js", f"#!/bin/sh\ncat {modules}/b/credentials.js", 0o755)
    sh(user, "mkdir .bin; ln -s ../a/cli.js .bin/tool", cwd=modules)
    assert pasted(user, *start, conda / "bin/python") == f"--ro {conda}"
    assert pasted(user, *start, modules / ".bin/tool") == f"--ro {modules}"


def test_a_script_comes_with_its_interpreter(user):
    user.write(user.home / "sdk/lib/data")
    interpreter = user.write(user.home / "sdk/bin/run", "#!/bin/sh\ncat ~/sdk/lib/data", 0o755)
    user.write("script", f"#!{interpreter} -x\n", 0o755)
    assert pasted(user, "./script") == f"--ro {user.home}/sdk"


def test_hutch_inside_hutch(user):
    words, shown = (user.binary, "run", "true"), f"--ro {os.path.dirname(user.binary)}"
    assert pasted(user, *words) == f"{shown} --nesting yes"
    assert pasted(user, *words, flags=shown.split()) == "--nesting yes"


def test_a_socket_of_the_hosts(user):
    path = user.home / "db.sock"
    user.write("client.py", "import socket, os\n"
               "socket.socket(socket.AF_UNIX).connect(os.path.expanduser('~/db.sock'))")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        user.own(path)
        assert pasted(user, "python3", "client.py", flags=["--why"]) == f"--socket {path}"
        assert pasted(user, "python3", "client.py", path) == f"--socket {path}"
    code = "import socket; socket.socket(socket.AF_UNIX).bind('own.sock'); exit(1)"
    assert hints(user, "python3", "-c", code) == []


def test_a_device_of_the_hosts(root):
    found = root.shell("find /dev -maxdepth 1 -type c ! -name kmsg ! -name console").stdout.split()
    missing = sorted(set(found) - set(root.run("find", "/dev").stdout.split()))
    device = missing[0] if missing else pytest.skip("the sandbox has every device of this host's")
    root.write("probe.sh", f"test -c {device}")
    assert pasted(root, "test", "-c", device) == f"--device {device}"
    assert pasted(root, "sh", "probe.sh", flags=["--why"]) == f"--device {device}"


def test_the_systems_own_devices_are_no_wall(user):
    assert hints(user, "-c", "cat /dev/null /dev/stdin > /dev/stderr; ls /dev/ptmx; false") == []


# Limits, and output that is dropped


@pytest.mark.parametrize("flags, words, hint", [
    ("--memory 100M", ("python3", "-c", "import time; x = b'x' * 130_000_000; time.sleep(2)"),
     "--memory 200M"),
    ("--pids 4", ("sh", "-c", "sleep .3 & sleep .3 & sleep .3 & sleep .3 & wait"), "--pids 8"),
    ("--file-size 1M", ("truncate", "-s", "1500K", "file"), "--file-size 2M"),
    ("--deny-syscall uname", ("uname",), "--allow-syscall uname"),
])
def test_a_limit_or_a_denied_call(user, flags, words, hint):
    assert pasted(user, *words, flags=flags.split()) == hint


def test_a_full_scratch_folder_is_named_on_success(user):
    flags, fill = ["--tmp-size", "1M"], "head -c 1500K /dev/zero > /tmp/x"
    assert pasted(user, "-c", fill, flags=flags) == "--tmp-size 2M"
    assert "/tmp is full" in user.run(*flags, "-c", f"{fill}; true", check=True).stderr


@pytest.mark.parametrize("command, dropped", [
    ("python3 -m pytest -q --junitxml=/tmp/j.xml", "/tmp/j.xml"), ("cp -r . ~/copy", "/copy"),
    ("echo a > /tmp/x; cat /tmp/x", None), ("ls /tmp /tmp/missing; true", None),
    ("mkdir /tmp/d; echo a > /tmp/d/x; cat /tmp/d/x", None), ("echo a > out/x", None),
])
def test_output_that_is_dropped(user, command, dropped):
    user.write("out/test_it.py", "def test_it(): pass")
    notes = user.result("--tmpfs", "out", "--ro", "out/test_it.py", "-c", command)["notes"]
    assert [f"{dropped} was written" in note for note in notes] == ([True] if dropped else [])
