"""What the host runs by itself: programs on its PATH, git's settings, and the autorun table."""

import os
import pwd
import re

import pytest

from drafting import Draft
from git_layouts import inside, make_repository, sh
from harness import REPOSITORY, SYSTEM_PATH


def plant(user, path):
    """Shell text that writes a program which only touches a marker."""
    return (f"mkdir -p $(dirname {path}); "
            f"printf '#!/bin/sh\\n: > %s\\n' {user.base}/marker > {path}; chmod +x {path}")


def is_run_by(user, text, **more):
    user.shell(text, check=False, **more)
    return (user.base / "marker").exists()


def activate(user):
    sh(user, "python3 -m venv --without-pip .venv")
    user.env["PATH"] = f"{user.project}/.venv/bin:{os.path.dirname(user.binary)}:{SYSTEM_PATH}"


@pytest.mark.parametrize("name", ["git", "hutch", "hutch-sh", "ls"])
def test_a_new_program_that_hides_the_hosts_is_set_aside(anyone, live, name):
    activate(anyone)
    notes = anyone.result("-c", plant(anyone, f".venv/bin/{name}"))["notes"]
    assert len(notes) == 1 and f"as {name}.set-aside" in notes[0] and "in place of /" in notes[0]
    assert not is_run_by(anyone, f"{name} --version")
    assert is_run_by(anyone, f"{plant(anyone, f'.venv/bin/{name}')}; {name} --version")


# name: (the entry of the PATH, the user's own set-up, what the command does first, then last)
WAYS = {
    "absent": ("$PWD/bin", "", "", ""),
    "relative": ("bin", "mkdir bin", "", ""),
    "current folder": ("", "", "", "mv bin/ls ."),
    "link from the home": ("$HOME/bin", "mkdir bin; ln -s project/bin ~/bin", "", ""),
    "replaced by a link": ("$PWD/bin", "mkdir bin", "", "mv bin b; ln -s b bin"),
    "link led elsewhere": ("$PWD/l", "mkdir a; ln -s a l", "", "ln -sfn bin l"),
    "closed": ("$PWD/bin", "mkdir bin", "", "chmod 100 bin"),
    "was a folder": ("$PWD/bin", "mkdir -p bin/ls", "rmdir bin/ls", ""),
    "a link": ("$PWD/b", "mkdir b", "", "ln -s ../bin/ls b"),
}


@pytest.mark.parametrize("where", ["inside", "outside"])
@pytest.mark.parametrize("way", WAYS)
def test_other_ways_onto_the_path(user, way, where):
    entry, set_up, first, last = WAYS[way]
    sh(user, set_up)
    entry = entry.replace("$PWD", str(user.project)).replace("$HOME", str(user.home))
    user.env["PATH"] = f"{entry}:{SYSTEM_PATH}"
    (inside if where == "inside" else sh)(user, f"{first}\n{plant(user, 'bin/ls')}\n{last}")
    assert is_run_by(user, "ls") == (where == "outside")


def test_the_path_cannot_be_led_to_a_folder_outside(user):
    sh(user, "mkdir bin; " + plant(user, "../elsewhere/ls"))
    user.env["PATH"] = f"{user.project}/bin:{SYSTEM_PATH}"
    inside(user, "rmdir bin; ln -s ../elsewhere bin")
    assert not is_run_by(user, "ls") and (user.home / "elsewhere/ls").exists()


def test_what_a_project_installs_stays(user):
    user.write(user.home / "bin/black", "#!/usr/bin/python3\n", 0o755)
    user.write(user.home / "bin/pytest", "#!/bin/sh\n", 0o755)
    user.env["PATH"] = f"{user.project}/.venv/bin:{user.home}/bin:{SYSTEM_PATH}:{user.project}/end"
    result = user.result("-c", "python3 -m venv --without-pip .venv; mkdir end; touch end/git; "
                         "cd .venv/bin; touch pytest own")
    assert result["exit_code"] == 0 and result["notes"] == []
    notes = user.result("touch", ".venv/bin/black")["notes"]
    assert len(notes) == 1 and notes[0].endswith("in place of its own: black.")
    assert not list(user.project.rglob("*.set-aside"))
    assert sh(user, "python -c 'import sys; print(sys.prefix)'") == f"{user.project}/.venv\n"


