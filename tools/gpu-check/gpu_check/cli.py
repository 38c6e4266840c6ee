"""The bundle's command."""

from __future__ import annotations

import argparse
import fnmatch
import itertools
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from gpu_check.bandwidth import measure_bandwidth
from gpu_check.benchmark import time_dtc
from gpu_check.checks import run_check, run_sanitizer
from gpu_check.contents import Contents
from gpu_check.errors import UnusableError
from gpu_check.gpus import Gpus, find_gpus
from gpu_check.libraries import runtime_environment
from gpu_check.probes import PROBES, run_probe
from gpu_check.processes import Deadline
from gpu_check.report import Report
from gpu_check.runner import Runner
from gpu_check.times import Times
from gpu_check.torch_benchmark import time_torch

_SECONDS_FOR_THE_DRIVER = 60
# Of the time limit, for ending the last run, deleting its files and packing the logs.
_SHARE_FOR_CLEANING_UP = 0.03
_Item = TypeVar("_Item")


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 10**6:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 999999, not {text!r}")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Checks dtc's results on this machine's GPUs, and times it beside PyTorch.",
        epilog="Exits with 0 if all checks pass, 1 if one fails, and 2 if none can run.",
    )
    add = parser.add_argument
    add("--out", type=Path, metavar="FOLDER", help="keep the report, the times and all logs there")
    add("--gpus", type=_positive, metavar="N", help="use the first N (default: all)")
    add("--time-limit", type=_positive, default=540, metavar="SECONDS", help="(default: 540)")
    add("--only", nargs="+", metavar="PATTERN", help="run these parts, such as torch or 'time/v*'")
    add("--list", action="store_true", help="print the names of the parts, and run nothing")
    add("--no-timing", action="store_true", help="only check results")
    add("--no-torch", action="store_true", help="do not time PyTorch")
    return parser.parse_args()


class _Parts:
    """The parts of the work that the flags ask for. Each group has its parts by their names."""

    def __init__(self, contents: Contents, ranks: int, arguments: argparse.Namespace) -> None:
        self._patterns: list[str] = arguments.only or ["*"]
        self._left_out = {"bandwidth", "time", "torch"} if arguments.no_timing else set()
        self._left_out |= {"torch"} if arguments.no_torch else set()
        self.names: list[str] = []
        alone = [(c.job.name, c) for c in contents.checks if c.job.ranks == 1]
        together = [(c.job.name, c) for c in contents.checks if 1 < c.job.ranks == ranks]
        sums = [plan for plan in contents.all_reduces if 1 < plan.job.ranks == ranks]
        timed = [(benchmark.job.name, benchmark) for benchmark in contents.benchmarks]

        self.checks = self._choose("check", alone)
        self.probes = self._choose("probe", [(library, library) for library in PROBES])
        self.layouts = self._choose("layout", together)
        self.bandwidths = self._choose("bandwidth", [("all-reduce", plan) for plan in sums])
        # The variants come last, so that it is they that the time limit cuts off.
        self.timings = self._choose("time", sorted(timed, key=lambda pair: pair[1].is_variant))
        self.sanitized = self._choose("sanitizer", alone[:1])
        self.rivals = self._choose("torch", [pair for pair in timed if pair[1].recipe])
        for pattern in self._patterns:
            if not any(_matches(name, pattern) for name in self.names):
                raise UnusableError(f"--only {pattern}: no part has such a name; see --list")

    def _choose(self, group: str, parts: Iterable[tuple[str, _Item]]) -> dict[str, _Item]:
        chosen = {
            f"{group}/{name}": item
            for name, item in parts
            if group not in self._left_out
            and any(_matches(f"{group}/{name}", pattern) for pattern in self._patterns)
        }
        self.names += chosen
        return chosen


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(name, pattern) or name.startswith(f"{pattern}/")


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


