"""Images on the guest's kernel. They are pulled outside, since the guest has no skopeo."""

import subprocess

import pytest

from images import ARCHITECTURE, busybox, entry, layer, source, store

from .callers import login
from .machine import ARCH

# Replacing and renaming folders is what package managers do, and what needs extended attributes.
REPLACE = "rm -r /old; mkdir /old; mkdir /etc/new.tmp; mv /etc/new.tmp /etc/new; touch /old/b"


@pytest.fixture
def alice(machine, user):
    if ARCH != ARCHITECTURE:
        pytest.skip("the hutch under test cannot pull an image on this machine's architecture")
    tars = [layer(entry(f"n/{number}"), entry("old/a"), entry("src/a")) for number in range(19)]
    user.hutch("image", "pull", source(user, layer(*busybox()), *tars), "t", check=True)
    packed = subprocess.check_output(["tar", "-C", store(user), "-cf-", "."])
    machine.sh("mkdir /images; tar -C /images -xf-; chown -hR alice: /images", stdin=packed)
    yield login(machine).through("env", "HUTCH_IMAGE_STORE=/images")
    machine.sh("rm -r /images")


def test_running_building_and_the_walls(alice):
    done = alice.shell(f"""
        echo A=1 > .env
        hutch run --image t -c '{REPLACE}; ls /old; set /n/*; echo $#; cat .env'
        rm .env
        hutch image build new --from t -c '{REPLACE}; chown 5:5 /old'
        hutch run --image new ls /old
        hutch run --image t --workspace :/src -c 'rm a; pwd'
        hutch run --image t -p strict touch /x || echo read-only
        hutch run --image t --user 0 -c 'true >> /proc/sys/kernel/shmmni' || echo fixed
        hutch run --image t -p strict --timeout 3m busybox dd if=/dev/zero of=/dev/null bs=900M \\
            count=1 || echo $?
        hutch image remove new t; ls /images/layers ~/.local/state/hutch/discard | wc -l""")
    assert done.stdout.split() == ["b", "19", "b", "/src", "read-only", "fixed", "137", "3"]
