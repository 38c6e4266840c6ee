"""NCCL's bandwidth as training sees it: what one large all-reduce adds to a step."""

from __future__ import annotations

from gpu_check.contents import AllReduce
from gpu_check.errors import FailedError
from gpu_check.report import Report
from gpu_check.results import step_milliseconds
from gpu_check.runner import Runner


def measure_bandwidth(
    alone: AllReduce, together: AllReduce, runner: Runner, report: Report
) -> None:
    """Each rank of the two plans does the same arithmetic, so only communication differs."""
    title = f"all-reduce of {together.bytes_per_step / 2**20:.3g} MiB"
    try:
        with runner.train(alone.job) as run:
            arithmetic = step_milliseconds(run)
        with runner.train(together.job) as run:
            added = step_milliseconds(run) - arithmetic
    except FailedError as error:
        report.failed(title, error)
        return
    if added <= 0:
        report.passed(title, "too quick to measure")
        return
    # Each rank sends this share of the buffer, so the figure compares with the speed of a link.
    share = 2 * (together.job.ranks - 1) / together.job.ranks
    speed = share * together.bytes_per_step / added / 1e6
    report.passed(title, f"{added:.2f} ms, a bus bandwidth of {speed:.3g} GB/s")
