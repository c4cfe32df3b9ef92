"""Secrets are hidden, stay as they are, and do not get in git's way."""

import pytest

from git_layouts import LAYOUTS, inside, make_repository, sh
from secret_files import SECRET, plant, visible


def test_which_names_are_hidden(anyone):
    hidden = plant(anyone, ".env", ".env.local", ".envrc", "prod.env", "id_rsa", ".netrc",
                   "services/api/.env", "a/b/c/.env.production", ".config/id_ed25519",
                   "a/b/c/d/e/f/.env", ".env~", "#.env#", ".id_rsa.swp", ".npmrc.bak", "venv/.env",
                   ".aws/credentials", "ops/.kube/config", ".ssh/work", "activate.d/env_vars.sh")
    shown = plant(anyone, ".env.example", "sample.env", "id_rsa.pub", "env", "credentials",
                  "node_modules/x/.env", ".env.example~", ".ssh/work.pub", ".aws/config")
    anyone.write("venv/pyvenv.cfg")
    assert visible(anyone, hidden + shown) == shown
    assert visible(anyone, hidden, "--ro", ".env") == [".env"]


def test_secrets_show_leaves_only_what_hide_names(user):
    names = plant(user, ".env", "a/id_rsa", "a/.npmrc")
    user.write("show.conf", "secrets = show\n")
    assert visible(user, names, "--secrets", "show", "--hide", ".npmrc") == names[:2]
    assert visible(user, names, "-p", "./show.conf") == names
    assert visible(user, names, "-p", "./show.conf", "--secrets", "hide") == []
    assert "show.conf:1" in user.hutch("explain", "-p", "./show.conf").stdout


def test_a_hidden_file_cannot_be_reached_or_changed(anyone):
    path = anyone.write("services/api/.env", SECRET)
    done = anyone.run("-c", """
        cd services/api; cat .env; cp .env copy; ln .env hard; mv .env moved; echo x > .env
        chmod 777 .env; rm -f .env; cd ../..; mv services/api x; mv services y
        grep -r decoy . /proc/self/root$PWD; cp -r services /tmp && echo copied""")
    assert done.stdout == "copied\n"
    assert path.read_text() == SECRET and path.stat().st_nlink == 1


def test_a_virtualenv_named_env_is_left_alone(user):
    plant(user, ".env/bin/activate")
    assert visible(user, [".env/bin/activate"]) == [".env/bin/activate"]


def test_a_link_has_its_target_hidden(user):
    plant(user, "conf/production")
    sh(user, "ln -s conf/production .env; ln -s /usr/bin/grep .env.planted; ln -s . .env.self")
    user.run("rm", ".env")
    assert visible(user, [".env", "conf/production"]) == []


def test_a_fifo_is_hidden(user):
    sh(user, "mkfifo .env")
    assert inside(user, "stat -c %F .env") == "regular empty file\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_git_works_around_a_hidden_file(user, layout):
    top = make_repository(user, layout)
    for name in ".env", "src/odd [name]*/.env", "src/.env.tracked":
        user.write(top / name, SECRET)
    sh(user, "git add src/.env.tracked; git commit -qm tracked; touch new", cwd=top)
    assert inside(user, "git status --short; cat .env src/.env.tracked", cwd=top) == (
        "?? new\n" + SECRET)

    inside(user, "git add -A; git commit -qm all; git add -f .env && exit 1; git stash -uq",
           "--git", "rw", cwd=top)
    assert user.git("ls-files", cwd=top).split() == [
        "README", "new", "src/.env.tracked", "src/main.c"]
    assert (top / ".env").read_text() == SECRET


@pytest.mark.parametrize("set_up", [
    "", "echo '* filter=other text' > .gitattributes", "git config core.attributesFile nothing",
    "git config core.excludesFile nothing",
])
@pytest.mark.parametrize("pattern", ["main.c", "src"])
def test_a_tracked_file_that_is_hidden_is_not_committed_as_emptied(user, set_up, pattern):
    make_repository(user)
    plant(user, ".env")
    sh(user, set_up)
    seen = inside(user, "cat src/main.c; touch new; git add -A; git commit -qam second",
                  "--git", "rw", "--hide", pattern)
    assert seen == ""
    assert user.git("show", "HEAD:src/main.c", "HEAD:new") == "code\n"
    assert user.git("status", "--short") == "?? .env\n"


