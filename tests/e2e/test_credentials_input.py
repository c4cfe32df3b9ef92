"""--credential: where a key comes from, its limits, and that no message or log repeats it."""

import json
import shlex

import pytest

from harness import wait_until
from key_world import CURL, FETCH, GRANT, KEY, SHOW_EVERYTHING, key_holder, sent
from mcp_client import Client


@pytest.fixture
def me(user):
    with key_holder(user) as holder:
        yield holder


@pytest.mark.parametrize("source", ["env:OTHER", "file:~/key", "file:token.txt",
                                    "command:cat key; echo asked >&2"])
def test_sources(me, source):
    me.write(me.home / "key", f"{KEY}\n")
    if "token.txt" in source:
        me.write("token.txt", f"\ufeff{KEY}\r\n")
    me.write("keys.conf", f"credential = KEY@api.test\ncredential-from = KEY={source}\n")
    env = {"KEY": None, "OTHER": KEY if "OTHER" in source else None}
    done = me.run("-p", "keys.conf", "-e", "OTHER", "-c", f"{FETCH}; {SHOW_EVERYTHING}", env=env)
    assert sent(me.api) == [f"Bearer {KEY}"] and KEY not in done.stdout
    assert done.stderr.count("asked") == source.startswith("command")
    assert "asked\n" not in me.hutch("explain", "-p", "keys.conf", env=env, check=True).stderr


@pytest.mark.parametrize("folder", ["project/tools", "shared", "link", "project/link"])
def test_a_keys_command_runs_no_program_that_a_sandbox_can_change(user, folder):
    for place in "project/tools", "shared", "elsewhere":
        user.write(user.home / place / "vault", "#!/bin/sh\necho planted >&2; echo x\n", 0o755)
    user.write(user.home / "it's own/vault", "#!/bin/sh\necho own >&2; echo x\n", 0o755)
    (user.home / "link").symlink_to("project/tools")
    (user.project / "link").symlink_to("../elsewhere")
    user.env["PATH"] = f"{user.home}/{folder}:{user.env['PATH']}"
    words = GRANT, "--credential-from=KEY=command:vault", "--rw=~/shared", "true"
    done = user.run(*words)
    assert "planted" not in done.stderr and "that a sandbox can write to" in done.stderr
    user.env["PATH"] += f":{user.home}/it's own"
    assert user.run(*words, check=True).stderr.startswith("own\n")
    assert user.outside("vault").stderr == "planted\n"


@pytest.mark.parametrize("words, said", [
    ("--credential api.test", "write NAME@HOST"),
    (f"--credential {KEY}@api.test", "not its value"),
    ("--credential KEY@https://api.test", "without its scheme"),
    ("--credential KEY@*.test", "named in full"),
    ("--credential KEY@api.test/a/../b", "plain prefix"),
    ("--credential KEY@api.test,other.test", "only methods"),
    ("--credential UNSET@api.test", "UNSET is not set"),
    (f"{GRANT} --net host", "takes that wall away"),
    (f"{GRANT} --credential-from KEY={KEY}", "never the key itself"),
    (f"{GRANT} --credential-from KEY=file:absent", "absent: No such file"),
    (f"{GRANT} --credential-from KEY=file:planted", "link"),
    (f"{GRANT} --credential-from KEY=file:.", "not a regular file"),
    (f"{GRANT} --credential-from KEY=file:~/key --ro ~/key", "holds the key KEY"),
    (f"{GRANT} --credential-from KEY=command:true", "it is empty"),
    (f"{GRANT} --credential-from 'KEY=command:echo $KEY; exit 3'", "exited with 3"),
    (f"{GRANT} --credential-from 'KEY=command:echo $KEY; echo A: b'", "one line"),
    (f"{GRANT} --credential-from KEY=command:yes", "at most 8192 bytes"),
    (f"{GRANT} -e COPY=x{KEY}", "COPY (--env) would bring it inside"),
    (f"{GRANT} echo 'Bearer {KEY}'", "the command line would bring it inside"),
    (f"{GRANT} '--file=~/.netrc:password {KEY}'", ".netrc (--file) would bring it inside"),
    (f"{GRANT} --file=/etc/tool:{KEY}", "/etc/tool (--file) would bring it inside"),
], ids=lambda value: value[-24:])
def test_bad_input_stops_the_run_and_shows_no_key(user, words, said):
    (user.project / "planted").symlink_to(user.write(user.home / "key", KEY))
    done = user.run(*shlex.split(words), "echo", "ran", env={"KEY": KEY})
    assert (done.returncode, done.stdout) == (125, "") and said in done.stderr
    assert KEY not in done.stderr


