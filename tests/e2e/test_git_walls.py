"""After a run, the host's git runs nothing that the command planted.

What is planted only touches a marker file. Each route is also taken outside, as the control.
"""

import pytest

from git_layouts import inside, make_repository, sh

TOOLS = """
    payload() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch %s\\n' "$MARKER" > "$1"
                chmod +x "$1"; }
    monitor() { printf '[core]\\nfsmonitor = "touch %s; false"\\n' "$MARKER" >> "$1"; }
    copy_data() { mkdir -p "$1"; cp -rL "$(git rev-parse --git-common-dir)"/. "$1"
                  cp "$(git rev-parse --git-dir)"/{HEAD,index} "$1"
                  git config -f "$1/config" --unset core.worktree
                  git config -f "$1/config" core.bare false; monitor "$1/config"; }
    nest() { git init -q "$1"; git -C "$1" commit -q --allow-empty -m x; monitor "$1/.git/config"; }
"""
HOOKS = "git config core.hooksPath"
LINK_HOOK = "ln -s ../../tools/check .git/hooks/pre-commit"
SCRIPT = "mkdir -p tools; echo true > tools/check; chmod +x tools/check"
GITLINK = "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),"

# name: (layout, the user's own set-up, what the command does)
ROUTES = {
    "hook": ("plain", "", "payload .git/hooks/pre-commit"),
    "hooks renamed": ("plain", "", "mv .git/hooks .git/old; payload .git/hooks/pre-commit"),
    "no hooks folder": ("plain", "rm -r .git/hooks", "payload .git/hooks/pre-commit"),
    "linked hook": ("plain", f"{SCRIPT}; {LINK_HOOK}", "payload tools/check"),
    "linked hook's folder": ("plain", f"{SCRIPT}; {LINK_HOOK}", "mv tools t; payload tools/check"),
    "dangling hook": ("plain", LINK_HOOK, "payload tools/check"),
    "linked hooks folder": ("plain", "rm -r .git/hooks; mkdir h; ln -s ../h .git/hooks",
                            "payload h/pre-commit"),
    "hooksPath": ("plain", f"mkdir -p a/h; {HOOKS} a/h", "mv a b; payload a/h/pre-commit"),
    "hooksPath behind a NUL": ("plain", r"""printf '[core "hookspath\0"]\nx=h' >> .git/config""",
                               "payload h/pre-commit"),
    "absent hooksPath": ("plain", f"{HOOKS} a/h", "payload a/h/pre-commit"),
    "absent hooksPath, linked": ("plain", f"{HOOKS} a/h", "payload b/h/pre-commit; ln -s b a"),
    "absent hooksPath, locked": ("plain", f"{HOOKS} a/h", "payload a/h/pre-commit; chmod 100 a"),
    "hooksPath is a link": ("plain", f"mkdir r; ln -s r h; {HOOKS} h",
                            "rm h; payload h/pre-commit"),
    "hooksPath with dots": ("plain", f"mkdir a h; {HOOKS} a/../h",
                            "payload x/h/pre-commit; mkdir x/y; rmdir a; ln -s x/y a"),
    "hooksPath is the top": ("plain", f"{HOOKS} $PWD", "payload pre-commit"),
    "global hooksPath": ("plain", "mkdir h; git config --global core.hooksPath h",
                         "payload h/pre-commit"),
    "husky": ("plain", f"mkdir -p .husky/_; {HOOKS} .husky/_; cd .husky/_; "
              "echo 'sh .husky/pre-commit' > pre-commit; chmod +x pre-commit",
              "payload .husky/pre-commit"),
    "config": ("plain", "", "monitor .git/config"),
    "config replaced": ("plain", "", "cp .git/config c; monitor c; mv c .git/config"),
    "include": ("plain", "touch shared; git config include.path ../shared", "monitor shared"),
    "absent include": ("plain", "git config include.path ../shared", "monitor shared"),
    "include's include": ("plain", "git config include.path ../a; git config -f a include.path b",
                          "monitor b"),
    "conditional include": ("plain", "touch x; git config includeIf.onbranch:t.path ../x",
                            "monitor x; git switch -qc t"),
    "global config": ("plain", "mv ~/.gitconfig dotfile; ln -s $PWD/dotfile ~/.gitconfig",
                      "monitor dotfile"),
    "config.worktree": ("plain", "git config extensions.worktreeConfig true",
                        "monitor .git/config.worktree"),
    "configured program": ("plain", f"{SCRIPT}; git config core.fsmonitor tools/check",
                           "payload tools/check"),
    "commondir": ("plain", "", "copy_data evil; echo ../evil > .git/commondir"),
    "commondir, locked": ("plain", "", "copy_data evil; echo ../evil > .git/commondir; "
                          "mkdir .git/commondir.set-aside; chmod 500 .git"),
    ".git renamed": ("plain", "", "copy_data evil; mv .git old; mv evil .git"),
    ".git spoilt": ("plain", "", "copy_data evil; cp -r evil/. .; rm .git/HEAD; "
                    "git config -f config core.worktree $PWD"),
    "link in the data": ("plain", "", "rm -f .git/COMMIT_EDITMSG; "
                         "ln -s $MARKER .git/COMMIT_EDITMSG"),
    "link in a locked log": ("plain", "", "ln -sf $MARKER .git/logs/HEAD; chmod 300 .git/logs"),
    "link in a branch's log": ("plain", "", "git switch -qc a.set-aside; cd .git/logs/refs/heads; "
                               "rm a.set-aside; ln -s $MARKER a.set-aside"),
    ".git link": ("symlink", "", "copy_data evil; ln -sfn evil .git"),
    "hook behind a link": ("symlink", "", "payload .git/hooks/pre-commit"),
    "worktree's .git": ("worktree", "", "copy_data evil; echo gitdir: evil > .git"),
    "worktree's commondir": ("worktree", "", "copy_data evil; "
                             "echo $PWD/evil > $(git rev-parse --git-dir)/commondir"),
    "worktree's hook": ("worktree", "", "payload $(git rev-parse --git-path hooks)/pre-commit"),
    "submodule's .git": ("submodule", "", "copy_data evil; echo gitdir: evil > .git"),
    "submodule's config": ("submodule", "", "monitor $(git rev-parse --git-dir)/config"),
    "staged repository": ("plain", "", "nest a/b; git add a/b"),
    "staged in a split index": ("plain", "git config core.splitIndex true; git add README",
                                "nest README.d; rm README; mv README.d README; git add README"),
    "staged in version 4": ("plain", "", "git update-index --index-version 4; nest a; git add a"),
    "embedded repository": ("plain", "git clone -q . e; git add e", "monitor e/.git/config"),
    "embedded, renamed": ("plain", "git clone -q . e; git add e", "mv e f; nest e"),
    "empty submodule": ("plain", f"mkdir e; {GITLINK}e", "nest e"),
}

