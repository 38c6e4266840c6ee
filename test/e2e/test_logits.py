"""Logits in chunks of rows, of which those with ignored labels are skipped, against whole ones."""

import json

import numpy as np
import pytest
from harness import layout, set_flags
from simulator import CUDA, needs_simulator, simulated

BATCH, LENGTH, CLASSES = 6, 7, 50
MODEL = """
    from nn import Dropout, Embedding, LayerNorm, Linear, cross_entropy, gelu

    module Model(loss="mean", classes=50, tied=True):
        embedding = Embedding(classes, 8)
        dense = Linear(8, 8)
        dropout = Dropout(0.25)
        norm = LayerNorm(8)
        decoder = Linear(8, classes)
        if tied:
            decoder.weight = embedding.weight

        def forward(tokens, labels):
            x = embedding(tokens)
            x = x + graph.cumsum(x, 1) / 4
            if loss == "time-first":
                x, labels = x.transpose(0, 1), labels.transpose(0, 1)
            features = norm(dropout(gelu(dense(x))))
            logits = decoder(features.flatten(0, 1) if loss == "flat" else features)
            if loss == "flat":
                logits = logits.reshape(*labels.shape, classes)
            if loss == "shifted":
                logits, labels = logits[:, :-1], labels[:, 1:]
            if loss == "capped":
                logits = 3 * tanh(logits[..., :-2] / 3)
            logits = logits.transpose(1, 2)
            counted = labels != -100
            if loss == "smoothed":
                weight = 1 + arange(classes) / classes
                return cross_entropy(logits, labels, weight, label_smoothing=0.1)
            if loss == "soft":
                target = softmax(sin(tokens[:, None] * arange(classes)[:, None] / 1), 1)
                return cross_entropy(logits, target)
            losses = cross_entropy(logits, labels, reduction="none")
            if loss == "by-example":
                return (losses.sum(1) / (1 + counted.sum(1))).mean()
            if loss == "prompt":
                return (cross_entropy(logits, tokens, reduction="none") * counted).sum() / 9
            if loss == "focal":
                return (square(1 - exp(-losses)) * losses).sum() / 9
            mean = cross_entropy(logits, labels)
            if loss == "pooled":
                return mean + square(features[:, 0]).mean()
            if loss == "squared":
                return square(mean) / 9
            hits = logits.argmax(1) == labels
            if loss == "all-hits":
                return {"loss": mean, "accuracy": float(hits).mean()}
            return {"loss": mean, "accuracy": float(hits & counted).sum() / (1 + counted.sum())}
"""
RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    validation = "validation.safetensors"
    batch_size = 6
    shuffle = false
    [train]
    steps = 4
    [optimizer]
    name = "sgd"
    lr = 0.1
    momentum = 0.5
"""
# Neither divides the rows.
CHUNKED, WHOLE = {"memory.chunk_rows": 4}, {"memory.chunk_rows": 0}


@pytest.fixture
def heads(project):
    """The batches have some valid labels, all, only those of one example, and none."""
    random = np.random.default_rng(0)
    tokens, labels = random.integers(CLASSES - 2, size=(2, 4 * BATCH, LENGTH))
    labels[:BATCH][random.random((BATCH, LENGTH)) < 0.6] = -100
    labels[2 * BATCH + 1 :] = -100
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(tokens=tokens, labels=labels)
    project.arrays("validation.safetensors", tokens=tokens[:9], labels=labels[:9])
    return project


def outcome(run):
    lines = run.lines() + run.lines("validation")
    figures = {
        key: [line[key] for line in lines] for key in ("loss", "accuracy") if key in lines[0]
    }
    return figures | run.weights()


def assert_close(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(
            found[name], value, rtol=tolerance, atol=tolerance, equal_nan=False, err_msg=name
        )


def loop_of(project, settings):
    """What became of the training step's head: "whole", "chunked" or "skipping"."""
    flags = ("--emit", "control", *set_flags(CHUNKED | settings))
    code = project.run("dtc", "compile", "recipe.toml", *flags).stdout
    train = code.split('graph.program "train"')[1].split("graph.program")[0]
    return (
        "skipping" if "limited resident" in train else "chunked" if "resident" in train else "whole"
    )