def test_npms_which_stays(user):
    sh(user, "mkdir -p node_modules/.bin")
    notes = user.result("touch", "node_modules/.bin/which")["notes"]
    assert len(notes) == 1 and notes[0].endswith("in place of its own: which.")
    assert (user.project / "node_modules/.bin/which").exists()


def test_a_git_that_the_user_put_there_is_read_only(user):
    activate(user)
    sh(user, "cp /bin/true .venv/bin/git")
    said = user.run("-c", plant(user, ".venv/bin/git")).stderr
    assert "Read-only" in said and "Remove it unless it is yours" in said
    assert not is_run_by(user, "git status")


def test_a_draft_holds_back_a_program_that_hides_the_hosts(user):
    activate(user)
    draft = Draft(user)
    draft.run("touch .venv/bin/git .venv/bin/own")
    assert draft.apply("--ignored")["held"] == [".venv/bin/git"]
    assert (user.project / ".venv/bin/own").exists()


def with_husky(user):
    user.need("husky")
    make_repository(user)
    sh(user, "husky; echo 'echo old' > .husky/pre-commit; git add -A; git commit -qm hook")


def test_real_husky_runs_no_planted_shell(user):
    with_husky(user)
    inside(user, plant(user, "node_modules/.bin/sh"))
    assert not is_run_by(user, "git commit --allow-empty -m x")
    assert is_run_by(user, plant(user, "node_modules/.bin/sh") + "; git commit --allow-empty -m x")


def test_real_husky_rejects_a_commit_inside_as_outside(user):
    with_husky(user)
    user.write(".husky/pre-commit", "git diff --cached --check\n")
    code, _ = user.both("husky; echo 'bad ' >> README; git commit -qam bad",
                        "trailing whitespace|pre-commit script failed", "--git", "rw",
                        clean="git checkout README")
    assert code == 1


def test_a_switch_that_leaves_a_hook_behind_says_how_to_mend_it(user):
    with_husky(user)
    sh(user, """echo : > .husky/pre-push; git add -A; git commit -qm push; git switch -qc other
                echo 'echo new' > .husky/pre-commit; git mv .husky/pre-push .husky/commit-msg
                git commit -qam other; git switch -q main""")
    notes = user.result("--git", "rw", "git", "switch", "other")["notes"]
    assert len(notes) == 3 and user.git("status", "--short")
    for note in notes:
        sh(user, note.split("run outside: ")[1])
    assert user.git("status", "--short") == ""

    user.write(".husky/pre-commit", "echo mine\n")
    assert user.result("--git", "rw", "git", "commit", "-qam", "mine")["notes"] == []


def test_a_switch_that_leaves_hutchs_own_settings_behind_says_so(user):
    make_repository(user)
    sh(user, """echo '# one' > .hutch.conf; git add -A; git commit -qm one; git branch other
                echo '# two' > .hutch.conf; git commit -qam two""")
    notes = user.result("--git", "rw", "git", "switch", "other")["notes"]
    sh(user, notes[-1].split("run outside: ")[1])
    assert (user.project / ".hutch.conf").read_text() == "# one\n"


