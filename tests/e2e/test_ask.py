"""--ask with a program, at a terminal, and for a live sandbox. Every server is the test's own."""

import json
import socket
import subprocess

import pytest

from harness import wait_until
from live import Live
from network_world import LINK_LOCAL, PRIVATE, PUBLIC, resident
from tmux import PROMPT, Tmux

CURL = "curl -sS --max-time 100"
QUESTION = "hutch: The sandbox wants to connect to one.test:80."
CHOICES = "hutch: Allow it [o]nce, for this [s]andbox, or [n]ever?"


def inhabit(user):
    with resident(user) as me:
        me.site = me.world.site("one.test", "two.test")
        yield me


@pytest.fixture
def me(user):
    yield from inhabit(user)


@pytest.fixture
def either(anyone):
    yield from inhabit(anyone)


@pytest.fixture
def task(me):
    sandboxes = Live(me)
    sandboxes.start("task", "--ask")
    yield sandboxes
    sandboxes.close()


@pytest.fixture
def terminal(me):
    with Tmux(me) as tmux:
        yield tmux


class Asked:
    """hutch WORDS..., with the test as the program at its --ask-fd."""

    def __init__(self, user, command, *words):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(60)
        self.lines = self.socket.makefile()
        with theirs:
            self.process = user.start(user.binary, command, f"--ask-fd={theirs.fileno()}", *words,
                                      pass_fds=[theirs.fileno()], stdout=subprocess.PIPE)

    def next(self):
        return json.loads(self.lines.readline())

    def answer(self, question, word):
        self.socket.sendall(json.dumps({"id": question["id"], "answer": word}).encode() + b"\n")

    def answer_all(self, *words):
        """Gives the places that were asked about, and the result. No further question may come."""
        places = []
        for word in words:
            self.answer(question := self.next(), word)
            places.append(f"{question['host']}:{question['port']}")
        assert self.lines.read() == ""
        return places, self.result()

    def leave(self):
        self.lines.close()
        self.socket.close()

    def result(self):
        return json.loads(self.process.communicate(timeout=60)[0])


def run_asked(user, script, *flags):
    return Asked(user, "run", "--json", *flags, "-c", script)


def fetch(*hosts):
    """Prints the status of each."""
    return "; ".join(f"{CURL} -o /dev/null -w '%{{http_code}} ' http://{host}/" for host in hosts)


@pytest.mark.parametrize("words, statuses", [
    (["once", "no"], "200 403 "), (["no", "once"], "403 200 "),
    (["sandbox"], "200 200 "), (["never"], "403 403 "), (["yes", "always"], "403 403 ")])
def test_an_answer_lasts_as_long_as_it_says(either, words, statuses):
    places, result = run_asked(either, fetch("one.test", "one.test")).answer_all(*words)
    assert (places, result["stdout"]) == (["one.test:80"] * len(words), statuses)
    assert either.site.connections == len(either.world.lookups) == statuses.count("200")
    assert [wall["detail"] for wall in result["blocked"]] == [
        "one.test:80 is not among the allowed hosts, and the answer was no"] * ("403" in statuses)


def test_a_yes_is_for_one_host_and_port_and_a_listed_host_is_not_asked_about(me):
    me.world.site("listed.test", port=8080)
    asked = run_asked(me, fetch("one.test", "listed.test:8080", "one.test:8080", "two.test"),
                      "--allow-host=listed.test:8080", "--log", me.home / "log")
    places, result = asked.answer_all("sandbox", "no", "no")
    assert places == ["one.test:80", "one.test:8080", "two.test:80"]
    assert result["stdout"] == "200 200 403 403 "
    assert json.loads((me.home / "log").read_text())["hosts"] == {
        "reached": ["one.test:80", "listed.test:8080"], "refused": places[1:]}


def test_a_tunnel_waits_and_nothing_is_looked_up_meanwhile(me):
    site = me.world.secure_site("safe.test")
    me.env["SSL_CERT_FILE"] = me.env["CURL_CA_BUNDLE"] = str(me.world.authority)
    asked = run_asked(me, f"{CURL} https://safe.test/")
    question = asked.next()
    assert question == {"id": 1, "host": "safe.test", "port": 443,
                        "text": "The sandbox wants to connect to safe.test:443."}
    assert (me.world.lookups, site.connections) == ([], 0)
    asked.answer(question, "once")
    assert asked.result()["stdout"] == "hello"


