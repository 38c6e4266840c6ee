"""Times PyTorch on the benchmarks' models, with a process for each model and mode.

Compiling takes minutes and needs hardly any GPU, so all the processes compile side by side. Each
then waits for its turn, and has the GPU to itself while it is timed.
"""

from __future__ import annotations

import importlib.util
import json
import os
import time
from contextlib import ExitStack
from dataclasses import asdict

from gpu_check.contents import Benchmark
from gpu_check.errors import FailedError
from gpu_check.processes import Deadline, Process, module_command
from gpu_check.report import Report
from gpu_check.runner import Runner
from gpu_check.times import COMPILED_MODES, Times

READY = "waiting for its turn"
_SHARE_FOR_COMPILING = 0.6
_SECONDS_FOR_A_TURN = 120


def time_torch(
    benchmarks: dict[str, Benchmark], device: str, runner: Runner, times: Times, report: Report
) -> None:
    """A failure here is not dtc's or the machine's, so it only leaves a gap in the table."""
    if importlib.util.find_spec("torch") is None:
        report.say("  This Python has no PyTorch to compare with.")
        return
    # Waiting processes hold their weights on the GPU, so the largest model, which is listed last,
    # has its turn when the others have gone. Eager ones hold nothing, and matter least.
    turns = [(name, mode) for name in benchmarks for mode in COMPILED_MODES]
    threads = max(len(os.sched_getaffinity(0)) // len(turns), 2)
    turns += [(name, "eager") for name in benchmarks]
    environment = {"TORCHINDUCTOR_COMPILE_THREADS": str(threads), **os.environ}
    with ExitStack() as stack:
        workers = {}
        for name, mode in turns:
            text = json.dumps(asdict(benchmarks[name]))
            command = module_command("torch_worker", text, device, mode)
            workers[name, mode] = stack.enter_context(Process(command, environment))
        compiling = Deadline(runner.deadline.left() * _SHARE_FOR_COMPILING)
        while compiling.left() > 0 and any(map(_is_compiling, workers.values())):
            time.sleep(0.2)
        # One that is still compiling would disturb the others' times.
        stopped = {turn: w.finish(0) for turn, w in workers.items() if _is_compiling(w)}

        for (name, mode), worker in workers.items():
            seconds = runner.deadline.at_most(_SECONDS_FOR_A_TURN)
            ended = stopped.get((name, mode)) or worker.finish(seconds)
            ended.append_to(runner.logs / name / mode)
            try:
                result = json.loads(ended.require_success().splitlines()[-1])
            except (FailedError, ValueError) as error:
                report.skipped(name, f"{mode}: {str(error).splitlines()[-1]}")
                continue
            times.add(benchmarks[name].job.name, mode, result["step_ms"])
            report.say_once(f"  using   PyTorch {result['version']}")
            report.passed(name, f"{mode}: {result['step_ms']:.2f} ms a step")


def _is_compiling(worker: Process) -> bool:
    return worker.is_running() and READY not in worker.output()
