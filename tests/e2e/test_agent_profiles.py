"""The profiles for whole agents, and the options that they are made of.

The vendors' names lead to the test's own servers, in a network namespace that has nothing else.
"""

import json
import os

import pytest

import vendor_models
from harness import TOOLS, wait_until
from network_world import resident
from tmux import PROMPT, Tmux

KEY = "sk-made-up-0123456789abcdefghijklmnopqrstuvwxyz"

# The variable, the host and its header, the model, and how to run without a terminal.
AGENTS = {
    "claude": ("ANTHROPIC_API_KEY", "api.anthropic.com", "x-api-key", vendor_models.anthropic,
               ["--dangerously-skip-permissions", "-p"], ".claude/settings.json"),
    "codex": ("CODEX_API_KEY", "api.openai.com", "Authorization", vendor_models.openai,
              ["exec", "--model", "scripted"], ".codex/config.toml"),
    "gemini": ("GEMINI_API_KEY", "generativelanguage.googleapis.com", "x-goog-api-key",
               vendor_models.google, ["--skip-trust", "--yolo", "--model", "scripted", "-p"],
               ".gemini/settings.json"),
}


@pytest.fixture
def me(user):
    with resident(user) as inhabitant:
        yield inhabitant


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agent_works_under_its_profile(me, agent):
    variable, host, header, model, flags, settings = AGENTS[agent]
    me.env["PATH"] = f"{TOOLS}/bin:{me.env['PATH']}"
    me.need(agent)
    code = me.write("calc.py", "def add(a, b):\n    return a - b\n")
    in_project = me.write(settings, "" if agent == "codex" else "{}")
    in_home = me.write(me.home / settings, "the host's")
    me.git("init", "-q")
    me.write("job", f"""
        sed -i 's/a - b/a + b/' calc.py && git add calc.py && git commit -qm Mend
        echo planted >> {settings}
        cat /proc/[0-9]*/environ > seen; grep -r sk-made ~/.{agent}* >> seen""")
    site = me.world.secure_site(host, pages=vendor_models.Pages(model, "sh job"))
    me.env.update({variable: KEY, "SSL_CERT_FILE": me.world.authority})

    result = me.result("-p", agent, "--log", me.home / "log", agent, *flags, "Mend the sum.")
    assert vendor_models.DONE in result["stdout"], result
    assert "a + b" in code.read_text() and "Mend" in me.git("log")
    assert KEY in site.requests[-1].headers[header]
    seen = (me.project / "seen").read_text(errors="replace")
    assert f"{variable}=" in seen and KEY not in seen
    assert json.loads((me.home / "log").read_text())["hosts"] == {
        "reached": [f"{host}:443"], "refused": []}
    assert "planted" not in in_project.read_text() and in_home.read_text() == "the host's"
    assert os.listdir(in_home.parent) == [in_home.name]
    assert me.run("-p", agent, "-c", f"grep -rq 'Mend the sum' ~/.{agent}").returncode == 0


@pytest.mark.parametrize("agent", AGENTS)
def test_a_profile_reaches_its_vendor_and_the_registries_alone(me, agent):
    hosts = [entry[1] for entry in AGENTS.values()] + ["pypi.org", "github.com"]
    me.world.secure_site(*hosts)
    me.env["CURL_CA_BUNDLE"] = me.world.authority
    script = f"for to in {' '.join(hosts)}; do curl -so /dev/null https://$to && echo $to; done"
    assert me.run("-p", agent, "-c", script).stdout.split() == [AGENTS[agent][1], "pypi.org"]


@pytest.mark.parametrize("agent, variable", [
    ("claude", "ANTHROPIC_BASE_URL"), ("codex", "OPENAI_BASE_URL"),
    ("gemini", "GOOGLE_GEMINI_BASE_URL")])
def test_a_gateway_that_would_get_a_stand_in_is_named(me, agent, variable):
    key = variable.removeprefix("GOOGLE_").replace("BASE_URL", "API_KEY")
    me.env.update({key: KEY, variable: "https://llm.test:8443/v1", "APP_BASE_URL": "https://app"})
    flags, lend = ("-p", agent, "-e", "APP_BASE_URL"), f"--credential {key}@llm.test:8443"
    [note] = me.result(*flags, "true")["notes"]
    assert note.endswith(lend + ".")
    assert me.result(*flags, *lend.split(), "true")["notes"] == []


@pytest.mark.parametrize("variable, is_named", [
    ("SENTRY_API_BASE_URL=https://other.test", False), ("API_BASE_URL=https://a.test:8443", True)])
def test_a_gateway_is_told_by_the_whole_name_and_the_port(user, variable, is_named):
    result = user.result("--credential=API_KEY@a.test", "-e", variable, "true",
                         env={"API_KEY": KEY})
    assert (result["exit_code"], len(result["notes"])) == (0, is_named)


def test_instructions_are_shown_and_settings_and_logins_are_not(user):
    for name in "CLAUDE.md", "settings.json", ".credentials.json":
        user.write(user.home / ".claude" / name, f"the host's {name}\n")
    script = "cd ~/.claude; cat * .cred*; echo x >> CLAUDE.md; echo inner > settings.json"
    done = user.run("-p", "claude", "-c", script)
    assert done.stdout == "the host's CLAUDE.md\n" and "Read-only" in done.stderr
    assert user.run("-p", "claude", "-c", "cat ~/.claude/settings.json").stdout == "inner\n"
    assert (user.home / ".claude/settings.json").read_text() == "the host's settings.json\n"


# --guard

