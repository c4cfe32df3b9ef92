"""pytest --hutch, as installed from the wheel."""

import os
import pty
import shutil
import signal
import subprocess

import pytest

import wheels
from harness import wait_until

dev, installed = wheels.dev, wheels.installed

CONFTEST = """
import os, socket
with open("imports", "a") as log:
    print(socket.gethostname(), os.path.exists(os.path.expanduser("~/decoy")), file=log)

def pytest_addoption(parser):
    parser.addoption("--mine")
"""


def run(user, *words, **more):
    return user.outside("pytest", *words, **more)


@pytest.mark.parametrize("how", ["flag", "ini", "module", "stray variable", "not at all"])
def test_conftest_is_imported_inside_only(dev, how):
    dev.write(dev.home / "decoy")
    dev.write("conftest.py", CONFTEST)
    dev.write("test_a.py", "def test(request): assert request.config.option.mine == 'x y'\n")
    dev.write("pytest.ini", "[pytest]\n" + "hutch = true\n" * (how == "ini"))
    command = {"ini": ["pytest"], "not at all": ["pytest"],
               "module": ["python", "-m", "pytest", "--hutch"]}.get(how, ["pytest", "--hutch"])
    done = dev.outside(*command, "--mine=x y", check=True,
                       env={"HUTCH": "1" if how == "stray variable" else None})
    imports = (dev.project / "imports").read_text()
    if how == "not at all":
        assert imports == f"{os.uname().nodename} True\n" and "hutch:" not in done.stdout
    else:
        assert imports == "hutch False\n" and done.stderr == ""
        assert f"hutch: workspace {dev.project}, no network, memory " in done.stdout


def test_the_current_directory_is_importable_as_it_would_be_outside(dev):
    dev.write("app.py")
    dev.write("tests/test_a.py", "import app\ndef test(): pass\n")
    assert run(dev, "--hutch").returncode == 2
    assert dev.outside("python", "-m", "pytest", "--hutch").returncode == 0


def test_exit_codes(dev):
    dev.write("test_a.py", "def test(): assert False\n")
    codes = [run(dev, "--hutch", *words).returncode for words in ([], ["--no"], ["-k", "none"])]
    assert codes == [1, 4, 5]


def test_reports_coverage_and_xdist(dev):
    dev.write("app.py", "def one():\n    return 1\n")
    dev.write("test_a.py", "import app, socket, pytest\n@pytest.mark.parametrize('n', range(4))\n"
                           "def test(n): assert app.one() and socket.gethostname() == 'hutch'\n")
    report = dev.home / "reports/junit.xml"
    done = run(dev, "--hutch", "-n2", "--cov=app", f"--junitxml={report}", check=True)
    assert "4 passed" in done.stdout and "100%" in done.stdout.split("TOTAL")[1]
    assert 'tests="4"' in report.read_text()
    run(dev, "--hutch", "--junitxml", "out/junit.xml", check=True)
    assert 'tests="4"' in (dev.project / "out/junit.xml").read_text()


def test_colours_and_pdb_on_a_terminal(dev):
    dev.write("test_a.py", "def test():\n    answer = 6\n    assert False\n")
    master, slave = pty.openpty()
    child = dev.start("setsid", "--ctty", "--wait", "pytest", "--hutch", "--pdb", stdin=slave,
                      stdout=slave, stderr=slave, env={"TERM": "xterm"})
    os.set_blocking(master, False)
    with open(master, "r+b", buffering=0) as terminal, open(slave):
        screen = bytearray()
        for awaited, typed in (b"(Pdb) ", b"p answer * 7000\n"), (b"42000", b"c\n"):
            wait_until(lambda: screen.extend(terminal.read() or b"") or awaited in screen, 60)
            terminal.write(typed)
        assert child.wait(60) == 1 and b"\x1b[31m" in screen


@pytest.mark.parametrize("words, body, code", [
    (["--hutch-option=timeout=8s"], "time.sleep(60)", 124),
    (["--hutch-option=memory=300M", "-n1"],
     "time.sleep(.5); x = b'x' * (600 << 20); time.sleep(60)", 137),
])
def test_a_killed_run_names_the_test(dev, words, body, code):
    dev.write("test_a.py", f"import time\ndef test_first(): pass\ndef test_greedy(): {body}\n")
    done = run(dev, *words)
    assert done.returncode == code
    assert "hutch: the run was killed during test_a.py::test_greedy\n" in done.stderr
    assert "test_first" not in done.stderr


