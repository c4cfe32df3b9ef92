"""Variables, the user's shell, the names of the home and project, and what servers need."""

import json
import os
import shutil

import pytest

FILE = r'''
# A comment
PLAIN=one two   # trailing
export EXPORTED = spaced
EMPTY=
ONLY_COMMENT= # nothing
COLOUR=#fff
SINGLE='$PLAIN ${PLAIN} \n # kept'
DOUBLE="a\tb \"c\" \$PLAIN C:\dir" # trailing
LINES="first
second"
JOINED=${PLAIN}/$EXPORTED/${UNSET:-default}
PASSWORD=pa$$w$OWN
app.name=x=y
PLAIN=again
'''
VALUES = {
    "PLAIN": "again", "EXPORTED": "spaced", "EMPTY": "", "ONLY_COMMENT": "", "COLOUR": "#fff",
    "SINGLE": r"$PLAIN ${PLAIN} \n # kept", "DOUBLE": 'a\tb "c" $PLAIN C:\\dir',
    "LINES": "first\nsecond", "JOINED": "one two/spaced/default", "PASSWORD": "pa$$w$OWN",
    "app.name": "x=y",
}


def environment(user, *options, **more):
    entries = user.run(*options, "env", "-0", check=True, **more).stdout.split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.strip().replace("\n", "\r\n")])
def test_an_env_file_as_people_write_it(user, text):
    user.write(".env", text)
    inside = environment(user, "--env-file", ".env", env={"OWN": "decoy"})
    assert {name: inside[name] for name in VALUES} == VALUES
    assert environment(user, "-e", "PLAIN=flag", "--env-file", ".env")["PLAIN"] == "flag"


def test_an_env_files_values_are_not_shown(user):
    user.write(".env", "TOKEN=decoy\n")
    done = user.run("--env-file", ".env", "--log", "../log", "cat", ".env")
    said = user.hutch("explain", "--env-file", ".env").stdout
    assert ".env:1" in said
    assert "decoy" not in said + done.stdout + done.stderr + (user.home / "log").read_text()


@pytest.mark.parametrize("text, complaint", [
    ("OWN", "NAME=VALUE"), ("B=${OWN}", "none of your own variables"), ('B="decoy', "not closed"),
    ("B='decoy' x", "after the closing quote"), ("B=${A#x}", "${NAME}"), ("decoy words", "NAME="),
    pytest.param("B=" + "x" * 131070, "at most 131071", id="long"),
    pytest.param("B=" + "${A}" * 20000, "more than", id="references"),
])
def test_a_bad_env_file_is_an_error_that_shows_no_value(user, text, complaint):
    user.write(".env", f"A='{'x' * 100}\n'\n{text}\n")
    done = user.run("--env-file", ".env", "env", env={"OWN": "decoy"})
    assert done.returncode == 125 and ".env:3: " in done.stderr and complaint in done.stderr
    assert "decoy" not in done.stdout + done.stderr


@pytest.mark.parametrize("plant, complaint", [
    ("ln -s ~/other.env", "a sandbox could have put it"), ("mkfifo", "not a plain file")])
def test_a_run_cannot_choose_the_next_ones_env_file(anyone, plant, complaint):
    anyone.write("../other.env", "TOKEN=decoy\n")
    anyone.run("-c", f"{plant} settings", check=True)
    done = anyone.run("--env-file", "settings", "env")
    assert done.returncode == 125 and complaint in done.stderr
    assert environment(anyone, "--env-file", "../other.env")["TOKEN"] == "decoy"


def test_explain_names_the_variables_that_are_left_out(user):
    env = {"DATABASE_URL": "decoy", "CI": "1"}
    plan = user.hutch("explain", "--json", "-p", "pytest", env=env).stdout
    left_out = json.loads(plan)["env_left_out"]
    assert "DATABASE_URL" in left_out and "CI" not in left_out and "HOME" not in left_out
    text = user.hutch("explain", "-p", "pytest", env=env).stdout
    assert "DATABASE_URL" in text and "decoy" not in text + plan


def test_the_callers_shell_is_the_shell_inside(user):
    def shells(own, *options):
        return user.run(*options, "-c", "echo $SHELL; getent passwd $(id -u) | cut -d: -f7",
                        env={"SHELL": own}).stdout.split()
    elsewhere = user.write(user.base / "shells/dash", mode=0o755)
    shutil.copyfile("/bin/dash", elsewhere)
    assert shells("/bin/dash") == ["/bin/dash"] * 2
    assert shells(elsewhere, "--ro", f"{elsewhere.parent}:/shells") == ["/shells/dash"] * 2
    for unusable in None, elsewhere, "/usr/bin/absent", "/usr/sbin/nologin":
        assert shells(unusable) == ["/bin/bash"] * 2


