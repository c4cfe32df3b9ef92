""".hutch.conf and hutch trust, and the options that a shared profile needs."""

import json

import pytest

from mcp_client import Client


@pytest.fixture
def team(user):
    user.git("init", "-q")
    user.write("sub/.keep")
    return user


def trusted(user, text):
    user.write(".hutch.conf", text)
    return user.hutch("trust", check=True).stdout


def value_of_a(user, *words, **more):
    return user.run(*words, "-c", "echo $A", check=True, **more)


def test_nobody_is_told_to_undo_the_projects_hide(team):
    team.write("notes", "decoy")
    trusted(team, "hide = notes\n")
    [entry] = team.result("cat", "notes")["blocked"]
    assert ".hutch.conf:1" in entry["detail"] and entry["allow_with"] is None


def test_it_counts_only_as_it_was_trusted(team):
    team.write(".hutch.conf", "env = A=1\n")
    done = value_of_a(team)
    assert done.stdout == "\n" and "not trusted" in done.stderr and "`hutch trust`" in done.stderr
    assert "env = A=1" in team.hutch("trust", cwd="sub", check=True).stdout
    done = value_of_a(team, cwd="sub")
    assert (done.stdout, done.stderr) == ("1\n", "")

    team.write(".hutch.conf", "env = A=2\n")
    done = value_of_a(team)
    assert done.stdout == "\n" and "has changed" in done.stderr
    assert team.hutch("trust").stdout.startswith("+ env = A=2\n- env = A=1\n")
    assert value_of_a(team).stdout == "2\n"
    team.hutch("trust", "--revoke", check=True)
    assert value_of_a(team).stdout == "\n"


def test_trust_is_for_one_workspace(team):
    trusted(team, "env = A=1\n")
    team.write("../other/.hutch.conf", "env = A=1\n")
    assert value_of_a(team, cwd="../other").stdout == "\n"
    assert value_of_a(team, "--workspace", team.project, cwd="../other").stdout == "1\n"
    assert value_of_a(team, "--workspace", "none").stdout == "\n"


def test_it_comes_after_the_users_default_and_before_other_options(team):
    team.write(team.home / ".config/hutch/default.conf", "env = A=mine\nenv = B=mine\n")
    trusted(team, "env = A=team\nenv = C=team\nprofile = pytest\n")
    done = team.shell("$HUTCH_BIN run -p <(echo env = C=piped) --env-file <(echo D=piped) "
                      "-c 'echo $A $B $C $D'")
    assert done.stdout == "team mine piped piped\n"
    plan = json.loads(team.hutch("explain", "--json").stdout)
    assert plan["profiles"] == ["default", ".hutch.conf", "pytest"]
    assert {"name": "A", "value": "team", "origin": ".hutch.conf:1"} in plan["env"]
    with Client(team) as client:
        assert client.shell("echo $A")["stdout"] == "team\n"


@pytest.mark.parametrize("place", [[], ["--workspace", "..:/work"]])
def test_its_relative_paths_start_at_its_folder(team, place):
    team.write("../data/f", "data\n")
    team.write("tools/greet", "#!/bin/sh\necho $A\n", 0o755)
    team.write("app/.keep")
    team.write("private", "decoy")
    team.write("settings.env", "A=hello\n")
    trusted(team, "ro = ../data:/data\npath = tools\nenv-file = settings.env\nchdir = app\n"
                  "hide = ./private\nlog = runs.log\nro-try = absent\n")
    done = team.run(*place, "-c", "greet; cat /data/f ../private; basename $PWD", cwd="sub")
    assert done.stdout == "hello\ndata\napp\n" and (team.project / "runs.log").exists()


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_run_can_neither_change_it_nor_trust_it(anyone, is_trusted):
    anyone.write(".hutch.conf", "env = A=1\n")
    if is_trusted:
        anyone.hutch("trust", check=True)
    attempt = "echo env = A=2 >> .hutch.conf; mv .hutch.conf old; touch control; /hutch trust"
    anyone.run("--ro", f"{anyone.binary}:/hutch", "--rw", "~", "-c", attempt)
    assert (anyone.project / "control").exists()
    assert (anyone.project / ".hutch.conf").read_text() == "env = A=1\n"
    assert value_of_a(anyone).stdout == ("1\n" if is_trusted else "\n")


def test_one_that_a_run_writes_is_ignored_and_a_draft_holds_it_back(team):
    team.run("--draft", "d", "-c", "echo net = host > .hutch.conf; touch control", check=True)
    team.hutch("draft", "apply", "d")
    assert (team.project / "control").exists() and not (team.project / ".hutch.conf").exists()
    team.run("-c", "echo env = A=1 > .hutch.conf", check=True)
    assert value_of_a(team).stdout == "\n"


@pytest.mark.parametrize("make", ["mkfifo", "mkdir", "ln -s ~/private", "truncate -s 1048577"])
def test_what_is_no_plain_file_is_not_read(team, make):
    team.write("../private", "decoy")
    team.shell(f"{make} .hutch.conf")
    assert "not a plain file" in value_of_a(team).stderr
    done = team.hutch("trust")
    assert done.returncode == 125 and "decoy" not in done.stdout + done.stderr


