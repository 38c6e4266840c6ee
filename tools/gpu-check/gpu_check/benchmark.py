"""Times training steps on one GPU, beside PyTorch if this Python has it."""

from __future__ import annotations

import importlib.util
import json
from dataclasses import asdict

from gpu_check.contents import Benchmark
from gpu_check.errors import FailedError
from gpu_check.gpus import Gpus
from gpu_check.processes import run_module
from gpu_check.report import Report
from gpu_check.results import step_milliseconds
from gpu_check.runner import Runner

# Milliseconds a step, for each contender that finished.
Times = dict[str, float]
_MODES = ("eager", "compiled")


def run_benchmarks(
    benchmarks: list[Benchmark], gpus: Gpus, wants_torch: bool, runner: Runner, report: Report
) -> None:
    report.heading("Timing")
    # All of dtc's runs come first: they count as checks, and PyTorch may use up the time.
    times = [_time_dtc(benchmark, runner, report) for benchmark in benchmarks]
    has_torch = wants_torch and importlib.util.find_spec("torch") is not None
    if has_torch:
        device = "cpu" if gpus.are_simulated else "cuda"
        for i, benchmark in enumerate(benchmarks):
            share = runner.deadline.left() / (len(benchmarks) - i)
            times[i].update(_time_torch(benchmark, device, share, report))
    elif wants_torch:
        report.say("  This Python has no PyTorch to compare with.")

    if gpus.are_simulated:
        beside = ", and PyTorch's on the CPU" if has_torch else ""
        report.heading(f"The simulator's milliseconds a step{beside}: not a GPU's speed")
    else:
        report.heading(f"Milliseconds a step on one {gpus.names[0]}")
    header = ["model", "batch", "precision", "dtc", "examples/s"]
    if has_torch:
        header += ["PyTorch eager", "compiled", "compiled / dtc"]
    rows = [_row(benchmark, times[i])[: len(header)] for i, benchmark in enumerate(benchmarks)]
    report.table([header, *rows])


def _time_dtc(benchmark: Benchmark, runner: Runner, report: Report) -> Times:
    try:
        with runner.train(benchmark.job) as run:
            milliseconds = step_milliseconds(run)
    except FailedError as error:
        report.failed(benchmark.job.title, error)
        return {}
    report.passed(benchmark.job.title, "trained by dtc")
    return {"dtc": milliseconds}


def _time_torch(benchmark: Benchmark, device: str, seconds: float, report: Report) -> Times:
    """A failure here is not dtc's or the machine's, so it only leaves a gap in the table."""
    times: Times = {}
    try:
        arguments = [json.dumps(asdict(benchmark)), device, *_MODES]
        ended = run_module("torch_worker", arguments, seconds)
        version = ""
        for words in map(str.split, ended.output.splitlines()):
            if len(words) == 3 and words[0] in _MODES:
                times[words[0]], version = float(words[1]), words[2]
        ended.require_success()
        report.passed(benchmark.job.title, f"trained by PyTorch {version}")
    except FailedError as error:
        missing = " or ".join(mode for mode in _MODES if mode not in times)
        cause = str(error).splitlines()[-1]
        report.say(f"  -       {benchmark.job.title}: no figure for {missing} PyTorch: {cause}")
    return times


def _row(benchmark: Benchmark, times: Times) -> list[str]:
    def shown(value: float | None, digits: int) -> str:
        return "-" if value is None else f"{value:.{digits}f}"

    job, dtc, compiled = benchmark.job, times.get("dtc"), times.get("compiled")
    return [
        job.title,
        str(job.batch_size),
        benchmark.recipe["precision"],
        shown(dtc, 2),
        shown(dtc and 1e3 * job.batch_size / dtc, 1),
        shown(times.get("eager"), 2),
        shown(compiled, 2),
        shown(dtc and compiled and compiled / dtc, 2),
    ]
