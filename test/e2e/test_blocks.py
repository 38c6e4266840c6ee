"""Repeated blocks are compiled once, as functions, whatever their names are."""

import re

import numpy as np
import pytest
from harness import layout, set_flags
from simulator import needs_simulator

DEPTH = 10

BLOCK = """
module {name}(width, rate):
    norm, qkv, out = LayerNorm(width), Linear(width, 3 * width), Linear(width, width)
    up, down = Linear(width, 2 * width), Linear(2 * width, width)

    def forward(x, positions):
        q, k, v = qkv(norm(x) + positions).unflatten(-1, [6, -1]).transpose(1, 2).chunk(3, 1)
        mixed = scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + out(mixed.transpose(1, 2).flatten(2))
        return x + dropout(down(gelu(up(x))), rate)
"""

MODEL = """
from nn import Embedding, LayerNorm, Linear, cross_entropy, dropout, gelu
from nn import scaled_dot_product_attention
{classes}
module Model(width=16):
    embed, places = Embedding(11, width), Embedding(6, width)
{members}
    head = Linear(width, 11)

    def forward(tokens, labels):
        x, positions = embed(tokens), places(arange(6))
{calls}
        return cross_entropy(head(x).transpose(1, 2), labels)
"""

RECIPE = """
model.source = "{model}.dt"
data = {{ train = "train.safetensors", validation = "train.safetensors", batch_size = 8 }}
train = {{ steps = 3, clip_grad_norm = 0.5 }}
optimizer = {{ name = "sgd", lr = 0.05, momentum = 0.9, weight_decay = 0.01 }}
"""


def write_model(project, model, names, classes):
    """Each block has a dropout rate of its own, so a constant differs from call to call."""
    members = [
        f"{n} = {c}(width, {0.05 + i / 100})"
        for i, (n, c) in enumerate(zip(names, classes, strict=True))
    ]
    text = MODEL.format(
        classes="".join(BLOCK.format(name=name) for name in dict.fromkeys(classes)),
        members="\n".join(f"    {member}" for member in members),
        calls="\n".join(f"        x = {name}(x, positions)" for name in names),
    )
    project.write(f"{model}.dt", text)
    project.write(f"{model}.toml", RECIPE.format(model=model))


NAMES = {
    "equal": [f"b_{i}" for i in range(DEPTH)],
    "joined": [f"b{i}" for i in range(DEPTH)],
    "words": ["xi", "mu", "tau", "eta", "rho", "chi", "nu", "phi", "psi", "beta"],
}


@pytest.fixture(scope="module")
def models(shared_project):
    for model, names in NAMES.items():
        write_model(shared_project, model, names, ["Block"] * DEPTH)
    # Blocks of different classes are never outlined, so this is the same model, compiled flat.
    write_model(shared_project, "flat", NAMES["equal"], [f"Block{i}" for i in range(DEPTH)])
    random = np.random.default_rng(0)
    shared_project.arrays(
        tokens=random.integers(11, size=(20, 6)), labels=random.integers(11, size=(20, 6))
    )
    return shared_project


def emit(project, model, stage, settings=None):
    return project.run(
        "dtc", "compile", f"{model}.toml", "--emit", stage, *set_flags(settings)
    ).stdout


@pytest.mark.parametrize("stage", ["autodiff", "recompute", "sharding"])
def test_blocks_stay_functions(models, stage):
    settings = {**layout(2, zero=3, recompute="all"), "parallel.tensor": 2}
    ir = emit(models, "equal", stage, settings)
    assert ir.count("graph.func ") == 3  # In init, train and evaluate.
    assert len(re.findall(r"graph.call .* states ", ir)) == 3 * (DEPTH - 1)  # The last stays flat.
    assert "graph.func" not in emit(models, "flat", stage, settings)


@pytest.fixture(scope="module")
def flat_run(models):
    return models.train(recipe="flat.toml")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        layout(2, zero=3, recompute="all"),
        {**layout(1, recompute=["b_[2-4]", "*7.up"]), "parallel.tensor": 2},
        {**layout(2, zero=2), "train.accumulate": 2, "memory.offload": ["optimizer"]},
    ],
    ids=str,
)
def test_functions_train_as_flat_code_does(models, flat_run, settings):
    run = models.train(settings, recipe="equal.toml")
    np.testing.assert_allclose(run.losses(), flat_run.losses(), rtol=1e-5)
    assert run.lines("validation")[-1]["loss"] == pytest.approx(
        flat_run.lines("validation")[-1]["loss"], 1e-5
    )
    weights, expected = run.weights(), flat_run.weights()
    assert weights.keys() == expected.keys()
    for name, weight in weights.items():
        np.testing.assert_allclose(weight, expected[name], atol=1e-5, err_msg=name)