def test_a_key_is_not_lent_to_a_host_that_was_asked_about(me):
    site = me.world.secure_site("api.test", "other.test")
    me.env.update(SSL_CERT_FILE=me.world.authority, TOKEN="made-up-0123456789abcdef")
    script = f'{CURL} -H "X-Key: $TOKEN" https://api.test/ https://other.test/'
    places, _ = run_asked(me, script, "--credential=TOKEN@api.test").answer_all("once")
    assert places == ["other.test:443"]
    assert [request.headers["X-Key"] == me.env["TOKEN"] for request in site.requests] == [
        True, False]


def test_a_private_address_gets_a_question_of_its_own(me):
    site = me.world.site("corp.test", address=PRIVATE)
    asked = run_asked(me, fetch("corp.test", "corp.test"))
    asked.answer(asked.next(), "sandbox")
    question = asked.next()
    assert question["text"] == (f"The sandbox wants to connect to corp.test at {PRIVATE}:80, "
                                "on your private network.")
    asked.answer(question, "no")
    places, result = asked.answer_all("once")
    assert (places, result["stdout"], site.connections) == ([f"{PRIVATE}:80"], "403 200 ", 1)


@pytest.mark.parametrize("address", ["127.0.0.9", LINK_LOCAL])
def test_loopback_and_link_local_addresses_are_never_asked_about(either, address):
    """Both are addresses of the test's own network namespace."""
    site = either.world.site("near.test", address=address)
    script = "unset no_proxy NO_PROXY; " + fetch(address, "near.test")
    places, result = run_asked(either, script).answer_all("once")
    assert (places, result["stdout"], site.connections) == (["near.test:80"], "403 403 ", 0)
    listed = run_asked(either, script, f"--allow-host={address}")
    assert listed.answer_all("once")[1]["stdout"] == "200 200 "


def test_a_host_with_odd_characters_is_refused_unasked(me):
    script = r"""exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
                 printf 'CONNECT one.test%%1b[2J:443 HTTP/1.1\r\n\r\n' >&3; head -1 <&3"""
    assert " 40" in run_asked(me, script).answer_all()[1]["stdout"]


def test_an_answer_counts_only_for_the_open_question(me):
    asked = run_asked(me, fetch("one.test", "two.test"))
    asked.answer(first := asked.next(), "no")
    asked.next()
    asked.answer(first, "once")
    asked.socket.sendall(b"{" + b"x" * 5000 + b"\n")
    assert asked.result()["stdout"] == "403 403 "


def test_an_answer_may_repeat_the_longest_question(me):
    host = ".".join(["a" * 62] * 4)
    me.world.names[host] = me.world.names["one.test"]
    asked = run_asked(me, fetch(host))
    asked.socket.sendall(json.dumps({**asked.next(), "answer": "once"}).encode() + b"\n")
    assert asked.result()["stdout"] == "200 "


def test_an_answer_is_read_up_to_2048_bytes(me):
    """The line begins with blanks, so its last byte counts."""
    asked = run_asked(me, fetch("one.test", "one.test"))
    for size in 2049, 2048:
        line = json.dumps({"id": asked.next()["id"], "answer": "once"})
        asked.socket.sendall(line.rjust(size).encode() + b"\n")
    assert asked.result()["stdout"] == "403 200 "


def test_256_connections_wait_for_an_answer(me):
    """They name an address, since the test's name server would drop some of so many lookups."""
    me.write("job.py", rf"""
import os, select, socket
proxy = "127.0.0.1", int(os.environ["http_proxy"].split(":")[2])
tunnels = [socket.create_connection(proxy) for _ in range(257)]
for tunnel in tunnels:
    tunnel.sendall(b"CONNECT {PUBLIC}:80 HTTP/1.1\r\n\r\n")
assert select.select(tunnels, [], [], 30)[0]
open("full", "w")
print(sorted(int(tunnel.recv(4096).split()[1]) for tunnel in tunnels))""")
    asked = run_asked(me, "python3 -IS job.py")
    wait_until((me.project / "full").exists)
    _, result = asked.answer_all("once")
    assert json.loads(result["stdout"]) == [200] * 256 + [403]
    assert result["blocked"][0]["detail"].endswith("too many connections wait for an answer")


def test_with_nobody_to_ask_the_answer_is_no(me):
    asked = run_asked(me, fetch("one.test", "two.test"))
    asked.next()
    asked.leave()
    for result in asked.result(), me.result("--ask", "-c", fetch("one.test", "two.test"),
                                            start_new_session=True):
        assert result["stdout"] == "403 403 "
        assert result["blocked"][0]["detail"].endswith("--ask has nobody to ask")
        assert result["blocked"][0]["allow_with"] == "--allow-host one.test"


