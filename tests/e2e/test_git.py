"""Git works inside, in every layout, and a planted pointer mounts nothing."""

import pytest

from git_layouts import LAYOUTS, inside, make_repository, sh

READING = "git status --short --branch; git diff; git log --format='%an %s'; git blame -s main.c"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_matches_outside(user, layout):
    top = make_repository(user, layout)
    sh(user, "echo more >> README; echo more >> src/main.c; echo new > new", cwd=top)
    expected = sh(user, READING, cwd=top / "src")
    assert "+more" in expected
    assert inside(user, READING, cwd=top / "src") == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_in_a_workspace_seen_elsewhere(user, layout):
    top = make_repository(user, layout)
    seen = inside(user, "git status --short; git log --format=%s; git rev-parse --show-toplevel",
                  "--workspace", ".:/work", cwd=top)
    assert seen == "first\n/work\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_commits_need_git_rw(anyone, layout):
    top = make_repository(anyone, layout)
    work = """
        echo two >> main.c; git add -A; git commit -qm second
        git switch -qc topic
        echo three >> main.c; git stash -q; git stash pop -q; git commit -qam third
        git switch -q -
    """
    refused = anyone.run("git", "commit", "--allow-empty", "-m", "no", cwd=top)
    assert "Read-only file system" in refused.stderr

    result = anyone.result("--git", "rw", "-c", "set -e" + work, cwd=top / "src")
    assert (result["exit_code"], result["stderr"], result["notes"]) == (0, "", [])
    assert anyone.git("log", "--format=%s %an %ce", "topic", cwd=top).splitlines() == [
        f"{subject} Test test@example.org" for subject in ("third", "second", "first")]
    anyone.git("fsck", cwd=top)


@pytest.mark.parametrize("layout", ["submodule", "inner-worktree"])
def test_commit_in_a_nested_tree_from_the_outer_one(user, layout):
    top = make_repository(user, layout)
    result = user.result("--git", "rw", "git", "-C", top, "commit", "--allow-empty", "-m", "inner")
    assert (result["exit_code"], result["notes"]) == (0, [])
    assert user.git("log", "-1", "--format=%s", cwd=top) == "inner\n"


def test_name_follows_includes_and_credentials_stay_out(user):
    make_repository(user)
    user.write(user.home / ".gitconfig", """
        [user]
            name = Home
            email = home@example.org
        [credential]
            helper = !echo password=decoy
        [url "https://decoy@example.org/"]
            insteadOf = https://example.org/
        [includeIf "gitdir:~/project/"]
            path = work.inc
        [includeIf "gitdir:~/elsewhere/"]
            path = other.inc
    """)
    user.write(user.home / "work.inc", '[user]\nname = "Zoë \\"Z\\" O\\\\K" ; comment\n')
    user.write(user.home / "other.inc", "[user]\nemail = other@example.org\n")
    ask = "git config user.name; git config user.email"
    assert inside(user, ask) == sh(user, ask) == 'Zoë "Z" O\\K\nhome@example.org\n'
    assert "decoy" not in inside(user, "git config --list")


@pytest.mark.parametrize("condition, holds", [
    ("onbranch:main", True), ("onbranch:ma", False), ("gitdir/i:PROJECT/", True),
    ("gitdir:PROJECT/", False), ("gitdir:./project/.git", True),
    ("hasconfig:remote.*.url:https://example.org/**", True),
    ("hasconfig:remote.*.url:https://example.com/**", False),
])
def test_include_conditions(user, condition, holds):
    make_repository(user)
    user.git("remote", "add", "origin", "https://example.org/a/b")
    user.write(user.home / "more", "[user]\nname = Included\n")
    user.git("config", "--global", f"includeIf.{condition}.path", "more")
    expected = "Included\n" if holds else "Test\n"
    assert inside(user, "git config user.name") == user.git("config", "user.name") == expected


@pytest.mark.parametrize("place", [".config/git/ignore", "named"])
def test_global_ignore_list(user, place):
    make_repository(user)
    user.write(user.home / place, "*.swp")
    if place == "named":
        user.git("config", "--global", "core.excludesFile", "~/named")
    sh(user, "touch a.swp b.txt .env")
    assert inside(user, "git status --short") == "?? b.txt\n"


def test_a_planted_config_cannot_have_a_file_copied_in(anyone):
    decoy = anyone.write(anyone.home / "private", "decoy\n")
    inside(anyone, f"git init -q; git config core.excludesFile {decoy}; touch .env")
    assert "decoy" not in inside(anyone, "cat /etc/gitconfig; grep -rhs . /run/hutch || true")


