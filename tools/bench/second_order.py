"""Races Shampoo, SOAP and K-FAC against Adam and SGD to one accuracy on Fashion-MNIST.

Each optimizer's keys are tuned on one seed, for the fewest steps, and then measured on others.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Settings = dict[str, Any]

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"
DATA = Path("/usr/share/datasets/fashion-mnist")
ACCURACY, EVALUATE_EVERY, LEG, MOST_STEPS = 0.87, 10, 300, 1500
TUNING_SEED, SEEDS = 0, (1, 2, 3)

MODEL = """
from nn import Linear, cross_entropy

module Perceptron():
    first, second, head = Linear(784, 128), Linear(128, 128), Linear(128, 10)

    def forward(image, label):
        logits = head(relu(second(relu(first(2 * image.flatten(1) - 1)))))
        right = logits.argmax(1) == label
        return {"loss": cross_entropy(logits, label), "accuracy": right.mean()}
"""
RECIPE = f"""
model.source = "model.dt"
train.steps = {MOST_STEPS}
eval = {{ every = {EVALUATE_EVERY}, batch_size = 1000 }}

[data]
format = "idx"
train = "{DATA}/train-images-idx3-ubyte.gz"
validation = "{DATA}/t10k-images-idx3-ubyte.gz"
batch_size = 512
"""


@dataclass(frozen=True)
class Contender:
    fixed: Settings
    # Keys that need no recompile, and the values to try.
    grid: dict[str, list[float]]


SGD = {"optimizer.name": "sgd", "optimizer.momentum": 0.9}
SHAMPOO = {
    "optimizer.name": "shampoo",
    "optimizer.betas": [0.9, 0.99],
    "optimizer.eps": 1e-8,
    "optimizer.precondition_frequency": 20,
    "optimizer.max_preconditioner_dim": 392,
}
CONTENDERS = {
    "SGD": Contender(SGD, {"optimizer.lr": [0.03, 0.06, 0.12, 0.24]}),
    "Adam": Contender({"optimizer.name": "adam"}, {"optimizer.lr": [1e-3, 2e-3, 4e-3, 8e-3]}),
    "Shampoo": Contender(
        SHAMPOO | {"optimizer.grafting_type": "adam"}, {"optimizer.lr": [1e-3, 2e-3, 4e-3, 8e-3]}
    ),
    "SOAP": Contender(
        SHAMPOO | {"optimizer.preconditioner_computation_type": "eigh_eigenvalue_correction"},
        {"optimizer.lr": [2e-3, 4e-3, 8e-3, 16e-3]},
    ),
    "K-FAC": Contender(
        SGD
        | {
            "preconditioner.name": "kfac",
            "preconditioner.factor_scaling": "fisher",
            "preconditioner.factor_update_freq": 2,
            "preconditioner.inv_update_freq": 20,
        },
        {"optimizer.lr": [0.003, 0.01, 0.03], "preconditioner.damping": [0.01, 0.1]},
    ),
}


@dataclass(frozen=True, order=True)
class Result:
    """Until the first evaluation that reaches the accuracy; infinite if none does."""

    steps: float = math.inf
    seconds: float = math.inf


def run(program: str, *arguments: object, settings: Settings) -> None:
    flags = [word for key, value in settings.items() for word in ("--set", f"{key}={value!r}")]
    command = [str(BIN / program), *map(str, arguments), *flags]
    subprocess.run(command, check=True, capture_output=True)


def race(plan: Path, settings: Settings, limit: float = MOST_STEPS) -> Result:
    """Trains in legs, so that little is done past the goal or past `limit`."""
    with tempfile.TemporaryDirectory() as out:
        for stop in range(LEG, math.ceil(min(limit, MOST_STEPS)) + LEG, LEG):
            try:
                flags = ["--out", out, "--resume", "--stop-after", stop]
                run("dtc-run", plan, *flags, settings=settings)
            except subprocess.CalledProcessError as error:
                if b"finite" not in error.stderr and b"NaN" not in error.stderr:
                    raise
                break
            seconds = 0.0
            for line in map(json.loads, (Path(out) / "metrics.jsonl").read_text().splitlines()):
                if line["split"] == "train":
                    seconds += line["step_ms"] / 1000
                elif line["split"] == "validation" and line["accuracy"] >= ACCURACY:
                    return Result(line["step"], seconds)
    return Result()


def tune(plan: Path, grid: dict[str, list[float]]) -> Settings:
    best = Result()
    winner: Settings = {}
    for values in itertools.product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        result = race(plan, settings | {"seed": TUNING_SEED}, limit=best.steps)
        outcome = (
            f"{result.steps} steps" if math.isfinite(result.steps) else "too slow, or diverged"
        )
        print(f"  {settings}: {outcome}", flush=True)
        if not winner or result.steps < best.steps:
            best, winner = result, settings
    return winner


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuned", type=Path, help="a JSON file that keeps the tuning's winners")
    parser.add_argument("--tune-only", action="store_true")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()
    tuned = (
        json.loads(options.tuned.read_text()) if options.tuned and options.tuned.exists() else {}
    )

    with tempfile.TemporaryDirectory() as folder:
        recipe, plan = Path(folder) / "recipe.toml", Path(folder) / "plan"
        recipe.write_text(RECIPE)
        recipe.with_name("model.dt").write_text(MODEL)
        for name in options.only:
            run("dtc", "compile", recipe, "-o", plan, settings=CONTENDERS[name].fixed)
            if name not in tuned:
                print(f"Tuning {name}")
                tuned[name] = tune(plan, CONTENDERS[name].grid)
            if options.tuned:
                options.tuned.write_text(json.dumps(tuned))
            if options.tune_only:
                continue
            results = sorted(race(plan, tuned[name] | {"seed": seed}) for seed in SEEDS)
            seconds = statistics.median(result.seconds for result in results)
            steps = ", ".join(str(result.steps) for result in results)
            print(f"{name:8} steps {steps}   median {seconds:.2f} s   {tuned[name]}", flush=True)


if __name__ == "__main__":
    main()
