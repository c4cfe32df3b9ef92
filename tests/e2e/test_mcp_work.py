"""The tools of `hutch mcp` for files, background jobs and named shells, and --join."""

import base64
import json
import re

import pytest
from mcp_client import META, Client, text_of

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 100 + b"x"


def texts(answer):
    return [block["text"] for block in answer["content"]]


def refusal(answer):
    assert answer["isError"], answer
    return text_of(answer)


def look(client, job, **arguments):
    return client.call("job", job=job, **arguments)["structuredContent"]


def kept_in(text):
    return re.search(r"The whole output is in (\S+)\.", text)[1]


def await_output(client, job, wanted, **arguments):
    seen = look(client, job, **arguments)["stdout"]
    for _ in range(300):
        if wanted in seen:
            return seen
        seen += look(client, job, wait=0.1)["stdout"]
    pytest.fail(seen)


@pytest.mark.parametrize("options", [[], ["--draft", "d"], ["--fresh"]])
def test_files_are_written_edited_and_read(anyone, options):
    script = anyone.write("run.sh", "echo one\n", 0o755)
    with Client(anyone, *options) as client:
        assert not client.call("write_file", path="a b/c/é.txt", content="ß\n")["isError"]
        assert "line 1" in text_of(client.call("edit_file", path="run.sh", old="one", new="1 2 3"))
        assert client.output("./run.sh; cat 'a b/c/é.txt'") == "1 2 3\nß\n"
        client.call("edit_file", path="run.sh", old=" 2 3", new="")
        assert texts(client.call("read_file", path="run.sh")) == ["echo 1\n"]
        client.call("write_file", path="run.sh", content="")
        assert texts(client.call("read_file", path="run.sh")) == ["hutch: The file is empty."]
    assert script.read_text() == ("echo one\n" if "--draft" in options else "")


def test_a_file_is_read_in_pages_and_a_picture_whole(user):
    lines = [f"line {number}\n" for number in range(1, 20001)]
    user.write("long", "".join(lines))
    user.write("wide", "x" * 100000)
    user.write("plot", PICTURE)
    user.write("latin", b"caf\xe9\n")
    with Client(user) as client:
        page, remark = texts(client.call("read_file", path="long", offset=3, limit=2))
        assert page == "line 3\nline 4\n" and "offset 5;" in remark
        whole, offset = "", [1]
        while offset:
            page, *remark = texts(client.call("read_file", path="long", offset=int(offset[0])))
            whole, offset = whole + page, re.findall(r"offset (\d+)", str(remark))
        assert whole == "".join(lines)
        assert "ends at line 20000" in refusal(client.call("read_file", path="long", offset=20001))
        assert "not UTF-8" in texts(client.call("read_file", path="latin"))[1]
        assert "32000 bytes of line 1" in texts(client.call("read_file", path="wide"))[1]
        assert client.call("read_file", path="plot")["content"] == [
            {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PICTURE).decode()}]


def test_a_mistake_with_a_file_is_named_and_changes_nothing(user):
    file = user.write("f", "aaa\nb\n")
    user.write("huge.png", PICTURE * 200)
    with Client(user, "--file-size", "1M") as client:
        client.output("mkfifo /tmp/pipe")
        for path, why in {"none": "No such file", ".": "is a folder", "/bin/sh": "neither text",
                          "/tmp/pipe": "not a regular", "huge.png": "scale it down"}.items():
            assert why in refusal(client.call("read_file", path=path))
        for old, why in {"aa": "more than once", "c": "does not occur", "": "is empty"}.items():
            assert why in refusal(client.call("edit_file", path="f", old=old, new="x"))
        assert "too large" in refusal(client.call("write_file", path="f", content="x" * 2000000))
        assert "directory" in refusal(client.call("write_file", path="new/", content=""))
    assert file.read_text() == "aaa\nb\n" and not (user.project / "new").exists()


def test_file_tools_have_the_view_and_rights_of_a_command(anyone):
    outside = anyone.write(anyone.home / "outside", "private")
    anyone.write(".env", "KEY=private")
    kept = anyone.write("kept", "public")
    anyone.write("locked", "private", 0o000)
    (anyone.project / "link").symlink_to(outside)
    with Client(anyone, "--ro", "kept", env={"UNPASSED": "private"}) as client:
        assert texts(client.call("read_file", path="kept")) == ["public"]
        for path in outside, "link", ".env", "locked":
            assert "private" not in str(client.call("read_file", path=str(path)))
            client.call("write_file", path=str(path), content="changed")
        assert "Read-only" in refusal(client.call("edit_file", path="kept", old="p", new="q"))
        assert "--rw .env" in refusal(client.call("write_file", path=".env", content=""))
    assert (outside.read_text(), kept.read_text()) == ("private", "public")


