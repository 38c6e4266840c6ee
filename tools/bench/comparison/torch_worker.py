"""One rank of a PyTorch contender: eager, compile, ddp or fsdp."""

import ctypes
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from comparison.protocol import Job, connect, serve
from comparison.torch_models import FAMILIES, Batch
from comparison.workloads import BATCHES, Workload

OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
CHANNELS_LAST = {"convnet", "resnet"}

# The innermost operators that multiply matrices. Fused attention and LSTM kernels count whole.
GEMM_OPS = {
    *("aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm"),
    *("aten::mkldnn_convolution", "aten::_slow_conv2d_forward", "aten::convolution_backward"),
    *("aten::mkldnn_rnn_layer", "aten::mkldnn_rnn_layer_backward"),
    "aten::_scaled_dot_product_flash_attention_for_cpu",
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
}


def build(workload: Workload) -> tuple[nn.Module, Batch]:
    """The same model and data in every process."""
    torch.manual_seed(0)
    model, data = FAMILIES[workload.family](workload.size, BATCHES * workload.batch)
    return model.train(), data


def batches(data: Batch, rank: int = 0, ranks: int = 1) -> list[Batch]:
    return [
        {k: v.chunk(BATCHES)[i].chunk(ranks)[rank] for k, v in data.items()} for i in range(BATCHES)
    ]


def make_optimizer(workload: Workload, model: nn.Module, **options: Any) -> torch.optim.Optimizer:
    settings = dict(workload.optimizer)
    optimizer: torch.optim.Optimizer = OPTIMIZERS[settings.pop("name")](
        model.parameters(), **settings, **options
    )
    return optimizer


def make_step(
    workload: Workload, model: nn.Module, optimizer: torch.optim.Optimizer, autocast: bool = False
) -> Callable[[Batch], Tensor]:
    parameters = list(model.parameters())

    def step(batch: Batch) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            loss: Tensor = model(**batch)
        torch.autograd.backward(loss)
        if workload.clip_grad_norm:
            nn.utils.clip_grad_norm_(parameters, workload.clip_grad_norm, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def distribute(job: Job, model: nn.Module) -> nn.Module:
    blocks = [module for module in model.modules() if type(module).__name__ == job.workload.block]
    if job.workload.recompute:
        from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import (
            apply_activation_checkpointing,
        )

        apply_activation_checkpointing(model, check_fn=lambda module: module in blocks)
        blocks = [
            module for module in model.modules() if any(c in blocks for c in module.children())
        ]
    if job.ranks == 1:
        return model

    store = job.path(f"{job.contender}.store").as_uri()
    backend = "nccl" if job.device == "cuda" else "gloo"
    dist.init_process_group(backend, store, rank=job.rank, world_size=job.ranks)
    if job.contender == "ddp":
        return nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )

    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    for parameter in model.parameters():
        if parameter.dim() == 0:  # fully_shard refuses scalars
            parameter.data = parameter.data.reshape(1)
    mesh = dist.device_mesh.init_device_mesh(job.device, (job.ranks,))
    policy = (
        MixedPrecisionPolicy(torch.bfloat16, torch.float32)
        if job.device == "cuda"
        else MixedPrecisionPolicy()
    )
    for module in [*blocks, model]:
        fully_shard(module, mesh=mesh, mp_policy=policy)
    return model


def tune_inductor_for_cpu() -> None:
    from torch._inductor import config, cpu_vec_isa

    # Where Sleef is a library of its own, as in conda-forge's build, Inductor's probe for SIMD
    # cannot find it, and silently chooses scalar code. So make Sleef visible, and skip the probe.
    ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"), ctypes.RTLD_GLOBAL)
    config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("torch.compile would emit scalar code here, which is no fair peer")
    config.cpp.use_decompose_tanh = True
    config.cpp.enable_floating_point_contract_flag = "fast"


def gemm_share(step: Callable[[], Tensor], steps: int) -> float:
    """The part of a step's wall time that is spent inside GEMM_OPS, on the CPU."""
    with torch.profiler.profile() as profiler, torch.profiler.record_function("steps"):
        for _ in range(steps):
            step()
    micros = {event.key: float(event.cpu_time_total) for event in profiler.key_averages()}
    return sum(micros.get(op, 0.0) for op in GEMM_OPS) / micros["steps"]


def main() -> None:
    job, replies = connect()
    workload, cuda = job.workload, job.device == "cuda"
    torch.set_flush_denormal(True)  # before the thread pool starts, so that its threads inherit it
    torch.set_num_threads(job.threads)
    if cuda:
        torch.cuda.set_device(job.rank)
        torch.backends.cudnn.benchmark = True

    model, data = build(workload)
    model.to(job.device)
    data = {k: v.to(job.device) for k, v in data.items()}
    if workload.family in CHANNELS_LAST:
        data["x"] = data["x"].contiguous(memory_format=torch.channels_last)
        if job.contender != "fsdp":  # fully_shard takes contiguous parameters only
            model.to(memory_format=torch.channels_last)
    model = distribute(job, model)
    if job.contender == "compile":
        if not cuda:
            tune_inductor_for_cpu()
        model.compile(dynamic=False, mode="reduce-overhead" if cuda else None)
    # Fused SGD has no rule for shards.
    fused = not (job.contender == "fsdp" and workload.optimizer["name"] == "sgd")
    train = make_step(
        workload,
        model,
        make_optimizer(workload, model, fused=fused, foreach=not fused),
        autocast=cuda,
    )
    feed = itertools.cycle(batches(data, job.rank, job.ranks))

    def step() -> Tensor:
        return train(next(feed))

    wait = torch.cuda.synchronize if cuda else lambda: None
    serve(job, replies, step, wait, lambda steps: None if cuda else gemm_share(step, steps))
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