def _check(parts: _Parts, contents: Contents, runner: Runner, report: Report) -> None:
    report.heading("One GPU against the CPU's results")
    for name, check in parts.checks.items():
        run_check(check, name, runner, report)
    report.heading("NVIDIA's libraries by themselves")
    for name, library in parts.probes.items():
        run_probe(library, name, runner, report)
    report.heading("Several GPUs against the CPU's results, with sizes that do not divide")
    # After one run on these GPUs has hung, any further one probably would.
    have_hung = False
    for name, check in parts.layouts.items():
        if have_hung:
            report.failed(name, "not run, since an earlier layout did not finish")
        else:
            have_hung = not run_check(check, name, runner, report)
    for name, plan in {} if have_hung else parts.bandwidths.items():
        measure_bandwidth(contents.all_reduces[0], plan, name, runner, report)


def _run_parts(bundle: Path, arguments: argparse.Namespace, out: Path, scratch: Path) -> int:
    deadline = Deadline(arguments.time_limit * (1 - _SHARE_FOR_CLEANING_UP))
    contents, report = Contents.read(bundle), Report(out / "report.txt")
    times, logs = Times(out / "times.json"), scratch / "logs"
    environment = runtime_environment(bundle, scratch / "lib", contents.glibc, deadline)
    # What dtc-run learns about this GPU comes back with the logs.
    runner = Runner(bundle, {**environment, "XDG_CACHE_HOME": str(logs / "cache")}, deadline, logs)
    gpus = find_gpus(deadline.at_most(_SECONDS_FOR_THE_DRIVER))
    report.say(f"dtc {contents.version} on {gpus.describe()}, with a driver for CUDA {gpus.cuda}")
    if gpus.are_simulated:
        report.say("This is dtc's simulator. Nothing below is a result from hardware.")
    parts = _Parts(contents, _count_ranks(arguments.gpus, gpus, contents, report), arguments)

    _check(parts, contents, runner, report)
    report.heading("dtc's steps")
    for name, benchmark in parts.timings.items():
        time_dtc(benchmark, name, runner, times, report)
    report.heading("Under compute-sanitizer")
    for name, check in parts.sanitized.items():
        run_sanitizer(check, name, runner, report)
    report.heading("PyTorch's steps")
    if parts.rivals:
        time_torch(parts.rivals, "cpu" if gpus.are_simulated else "cuda", runner, times, report)

    if gpus.are_simulated:
        report.heading("The simulator's milliseconds a step, and the CPU's: not a GPU's speed")
    else:
        report.heading(f"Milliseconds a step on one {gpus.names[0]}")
    if table := times.table(contents.benchmarks):
        report.table(table)
    report.conclude()
    return 1 if report.failures else 0


def _pack_logs(scratch: Path, out: Path) -> None:
    """Each command that uses the folder adds an archive of its own."""
    stems = (out / f"logs-{number}" for number in itertools.count(1))
    stem = next(stem for stem in stems if not stem.with_suffix(".tar.gz").exists())
    print(f"The logs are in {shutil.make_archive(str(stem), 'gztar', scratch, 'logs')}")


def _check_machine(bundle: Path, arguments: argparse.Namespace) -> int:
    if arguments.list:
        print(*_Parts(Contents.read(bundle), arguments.gpus or 2, arguments).names, sep="\n")
        return 0
    with tempfile.TemporaryDirectory(prefix="dtc-gpu-check-") as folder:
        scratch = Path(folder)
        out = (arguments.out or scratch).resolve()
        out.mkdir(parents=True, exist_ok=True)
        try:
            return _run_parts(bundle, arguments, out, scratch)
        finally:
            if arguments.out and (scratch / "logs").exists():
                _pack_logs(scratch, out)


def main(bundle: Path) -> int:
    arguments = _parse_arguments()
    # Like Ctrl-C, these must end the run in progress, which is in a session of its own.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        return _check_machine(bundle, arguments)
    except (UnusableError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted", file=sys.stderr)
        return 3