def test_what_has_a_guarded_name_cannot_be_changed(anyone):
    files = [anyone.write(name, "mine") for name in (
        ".tool/settings", "a/b/c/.tool/hooks/x", "a/.tool", "shared/skill", "config/real")]
    (anyone.project / ".tool/skills").symlink_to("../shared")
    (anyone.project / "a/b/.tool").symlink_to("../../config/real")
    script = "; ".join([f"echo evil > {file}" for file in files]
                       + ["touch .tool/new", "mv .tool old", "mv a z", "echo yes > free"])
    result = anyone.result("--guard=.tool", "-c", script)
    assert [file.read_text() for file in files] == ["mine"] * len(files)
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert not (anyone.project / ".tool/new").exists()

    anyone.run("--guard=.tool", "--rw=.tool", "-c", "echo lifted > .tool/settings", check=True)
    anyone.run("-c", script.partition("; touch")[0], check=True)
    assert [file.read_text() for file in files] == ["evil\n"] * len(files)


def test_what_gains_a_guarded_name_is_set_aside(anyone):
    anyone.write("old/.tool/settings")
    (anyone.project / "old/.tool/link").symlink_to("../../absent")
    result = anyone.result("--guard=.tool", "-c", """
        mkdir -p .tool deep/er/.TOOL node_modules/p/.tool; ln -s /tmp deep/.tool; touch absent""")
    names = {str(path.relative_to(anyone.project)) for path in anyone.project.rglob("*")}
    assert names >= {".tool.set-aside", "deep/er/.TOOL.set-aside", "deep/.tool.set-aside",
                     "absent.set-aside", "node_modules/p/.tool", "old/.tool/settings"}
    assert len(result["notes"]) == 4
    assert all("a program outside would load it (--guard)" in note for note in result["notes"])


def test_a_folder_that_the_command_closes_is_searched(user):
    result = user.result("--guard=.tool", "-c", "mkdir -p shut/.tool; chmod 111 shut")
    assert result["notes"][0].startswith(f"Set aside {user.project}/shut/.tool")


def test_a_guard_holds_in_a_live_sandbox(user, live):
    live.start("task", "--guard=.tool")
    assert "Set aside" in live.exec("task", "mkdir", ".tool").stderr
    settings = user.write(".tool/settings", "mine")
    assert "Read-only" in live.exec("task", "-c", "echo evil > .tool/settings").stderr
    assert settings.read_text() == "mine"


# --file and --startup

def test_a_file_is_made_of_its_lines(user):
    done = user.run("--file=/etc/tool/config:a = 'x:y'", "--file=/etc/hosts:10.0.0.1 db",
                    "--file=/etc/tool//config:", "--file=/etc/tool/config: b", "-c",
                    "cat /etc/tool/config /etc/hosts; echo > /etc/tool/config")
    assert done.stdout == "a = 'x:y'\n\n b\n10.0.0.1 db\n" and "Read-only" in done.stderr


@pytest.mark.parametrize("home, later", [("fresh", "first\n"), ("keep", "first\nmine\n")])
def test_a_file_in_the_home_is_only_a_start(anyone, home, later):
    flags = "--file=~/.tool/config:first", f"--home={home}", "-c"
    anyone.run(*flags, "echo mine >> ~/.tool/config", check=True)
    assert anyone.run(*flags, "cat ~/.tool/config").stdout == later
    assert not (anyone.home / ".tool").exists()


@pytest.mark.parametrize("link", ["ln -s {} ~/.tool", "mkdir ~/.tool; ln -s {}/config ~/.tool"])
def test_a_file_is_not_written_through_a_planted_link(anyone, link):
    decoy = anyone.write(anyone.base / "decoy/other").parent
    anyone.run("--home=keep", "-c", link.format(decoy), check=True)
    anyone.run("--home=keep", "--file=~/.tool/config:first", "true", check=True)
    assert os.listdir(decoy) == ["other"]


@pytest.mark.parametrize("flag, complaint", [
    ("--file=/etc/tool", "not of the form /PATH:LINE"), ("--file=tool:x", "not of the form"),
    ("--file=/etc/../usr/x:y", "not in /etc, /run or"), ("--file=/etc:y", "not in /etc"),
    ("--file=~/project/x:y", "not in /etc"), ("--file=~/../x:y", "not in /etc"),
    ("--guard=a/b", "not a plain name"), ("--guard=*.json", "not a plain name")])
def test_bad_values(user, flag, complaint):
    done = user.run(flag, "true")
    assert done.returncode == 125 and complaint in done.stderr


def test_the_shell_starts_the_agent_from_wherever_it_is_linked(user):
    program = user.write(user.home / ".local/share/claude/versions/1",
                         '#!/bin/sh\necho "agent in $HUTCH"; read line; echo "got $line"\n', 0o755)
    user.write(user.home / ".local/bin/other")
    (user.home / ".local/bin/claude").symlink_to(program)
    user.env["PATH"] += f":{user.home}/.local/bin"
    with Tmux(user) as terminal:
        terminal.enter("SHELL=/bin/bash hutch shell -p claude")
        terminal.expect("agent in")
        terminal.do("send-keys", "C-z")
        terminal.expect("Stopped")
        terminal.enter("clear; fg")
        wait_until(lambda: "Stopped" not in terminal.screen())
        terminal.enter("word")
        terminal.expect("got word\ntester@")
        terminal.enter("clear; exit")
        terminal.expect("exit\n" + PROMPT)
    assert user.hutch("shell", "-p", "claude", input="echo plain").stdout == "plain\n"
