"""Input and output through files, pipes and sockets."""

import hashlib
import os
import random
import re
import signal
import socket
import subprocess

import pytest

DATA = random.Random(1).randbytes(3_000_000)


def test_an_input_file_cannot_be_reopened_for_writing(anyone):
    decoy = anyone.write(anyone.base / "input", "whole\n")
    script = "{} bash -c 'echo changed > /dev/stdin; echo ran' < " + str(decoy)
    assert anyone.shell(script.format("$HUTCH_BIN run")).stdout == "ran\n"
    assert decoy.read_text() == "whole\n"
    anyone.shell(script.format(""))
    assert decoy.read_text() == "changed\n"


def test_an_appended_log_cannot_be_truncated(anyone):
    log = anyone.write(anyone.base / "log", "old\n")
    script = "{} bash -c 'echo new > /dev/stdout' >> " + str(log)
    anyone.shell(script.format("$HUTCH_BIN run"))
    assert log.read_text() == "old\nnew\n"
    anyone.shell(script.format(""))
    assert log.read_text() == "new\n"


def test_a_folder_as_input_is_no_way_out(anyone):
    script = "{} sh -c 'ls /dev/stdin/; echo ran' < " + str(anyone.base)
    assert anyone.shell(script.format("")).stdout == "home\nran\n"
    assert anyone.shell(script.format("$HUTCH_BIN run")).stdout == "ran\n"


@pytest.mark.parametrize("form", ["{} < list", "cat list | {}"])
def test_unread_input_is_left_for_the_caller(user, form):
    user.write("list", "".join(f"{n}\n" for n in range(6)))
    loop = "while read x; do $HUTCH_BIN run -c \"%s echo $x\\$y\"; done"
    assert user.shell(form.format(loop % "")).stdout.split() == list("012345")
    assert user.shell(form.format(loop % "read y;")).stdout.split() == ["01", "23", "45"]


@pytest.mark.parametrize("form", ["{} < data", "cat data | {}"])
def test_a_large_input_is_shared_exactly(user, form):
    user.write("data", DATA)
    script = form.format("($HUTCH_BIN run head -c 1234567; cat)")
    assert user.shell(script, text=False).stdout == DATA


@pytest.mark.parametrize("reads", ["", "read x;"])
def test_an_input_file_is_not_wound_back_under_a_caller_who_read_on(user, reads):
    script = reads + "echo; until [ -e done ]; do sleep 0.01; done"
    with user.write("list", "1\n2\n3\n").open("rb", buffering=0) as file, user.start(
            user.binary, "run", "-c", script, stdin=file, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        file.read(4)
        user.write("done")
        assert (run.wait(30), file.read()) == (0, b"3\n")


def test_sockets_as_input_and_output(user):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"one\ntwo\n")
        user.run("-c", "read x; echo got $x", stdin=theirs, stdout=theirs, check=True)
        assert (ours.recv(99), theirs.recv(99)) == (b"got one\n", b"two\n")


def test_reading_ahead_does_not_wait_for_a_quiet_connection(user):
    with socket.create_server(("127.0.0.1", 0)) as server, \
            socket.create_connection(server.getsockname()) as ours, server.accept()[0] as theirs:
        ours.sendall(b"one\n")
        done = user.run("--read-ahead", "-c", "read x; echo got $x", stdin=theirs, timeout=30)
    assert done.stdout == "got one\n"


@pytest.mark.parametrize("size", [4096, 4097])
def test_a_packet_arrives_up_to_4096_bytes(user, size):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        with ours:
            ours.send(b"x" * size)
            ours.send(b"y")
        assert user.run("cat", stdin=theirs).stdout == "x" * 4096 + "y"


def test_an_input_that_stays_open_does_not_hold_hutch(user):
    reader, writer = os.pipe()
    assert user.run("true", stdin=reader, timeout=30).returncode == 0
    os.close(reader)
    os.close(writer)


