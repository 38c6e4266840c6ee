"""Mixed precision is about as close to the exact gradient as PyTorch's autocast is."""

import copy
import os

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES
from halves import EPSILON, HALVES, mixed
from reference import RATE, as_array, converted, prepare, scalars
from test_architectures import randomize
from torch import nn

DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}
SCALE = 64
CASES = [("qwen3", "bf16"), ("roberta", "f16"), ("densenet", "bf16")]
if os.environ.get("DTC_TEST_ALL_ARCHITECTURES"):
    CASES = [(name, half) for name in ARCHITECTURES for half in HALVES]


def gradients(model, batch, dtype=torch.float32, half=None):
    model = copy.deepcopy(model).to(dtype)
    with torch.autocast("cpu", DTYPES.get(half), enabled=half is not None):
        loss = scalars(model, converted(batch, dtype))["loss"]
    (loss * SCALE).backward()
    return {k: as_array(p.grad) / SCALE for k, p in model.named_parameters() if p.grad is not None}


def distance(found, exact):
    def norm(arrays):
        return np.sqrt(sum(np.square(array).sum() for array in arrays))

    return norm(found[name] - exact[name] for name in exact) / norm(exact.values())


def trained_gradients(project, model, half):
    weights = project.train(mixed(half, SCALE)).weights()
    return {name: (as_array(p) - weights[name]) / RATE for name, p in model.named_parameters()}


@pytest.mark.parametrize(("name", "half"), CASES)
def test_gradients_are_as_good_as_autocasts(project, name, half):
    torch.manual_seed(0)
    model, batch = ARCHITECTURES[name]()
    randomize(model.train())
    prepare(project, model, batch)
    exact = gradients(model, batch, torch.float64)
    ours = distance(trained_gradients(project, model, half), exact)
    theirs = distance(gradients(model, batch, half=half), exact)
    print(f"{name} in {half}: dtc is off by {ours:.2e}, and autocast by {theirs:.2e}")
    assert ours < 2 * theirs


class Exact(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            return self.layer(x).square().mean()


def test_a_region_that_turns_autocast_off_stays_f32(project):
    model, batch = Exact(), {"x": torch.randn(4, 8)}
    prepare(project, model, batch)
    assert distance(trained_gradients(project, model, "bf16"), gradients(model, batch)) < 1e-4


def test_an_archive_in_16_bits_gets_f32_masters(project):
    class Narrow(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 8, dtype=torch.bfloat16)

        def forward(self, x):
            return self.layer(x.bfloat16()).float().square().mean()

    model, batch = Narrow(), {"x": torch.randn(4, 8)}
    prepare(project, model, batch)
    # Most of this step's changes are too small for a weight in bf16.
    found = trained_gradients(project, model, "bf16")
    assert distance(found, gradients(model, batch, torch.bfloat16)) < 2 * EPSILON["bf16"]
