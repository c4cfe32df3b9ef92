"""Builds of hutch against bubblewrap in about 20 seconds, to see what a change is worth."""

from core import Bench, Command


def contenders(bench: Bench) -> dict[str, Command]:
    return {"bubblewrap": [*bench.bwrap_recipe(), "/bin/true"],
            **{label: [hutch, "run", "/bin/true"] for label, hutch in bench.builds.items()}}


def report_ratios(bench: Bench, case: str, values: dict[str, float]) -> None:
    for label in bench.builds:
        bench.report(f"{case}: {label}", values[label] / values["bubblewrap"])


def compare_times(bench: Bench, case: str, seconds: float, toolchains: bool = False) -> None:
    times = bench.take_turns(contenders(bench), seconds=seconds,
                             env=bench.developer() if toolchains else None)
    report_ratios(bench, case, {label: timing.median for label, timing in times.items()})


def measure(bench: Bench) -> None:
    compare_times(bench, "unprivileged", seconds=5)
    compare_times(bench, "with toolchains", seconds=3, toolchains=True)
    report_ratios(bench, "runs a second", bench.runs_per_second(contenders(bench), seconds=4))


def measure_as_root(bench: Bench) -> None:
    compare_times(bench, "as root", seconds=4)
