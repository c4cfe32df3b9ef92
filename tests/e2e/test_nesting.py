"""Sandboxes inside a sandbox: --nesting and --if-inside."""

import json
import os

import pytest

from probes import inside, python

NESTING = "--nesting", "yes"


def outer(user, *options):
    """The words of `hutch run` for a sandbox in which hutch can be found."""
    return ["--ro", os.path.dirname(user.binary), *options]


def test_hutch_runs_inside_with_walls_of_its_own(user):
    user.write("sub/file")
    script = "id -u; unshare -U true || echo refused; touch f ../g; chown $(id -u) f; echo $?"
    script += "; sleep 1"  # long enough for the inner hutch to sample its memory
    result = user.result(*outer(user, *NESTING), user.binary, "run", "--json", "--user", "77",
                         "--workspace", "sub", "-c", script)
    inner = json.loads(result["stdout"])
    assert inner["stdout"] == "77\nrefused\n0\n" and "not permitted" in inner["stderr"]
    assert (user.project / "sub/f").exists() and not (user.project / "g").exists()
    assert result["blocked"] == []


def test_bubblewrap_runs_inside_and_the_hint_is_enough(user):
    command = [user.need("bwrap"), "--unshare-all", "--uid", "0", "--ro-bind", "/", "/", "--proc",
               "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "sh", "-c",
               "touch /tmp/f && chown 0 /tmp/f && echo $$"]
    refused = user.result(*command)
    assert [each["allow_with"] for each in refused["blocked"]] == ["--nesting yes"]
    result = user.result(*refused["blocked"][0]["allow_with"].split(), *command)
    assert (result["stdout"], result["blocked"]) == ("2\n", [])


@pytest.mark.slow
def test_chromium_keeps_its_own_sandbox(user):
    user.write("page.html", "<script>document.write('sum', 1 + 1)</script>")
    command = [user.need("chromium"), "--headless", "--disable-gpu", "--disable-quic",
               "--no-first-run", "--disable-background-networking", "--disable-component-update",
               "--disable-sync", "--dump-dom", "page.html"]
    options = "--ro", "/etc/chromium.d", "--timeout", "90"
    assert "sum2" in user.run(*options, *NESTING, *command).stdout
    assert "sum2" not in user.run(*options, *command).stdout


def test_the_outer_walls_hold_in_a_nested_namespace(user):
    user.git("init", "-q")
    user.write(".env", "KEY=secret")
    user.write("../shown/file", "kept")
    done = user.run(*NESTING, "--ro", "../shown", "unshare", "-Urm", "sh", "-c", """
        mkdir /tmp/a /tmp/b /tmp/c; mount -t tmpfs none /tmp/c && echo mounts
        mount -o remount,bind,rw ../shown; echo changed > ../shown/file
        umount .env; umount -l .git; mount --bind . /tmp/a
        mount -t overlay -o "lowerdir=$PWD:/tmp/c" none /tmp/b
        cat .env /tmp/a/.env /tmp/b/.env; echo planted > .git/hooks/pre-commit""")
    assert done.stdout == "mounts\n"
    assert (user.home / "shown/file").read_text() == "kept"
    assert not (user.project / ".git/hooks/pre-commit").exists()
    assert inside(user, "print(call(321, 280, 9999, 0, 0))", *NESTING) == "EPERM"


def test_a_guarded_path_that_was_moved_is_named(user):
    user.git("init", "-q")
    move = python("""
libc.mount(b"none", b"/tmp", b"tmpfs", 0, None), os.chdir("/tmp")
call(155, 41, b".", b"."), libc.umount2(b".", 2)  # pivot_root, and let go of the old root
os.rename(".git", "moved", src_dir_fd=3, dst_dir_fd=3), os.mkdir(".git", dir_fd=3)""")
    assert user.result(*NESTING, "unshare", "-Urm", "true")["notes"] == []
    notes = user.result(*NESTING, "sh", "-c", 'unshare -Urm "$@" 3<.', "sh", *move)["notes"]
    assert [note.split()[0] for note in notes if "moved or replaced" in note] == [
        f"{user.project}/.git"]


def test_explain_lists_what_is_thinned(user):
    def rows(*options):
        process = json.loads(user.hutch("explain", "--json", *options).stdout)["process"]
        return "\n".join(row["value"] for row in process if row["name"] == "thinned")
    assert "Unix sockets" in rows(*NESTING) and "guarded paths" in rows(*NESTING)
    assert rows() == ""


def test_root_may_nest_only_as_another_user(root, user):
    refused = root.result(*NESTING, "touch", "ran")
    assert refused["status"] == "setup_failed" and "not for root" in refused["message"]
    assert root.run(*NESTING, "--workspace", user.project, "unshare", "-Urmpf", "--mount-proc",
                    "true").returncode == 0


def test_without_nesting_both_ways_out_are_named(user):
    done = user.run(*outer(user), user.binary, "run", "touch", "ran")
    assert done.returncode == 125 and not (user.project / "ran").exists()
    assert "--nesting yes" in done.stderr and "--if-inside run" in done.stderr
    assert "ocker" not in done.stderr and "--allow-syscall" not in done.stderr


def as_is(user, *words, options=(), **more):
    return user.result(*outer(user, *options), "env", "-u", "HUTCH", user.binary, "run",
                       "--if-inside", "run", *words, **more)


def test_if_inside_runs_the_command_as_it_is(user):
    user.write("sub/file")
    result = as_is(user, "--chdir", "sub", "-e", "A=b", "-c", "ls; cat; echo $A; exit 3",
                   input="in\n")
    assert (result["stdout"], result["exit_code"], result["blocked"]) == ("file\nin\nb\n", 3, [])
    assert "runs as it is" in result["stderr"]
    assert as_is(user, "-q", "true")["stderr"] == ""
    assert as_is(user, "no-such-program")["exit_code"] == 127


def test_if_inside_merges_output(user):
    done = as_is(user, "--json", "--merge-output", "-c", "echo 1; echo 2 >&2; echo 3")
    assert json.loads(done["stdout"])["stdout"] == "1\n2\n3\n"


def test_if_inside_still_gives_a_result(user):
    inner = json.loads(as_is(user, "--json", "-c", "seq 50000; echo e >&2; exit 4")["stdout"])
    assert (inner["status"], inner["exit_code"], inner["stderr"]) == ("exited", 4, "e\n")
    assert inner["stdout"].split() == [str(number) for number in range(1, 50001)]
    assert set(inner["limits_by"].values()) == {None} and "as it is" in inner["notes"][0]
    assert as_is(user, "--timeout", "50ms", "sleep", "20")["exit_code"] == 124


@pytest.mark.parametrize("option", ["--draft=d", "--discard"])
def test_if_inside_never_drops_a_draft(user, option):
    assert as_is(user, option, "touch", "ran")["exit_code"] == 125
    assert not (user.project / "ran").exists()


def test_if_inside_builds_a_sandbox_wherever_it_can(user):
    assert as_is(user, "--user", "77", "id", "-u", options=NESTING)["stdout"] == "77\n"
    done = user.run("--if-inside", "run", "--user", "77", "id", "-u", env={"HUTCH": "1"})
    assert done.stdout == "77\n"
