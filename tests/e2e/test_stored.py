"""A profile and a kept home, as hutch 0.1 stored them. test_draft_format.py has its drafts."""

import json

PROFILE = """\ufeff# Every key of that release's that can go with the others\r
profile = pytest
workspace = .:/work
chdir = /work/src
ro = ~/data:/data
rw = ~/results
tmpfs = /scratch
hide = *.private
git = rw
toolchains = none
home = keep
downloads = keep
TMP_SIZE = 32M
tmp-exec = no
memory = 1G   ; a comment
pids = 100
cpus = 1
timeout = 90s
open-files = 200
file-size = 1M
limits-by = watch
net = none
allow-host = unused.test:8443
env = GREETING="two # words"
user = 1234
allow-syscall = personality
deny-syscall = sync
max-output = 4K
log = ~/runs.jsonl
quiet
"""

LOOK = """
echo $PWD $GREETING $(id -u) $(ulimit -n) $(ulimit -f)
cat /data/input ../notes.private ~/.cache/kept ~/link
touch /scratch/new {results}/new
"""


def folder_of(user):
    """Its name has the 128-bit FNV-1a of the workspace's path."""
    digest = 0x6c62272e07bb014262b821756295c58d
    for byte in bytes(user.project):
        digest = (digest ^ byte) * (2**88 + 0x13b) % 2**128
    return user.home / f".local/state/hutch/workspaces/project-{digest:032x}"


def test_they_still_hold(user):
    user.write(user.home / ".config/hutch/old.conf", PROFILE)
    user.write(user.home / "data/input", "input\n")
    results = user.write(user.home / "results/old").parent
    user.write("src/app.py")
    user.write("notes.private", "private\n")
    kept = user.write(folder_of(user) / "home/.cache/kept", "kept\n")
    user.write(folder_of(user) / "workspace", f"format 1\n{user.project}")
    (folder_of(user) / "home/link").symlink_to(".cache/kept")
    log = user.write(user.home / "runs.jsonl", '{"earlier": true}\n')

    result = user.result("-p", "old", "-c", LOOK.format(results=results))
    assert result["stdout"] == "/work/src two # words 1234 200 1024\ninput\nkept\nkept\n", result
    assert result["exit_code"] == 0 and (results / "new").exists() and kept.exists()
    earlier, this = map(json.loads, log.read_text().splitlines())
    assert earlier["earlier"] and this["result"]["exit_code"] == 0