def in_shell(user, script, *options, **env):
    """script(1) gives the shell a terminal. It echoes the input, so scripts write to `out`."""
    user.outside("script", "-qec", " ".join([user.binary, "shell", *options]), "/dev/null",
                 input=f"{script}; exit\n", env={"TERM": "xterm", **env}, timeout=10)
    return (user.project / "out").read_text()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("home", ["fresh", "keep"])
def test_hutch_shell_has_the_users_editor_and_colours(user, shell, home):
    user.write("../dotfiles/vimrc", "set tabstop=3\n")
    os.symlink("dotfiles/vimrc", user.home / ".vimrc")
    user.write("../.vim/undo/file", "decoy")
    user.write(f"../.{shell}rc", "export TOKEN=decoy\n")
    script = ("$EDITOR '+call writefile([&tabstop], \"out\")' +q; "
              "(echo $COLORTERM $LS_COLORS $TOKEN; alias ls; cat ~/.vim/undo/file) >> out")
    said = in_shell(user, script, "--home", home, SHELL=user.need(shell), EDITOR="vim",
                    COLORTERM="truecolor", LS_COLORS="di=35")
    assert said.startswith("3\ntruecolor di=35\n") and "--color" in said and "decoy" not in said


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_hutch_shell_remembers_its_history(user, shell):
    in_shell(user, "touch out first\ntrue", SHELL=user.need(shell))
    assert "touch out first" in in_shell(user, "fc -l 1 > out", SHELL=user.need(shell))


def test_the_users_own_shell_profile_applies_only_when_it_is_named(user):
    user.write("../.vimrc", "decoy")
    user.write("../.bashrc", "MINE=yes\n")
    user.write("../.config/hutch/shell.conf", "ro-try = ~/.bashrc\n")
    script = "(echo $MINE; cat ~/.vimrc) > out"
    assert in_shell(user, script, "-p", "strict") == "\n"
    assert in_shell(user, script, "-p", "shell", "-p", "strict") == "yes\n"
    assert user.run("cat", "../.vimrc", "../.bashrc").stdout == ""


def test_both_names_of_a_linked_home_work(anyone):
    home = anyone.base / "link"
    home.symlink_to("home")
    anyone.write("f", "text\n")
    anyone.write("../.cargo/bin/cargo", "#!/bin/sh\necho cargo\n", 0o755)
    env = {"HOME": home, "PATH": f"{home}/.cargo/bin:{anyone.env['PATH']}"}
    done = anyone.shell(f"""cd ~/project; $HUTCH_BIN run --ro f:~/copy -c '
        echo $HOME $PWD; cat $PWD/f {anyone.project}/f ~/copy; cargo; touch ~/new'""", env=env)
    assert done.stdout == f"{home} {home}/project\ntext\ntext\ntext\ncargo\n"


def test_a_home_below_a_linked_slash_home(user):
    host = [user.bwrap_binary, "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc",
            "--dev", "/dev", "--bind", "/proc", "/proc", "--bind", user.home, "/var/home/me",
            "--ro-bind", user.binary, "/hutch", "--symlink", "var/home", "/home",
            *(word for name in ("bin", "lib", "lib64") for word in
              ("--symlink", f"usr/{name}", f"/{name}")), "--chdir", "/home/me/project"]
    done = user.outside(*host, "/hutch", "run", "-c", "touch ~/new $PWD/f; echo ~ $PWD",
                        env={"HOME": "/home/me"}, check=True, timeout=20)
    assert done.stdout == "/home/me /home/me/project\n" and (user.project / "f").exists()


def test_gits_conditions_see_the_name_by_which_the_project_was_reached(user):
    user.git("init", "-q")
    (user.home / "work").symlink_to(".")
    user.write("../work.gitconfig", "[user]\nemail = work@example.org\n")
    user.git("config", "--global", "includeIf.gitdir:~/work/.path", "~/work.gitconfig")
    done = user.shell("""for place in ~/work/project ~/project; do cd $place
        git config user.email; $HUTCH_BIN run git config user.email; done""")
    assert done.stdout.split() == ["work@example.org"] * 2 + ["test@example.org"] * 2


@pytest.mark.slow
def test_postgresql_starts_inside(user):
    user.need("pg_virtualenv")
    done = user.run("pg_virtualenv", "psql", "-Atc", "select 6 * 7", check=True)
    assert "\n42\n" in done.stdout
    script = """PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
        initdb -N -D /tmp/db >&2 && pg_ctl -D /tmp/db start >&2 && psql -Atc 'select 42' postgres"""
    assert user.run("-c", script, check=True).stdout == "42\n"


def test_php_has_its_extensions(user):
    modules = user.outside(user.need("php"), "-m", check=True).stdout
    assert "ctype" in modules and user.run("php", "-m").stdout == modules
