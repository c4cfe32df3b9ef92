"""The `hutch draft` commands for one draft."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence

from ._program import Answer, Invocation, Option, PathName, complaint, flags
from ._result import ConflictError, HutchError, from_json


@dataclass(frozen=True)
class Applied:
    """The fields of `hutch draft apply --json`."""

    applied: list[str]
    held: list[str]
    ignored: int
    remaining: int
    dropped: bool
    merged: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    undo: str | None = None
    not_undoable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def name_of(sandbox: Mapping[str, Option], verb: str) -> str:
    name = sandbox.get("draft")
    if not isinstance(name, str):
        raise HutchError(f"there is nothing to {verb}: this sandbox has no draft=")
    return name


def invocation(verb: str, sandbox: Mapping[str, Option], cwd: str, paths: Sequence[PathName],
               **switches: bool) -> Invocation:
    name, workspace = name_of(sandbox, verb), sandbox.get("workspace")
    if (workspace is None and sandbox.get("profile")) or str(workspace).startswith(":"):
        # A profile may name the workspace, and that may be a folder of an image.
        place = flags({key: sandbox.get(key) for key in ("profile", "image", "workspace")})
        plan = Invocation(["explain", "--json", *place], cwd).run().json()
        workspace = plan.get("workspace", workspace)
    return Invocation(["draft", verb, *flags({"workspace": workspace, **switches}),
                       *([] if verb == "diff" else ["--json"]), "--", name,
                       *map(os.fsdecode, paths)], cwd)


def read_patch(answer: Answer) -> str:
    if answer.exit_code != 0:
        raise HutchError(complaint(answer.exit_code, answer.stderr))
    return answer.stdout.decode(errors="surrogateescape")


def check(answer: Answer) -> Any:
    members = answer.json()
    if members.get("conflicts") and "error" in members:
        raise ConflictError(members["error"], members["conflicts"])
    if "error" in members:
        raise HutchError(members["error"])
    return members


def read_applied(answer: Answer) -> Applied:
    return from_json(Applied, check(answer))
