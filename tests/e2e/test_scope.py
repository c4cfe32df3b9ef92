"""`hutch scope` as a way to start a program. What it does to cgroups is tested in the guest."""

import pytest

WORDS = ["$HOME", "%h", "two words", "", "--help", "\\n"]


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_arguments_reach_the_program_unchanged(user, separator):
    done = user.hutch("scope", *separator, "printf", "%s\n", *WORDS)
    assert done.stdout.splitlines() == WORDS


def test_the_program_takes_hutchs_place(anyone):
    done = anyone.shell('echo $$; exec "$HUTCH_BIN" scope sh -c \'echo $$ $KEPT; cat; exit 7\'',
                        env={"KEPT": "kept"}, input="input", check=False)
    pid, *rest = done.stdout.split()
    assert (rest, done.returncode) == ([pid, "kept", "input"], 7)


@pytest.mark.parametrize("words, code, text", [
    ([], 125, "needs a program"),
    (["--memory", "1G", "true"], 125, "--memory"),
    (["no-such-program"], 127, "cannot start no-such-program"),
    (["/etc/passwd"], 126, "cannot start /etc/passwd"),
])
def test_failures_say_why(user, words, code, text):
    done = user.hutch("scope", *words)
    assert done.returncode == code
    assert text in done.stderr.splitlines()[-1]
