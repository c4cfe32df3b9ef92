#!/usr/bin/env python3
#SBATCH --requeue --open-mode=append  # noqa: E265
"""Runs one share of an evaluation's tasks, each in a draft of its own image.

    sbatch --array=0-999 evaluate.py tasks.jsonl results
    seq 0 7 | parallel ./evaluate.py tasks.jsonl results {} 8

Each line of tasks.jsonl has a task's "id", its "image", the "folder" of the project in that, the
text of a "patch", and a "test" command. Its outcome is results/ID/result.json, which is one line,
and results/ID/changes.diff. A task that has an outcome is not run again.
"""

import hashlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

POLICY = ["--memory", "2G", "--pids", "512", "--timeout", "30m", "--max-output", "64K"]
APPLY = "if command -v git > /dev/null; then git apply; else patch -p1; fi"
FIELDS = "id", "image", "folder", "patch", "test"

running: list["subprocess.Popen[bytes]"] = []
stops: list[int] = []


class NoOutcome(Exception):
    """Something other than the task went wrong, so it is left for the next attempt."""


def stop(number: int, _: object) -> None:
    stops.append(number)
    for process in running:
        process.terminate()


def hutch(state: str, *words: str, given: str = "") -> bytes:
    """Gives what it printed. What a cancelled job did to the command must not pass for a result."""
    if stops:
        raise NoOutcome("stopped")
    running[:] = [subprocess.Popen(["hutch", *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   env={**os.environ, "XDG_STATE_HOME": state})]
    output, _ = running[0].communicate(given.encode())
    if stops or running[0].returncode < 0 or (words[0] != "run" and running[0].returncode):
        raise NoOutcome("stopped" if stops else f"hutch {words[0]} failed")
    return output


def evaluate(task: dict[str, str], state: str) -> tuple[dict[str, Any], bytes]:
    place = ["--image", task["image"], "--workspace", f":{task['folder']}"]
    steps = [("patch", APPLY, task["patch"])] if task["patch"] else []
    for stage, command, given in [*steps, ("test", task["test"], "")]:
        result = json.loads(hutch(state, "run", *place, *POLICY, "--draft", "task", "--json",
                                  "-c", command, given=given))
        if result["status"] in ("setup_failed", "cancelled"):
            raise NoOutcome(result["message"])
        if stage == "patch" and result["exit_code"] == 127:
            raise NoOutcome("the image has neither git nor patch")
        if result["exit_code"]:
            break
    return ({"id": task["id"], "stage": stage, "node": socket.gethostname(), **result},
            hutch(state, "draft", "diff", "task", *place))


def publish(outcome: Path, result: dict[str, Any], diff: bytes) -> None:
    """Both files appear at once, and of two attempts at one task the first stays."""
    with tempfile.TemporaryDirectory(prefix=".", dir=outcome.parent) as parent:
        new = Path(parent, "outcome")
        new.mkdir()
        line = f"{json.dumps(result)}\n".encode()
        for name, data in ("result.json", line), ("changes.diff", diff):
            with open(new / name, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        try:
            new.rename(outcome)
        except OSError:
            if not outcome.exists():
                raise


def run_task(line: bytes, results: Path) -> None:
    task = json.loads(line)
    if not isinstance(task, dict) or not all(isinstance(task.get(name), str) for name in FIELDS):
        raise ValueError(f"a task needs these as text: {', '.join(FIELDS)}")
    if not re.fullmatch(r"\w[\w.+-]*", task["id"]):
        raise ValueError("an id is made of letters, digits and _.+-")
    outcome = results / task["id"]
    digest = hashlib.sha256(json.dumps([task[name] for name in FIELDS]).encode()).hexdigest()
    if not outcome.exists():
        # The draft lies on the node's own disk, whatever the home is on.
        with tempfile.TemporaryDirectory(prefix="hutch-task-") as state:
            result, diff = evaluate(task, state)
            publish(outcome, {**result, "digest": digest}, diff)
    if json.loads((outcome / "result.json").read_text())["digest"] != digest:
        raise ValueError(f"{outcome} is of another task with this id; rename one, or remove it")


def main(tasks: str, results: str, share: int, shares: int) -> int:
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, stop)
    # The images stay where they were pulled to, though each task has a state folder of its own.
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    os.environ.setdefault("HUTCH_IMAGE_STORE", f"{state}/hutch/images")
    os.makedirs(results, exist_ok=True)

    is_complete = True
    with open(tasks, "rb") as lines:
        for count, line in itertools.islice(enumerate(lines, 1), share, None, shares):
            try:
                if line.strip():
                    run_task(line, Path(results))
            except (NoOutcome, OSError, ValueError) as error:
                print(f"{tasks}:{count}: {error}", file=sys.stderr)
                is_complete = False
            if stops:
                return 128 + stops[0]
    return 0 if is_complete else 1


def share_of_array() -> tuple[int, int]:
    own, first, last, count = (int(os.environ[f"SLURM_ARRAY_TASK_{name}"])
                               for name in ("ID", "MIN", "MAX", "COUNT"))
    if count != last - first + 1:
        sys.exit("the array has gaps, so some tasks would never run; use one like --array=0-99")
    return own - first, count


if __name__ == "__main__":
    words = sys.argv[1:]
    if len(words) == 2 and "SLURM_ARRAY_TASK_ID" in os.environ:
        words += map(str, share_of_array())
    if len(words) != 4 or not (words[2] + words[3]).isdigit() or int(words[2]) >= int(words[3]):
        sys.exit(__doc__)
    sys.exit(main(words[0], words[1], int(words[2]), int(words[3])))