PLANTED = {
    "file": "echo 'gitdir: {other}/.git' > .git",
    "link": "ln -s {other}/.git .git",
    "link to a folder": "ln -s {other} .git",
    "another's worktree": "echo 'gitdir: {other}/.git/worktrees/tree' > .git",
    "another's submodule": "echo 'gitdir: {other}/.git/modules/sub' > .git",
    "commondir": "git init -q; echo {other}/.git > .git/commondir",
    "own worktree folder": """
        mkdir -p worktrees/x; echo 'gitdir: worktrees/x' > .git; cd worktrees/x
        echo {other}/.git > commondir; echo $OLDPWD/.git > gitdir; echo ref: refs/heads/main > HEAD
    """,
    "copies of the files": "echo 'gitdir: {other}/.git' > .git; echo one > README",
    "links to the files": "echo 'gitdir: {other}/.git' > .git; ln -s {other}/src src",
}


@pytest.mark.parametrize("mode", ["ro", "rw"])
@pytest.mark.parametrize("trick", PLANTED)
def test_a_planted_pointer_mounts_nothing(user, trick, mode):
    other = make_repository(user, "submodule").parent
    user.git("worktree", "add", "-q", "../tree")
    workspace = user.write(user.home / "fresh/file").parent
    inside(user, PLANTED[trick].format(other=other), cwd=workspace)

    probe = ["--git", mode, "-c", f"find {other} -type f; echo ran"]
    assert user.run(*probe, cwd=workspace).stdout == "ran\n"
    assert "HEAD" in user.run("--ro", other, *probe, cwd=workspace).stdout


def test_files_moved_into_a_folder_do_not_make_it_the_work_tree(user):
    make_repository(user)
    inside(user, "mkdir d; mv README src d; echo 'gitdir: ../.git' > d/.git")
    assert inside(user, "ls -A ..", "--git", "rw", cwd="d") == "d\n"


def test_unproven_data_is_named_and_can_be_shown(user):
    user.git("init", "-q", "--separate-git-dir", "../store")
    store = user.home / "store"
    result = user.result("git", "status")
    assert result["exit_code"] == 128
    assert str(store) in result["notes"][0] and "--ro" in result["notes"][0]
    result = user.result("--ro", store, "git", "status")
    assert (result["exit_code"], result["notes"]) == (0, [])


def test_other_trees_of_a_bare_repository_stay_out_of_sight(user):
    top = make_repository(user, "bare-worktree")
    user.git("worktree", "add", "-q", "../two", cwd=top)
    assert "two" not in inside(user, "ls ..", "--git", "rw", cwd=top).split()


@pytest.mark.parametrize("command", [
    "git gc", "git pack-refs --all", "git prune", "git fetch --depth 1 ./source main:new",
])
def test_a_bare_repository_around_the_workspace_loses_nothing(anyone, command):
    """One from `git init --bare` has no packed-refs, logs, shallow or lfs yet."""
    make_repository(anyone)
    sh(anyone, """git init -q --bare ../bare; git push -q ../bare main main:other; cd ../bare
                  git worktree add -q one main; git worktree add -q --detach two main
                  echo staged > two/new; git -C two add new
                  git clone -q ../project one/source; cd one/source
                  git commit -q --allow-empty -m 2; git commit -q --allow-empty -m 3""")
    inside(anyone, f"""for n in 1 2; do echo $n > README; git stash -q; done; {command} || true
                       ! mkdir -p ../lfs/objects""", "--git", "rw", cwd="../bare/one")
    assert sh(anyone, "git fsck >&2; git show other:README; git stash list | wc -l; "
              "git -C ../two show :new", cwd="../bare/one") == "one\n2\nstaged\n"


@pytest.mark.parametrize("before", ["true", "git pack-refs --all"])
def test_packing_a_bare_repository_outside_costs_no_history(user, live, before):
    make_repository(user)
    sh(user, f"git clone -q --bare . ../bare; cd ../bare; rm packed-refs; git branch main "
             f"$(git -C ../project rev-parse HEAD); {before}; git worktree add -q one main")
    top = user.home / "bare/one"
    live.start("box", "--git", "rw", cwd=top)
    live.exec("box", "git", "commit", "-q", "--allow-empty", "-m", "second", cwd=top, check=True)
    with live.spawn("box", "-c", "echo; read line", cwd=top) as job:
        job.stdout.readline()
        sh(user, "git pack-refs --all", cwd=top)
        assert "packed this repository's refs" in job.communicate("\n")[1]
    live.exec("box", "git", "commit", "-q", "--allow-empty", "-m", "third", cwd=top, check=True)
    assert sh(user, "git log --format=%s", cwd=top).split() == ["third", "second", "first"]


def test_a_folder_of_a_repository_does_not_bring_its_history(user):
    make_repository(user)
    assert inside(user, "ls -A ..", "--workspace", ".", cwd="src") == "src\n"


def test_root_commits_in_another_users_repository(root):
    make_repository(root)
    sh(root, "chown -R 61001:61001 .")
    inside(root, "git commit -q --allow-empty -m second", "--git", "rw")
    assert sh(root, "find . ! -uid 61001") == ""


def test_a_damaged_index_is_no_reason_not_to_run(user):
    make_repository(user)
    user.write(".git/index", "DIRC nonsense")
    result = user.result("--git", "rw", "true")
    assert result["exit_code"] == 0 and len(result["notes"]) == 1
    assert (user.project / ".git/index").read_text() == "DIRC nonsense"
