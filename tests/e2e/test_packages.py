"""Each way of installing hutch gives one that works, far from the checkout."""

import fcntl
import os
import pty
import re
import select
import shutil
import subprocess
import tarfile
import termios

import pytest

from harness import BUILD, COMPANIONS, REPOSITORY
from installed import assert_works

VERSION = (REPOSITORY / "VERSION").read_text().strip()
SHARED = ["bash-completion/completions/hutch", "fish/vendor_completions.d/hutch.fish",
          "apparmor/extra-profiles/hutch"]
MANUALS = [f"man/man{path.suffix[1:]}/{path.name}" for path in REPOSITORY.glob("man/*.[0-9]")]
MANUALS.append("man/man1/hutch-sh.1")


# For builds that only have to prove the packaging.
QUICKLY = ["-j2", "CFLAGS=-O0 -w"]


def call(*command, **more):
    env = {name: value for name, value in os.environ.items()
           if name in ("PATH", "HOME", "TMPDIR")} | more.pop("env", {})
    done = subprocess.run(command, env=env, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need(program):
    shutil.which(program) or pytest.skip(f"{program} is not installed")


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


@pytest.mark.slow
def test_the_source_archive_installs_and_uninstalls(user, tmp_path):
    for folder in "one", "two":
        call("make", "-C", REPOSITORY, "dist", f"DIST={tmp_path / folder}")
    first, second = tmp_path.glob(f"*/hutch-{VERSION}.tar.gz")
    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as archive:
        assert not [name for name in archive.getnames() if re.search(r"/(\.git|build)/", name)]
    call("tar", "-C", tmp_path, "-xf", first)

    source, stage = tmp_path / f"hutch-{VERSION}", user.base / "it's a stage"
    neighbour = user.write(stage / "opt/my tools/bin/neighbour")
    places = [f"DESTDIR={stage}", "PREFIX=/opt/my tools"]
    call("make", "-C", source, *QUICKLY, "install", *places)
    assert files_in(neighbour.parent.parent) == sorted(
        ["bin/neighbour", "bin/hutch-sh", "share/zsh/site-functions/_hutch",
         *(f"bin/{name}" for name in ("hutch", "hutch-bwrap") if (BUILD / name).exists()),
         *(f"libexec/hutch/{name}" for name in COMPANIONS),
         *(f"share/{name}" for name in SHARED + MANUALS)])
    assert_works(user, neighbour.with_name("hutch"))

    shutil.rmtree(source / "build")
    call("make", "-C", source, "uninstall", *places)
    assert files_in(stage) == ["opt/my tools/bin/neighbour"]


@pytest.mark.slow
def test_a_clone_installs(user, tmp_path):
    if not (REPOSITORY / ".git").exists():
        pytest.skip("these sources are not a git repository")
    call("git", "clone", "-q", "--depth=1", f"file://{REPOSITORY}", tmp_path / "clone")
    call("make", "-C", tmp_path / "clone", *QUICKLY, "install", "PREFIX=~/.local",
         env={"HOME": str(user.home)})
    shutil.rmtree(tmp_path / "clone")
    user.own(user.home)
    assert_works(user, user.home / ".local/bin/hutch")


@pytest.mark.slow
def test_the_debian_package(user, tmp_path):
    need("dh")
    need("lintian")
    call("make", "-C", REPOSITORY, "deb", f"DIST={user.base}", env={"DEB_CFLAGS_APPEND": "-O0 -w"})
    (package,) = user.base.glob(f"hutch_{VERSION}_*.deb")
    assert call("lintian", "--fail-on", "error,warning", package) == ""

    # dpkg installs it, scripts and all, below a folder that looks like a host with AppArmor 4.
    root = user.base / "root"
    for path in "var/lib/dpkg/status", "var/lib/dpkg/updates/.keep", "etc/apparmor.d/abi/4.0":
        user.write(root / path)
    before = files_in(root / "etc")
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null",
            "--force-depends,not-root,script-chrootless,bad-path"]
    user.outside(*dpkg, "--install", package, check=True)
    assert {"zsh/vendor-completions/_hutch", *SHARED, *(f"{name}.gz" for name in MANUALS)} <= set(
        files_in(root / "usr/share"))
    assert list(root.glob("usr/share/doc/hutch/guides/agent.md*"))
    assert (root / "usr/bin/hutch-sh").samefile(root / "usr/bin/hutch")
    assert "userns," in (root / "etc/apparmor.d/hutch").read_text()
    assert_works(user, root / "usr/bin/hutch")

    user.outside(*dpkg, "--purge", "hutch", check=True)
    assert files_in(root / "etc") == before and not files_in(root / "usr")