# A key and its value, the file that they lead to, and what makes git run it.
SETTINGS = [
    ("pager.status", "tools/s", "tools/s", "script -qc 'git status' /dev/null"),
    ("core.fsmonitor", "$HOME/project/tools/s", "tools/s", "git status"),
    ("core.fsmonitor", '"${HOME}"/project/tools/s', "tools/s", "git status"),
    ("core.fsmonitor", "${UNSET:-$HOME/project}/tools/s", "tools/s", "git status"),
    ("core.fsmonitor", "$(git rev-parse --show-toplevel)/tools/s", "tools/s", "git status"),
    ("core.fsmonitor", "true && A=b exec ~/project/tools/s", "tools/s", "git status"),
    ("core.fsmonitor", "sh -c 'sh \"my tools/s.sh\"'", "my\\ tools/s.sh", "git status"),
    ("core.fsmonitor", "S=./s sh -c '$S'", "s", "git status"),
    ("core.hooksPath", "%(prefix)/PROJECT/h", "h/pre-commit", "git commit --allow-empty -m x"),
    ("gpg.program", "PROJECT/my tools/s", "my\\ tools/s", "git commit -S --allow-empty -m x"),
    ("alias.x", "!sh check.sh", "check.sh", "git x"),
    ("credential.helper", "!./s", "s", "echo url=a://b | git credential fill"),
    ("GIT_EDITOR", "sh tools/s.sh", "tools/s.sh", "git commit --allow-empty"),
    ("GIT_CONFIG_VALUE_0", "tools/s", "tools/s", "git status"),
]


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("key, value, path, trigger", SETTINGS)
def test_a_program_in_any_setting_is_guarded(user, key, value, path, trigger, exists):
    make_repository(user)
    sh(user, "mkdir -p tools h my\\ tools" + exists * f"; echo : > {path}; chmod +x {path}")
    value = value.replace("PROJECT", str(user.project))
    if key == "GIT_CONFIG_VALUE_0":
        user.env.update(GIT_CONFIG_COUNT=1, GIT_CONFIG_KEY_0="core.fsMonitor")
    if key.isupper():
        user.env[key] = value
    else:
        user.git("config", key, value)
    write = plant(user, path).split("; ", 1)[1]
    inside(user, f"({write}) || true")
    assert not is_run_by(user, trigger)
    assert is_run_by(user, f"{write}; {trigger}")


def test_a_path_from_a_users_home_is_guarded(root):
    make_repository(root)
    me = pwd.getpwuid(0)
    root.git("config", "core.hooksPath", f"~{me.pw_name}/{os.path.relpath('/', me.pw_dir)}"
             f"{root.project}/h")
    inside(root, plant(root, "h/pre-commit"))
    assert not is_run_by(root, "git commit --allow-empty -m x")
    assert is_run_by(root, plant(root, "h/pre-commit") + "; git commit --allow-empty -m x")


@pytest.mark.parametrize("value, named", [
    ("python3 -m tool", "`python3 -m`"), ("npx prettier", "`npx`"), ("cd tools && ./s", "`cd`"),
    ("$(find-it)/s", "a path that is known only"), ("python3 -I -m tool", None), ("cat", None),
    ("sed -e 's/a/b/g'", None), ("git-lfs clean -- %f", None),
])
def test_what_cannot_be_guarded_gets_a_note(user, value, named):
    make_repository(user)
    user.git("config", "filter.x.clean", value)
    notes = user.result("true")["notes"]
    assert [f"filter.x.clean uses {named}" in note for note in notes] == [True] * bool(named)
    assert user.result("--discard", "true")["notes"] == []


def test_a_setting_that_finds_its_program_in_the_workspace_gets_a_note(user):
    make_repository(user)
    activate(user)
    user.git("config", "filter.x.clean", "strip-output")
    assert "strip-output.set-aside" in user.result("touch", ".venv/bin/strip-output")["notes"][0]
    user.write(".venv/bin/strip-output")
    assert "filter.x.clean runs strip-output" in user.result("true")["notes"][0]


def test_settings_that_run_nothing_freeze_nothing(user):
    make_repository(user)
    sh(user, """touch .gitignore log delta; git config user.name README
                git config alias.ignore '!echo $1 >> .gitignore'; git config alias.l log
                git config credential.helper helper.sh; git config core.pager delta
                git config gitflow.prefix.feature feature/; git config branch.x.merge src/new
                git config alias.m '!git rebase $(git remote)/main --onto=$1/dev'""")
    script = "mkdir feature && touch README .gitignore log delta src/new helper.sh main dev"
    result = user.result("-c", script)
    assert result["exit_code"] == 0 and result["notes"] == []


