"""Writes a workload's files, gives its reference losses and FLOPs, and then times large GEMMs."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from comparison.protocol import Job, connect, reply
from comparison.torch_models import Batch
from comparison.torch_worker import batches, build, make_optimizer, make_step
from comparison.workloads import BATCHES


def write_dtc_inputs(job: Job, model: nn.Module, example: Batch) -> None:
    example = {k: v.clone() for k, v in example.items()}
    shapes = {k: {0: torch.export.Dim.AUTO} for k in example}
    torch.export.save(
        torch.export.export(model, (), example, dynamic_shapes=shapes), job.path("model.pt2")
    )

    workload = job.workload
    recipe: dict[str, dict[str, Any]] = {
        "model": {"source": "model.pt2"},
        "data": {
            "format": "arrays",
            "train": "data.safetensors",
            "batch_size": workload.batch,
            "shuffle": False,
        },
        "train": {
            "steps": workload.checked_steps,
            "precision": "bf16" if job.device == "cuda" else "f32",
        },
        "optimizer": workload.optimizer,
    }
    if workload.clip_grad_norm:
        recipe["train"]["clip_grad_norm"] = workload.clip_grad_norm
    if workload.recompute:
        recipe["memory"] = {"recompute": [workload.block]}
    tables = (
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in recipe.items()
    )
    job.path("recipe.toml").write_text("\n".join(tables))


def train_reference(job: Job, model: nn.Module, feed: list[Batch]) -> tuple[list[float], int]:
    """Plain f32 PyTorch on the whole batch. Returns the checked losses and one step's FLOPs."""
    step = make_step(job.workload, model, make_optimizer(job.workload, model))
    counter = FlopCounterMode(display=False)
    # The counter cannot see into fused attention and LSTM kernels, so the first step avoids them.
    unfused = (
        torch.backends.mkldnn.flags(enabled=False)
        if job.workload.family == "lstm"
        else nullcontext()
    )
    with unfused, sdpa_kernel(SDPBackend.MATH), counter:
        losses = [float(step(feed[0]))]
    losses += [float(step(feed[i % BATCHES])) for i in range(1, job.workload.checked_steps)]
    return losses, counter.get_total_flops()


def gemm_rate(job: Job) -> float:
    """FLOP/s of a large square product over all ranks, by the fastest library that PyTorch has."""
    cuda = job.device == "cuda"
    n = 8192 if cuda else 1536 * round((job.threads * job.ranks) ** (1 / 3))
    a, b = torch.randn(2, n, n, device=job.device, dtype=torch.bfloat16 if cuda else torch.float32)
    products: list[Callable[[], torch.Tensor]] = [lambda: a @ b]
    if not cuda and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""))

    def seconds(product: Callable[[], torch.Tensor]) -> float:
        start = time.perf_counter()
        product()[0, 0].item()
        return time.perf_counter() - start

    return (job.ranks if cuda else 1) * 2 * n**3 / min(map(seconds, products * 2))


def main() -> None:
    job, replies = connect()
    torch.set_num_threads(job.threads * job.ranks)
    model, data = build(job.workload)
    save_file(data, job.path("data.safetensors"))
    save_file({k: v.detach() for k, v in model.named_parameters()}, job.path("weights.safetensors"))
    if job.export:
        write_dtc_inputs(job, model, batches(data)[0])
    losses, flops = train_reference(job, model, batches(data))
    reply(replies, {"losses": losses, "flops": flops})
    for _ in sys.stdin:
        reply(replies, gemm_rate(job))


if __name__ == "__main__":
    main()
