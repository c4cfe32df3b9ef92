"""--socket with real servers, and git over ssh against an sshd in the test's own network."""

import contextlib
import glob
import json
import os
import socket
import subprocess

import pytest

from harness import wait_until
from mcp_client import Client
from network_world import OTHER_PUBLIC, PUBLIC, resident

CONNECT = ("python3", "-ISc", """
import errno, socket, sys
for path in sys.argv[1:]:
    print(errno.errorcode.get(socket.socket(socket.AF_UNIX).connect_ex(path), "ok"))
""")


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


def listen(stack, user, path):
    user.write(path.with_name("neighbour"))
    server = stack.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(str(path))
    server.listen()
    user.own(path)
    return str(path)


def serve(stack, user, path, *command):
    """Starts a server outside, and waits for its socket."""
    server = user.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.callback(server.wait)
    stack.callback(server.terminate)
    wait_until(path.exists)


def fences_sockets(user):
    code = "import ctypes; print(ctypes.CDLL(None).syscall(444, None, 0, 1))"
    return int(user.outside("python3", "-ISc", code).stdout) >= 9


def test_only_the_named_socket_is_there(anyone, stack):
    named, other = (listen(stack, anyone, anyone.base / "run" / name) for name in "ab")
    assert anyone.outside(*CONNECT, named, other).stdout.split() == ["ok", "ok"]
    assert anyone.run(*CONNECT, named).stdout == "ENOENT\n"
    assert anyone.run("--socket", named, *CONNECT, named, other).stdout.split() == ["ok", "ENOENT"]
    done = anyone.run("--socket", named, "-c", f"ls -A {anyone.base}/run; chmod 777 {named}")
    assert done.stdout == "a\n" and "Read-only" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--draft=d"], ["-p", "strict"]])
def test_its_neighbour_in_the_workspace_stays_out_of_reach(user, stack, flags):
    if not fences_sockets(user):
        pytest.skip("this kernel's Landlock cannot fence Unix sockets by path")
    for name in "ab":
        listen(stack, user, user.project / name)
    done = user.run(*flags, "--socket=a", *CONNECT, "a", "b")
    assert [word == "ok" for word in done.stdout.split()] == [True, False], done.stderr


def test_a_draft_that_is_a_copy_takes_it_at_another_place(user, stack):
    listen(stack, user, user.project / "a")
    copy = ("--draft=d", "--draft-by=copy", "--socket")
    advice = user.run(*copy, "a", "true").stderr.split()[-1]
    assert user.run(*copy, advice, *CONNECT, "/run/a").stdout == "ok\n"


def test_links_another_place_and_a_variable(user, stack):
    real = listen(stack, user, user.base / "run/s")
    (user.base / "var").symlink_to("run")
    linked = f"{user.base}/var/s"
    assert user.run("--socket", linked, *CONNECT, linked, real).stdout.split() == ["ok", "ok"]
    assert user.run("--socket", f"{real}:/srv/s", *CONNECT, "/srv/s").stdout == "ok\n"
    user.write("s.conf", "socket = $SERVER\n")
    assert user.run("-p", "./s.conf", *CONNECT, real, env={"SERVER": real}).stdout == "ok\n"
    assert "s.conf:1: socket: SERVER is not set" in user.run("-p", "./s.conf", "true").stderr
    mounts = json.loads(user.hutch("explain", "--json", "--socket", real).stdout)["mounts"]
    assert [row["dest"] for row in mounts if row["kind"] == "socket"] == [real]


def test_what_is_no_socket_is_an_error(user, stack):
    real = listen(stack, user, user.base / "run/s")
    (user.project / "planted").symlink_to(real)
    for path, words in [(user.base / "run", f"such as {real}"), ("gone", "No such file"),
                        (user.base / "run/neighbour", "not a socket"), ("", "empty"),
                        ("planted", "a sandbox could have put it")]:
        done = user.run("--socket", path, "true")
        assert done.returncode == 125 and words in done.stderr


@pytest.mark.parametrize("place", ["run/s", "home/project/s"])
def test_a_long_lived_sandbox_follows_a_server_that_restarts(user, place):
    path = user.base / place
    with contextlib.ExitStack() as first, contextlib.ExitStack() as second:
        with Client(user, "--socket", listen(first, user, path)) as client:
            script = f"python3 -ISc '{CONNECT[2]}' {path}"
            assert [client.shell(script)["stdout"] for _ in range(2)] == ["ok\n"] * 2
            first.close()
            path.unlink()
            listen(second, user, path)
            assert client.shell(script)["stdout"] == "ok\n"


def test_redis(user, stack):
    path = user.home / "redis.sock"
    serve(stack, user, path, user.need("redis-server"), "--port", "0", "--unixsocket", path,
          "--save", "")
    user.run("--socket", path, "redis-cli", "-s", path, "set", "from", "inside", check=True)
    assert user.outside("redis-cli", "-s", path, "get", "from").stdout == "inside\n"
    assert user.run("redis-cli", "-s", path, "ping").returncode == 1


@pytest.fixture
def me(user):
    """A user in a network of the test's own, where it has the name that servers look up."""
    with resident(user) as inhabitant:
        (inhabitant.world.etc / "passwd").write_text(
            f"tester:x:{user.uid}:{user.gid}::{user.home}:/bin/sh\n")
        yield inhabitant


