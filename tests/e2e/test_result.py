"""Statuses, exit codes and messages, and the three places where a result can go."""

import json
import subprocess

import pytest

FIELDS = ["status", "exit_code", "signal", "timed_out", "seconds", "message", "stdout", "stderr",
          "stdout_bytes", "stderr_bytes", "truncated", "usage", "limits_by", "blocked", "notes",
          "runtime"]


def test_the_fields_of_a_result(user):
    result = user.result("-c", "echo out; echo error >&2; for n in {1..20000}; do :; done")
    assert list(result) == FIELDS
    assert [result[name] for name in FIELDS[:4]] == ["exited", 0, None, False]
    assert [result[name] for name in FIELDS[6:11]] == ["out\n", "error\n", 4, 6, False]
    assert result["usage"]["cpu_seconds"] > 0 and result["usage"]["peak_memory_bytes"] > 100_000
    assert list(result["limits_by"]) == ["memory", "pids", "cpus"]


@pytest.mark.parametrize("code", [0, 1, 124, 125, 127, 137, 255])
def test_the_commands_own_exit_code_is_no_status_of_ours(user, code):
    assert user.result("-c", f"exit {code}")["status"] == "exited"
    done = user.run("-c", f"exit {code}")
    assert (done.returncode, done.stderr) == (code, "")


def test_signaled(user):
    result = user.result("-c", "kill -SEGV $$")
    assert (result["status"], result["exit_code"], result["signal"]) == ("signaled", 139, "SIGSEGV")
    assert user.run("-c", "kill -SEGV $$").stderr == f"hutch: {result['message']}\n"
    assert user.run("-q", "-c", "kill -SEGV $$").stderr == ""


def test_the_cpu_time_of_what_was_left_behind_counts(user):
    result = user.result("--timeout", "20s", "-c",
                         "(for n in {1..100000}; do :; done; kill -KILL $$; sleep 30) & wait")
    assert result["usage"]["cpu_seconds"] > 0.02


@pytest.mark.parametrize("command, code, words", [
    ("no-such-program", 127, "not found"),
    ("", 127, "not found"),
    ("./plain", 126, "not executable"),
    ("./orphan", 127, "interpreter"),
    ("{base}/bin/tool", 127, "exists outside the sandbox"),
    ("tool", 127, "--ro {base}/bin"),
])
def test_not_started(user, command, code, words):
    user.write("plain", "true\n")
    user.write("orphan", "#!/no/such/interpreter\n", 0o755)
    user.write(user.base / "bin/tool", "#!/bin/sh\n", 0o755)
    result = user.result("--toolchains", "none", command.format(base=user.base),
                         env={"PATH": f"{user.base}/bin:{user.env['PATH']}"})
    assert (result["status"], result["exit_code"]) == ("not_started", code)
    assert words.format(base=user.base) in result["message"]


@pytest.mark.parametrize("words", [
    ["--json"], ["--json", "--memory", "1,5G", "true"], ["--memroy", "1G", "--json", "true"],
    ["--nonsense", "x", "--json", "true"], ["--json", "--ro", "/no/such", "true"],
    ["-p", "absent", "--json", "true"], ["--json", "--chdir", "/no/such", "true"],
    ["--json", "--result", "/no/such/file", "true"],
])
def test_a_failed_set_up_is_json_too(user, words):
    done = user.run(*words)
    result = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (125, "")
    assert list(result) == FIELDS and result["status"] == "setup_failed"


def test_result_file(user):
    path = user.write("result.json", "stale" * 999)
    done = user.run("--result", "result.json", "-c", "echo text; exit 3")
    result = json.loads(path.read_text())
    assert (done.stdout, result["exit_code"], result["stdout_bytes"]) == ("text\n", 3, 5)
    user.run("--result", "result.json", "--pids", "many", "true")
    assert json.loads(path.read_text())["status"] == "setup_failed"


def test_result_to_a_descriptor(user):
    done = user.shell("$HUTCH_BIN run --result /dev/fd/5 echo text 5>&2")
    assert (done.stdout, json.loads(done.stderr)["status"]) == ("text\n", "exited")


def test_the_log_has_a_line_for_each_run_and_no_value_of_a_variable(user):
    words = [user.binary, "run", "--json", "--log", "runs.log", "-e", "GIVEN=decoy", "-e", "PASSED",
             "--memory", "1G", "env"]
    runs = [user.start(*words, env={"PASSED": "decoy"}, stdout=subprocess.DEVNULL)
            for _ in range(8)]
    assert [run.wait() for run in runs] == [0] * 8
    text = (user.project / "runs.log").read_text()
    entries = [json.loads(line) for line in text.splitlines()]
    assert len(entries) == 8 and "decoy" not in text
    entry = entries[0]
    assert entry["command"] == ["env"] and entry["time"].endswith("Z")
    assert entry["policy"]["options"]["env"] == ["GIVEN", "PASSED"]
    assert entry["policy"]["options"]["memory"][-1] == "1G"
    assert entry["result"]["status"] == "exited"


@pytest.mark.parametrize("option", ["--credential-from=KEY=decoy", "--credential=KEY=decoy@a.test",
                                    "--credential-try=KEY=decoy@a.test", "--env=A B=decoy"])
def test_the_log_of_a_refused_run_has_its_command_and_no_key(user, option):
    assert user.run("--log", "runs.log", option, "-c", "make it").returncode == 125
    text = (user.project / "runs.log").read_text()
    assert "make it" in text and "decoy" not in text


def test_walls_are_printed_whatever_the_exit_code(user):
    for end in "true", "false":
        assert user.run("-c", f"unshare true 2>/dev/null; {end}").stderr == (
            "hutch: blocked (syscall): unshare; allow it with --allow-syscall unshare\n")
    assert user.run("-q", "-c", "unshare true 2>/dev/null").stderr == ""


@pytest.mark.parametrize("words", [["run", "{}"], ["run", "--ro", "{}", "true"], ["{}"],
                                   ["run", "--{}"], ["explain", "-e", "X={}", "--tmpfs", "/{}"]])
def test_text_is_escaped_in_hutchs_own_words(user, words):
    done = user.hutch(*[word.format("a\x1b[2J\r\u202eb\udcff") for word in words])
    said = done.stdout + done.stderr
    assert "a\\x1b[2J\\x0d\\xe2\\x80\\xaeb\\xff" in said
    assert not set(said) & set("\x1b\r\u202e\udcff")


def test_arguments_arrive_as_they_are(user):
    words = ["", "a b", "$HOME", "--json", "-c", "*", "\n", "\udcff"]
    assert user.run("printf", "%s|", *words).stdout == "".join(f"{word}|" for word in words)