def test_a_program_may_say_no_often(me):
    hosts = [f"{number}.one.test" for number in range(12)]
    _, result = run_asked(me, fetch(*hosts, "one.test")).answer_all(*["no"] * 12, "once")
    assert result["stdout"] == "403 " * 12 + "200 "


def test_the_command_holds_no_socket_to_answer_on(either):
    _, result = run_asked(either, "readlink /proc/$$/fd/*").answer_all()
    assert "pipe:" in result["stdout"] and "socket:" not in result["stdout"]


def test_options(me):
    assert "--ask-fd: descriptor 9 is no stream socket" in me.run("--ask-fd=9", "true").stderr
    assert "takes that wall away" in me.run("--ask", "--net=host", "true").stderr
    me.write(me.home / ".config/hutch/curious.conf", "ask = yes\n")
    for flags, asks in (["-pcurious"], True), (["-pcurious", "--net=none"], False), (
            ["-pcurious", "--net=host"], False), (["-pcurious", "--ask=no"], False):
        rows = json.loads(me.hutch("explain", "--json", *flags).stdout)["network"]
        assert ("ask" in [row["name"] for row in rows]) == asks


# At a terminal.

def respond(terminal, line, number=1):
    wait_until(lambda: (screen := terminal.screen()).count(CHOICES) == number
               and screen.endswith(CHOICES))
    terminal.enter(line)


@pytest.mark.parametrize("streams", ["", "</dev/null 2>&1 | cat"])
def test_at_a_terminal(me, terminal, streams):
    modes = terminal.run("stty -g")
    me.write("job", fetch("one.test", "one.test", "two.test") + "; echo done")
    terminal.enter(f"clear; hutch run -q --ask sh job {streams}")
    respond(terminal, "yes")
    respond(terminal, "x\x7fs", 2)
    respond(terminal, "never", 3)
    screen = terminal.expect("done\n" + PROMPT)
    assert screen.count(QUESTION) == 1 and "403 done" in screen
    assert me.site.connections == 2
    assert terminal.run("stty -g") == modes


def test_the_keys_of_an_answer_do_not_reach_the_command_and_later_ones_do(me, terminal):
    me.write("job", fetch("one.test") + '; read line; echo "got <$line>"')
    terminal.enter("hutch run --ask sh job")
    respond(terminal, "once")
    terminal.expect("200")
    terminal.enter("later")
    terminal.expect("got <later>")


def test_the_command_can_neither_hide_the_question_nor_draw_over_it(me, terminal):
    me.write("job", rf"""printf '\033[8m\033(0'; {CURL} http://one.test/ &
                         until [ -e shown ]; do sleep 0.05; done
                         printf '\033[m\033(B\033[H\033[2JFORGED'; touch drawn; wait""")
    terminal.enter("clear; hutch run --ask sh job")
    terminal.expect(CHOICES)
    me.write("shown")
    wait_until((me.project / "drawn").exists)
    terminal.do("send-keys", "-l", "onc")
    terminal.expect(CHOICES + " onc")
    assert terminal.screen("-e") == f"{QUESTION}\n{CHOICES} onc"
    terminal.enter("e")
    terminal.expect("FORGEDhello")


def test_a_terminals_reports_are_no_answer(me, terminal):
    terminal.enter(f"hutch run -q --ask {CURL} http://one.test/")
    terminal.expect(CHOICES)
    terminal.do("send-keys", "-l", "\033P1$r\rs\r\033\\\033[1;80s\033]l\ro\r\a\033[0n")
    terminal.enter("never")
    terminal.expect("the answer was no")
    assert CHOICES + " never" in terminal.screen() and me.site.connections == 0


def test_a_flood_of_questions_is_cut_off(me, terminal):
    me.write("job", fetch(*[f"{number}.one.test" for number in range(12)]) + "; echo done")
    terminal.enter("clear; hutch run --ask sh job")
    for number in range(1, 9):
        respond(terminal, "", number)
    screen = terminal.expect("11.one.test:80 is not among the allowed hosts, and --ask is pausing")
    assert screen.count(CHOICES) == 8


def test_ctrl_c_says_no_and_interrupts(me, terminal):
    """strace makes hutch slow. If curl heard the no first, the script would go on."""
    slow = "strace -o /dev/null -e inject=write:delay_enter=100ms"
    terminal.enter(f"clear; {slow} hutch run -q --ask -c '{CURL} http://one.test/; : >on; sleep 9'")
    terminal.expect(CHOICES)
    terminal.do("send-keys", "C-c")
    terminal.expect(PROMPT)
    assert not (me.project / "on").exists()
    assert terminal.run("echo $?") == ["130"] and me.site.connections == 0