def test_file_tools_do_not_open_their_own_process(user):
    """It has not run a program, so it is still a copy of the server."""
    with Client(user) as client:
        assert "Name:" in client.output("cat /proc/self/status")
        assert "is in /proc" in refusal(client.call("read_file", path="/proc/self/status"))
        assert "own program" in refusal(client.call("read_file", path="/proc/self/exe"))


def test_edits_sent_at_once_all_arrive_before_a_later_command(user):
    file = user.write("f", "".join(f"<{n}>" for n in range(100)))
    with Client(user) as client:
        for n in range(100):
            client.send("tools/call", name="edit_file",
                        arguments={"path": "f", "old": f"<{n}>", "new": f"{n},"})
        assert client.output("cat f") == file.read_text() == "".join(f"{n}," for n in range(100))


def test_variables_are_for_one_call_and_a_named_shell_keeps_its_own(user):
    with Client(user) as client:
        assert client.output('echo "$A"', env={"A": "it's $x"}) == "it's $x\n"
        assert "not the name" in refusal(client.call("run_shell", command=":", env={"A=": ""}))
        first = client.begin("sleep 0.2; cd /tmp; export B=\"'\n\"; unset PAGER; f() { echo f; }; "
                             "exit 3", shell="one")
        show = 'echo "$PWD|$A|$B|$PAGER"'
        assert client.output(show + "; f", shell="one", env={"A": "'"}) == "/tmp|'|'\n|\nf\n"
        assert client.finish(first)["exit_code"] == 3
        assert client.shell("cd /; sleep 60", shell="one", timeout=0.2)["timed_out"]
        assert client.shell("trap : EXIT; cd ../usr; false", shell="one")["exit_code"] == 1
        assert client.output("pwd #" + "x" * 200000, shell="one") == "/usr\n"
        assert client.output(show, shell="two") == client.output(show) == f"{user.project}|||cat\n"


def test_a_named_shell_enters_and_leaves_a_virtualenv(user):
    with Client(user) as client:
        def run(command):
            return client.output(command, shell="a")

        outside = run("command -v python3")
        run("python3 -m venv --without-pip /tmp/v; . /tmp/v/bin/activate; A=(1 '2 3'); umask 27")
        run("cd /tmp; IFS=:")
        assert run('command -v python3; echo "${A[1]}"; umask; cd -; deactivate') == (
            f"/tmp/v/bin/python3\n2 3\n0027\n{user.project}\n")
        assert run("command -v python3") == outside
        assert "hutch" not in client.shell("set -x; :", shell="a")["stderr"]
        job = client.shell("echo $TERM $A", shell="a", background=True)["job"]
        assert look(client, job, wait=True)["stdout"] == "dumb 1\n"


def test_a_running_job_tells_each_wall_once_and_drops_overdrawn_lines(user):
    user.write(".env", "KEY=private")
    with Client(user) as client:
        client.shell(r"cat .env; printf '1%%\r2%%\r\33[Kdone\r\n'; touch /tmp/on; cat",
                     background=True)
        client.output("until [ -e /tmp/on ]; do sleep 0.05; done")
        first = look(client, 1, input="end\n")
        assert first["stdout"].startswith("done\n") and ".env" in str(first["blocked"])
        assert text_of(client.call("job", job=1, kill=True)).startswith(
            "job 1 ended, exit code 143\nhutch: Killed by the job tool.\n")
        assert look(client, 1)["blocked"] == []


def test_a_model_drives_pdb(anyone):
    anyone.write("bug.py", "x = 6\nbreakpoint()\nprint('\\033[1mdone\\033[m')\nexit(4)\n")
    with Client(anyone) as client:
        started = client.shell("python3 bug.py", background=True)
        assert (started["job"], started["status"]) == (1, "running")
        await_output(client, 1, "(Pdb) ")
        assert await_output(client, 1, "(Pdb) ", input="p x * 7\n") == "42\n(Pdb) "
        ended = look(client, 1, input="c\n", wait=30)
        assert (ended["status"], ended["exit_code"], ended["stdout"]) == ("exited", 4, "done\n")
        assert "has ended" in refusal(client.call("job", job=1, input="more\n"))
        assert "no job 2" in refusal(client.call("job", job=2))


