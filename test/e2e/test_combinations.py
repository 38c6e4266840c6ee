"""Seeded random mixes of model, optimizer, precision and layout, against the same job on one rank.

DTC_TEST_SEEDS sets how many, for a longer search.
"""

import json
import os
import random
from contextlib import nullcontext

import numpy as np
import pytest
from harness import ROOT
from simulator import CUDA, SIMULATOR, simulated

CASES = sorted((ROOT / "test/conformance/cases").glob("model-*"))
STEPS = 4
SHAMPOO = {
    "optimizer.name": "shampoo",
    "optimizer.eps": 1e-2,
    "optimizer.max_preconditioner_dim": 48,
    "optimizer.precondition_frequency": 2,
    "optimizer.grafting_type": "sgd",
}
KFAC = {
    "preconditioner.name": "kfac",
    "preconditioner.damping": 0.1,
    "preconditioner.factor_update_freq": 1,
    "preconditioner.inv_update_freq": 2,
    "preconditioner.include_lstm": True,
}
# None of them normalises a gradient that is only rounding noise, as Adam does.
OPTIMIZERS = [{}, {"train.clip_grad_norm": 0.5}, {"optimizer.name": "larc"}, SHAMPOO, KFAC]
PRECISIONS = [{}, {}, {"train.precision": "bf16"}, {"train.precision": "f16"}]


def draw_layout(draw, accumulates):
    data, tensor = draw.choice([(1, 1), (2, 1), (3, 1), (4, 1), (1, 2), (1, 3), (2, 2)])
    kinds = ["optimizer", "parameters", "activations"]
    return {
        "parallel.data": data,
        "parallel.tensor": tensor,
        "parallel.zero": draw.randrange(4),
        "parallel.shard_ranks": draw.choice([n for n in (1, 2, 3, 4) if data % n == 0]),
        "train.accumulate": draw.choice([1, 2, 5]) if accumulates else 1,
        "memory.recompute": draw.choice(["none", "all", "auto"]),
        "memory.offload": [kind for kind in kinds if draw.random() < 0.3],
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("DTC_TEST_SEEDS", "8"))))
def test_a_layout_changes_nothing(project, seed):
    draw = random.Random(seed)
    case = draw.choice(CASES)
    precision = draw.choice(PRECISIONS)
    job = {"train.steps": STEPS, "data.validation": str(case / "data.safetensors")}
    job |= draw.choice(OPTIMIZERS) | precision
    if precision.get("train.precision") == "f16":
        job["train.loss_scale.init_scale"] = 64.0
    skipped = json.loads((case / "case.json").read_text())["skip"]
    layout = draw_layout(draw, accumulates="accumulate" not in skipped)
    on_gpu = draw.random() < 0.3 and (SIMULATOR / "libcuda.so.1").exists()
    print(case.name, job, layout, "on a GPU" * on_gpu)

    recipe = case / "recipe.toml"
    alone = project.train(job, recipe=recipe)
    with simulated() if on_gpu else nullcontext():
        layout |= CUDA if on_gpu else {}
        first = project.train(job | layout, "--stop-after", STEPS - 1, recipe=recipe)
        project.run("dtc-run", first.path / "plan.dtc", "--out", first.path, "--resume")

    tolerance = 3e-2 if precision else 1e-4
    for split in ("train", "validation"):
        found, expected = (run.lines(split)[-1]["loss"] for run in (first, alone))
        assert found == pytest.approx(expected, rel=tolerance)
    found, expected = (
        np.concatenate([w.ravel() for _, w in sorted(run.weights().items())])
        for run in (first, alone)
    )
    assert np.linalg.norm(found - expected) <= tolerance / 10 * np.linalg.norm(expected)
