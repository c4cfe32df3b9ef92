"""The examples in the README, the guides and hutch(1) work as shown, and links lead somewhere."""

import os
import re
import subprocess

import pytest

from harness import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]


@pytest.fixture
def reader(user):
    """Someone with hutch on their PATH, in a small project whose one test fails."""
    user.env["PATH"] = f"{os.path.dirname(user.binary)}:/usr/bin:/bin"
    user.write(user.home / ".ssh/id_ed25519", "decoy")
    user.write(".env", "TOKEN=decoy\n")
    user.write(".gitignore", ".env\n__pycache__\n.pytest_cache\n")
    # Python takes an edit of the same size, within the same second, for no change.
    os.utime(user.write("calc.py", "def add(a, b):\n    return a - b\n"), (1e9, 1e9))
    user.write("test_calc.py", "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\n")
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]:
        user.git(*words)
    return user


def follow_session(reader, page):
    session = "".join(re.findall(r"```console\n(.*?)```", page.read_text(), re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    assert len(steps) > 5
    for command, shown in steps:
        said = reader.shell(command, check=False, stderr=subprocess.STDOUT).stdout
        pattern = ".*".join(map(re.escape, re.split(r"^\.\.\.\n|\.\.\.", shown, flags=re.M)))
        assert re.fullmatch(pattern, said, re.S), (command, said)


def test_the_readmes_session(reader):
    follow_session(reader, PAGES[0])
    assert "a + b" in (reader.project / "calc.py").read_text()


def test_the_session_with_a_live_sandbox(reader, live):
    follow_session(reader, REPOSITORY / "docs/live.md")
    assert live.ps() == []


@pytest.mark.parametrize("name", ["agent", "development", "tests"])
def test_a_guide(reader, live, name):
    if name == "development":
        reader.need("redis-server")
    follow_session(reader, REPOSITORY / f"docs/guides/{name}.md")
    assert live.ps() == []


def test_the_examples_in_the_man_page(reader):
    examples = re.findall(r"^\.Dl (hutch .*)", (REPOSITORY / "man/hutch.1").read_text(), re.M)
    assert examples
    for example in examples:
        reader.shell(example)
    assert (reader.project / "calc.py").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                              for heading in headings]