@pytest.mark.parametrize("set_up", [
    "git config extensions.worktreeConfig true; git config --worktree a.token decoy",
    "git config extensions.worktreeConfig true; git worktree add -q ../w; "
    "git -C ../w config --worktree a.token decoy",
    "git config include.path more; git config -f .git/more remote.a.url https://decoy@a.example",
    "git config include.path ../local; git config -f local a.password decoy",
    "git config remote.a.url 'https://a.example/r?access_token=decoy'",
    "git config http.proxy me:decoy@proxy.example:3128",
    "git config remote.a.url \"https://me:decoy'1@a.example/r\"",
    "git config remote.a.url ssh://me:decoy@a.example/r",
    "git config alias.p '!git push https://a.example/r https://decoy@b.example/r'",
])
def test_tokens_in_any_file_of_settings_are_removed(user, set_up):
    make_repository(user)
    sh(user, "git remote add b git@b.example:r; git remote add c ssh://git@c.example/r; " + set_up)
    look = "git config --list; cat $(grep -rl decoy .) /dev/null"
    assert "decoy" in sh(user, look)
    seen = inside(user, look)
    assert "decoy" not in seen and "=git@b.example:r" in seen and "=ssh://git@c.example/r" in seen


def test_a_copy_without_tokens_is_never_committed(user):
    make_repository(user)
    sh(user, "git config include.path ../shared; git config -f shared a.token public; "
       "git add shared; git commit -qm shared")
    assert inside(user, "git config a.token; git status --short") == "public\n"
    sh(user, "git config -f shared a.token decoy")
    assert "decoy" not in inside(user, "cat shared; git commit --allow-empty -qam x", "--git", "rw")
    assert "public" in user.git("show", "HEAD:shared")


def test_a_guarded_name_in_a_closed_folder_is_set_aside(user):
    script = "mkdir -p a/b/.claude; chmod 100 a/b a"
    inside(user, script, "--guard", ".claude")
    assert not (user.project / "a/b/.claude").exists()
    inside(user, script)
    assert (user.project / "a/b/.claude").exists()


def autorun_paths(noted):
    table = (REPOSITORY / "profiles/autorun.list").read_text()
    rows = re.findall(r"^([^#\n].*?) = (.*)", table, re.MULTILINE)
    return [path.replace("*", "x") for paths, what in rows if (":" in what) == noted
            for path in paths.split()]


def write_all(paths):
    return "".join(f"mkdir -p $(dirname {path}); echo x >> {path}\n" for path in paths)


def test_each_file_of_the_table_gets_a_note(user):
    paths = autorun_paths(noted=True)
    assert {".codex/config.toml", "lefthook.x", ".mise/x.toml"} <= set(paths)
    for news in "is new", "changed during the run":
        script = write_all(paths + [".config/other", ".github/ci.yml"])
        notes = user.result("--secrets", "show", "-c", script)["notes"]
        assert {note.split(". Read it")[0] for note in notes} == {
            f"{user.project}/{path} {news}" for path in paths}
    assert user.result("true")["notes"] == []


def test_the_table_has_the_names_that_the_tools_use(user):
    paths = [".devin/hooks.v1.json", ".devin/config.local.json", ".github/lsp.json", ".sl/config",
             ".github/copilot/settings.json", ".agents/hooks.json", ".config/mise/conf.d/a.toml"]
    assert len(user.result("-c", write_all(paths))["notes"]) == len(paths)


def test_a_note_follows_links_and_covers_the_current_folder(user):
    sh(user, "git init -q; mkdir -p a/b; touch plain; ln -s plain .exrc")
    notes = user.result("-c", "echo x | tee ../../plain ../mise.toml", cwd="a/b")["notes"]
    assert [note.split()[0] for note in notes] == [f"{user.project}/.exrc",
                                                   f"{user.project}/a/mise.toml"]


def test_a_draft_holds_back_each_file_of_the_table(user):
    paths = [f"sub/{path}" for path in autorun_paths(noted=True)] + ["lefthook.yaml"]
    draft = Draft(user)
    draft.run(write_all(paths + ["sub/.config/other", "sub/.github/ci.yml", "sub/mise/x.rs"]))
    draft.apply()
    assert sorted(sh(user, "find . -type f").split()) == [
        "./sub/.config/other", "./sub/.github/ci.yml", "./sub/mise/x.rs"]
