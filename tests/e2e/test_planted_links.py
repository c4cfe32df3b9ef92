"""A link that one run leaves behind does not choose what a later run sees or is given."""

import os
import time

import pytest


@pytest.fixture
def planted(anyone):
    """In the project, `web` and `file.conf` have become links to things of the user's."""
    anyone.write(anyone.home / "private/key", "decoy")
    anyone.write(anyone.home / "other/.keep")
    anyone.write("web/.keep")
    anyone.run("-c", "rm -r web; ln -s ~/private web; ln -s ~/private/key file.conf", check=True)
    assert (anyone.project / "web/key").read_text() == "decoy"
    return anyone


def assert_refused(done):
    assert done.returncode == 125 and "a sandbox could have put it" in done.stderr
    assert "decoy" not in done.stdout + done.stderr


@pytest.mark.parametrize("line", [
    "cd web; $HUTCH_BIN run cat key",
    "cd web; $HUTCH_BIN run --workspace . cat key",
    "cd web; $HUTCH_BIN run --workspace none --ro key:/key cat /key",
    "cd web; $HUTCH_BIN run --workspace none --result key true",
    "cd web; $HUTCH_BIN mcp",
    "$HUTCH_BIN run -p file.conf true",
    "cd ../other; $HUTCH_BIN run --workspace ../project/web cat key",
    "cd ../other; $HUTCH_BIN run --ro ../project/web:/web cat /web/key",
    "cd ../other; $HUTCH_BIN run --log ../project/file.conf true",
    "cd ../other; $HUTCH_BIN run -p ../project/file.conf true",
])
def test_a_link_from_an_earlier_run_is_refused(planted, line):
    assert_refused(planted.shell(line, check=False))
    assert (planted.home / "private/key").read_text() == "decoy"


def test_the_refusal_names_two_ways_that_work(planted):
    words = planted.shell("cd web; $HUTCH_BIN run true", check=False).stderr
    assert "`cd -P .`" in words
    flag = words[words.index("--workspace"):].strip()
    done = planted.shell(f"cd web; $HUTCH_BIN run {flag} cat key; cd -P .; $HUTCH_BIN run cat key")
    assert done.stdout == "decoy" * 2


def test_a_planted_link_on_path_shows_nothing(planted):
    def look(folder):
        return planted.run("-c", f"cat {folder}/key ~/private/key; echo ran", cwd="../other",
                           env={"PATH": f"{folder}:{planted.env['PATH']}"}).stdout
    assert "decoy" in look(planted.home / "private")
    assert look(planted.project / "web") == "ran\n"


@pytest.mark.parametrize("plant", [
    "$HUTCH_BIN run --workspace none --rw $PWD -c \"ln -s ~/private $PWD/web\"",
    "$HUTCH_BIN run --draft d ln -s ~/private web; $HUTCH_BIN draft apply d web",
    "mkdir narrower; $HUTCH_BIN run ln -s narrower web",
    "git init -q; ln -s ~/private web",
])
def test_other_ways_in_which_a_link_arrives(user, plant):
    user.write(user.home / "private/key", "decoy")
    user.shell(plant)
    assert_refused(user.shell("cd web; $HUTCH_BIN run cat key", check=False))


def test_the_users_own_links_work(user):
    user.write(user.home / "data/sub/f", "text")
    user.git("init", "-q")
    user.write("ci/real.conf", "env = A=1\n")
    user.shell("ln -s ~/data older; ln -s ~/data ~/short")
    user.write("../other/.keep")
    time.sleep(0.02)
    user.run("-c", "ln -s ci inner; ln -s ci/real.conf link.conf", check=True)
    done = user.shell("""set -e
        $HUTCH_BIN run -p link.conf printenv A
        (cd inner; $HUTCH_BIN run -p real.conf --ro . printenv A)
        (cd ../other; $HUTCH_BIN run --ro ../project/older cat ~/data/sub/f)
        (cd ~/short/sub; $HUTCH_BIN run cat f)""")
    assert done.stdout == "1\n1\ntexttext"


def test_a_pwd_that_leads_elsewhere_is_ignored(planted):
    planted.run("true", env={"PWD": planted.project / "web"}, check=True)


@pytest.mark.slow
def test_the_records_of_workspaces_that_are_gone_are_swept(user):
    for names in "{1..3000}", "a{1..3000}":
        user.shell(f"rm -rf ./*; mkdir {names}; printf 'rw = %s\\n' {names} > all.conf; "
                   "$HUTCH_BIN run -p all.conf true")
    assert len(os.listdir(user.home / ".local/state/hutch/written")) == 3001