def test_a_fifo_that_is_open_both_ways(user):
    script = "mkfifo f; exec 3<>f; seq 2 >&3; $HUTCH_BIN run -c 'read x' <&3; head -1 <&3"
    assert user.shell(script, timeout=30).stdout == "2\n"


def test_output_that_the_deadline_cut_is_a_timeout(user):
    with user.start(user.binary, "run", "-q", "--timeout", "2s", "seq", "20000",
                    stdout=subprocess.PIPE) as run:
        assert run.wait(30) == 124


def test_a_result_that_nobody_reads_does_not_make_hutch_deaf(user):
    with user.start(user.binary, "run", "--json", "seq", "100000", stdout=subprocess.PIPE) as run:
        run.stdout.read(1)
        run.terminate()
        assert run.wait(30) == -signal.SIGTERM


def test_a_device_as_input(user):
    assert user.shell("$HUTCH_BIN run head -c 10000 < /dev/zero").stdout == "\0" * 10000


@pytest.mark.parametrize("option", ["", "--max-output 4M"])
@pytest.mark.parametrize("sink", ["| (sleep 0.3; cat) >", ">", ">>"])
def test_output_arrives_whole(user, option, sink):
    user.write("data", DATA)
    user.shell(f"$HUTCH_BIN run {option} cat data {sink} copy")
    assert hashlib.md5((user.project / "copy").read_bytes()).digest() == hashlib.md5(DATA).digest()


def test_a_pipeline_ends_when_its_reader_does(user):
    done = user.shell("$HUTCH_BIN run yes | head -1; echo ${PIPESTATUS[0]}", timeout=30)
    assert (done.stdout, done.stderr) == ("y\n141\n", "")


def test_merged_streams_keep_their_order(user):
    script = "for n in {1..500}; do echo $n >&$((n % 2 + 1)); done"
    done = user.shell(f"$HUTCH_BIN run -c '{script}' 2>&1")
    assert done.stdout.split() == [str(n) for n in range(1, 501)]


def test_a_full_disk_is_told(user):
    assert "No space left" in user.shell("$HUTCH_BIN run -q echo x > /dev/full", check=False).stderr


def test_max_output_keeps_head_and_tail(user):
    script = "seq 100000; seq 5 >&2"
    whole = user.outside("seq", "100000").stdout
    expected = f"{whole[:50]}\n[... {len(whole) - 100} bytes left out ...]\n{whole[-50:]}"
    result = user.result("--max-output", "100", "-c", script)
    assert (result["stdout"], result["stderr"]) == (expected, "1\n2\n3\n4\n5\n")
    assert (result["stdout_bytes"], result["truncated"]) == (len(whole), True)
    assert user.run("--max-output", "100", "-c", script).stdout == expected


@pytest.mark.parametrize("size, options, truncated", [
    (1 << 20, [], False), ((1 << 20) + 1, [], True), (3 << 20, ["--max-output", "none"], False)])
def test_json_keeps_a_megabyte_unless_told_otherwise(user, size, options, truncated):
    result = user.result(*options, "-c", f"yes | head -c {size}")
    assert (result["stdout_bytes"], result["truncated"]) == (size, truncated)


@pytest.mark.parametrize("limit", range(20, 26))
def test_no_character_is_cut_in_two(user, limit):
    result = user.result("--max-output", str(limit), "echo", "-n", "€😀" * 40)
    head, left_out, tail = re.fullmatch(r"([€😀]+)\n\D+(\d+).*\n([€😀]+)", result["stdout"]).groups()
    assert len(head.encode()) + int(left_out) + len(tail.encode()) == 280


def test_any_bytes_make_valid_json(user):
    done = user.run("--json", "printf", r"a\0b\377\355\240\200\033", text=False)
    assert '"a\\u0000b' + "\ufffd" * 4 + '\\u001B"' in done.stdout.decode("utf-8")


@pytest.mark.unsanitized("they need more address space")
def test_memory_does_not_grow_with_the_output(user):
    done = user.shell("ulimit -v 40000; $HUTCH_BIN run --json head -c 300M /dev/zero | tail -c 400")
    assert '"stdout_bytes": 314572800' in done.stdout
