"""Which parts of a hidden home come inside. The layouts are the managers' own; the programs in them
are stand-ins that need the rest of their prefix. test_real_toolchains.py has the real ones."""

import shlex
from pathlib import Path

import pytest

from harness import SYSTEM_PATH
from secret_files import plant, visible

SECRET = "decoy-credential"


def install(user, prefix, program="python3"):
    """A program that works only if its `lib` came along. Gives the folder that it is in."""
    prefix = user.home / prefix
    user.write(prefix / "lib/answer", f"{prefix}\n")
    return user.write(prefix / "bin" / program,
                      '#!/bin/sh\nexec cat "$(dirname "$(readlink -f "$0")")/../lib/answer"\n',
                      0o755).parent


def link(user, path, target):
    path = user.write(user.project / path)
    path.unlink()
    path.symlink_to(target)
    user.own(path)
    return path


def on_path(*folders, **more):
    return {"PATH": ":".join([*map(str, folders), SYSTEM_PATH]), **more}


def everything_readable(user, *flags, **more):
    """The contents of each file inside that is in the home or beside it."""
    command = f"find {user.base} -type f -exec cat {{}} + 2>/dev/null; echo ran"
    done = user.run(*flags, "-c", command, **more)
    assert done.stdout.endswith("ran\n"), done.stderr
    return done.stdout