def complete_bash(line, cwd):
    script = f"""
        . /usr/share/bash-completion/bash_completion; . {BUILD}/completions/bash
        COMP_LINE=$1 COMP_POINT=${{#1}}
        read -ra COMP_WORDS <<< "${{1//=/ = }}"; [[ $1 == *' ' ]] && COMP_WORDS+=('')
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _hutch 2> /dev/null; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return call("bash", "-c", script, "-", line, cwd=cwd).split()


def complete_fish(line, cwd):
    script = f"source {BUILD}/completions/fish; complete -C $argv[1]"
    output = call("fish", "-c", script, line, cwd=cwd,
                  env={"HOME": str(cwd.parents[1]), "PATH": f"{BUILD}:{os.defpath}"})
    return [row.split("\t")[0].split("=")[-1] for row in output.splitlines()]


def complete_zsh(line, cwd):
    """zsh completes only on a terminal. Its compadd is wrapped so that it prints the matches."""
    shutil.copy(BUILD / "completions/zsh", cwd.parent / "_hutch")
    (cwd.parent / ".zshrc").write_text("""
        fpath=($HOME $fpath); autoload compinit; compinit -u; PS1='<ready>'
        compadd() {
            (( ${@[(I)-[ADO]]} )) && { builtin compadd "$@"; return }
            local -a found; builtin compadd -O found "$@"; print -l -- $found >> ~/found
            builtin compadd "$@"
        }
        finish() { print '<done>' }; comppostfuncs=(finish)""")
    (cwd.parent / "found").write_text("")
    master, slave = pty.openpty()
    shell = subprocess.Popen(["zsh", "-di"], stdin=slave, stdout=slave, stderr=slave, cwd=cwd,
                             env={"HOME": cwd.parent, "PATH": os.defpath, "TERM": "xterm"},
                             start_new_session=True,
                             preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    try:
        for awaited, reply in (b"<ready>", line + "\t"), (b"<done>", ""):
            seen = b""
            while awaited not in seen:
                assert select.select([master], [], [], 60)[0], seen
                seen += os.read(master, 4096)
            os.write(master, reply.encode())
    finally:
        shell.kill()
        shell.wait()
        os.close(master)
        os.close(slave)
    return (cwd.parent / "found").read_text().split()


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions(user, shell):
    need(shell)
    user.write("some-file")

    def complete(line):
        return set(globals()[f"complete_{shell}"](line, user.project))

    commands = set(re.findall(r"^ +(?:hutch )?([a-z]+) ", user.hutch("--help").stdout, re.M))
    assert complete("hutch ") - {"--help", "--version"} == commands
    for command in "run", "mcp", "draft", "start", "exec", "logs":
        text = user.hutch(command, "--help", check=True).stdout
        assert complete(f"hutch {command} --") == set(
            re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", text, re.M))
    assert complete("hutch run --memory 1G --home ") == {"ro", "fresh", "keep"}
    assert complete("hutch run --git=r") == {"ro", "rw"}
    assert "strict" in complete("hutch run -p st")
    assert complete("hutch run --ro some-") == {"some-file"}
    assert complete("hutch draft di") == {"diff", "discard"}
    assert "whoami" in complete("hutch run --pids 9 whoa")
    assert "--memory" not in complete("hutch run ls --")
    if shell == "bash":
        assert "--detach" in complete("hutch exec box --")
        assert "whoami" in complete("hutch exec box --detach whoa")