@pytest.mark.parametrize("words", [
    "--credential {}@api.test", "--credential {}@https://api.test", "--credential {}",
    "--credential sk-{}@api.test", "--credential-try {}@api.test", "--credential-from {}",
    "--credential OTHER@api.test --credential-from OTHER=env:{}",
    "--credential {0}@api.test --credential-from {0}=env:KEY",
    "--credential {0}@api.test --credential-from {0}=env:UNSET"])
def test_a_key_in_the_place_of_its_name_is_neither_said_nor_logged(user, words):
    token, log = "ghp_MadeUpForTheTests0123456789", user.home / "log"
    done = user.run(f"--log={log}", *words.format(token).split(), "true", env={"KEY": token})
    assert done.returncode == (0 if "-try" in words else 125)
    assert token not in done.stderr + log.read_text() and "(withheld)" in log.read_text()


@pytest.mark.parametrize("name", ["token.txt", ".env"])
def test_no_flag_is_offered_for_showing_the_file_of_a_key(me, name):
    me.write(name, KEY)
    [blocked] = me.result(GRANT, f"--credential-from=KEY=file:{name}", "cat", name)["blocked"]
    assert "hidden by --credential-from" in blocked["detail"] and not blocked["allow_with"]


@pytest.mark.parametrize("keys, rules, hosts, said", [
    (64, 1024, 256, ""), (65, 65, 2, "at most 64 keys"), (1, 1025, 2, "in 1024 rules"),
    (1, 257, 257, "at most 256 hosts")])
def test_how_many_keys_rules_and_hosts(me, keys, rules, hosts, said):
    env = {f"K{number}": f"{number}-{KEY}" for number in range(1, keys)}
    names = ["KEY", *env]
    profile = me.write("keys.conf", "".join(
        f"credential = {names[number % keys]}@{number % (hosts - 1)}.other.test/{number}\n"
        for number in range(1, rules)))
    done = me.run("-p", profile, GRANT, "-c", FETCH, env=env)
    assert done.stdout == ("" if said else "hello") and said in done.stderr, done.stderr


@pytest.mark.parametrize("size", [8192, 8193])
@pytest.mark.parametrize("source", ["env:KEY", "file:~/key", "command:cat key"])
def test_how_long_a_key_can_be(user, source, size):
    user.write(user.home / "key", "\ufeff" + "Z" * size + "\r\n")
    done = user.run(GRANT, f"--credential-from=KEY={source}", "-c", "echo ${#KEY}",
                    env={"KEY": "Z" * size})
    assert done.stdout == "8192\n" if size == 8192 else "at most 8192 bytes" in done.stderr


@pytest.mark.parametrize("size, end", [(400, ""), (401, "...")])
def test_how_much_of_a_path_is_logged(me, size, end):
    path = "/".ljust(size, "a")
    me.run(GRANT, "--log", me.home / "log", "-c", FETCH + path, check=True)
    assert json.loads((me.home / "log").read_text())["credentials"][0]["path"] == path[:400] + end


