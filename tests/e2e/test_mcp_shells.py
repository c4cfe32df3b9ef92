"""What a named shell of `hutch mcp` does when its directory, its /tmp or its options are odd."""

from images import pull
from mcp_client import Client


def test_a_command_does_not_run_elsewhere_when_its_shells_directory_is_gone(user):
    with Client(user) as client:
        client.output("mkdir /tmp/build; cd /tmp/build; A=kept", shell="a")
        client.output("rmdir /tmp/build")
        for _ in range(2):
            result = client.shell("touch ran", shell="a")
            assert result["exit_code"] and "/tmp/build" in result["stderr"]
        assert not (user.project / "ran").exists()
        assert client.output("echo $A $PWD", shell="a", cwd=".") == f"kept {user.project}\n"


def test_a_relative_cwd_starts_where_calls_do(user):
    user.write("sub/sub/file")
    with Client(user) as client:
        for cwd in "sub", "sub", None:
            assert client.output("pwd", shell="a", cwd=cwd) == f"{user.project}/sub\n"
        assert client.shell("touch ran", shell="a", cwd="none")["exit_code"]
        assert client.output("pwd; ls", shell="a") == f"{user.project}/sub\nsub\n"


def test_a_shell_that_cannot_be_saved_stays_as_it_was_and_says_so(user):
    with Client(user, "--tmp-size", "1M") as client:
        client.output("cd /usr", shell="a")
        result = client.shell("cd /; A=$(seq 5000); cat /dev/zero > /tmp/full; true", shell="a")
        assert result["exit_code"] == 0 and result["stderr"].count("was not saved") == 1
        assert client.output("rm /tmp/full; pwd", shell="a") == "/usr\n"


def test_what_a_command_sets_does_not_keep_its_shell_from_being_saved(user):
    with Client(user) as client:
        client.output("shopt -s extglob\nf() { case a in @(a|b)) ;; esac; }; g() { echo $A; }\n"
                      "set -aC; mv() { :; }; PATH=/nowhere A=1; exec 2>&-", shell="a")
        assert client.output("g; A=2", shell="a") + client.output("g", shell="a") == "1\n2\n"


def test_a_shell_that_is_not_bash(user):
    with Client(user, "--image", pull(user, "tiny")) as client:
        result = client.shell("cd /usr; export A=1; false", shell="a")
        assert (result["exit_code"], result["stderr"]) == (1, "")
        assert client.output("echo $A $PWD", shell="a") == "1 /usr\n"