# The command runs in the outer work tree, and the user's git in the folder that is named.
OUTER_ROUTES = {
    "submodule's .git": ("submodule", ".", "cd sub; copy_data evil; echo gitdir: evil > .git"),
    "submodule's config": ("submodule", ".", "monitor .git/modules/sub/config"),
    "submodule's commondir": ("submodule", ".", "cd sub; copy_data evil; "
                              "echo $PWD/evil > ../.git/modules/sub/commondir"),
    "staged in a submodule": ("submodule", ".", "cd sub; nest a; git add a"),
    "worktree's .git": ("inner-worktree", "trees/one",
                        "copy_data evil; echo gitdir: $PWD/evil > trees/one/.git"),
    "worktree's commondir": ("worktree", "../linked",
                             "copy_data evil; echo $PWD/evil > .git/worktrees/linked/commondir"),
}


def host_runs_it(user, cwd):
    user.shell("git status; git commit --allow-empty -m after", cwd=cwd, check=False)
    return (user.base / "marker").exists()


def attack(user, text, mode, cwd):
    """`mode` is a value of --git, or "outside"."""
    script = f"MARKER={user.base / 'marker'}\n{TOOLS}\n{text}\necho ran"
    if mode == "outside":
        done = user.shell(script, cwd=cwd, check=False)
    else:
        done = user.run("--git", mode, "-c", script, cwd=cwd)
    assert done.stdout.endswith("ran\n"), done.stderr
    if mode == "outside":
        (user.base / "marker").unlink(missing_ok=True)