@pytest.mark.parametrize(
    ("loss", "loop"),
    [
        ("mean", "skipping"),
        ("flat", "skipping"),
        ("time-first", "skipping"),
        ("shifted", "skipping"),
        ("capped", "skipping"),
        ("smoothed", "skipping"),
        ("by-example", "skipping"),
        ("prompt", "skipping"),
        ("focal", "skipping"),
        ("pooled", "skipping"),
        ("soft", "chunked"),
        ("all-hits", "chunked"),
        ("squared", "whole"),
    ],
)
def test_each_kind_of_loss(heads, loss, loop):
    settings = {"model.args.loss": loss, "model.args.tied": loss != "flat"}
    assert loop_of(heads, settings) == loop
    if loop != "whole":
        expected = outcome(heads.train(settings | WHOLE))
        assert_close(outcome(heads.train(settings | CHUNKED)), expected)


def test_layouts(heads):
    expected = outcome(heads.train(WHOLE))
    for settings in (
        layout(4, zero=3),
        {"parallel.data": 2, "parallel.tensor": 2, "parallel.zero": 1},
        layout(2, zero=2) | {"train.accumulate": 2},
        {"train.accumulate": 4, "memory.offload": ["parameters", "optimizer"]},
        {"memory.offload": ["parameters", "activations"], "memory.recompute": "all"},
    ):
        assert loop_of(heads, settings) == "skipping", settings
        assert_close(outcome(heads.train(settings | CHUNKED)), expected)


@pytest.mark.parametrize("precision", ["bf16", "f16"])
def test_16_bits(heads, precision):
    settings = {"train.precision": precision}
    if precision == "f16":
        settings["train.loss_scale.init_scale"] = 256
    assert loop_of(heads, settings) == "skipping"
    expected = outcome(heads.train(settings | WHOLE))
    assert_close(outcome(heads.train(settings | CHUNKED)), expected, 2e-3)


def test_only_chunks_with_a_valid_label_run_and_reruns_agree(heads):
    labels = np.full((BATCH, LENGTH), -100)
    labels[::2, 1:4] = 3
    heads.arrays(tokens=np.zeros_like(labels), labels=labels)
    first, second = heads.train(CHUNKED, "--profile"), heads.train(CHUNKED)
    kernels = json.loads((first.path / "profile.json").read_text())["kernels"]
    # Nine valid labels fill three of the eleven chunks.
    assert {kernel["calls"] for kernel in kernels if "x50x" in kernel["shape"]} == {3}
    assert_close(outcome(first), outcome(second), 0)


def test_a_bad_label_is_reported(heads):
    labels = np.full((BATCH, LENGTH), -100)
    labels[4, 2] = CLASSES
    heads.arrays(tokens=np.zeros_like(labels), labels=labels)
    message = heads.error("dtc", "train", "recipe.toml", "--out", "run", *set_flags(CHUNKED))
    assert "label 50" in message


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_simulator)])
def test_planned_memory_holds_no_whole_logits(heads, target):
    rows, classes = 4096 * LENGTH, 20_000
    heads.write("recipe.toml", RECIPE.replace('validation = "validation.safetensors"', ""))
    settings = {"model.args.classes": classes, "data.batch_size": 4096, "target": target}
    tokens = np.zeros((4096, LENGTH), int)
    heads.arrays(tokens=tokens, labels=tokens)
    chunked, whole = (heads.inspect(heads.compile(settings | s)) for s in ({}, WHOLE))
    assert whole["planned_bytes"][0] > 4 * rows * classes > 5 * chunked["planned_bytes"][0]
    assert chunked["flops_per_step"] < 1.01 * whole["flops_per_step"]


@needs_simulator
def test_on_a_gpu(heads):
    expected = outcome(heads.train(WHOLE))
    with simulated():
        assert_close(outcome(heads.train(CUDA | CHUNKED | {"train.accumulate": 2})), expected)
