"""Whatever commands and the host do, apply and discard lose nothing that nobody destroyed."""

import contextlib
import json
import os
import random
import subprocess
from pathlib import Path

import pytest

from drafting import both_methods, drafts, snapshot

pytestmark = pytest.mark.slow

FIRST, _, COUNT = os.environ.get("DRAFT_SEEDS", "4").rpartition("+")
SEEDS = range(int(FIRST or 0), int(FIRST or 0) + int(COUNT))
SHUFFLE = "python3", "-ISc", (Path(__file__).parent / "fixtures/shuffle.py").read_text()
WORKSPACES = {"top": ".", "other": ".", "inner": "sub"}


def tokens(tree):
    return {line.split()[0].decode(): path for path, (_, content) in tree.items()
            for line in (content or b"").splitlines() if path != ".gitignore"}


class Story:
    def __init__(self, user, method, seed):
        self.user, self.method, self.chance = user, method, random.Random(seed)
        self.destroyed, self.edited = set(), set()

    @contextlib.contextmanager
    def actor(self, *before, **more):
        """Gives a function that has it do some operations."""
        with self.user.start(*before, *SHUFFLE, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             text=True, **more) as process:
            def act(count):
                print(self.chance.random(), count, file=process.stdin, flush=True)
                done = json.loads(process.stdout.readline())
                if before:
                    self.destroyed.update(done["destroyed"])
                    self.edited.update(done["edited"])
            yield act
        assert process.returncode == 0

    def run(self, name, on_host):
        with self.actor(self.user.binary, "run", "-q", "--draft", name, "--draft-by", self.method,
                        "--workspace", WORKSPACES[name], "--secrets", "show") as inside:
            for _ in range(self.chance.randint(1, 2)):
                inside(self.chance.randint(1, 4))
                on_host(self.chance.choice([0, 0, 1, 2]))
        on_host(self.chance.choice([0, 0, 1, 2]))

    def start(self, action, name, *words):
        return self.user.start(self.user.binary, "draft", action, name, "--json", "--workspace",
                               WORKSPACES[name], *words, stdout=subprocess.PIPE)

    def apply(self, names):
        """Applies these drafts at once, and checks what is gone afterwards."""
        before = snapshot(self.user.project)
        words = {name: self.choose_words(name) for name in names}
        started = [self.start("apply", name, *words[name]) for name in names]
        answers = [json.loads(process.communicate()[0]) for process in started]
        forced = set()
        for name, answer in zip(names, answers):
            assert "applied" in answer or answer["error"].startswith(
                ("cannot replace", "neither the workspace")), answer
            if "--force" in words[name]:
                forced.update(os.path.normpath(f"{WORKSPACES[name]}/{path}")
                              for path in answer.get("conflicts", []))

        # What was forced may be a file that another of these applies had just moved there.
        if forced and len(names) > 1:
            forced.update(os.path.normpath(f"{WORKSPACES[name]}/{path}")
                          for name, answer in zip(names, answers)
                          for path in answer.get("applied", []))

        after = snapshot(self.user.project)
        left = tokens(after)
        for token, path in tokens(before).items():
            # An edited file whose old place has new content cannot be told from a rewritten one.
            rewritten = token in self.edited and after.get(path, "d")[0][0] == "-"
            assert token in left or token in self.destroyed or path in forced or rewritten, (
                token, path, words, answers)
        if len(names) == 1 and answers[0].get("undo") and self.chance.random() < 0.5:
            self.undo_and_redo(names[0], before, after)

    def choose_words(self, name):
        words = [flag for flag in ("--force", "--ignored", "--merge") if self.chance.random() < 0.3]
        if self.chance.random() < 0.5:
            changes = json.loads(self.start("diff", name, "--stat").communicate()[0])["changes"]
            words += [f"{WORKSPACES[name]}/{change['path']}" for change in changes
                      if self.chance.random() < 0.4]
        return [str(self.user.project / word) if word[0] != "-" else word for word in words]

    def undo_and_redo(self, name, before, after):
        redo = json.loads(self.start("undo", name).communicate()[0])["undo"]
        assert snapshot(self.user.project) == before
        self.user.run("--draft", redo, "--workspace", WORKSPACES[name], "true", check=True)
        listed = ["--workspace", WORKSPACES[name], "--ignored", "--json"]
        changes = json.loads(self.user.hutch("draft", "diff", redo, *listed).stdout)["changes"]
        paths = [self.user.project / WORKSPACES[name] / change["path"] for change in changes]
        self.user.hutch("draft", "apply", redo, *listed, *paths, check=True)
        assert snapshot(self.user.project) == after

    def existing(self):
        return [name for name in WORKSPACES
                if list(self.user.home.glob(f".local/state/hutch/*/*/drafts/{name}/format"))]


@pytest.mark.parametrize("seed", SEEDS)
@both_methods
def test_no_content_is_lost_unknowingly(user, method, seed):
    user.shell("mkdir sub; printf 'out/\\n*.o\\n' > .gitignore")
    story = Story(user, method, seed)
    with story.actor() as on_host:
        on_host(60)
        for _ in range(3):
            for name in story.chance.sample(list(WORKSPACES), story.chance.randint(1, 2)):
                story.run(name, on_host)
            names = story.existing()
            story.apply(story.chance.sample(names, story.chance.randint(1, len(names))))

    before = snapshot(user.project)
    for name in drafts(user):
        user.hutch("draft", "discard", name, check=True)
    assert snapshot(user.project) == before
