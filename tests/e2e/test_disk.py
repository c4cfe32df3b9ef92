"""--disk, and the guard against a sandbox that fills a disk."""

import json
import shlex

import pytest

from mcp_client import Client

MIB = 1 << 20

# Each adds 40M and no more. It then waits, unless it is about a short run.
WAYS = {
    "one file": "head -c 40M /dev/zero > f; sleep 10",
    "a short run": "head -c 40M /dev/zero > f",
    "an old file": "head -c 40M /dev/zero >> old; sleep 10",
    "small files": "head -c 40M /dev/zero | split -b 16K -a 3; sleep 10",
    "reserved space": "fallocate -n -l 40M old; sleep 10",
    "a deleted file": "exec 3> f; rm f; head -c 40M /dev/zero >&3; sleep 10",
    "a closed folder": "mkdir d; exec 3> d/f; chmod 0 d; head -c 40M /dev/zero >&3; sleep 10",
}


def assert_ended(result, allow_with):
    assert (result["status"], result["exit_code"]) == ("signaled", 137), result
    assert [(each["wall"], each["allow_with"]) for each in result["blocked"]] == [
        ("disk", allow_with)]
    assert result["limits_by"]["disk"] == "watch"


@pytest.mark.parametrize("way", WAYS)
def test_going_over_ends_the_sandbox(user, way):
    user.write("old", "text")
    assert_ended(user.result("--disk", "10M", "-c", f"{WAYS[way]}; : > finished"), "--disk 20M")
    # The count at the end would give the same verdict, but only a short run may get that far.
    assert way == "a short run" or not (user.project / "finished").exists()


@pytest.mark.parametrize("options, place", [
    (["--draft", "d"], "."), (["--draft", "d", "--draft-by", "copy"], "."), (["--discard"], "."),
    (["--home", "keep"], "~"), (["--rw", "../other"], "../other")])
def test_every_place_counts(anyone, options, place):
    anyone.write("../other/file")
    fill = f"head -c 15M /dev/zero > {place}/"
    result = anyone.result("--disk", "10M", *options, "-c", fill + "f")
    assert_ended(result, "--disk 20M")
    assert anyone.result("--disk", "20M", *options, "-c", fill + "g")["status"] == "exited"


def test_only_what_is_added_counts(user):
    user.write("old", bytes(30 * MIB))
    result = user.result("--disk", "10M", "-c", """set -e
        for i in 1 2 3 4; do head -c 6M /dev/zero > f; sync f; sleep 0.02; done
        ln f g; ln f h; truncate -s 1G sparse
        dd if=/dev/zero of=old bs=1M count=30 conv=notrunc
        fallocate -l 30M old
        head -c 30M /dev/zero > /tmp/scratch; fallocate -l 30M /tmp/reserved
        rm old; head -c 30M /dev/zero > new; sleep 0.05""")
    assert (result["status"], result["exit_code"], result["blocked"]) == ("exited", 0, []), result
    assert result["limits_by"]["disk"] == "watch"


def test_space_that_is_over_the_size_is_never_reserved(user):
    assert_ended(user.result("--disk", "10M", "fallocate", "-l", "200M", "f"), "--disk 20M")
    assert not (user.project / "f").exists() or (user.project / "f").stat().st_blocks == 0


def on_own_disk(size, script):
    """Words that run the script in a folder on a new tmpfs. $DROP runs a program without caps."""
    return ["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", f"""
        mount -t tmpfs -o size={size} own "$PWD"; mkdir "$PWD/work"; cd "$PWD/work"
        DROP='setpriv --inh-caps=-all --ambient-caps=-all'
        {script}""", "sh"]


def test_a_lasting_sandbox_is_charged_with_its_calls_and_not_with_the_hosts_writes(user):
    """On a disk of its own, since what other tests write during a call can be charged too."""
    with Client(user, "--disk", "10M", under=on_own_disk("8G", 'exec $DROP "$@"')) as client:
        client.output("head -c 6M /dev/zero > a")
        user.shell(f"head -c 30M /dev/zero > /proc/{client.process.pid}/cwd/the-hosts")
        client.output("true")
        assert client.shell("head -c 30M /dev/zero > b")["status"] == "signaled"
        assert client.output("rm b; echo on") == "on\n"


