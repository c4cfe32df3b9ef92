"""Flags, profiles, explain, help, and the manual that describes them."""

import json
import re

import pytest

from harness import REPOSITORY

COMMANDS = ["trust", "run", "shell", "start", "exec", "ps", "logs", "allow", "ask", "stop",
            "explain", "doctor", "scope", "draft", "prune", "image", "mcp"]


def explain(user, *words, **more):
    return json.loads(user.hutch("explain", "--json", *words, check=True, **more).stdout)


def limits(user, *words):
    return {row["name"]: row["value"] for row in explain(user, *words)["limits"]}


@pytest.mark.parametrize("words, said", [
    ([], "no command"),
    (["--memroy", "1G", "touch", "ran"], "did you mean --memory?"),
    (["-memory", "1G", "touch", "ran"], "did you mean --memory?"),
    (["--memory", "256", "touch", "ran"], "did you mean 256M?"),
    (["--memory", "1,5G", "touch", "ran"], "1.5G"),
    (["--memory", "1,000,000K", "touch", "ran"], "no separators"),
    (["--timeout", "0", "touch", "ran"], "'none'"),
    (["--timeout", "-1", "touch", "ran"], "not a time"),
    (["--pids", "1.5", "touch", "ran"], "whole number"),
    (["--net", "bridge", "touch", "ran"], "none|host"),
    (["--user", "0", "touch", "ran"], "never 0"),
    (["--ro", "", "touch", "ran"], "empty"),
    (["--ro", "/", "touch", "ran"], "/:/host"),
    (["--workspace", ".:/work:ro", "touch", "ran"], "leave out Docker's :ro"),
    (["--rw", ".:/work:ro,z", "touch", "/work:ro,z/ran"], "leave out Docker's :ro,z"),
    (["--ro", "x" * 4096, "touch", "ran"], "at most 4095 bytes"),
    (["-e", "=x", "touch", "ran"], "not the name"),
    (["-p", "strcit", "touch", "ran"], "did you mean 'strict'?"),
    (["--fresh", "touch", "ran"], "not an option of this command"),
    (["-c", "touch ran", "more"], "either -c"),
    (["--timeout"], "needs a value"),
])
def test_bad_usage_is_one_clear_line(user, words, said):
    done = user.run(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (125, "", 1)
    assert done.stderr.startswith("hutch: ") and said in done.stderr
    assert not (user.project / "ran").exists()


def test_the_built_in_profiles(user):
    names = ["memory", "pids", "cpus", "timeout", "open-files"]
    assert [limits(user)[name] for name in names[1:]] == ["4096", "none", "none", "none"]
    assert [limits(user, "-p", "agent")[name] for name in names] == [
        "2G", "1024", "2", "120s", "none"]
    assert [limits(user, "-pstrict")[name] for name in names] == ["256M", "32", "1", "30s", "64"]
    assert limits(user, "--profile=pytest")["timeout"] == "10m"


def test_flags_win_over_profiles_and_later_profiles_over_earlier(user):
    assert limits(user, "--memory=1g", "-p", "strict")["memory"] == "1G"
    assert limits(user, "-p", "strict", "-p", "agent")["memory"] == "2G"
    assert limits(user, "-p", "strict", "--timeout", "none")["timeout"] == "none"


def test_the_users_own_profiles(user):
    user.write(user.home / ".config/hutch/default.conf", "pids = 77\n")
    user.write(user.home / ".config/hutch/big.conf", "profile = pytest\nmemory = 3G\n")
    user.write("default.conf", "pids = 5\n")
    user.write("hutch.conf", "pids = 5\n")
    found = limits(user, "-p", "big")
    assert (found["pids"], found["memory"], found["timeout"]) == ("77", "3G", "10m")
    assert limits(user, "-p", "hutch.conf")["pids"] == "5"


CLEAN = "memory = 300M\nenv = GREETING=a b#c\ntmp-exec = no\nro = ~/my data\n"


@pytest.mark.parametrize("text", [
    CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    "\ufeff" + CLEAN.rstrip(),
    CLEAN.replace(" = ", "\t=\t").replace("\n", " \t\n  "),
    CLEAN.replace(" = ", ' = "').replace("\n", '"  # why\n'),
    CLEAN.replace("\n", " # a 'comment\n").replace("a b#c", "'a b#c'"),
    CLEAN.replace("memory", "MEMORY").replace("tmp-exec = no", "Tmp_Exec=NO"),
])
def test_a_profile_reads_the_same_however_it_was_saved(user, text):
    user.write(user.home / "my data/.keep")
    user.write("p.conf", CLEAN)
    clean = explain(user, "-p", "p.conf")
    assert {"name": "GREETING", "value": "a b#c", "origin": "p.conf:2"} in clean["env"]
    user.write("p.conf", text)
    assert explain(user, "-p", "p.conf") == clean


@pytest.mark.parametrize("text, said", [
    ("\n\nmemroy = 1G\n", "p.conf:3: unknown key 'memroy'; did you mean 'memory'?"),
    ("memory 1G\n", "p.conf:1: 'memory 1g' is not of the form key = value"),
    ("memory =\n", "p.conf:1: memory needs a value"),
    ("# fine\nro = \"open\n", "p.conf:2: ro: a quote is not closed"),
    ("ro = /no/such\n", "p.conf:1: cannot find /no/such"),
    ("profile = p.conf\n", "include itself"),
    ("memory = 1G\n".encode("utf-16"), "save it as UTF-8"),
    ("quiet\n" * 20000, "at most 20000 options"),
], ids=range(8))
def test_a_bad_profile_line_is_named(user, text, said):
    user.write("p.conf", text)
    done = user.run("-p", "p.conf", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and said in done.stderr


@pytest.mark.parametrize("line, said", [
    ("hide = \u201ca.pem\u201d", "typographic quote"), ("env = A=\u2018b\u2019", "typographic"),
    ('hide = "$HOME/a.pem"', "only ~/ is expanded"),
    ("hide = ~me/a.pem", "only ~/ is expanded"), ("env = A,B", "not the name"),
    ("env = A\u00a0=b", "not the name"),
])
def test_a_line_that_would_do_nothing_is_refused(user, line, said):
    user.write("p.conf", line)
    done = user.run("-p", "p.conf", "true")
    assert done.returncode == 125 and "p.conf:1: " in done.stderr and said in done.stderr


@pytest.mark.parametrize("line, is_noted", [
    ("hide = a.pem, b.key", True), ("hide = *.pem *.key", True), ('hide = ["a.pem"]', True),
    ("hide = *.{pem,key}", True), ("guard = .a .b", True), ("hide = a.pem // why", True),
    ("hide = a.pem b.key", True), ("hide = 'a.pem b.key'", False), ("hide = a.pem", False),
    ("hide = Screenshot *.png", False), ("guard = Screenshot 1.png", False),
])
def test_a_list_that_matches_nothing_gets_a_note(user, line, is_noted):
    user.write("Screenshot 1.png")
    user.write("p.conf", line)
    said = user.run("-p", "p.conf", "true", check=True).stderr
    assert ("p.conf:1: " in said and "If it is a list" in said) if is_noted else said == ""


def test_odd_names_can_still_be_hidden(user):
    lines = {"a, b": "'a, b'", "my notes": "my notes", "$RECYCLE.BIN": "$RECYCLE.BIN",
             "~$a.docx": "~$*", "$a/b": "./$a/b", "c.pem": "[cd].pem",
             "Smith, J.pdf": "Smith, J.pdf"}
    user.write("p.conf", "".join(f"hide = {line}\n" for line in lines.values()))
    paths = [user.write(name, "decoy") for name in lines]
    assert user.run("cat", *paths).stdout == "decoy" * len(lines)
    assert user.run("-p", "p.conf", "cat", *paths, check=True).stdout == ""


def scratch(user, count):
    built_in = sum(row["kind"] == "tmpfs" for row in explain(user)["mounts"])
    return [f"--tmpfs=/s{n}" for n in range(count - built_in)]


def file_of(user, option, text):
    return [option, user.write("file.conf", text)]


# The default profile is one of the profiles, and has five of the options. --json is another.
@pytest.mark.parametrize("most, said, words", [
    (20000, "at most 20000 options", lambda user, n: file_of(user, "-p", "quiet\n" * (n - 7))),
    (64, "more than 64 profiles", lambda user, n: ["-ppytest"] * (n - 1)),
    (1 << 20, "at most 1048576 bytes", lambda user, n: file_of(user, "-p", "#" * n)),
    (1 << 20, "at most 1048576 bytes", lambda user, n: file_of(user, "--env-file", "#" * n)),
    (131071, "at most 131071", lambda user, n: file_of(user, "--env-file", "A=".ljust(n, "x"))),
    (4095, "at most 4095 bytes", lambda user, n: ["--ro", "/usr".rjust(n, "/")]),
    (64, "at most 64 scratch mounts", scratch),
    (64, "at most 64 ports", lambda user, n: [f"--reach={2000 + i}" for i in range(n)]),
    (64, "at most 64 ports", lambda user, n: [f"--publish=0:{2000 + i}" for i in range(n)]),
    (1024, "1024T", lambda user, n: [f"--memory={n}T"]),
    (4000000, "4000000", lambda user, n: [f"--pids={n}"]),
    (8192, "8192", lambda user, n: [f"--cpus={n}"]),
    (365, "365d", lambda user, n: [f"--timeout={n}d"]),
    (1024, "1G", lambda user, n: [f"--max-output={n}M"]),
])
def test_each_limit_on_input(user, most, said, words):
    at, above = (user.result(*words(user, n), "true") for n in (most, most + 1))
    assert at["exit_code"] == 0, at
    assert above["status"] == "setup_failed" and said in above["message"]


@pytest.mark.parametrize("option, least, less", [
    ("memory", "4M", "4095K"), ("pids", "1", "0"), ("cpus", "0.01", "0.009"),
    ("timeout", "1ms", "0ms"), ("disk", "64K", "63K"), ("open-files", "4", "3"),
])
def test_the_least_of_each_limit(user, option, least, less):
    assert limits(user, f"--{option}={least}")[option] == least
    assert user.hutch("explain", f"--{option}={less}").stderr.startswith(f"hutch: --{option}: ")


def test_variables_are_set_or_passed(user):
    caller = {"PASSED": "yes", "PYTEST_ADDOPTS": "-x", "OTHER": "no"}
    done = user.run("-p", "pytest", "-e", "SET=a=b", "-ePASSED", "--env=UNSET", "-e", "EMPTY=",
                    "-c", "echo $SET $PASSED $PYTEST_ADDOPTS ${OTHER-.} ${UNSET-.} ${EMPTY-.}",
                    env=caller)
    assert done.stdout == "a=b yes -x . .\n"


def test_explain_names_who_asked_and_changes_nothing(user):
    words = ["-p", "strict", "--ro", "/usr/share:/data", "-e", "TOKEN", "touch", "ran"]
    text = user.hutch("explain", *words, env={"TOKEN": "decoy"}, check=True).stdout
    assert re.search(r"memory +256M .*# profile strict:\d", text)
    assert re.search(r"ro +/data \(/usr/share\) +# --ro", text)
    assert "TOKEN" in text and "decoy" not in text
    assert [path.name for path in user.home.rglob("*")] == ["project"]


def test_version_and_help(user):
    version = (REPOSITORY / "VERSION").read_text()
    assert user.hutch("--version", check=True).stdout == f"hutch {version}"
    overview = user.hutch("--help", check=True).stdout
    assert all(f"\n  {command} " in overview for command in COMMANDS)
    assert "did you mean 'run'" in user.hutch("rnu").stderr


def test_the_manual_has_every_option_and_no_other(user):
    helps = "".join(user.hutch(command, "--help", check=True).stdout for command in COMMANDS)
    options = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", helps, re.M))
    pages = "".join(page.read_text() for page in REPOSITORY.glob("man/hutch*.1")
                    if page.name != "hutch-bwrap.1")
    documented = set(re.findall(r"^\.It (?:Fl \w ,? ?)?Fl -([\w-]+)", pages, re.M))
    assert len(options) > 40 and documented - {"version"} == options
