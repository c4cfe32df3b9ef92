"""Debian 13 from a registry, on whatever the host is: real packages, suites and servers."""

import re
import subprocess
from urllib.parse import urlsplit

import pytest

import images
from conftest import make_user
from guest import probes
from guest.test_strict import ATTEMPTS
from harness import REPOSITORY, wait_until
from live import Live
from mcp_client import Client

pytestmark = [pytest.mark.download, pytest.mark.slow, pytest.mark.xdist_group("debian")]

STRICT = ["--image", "dev", "-p", "strict", "--timeout", "3m"]
INSTALL = "apt-get install -y --no-install-recommends"
PACKAGES = "python3-pytest python3-toolz python3-psycopg2 openssh-client postgresql"


def mirror(user):
    sources = user.run("--image", "debian", "cat", "/etc/apt/sources.list", check=True).stdout
    return ["--allow-host", urlsplit(re.search(r"http\S+", sources)[0]).netloc]


@pytest.fixture(scope="module")
def shared(programs):
    """A store with `debian`, pulled from a registry, and `dev`, built from it."""
    for user in make_user("unprivileged", programs):
        user.need("mmdebstrap")
        tar = subprocess.check_output([REPOSITORY / "scripts/test-image"], text=True).strip()
        user.env["HUTCH_IMAGE_STORE"] = str(user.base / "store")
        with images.registry(user) as server, open(tar, "rb") as packed:
            root = subprocess.check_output(["gzip", "-d"], stdin=packed)
            name = server.push(images.source(user, root, Cmd=["bash"]), "debian:13")
            user.hutch("image", "pull", name, "debian", check=True)
        user.hutch("image", "build", "dev", "--from", "debian", *mirror(user), "-c",
                   f"apt-get -o Acquire::Languages=none update && {INSTALL} {PACKAGES}",
                   check=True, timeout=900)
        yield user.env["HUTCH_IMAGE_STORE"]


@pytest.fixture
def developer(user, shared):
    user.env["HUTCH_IMAGE_STORE"] = shared
    return user


def test_a_real_suite_passes_offline_under_strict(developer):
    done = developer.run(*STRICT, "-c", ". /etc/os-release; echo $VERSION_ID\n"
                         "python3 -m pytest -q --pyargs toolz", check=True)
    assert done.stdout.startswith("13\n")
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 170


def test_network_files_and_identity_under_strict(developer):
    *outcomes, becoming_root = developer.run(*STRICT, "python3", "-c", ATTEMPTS).stdout.split()
    assert outcomes == ["ENETUNREACH", "EROFS", "EROFS", "EROFS", "works", "works"]
    assert becoming_root in ("EPERM", "EINVAL")
    lifted = developer.run("--image", "dev", "--user", "0", "python3", "-c", ATTEMPTS)
    assert lifted.stdout.split()[1:] == ["works"] * 6


def test_memory_processes_and_time_under_strict(developer):
    def python(code, *options):
        return developer.result(*STRICT, *options, "python3", "-S", "-c", code)

    assert python(probes.ALLOCATE_IN_A_CHILD)["status"] == "out_of_memory"
    assert python(probes.COUNT_FORKS)["stdout"] == "31\n"
    assert python("import time; time.sleep(600)", "--timeout", "1s")["status"] == "timeout"
    lifted = python(probes.ALLOCATE + probes.COUNT_FORKS, "--memory", "none", "--pids", "none")
    assert (lifted["status"], lifted["stdout"]) == ("exited", "99\n")


def test_the_pretended_root_installs_a_package_for_one_sandbox(developer):
    with Client(developer, "--image", "dev", "--user", "0", *mirror(developer)) as client:
        client.output(f"{INSTALL} hello")
        assert client.output("hello") == "Hello, world!\n"
    assert developer.run("--image", "dev", "hello").returncode == 127


def test_postgresql_serves_a_test_through_reach(developer):
    developer.write("test_db.py", """import psycopg2
def test_version():
    with psycopg2.connect("host=localhost user=app dbname=postgres") as connection:
        assert connection.server_version >= 170000
""")
    live = Live(developer)
    try:
        live.start("db", "--image", "dev", "--workspace", "none", "--memory", "1G", "-c", """
            PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
            initdb -N -U app -A trust -D /var/lib/db && exec postgres -D /var/lib/db""")
        wait_until(lambda: live.exec("db", "pg_isready").returncode == 0, 120)
        suite = ["--image", "dev", "python3", "-m", "pytest", "-q"]
        assert "1 passed" in developer.run("--reach", "db:5432", *suite).stdout
        assert "1 failed" in developer.run(*suite).stdout
    finally:
        live.close()