# The prefix, a shim on the PATH (or None for the prefix's own bin), and credentials nearby.
LAYOUTS = {
    "pyenv": ("python3", ".pyenv/versions/3.12.1", ".pyenv/shims",
              [".pyenv/versions/3.12.1/pip.conf", ".pypirc", ".config/pip/pip.conf"]),
    "conda": ("python3", "miniforge3/envs/work", None,
              ["miniforge3/.condarc", "miniforge3/envs/work/conda-meta/state", ".condarc"]),
    "nvm": ("node", ".nvm/versions/node/v20.1.0", None,
            [".nvm/versions/node/v20.1.0/etc/npmrc", ".nvm/.npmrc", ".npmrc"]),
    "rustup": ("cargo", ".rustup/toolchains/stable", ".cargo/bin",
               [".cargo/credentials.toml", ".cargo/credentials", ".cargo/config.toml"]),
    "sdkman": ("java", ".sdkman/candidates/java/21", None,
               [".sdkman/candidates/maven/3.9/conf/settings.xml", ".m2/settings.xml"]),
    "mise": ("go", ".local/share/mise/installs/go/1.22", ".local/share/mise/shims",
             [".config/mise/config.toml", ".local/share/keyrings/login.keyring"]),
    "asdf": ("node", ".asdf/installs/nodejs/20", ".asdf/shims",
             [".asdf/installs/nodejs/20/etc/npmrc"]),
    "homebrew": ("node", ".linuxbrew/Cellar/node/20", ".linuxbrew/bin",
                 [".linuxbrew/etc/npmrc", ".linuxbrew/var/postgres/data"]),
    "local": ("python3", ".local", None, [".local/share/keyrings/login.keyring"]),
    "unpacked": ("node", "tools/node-v20", None, ["tools/node-v20/.env", "tools/notes"]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_callers_program_runs_and_its_credentials_stay_out(anyone, name):
    program, prefix, shims, credentials = LAYOUTS[name]
    folder = install(anyone, prefix, program)
    if shims:
        folder = anyone.write(anyone.home / shims / program,
                              f"#!/bin/sh\nexec {folder}/{program}\n", 0o755).parent
    for path in credentials:
        anyone.write(anyone.home / path, f"token = '{SECRET}'\n")
    env = on_path(folder)

    expected = f"{anyone.home / prefix}\n"
    assert anyone.shell(program, env=env).stdout == expected
    assert anyone.run("-c", program, env=env).stdout == expected
    assert SECRET in anyone.shell(f"cd; cat {shlex.join(credentials)}").stdout
    assert SECRET not in everything_readable(anyone, env=env)


def test_a_toolchain_is_read_only(anyone):
    folder = install(anyone, ".pyenv/versions/3")
    change = f"echo changed > {folder}/../lib/answer"
    assert "Read-only file system" in anyone.run("-c", change, env=on_path(folder)).stderr
    assert anyone.run("--rw", "~/.pyenv", "-c", change, env=on_path(folder)).returncode == 0


@pytest.mark.parametrize("flags", [["--toolchains", "none"], ["--tmpfs", "~/.pyenv"],
                                   ["--hide", "~/.pyenv"]])
def test_flags_take_a_toolchain_away(user, flags):
    folder = install(user, ".pyenv/versions/3")
    assert ".pyenv" in everything_readable(user, env=on_path(folder))
    assert ".pyenv" not in everything_readable(user, *flags, env=on_path(folder))


@pytest.mark.parametrize("named, shown", [
    ("etc/npmrc", ["etc/npmrc"]), ("var/db", ["var/db/a"]), ("var", ["var/db/a", "var/log"])])
def test_a_flag_shows_what_is_hidden_within_a_toolchain(user, named, shown):
    prefix = install(user, ".linuxbrew", "node").parent
    names = plant(user, *(f"{prefix}/{name}" for name in ("etc/npmrc", "var/db/a", "var/log")))
    assert visible(user, names, "--ro", prefix / named, env=on_path(prefix / "bin")) == [
        f"{prefix}/{name}" for name in shown]


@pytest.mark.parametrize("entry", ["", "..", "/", ".ssh", ".config", ".local/share", ".cargo",
                                   "bin", "bin/..", "to-home", "to-ssh", "work", "/tmp"])
def test_no_path_entry_exposes_the_home(anyone, entry):
    for path in ("diary", "share/diary", ".ssh/id_rsa", ".config/gh/hosts.yml", "lib/.netrc/x",
                 ".local/share/keyrings/login", ".cargo/credentials.toml", "work/other/diary"):
        anyone.write(anyone.home / path, SECRET)
    anyone.write(anyone.home / "bin/tool", "a tool")
    cwd = anyone.write(anyone.home / "work/project/file").parent
    link(anyone, anyone.home / "to-home", anyone.home)
    link(anyone, anyone.home / "to-ssh", ".ssh")
    seen = everything_readable(anyone, cwd=cwd, env=on_path(anyone.home / entry))
    assert SECRET not in seen
    assert ("a tool" in seen) == (entry == "bin")


@pytest.mark.parametrize("variable", ["PYENV_ROOT", "JAVA_HOME", "GOROOT", "GOMODCACHE"])
def test_no_variable_exposes_the_home(user, variable):
    user.write(user.home / "diary", SECRET)
    env = on_path(install(user, ".", "go"), install(user, ".", "java"), **{variable: user.home})
    assert SECRET not in everything_readable(user, env=env)


def test_a_root_elsewhere_is_found_by_its_variable(user):
    root = user.base / "elsewhere"
    install(user, root / "versions/3")
    user.write(root / "shims/python3",
               '#!/bin/sh\n"$PYENV_ROOT/versions/$PYENV_VERSION/bin/python3"', 0o755)
    env = on_path(root / "shims", PYENV_ROOT=root, PYENV_VERSION="3")
    assert user.run("python3", env=env).stdout == f"{root}/versions/3\n"


def test_a_version_file_above_the_workspace_counts_but_a_link_there_does_not(user):
    env = on_path(install(user, ".pyenv"))
    cwd = user.write(user.home / "work/project/file").parent
    version = user.write(user.home / "work/.python-version", "3.9")
    assert user.run("cat", version, cwd=cwd, env=env).stdout == "3.9"
    link(user, version, user.write(user.home / "diary", SECRET))
    assert SECRET not in everything_readable(user, cwd=cwd, env=env)


def test_only_the_tools_of_a_mise_toml_above_the_workspace_come_inside(user):
    env = on_path(install(user, ".local/share/mise/installs/go/1", "go"))
    cwd = user.write(user.home / "work/project/file").parent
    tools = "[tools]\ngo = '1'\n"
    above = user.write(user.home / "work/mise.toml", f"[env]\nKEY = '{SECRET}'\n{tools}")
    private = user.write(user.home / "private/config.toml", f"[tools]\nx = '{SECRET[:5]}'\n")
    link(user, user.home / "work/.mise", private.parent)
    assert user.run("-c", f"cat {above} ../.mise/*", cwd=cwd, env=env).stdout == tools


@pytest.mark.parametrize("flags", [[], ["--net", "host"], ["--downloads", "keep"]])
def test_playwrights_browsers_come_without_the_profiles_beside_them(anyone, flags):
    anyone.write(anyone.home / ".cache/ms-playwright/chromium-1/chrome", "a browser")
    anyone.write(anyone.home / ".cache/ms-playwright/mcp-chrome-profile/Cookies", SECRET)
    seen = everything_readable(anyone, *flags)
    assert "a browser" in seen and SECRET not in seen


@pytest.mark.parametrize("store", ["~/private/v1", "~/pnpm/v1", "/usr/pnpm/v1", "~/v1", "/v1",
                                   "/pnpm/v1", "/etc/pnpm/v1", "/" + "pnpm" * 99 + "/v1"],
                         ids=lambda store: store[:20])
def test_the_store_that_a_workspace_names_shows_nothing_of_the_hosts(user, store):
    for folder in "private", "pnpm":
        user.write(user.home / folder / "v1/diary", SECRET)
    user.write("pnpm-lock.yaml")
    user.write("node_modules/.modules.yaml",
               f"layoutVersion: 5\nstoreDir: {store.replace('~', str(user.home))}\n")
    seen = everything_readable(user)
    assert "store-dir=" in seen and SECRET not in seen


def test_links_on_the_path_are_followed(user):
    real = install(user, ".local/share/uv/python/cpython-3.12.4")
    link(user, user.home / ".local/share/uv/python/cpython-3.12", "cpython-3.12.4")
    link(user, user.home / ".local/bin/python3", "../share/uv/python/cpython-3.12/bin/python3")
    node = install(user, "tools/node-v20", "node")
    link(user, user.home / "tools/node", "node-v20")
    link(user, user.home / "bin/node", user.home / "tools/node/bin/node")
    done = user.run("-c", "python3; node", env=on_path(user.home / ".local/bin", user.home / "bin"))
    assert done.stdout == f"{real.parent}\n{node.parent}\n", done.stderr


def test_a_root_or_a_home_that_is_a_link(user):
    real = install(user, user.base / "disk/pyenv/versions/3")
    link(user, user.home / ".pyenv", user.base / "disk/pyenv")
    alias = link(user, user.base / "alias", "home")
    for home in user.home, alias:
        done = user.run("python3", env=on_path(home / ".pyenv/versions/3/bin", HOME=home))
        assert done.stdout == f"{real.parent}\n", done.stderr


def test_a_linked_script_comes_without_its_folder(user):
    script = user.write(user.home / "other/tool.sh", "#!/bin/sh\necho works", 0o755)
    user.write(user.home / "other/diary", SECRET)
    link(user, user.home / "bin/tool", script)
    script.write_text(f"#!/bin/sh\nls {script.parent}")
    assert user.run("tool", env=on_path(user.home / "bin")).stdout == "tool.sh\n"


def test_a_profile_of_links_into_a_store(user):
    """As Nix makes them. The store's path is fixed, so Homebrew's variable stands in for it."""
    store = user.base / "store"
    real = install(user, store / "abc-node-20", "node")
    link(user, store / "def-profile/bin/node", real / "node")
    link(user, user.home / ".local/state/nix/profile", store / "def-profile")
    link(user, user.home / ".nix-profile", ".local/state/nix/profile")
    done = user.run("node", env=on_path(user.home / ".nix-profile/bin", HOMEBREW_PREFIX=store))
    assert done.stdout == f"{real.parent}\n", done.stderr


def test_a_toolchain_under_opt(user):
    """The test's own folder is /opt, in a mount namespace of the test's own."""
    opt = user.base / "opt"
    install(user, opt / "node-v20", "node")
    link(user, opt / "node", "node-v20")
    for path in "node-v20/.env", "other/bin/python3":
        user.write(opt / path, SECRET)
    make_venv(user, ".venv", Path("/opt/other/bin/python3"))
    count = f"grep -rl {SECRET} /opt | wc -l"
    done = user.shell(f"""unshare -Urm sh -ec 'mount --bind {opt} /opt; {count}
        "$HUTCH_BIN" run -c "node; {count}"'""", env=on_path("/opt/node/bin"))
    assert done.stdout == f"2\n{opt}/node-v20\n0\n"


def test_root_brings_its_toolchains_into_another_users_workspace(root):
    env = on_path(install(root, ".pyenv"), install(root, ".cargo", "cargo"))
    root.write(root.home / ".cargo/registry/old", "old\n")
    project = root.write(root.base / "theirs/file").parent
    root.shell(f"chown -R 61001:61001 {project}; chmod 700 ~")
    done = root.run("--downloads", "keep", "-c", "python3; echo new > ~/.cargo/registry/new",
                    env=env, cwd=project)
    assert (done.stdout, done.returncode) == (f"{root.home}/.pyenv\n", 0), done.stderr
    done = root.run("-c", "cat ~/.cargo/registry/*", env=env, cwd=project)
    assert done.stdout == "new\nold\n", done.stderr
    done = root.run("--net", "host", "-c", "cat ~/.cargo/registry/*", env=env, cwd=project)
    assert done.stdout == "new\n" and "downloads without it" in done.stderr


def make_venv(user, path, interpreter):
    user.write(f"{path}/pyvenv.cfg", f"home = {interpreter.parent}\r\nversion = 3.12\r\n")
    return link(user, f"{path}/bin/python", interpreter)


@pytest.mark.parametrize("prefix", [".pyenv/versions/3", ".local/share/uv/python/cpython-3",
                                    "miniconda3"])
@pytest.mark.parametrize("venv, command", [(".venv", ["-c", ".venv/bin/python"]),
                                           ("odd/name", ["odd/name/bin/python"])])
def test_a_virtualenv_selects_a_known_prefix(user, prefix, venv, command):
    make_venv(user, venv, install(user, prefix) / "python3")
    assert user.run(*command).stdout == f"{user.home / prefix}\n"


def test_an_active_virtualenv_outside_the_workspace(user):
    real = install(user, "builds/python")
    venv = user.home / ".virtualenvs/work"
    make_venv(user, venv, real / "python3")
    user.write(venv / "bin/postactivate", SECRET)
    env = on_path(venv / "bin", VIRTUAL_ENV=venv)
    assert user.run("-c", "python; echo $VIRTUAL_ENV", env=env).stdout == f"{real.parent}\n{venv}\n"
    assert SECRET not in everything_readable(user, env=env)


@pytest.mark.parametrize("plant", [
    "mkdir -p .venv/bin; echo home = ~/private/bin > .venv/pyvenv.cfg",
    "mkdir -p .venv/bin; echo home = ~/.pyenv/../private/bin > .venv/pyvenv.cfg",
    "mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s ~/private/bin/python3 .venv/bin/python",
    "mkdir -p .venv/bin; ln -s ~/private/bin/python3 .venv/bin/python3",
    "mkdir .venv; touch .venv/pyvenv.cfg; ln -s ~/private/bin .venv/bin",
    "ln -s ~/private .venv",
    "mkdir -p .venv/bin; mkfifo .venv/pyvenv.cfg",
    "mkdir -p .venv/bin; ln -s python3 .venv/bin/python3",
])
def test_the_workspace_cannot_choose_another_folder(anyone, plant):
    folder = install(anyone, "private")
    anyone.write(folder.parent / "lib/answer", SECRET)
    anyone.write(folder.parent / "pyvenv.cfg")
    assert SECRET in everything_readable(anyone, env=on_path(folder))

    assert anyone.run("-c", plant).returncode == 0
    active = on_path(anyone.project / ".venv/bin", VIRTUAL_ENV=anyone.project / ".venv")
    for env, cwd in ({}, "."), (active, "."), (active, anyone.write("../other/file").parent):
        seen = everything_readable(anyone, env=env, cwd=cwd)
        assert SECRET not in seen and "readlink" not in seen


def test_a_prefix_shows_nothing_by_a_link_that_leaves_it(user):
    folder = install(user, "other/.venv")
    user.write(folder.parent / "pyvenv.cfg")
    link(user, folder.parent / "share", user.write(user.home / "private/diary", SECRET).parent)
    seen = everything_readable(user, env=on_path(folder))
    assert "other/.venv" in seen and SECRET not in seen


def test_an_unknown_interpreter_is_named_with_its_flag(user):
    folder = install(user, "my python")
    make_venv(user, ".venv", folder / "python3")
    result = user.result(".venv/bin/python")
    assert result["exit_code"] == 127
    assert any(f"--ro '{folder.parent}'" in note for note in result["notes"])
    assert user.run("--ro", folder.parent, ".venv/bin/python").returncode == 0


def hidden_python(user, kind):
    """Makes .venv with a Python that is hidden in one of several ways, and gives the flags."""
    python = install(user, ".pyenv/versions/3" if kind.startswith("--") else "mine") / "python3"
    if kind == "behind a link":
        python = link(user, user.home / "links/python3", python)
    if kind == "elsewhere":
        make_venv(user, user.home / "envs/work", python)
        link(user, ".venv", user.home / "envs/work")
    elif kind == "copied":
        make_venv(user, ".venv", python).unlink()
        user.write(".venv/bin/python", f"#!/bin/sh\nexec {python}\n", 0o755)
    else:
        make_venv(user, ".venv", python)
    return kind.split() if kind.startswith("--") else []


@pytest.mark.parametrize("kind", ["unknown", "behind a link", "elsewhere", "copied",
                                  "--toolchains none", "--hide ~/.pyenv"])
def test_a_virtualenv_whose_python_is_hidden_is_read_only(user, kind):
    flags = hidden_python(user, kind)
    repair = ("-c", "echo started >&2; .venv/bin/python || rm -r .venv")
    note, started, *_ = (done := user.run(*flags, *repair)).stderr.splitlines()
    assert "read-only" in note and started == "started" and done.stderr.count(note) == 1
    user.shell(".venv/bin/python")
    if "--hide" in kind:
        assert ".pyenv" not in note
    else:
        flags += shlex.split(note.split("; ")[1].removesuffix(" shows it."))
        assert user.run(*flags, *repair).stderr == "started\n"
        assert user.run(*flags, "rm", "-r", ".venv").returncode == 0


def test_virtualenvs_deep_in_a_repository_are_read_only_too_and_share_a_note(user):
    python = install(user, "mine") / "python3"
    for venv in "services/a/.venv", "services/b/env", ".tox/py3":
        make_venv(user, venv, python)
    result = user.result("rm", "-rf", "services", ".tox")
    assert len(list(user.project.rglob("pyvenv.cfg"))) == 3
    assert len([note for note in result["notes"] if "virtualenv" in note]) == 1


def test_a_virtualenv_that_is_broken_outside_too_can_be_replaced(user):
    make_venv(user, ".venv", user.home / "removed/bin/python3")
    done = user.run("rm", "-r", ".venv")
    assert (done.returncode, done.stderr) == (0, "")


def test_only_the_harmless_part_of_cargos_settings_comes_inside(user):
    mirror = "[source.crates-io]\nreplace-with = 'm'\n[source.m]\nregistry = 'sparse+https://m/'\n"
    user.write(user.home / ".cargo/config.toml",
               f"[env]\nKEY = '{SECRET}'\n{mirror}[registries.own]\ntoken = '{SECRET}'\n"
               f"index = 'https://me:{SECRET}@own/'\n")
    done = user.run("-c", "cat ~/.cargo/config.toml", env=on_path(install(user, ".cargo", "cargo")))
    assert done.stdout == mirror + "[registries.own]\n"


@pytest.mark.parametrize("file", [".npmrc", ".config/pnpm/rc"])
def test_only_the_layout_of_npms_and_pnpms_settings_comes_inside(anyone, file):
    layout = "node-linker = hoisted\npublic-hoist-pattern[]=*eslint*\n"
    anyone.write("pnpm-lock.yaml")
    anyone.write(anyone.home / file, f"\ufeff{layout}//m/:_authToken={SECRET}\nkey=decoy\n"
                 "shamefully-hoist=true;decoy\n".replace("\n", "\r\n"))
    done = anyone.run("-c", f"echo more >> ~/{file} && grep -v store-dir ~/{file}",
                      env=on_path(install(anyone, "tools", "node")))
    assert done.stdout == layout + "shamefully-hoist=true\nmore\n", done.stderr


def test_explain_names_the_toolchain_and_changes_nothing(user):
    env = on_path(install(user, ".pyenv"), install(user, ".cargo", "cargo"))
    before = sorted(user.home.rglob("*"))
    done = user.hutch("explain", "--home", "keep", "--downloads", "keep", env=env)
    assert "--toolchains auto (pyenv)" in done.stdout
    assert [path for path in sorted(user.home.rglob("*")) if "state" not in path.parts] == before
    assert not list(user.home.glob(".local/state/hutch/workspaces/*/[hd]o*"))


def test_a_plain_path_costs_few_system_calls(user):
    def count(*flags):
        trace = user.project / "trace"
        user.outside("strace", "-o", trace, "-e", "trace=%file", user.binary, "explain", *flags,
                     "true", env={"PATH": "/usr/bin:/bin"},
                     check=True)
        return len(trace.read_text().splitlines())

    assert 0 < count() - count("--toolchains", "none") <= 20