@pytest.mark.parametrize("line, complaint", [
    ("profile = ./more.conf", "cannot include"), ("workspace = ~", "cannot set workspace"),
    ("command = rm -r .", "cannot set command"), ("memory = lots", "not a size"),
    ("help", "cannot set help"),
])
def test_a_bad_one_is_not_trusted(team, line, complaint):
    team.write(".hutch.conf", f"env = A=1\n{line}\n")
    done = team.hutch("trust")
    assert done.returncode == 125 and ".hutch.conf:2: " in done.stderr and complaint in done.stderr
    assert value_of_a(team).stdout == "\n"


def test_its_name_for_mcp_does_not_rename_another_sandbox(team):
    trusted(team, "name = agent\n")
    team.hutch("start", "db", "--idle", "30s", check=True)
    names = [entry["name"] for entry in json.loads(team.hutch("ps", "--json").stdout)]
    team.hutch("stop", *names, check=True)
    assert names == ["db"]


@pytest.mark.parametrize("lines, marks", [
    ("host none", "  "), ("none host", " +-"), ("host none host", "  +"), ("host", " -"),
])
def test_trust_marks_a_line_that_moved_or_is_repeated(team, lines, marks):
    trusted(team, "net = host\nnet = none\n")
    shown = trusted(team, "".join(f"net = {word}\n" for word in lines.split()))
    assert "".join(line[0] for line in shown.split("\n\n")[0].split("\n")) == marks


def test_the_largest_is_trusted(team):
    trusted(team, "env = A=1\n".ljust(1 << 20, "#"))
    assert value_of_a(team).stdout == "1\n"


def test_trust_shows_every_line_as_it_is_read(team):
    shown = trusted(team, "# harmless\rnet = host\n# \x1b[2K\u202e\n")
    assert shown.startswith("  # harmless\n  net = host\n  # \\x1b[2K\\xe2\\x80\\xae\n")
    assert "there is no" in team.hutch("trust", "--workspace", "sub").stderr


def test_optional_paths(user):
    user.write("../data/f", "text")
    user.run("ln", "-s", user.home / "data", "planted", check=True)
    done = user.run("--ro-try", "absent", "--rw-try", "../data/f/below", "--rw-try", "../data",
                    "--env-file-try", "absent", "--socket-try", "$UNSET", "--socket-try", "absent",
                    "--env-file-try", "../data", "-c", "touch ../data/new; cat ../data/f")
    assert (done.stdout, done.stderr) == ("text", "") and (user.home / "data/new").exists()
    assert user.run("--ro-try", "planted", "true").returncode == 125


def test_path_extends_path(user):
    for folder in "bin", "../tools/bin":
        user.write(f"{folder}/which-one", f"#!/bin/sh\necho {folder}\n", 0o755)
    options = ["--path", "bin", "--path", "~/tools/bin"]
    assert user.run(*options, "which-one").stdout == "../tools/bin\n"
    assert user.run(*options, "printenv", "PATH").stdout.endswith(f"/bin:{user.env['PATH']}\n")
    done = user.run(*options, "--toolchains", "none", "which-one")
    assert done.stdout == "bin\n" and f"Add --ro {user.home}/tools/bin." in done.stderr
    done = user.run(*options, "--toolchains", "none", "--ro", "~/tools/bin", "which-one")
    assert (done.stdout, done.stderr) == ("../tools/bin\n", "")


@pytest.mark.parametrize("space", "\u00a0\u202f\u3000")
def test_a_pasted_space_is_a_space(user, space):
    user.write("p.conf", "_memory_=_1_G_#_comment\nenv_=_A='a_b'_\n".replace("_", space))
    assert user.run("-p", "p.conf", "printenv", "A").stdout == f"a{space}b\n"
    assert " 1G " in user.hutch("explain", "-p", "p.conf").stdout


def test_quiet_does_not_hide_that_trust_has_lapsed(team):
    team.write(".hutch.conf", "hide = notes\n")
    assert team.run("-q", "true").stderr == ""
    team.hutch("trust", check=True)
    team.write(".hutch.conf", "hide = notes\nhide = more\n")
    assert "has changed" in team.run("-q", "true", check=True).stderr
    assert "has changed" in team.hutch("mcp", "-q", check=True).stderr


def test_trust_names_the_sandboxes_that_keep_their_policy(team, live):
    team.write("../other/file")
    team.write(".hutch.conf", "hide = notes\n")
    live.start("my-box")
    live.start("elsewhere", cwd="../other")
    for flags in [], ["--revoke"]:
        [line] = team.hutch("trust", *flags, check=True).stderr.splitlines()
        assert "`hutch stop my-box`" in line
    team.hutch("stop", "my-box", check=True)
    assert team.hutch("trust", check=True).stderr == ""


def test_a_flag_chooses_between_draft_and_discard(team):
    trusted(team, "draft = team\n")
    team.run("--discard", "touch", "dropped", check=True)
    team.run("test", "!", "-e", "dropped", check=True)
    trusted(team, "discard\n")
    team.run("--draft=mine", "touch", "kept", check=True)
    team.run("--draft=mine", "test", "-e", "kept", check=True)
    assert "give only one" in team.run("--draft=mine", "--discard", "true").stderr
