"""What a hutch has to do once it is installed, by whichever package."""

import sys

from gvisor import RUNSC, with_runsc
from harness import COMPANIONS
from images import busybox, layer


def assert_works(user, program):
    def hutch(*words):
        return user.outside(program, *words, check=True).stdout

    user.write("test_it.py", "import socket\ndef test_it(): assert socket.gethostname() == 'hutch'")
    assert "1 passed" in hutch("run", sys.executable, "-m", "pytest", "-q")

    if "hutch-unpack" in COMPANIONS:
        hutch("image", "pull", user.write(user.base / "tiny.tar", layer(*busybox())))
        assert hutch("run", "--image", "tiny", "cat", "/etc/os-release") == "ID=tiny\n"
        # In these two hutch runs inside, where the image has none of its libraries.
        connector = "$(sed -n 's/ProxyCommand \\(.*\\) proxy .*/\\1/p' /etc/ssh/ssh_config)"
        assert hutch("run", "--image", "tiny", "--allow-host=unused.test", "-c",
                     f"{connector} --version") == hutch("--version")
        if RUNSC.exists():
            with_runsc(user)
            assert hutch("run", "--image", "tiny", "--runtime=runsc", "echo", "ran") == "ran\n"

    hutch("start", "box", "--idle", "1m")
    try:
        hutch("exec", "box", "-c", "echo kept > /tmp/note")
        assert hutch("exec", "box", "cat", "/tmp/note") == "kept\n"
    finally:
        hutch("stop", "box")
