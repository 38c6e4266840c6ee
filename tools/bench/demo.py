"""Trains the demo's model on one rank, with dtc and then with eager PyTorch, and times both."""

import gzip
import json
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

ROOT = Path(__file__).resolve().parents[2]
RECIPE = ROOT / "models" / "recipes" / "demo.toml"
SIDE, CLASSES = 28, 10


class SimpleViT(nn.Module):
    """The same model as models/simple_vit.dt."""

    def __init__(self, patch: int, width: int, depth: int, heads: int, mlp_width: int) -> None:
        super().__init__()
        self.patch = patch
        self.embed = nn.Linear(patch * patch, width)
        self.position = nn.Parameter(0.2 * torch.randn((SIDE // patch) ** 2, width))
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, heads, mlp_width, 0.0, "gelu", batch_first=True, norm_first=True
                )
                for _ in range(depth)
            )
        )
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        across = SIDE // self.patch
        tiles = (2 * image - 1).reshape(-1, across, self.patch, across, self.patch).transpose(2, 3)
        x = self.embed(tiles.flatten(3).flatten(1, 2)) + self.position
        return self.head(self.norm(self.blocks(x)).mean(1))


def read_examples(images: str) -> tuple[Tensor, Tensor]:
    def body(path: str, header_bytes: int) -> Tensor:
        data = bytearray(gzip.decompress(Path(path).read_bytes()))
        return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)

    labels = images.replace("images-idx3", "labels-idx1")
    return body(images, 16).reshape(-1, SIDE, SIDE) / 255, body(labels, 8).long()


def train_with_pytorch(recipe: dict[str, Any]) -> float:
    """Returns the test accuracy."""
    torch.manual_seed(0)
    images, labels = read_examples(recipe["data"]["train"])
    size, epochs = recipe["data"]["batch_size"], recipe["train"]["epochs"]
    per_epoch, warmup = len(labels) // size, recipe["schedule"]["warmup_steps"]
    model = SimpleViT(**recipe["model"]["args"])
    optimizer = torch.optim.AdamW(model.parameters(), recipe["optimizer"]["lr"], fused=True)
    schedules = torch.optim.lr_scheduler
    schedule = schedules.SequentialLR(
        optimizer,
        [
            schedules.LinearLR(optimizer, 1 / warmup, total_iters=warmup),
            schedules.CosineAnnealingLR(optimizer, epochs * per_epoch - warmup),
        ],
        [warmup],
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(size)[:per_epoch]:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            loss.backward()
            optimizer.step()
            schedule.step()

    images, labels = read_examples(recipe["data"]["test"])
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(batch).argmax(1) for batch in images.split(size)])
    return float((guesses == labels).float().mean())


def train_with_dtc() -> float:
    """Returns the test accuracy."""
    with tempfile.TemporaryDirectory() as run:
        one_rank = ["--set", "parallel.data=1", "--set", "memory.recompute=none"]
        command = [str(ROOT / "build" / "bin" / "dtc"), "train", str(RECIPE), "--out", run]
        subprocess.run(command + one_rank, check=True, stdout=subprocess.DEVNULL)
        last = json.loads((Path(run) / "metrics.jsonl").read_text().splitlines()[-1])
    return float(last["accuracy"])


def main() -> None:
    recipe = tomllib.loads(RECIPE.read_text())
    contenders: dict[str, Callable[[], float]] = {
        "dtc, with compiling": train_with_dtc,
        f"PyTorch {torch.__version__}, eager": lambda: train_with_pytorch(recipe),
    }
    for name, train in contenders.items():
        start = time.perf_counter()
        accuracy = train()
        print(f"{name:32} {time.perf_counter() - start:6.1f} s   test accuracy {accuracy:.4f}")


if __name__ == "__main__":
    main()
