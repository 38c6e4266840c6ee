"""Times and profiles dtc's training steps on one GPU."""

from __future__ import annotations

from gpu_check.checks import say_libraries
from gpu_check.contents import Benchmark
from gpu_check.diagnosis import report_failure
from gpu_check.errors import FailedError, OutOfTimeError
from gpu_check.report import Report
from gpu_check.results import PROFILED_STEPS, median_milliseconds, read_summary
from gpu_check.runner import Runner, Way
from gpu_check.times import Times

# The profile covers steps that are not timed. cuBLASLt's log gives each product's algorithm, and is
# silent in the timed steps, which replay graphs.
_PROFILING = Way(
    commands=[["--profile", "--profile-steps", str(PROFILED_STEPS)]],
    variables={"CUBLASLT_LOG_LEVEL": "3"},
)


def time_dtc(benchmark: Benchmark, name: str, runner: Runner, times: Times, report: Report) -> None:
    job = benchmark.job
    try:
        with runner.train(job, name, _PROFILING) as run:
            say_libraries(run, report)
            step, data = (median_milliseconds(run, key) for key in ("step_ms", "data_ms"))
            summary = read_summary(run)
    except FailedError as error:
        if benchmark.is_variant and isinstance(error, OutOfTimeError):
            report.skipped(name, error)
        else:
            report_failure(job, name, error, runner, report)
        return
    times.add(job.name, "dtc", step)
    planned, peak = summary["planned_bytes"][0], summary["peak_bytes"][0]
    report.passed(
        name,
        f"{step:.2f} ms a step, {data:.2f} of them waiting for data; "
        f"{planned / 2**30:.2f} GiB planned and {(peak - planned) / 2**20:.0f} MiB besides",
    )
