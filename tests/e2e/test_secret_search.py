"""How far the search for secrets goes, and what it carries from one run to the next."""

import os
import time

import pytest

from git_layouts import inside, make_repository, sh
from harness import SYSTEM_PATH
from secret_files import plant, visible

SEARCH_FOLDERS = 2000
CROWD = f"mkdir $(seq {SEARCH_FOLDERS + 200})"


def settle():
    """What changed within the clock's last ticks is not remembered."""
    time.sleep(0.05)


def stops_short(user, **more):
    settle()
    return any("stopped short" in note for note in user.result("true", **more)["notes"])


def test_a_monorepo_is_covered_at_any_depth(user):
    sh(user, "mkdir -p packages/{1..199}/src/a/b/c/{1..5}")
    early = plant(user, *(f"packages/{number}/.env" for number in range(1, 200)))
    assert not stops_short(user)
    late = plant(user, *(f"packages/{number}/src/a/b/c/5/.env" for number in range(1, 200, 9)))
    assert visible(user, early + late + plant(user, "packages/7/src/new/a/.env")) == []


@pytest.mark.parametrize("flags", [[], ["--allow-host", "unused.test"], ["--json"]])
def test_a_command_runs_once_and_only_after_the_check(anyone, flags):
    sh(anyone, "mkdir -p a/{1..500}")
    settle()
    for number in range(1, 4):
        anyone.run("true")
        plant(anyone, f"a/{number}/.env", f"a/{number + 9}/plain")
        done = anyone.run(*flags, "-c", "cat; cat a/*/.env", input="typed\n", check=True)
        assert done.stdout.count("typed") == 1 and "decoy" not in done.stdout


def test_a_larger_tree(user):
    sh(user, f"mkdir -p generated services/api; cd generated; {CROWD}")
    sh(user, "touch generated/{1..2200..100}/go.mod")
    everywhere = [f"generated/{number}/.env" for number in range(2, 2200, 100)]
    assert visible(user, plant(user, *everywhere)) == []
    assert stops_short(user) and stops_short(user)
    assert not user.result("--secrets", "show", "true")["notes"]

    first = [f"generated/{number}/.env" for number in range(1, 2200, 100)] + ["services/api/.env"]
    assert visible(user, plant(user, *first)) == []
    sh(user, "for n in {1..2200}; do echo decoy > generated/$n/.netrc; done")
    missed = visible(user, [f"generated/{number}/.netrc" for number in range(1, 2201)])
    assert 0 < len(missed) < 200
    folder = os.path.dirname(missed[0])
    names = [user.project / name for name in plant(user, f"{folder}/sub/.env") + missed[:1]]
    assert visible(user, names, "--workspace", user.project, cwd=folder) == []


def test_a_tree_that_shrinks_is_covered_again(user):
    sh(user, f"mkdir many; cd many; {CROWD}")
    assert stops_short(user)
    sh(user, "rmdir many/{1..300}")
    assert not stops_short(user)
    sh(user, "cd many; for n in {301..2200..10}; do echo decoy > $n/.env; done")
    assert visible(user, [f"many/{number}/.env" for number in range(301, 2200, 10)]) == []


@pytest.mark.parametrize("trick", [
    "touch services/{CACHEDIR.TAG,pyvenv.cfg}; mkdir services/conda-meta",
    f"mkdir x; cd x; {CROWD}; touch {{1..2200}}/package.json",
    "mkdir -p $(printf 'long-name/%.0s' {1..450})",
    "mv services real; ln -s real services",
])
def test_nothing_planted_blinds_a_later_run(user, trick):
    sh(user, "mkdir -p services/api services/{1..20}")
    settle()
    inside(user, trick)
    settle()
    inside(user, "true")
    assert visible(user, plant(user, "services/api/.env", "services/new/deep/.env")) == []


@pytest.mark.parametrize("trick", ["chmod 0 services", "chmod 100 services/api", "chmod 400 s*"])
def test_a_closed_folder_keeps_its_secrets(anyone, trick):
    plant(anyone, "services/api/.env")
    inside(anyone, trick)
    for _ in range(2):
        done = anyone.run("-c", "chmod 700 services services/api; cat services/api/.env; echo ran")
        assert done.stdout == "ran\n"
    sh(anyone, "chmod 700 services services/api")
    assert visible(anyone, ["services/api/.env"]) == []


def test_a_secret_that_was_found_once_stays_hidden(user):
    make_repository(user)
    names = plant(user, "node_modules/mine/.env")
    assert visible(user, names) == names
    assert visible(user, [".env"], cwd="node_modules/mine") == []
    assert visible(user, names, "--secrets", "show") == names
    assert visible(user, names) == []


def test_what_the_first_release_found_stays_hidden(user):
    names = plant(user, ".env", "node_modules/mine/.env")
    assert visible(user, names) == names[1:]
    [memory] = (user.home / ".local/state/hutch").glob("workspaces/*/search")
    memory.write_bytes(b"hutch search 1\n\0knode_modules/mine/.env\0rhide .env\n\0f\0" + bytes(32))
    assert visible(user, names) == []


def test_what_is_remembered_never_misses_a_change(user):
    make_repository(user)
    sh(user, "for n in $(seq 30); do mkdir -p a/$n; (cd a/$n; touch $(seq 60)); done")
    names = plant(user, "a/1/.env")
    user.git("add", "-A")
    settle()
    assert visible(user, names) == visible(user, names) == names
    assert list((user.home / ".local/state/hutch").glob("workspaces/*/search"))

    before = (user.project / "a/7").stat()
    names += plant(user, "a/7/.env", "a/8/new/.env")
    os.utime(user.project / "a/7", ns=(before.st_atime_ns, before.st_mtime_ns))
    user.git("rm", "-q", "--cached", "a/1/.env")
    assert visible(user, names) == []


def test_one_list_serves_every_folder_that_is_shown(anyone):
    home = anyone.home
    for program in "scripts/mine", "miniforge3/envs/ml/bin/python", ".pyenv/shims/python":
        anyone.write(home / program, mode=0o755)
    path = [home / "scripts", home / "miniforge3/envs/ml/bin", home / ".pyenv/shims", SYSTEM_PATH]
    env = {"PATH": ":".join(map(str, path))}
    flags = "--ro", "~/library", "--rw", "~/out", "--ro", "~/.aws"
    shown = [str(home / name) for name in (
        "scripts/notes", "miniforge3/notes", ".pyenv/notes", "library/notes", "out/notes",
        ".aws/credentials")]
    hidden = [str(home / name) for name in (
        "scripts/.pypirc", "scripts/job/.env~", ".pyenv/.env", ".pyenv/.ssh/key", "out/.netrc",
        "miniforge3/envs/ml/etc/conda/activate.d/env_vars.sh", "miniforge3/envs/ml/.env",
        "library/a/b/.env", "library/.kube/config")]
    plant(anyone, *shown)
    settle()
    assert visible(anyone, shown, *flags, env=env) == shown
    plant(anyone, *hidden)
    assert visible(anyone, shown + hidden, *flags, env=env) == shown
    assert visible(anyone, hidden, *flags, "--workspace", "none", env=env) == []
    assert visible(anyone, hidden[:2], "--secrets", "show", env=env) == hidden[:2]


def test_a_folder_is_searched_whatever_tool_has_its_name(user):
    names = plant(user, "../containers/.env", "../.cache/huggingface/token",
                  "../.config/gh/hosts.yml")
    flags = [word for name in names for word in ("--ro", os.path.dirname(name))]
    assert visible(user, names, *flags) == names[2:]
