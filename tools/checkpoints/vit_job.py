"""Runs models/recipes/vit-l-finetune.toml on CPU ranks, with a few images in CIFAR-10's format."""

import argparse
import gzip
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
RECIPE = ROOT / "models" / "recipes" / "vit-l-finetune.toml"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    return parser


def write_cifar(folder: Path, train: int, test: int) -> Path:
    """Fashion-MNIST's first images, framed in black and with three equal channels."""

    def read(name: str, header: int) -> Any:
        path = FASHION_MNIST / f"{name}-ubyte.gz"
        if not path.exists():
            sys.exit(f"{path} is missing; install Debian's dataset-fashion-mnist")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    folder.mkdir()
    for split, name, count in [("train", "data_batch_1", train), ("t10k", "test_batch", test)]:
        images = read(f"{split}-images-idx3", 16).reshape(-1, 28, 28)[:count]
        planes = np.pad(images, [(0, 0), (2, 2), (2, 2)]).reshape(count, -1)
        labels = read(f"{split}-labels-idx1", 8)[:count, None]
        np.hstack([labels, planes, planes, planes]).tofile(folder / f"{name}.bin")
    return folder


@dataclass
class Job:
    programs: Path
    folder: Path
    # Recipe keys, with their values in TOML.
    settings: dict[str, str]

    @classmethod
    def of(cls, programs: Path, folder: Path, weights: Path, train: int, test: int) -> "Job":
        data = write_cifar(folder / "cifar", train, test)
        paths = {"model.weights": weights.absolute(), "data.train": data, "data.test": data}
        quoted = {key: json.dumps(str(path), ensure_ascii=False) for key, path in paths.items()}
        return cls(programs, folder, {"target": "cpu", **quoted})

    @property
    def run(self) -> Path:
        return self.folder / "run"

    def call(self, *arguments: str | Path) -> str:
        command = [self.programs / "dtc", *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def on_recipe(self, verb: str, *flags: str | Path) -> None:
        overrides = [f"--set={key}={value}" for key, value in self.settings.items()]
        self.call(verb, RECIPE, *overrides, *flags)

    def train(self, *flags: str) -> Any:
        """Gives the run's summary."""
        self.on_recipe("train", "--out", self.run, *flags)
        return json.loads((self.run / "summary.json").read_text())

    def lines(self, split: str) -> list[Any]:
        lines = map(json.loads, (self.run / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if line["split"] == split]


def verdict(claims: dict[str, bool]) -> int:
    """Prints each claim, and gives the exit status."""
    for claim, holds in claims.items():
        print(f"{'ok  ' if holds else 'FAIL'} {claim}")
    return 0 if all(claims.values()) else 1
