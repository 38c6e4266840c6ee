"""Batch norm on batches so large that its sums are taken in parts."""

import numpy as np
import pytest
from harness import layout
from simulator import CUDA, needs_simulator, simulated

# The stretch makes the input learned, so one step of SGD gives its gradient too.
MODEL = """
    from nn import BatchNorm1d

    module Model(channels):
        norm = BatchNorm1d(channels, momentum=1.0)
        stretch = Parameter(zeros(channels))

        def forward(x, direction, g):
            return (norm(x + stretch * direction) * g).sum()
"""
RECIPE = """
    model = { source = "model.dt", args.channels = 16 }
    data = { train = "train.safetensors", shuffle = false, batch_size = 6144 }
    train.steps = 1
    optimizer = { name = "sgd", lr = 1.0 }
"""


@pytest.mark.parametrize(
    "settings", [{}, layout(2), pytest.param(CUDA, marks=needs_simulator)], ids=str
)
def test_a_large_mean_and_outliers_cost_no_accuracy(project, settings):
    x, direction, g = np.random.default_rng(0).normal(size=[3, 6144, 16]).astype(np.float32)
    # In f32, the mean of x² less the square of the mean has no correct digit for these.
    x[:, :8] += 4096
    # Wherever the pivots lie, one of these channels has an outlier for some of them.
    for channel in range(8, 16):
        x[channel::11, channel] = 1000
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(x=x, direction=direction, g=g)
    with simulated():
        weights = project.train(settings).weights()

    x, g = x.astype(float), g.astype(float)
    scale = 1 / np.sqrt(x.var(0) + 1e-5)
    y = (x - x.mean(0)) * scale
    of_x = scale * (g - g.mean(0) - y * (g * y).mean(0))
    np.testing.assert_allclose(weights["norm.running_var"], x.var(0, ddof=1), rtol=1e-5)
    # The mean itself is good to about 2⁻¹¹, which shifts every y, in sums of about 100.
    np.testing.assert_allclose(1 - weights["norm.weight"], (g * y).sum(0), atol=0.2)
    np.testing.assert_allclose(-weights["norm.bias"], g.sum(0), atol=1e-3)
    np.testing.assert_allclose(
        -weights["stretch"] / scale, (of_x * direction).sum(0) / scale, atol=0.02
    )