def test_git_is_told_also_where_the_hosts_etc_is_shown(user):
    make_repository(user)
    plant(user, ".env")
    inside(user, "touch new; git add -A; git commit -qm new", "--git", "rw", "--ro", "/etc")
    assert user.git("show", "--name-only", "--format=%an").split() == ["Test", "new"]


def test_other_repositories_inside_can_commit_the_same_name(user):
    make_repository(user)
    plant(user, ".env")
    assert inside(user, "cd /tmp; git init -q; echo own > .env; git add -A; git show :.env") == (
        "own\n")


@pytest.mark.parametrize("init, set_up", [
    ("", ""), ("--object-format=sha256", ""), ("", "git update-index --index-version 4"),
    ("", "git update-index --split-index; echo x >> .env; git add .env"),
    ("", "git -c index.threads=2 update-index --index-version 4"),
    ("", "rm .env; git -c core.autocrlf=true checkout .env"),
])
def test_a_tracked_file_is_visible_until_it_is_edited(user, init, set_up):
    make_repository(user, init=init)
    tracked = plant(user, ".env", "src/.env.test")
    sh(user, f"git add -A; git commit -qm env; {set_up or ':'}")
    assert visible(user, tracked + plant(user, "src/.env")) == tracked
    sh(user, "echo edited >> .env")
    assert visible(user, tracked) == ["src/.env.test"]
    user.git("checkout", ".env")
    assert visible(user, tracked) == tracked


def test_a_file_that_a_submodule_tracks_stays_visible(user):
    top = make_repository(user, "submodule")
    names = plant(user, "sub/.env.test", "sub/.env")
    user.git("add", ".env.test", cwd=top)
    assert visible(user, names) == ["sub/.env.test"]


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_local_changes_that_git_is_told_to_overlook_are_hidden(user, flag):
    make_repository(user)
    user.write(".env", "TOKEN=\n")
    sh(user, f"git add .env; git update-index {flag} .env")
    assert inside(user, "cat .env") == "TOKEN=\n"
    assert visible(user, plant(user, ".env")) == []


@pytest.mark.parametrize("mode", ["ro", "rw"])
@pytest.mark.parametrize("layout", ["plain", "worktree", "submodule"])
def test_tokens_in_a_clones_configuration_are_hidden(user, layout, mode):
    top = make_repository(user, layout)
    sh(user, """git remote add up https://me:decoy@example.org/a@b
                git config http.https://example.org/.extraheader 'AUTHORIZATION: basic decoy'
                git config url.https://decoy@example.com/.insteadOf gh:""", cwd=top)
    config = user.git("rev-parse", "--git-path", "config", cwd=top).strip()
    assert visible(user, [config], "--git", mode, cwd=top) == []
    assert visible(user, [config], "--git", mode, "--ro", config, cwd=top) == [config]
    assert inside(user, "git status --short; git remote get-url up; ! git config a.b c",
                  "--git", mode, cwd=top) == "https://example.org/a@b\n"


@pytest.mark.parametrize("option", ["--ro", "--rw"])
def test_tokens_in_a_repository_that_an_option_shows_are_hidden(user, option):
    sh(user, "git init -q ../other; git -C ../other remote add up https://decoy@example.org/r")
    config = "../other/.git/config"
    assert visible(user, [config], option, "../other") == []
    assert visible(user, [config], option, "../other", "--ro", config) == [config]


@pytest.mark.parametrize("options", [
    "--hide .git", "--hide .git/config", "--hide .git --hide README --git rw",
    "--hide .git --ro .git:/data"])
def test_gits_data_can_be_hidden_although_it_has_a_token(user, options):
    make_repository(user)
    user.git("remote", "add", "up", "https://decoy@example.org/r")
    seen = inside(user, "cat .git/config /data/config || true", *options.split())
    assert "decoy" not in seen and ("example.org" in seen) == ("/data" in options)


FORGE = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),"


@pytest.mark.parametrize("command", ["git switch -q other", FORGE + ".env"])
def test_a_secret_that_git_comes_to_track_gets_a_note(user, command):
    make_repository(user)
    sh(user, "git switch -qc other; echo A=1 > .env; git add .env; git commit -qm a; git switch -")
    plant(user, ".env")
    [note] = user.result("--git", "rw", "-c", command)["notes"]
    assert f"Git now tracks {user.project}/.env" in note and "+" + SECRET in user.git("diff")
    assert user.result("--git", "rw", "git", "commit", "--allow-empty", "-am", "x")["notes"] == []


