"""One GPU against the CPU, and several GPUs against one."""

from __future__ import annotations

from gpu_check.contents import Check
from gpu_check.errors import FailedError, OutOfTimeError
from gpu_check.report import Report
from gpu_check.results import Result, worst_errors
from gpu_check.runner import Runner


def check_one_gpu(checks: list[Check], runner: Runner, report: Report) -> dict[str, Result]:
    """Returns the result of each model's first check, which is the one in full precision."""
    report.heading("One GPU against the CPU's results")
    results: dict[str, Result] = {}
    for check in checks:
        try:
            with runner.train(check.job) as run:
                result = Result.read(run)
            results.setdefault(check.model, result)
            _compare(check, result, Result.read(runner.bundle / "expected" / check.model), report)
        except FailedError as error:
            report.failed(check.job.title, error)
    return results


def check_layouts(
    checks: list[Check], one_gpu: dict[str, Result], runner: Runner, report: Report
) -> bool:
    """Returns false if a run hung, as any further one on these GPUs probably would."""
    report.heading(f"{checks[0].job.ranks} GPUs against one, with sizes that do not divide")
    have_hung = False
    for check in checks:
        try:
            if have_hung:
                raise FailedError("not run, since an earlier layout did not finish")
            if check.model not in one_gpu:
                raise FailedError("not run, since one GPU gave no result")
            with runner.train(check.job) as run:
                _compare(check, Result.read(run), one_gpu[check.model], report)
        except FailedError as error:
            have_hung |= isinstance(error, OutOfTimeError)
            report.failed(check.job.title, error)
    return not have_hung


def _compare(check: Check, actual: Result, expected: Result, report: Report) -> None:
    loss, state = worst_errors(actual, expected, check.loss_tolerance, check.state_tolerance)
    report.passed(check.job.title, f"losses within {loss:.0e}, state within {state:.0e}")
