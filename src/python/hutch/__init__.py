"""Run commands in a hutch sandbox. Keywords are the options of hutch(1), which holds all policy."""

from ._draft import Applied
from ._result import Blocked, ConflictError, HutchError, Port, Result, SetupError, Usage
from ._run import run, run_async, run_python, run_python_async
from ._sandbox import AsyncSandbox, Sandbox

__all__ = [
    "Applied", "AsyncSandbox", "Blocked", "ConflictError", "HutchError", "Port", "Result",
    "Sandbox", "SetupError", "Usage", "run", "run_async", "run_python", "run_python_async",
]
