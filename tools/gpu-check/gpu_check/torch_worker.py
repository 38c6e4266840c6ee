"""Times one benchmark in PyTorch, with the settings that make PyTorch fast.

Arguments: the benchmark as JSON, the device, and the modes. Prints a line after each mode.
"""

from __future__ import annotations

import json
import sys
import time
from typing import Any

import torch

from gpu_check.results import WARM_UP_STEPS
from gpu_check.torch_models import MODELS

_OPTIMIZERS = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}


def _random_batch(job: dict[str, Any], device: str) -> dict[str, torch.Tensor]:
    batch = {}
    for field in job["inputs"]:
        shape, limit = [job["batch_size"], *field["shape"]], field["limit"]
        values = torch.randn(shape) if limit is None else torch.randint(limit, shape)
        if values.ndim == 4:
            values = values.contiguous(memory_format=torch.channels_last)
        batch[field["name"]] = values.to(device)
    return batch


def step_milliseconds(benchmark: dict[str, Any], device: str, mode: str) -> float:
    recipe = benchmark["recipe"]
    allow_tf32 = recipe["precision"] == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allow_tf32
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    model = MODELS[recipe["model"]](**recipe["args"]).to(device, memory_format=torch.channels_last)
    settings = dict(recipe["optimizer"])
    optimizer = _OPTIMIZERS[settings.pop("name")](model.parameters(), **settings, fused=True)
    forward = torch.compile(model) if mode == "compiled" else model
    batch = _random_batch(benchmark["job"], device)

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = forward(**batch)
            loss.backward()
            if recipe["clip_grad_norm"] is not None:
                torch.nn.utils.clip_grad_norm_(model.parameters(), recipe["clip_grad_norm"])
            optimizer.step()
        # Reading the loss waits for all the work before it.
        if not loss.isfinite().item():
            raise ArithmeticError(f"the loss is {loss.item()}")

    train(WARM_UP_STEPS)
    steps, start = int(recipe["steps"]) - WARM_UP_STEPS, time.perf_counter()
    train(steps)
    return 1e3 * (time.perf_counter() - start) / steps


if __name__ == "__main__":
    text, device, *modes = sys.argv[1:]
    for mode in modes:
        milliseconds = step_milliseconds(json.loads(text), device, mode)
        print(mode, milliseconds, torch.__version__, flush=True)
