"""A real terminal: a private tmux server with one pane, which runs a shell outside the sandbox."""

import os

from harness import wait_until

PROMPT = "outer>"


class Tmux:
    def __init__(self, user):
        self.user = user
        user.env["PATH"] = f"{os.path.dirname(user.binary)}:{user.env['PATH']}"
        self.program = user.need("tmux")
        self.do("-f", "/dev/null", "new-session", "-d", "-x", "200", "-y", "40",
                "env", f"PS1={PROMPT} ", "HISTFILE=", "bash", "--norc")
        self.do("set-option", "-s", "set-clipboard", "on")
        self.expect(PROMPT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.do("kill-server")

    def do(self, *words):
        return self.user.outside(self.program, "-S", self.user.base / "tmux", *words,
                                 check=True).stdout

    def screen(self, *flags):
        return self.do("capture-pane", "-p", *flags).rstrip()

    def expect(self, text):
        """Gives the screen once it has the text."""
        try:
            return wait_until(lambda: text in (screen := self.screen()) and screen, seconds=20)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.screen()}") from None

    def enter(self, line):
        self.do("send-keys", "-l", line + "\r")

    def run(self, line):
        """Runs a line on a clear screen, and gives the lines that it left there."""
        self.do("send-keys", "C-l")
        wait_until(lambda: self.screen() == PROMPT)
        self.enter(line)
        wait_until(lambda: (screen := self.screen()) != PROMPT and screen.endswith(PROMPT))
        return self.screen().splitlines()[1:-1]

    def state(self, *names):
        return self.do("display-message", "-p", " ".join(f"#{{{name}}}" for name in names)).split()
