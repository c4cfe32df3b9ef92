"""`hutch shell` in a real terminal, with real shells."""

import json

import pytest

from harness import wait_until
from tmux import PROMPT, Tmux

INNER = "inner>"


@pytest.fixture(params=["bash", "zsh", "bash in a live sandbox"])
def shell(request, user, live):
    """Takes the options of `hutch shell`, and gives a terminal that is at its prompt."""
    def start(options=""):
        program, _, is_live = request.param.partition(" ")
        command = f"exec {live.start('box')}" if is_live else "shell"
        tmux.enter(f"SHELL={user.need(program)} hutch {command} {options}")
        wait_until(lambda: len(tmux.screen().splitlines()) > 1)
        tmux.enter("PS1=inner\\>\\ ; clear")
        wait_until(lambda: tmux.screen() == INNER)
        return tmux

    user.write(".env", "decoy\n")
    with Tmux(user) as tmux:
        yield start


def test_a_wall_is_named_at_the_next_prompt_and_only_there(shell, user):
    tmux = shell("--result ~/result")
    tmux.enter("cat .env; printf unfinished")
    tmux.expect("hutch: blocked")
    tmux.enter("cat .env; exit")
    lines = tmux.expect(PROMPT).splitlines()
    [said] = [line for line in lines if "hutch:" in line and "hutch start" not in line]
    assert said.startswith("hutch: blocked") and "--ro .env" in said
    below = "\n".join(line for line in lines[lines.index(said):] if "hutch:" not in line)
    assert below.startswith("unfinished") and f"{INNER} cat .env; exit" in below
    assert len(json.loads((user.home / "result").read_text())["blocked"]) == 1


def test_gits_read_only_data_is_named_at_the_next_prompt(shell, user):
    user.git("init", "-q")
    tmux = shell()
    tmux.enter("git commit --allow-empty -m.")
    tmux.expect("hutch: blocked")


def test_a_command_that_waits_at_a_wall_is_told_meanwhile(shell):
    tmux = shell()
    tmux.enter("sleep 0.2; cat .env; sleep 50")
    assert not tmux.expect("hutch: blocked").endswith(INNER)


def test_an_editors_screen_is_left_alone(shell, user):
    tmux = shell()
    tmux.enter(f"{user.need('vim')} -u NONE .env")
    tmux.expect("readonly")
    tmux.enter(":sleep 700m | echo 'sle' . 'pt'")
    assert "hutch:" not in tmux.expect("slept")
    tmux.enter(":q")
    tmux.expect("hutch: blocked")


def test_job_control_with_an_editor_across_a_resize(shell, user):
    tmux = shell()
    tmux.enter(f"{user.need('vim')} -u NONE note")
    tmux.expect("[New")
    tmux.do("send-keys", "C-z")
    wait_until(lambda: tmux.screen().endswith(INNER))
    tmux.do("resize-window", "-x", "91", "-y", "21")
    tmux.enter("until stty size | grep 91; do sleep 0.01; done; fg")
    wait_until(lambda: tmux.state("alternate_on") == ["1"])
    tmux.enter(":call setline(1, &columns) | wq")
    wait_until(lambda: tmux.screen().endswith(INNER))
    assert (user.project / "note").read_text() == "91\n"
