"""Runs on a terminal, typed into an interactive bash through a real pty."""

import fcntl
import os
import re
import select
import struct
import termios
import time

import pytest

from probes import PYTHON

PROMPT = "outer> "


class Terminal:
    def __init__(self, user):
        self.master, self.tty = os.openpty()
        os.fchown(self.tty, user.uid, -1)
        self.resize(30, 200)
        self.unread = ""
        self.shell = user.start(
            "bash", "--norc", "--noediting", "-i", stdin=self.tty, stdout=self.tty, stderr=self.tty,
            env={"PS1": PROMPT, "TERM": "xterm", "HISTFILE": "",
                 "PATH": f"{os.path.dirname(user.binary)}:{user.env['PATH']}"},
            start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        self.expect(PROMPT)
        self.modes = termios.tcgetattr(self.tty)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern):
        """Gives what was shown up to and including the match."""
        deadline = time.monotonic() + 60
        while not (found := re.search(pattern, self.unread)):
            left = max(0, deadline - time.monotonic())
            assert select.select([self.master], [], [], left)[0], (pattern, self.unread)
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        shown, self.unread = self.unread[:found.end()], self.unread[found.end():]
        return shown

    def enter(self, line):
        """Types a line, and waits for its echo."""
        self.type(line + "\n")
        self.expect(re.escape(line[-20:]) + "\r+\n")

    def exit_code(self):
        """Waits for the prompt, and checks that the terminal is as it was."""
        self.expect(PROMPT)
        assert termios.tcgetattr(self.tty) == self.modes
        self.enter("echo $?")
        return int(self.expect(PROMPT).split()[0])


@pytest.fixture(params=["run", "exec"])
def terminal(request, user, live):
    """The tests type `hutch run` and `hutch shell`, and mean `hutch exec` as well."""
    terminal = Terminal(user)
    if request.param == "exec":
        live.start("box")
        enter = terminal.enter
        terminal.enter = lambda line: enter(re.sub("hutch (run|shell)", "hutch exec box", line))
    yield terminal
    os.close(terminal.master)
    os.close(terminal.tty)
    terminal.shell.wait(60)


def test_the_command_has_a_pty_of_its_own(terminal):
    show = "stat -L -c 'on %d' /dev/stdin /dev/stdout"
    terminal.enter(show)
    outer = set(re.findall(r"on \d+", terminal.expect(PROMPT)))
    terminal.enter(f"hutch run -c \"{show}; stty size; ls --color=auto -d /usr\"")
    shown = terminal.expect("/usr.*\n")
    inner = set(re.findall(r"on \d+", shown))
    assert len(outer) == len(inner) == 1 and inner != outer
    assert "30 200\r\n" in shown and "\x1b[01;34m" in shown and "\r\r" not in shown
    assert terminal.exit_code() == 0


def test_the_callers_terminal_is_out_of_reach_without_one(terminal):
    for launcher, code in ("", 0), ("hutch run", 1):
        terminal.enter(f"{launcher} bash -c ': > /dev/tty' < /dev/null &> /dev/null")
        assert terminal.exit_code() == code


