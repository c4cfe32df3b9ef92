"""Repositories in each layout that git has, for the tests of git and of secrets."""

LAYOUTS = ["plain", "worktree", "inner-worktree", "bare-worktree", "submodule", "symlink",
           "separate"]

FIRST_COMMIT = """
    mkdir -p .git/hooks .git/info src && echo one > README && echo code > src/main.c
    git add -A && git commit -qm first
"""
ADD_SUBMODULE = "git -c protocol.file.allow=always submodule -q add ../library sub"

RECIPES = {
    "plain": ("", "project"),
    "worktree": ("git worktree add -q ../linked", "linked"),
    "inner-worktree": ("git worktree add -q trees/one", "project/trees/one"),
    "bare-worktree": ("git clone -q --bare . ../bare && git -C ../bare worktree add -q one",
                      "bare/one"),
    "submodule": (f"git clone -q . ../library && {ADD_SUBMODULE} && git commit -qm sub",
                  "project/sub"),
    "symlink": ("mv .git ../store && ln -s ../store .git", "project"),
    "separate": ("git init -q --separate-git-dir ../store", "project"),
}


def sh(user, text, **more):
    """Runs shell text outside, stopping at the first failure, and gives its output."""
    return user.shell("set -e\n" + text, **more).stdout


def inside(user, text, *options, **more):
    """The same inside a sandbox."""
    done = user.run(*options, "-c", "set -e\n" + text, **more)
    assert done.returncode == 0, (done.stdout, done.stderr)
    return done.stdout


def make_repository(user, layout="plain", init=""):
    """Gives the top of a work tree that has README and src/main.c committed."""
    user.git("init", "-q", "--template=", *init.split())
    recipe, top = RECIPES[layout]
    sh(user, FIRST_COMMIT + recipe)
    return user.home / top