def test_ctrl_c_stays_a_key_for_a_command_with_another_interrupt_key(me, terminal):
    me.write("job", f"stty intr ^G -icanon; {CURL} http://one.test/; head -c1 | od -An -tx1 >key")
    terminal.enter("clear; hutch run -q --ask sh job")
    terminal.expect(CHOICES)
    terminal.do("send-keys", "C-c")
    terminal.expect(PROMPT)
    assert (me.project / "key").read_text() == " 03\n" and me.site.connections == 0


def test_in_the_background_a_question_waits_for_fg(me, terminal):
    terminal.enter(f"hutch run -q --ask {CURL} -v http://one.test/ &")
    terminal.expect("> Accept:")
    terminal.enter("clear; echo $((6 * 7))")
    assert CHOICES not in terminal.expect("42")
    terminal.enter("fg")
    respond(terminal, "o")
    terminal.expect("hello")


def test_a_question_ends_with_its_command(me, terminal):
    me.write("job", f"{CURL} http://one.test/ & until [ -e end ]; do sleep 0.05; done; echo last")
    terminal.enter("clear; hutch run -q --ask sh job")
    terminal.expect(CHOICES)
    me.write("end")
    terminal.expect("(withdrawn)\nlast\n" + PROMPT)


DRAWING = r"""
import os, signal, subprocess, sys, tty
tty.setraw(0)
def draw(*_):
    os.write(1, b"\033[H\033[Jthe picture\r\n")
os.write(1, sys.argv[1].encode())
draw()
if sys.argv[1]:
    signal.signal(signal.SIGWINCH, draw)
subprocess.run(["curl", "-s", "-o", "page", "http://one.test/"])
os.read(0, 1)
"""


@pytest.mark.parametrize("screen", ["''", r"$'\e[?1049h'"])
def test_a_program_that_draws_gets_its_screen_back(me, terminal, screen):
    me.write("draw.py", DRAWING)
    terminal.enter(f"hutch run --ask python3 draw.py {screen}")
    assert terminal.expect(CHOICES) == f"{QUESTION}\n{CHOICES}"
    terminal.enter("o")
    wait_until(lambda: terminal.screen() == "the picture" and me.site.requests)


# For a live sandbox.

def test_from_another_terminal(me, task, terminal):
    job = task.spawn("task", "-c", fetch("one.test", "one.test"))
    terminal.enter("hutch ask task")
    respond(terminal, "s")
    assert job.communicate(timeout=60)[0] == "200 200 "
    me.hutch("stop", "task", check=True)
    terminal.expect(CHOICES + " s\n" + PROMPT)


def test_at_the_terminal_of_a_job(me, task, terminal):
    terminal.enter(f"hutch exec task {CURL} http://one.test/")
    respond(terminal, "once")
    terminal.expect("hello" + PROMPT)


def test_connections_share_a_question_and_hutch_allow_answers_it(me, task, terminal):
    follower = Asked(me, "ask", "task")
    assert follower.next() == {"ready": True}
    jobs = [task.spawn("task", "-c", fetch("one.test")) for _ in range(3)]
    terminal.enter("hutch ask task")
    terminal.expect(CHOICES)
    assert follower.next()["host"] == "one.test"
    wait_until(lambda: [entry["questions"] for entry in task.ps()] == [["one.test:80"]])
    me.hutch("allow", "task", "--allow-host=one.test", check=True)
    assert [job.communicate(timeout=60)[0] for job in jobs] == ["200 "] * 3
    terminal.expect("(withdrawn)")

    job = task.spawn("task", "-c", fetch("two.test"))
    follower.answer(follower.next(), "once")
    assert job.communicate(timeout=60)[0] == "200 "
    follower.leave()
    assert follower.process.wait(60) == 0


def test_hutch_allow_answers_a_question_about_an_address(me, task):
    me.world.site("corp.test", address=PRIVATE, port=8080)
    me.hutch("allow", "task", "--allow-host=corp.test:8080", check=True)
    job = task.spawn("task", "-c", fetch("corp.test:8080"))
    wait_until(lambda: task.ps()[0]["questions"])
    me.hutch("allow", "task", "--allow-host", PRIVATE, check=True)
    assert job.communicate(timeout=30)[0] == "200 "


def test_hutch_ask_says_what_it_lacks(me, task):
    task.start("plain")
    assert "plain was started without --ask" in me.hutch("ask", "plain").stderr
    assert "needs a terminal" in me.hutch("ask", "task", start_new_session=True).stderr
    assert "no sandbox named other" in me.hutch("ask", "other").stderr