@pytest.mark.parametrize("stream, here, there", [(1, "2", "1"), (2, "1", "2")])
def test_output_for_another_terminal_goes_there_filtered(terminal, user, stream, here, there):
    master, tty = os.openpty()
    os.fchown(tty, user.uid, -1)
    user.write("print", r"for n in 1 2; do printf '\33]52;c;eA==\a<%s>\n' $n >&$n; done")
    terminal.enter(f"hutch run -q sh print {stream}> {os.ttyname(tty)}")
    assert re.findall("<(.)>", terminal.expect(PROMPT)) == [here]
    os.write(tty, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(master, 999)
    assert shown.decode() == f"<{there}>\r\nend"
    os.close(master)
    os.close(tty)


def test_dev_tty_is_the_same_terminal(terminal):
    terminal.enter("hutch run -c 'test -t 0 -a -t 1 -a -t 2' > /dev/tty")
    assert terminal.exit_code() == 0


def test_ctrl_c(terminal):
    terminal.enter("hutch run -q -c 'echo ready; sleep 50'")
    terminal.expect("ready")
    terminal.type("\x03")
    assert terminal.exit_code() == 130


@pytest.mark.parametrize("input_from", ["", "< /dev/null"])
def test_ctrl_c_ends_a_loop_around_hutch(terminal, input_from):
    run = f"hutch run -q -c 'echo round $n; sleep 50' {input_from}"
    terminal.enter(f'bash -c "for n in 1 2; do {run}; done"')
    terminal.expect("round")
    terminal.type("\x03")
    assert terminal.exit_code() == 130


def test_a_command_that_stops_itself_gives_the_terminal_back(terminal):
    terminal.enter("hutch run -c 'kill -STOP $$; exit 5'")
    assert terminal.exit_code() == 148
    terminal.enter("fg")
    assert terminal.exit_code() == 5


def test_ctrl_z_and_fg(terminal):
    terminal.enter("hutch run -c 'echo ready; read x; echo got $x; exit 4'")
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    assert terminal.exit_code() == 148
    terminal.enter("fg")
    terminal.type("keys\n")
    terminal.expect("got keys")
    assert terminal.exit_code() == 4


def test_a_background_run_goes_on_and_stops_to_read(terminal):
    terminal.enter("set -b; hutch run -c 'echo ready; read x; echo got $x' &")
    terminal.expect("(?s)ready.*Stopped|Stopped.*ready")
    terminal.enter("fg")
    terminal.type("keys\n")
    terminal.expect("got keys")
    assert terminal.exit_code() == 0


def test_resizing(terminal):
    terminal.enter("hutch run -c 'trap \"stty size; exit\" WINCH; echo ready; sleep 50 & wait'")
    terminal.expect("ready")
    terminal.resize(41, 101)
    terminal.expect("41 101")


@pytest.mark.parametrize("ending, code", [("kill -KILL $$", 137), ("sleep 50", 124)])
def test_the_terminal_is_restored_however_the_run_ends(terminal, ending, code):
    terminal.enter(f"hutch run --timeout 3s -c 'stty raw -echo; {ending}'")
    assert terminal.exit_code() == code


def test_a_shell_with_jobs_of_its_own(terminal):
    terminal.enter("hutch shell")
    terminal.expect("tester@hutch")
    terminal.enter("sh -c 'echo ready $HUTCH; read line'")  # under gVisor, an exec undoes a stop
    terminal.expect("ready 1")
    terminal.type("\x1a")
    terminal.expect("(?s)Stopped.*tester@hutch")
    terminal.type("sh -c 'echo again $HUTCH; exec sleep 50'\n")
    terminal.expect("again 1")
    terminal.type("\x03")
    terminal.expect("tester@hutch")
    terminal.type("exec sh -c 'exit 3'\n")
    assert terminal.exit_code() == 3


def test_a_pager_after_the_run_has_the_keyboard(terminal):
    terminal.enter("hutch run -c 'seq 100; while echo; do sleep 0.1; done' | less")
    terminal.expect("29")
    terminal.type(" ")
    terminal.expect("58")
    terminal.type("q")
    assert terminal.exit_code() == 0


def test_a_run_in_a_pipeline_gets_the_keyboard_when_it_reads(terminal):
    terminal.enter("hutch run -c 'echo ready >&2; read x; echo got $x' | tr a-z A-Z")
    terminal.expect("ready\r\n")
    terminal.type("keys\n")
    terminal.expect("GOT KEYS\r\n")
    assert terminal.exit_code() == 0


def test_less_inside_on_a_pipe(terminal):
    terminal.enter("seq 100 | hutch run less")
    terminal.expect("29")
    terminal.type("q")
    assert terminal.exit_code() == 0


def test_vim(terminal, user):
    user.need("vim")
    terminal.enter("hutch run vim -u NONE note")
    terminal.expect(r"\[New")
    terminal.type("ityped\x1b:wq\r")
    assert terminal.exit_code() == 0
    assert (user.project / "note").read_text() == "typed\n"


def test_pdb(terminal, user):
    user.write("test_one.py", "def test():\n    answer = 6 * 7\n    assert False\n")
    terminal.enter(f"hutch run {PYTHON} -m pytest -q --pdb --tb=no")
    terminal.expect(r"\(Pdb\)")
    terminal.type("p answer + 1000\n")
    terminal.expect("1042")
    terminal.type("c\n")
    assert terminal.exit_code() == 1