def test_the_size_is_explained_and_checked(user):
    def row(*options):
        limits = json.loads(user.hutch("explain", "--json", *options).stdout)["limits"]
        return next((each["value"], each["by"]) for each in limits if each["name"] == "disk")
    assert row() == row("-p", "strict") == row("--disk=1G", "--disk=auto") == ("auto", "watch")
    assert (row("--disk", "1g"), row("--disk", "none")) == (("1G", "watch"), ("none", None))
    assert "did you mean 500M" in user.run("--disk", "500", "true").stderr


def on_a_small_disk(user, script, *options, beside=":"):
    """Runs in a workspace of 128M, which only this test sees. Gives the result and the space left.

    `beside` runs outside the sandbox, once the script has made the file `started`.
    """
    run = shlex.join([user.binary, "run", "--json", *options, "-c", script])
    done = user.outside(*on_own_disk("128M", f"""
        $DROP {run} &
        timeout 30 sh -c 'until [ -e started ]; do sleep 0.01; done'
        {beside}
        wait; stat -fc '%a %S' ."""), check=True)
    result, space = done.stdout.splitlines()
    blocks, size = space.split()
    return json.loads(result), int(blocks) * int(size)


# The pause leaves hutch time for its samples on a machine that is busy with other tests.
SLOWLY = "for i in $(seq {}); do head -c 2M /dev/zero {} || break; sleep 0.01; done"


@pytest.mark.parametrize("way", [
    SLOWLY.format(70, ">> f"), SLOWLY.format(70, "> $i"), "fallocate -l 125M f",
    "exec 3> f; rm f; " + SLOWLY.format(70, ">&3")])
def test_a_sandbox_that_fills_the_disk_is_ended_first(user, way):
    result, left = on_a_small_disk(user, f"touch started; {way}")
    assert_ended(result, "--disk none")
    assert "about to fill the disk" in result["message"] and left > MIB
    assert str(user.project) in result["message"]


def test_disk_none_lets_it_fill_the_disk(user):
    result, left = on_a_small_disk(user, "touch started; " + SLOWLY.format(70, ">> f"),
                                   "--disk", "none")
    assert (result["status"], result["blocked"], left) == ("exited", [], 0)


@pytest.mark.parametrize("before, meanwhile", [
    (":", ":"),
    (SLOWLY.format(35, ">> mine"), "echo line >> log"),
])
def test_a_sandbox_is_spared_when_something_else_fills_the_disk(user, before, meanwhile):
    script = f"{before}; touch started; until [ -e full ]; do {meanwhile}; sleep 0.01; done"
    result, left = on_a_small_disk(user, script, beside=SLOWLY.format(70, ">> f") + "; touch full")
    assert (result["status"], result["blocked"], left) == ("exited", [], 0)


def test_a_sandbox_that_rewrites_a_file_is_spared_too(user):
    """Its writes keep pace with the disk's growth, so only a count of its files clears it."""
    script = """touch started; until [ -e full ]; do
        dd if=/dev/zero of=f bs=1M count=4 conv=notrunc; sleep 0.01; done"""
    result, left = on_a_small_disk(user, script,
                                   beside=SLOWLY.format(70, ">> ../f") + "; touch full")
    assert (result["status"], result["blocked"], left) == ("exited", [], 0)


def test_a_disk_that_is_nearly_full_can_still_be_used(user):
    script = "touch started; until [ -e full ]; do sleep 0.01; done; " + SLOWLY.format(2, ">> g")
    result, left = on_a_small_disk(user, script, beside="head -c 116M /dev/zero > f; touch full")
    assert (result["status"], result["blocked"], left) == ("exited", [], 8 * MIB)
