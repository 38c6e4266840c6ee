"""Trains a small model for 100,000 steps with all that a long run does, and samples its memory."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = 10
MODEL = """\
from nn import Dropout, Linear, cross_entropy

module Net():
    hidden, drop, head = Linear(16, 32), Dropout(0.1), Linear(32, 10)

    def forward(x, y):
        logits = head(drop(tanh(hidden(x))))
        return {"loss": cross_entropy(logits, y), "logits": logits}
"""
RECIPE = """\
model.source = "model.dt"
data = { train = "data.npz", validation = "data.npz", batch_size = 16 }
parallel.zero = 3
eval = { every = 1000, metrics = [{ name = "top_k", labels = "y" }] }
save = { every = 500, best = { metric = "loss" } }
"""


def descendants(process: int) -> list[int]:
    files = Path(f"/proc/{process}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return [process, *(later for child in children for later in descendants(child))]


def resident_kib(process: int) -> int:
    """Of the process and all that it has started."""
    lines = (
        line
        for each in descendants(process)
        for line in Path(f"/proc/{each}/status").read_text().splitlines()
    )
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmRSS:"))


def last_step(metrics: Path) -> int:
    if not metrics.exists():
        return 0
    with metrics.open("rb") as file:
        file.seek(max(metrics.stat().st_size - 4096, 0))
        whole_lines = file.read().split(b"\n")[1:-1]
    return int(json.loads(whole_lines[-1])["step"]) if whole_lines else 0


def measure(folder: Path, ranks: int, steps: int) -> list[int]:
    """The memory after each tenth of the steps. The run is longer, and is stopped then."""
    run = folder / f"run-{ranks}"
    settings = [f"--set=parallel.data={ranks}", f"--set=train.steps={10 * steps}"]
    command = [str(ROOT / "build/bin/dtc"), "train", "recipe.toml", "--out", str(run), *settings]
    samples: list[int] = []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while len(samples) < SAMPLES:
            if process.poll() is not None:
                raise SystemExit(f"the run ended with status {process.returncode}")
            if last_step(run / "metrics.jsonl") >= (len(samples) + 1) * steps // SAMPLES:
                samples.append(resident_kib(process.pid))
            time.sleep(0.02)
        process.terminate()
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.dt").write_text(MODEL)
        (folder / "recipe.toml").write_text(RECIPE)
        random = np.random.default_rng(0)
        x, y = random.normal(size=(2000, 16)).astype(np.float32), random.integers(10, size=2000)
        np.savez(folder / "data.npz", x=x, y=y)
        print(f"Resident KiB of all processes, every {steps // SAMPLES} steps")
        for ranks in (1, 2):
            samples = measure(folder, ranks, steps)
            print(f"ranks {ranks}:", *samples, f"(growth {samples[-1] - samples[0]:+})")


if __name__ == "__main__":
    main()
