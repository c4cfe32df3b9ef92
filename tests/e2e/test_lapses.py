"""What the host changes while a sandbox stands: guarded files, and the folders it is built on."""

import re
import subprocess

import pytest

from mcp_client import Client

SAVES = {
    "sed": "sed -i s/old/new/ {0}",
    "rename and keep": "mv {0} kept; echo new > {0}",
    "remove and write": "rm {0}; sleep 0.1; echo new > {0}",
}


def until(condition):
    return f"for n in $(seq 300); do {condition} && break; sleep 0.01; done"


def run_and_change(user, change, then, *options):
    """Makes the change on the host once the run is under way, and gives what `then` printed."""
    with user.start(user.binary, "run", *options, "-c", f"sleep 0.1; echo; read _; {then}",
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                    text=True) as run:
        run.stdout.readline()
        user.shell(change)
        return run.communicate("\n", timeout=30)


@pytest.mark.parametrize("save", SAVES)
def test_a_secret_that_is_saved_during_a_run_is_hidden_again(anyone, save):
    anyone.write(".env", "old\n")
    anyone.write("plain", "old\n")
    anyone.run("true")  # the next run has a prepared root, on the workspace's own device
    out, err = run_and_change(anyone, SAVES[save].format(".env") + "; sed -i s/old/new/ plain",
                              until("[ ! -s .env ]") + "; cat .env plain")
    assert out == "new\n" and (anyone.project / ".env").read_text() == "new\n"
    assert re.search(r"/\.env was replaced from outside, which left it readable inside for up to "
                     r"\d+ms", err)


def test_the_guard_returns_without_waiting_for_the_next_look(user):
    """Each save would take 250 ms at the pace of the regular looks. Load slows only some."""
    user.write(".env", "old\n")
    save = ("for n in $(seq 20); do sed -i s/old/old/ .env; touch saved; "
            "while [ -e saved ]; do sleep 0.005; done; date +%s.%N; done")
    watch = "while [ ! -e done ]; do [ -e saved -a ! -s .env ] && rm saved; sleep 0.005; done"
    with user.start(user.binary, "run", "-c", f"sleep 0.1; echo; {watch}", stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE, text=True) as run:
        run.stdout.readline()
        ends = user.shell(f"trap 'touch done' EXIT; {save}", timeout=30).stdout.split()
        assert sorted(float(b) - float(a) for a, b in zip(ends, ends[1:]))[4] < 0.15
        assert "replaced from outside 20 times" in run.communicate(timeout=30)[1]


def test_a_burst_of_saves_ends_no_run_and_each_file_is_named(user):
    user.write(".env", "old\n")
    user.write(".netrc", "old\n")
    user.write("burst.py", "import os, time\nend = time.monotonic() + 0.5\n"
               "while time.monotonic() < end:\n"
               "    open('new', 'w').write('new'); os.rename('new', '.env')\n"
               "open('new', 'w').write('new'); os.rename('new', '.netrc')\n")
    out, err = run_and_change(user, "python3 burst.py",
                              until("[ ! -s .env -a ! -s .netrc ]") + "; cat .env .netrc; echo end")
    assert out == "end\n" and "/.env was replaced" in err and "/.netrc was replaced" in err


def test_gits_configuration_is_read_only_again(anyone):
    anyone.git("init")
    out, err = run_and_change(anyone, "git config some.thing 1",
                              until("[ ! -w .git/config ]") + "; echo '#' >> .git/config || "
                              "git config some.thing", "--git", "rw")
    assert out == "1\n" and "config was replaced from outside, which left it writable" in err


def test_a_token_that_git_is_given_during_a_run_is_covered(user):
    user.git("init")
    user.git("remote", "add", "origin", "https://user:swordfish@example.org/repo")
    out, err = run_and_change(user, "git config some.thing 1",
                              until("! grep -q swordfish .git/config") + "; cat .git/config")
    assert "example.org" in out and "swordfish" not in out and "left it readable" in err


def test_a_run_ends_if_a_guard_cannot_be_put_back(user):
    user.write(".env", "old\n")
    failing = ["strace", "-fo", "/dev/null", "-e", "inject=setgid:error=EIO"]
    with user.start(*failing, user.binary, "run", "-c", "sleep 0.1; echo; sleep 5; cat .env",
                    stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        run.stdout.readline()
        user.shell(SAVES["sed"].format(".env"))
        out, err = run.communicate(timeout=30)
    assert (run.returncode, out) == (137, "") and "a guard could not be put back" in err


def test_a_run_in_which_nothing_is_replaced_says_nothing(user):
    user.git("init")
    user.write("deep/.env", "old\n")
    for options in [], ["--git", "rw"], ["--discard", "--draft-by", "copy"]:
        done = user.run(*options, "-c", "exec 2> /dev/null; echo > deep/.env; sleep 0.15")
        assert "replaced" not in done.stderr


def test_a_background_process_between_calls_meets_the_guard_again(user):
    user.write(".env", "old\n")
    with Client(user) as client:
        client.output(f"({until('[ -e go ]')}; {until('[ ! -s .env ]')}; cp .env a; mv a seen) &")
        user.shell(f"sed -i s/old/new/ .env; echo new > .env.local; touch go; "
                   f"{until('[ -e seen ]')}")
        assert (user.project / "seen").read_text() == ""
        first, second, third = client.shell("true")["notes"]
        assert "/.env was replaced" in first and "/.env.local appeared" in second
        assert "Other processes ran" in third  # the one that read the hidden file
        user.shell("sed -i s/new/newer/ .env")
        assert client.shell("true")["notes"] == []


@pytest.mark.parametrize("what", ["project", "data"])
@pytest.mark.parametrize("options", [[], ["--draft", "d"]], ids=str)
def test_a_folder_that_the_host_replaces_gets_a_new_sandbox(user, what, options):
    user.write(user.home / "data/old")
    user.write("old")
    with Client(user, "--ro", "~/data", *options) as client:
        client.output("touch /tmp/scratch")
        user.shell(f"mv {what} moved; mkdir {what}; touch {what}/new", cwd=user.home)
        result = client.shell(f"ls {user.home / what}; test ! -e /tmp/scratch")
        assert (result["stdout"], result["exit_code"]) == ("new\n", 0)
        assert f"/{what} was replaced from outside, and a new one" in result["notes"][0]
        assert client.shell("true")["notes"] == []
