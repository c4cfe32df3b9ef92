"""hutch-bwrap against bubblewrap, on the very same lines."""

import shutil

from core import Bench


def measure(bench: Bench) -> None:
    times = bench.take_turns({
        "bubblewrap, the usual recipe": [*bench.bwrap_recipe(), "/bin/true"],
        "hutch-bwrap, the usual recipe": [*bench.bwrap_recipe(bench.hutch_bwrap), "/bin/true"],
    }, rounds=1000)
    theirs, ours = (timing.median for timing in times.values())
    bench.report("hutch-bwrap against bubblewrap", ours / theirs, at_most=0.6)

    project, git = str(bench.project), str(bench.project / ".git")
    line = ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", project, project, "--ro-bind", git,
            git, "--unshare-user", "--unshare-pid", "--unshare-net", "--proc", "/proc",
            "--new-session", "--die-with-parent", "/bin/true"]
    times = bench.take_turns({
        "bubblewrap, an agent's line": [shutil.which("bwrap") or "bwrap", *line],
        "hutch-bwrap, an agent's line": [bench.hutch_bwrap, *line],
    })
    theirs, ours = (timing.median for timing in times.values())
    bench.report("the same with the whole host, read-only", ours / theirs)
