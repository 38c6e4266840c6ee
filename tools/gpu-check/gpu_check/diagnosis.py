"""What to find out about a run that failed, while the machine is at hand."""

from __future__ import annotations

from gpu_check.contents import Job
from gpu_check.errors import FailedError, OutOfTimeError
from gpu_check.report import Report
from gpu_check.runner import Runner, Way

_VERBOSELY = Way(
    commands=[["--stop-after", "3"]],
    variables={
        "DTC_CUDA_GRAPHS": "0",
        "CUBLASLT_LOG_LEVEL": "4",
        "CUDNN_LOGLEVEL_DBG": "2",
        "CUDNN_LOGDEST_DBG": "stderr",
        "CUDNN_FRONTEND_LOG_INFO": "1",
        "CUDNN_FRONTEND_LOG_FILE": "stderr",
        "CUSOLVERDN_LOG_LEVEL": "2",
        "NCCL_DEBUG": "INFO",
    },
)


def report_failure(job: Job, name: str, error: FailedError, runner: Runner, report: Report) -> None:
    """Also runs the job again, without CUDA graphs and with the libraries' logs on."""
    report.failed(name, error)
    if isinstance(error, OutOfTimeError):
        return
    log_name = f"{name}/verbose"
    try:
        with runner.train(job, log_name, _VERBOSELY):
            outcome = "it ran to its end"
    except FailedError as again:
        outcome = str(again).splitlines()[0]
    report.say(f"{'':12}Again without graphs: {outcome}. The libraries' logs are in {log_name}")