def test_a_hint_is_given_as_pytest_takes_it(dev):
    dev.write("a b/.env", "A=1\n")
    dev.write("test_a.py", "def test(): assert open('a b/.env').read()\n")
    options = run(dev, "--hutch").stderr.split("pytest takes that as ")[1]
    dev.shell(f"pytest {options}")


def test_the_name_from_inside_is_escaped(dev):
    dev.write("test_a.py", "import os\ndef test():\n    open('/run/hutch-pytest', 'w').write("
                           "'\\x1b[2J')\n    os.kill(os.getpid(), 9)\n")
    assert "killed during \\x1b[2J\n" in run(dev, "--hutch").stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_run(dev, number):
    dev.write("test_a.py", "import time\ndef test():\n    open('started', 'w')\n"
              "    for _ in range(1200): time.sleep(0.05)\n")
    child = dev.start("env", "--default-signal", "pytest", "--hutch", stdout=subprocess.PIPE,
                      start_new_session=True)
    wait_until((dev.project / "started").exists, 60)
    child.send_signal(number)
    output = child.communicate(timeout=30)[0]
    assert child.returncode != 0 and (b"KeyboardInterrupt" in output) == (number == signal.SIGINT)


def test_the_ini_file_can_tighten(dev):
    dev.write("private.txt", "decoy")
    dev.write("test_a.py", "def test(): assert open('private.txt').read() == ''\n")
    dev.write("pytest.ini", "[pytest]\nhutch = true\nhutch_options =\n  memory = 512 MB\n"
                            "  hide = private.*\n  timeout = 5m\n")
    done = run(dev, "--hutch-option", "timeout=1h", check=True)
    assert "memory 512M" in done.stdout and "timeout 1h" in done.stdout


@pytest.mark.parametrize("line", [
    "hutch_options = net = host", "hutch_options = ro = ~", "hutch_options = profile = install",
    "hutch_options = memory = none", "hutch_options = timeout = 11m", "hutch_options = home",
    "addopts = --hutch-option=net=host",
])
def test_the_ini_file_cannot_open(dev, line):
    dev.write("conftest.py", CONFTEST)
    dev.write("pytest.ini", f"[pytest]\n{line}\n")
    done = run(dev, "--hutch")
    assert done.returncode == 4 and "ini file" in done.stderr
    assert not (dev.project / "imports").exists()


@pytest.mark.parametrize("how", ["addopts", "link"])
def test_the_workspace_cannot_aim_the_report_at_the_host(dev, how):
    decoy = dev.write(dev.home / "decoy", "mine")
    dev.write("test_a.py", "def test(): pass\n")
    dev.write("pytest.ini", f"[pytest]\naddopts = --junitxml={decoy}\n")
    (dev.project / "report.xml").symlink_to(decoy)
    run(dev, "--hutch", *["--junitxml=report.xml"] * (how == "link"), check=True)
    assert decoy.read_text() == "mine"


def test_a_folder_that_is_named_as_the_report_is_not_opened(dev):
    decoy = dev.write(dev.home / "reports/decoy", "mine")
    dev.write("conftest.py", f"open({str(decoy)!r}, 'w').close()\n")
    done = run(dev, "--hutch", "--junitxml=~/reports")
    assert done.returncode == 4 and "Is a directory" in done.stderr and decoy.read_text() == "mine"
    run(dev, "--junitxml=~/reports")
    assert decoy.read_text() == ""


def test_the_ini_file_and_the_virtualenv_are_read_only(dev, installed):
    shutil.copytree(installed / "venv", dev.project / "env", symlinks=True)
    dev.own(dev.project)
    dev.write("tox.ini", "[pytest]\n")
    dev.write("pyproject.toml")
    dev.write("test_a.py", """
import os, site, pytest
@pytest.mark.parametrize("path", ["tox.ini", "pyproject.toml", "env/bin/new",
                                  site.getsitepackages()[0] + "/new.pth"])
def test_append(path):
    open(path, "a").close()

def test_rename():
    os.rename("env", "moved")
    os.rename("moved", "env")

def test_override():
    open("pytest.ini", "w").close()
""")
    done = dev.outside("env/bin/python", "-m", "pytest", "--hutch")
    assert "5 failed, 1 passed" in done.stdout
    assert f"the run created {dev.project}/pytest.ini" in done.stderr
    assert "6 passed" in dev.outside("env/bin/python", "-m", "pytest").stdout


def test_hutch_run_pytest_does_not_nest(dev):
    dev.write("pytest.ini", "[pytest]\nhutch = true\n")
    dev.write("test_a.py", "def test(): pass\n")
    done = dev.outside("hutch", "run", "-p", "pytest", "pytest", check=True)
    assert "already inside" in done.stdout
