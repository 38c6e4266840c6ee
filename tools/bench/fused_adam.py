"""Times AdamW's update of 85M parameters, beside PyTorch's fused one and the memory's bandwidth."""

import json
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).resolve().parents[2]
DTC = ROOT / "build" / "bin" / "dtc"
STEPS = 12
# The update reads the weight, the gradient and two moments, and writes all but the gradient.
BYTES_PER_PARAMETER = 7 * 4
RECIPE = f"""
model.source = "{ROOT / "models" / "simple_vit.dt"}"
model.args = {{ patch = 14, width = 768, depth = 12, heads = 12, mlp_width = 3072 }}
data = {{ train = "train.npz", batch_size = 1 }}
train.steps = {STEPS}
optimizer.name = "adamw"
"""


def median_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(STEPS))


def time_dtc(folder: Path) -> tuple[int, float]:
    """Returns the number of parameters, and the median time of all the update's commands."""
    images = np.random.default_rng(0).random((STEPS, 1, 28, 28), np.float32)
    np.savez(folder / "train.npz", image=images, label=np.arange(STEPS) % 10)
    (folder / "recipe.toml").write_text(RECIPE)

    def run(*command: str | Path) -> str:
        return subprocess.run(
            command, cwd=folder, check=True, stdout=subprocess.PIPE
        ).stdout.decode()

    run(DTC, "compile", "recipe.toml", "-o", "job.plan")
    tracing = ["--trace", "trace.json", "--trace-steps", str(STEPS)]
    run(DTC.with_name("dtc-run"), "job.plan", "--out", "run", *tracing)
    parameters: int = json.loads(run(DTC, "inspect", "job.plan", "--json"))["parameters"]
    seconds: dict[int, float] = defaultdict(float)
    for event in json.loads((folder / "trace.json").read_text())["traceEvents"]:
        if event.get("cat") == "update":
            seconds[event["args"]["step"]] += event["dur"] / 1e6
    return parameters, statistics.median(seconds.values())


def time_pytorch(parameters: int) -> float:
    weights = [part.clone().requires_grad_() for part in torch.randn(parameters).chunk(150)]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return median_seconds(torch.optim.AdamW(weights, fused=True).step)


def bandwidths(elements: int) -> dict[str, float]:
    """Bytes read and written in a second, by loops that do next to no arithmetic."""
    # NumPy asks for huge pages, as the arena does, and PyTorch does not.
    a, b, c = (torch.from_numpy(np.ones(elements, np.float32)) for _ in range(3))
    loops: dict[str, tuple[int, Callable[[], object]]] = {
        "sum(a)": (1, a.sum),
        "a = b": (2, lambda: a.copy_(b)),
        "a *= 1": (2, lambda: a.mul_(1)),
        "a += b": (3, lambda: a.add_(b)),
        "a += b * c": (4, lambda: a.addcmul_(b, c)),
    }
    return {name: n * a.nbytes / median_seconds(loop) for name, (n, loop) in loops.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        parameters, seconds = time_dtc(Path(folder))
    print(f"{parameters:,} parameters, {torch.get_num_threads()} threads")
    rates = bandwidths(parameters)
    for name, rate in rates.items():
        print(f"{name:24} {rate / 1e9:6.1f} GB/s")
    for name, taken in {"dtc": seconds, "PyTorch, fused": time_pytorch(parameters)}.items():
        rate = parameters * BYTES_PER_PARAMETER / taken
        share = rate / max(rates.values())
        print(
            f"{name:24} {rate / 1e9:6.1f} GB/s {1e3 * taken:7.1f} ms   {share:.0%} of the best loop"
        )


if __name__ == "__main__":
    main()