def commands(project, model, settings):
    """The plan's kernels, commands and offsets, without names and the keys of random draws."""
    ir = emit(project, model, "buffers", settings)
    ir = re.sub(r" ?loc\(.*\)$|^#.*\n", "", ir, flags=re.MULTILINE)
    ir = re.sub(r"(plan.literal .*=).*", r"\1", ir)
    for index, name in enumerate(NAMES[model]):
        ir = re.sub(rf"\b{name}\b(?=[./\"])", f"block{index}", ir)
    return [line for line in ir.splitlines() if not line.startswith(("module ", "} "))]


@pytest.mark.parametrize(
    "settings",
    [
        layout(1, recompute="all"),
        layout(4, zero=3, recompute="auto"),
        pytest.param(
            {**layout(2, zero=3, recompute="all"), "target": "cuda"}, marks=needs_simulator
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("model", ["joined", "words"])
def test_renaming_modules_changes_only_names_and_random_draws(models, model, settings):
    assert commands(models, model, settings) == commands(models, "equal", settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"train.precision": "f16", **layout(2, zero=1)},
        {"train.precision": "bf16", "memory.recompute": "auto"},
    ],
    ids=str,
)
def test_functions_round_as_flat_code_does(models, settings):
    flat, called = (models.train(settings, recipe=f"{model}.toml") for model in ("flat", "equal"))
    np.testing.assert_allclose(called.losses(), flat.losses(), rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda:sm_90", marks=needs_simulator)])
def test_functions_cost_a_step_nothing(models, target):
    settings = {"target": target, "train.precision": "bf16", "data.batch_size": 512}
    flat, called = (
        models.inspect(models.compile(settings, recipe=f"{model}.toml"))
        for model in ("flat", "equal")
    )
    for key in ("planned_bytes", "flops_per_step", "bytes_outside_libraries"):
        assert np.max(called[key]) <= 1.01 * np.max(flat[key]), key


ODD = """
from nn import Embedding, Linear, cross_entropy
{classes}
module Model(width=8):
    stem = Linear(4, width)
    blocks = [{blocks}]

    def forward(x, labels):
        x, extra = stem(x), 0
        for i, block in enumerate(blocks):
            x, own = block(x, labels, float(i == 0))
            if i < {counted}:
                extra = extra + own
        return square(x).mean() + extra
"""

ODD_BLOCK = """
module {name}(width):
    up, down, gate = Linear(width, 13), Linear(13, width), Parameter(ones([]))
    {members}

    def forward(x, labels, first):
        x = x + gate * down(tanh(up(x)))
        return x, {own}
"""


def write_odd_models(project, own="square(x).mean()", members="", counted=20):
    """As "equal.toml" and as "flat.toml". Each block has a loss of its own, and a scalar weight."""
    random = np.random.default_rng(0)
    project.arrays(x=random.normal(size=(16, 4)), labels=random.integers(9, size=16))
    for model, names in ("equal", ["Block"] * 20), ("flat", [f"Block{i}" for i in range(20)]):
        classes = (ODD_BLOCK.format(name=n, own=own, members=members) for n in dict.fromkeys(names))
        blocks = ", ".join(f"{name}(width)" for name in names)
        project.write(
            f"{model}.dt", ODD.format(classes="".join(classes), blocks=blocks, counted=counted)
        )
        project.write(f"{model}.toml", RECIPE.format(model=model))


def assert_equal_losses(project, settings=None):
    called, flat = (project.train(settings, recipe=f"{m}.toml").losses() for m in ("equal", "flat"))
    assert np.isfinite(flat).all()
    np.testing.assert_allclose(called, flat, rtol=1e-5)


def test_a_result_that_misses_the_loss_gets_no_gradient(project):
    """Only block 0's root counts. The others are roots of 0, where the slope is infinite."""
    write_odd_models(project, "sqrt(square(x).mean() * first)", counted=1)
    assert "graph.func" in emit(project, "equal", "autodiff")
    assert_equal_losses(project)


def test_only_scalars_are_trained(project):
    write_odd_models(project)
    assert_equal_losses(project, {"model.trainable": ["*.gate"]})


@pytest.mark.parametrize(
    ("members", "own", "settings"),
    [
        (
            "head = Linear(width, 30000)",
            "cross_entropy(head(x), labels)",
            {"data.batch_size": 2048},
        ),
        ("table = Embedding(5000, width)", "(table(labels) * x).mean()", layout(2, zero=2)),
        pytest.param(
            "",
            "x.mean()",
            {"target": "cuda:sm_90", "train.precision": "bf16"},
            marks=needs_simulator,
        ),
    ],
    ids=["logits", "embeddings", "unaligned-products"],
)
def test_an_odd_block_plans_as_flat_code_does(project, members, own, settings):
    write_odd_models(project, own, members)
    settings = {
        "data.batch_size": 8,
        "data.shapes.x": "f32[4]",
        "data.shapes.labels": "i64[]",
        **settings,
    }
    called, flat = (
        project.inspect(project.compile(settings, recipe=f"{m}.toml")) for m in ("equal", "flat")
    )
    assert called["planned_bytes"][0] <= 1.03 * flat["planned_bytes"][0]
    sent, expected = (sum(plan["collective_bytes"].values()) for plan in (called, flat))
    assert sent <= 1.01 * expected