def test_jobs_are_interrupted_killed_bounded_and_logged(user):
    with Client(user, "--log", user.home / "log") as client:
        for _ in range(32):
            client.shell("echo up; sleep 600", background=True)
        assert "kill one" in refusal(client.call("run_shell", command=":", background=True))
        await_output(client, 1, "up")
        assert "4095" in refusal(client.call("job", job=1, input="x" * 5000))
        assert look(client, 1, input="\x03", wait=30)["exit_code"] == 130
        assert look(client, 2, kill=True)["status"] == "cancelled"
        loud = look(client, client.shell("seq 500000", background=True)["job"], wait=60)
        assert loud["truncated"] and loud["stdout"].endswith("\n500000\n")
        assert len(loud["stdout"]) < 8200 and "The last 1 MiB" in loud["notes"][0]
        assert look(client, 3)["status"] == "running"
    lines = [json.loads(line) for line in (user.home / "log").read_text().splitlines()]
    assert sum("echo up; sleep 600" in line["command"] for line in lines) == 32
    assert any("\x03" in line["command"] for line in lines)


def test_cut_output_is_kept_inside_within_a_bound(user):
    with Client(user) as client:
        [note] = client.shell("seq 100000")["notes"]
        client.output(f"seq 100000 | cmp - {kept_in(note)}")
        assert "first 8 MiB" in client.shell("head -c 20M /dev/zero")["notes"][0]
        for _ in range(8):
            client.shell("seq 10000")
        assert client.output("ls /tmp/hutch-output | wc -l") == "8\n"


def test_the_cut_output_of_a_job_and_of_a_diff_is_kept_too(user):
    with Client(user, "--draft", "d") as client:
        client.shell("seq 10000 | tee numbers", background=True)
        client.output("cmp numbers " + kept_in(text_of(client.call("job", job=1, wait=30))))
        diff = kept_in(text_of(client.call("show_changes")))
        assert client.output(f"grep -c '^+[0-9]' {diff}") == "10000\n"


def test_cut_output_does_not_fill_a_small_tmp(user):
    with Client(user, "--tmp-size", "1M") as client:
        assert "too little room" in client.shell("head -c 32769 /dev/zero")["notes"][0]
        assert client.output("find /tmp -type f") == ""
        assert kept_in(client.shell("head -c 32768 /dev/zero")["notes"][0])


def test_progress_is_told_to_a_client_that_asks(user):
    with Client(user) as client:
        client.send("tools/call", name="run_shell", _meta={**META, "progressToken": "t"},
                    arguments={"command": "echo a; echo b; sleep 600"})
        told = [client.read()["params"]]
        while "message" not in told[-1] or len(told) < 2:
            told.append(client.read()["params"])
        assert told[-1] == {"progressToken": "t", "progress": len(told), "message": "b"}


def test_changes_can_be_narrowed(user):
    with Client(user, "--draft", "d") as client:
        client.output("echo first > a; echo second > ./-b")
        diff = text_of(client.call("show_changes", paths=["-b"]))
        assert "+second" in diff and "first" not in diff
        stat = text_of(client.call("show_changes", stat=True))
        assert "-b" in stat and "second" not in stat


def test_join_serves_the_tools_in_a_live_sandbox(user, live):
    user.write("hidden", "private\n")
    live.start("box", "--draft", "d", "--hide", "hidden")
    live.exec("box", "-c", "echo shared > /tmp/note", check=True)
    with Client(user, "--join", "box") as client:
        assert texts(client.call("read_file", path="/tmp/note")) == ["shared\n"]
        assert client.output("cat hidden; echo $A", env={"A": "1"}) == "1\n"
        client.call("write_file", path="new", content="made\n")
        assert "+made" in text_of(client.call("show_changes"))
        assert "whole output" in client.shell("seq 100000")["notes"][0]
        client.shell("cat", background=True)
        assert await_output(client, 1, "hi", input="hi\n") == "hi\n"
    assert live.exec("box", "cat", "new").stdout == "made\n"
    assert not (user.project / "new").exists()
    for words, why in (["box", "--ro", "."], "give it to hutch start"), (["other"], "other"):
        done = user.hutch("mcp", "--join", *words)
        assert done.returncode == 125 and why in done.stderr


def test_a_joined_servers_log_is_out_of_reach(anyone, live):
    with Client(anyone, "--join", live.start("box"), "--log", "audit") as client:
        client.shell("touch control; echo forged > audit; mv audit moved")
    assert (anyone.project / "control").exists() and not (anyone.project / "moved").exists()
    assert json.loads((anyone.project / "audit").read_text())["result"]["exit_code"] == 1


def test_a_joined_server_shows_the_sandboxs_draft_whatever_its_profile_names(user, live):
    user.write(".hutch.conf", "draft = other\n")
    user.hutch("trust", check=True)
    with Client(user, "--join", live.start("box", "--draft", "d")) as client:
        client.output("echo made > new")
        assert "+made" in text_of(client.call("show_changes"))
