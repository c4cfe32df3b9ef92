"""examples/evaluation/evaluate.py, under GNU parallel and on a real Slurm."""

import json
import os
import shutil

import pytest

from harness import REPOSITORY, wait_until
from images import entry, pull, symlink
from slurm import NODES, cluster

EXAMPLE = REPOSITORY / "examples/evaluation/evaluate.py"
FIX = "--- a/answer\n+++ b/answer\n@@ -1 +1 @@\n-41\n+42\n"
TEST = "grep -q 42 answer"


class Evaluation:
    def __init__(self, user):
        self.user, self.results = user, user.project / "results"
        self.store = user.base / "images"
        user.env.update(HUTCH_IMAGE_STORE=str(self.store),
                        PATH=f"{os.path.dirname(user.binary)}:/usr/bin:/bin")
        pull(user, "task", entry("testbed/answer", "41\n"), symlink("usr/bin/patch", "busybox"))
        user.write(EXAMPLE.name, EXAMPLE.read_text(), 0o755)
        # The home has to hold nothing, so it can be on any file system.
        shutil.rmtree(user.home / ".local", ignore_errors=True)
        user.home.chmod(0o555)

    def plan(self, **tasks):
        usual = {"image": "task", "folder": "/testbed", "patch": FIX, "test": TEST}
        self.user.write("tasks.jsonl", "".join(
            json.dumps({"id": name, **usual, **own}) + "\n" for name, own in tasks.items()))

    def outcomes(self):
        return {folder.name: json.loads((folder / "result.json").read_text())
                for folder in self.results.glob("[!.]*")}

    def in_parallel(self):
        self.user.need("parallel")
        return self.user.shell("seq 0 1 | parallel ./evaluate.py tasks.jsonl results {} 2",
                               check=False)


@pytest.fixture
def evaluation(user):
    return Evaluation(user)


def test_each_task_gives_one_line_and_one_diff(evaluation):
    evaluation.plan(fixed={}, unfixed={"patch": ""}, misfit={"patch": FIX.replace("41", "40")},
                    writes={"test": "echo 'a  $b' > new"})
    done = evaluation.in_parallel()
    assert (done.returncode, done.stderr) == (0, "")
    outcomes = evaluation.outcomes()
    assert {name: (each["stage"], each["exit_code"]) for name, each in outcomes.items()} == {
        "fixed": ("test", 0), "unfixed": ("test", 1), "misfit": ("patch", 1), "writes": ("test", 0)}
    diffs = {name: (evaluation.results / name / "changes.diff").read_text() for name in outcomes}
    assert "-41\n+42\n" in diffs["fixed"] and "+a  $b\n" in diffs["writes"]
    assert diffs["unfixed"] == ""

    assert evaluation.in_parallel().returncode == 0
    assert evaluation.outcomes() == outcomes and len(os.listdir(evaluation.results)) == 4


def test_a_task_that_cannot_run_is_named_and_has_no_outcome(evaluation):
    evaluation.plan(**{"lost": {"image": "./absent"}, "../out": {}, "odd": {"test": 1}, "good": {}})
    done = evaluation.in_parallel()
    assert done.returncode != 0 and list(evaluation.outcomes()) == ["good"]
    assert sorted(line.split(":")[1] for line in done.stderr.splitlines()) == ["1", "2", "3"]


def test_an_odd_line_costs_no_other_task_its_outcome(evaluation, user):
    pull(user, "bare", entry("testbed/answer", "41\n"), entry("usr/bin/bash", (
        '#!/bin/sh\nexec sh -c "patch() { no-such-program; }; $2"\n'), 0o755))
    evaluation.plan(**{"long": {"test": "#" * 200_000}, "bare": {"image": "bare"}, "good": {}})
    tasks = user.project / "tasks.jsonl"
    tasks.write_bytes(b"\xef\xbb\xbf" + tasks.read_bytes() + b'"\xff"\n')
    done = user.outside("./evaluate.py", "tasks.jsonl", "results", "0", "1")
    assert done.returncode == 1 and list(evaluation.outcomes()) == ["good"]
    assert [line.split(":")[1] for line in done.stderr.splitlines()] == ["1", "2", "4"]


