"""Run commands in a hutch sandbox. Keywords are the options of hutch(1), which holds all policy."""

from ._ask import Question
from ._draft import Applied
from ._process import AsyncOutput, AsyncProcess, Output, Process
from ._result import Blocked, ConflictError, HutchError, Port, Result, SetupError, Usage
from ._run import run, run_async, run_python, run_python_async
from ._sandbox import AsyncSandbox, Sandbox

__all__ = [
    "Applied", "AsyncOutput", "AsyncProcess", "AsyncSandbox", "Blocked", "ConflictError",
    "HutchError", "Output", "Port", "Process", "Question", "Result", "Sandbox", "SetupError",
    "Usage", "run", "run_async", "run_python", "run_python_async",
]
