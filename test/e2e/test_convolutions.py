"""Convolutions, on sizes that reach each path of the CPU's kernels and each rewrite for cuDNN."""

import itertools

import numpy as np
import pytest
from harness import Run
from simulator import CUDA, needs_simulator, simulated

# The image is a parameter too, so one step of SGD gives both gradients.
MODEL = """
    import nn.functional as F

    module Model(image, weight, stride, padding, dilation, groups):
        x, w = Parameter(randn(image)), Parameter(randn(weight))

        def forward(g):
            convolve = [F.conv1d, F.conv2d, F.conv3d][len(image) - 3]
            return (convolve(x, w, None, stride, padding, dilation, groups) * g).sum()
"""
RECIPE = """
    model.source = "model.dt"
    data = { train = "train.safetensors", shuffle = false }
    train.steps = 1
    optimizer = { name = "sgd", lr = 1.0 }
"""
DEFAULTS = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
CASES = {
    "stem": {"image": [3, 3, 29, 30], "weight": [20, 3, 7, 7], "stride": 2, "padding": 3},
    "winograd": {"image": [5, 32, 15, 13], "weight": [80, 32, 3, 3], "padding": 1},
    "winograd-odd": {"image": [2, 70, 20, 23], "weight": [66, 35, 3, 3], "groups": 2},
    "winograd-parts": {"image": [9, 32, 32, 32], "weight": [32, 32, 3, 3], "padding": 1},
    "deep-and-wide": {"image": [2, 100, 5, 4], "weight": [530, 100, 3, 3], "padding": 1},
    "parts": {"image": [3, 5, 40, 40], "weight": [7, 5, 2, 3], "padding": 4},
    "pointwise": {"image": [2, 6, 7, 8], "weight": [9, 6, 1, 1], "stride": 2},
    "depthwise": {"image": [2, 19, 9, 8], "weight": [19, 1, 3, 3], "groups": 19, "stride": 2},
    "groups": {"image": [2, 12, 6, 7], "weight": [9, 4, 3, 3], "groups": 3, "padding": 1},
    "line": {"image": [2, 4, 50], "weight": [5, 4, 4], "stride": 4, "dilation": 6, "padding": 5},
    "volume": {"image": [2, 3, 6, 7, 8], "weight": [4, 3, 2, 3, 2], "stride": 2, "dilation": 3},
}
GPU_CASES = {
    "patches": {"image": [2, 8, 9, 14], "weight": [5, 8, 4, 4], "stride": 4},
    "dilated": {"image": [2, 10, 7, 8], "weight": [10, 1, 3, 2], "groups": 10, "dilation": 2},
    "multiplier": {"image": [2, 5, 4, 5, 6], "weight": [10, 1, 2, 3, 2], "groups": 5, "padding": 1},
    "wide-groups": {"image": [2, 70, 9], "weight": [12, 35, 3], "groups": 2},
} | {name: CASES[name] for name in ["stem", "pointwise", "depthwise", "groups", "line", "volume"]}


def expected(x, w, g, stride, padding, dilation, groups):
    """The loss and both gradients, a tap at a time."""
    spatial = [(padding, padding)] * (x.ndim - 2)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *spatial])
    padded = padded.reshape(len(x), groups, -1, *padded.shape[2:])
    filters = w.astype(float).reshape(groups, -1, *w.shape[1:])
    flat = g.astype(float).reshape(len(x), groups, filters.shape[1], -1)
    of_x, of_w = np.zeros_like(padded), np.zeros_like(filters)
    for tap in itertools.product(*map(range, w.shape[2:])):
        ends = zip(tap, g.shape[2:], strict=True)
        met = (
            ...,
            *[slice(k * dilation, k * dilation + (n - 1) * stride + 1, stride) for k, n in ends],
        )
        pixels = padded[met].reshape(*padded.shape[:3], -1)
        of_w[(..., *tap)] = (flat @ pixels.swapaxes(2, 3)).sum(0)
        of_x[met] += (filters[(..., *tap)].swapaxes(1, 2) @ flat).reshape(padded[met].shape)
    inside = (..., *[slice(padding, padding + n) for n in x.shape[2:]])
    return (of_w * filters).sum(), of_x[inside].reshape(x.shape), of_w.reshape(w.shape)


def check(project, case, settings=None, tolerance=3e-6):
    args = DEFAULTS | (CASES | GPU_CASES)[case]
    image, weight = args["image"], args["weight"]
    reach = [(k - 1) * args["dilation"] + 1 - 2 * args["padding"] for k in weight[2:]]
    positions = [(n - r) // args["stride"] + 1 for n, r in zip(image[2:], reach, strict=True)]
    g = np.random.default_rng(0).normal(size=[image[0], weight[0], *positions]).astype(np.float32)
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(g=g)
    keys = {f"model.args.{name}": value for name, value in args.items()}
    plan = project.compile(keys | {"data.batch_size": image[0]} | (settings or {}))

    def run(*flags):
        out = project.fresh("run")
        project.run("dtc-run", plan, "--out", out, *flags)
        return Run(project, out)

    start, trained = run("--set", "optimizer.lr=0").weights(), run("--threads", 1)
    loss, of_x, of_w = expected(start["x"], start["w"], g, *[args[key] for key in DEFAULTS])
    assert trained.losses()[0] == pytest.approx(loss, abs=3 * tolerance * np.linalg.norm(of_w))
    end = trained.weights()
    for name, gradient in [("x", of_x), ("w", of_w)]:
        bound = tolerance * np.abs(gradient).max()
        np.testing.assert_allclose(start[name] - end[name], gradient, rtol=0, atol=bound)
    return end, run


@pytest.mark.parametrize("case", CASES)
def test_a_convolution_and_its_gradients(project, case):
    check(project, case)


@pytest.mark.parametrize("case", ["stem", "winograd"])
@pytest.mark.parametrize("target", ["cpu:x86-64", "cpu:x86-64-v3"])
def test_narrower_vectors(project, case, target):
    check(project, case, {"target": target})


@pytest.mark.parametrize("case", ["stem", "winograd", "depthwise", "pointwise"])
def test_sixteen_bits(project, case):
    check(project, case, {"train.precision": "bf16"}, tolerance=1e-2)


@pytest.mark.parametrize("case", ["winograd-parts", "parts"])
def test_threads_change_no_bit_of_the_image(project, case):
    end, run = check(project, case)
    np.testing.assert_array_equal(run("--threads", 5).weights()["x"], end["x"])


@needs_simulator
@pytest.mark.parametrize(
    ("case", "precision", "tolerance"),
    [(case, "bf16", 1e-2) for case in GPU_CASES] + [("stem", "tf32", 2e-3), ("line", "f32", 3e-6)],
)
def test_through_cudnn(project, case, precision, tolerance):
    with simulated():
        check(project, case, CUDA | {"train.precision": precision}, tolerance)
