"""NCCL's bandwidth as training sees it: what one large all-reduce adds to a step."""

from __future__ import annotations

from gpu_check.contents import AllReduce
from gpu_check.errors import FailedError
from gpu_check.report import Report
from gpu_check.results import median_milliseconds
from gpu_check.runner import Runner


def measure_bandwidth(
    alone: AllReduce, together: AllReduce, name: str, runner: Runner, report: Report
) -> None:
    """Each rank of the two plans does the same arithmetic, so only communication differs."""
    try:
        with runner.train(alone.job, f"{name}/alone") as run:
            arithmetic = median_milliseconds(run, "step_ms")
        with runner.train(together.job, name) as run:
            added = median_milliseconds(run, "step_ms") - arithmetic
    except FailedError as error:
        report.failed(name, error)
        return
    if added <= 0:
        report.passed(name, "too quick to measure")
        return
    # Each rank sends this share of the buffer, so the figure compares with the speed of a link.
    share = 2 * (together.job.ranks - 1) / together.job.ranks
    speed = share * together.bytes_per_step / added / 1e6
    size = f"{together.bytes_per_step / 2**20:.3g} MiB"
    report.passed(name, f"{size} in {added:.2f} ms, a bus bandwidth of {speed:.3g} GB/s")
