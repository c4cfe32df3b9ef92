"""What comes back: a result, or an exception."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping, Sequence, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Blocked:
    """A wall that the command hit, and the flags that would allow it, if any would."""

    wall: str
    detail: str
    allow_with: str | None


@dataclass(frozen=True)
class Port:
    """A server inside that is published on the host's loopback."""

    host: int
    inside: int


@dataclass(frozen=True)
class Result:
    """The fields of `hutch run --json`."""

    status: str
    exit_code: int
    signal: str | None
    timed_out: bool
    seconds: float
    message: str
    stdout: str
    stderr: str
    stdout_bytes: int
    stderr_bytes: int
    truncated: bool
    usage: Usage
    limits_by: dict[str, str | None]
    blocked: list[Blocked]
    notes: list[str]
    runtime: str = "native"
    ports: list[Port] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


class HutchError(Exception):
    """hutch could not do what was asked. A command that fails is a Result, never this."""


class SetupError(HutchError):
    """The sandbox could not be built, and the command never ran."""


class ConflictError(HutchError):
    """The draft was not applied, because `paths` changed on the host too."""

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = list(paths)


def from_json(kind: type[T], members: Mapping[str, Any]) -> T:
    """Leaves out the members that a later hutch may have added."""
    return kind(**{name: members[name] for name in kind.__annotations__})


def read_result(members: Mapping[str, Any]) -> Result:
    if members["status"] == "setup_failed":
        raise SetupError(members["message"])
    return from_json(Result, {
        "runtime": "native",
        **members,
        "usage": from_json(Usage, members["usage"]),
        "blocked": [from_json(Blocked, entry) for entry in members["blocked"]],
        "ports": [from_json(Port, entry) for entry in members.get("ports", [])],
    })