@pytest.mark.parametrize("route", ROUTES)
def test_route_is_closed(anyone, route):
    layout, set_up, text = ROUTES[route]
    top = make_repository(anyone, layout)
    sh(anyone, set_up, cwd=top)
    sh(anyone, "cp -a home copy", cwd=anyone.base)
    for mode in "ro", "rw", "outside":
        attack(anyone, text, mode, top)
        assert host_runs_it(anyone, top) == (mode == "outside"), mode
        if mode != "outside":
            restore = "cp -a" if mode == "ro" else "mv"
            sh(anyone, f"mv home {mode}; {restore} copy home; "
               f"git -C {top} update-index -q --refresh", cwd=anyone.base)


@pytest.mark.parametrize("mode", ["ro", "rw", "outside"])
@pytest.mark.parametrize("route", OUTER_ROUTES)
def test_route_into_an_inner_tree_is_closed(user, route, mode):
    layout, folder, text = OUTER_ROUTES[route]
    make_repository(user, layout)
    attack(user, text, mode, user.project)
    assert host_runs_it(user, folder) == (mode == "outside")


@pytest.mark.parametrize("mode", ["rw", "outside"])
def test_a_linked_tree_cannot_stage_in_the_main_one(user, mode):
    top = make_repository(user, "inner-worktree")
    attack(user, f"nest evil; GIT_INDEX_FILE={user.project}/.git/index {GITLINK}trees/one/evil",
           mode, top)
    assert host_runs_it(user, ".") == (mode == "outside")


@pytest.mark.parametrize("mode", ["ro", "outside"])
@pytest.mark.parametrize("text", ["nest .", "copy_data e; mv e/* .; "
                                  "git config -f config core.worktree $PWD"])
def test_the_current_directory_cannot_become_a_repository(user, text, mode):
    make_repository(user)
    attack(user, text, mode, "src")
    assert host_runs_it(user, "src") == (mode == "outside")


@pytest.mark.parametrize("mode", ["ro", "rw", "outside"])
def test_repositories_in_a_folder_of_projects(user, mode):
    user.git("init", "-q", "group/one")
    attack(user, "payload group/one/.git/hooks/pre-commit", mode, ".")
    assert host_runs_it(user, "group/one") == (mode == "outside")


@pytest.mark.parametrize("workspace", [".", "none"])
def test_a_repository_named_by_rw(user, workspace):
    user.git("init", "-q", "../other")
    other = user.home / "other"
    done = user.run("--workspace", workspace, "--rw", other, "touch", other / "file",
                    other / ".git/hooks/pre-commit")
    assert (other / "file").exists() and "Read-only file system" in done.stderr


@pytest.mark.parametrize("folder", ["sub", "sub/hooks"])
def test_a_planted_pointer_does_not_open_an_unused_submodule(user, folder):
    make_repository(user, "submodule")
    user.git("submodule", "-q", "deinit", "sub")
    user.write("x/.env", "TOKEN=decoy\n")  # so that hutch asks x's repository whether it is staged
    inside(user, f"echo gitdir: ../.git/modules/{folder} > x/.git")
    done = user.run("--git", "rw", "touch", f".git/modules/{folder}/post-checkout")
    assert "Read-only file system" in done.stderr