@pytest.mark.slow
def test_postgresql_knows_the_caller_by_its_socket(me, stack):
    servers = sorted(glob.glob("/usr/lib/postgresql/*/bin/postgres"))
    if not servers:
        pytest.skip("PostgreSQL is not installed")
    programs, data = os.path.dirname(servers[-1]), me.home / "data"
    me.outside(f"{programs}/initdb", "--no-sync", "--auth=peer", data, check=True)
    path = me.home / ".s.PGSQL.5432"
    serve(stack, me, path, servers[-1], "-D", data, "-k", me.home, "-h", "", "-F")
    query = (f"{programs}/psql", "-h", me.home, "-At", "postgres", "-c", "select current_user")
    wait_until(lambda: me.outside(*query).returncode == 0)
    assert me.run("--socket", path, *query).stdout == "tester\n"
    assert me.run(*query).returncode == 2


# ssh


def make_key(me, path):
    me.outside("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path, check=True)
    return " ".join(path.with_suffix(".pub").read_text().split()[:2])


@pytest.fixture
def forge(me, stack):
    """git.test serves ~/served on ports 22 and 2222 to the key in the user's agent."""
    if not os.path.exists("/usr/sbin/sshd"):
        pytest.skip("sshd is not installed")
    keys = me.write(me.home / ".ssh/known_hosts").parent
    host_key = make_key(me, me.base / "host")
    me.write(keys / "authorized_keys", make_key(me, keys / "id_ed25519"))
    me.write(keys / "known_hosts", f"private.test {host_key}\ngit.test {host_key}\n"
                                   f"[git.test]:2222 {host_key} a comment\n")
    agent = me.base / "agent"
    serve(stack, me, agent, "ssh-agent", "-D", "-a", agent)
    me.env["SSH_AUTH_SOCK"] = str(agent)
    me.outside("ssh-add", check=True)
    me.git("init", "-q", "--bare", me.home / "served")

    def sshd(connection, _):
        me.start("/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", me.base / "host",
                 "-oStrictModes=no", stdin=connection, stdout=connection).wait()
    for port in 22, 2222:
        me.world.listen(sshd, PUBLIC, port, ["git.test"])
    return ["--socket", agent]


@pytest.mark.parametrize("hashed, rule, url", [
    (False, "git.test:22", "git.test:served"), (True, "git.test:22", "git.test:served"),
    (True, "git.test:2222", "ssh://git.test:2222/~/served"),
    (False, "*.test:2222", "ssh://git.test:2222/~/served"),
])
def test_git_over_ssh(me, forge, hashed, rule, url):
    if hashed:
        me.outside("ssh-keygen", "-H", check=True)
    data = me.write("data", os.urandom(1 << 20)).read_bytes()
    me.run(*forge, "--allow-host", rule, "-c",
           "set -e; git init -q /tmp/a; cp data /tmp/a; git -C /tmp/a add data; "
           "git -C /tmp/a -c user.name=a -c user.email=a@example.org commit -qm data; "
           f"git -C /tmp/a push -q {url} HEAD:refs/heads/main; git clone -q {url} clone",
           check=True)
    assert (me.project / "clone/data").read_bytes() == data
    seen = me.run(*forge, "--allow-host", rule, "-c", "cat /etc/ssh/*hosts; ls ~/.ssh").stdout
    assert len(seen.splitlines()) == 1 and "private" not in seen and "comment" not in seen


def test_ssh_needs_the_host_the_agent_and_the_right_host_key(me, forge):
    ssh = ("ssh", "git.test", "echo", "in")
    result = me.result(*forge, "--allow-host=other.test", *ssh)
    assert "allow it with --allow-host git.test:22" in result["stderr"]
    flag = result["blocked"][0]["allow_with"].split()
    assert me.run(*forge, *flag, *ssh).stdout == "in\n"
    assert me.run(*forge, "--net=host", *ssh).stdout == "in\n"
    assert "Permission denied" in me.run(*flag, *ssh).stderr
    me.write(me.home / ".ssh/known_hosts", f"git.test {make_key(me, me.base / 'other')}\n")
    assert "HOST IDENTIFICATION HAS CHANGED" in me.run(*forge, *flag, *ssh).stderr


def test_an_alias_of_an_allowed_host_works_and_no_other_is_seen(me, forge):
    me.write(me.home / ".ssh/config",
             f"Host private.test\r\n  HostName {OTHER_PUBLIC}\r\n\r\n"
             "host work # the forge\n\tHostname=git.test\n  Port 2222\n"
             "  IdentityFile ~/.ssh/private\n"
             "Match exec private\n  User private\nHost private *\n  User \"tester\"\n")
    done = me.run(*forge, "--allow-host=git.test:2222", "-c", "ssh work echo in; cat /etc/ssh/*")
    assert done.stdout.startswith("in\n"), done.stderr
    assert "private" not in done.stdout and OTHER_PUBLIC not in done.stdout


def test_the_agent_signs_and_its_key_stays_outside(me, forge):
    me.write("key.pub", (me.home / ".ssh/id_ed25519.pub").read_text())
    sign = ("ssh-keygen", "-Y", "sign", "-n", "git", "-f", "key.pub", "key.pub")
    assert me.run(*sign).returncode != 0
    me.run("--socket", "$SSH_AUTH_SOCK", *sign, check=True)
    assert "SSH SIGNATURE" in (me.project / "key.pub.sig").read_text()
    assert me.run(*forge, "test", "-e", me.home / ".ssh").returncode == 1


def test_a_socket_can_be_named_by_its_url(user, stack):
    path = listen(stack, user, user.base / "run/engine.sock")
    assert user.run(*CONNECT, path).stdout == "ENOENT\n"
    for given in f"unix://{path}", "$ENGINE":
        done = user.run("--socket", given, *CONNECT, path, env={"ENGINE": f"unix://{path}"})
        assert done.stdout == "ok\n"
    assert user.run("--socket", f"unix://{path}:/tmp/s", *CONNECT, "/tmp/s").stdout == "ok\n"
    assert "DEST must be an absolute path" in user.run("--socket", f"{path}:s", "true").stderr