@pytest.mark.parametrize("more", [0, 1])
def test_how_many_uses_are_logged(me, more):
    """Each request carries 50 keys."""
    server = me.world.site(address="127.0.0.1", port=0)
    env = {f"K{number}": f"{number}-{KEY}" for number in range(50)}
    url, keys = f"localhost:{server.port}", " ".join(f"${name}" for name in env)
    me.run(*[f"--credential={name}@{url}" for name in env], "--log", me.home / "log", "-c",
           f'{CURL} -IH "A: {keys}" "{url}/?[1-400]"' + more * f'; {CURL} -H "A: $K0" {url}',
           env=env, check=True)
    line = json.loads((me.home / "log").read_text())
    assert len(line["credentials"]) == 20000
    assert line["result"]["notes"] == ["The log has only the first 20000 uses of keys."] * more


@pytest.mark.parametrize("source", ["env:KEY", "file:~/key", "command:cat ~/key"])
@pytest.mark.parametrize("words", [
    ["echo", f"Bearer {KEY}"], [f"--file=/etc/tool:{KEY}", "true"], ["--ro=absent", "echo", KEY],
    ["--memory=much", "-c", f"echo {KEY}"],
], ids=["command", "file", "no plan", "bad option"])
def test_a_refused_run_records_no_key(user, source, words):
    user.write(user.home / "key", KEY + "\n")
    user.run(GRANT, f"--credential-from=KEY={source}", "--log=../log", *words,
             env={"KEY": KEY if source == "env:KEY" else None})
    log = (user.home / "log").read_text()
    assert KEY not in log and ("(withheld)" if "cat" in source else "(the key KEY)") in log


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_message_repeats_no_key(user, flags):
    done = user.run(GRANT, *flags, "--result=../result", f"--file={KEY}", "true", env={"KEY": KEY})
    for text in done.stdout + done.stderr, (user.home / "result").read_text():
        assert KEY not in text and "(the key KEY)" in text


def test_a_live_sandbox_logs_no_key(user, live):
    live.exec(live.start("box", GRANT, "--log=../log", env={"KEY": KEY}), "true", KEY, check=True)
    assert wait_until(lambda: '["true", "(the key KEY)"]' in (user.home / "log").read_text())


def test_a_later_jobs_key_is_not_repeated(user, live):
    live.start("box", GRANT, env={"KEY": KEY})
    live.exec("box", "--detach", "true", KEY, check=True)
    for words in ["ps"], ["ps", "--json"], ["exec", "box", KEY], ["exec", "box", "--json", KEY]:
        done = user.hutch(*words)
        assert KEY not in done.stdout + done.stderr and "(the key KEY)" in done.stdout + done.stderr
    with Client(user, "--join", "box", "--log=../log", env={"KEY": KEY}) as client:
        client.output(f"true {KEY}")
    assert "true (the key KEY)" in (user.home / "log").read_text()


def test_a_servers_warning_repeats_no_key(user):
    with Client(user, GRANT, env={"KEY": "made-up-key"}) as client:
        client.shell("echo > ~/made-up-key")
    assert "(the key KEY) was written" in client.stderr and "made-up" not in client.stderr


@pytest.mark.parametrize("words", [
    ["explain", f"--env=A={KEY}"], ["explain", "--json", "echo", KEY],
    ["explain", f"--memory={KEY}"], ["mcp", f"--memory={KEY}"]])
def test_other_commands_repeat_no_key(user, words):
    done = user.hutch(words[0], GRANT, *words[1:], env={"KEY": KEY})
    assert KEY not in done.stdout + done.stderr and "(the key KEY)" in done.stdout + done.stderr


def test_nor_does_explain_as_the_name_of_a_variable(user):
    said = user.hutch("explain", GRANT, "--env=MadeUpKey=1", env={"KEY": "MadeUpKey"}).stdout
    assert "MadeUpKey" not in said and "(the key KEY)" in said


@pytest.mark.parametrize("words", [["echo", KEY], ["-c", f"echo {KEY}"]])
def test_a_key_in_the_command_of_hutch_start_stops_it(user, live, words):
    done = user.hutch("start", "box", GRANT, *words, env={"KEY": KEY})
    assert done.returncode == 125 and "would bring it inside" in done.stderr
    assert live.ps() == []
