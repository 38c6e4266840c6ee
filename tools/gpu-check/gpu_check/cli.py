"""The bundle's command."""

from __future__ import annotations

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from gpu_check.bandwidth import measure_bandwidth
from gpu_check.benchmark import run_benchmarks
from gpu_check.checks import check_layouts, check_one_gpu
from gpu_check.contents import Contents
from gpu_check.errors import UnusableError
from gpu_check.gpus import Gpus, find_gpus
from gpu_check.libraries import runtime_environment
from gpu_check.processes import Deadline
from gpu_check.report import Report
from gpu_check.runner import Runner

_SECONDS_FOR_THE_DRIVER = 60
# Of the time limit, for ending the last run and deleting its files.
_SHARE_FOR_CLEANING_UP = 0.02


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 10**6:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 999999, not {text!r}")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Checks dtc's results on this machine's GPUs, and then times three models.",
        epilog="Exits with 0 if all checks pass, 1 if one fails, and 2 if none can run.",
    )
    parser.add_argument(
        "--gpus", type=_positive, metavar="N", help="use the first N (default: all)"
    )
    parser.add_argument(
        "--time-limit", type=_positive, default=600, metavar="SECONDS", help="(default: 600)"
    )
    parser.add_argument("--no-timing", action="store_true", help="only check results")
    parser.add_argument("--no-torch", action="store_true", help="do not time PyTorch")
    return parser.parse_args()


def _count_ranks(wanted: int | None, gpus: Gpus, contents: Contents, report: Report) -> int:
    present, most = len(gpus.names), max(check.job.ranks for check in contents.checks)
    if wanted is None:
        if present > most:
            report.say(f"Using the first {most}, since the bundle has no plans for more.")
        return min(present, most)
    if wanted > present:
        raise UnusableError(f"--gpus {wanted}: the driver offers only {present}")
    if wanted > most:
        raise UnusableError(f"--gpus {wanted}: the bundle has plans for at most {most}")
    return wanted


def _check_machine(bundle: Path, arguments: argparse.Namespace, scratch: Path) -> int:
    deadline = Deadline(arguments.time_limit * (1 - _SHARE_FOR_CLEANING_UP))
    contents, report = Contents.read(bundle), Report()
    environment = runtime_environment(bundle, scratch / "lib", contents.glibc, deadline)
    runner = Runner(bundle, environment, deadline)
    gpus = find_gpus(deadline.at_most(_SECONDS_FOR_THE_DRIVER))
    report.say(f"dtc {contents.version} on {gpus.describe()}, with a driver for CUDA {gpus.cuda}")
    if gpus.are_simulated:
        report.say("This is dtc's simulator. Nothing below is a result from hardware.")
    ranks = _count_ranks(arguments.gpus, gpus, contents, report)

    checks = {n: [check for check in contents.checks if check.job.ranks == n] for n in (1, ranks)}
    one_gpu = check_one_gpu(checks[1], runner, report)
    ranks_work = ranks > 1 and check_layouts(checks[ranks], one_gpu, runner, report)
    if not arguments.no_timing:
        if ranks_work:
            whose = "The simulator's" if gpus.are_simulated else "NCCL's"
            report.heading(f"{whose} bandwidth over {ranks} GPUs")
            plans = {plan.job.ranks: plan for plan in contents.all_reduces}
            measure_bandwidth(plans[1], plans[ranks], runner, report)
        run_benchmarks(contents.benchmarks, gpus, not arguments.no_torch, runner, report)
    report.heading(f"FAILED: {report.failures} of the checks" if report.failures else "All passed")
    return 1 if report.failures else 0


def main(bundle: Path) -> int:
    arguments = _parse_arguments()
    # Like Ctrl-C, these must end the run in progress, which is in a session of its own.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="dtc-gpu-check-") as scratch:
            return _check_machine(bundle, arguments, Path(scratch))
    except (UnusableError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted", file=sys.stderr)
        return 3