def test_a_forged_index_does_not_uncover_a_secret(anyone):
    make_repository(anyone)
    plant(anyone, ".env")
    inside(anyone, FORGE + ".env", "--git", "rw")
    assert ".env" in anyone.git("ls-files")
    assert visible(anyone, [".env"]) == visible(anyone, [".env"]) == []
    anyone.git("add", ".env")
    assert visible(anyone, [".env"]) == [".env"]


@pytest.mark.parametrize("first, second", [(".", "sub"), ("sub", ".")])
def test_a_forged_index_is_no_better_from_another_workspace(user, first, second):
    top = make_repository(user, "submodule")
    secret = user.write(top / ".env", SECRET)
    inside(user, f"cd {top}; {FORGE}.env", "--git", "rw", cwd=first)
    assert visible(user, [secret], cwd=second) == []


def test_a_file_that_history_has_only_encrypted_is_hidden(user):
    make_repository(user)
    plant(user, ".env")
    sh(user, "git config filter.crypt.clean base64; echo .env filter=crypt > .gitattributes")
    user.git("add", "-A")
    assert visible(user, [".env"]) == []


@pytest.mark.parametrize("top", [".", "a"])
def test_a_planted_repository_does_not_uncover_a_secret(user, top):
    plant(user, "a/.env")
    inside(user, f"cd {top}; git init -q; {FORGE}$(realpath --relative-to=. $OLDPWD/a/.env)")
    assert visible(user, ["a/.env"]) == []


def test_a_home_that_cannot_be_written_is_no_obstacle(user):
    plant(user, ".env")
    user.home.chmod(0o500)
    assert visible(user, [".env"]) == []


FILES = ["a.pem", "b.txt", "conf/c.pem", "conf/.d", "conf/deep/e.txt",
         "node_modules/1/2/3/4/5/6/f.pem"]


@pytest.mark.parametrize("pattern, hidden", [
    ("*.pem", "acf"), ("**/*.pem", "acf"), ("./*.pem", "a"), ("conf/*.pem", "c"),
    ("conf/*", "cde"), ("conf", "cde"), ("conf/", "cde"), ("conf/**/*.txt", "e"), ("e.txt", "e"),
    ("[ab].???", "ab"), ("*/*/*.txt", "e"), ("~/project/conf/c.pem", "c"),
    ("../project/b.txt", "b"), ("/**/deep", None), ("nothing", ""),
])
def test_hide_takes_globs(user, pattern, hidden):
    plant(user, *FILES)
    if hidden is None:
        pattern, hidden = f"{user.base}{pattern}", "e"
    assert visible(user, FILES, "--hide", pattern) == [
        name for letter, name in zip("abcdef", FILES) if letter not in hidden]


def test_hide_from_a_subdirectory(user):
    make_repository(user)
    plant(user, "conf/key", "src/conf/key", "top.pem")
    assert visible(user, ["../conf/key", "conf/key", "../top.pem"], "--hide", "conf/key",
                   "--hide", "*.pem", cwd="src") == []


def test_hide_outside_the_workspace_and_through_a_link(user):
    key = user.write(user.home / "data/key", SECRET)
    sh(user, "ln -s ../data data")
    assert visible(user, [key], "--ro", key.parent) == [str(key)]
    for pattern in key, "data/key":
        assert visible(user, [key], "--ro", key.parent, "--hide", pattern) == []


def test_the_most_specific_rule_wins(user):
    names = plant(user, "conf/a", "conf/b")
    assert visible(user, names, "--hide", "conf/*", "--ro", "conf/a") == ["conf/a"]
    assert visible(user, names, "--ro", "conf/a", "--hide", "conf/*") == []
    assert visible(user, names, "--ro", "conf/a", "--hide", "conf") == ["conf/a"]


def test_hide_is_never_cut_short_silently(user):
    plant(user, "closed/a.pem")
    (user.project / "closed").chmod(0o100)
    result = user.result("--hide", "*.pem", "-c", "chmod 700 closed; cat closed/a.pem")
    assert result["stdout"] == "" and "cannot be searched" in result["notes"][0]
    assert "matches nothing" in user.result("--hide", "./typo", "true")["notes"][0]
