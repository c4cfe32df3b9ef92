"""Running in a draft and applying it gives the tree that running directly gives."""

import os
import random
from pathlib import Path

import pytest

from drafting import Draft, as_git_sees, drafts, snapshot

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("DRAFT_SEEDS", 4)))
SCRAMBLE = (Path(__file__).parent / "fixtures/scramble.py").read_text()


def scramble(*words):
    return "python3", "-ISc", SCRAMBLE, *map(str, words)


def twin(user, name):
    user.outside("cp", "-a", user.project, user.home / name, check=True)
    return user.home / name


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("methods", [("overlay",) * 3, ("copy",) * 3, ("overlay", "copy", "auto")],
                         ids=["overlay", "copy", "switched"])
def test_apply_and_patch_give_the_same_tree(user, methods, seed):
    user.outside(*scramble(f"start {seed}", 120), check=True)
    direct, patched, before = twin(user, "direct"), twin(user, "patched"), snapshot(user.project)
    for run, method in enumerate(methods):
        command = scramble(f"{seed} {run}", 25, "close" if run == 2 and seed % 2 else "open")
        user.outside(*command, cwd=direct, check=True)
        user.run("--draft", "fix", "--draft-by", method, *command, check=True)
    assert snapshot(user.project) == before != snapshot(direct)

    # A patch cannot remove a FIFO that stands in a file's way.
    user.shell("find . -type p -printf '%h\\0' -delete | xargs -0r rmdir -p", cwd=patched,
               check=False)
    patch = Draft(user).hutch("diff", check=True, text=False).stdout
    user.outside("git", "apply", cwd=patched, input=patch, text=False, check=True)
    assert as_git_sees(snapshot(patched)) == as_git_sees(snapshot(direct))

    assert Draft(user).apply()["dropped"]
    assert snapshot(user.project) == snapshot(direct)
    assert not drafts(user)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", ["overlay", "copy"])
def test_applying_and_rolling_back_in_a_live_sandbox_gives_the_same_tree(user, live, method, seed):
    user.outside(*scramble(f"start {seed}", 120), check=True)
    direct, draft = twin(user, "direct"), Draft(user, method)
    live.start("box", *draft.flags)
    for run in range(4):
        command = scramble(f"{seed} {run}", 15)
        user.outside(*command, cwd=direct, check=True)
        live.exec("box", *command, check=True)
        if run == 2:
            draft.hutch("copy", "mark", check=True)
            live.exec("box", *scramble("mistake", 15), check=True)
            Draft(user, name="mark").hutch("copy", "fix", "--force", check=True)
        else:
            draft.apply()
            assert snapshot(user.project) == snapshot(direct)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("method", ["overlay", "copy"])
def test_applying_parts_between_runs_gives_the_same_tree(user, method, seed):
    user.outside(*scramble(f"start {seed}", 120), check=True)
    direct, draft, chance = twin(user, "direct"), Draft(user, method), random.Random(seed)
    for run in range(3):
        command = scramble(f"{seed} {run}", 20)
        user.outside(*command, cwd=direct, check=True)
        user.run(*draft.flags, *command, check=True)
        paths = [os.fsdecode(bytes.fromhex(change["path_hex"])) if "path_hex" in change
                 else change["path"] for change in draft.diff("--stat")["changes"]]
        if run < 2 and paths:
            draft.apply(*["./" + path for path in chance.sample(paths, (len(paths) + 2) // 3)])
    assert draft.apply()["dropped"]
    assert snapshot(user.project) == snapshot(direct)
