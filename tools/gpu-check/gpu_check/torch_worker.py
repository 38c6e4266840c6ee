"""Times one benchmark in PyTorch, with the settings that make PyTorch fast.

Arguments: the benchmark as JSON, the device, and the mode. Once it has compiled, it waits until its
standard input is closed. Then it trains, and prints the result as JSON.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config

from gpu_check.contents import Job, job_of
from gpu_check.data import make_examples
from gpu_check.results import WARM_UP_STEPS
from gpu_check.torch_benchmark import READY
from gpu_check.torch_models import MODELS

_OPTIMIZERS = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}


def batch_of(job: Job) -> dict[str, torch.Tensor]:
    """The examples that dtc trains on."""
    batch, examples = {}, make_examples(job.inputs, job.batch_size)
    for field in job.inputs:
        dtype = torch.float32 if field.limit is None else torch.int64
        values = torch.frombuffer(examples[field.name], dtype=dtype).view(-1, *field.shape)
        is_image = values.ndim == 4
        batch[field.name] = values.to(memory_format=torch.channels_last) if is_image else values
    return batch


def _time_steps(step: Callable[[], None], steps: int, device: str) -> list[float]:
    """Each step's milliseconds. On a GPU the host runs ahead, so events mark the steps' ends."""

    def mark() -> Any:
        if device == "cpu":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    marks = [mark()]
    for _ in range(steps):
        step()
        marks.append(mark())
    if device == "cpu":
        return [1e3 * (marks[i + 1] - marks[i]) for i in range(steps)]
    torch.cuda.synchronize()
    return [marks[i].elapsed_time(marks[i + 1]) for i in range(steps)]


def step_milliseconds(
    benchmark: dict[str, Any], device: str, mode: str, wait_for_turn: Callable[[], object]
) -> float:
    recipe = benchmark["recipe"]
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    examples = batch_of(job_of(benchmark["job"]))
    if mode == "eager":
        wait_for_turn()
    with torch.device(device):
        model = MODELS[recipe["model"]](**recipe["args"]).to(memory_format=torch.channels_last)
    settings = dict(recipe["optimizer"])
    optimizer = _OPTIMIZERS[settings.pop("name")](model.parameters(), **settings, fused=True)
    batch = {name: values.to(device) for name, values in examples.items()}
    forward = model
    if mode != "eager":
        # Both passes are compiled before the first runs, and so before activations take memory.
        torch._functorch.config.force_non_lazy_backward_lowering = True
        torch._dynamo.on_compile_end(lambda *_: wait_for_turn())
        forward = torch.compile(model, mode=None if mode == "compiled" else mode)

    def step() -> None:
        torch.compiler.cudagraph_mark_step_begin()
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=recipe["precision"] == "bf16"):
            loss = forward(**batch)
        loss.backward()
        if recipe["clip_grad_norm"] is not None:
            torch.nn.utils.clip_grad_norm_(model.parameters(), recipe["clip_grad_norm"])
        optimizer.step()

    times = _time_steps(step, recipe["steps"], device)
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ArithmeticError("the weights are no longer finite")
    return statistics.median(times[WARM_UP_STEPS:])


def _wait_for_turn() -> None:
    print(READY, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    text, device, mode = sys.argv[1:]
    milliseconds = step_milliseconds(json.loads(text), device, mode, _wait_for_turn)
    print(json.dumps({"step_ms": milliseconds, "version": torch.__version__}))