@pytest.mark.parametrize("members, done", [([1, 2], ["a", "b", "c"]), ([0, 2], [])])
def test_an_array_covers_every_task_or_is_refused(evaluation, user, members, done):
    evaluation.plan(a={}, b={}, c={})
    for member in members:
        array = {"ID": member, "MIN": members[0], "MAX": members[-1], "COUNT": len(members)}
        ran = user.outside("./evaluate.py", "tasks.jsonl", "results",
                           env={f"SLURM_ARRAY_TASK_{name}": n for name, n in array.items()})
        assert (ran.returncode, "gaps" in ran.stderr) == ((0, False) if done else (1, True))
    assert sorted(evaluation.outcomes()) == done


def test_an_outcome_does_not_pass_for_that_of_a_changed_task(evaluation):
    evaluation.plan(a={})
    assert evaluation.in_parallel().returncode == 0
    evaluation.plan(a={"test": "false"})
    done = evaluation.in_parallel()
    assert done.returncode != 0 and "another task with this id" in done.stderr


@pytest.fixture
def slurm(evaluation):
    with cluster(evaluation.user, evaluation.store) as started:
        yield started


def is_running(slurm, node, words):
    return any(line.startswith(words) for line in slurm.processes(node))


@pytest.mark.slow
def test_a_node_dies_midway_and_each_task_still_has_one_outcome(evaluation, slurm):
    evaluation.plan(**{f"t{n}": {"test": f"sleep 1.{n}; {TEST}"} for n in range(8)})
    slurm.call("sbatch", "--array=0-1", "evaluate.py", "tasks.jsonl", "results")
    wait_until(lambda: any(each["node"] == "two" for each in evaluation.outcomes().values())
               and is_running(slurm, "two", "sleep 1."), seconds=60)
    slurm.kill("two")
    before = evaluation.outcomes()
    wait_until(lambda: len(evaluation.outcomes()) == 8, seconds=180)

    after = evaluation.outcomes()
    assert {each["exit_code"] for each in after.values()} == {0}
    assert {name: after[name] for name in before} == before
    assert {after[name]["node"] for name in after if name not in before} == {"one"}
    assert all("+42" in (evaluation.results / name / "changes.diff").read_text() for name in after)
    assert "Restarts=1" in slurm.call("scontrol", "show", "job")


@pytest.mark.slow
def test_a_sandbox_stays_within_its_job_and_scancel_leaves_nothing(evaluation, slurm, user):
    user.write("look", "grep Cpus_allowed_list /proc/self/status\n")
    within = ["srun", "--quiet", "--cpus-per-task=1", "--cpu-bind=threads", "--nodelist=one"]
    job, sandbox, widened = slurm.call(
        *within, "sh", "-c", "sh look; hutch run --cpus 2 sh look; hutch run sh look").splitlines()
    assert job == sandbox == widened and job.split()[1].isdigit()

    fill = "x = b'x' * (600 << 20); print('survived')"
    result = json.loads(slurm.call("sh", "-c", '"$@"; true', "-", *within, "hutch", "run", "--json",
                                   "--memory", "2G", "python3", "-c", fill))
    assert result["stdout"] == "" and result["exit_code"] == 137

    stubborn = "trap '' TERM; (sleep 300 &); sleep 301"
    evaluation.plan(a={"test": stubborn}, b={"test": "sleep 301"})
    array = slurm.call("sbatch", "--parsable", "--array=0-1", "evaluate.py",
                       "tasks.jsonl", "results")
    wait_until(lambda: all(is_running(slurm, node, "sleep 301") for node in NODES), seconds=60)
    assert all(list(disk.glob("hutch-task-*")) for disk in slurm.disks.values())
    slurm.call("scancel", array)
    wait_until(lambda: not slurm.call("squeue", "--noheader"), seconds=60)
    for node, disk in slurm.disks.items():
        wait_until(lambda: all("slurmd" in line for line in slurm.processes(node) if line))
        assert not list(disk.glob("hutch-task-*"))
    assert os.listdir(evaluation.results) == []
