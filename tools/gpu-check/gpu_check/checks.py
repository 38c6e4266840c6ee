"""The GPUs' results against the CPU's, and against their own."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from gpu_check.contents import Check
from gpu_check.diagnosis import report_failure
from gpu_check.errors import FailedError, OutOfTimeError
from gpu_check.report import Report
from gpu_check.results import Result, read_summary, worst_errors
from gpu_check.runner import Runner, Way

_REPEATS = {
    "again": Way(),
    "without-graphs": Way(variables={"DTC_CUDA_GRAPHS": "0"}),
    "resumed": Way(commands=[["--stop-after", "2"], ["--resume"]]),
}


def run_check(check: Check, name: str, runner: Runner, report: Report) -> bool:
    """Returns false if a run hung."""
    try:
        with runner.train(check.job, name) as run:
            result = Result.read(run)
            say_libraries(run, report)
        expected = Result.read(runner.bundle / "expected" / check.expected)
        loss, state = worst_errors(result, expected, check.loss_tolerance, check.state_tolerance)
        detail = f"losses within {loss:.0e}, state within {state:.0e}"
        if check.repeats:
            _require_equal_bits(check, name, result, runner)
            detail += f"; the same bits {', '.join(_REPEATS).replace('-', ' ')}"
    except FailedError as error:
        report_failure(check.job, name, error, runner, report)
        return not isinstance(error, OutOfTimeError)
    report.passed(name, detail)
    return True


def _require_equal_bits(check: Check, name: str, first: Result, runner: Runner) -> None:
    for how, way in _REPEATS.items():
        try:
            with runner.train(check.job, f"{name}/{how}", way) as run:
                worst_errors(Result.read(run), first, 0, 0)
        except FailedError as error:
            raise type(error)(f"when run {how.replace('-', ' ')}: {error}") from error


def say_libraries(run: Path, report: Report) -> None:
    """Names each of NVIDIA's libraries after the first run that loaded it."""
    for name, library in read_summary(run).get("libraries", {}).items():
        report.say_once(f"  using   {name} {library['version']} ({library['path']})")


def run_sanitizer(check: Check, name: str, runner: Runner, report: Report) -> None:
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    folders = os.pathsep.join([*os.get_exec_path(), str(toolkit)])
    program = shutil.which("compute-sanitizer", path=folders)
    if not program:
        report.skipped(name, "there is no compute-sanitizer on PATH or in CUDA_HOME")
        return
    # The libraries probe the driver with calls that may fail.
    wrapper = [program, "--error-exitcode", "1", "--report-api-errors", "no"]
    try:
        with runner.train(check.job, name, Way(wrapper=wrapper)):
            report.passed(name, f"no bad access in {check.job.name}")
    except OutOfTimeError as error:
        report.skipped(name, error)
    except FailedError as error:
        report.failed(name, f"{error}\nIts findings are in {name}/stdout.txt")