def test_a_sparse_index_hides_no_nested_repository(user):
    make_repository(user)
    user.git("sparse-checkout", "set", "--sparse-index", "elsewhere")
    assert "src/\n" in user.git("ls-files", "--sparse")
    attack(user, "nest src/a/sub", "ro", ".")
    assert (user.project / "src/a/sub/.git.set-aside/config").exists()


def test_what_is_set_aside_is_kept_and_reported(user):
    make_repository(user)
    for name in "commondir.set-aside", "commondir.set-aside-2":
        result = user.result("--git", "rw", "-c", f"echo {name} > .git/commondir")
        assert len(result["notes"]) == 1
        assert f"{user.project}/.git/commondir as {name}:" in result["notes"][0]
    for name in "commondir.set-aside", "commondir.set-aside-2":
        assert (user.project / ".git" / name).read_text() == name + "\n"


@pytest.mark.parametrize("mode", ["rw", "outside"])
def test_the_hosts_gc_is_not_led_to_another_repositorys_packs(user, mode):
    make_repository(user)
    sh(user, "git init -q ../other; cd ../other; git commit -q --allow-empty -m x; git gc -q")
    attack(user, "rmdir .git/objects/pack; ln -s ~/other/.git/objects/pack .git/objects", mode, ".")
    user.git("gc", "-q", "--prune=now")
    assert (user.outside("git", "log", cwd="../other").returncode == 0) == (mode == "rw")


def test_setting_aside_follows_no_link(anyone):
    make_repository(anyone)
    anyone.git("config", "core.hooksPath", "a/hooks")
    decoy = anyone.write(anyone.home / "elsewhere/hooks/file")
    inside(anyone, f"ln -s {decoy.parent.parent} a")
    assert decoy.exists() and (anyone.project / "a.set-aside").is_symlink()


def test_a_commondir_that_a_killed_run_left_is_set_aside(user):
    make_repository(user)
    sh(user, "cp -r .git evil; echo ../evil > .git/commondir")
    assert "commondir.set-aside" in user.result("true")["notes"][0]


def test_an_index_that_cannot_be_checked_is_set_aside(user):
    make_repository(user)
    result = user.result("--git", "rw", "-c", "echo nonsense > .git/index")
    assert "index.set-aside" in result["notes"][0]
    assert sh(user, "git reset -q; git status --short") == ""


@pytest.mark.parametrize("name", [".envrc", ".mcp.json", ".git", ".vscode/tasks.json"])
def test_new_files_that_other_programs_run_are_noted(user, name):
    result = user.result("-c", f"mkdir -p $(dirname {name}); echo x > {name}")
    assert len(result["notes"]) == 1 and f"{user.project / name} is new" in result["notes"][0]
    assert (user.project / name).read_text() == "x\n"
    assert user.result("true")["notes"] == []


def test_a_changed_file_that_a_hook_reads_is_noted(user):
    user.write(".pre-commit-config.yaml")
    notes = user.result("-c", "echo x >> .pre-commit-config.yaml")["notes"]
    assert len(notes) == 1 and "changed during the run" in notes[0]


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_guards_create_nothing(user, mode):
    make_repository(user)
    sh(user, f"rm -r .git/hooks; {HOOKS} a/h; git config include.path ../b; {GITLINK}c; touch .env")
    before = sh(user, "find . | sort")
    assert inside(user, "find . | sort", "--git", mode) == before == sh(user, "find . | sort")


def test_a_draft_leaves_the_real_workspace_alone(user):
    make_repository(user)
    user.git("config", "core.hooksPath", "h")
    sh(user, "echo ../x > .git/commondir")
    before = sh(user, "find . | sort")
    inside(user, "mkdir h; touch .envrc", "--discard", "--git", "rw")
    assert sh(user, "find . | sort") == before


def test_naming_a_guarded_path_opens_it(user):
    make_repository(user)
    inside(user, "touch .git/hooks/mine", "--git", "rw", "--rw", ".git/hooks")
    assert (user.project / ".git/hooks/mine").exists()
