"""A step in micro-batches equals one on the whole batch, unless the model couples examples."""

import re

import numpy as np
import pytest
from harness import MODELS, Run, layout, read_safetensors, set_flags
from simulator import CUDA, needs_simulator, simulated

RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    batch_size = 4
    shuffle = false
    [train]
    steps = 1
    accumulate = 2
    [optimizer]
    name = "sgd"
    lr = 1.0
"""

MASKED_MEAN = """
    module Model():
        w = Parameter(zeros(()))

        def forward(y):
            return ratio(where(y >= 0, square(w - y) / 2, 0).sum(), (y >= 0).sum())
"""

BATCH_NORM = """
    from nn import BatchNorm1d, dropout

    module Model():
        norm = BatchNorm1d(1)
        w = Parameter(zeros(()))

        def forward(x, y):
            errors = where(y >= 0, square(w - y) / 2, 0) + 0 * norm(x)[:, 0]
            return {
                "loss": LOSS,
                "largest": x.max(),
                "labels": (y >= 0).sum(),
                "mean": x.mean(),
                "kept": dropout(x * x + 1, 0.5).sum(),
            }
"""


def prepare(project, model, **arrays):
    project.write("recipe.toml", RECIPE)
    project.write("model.dt", model)
    project.arrays(**{name: np.array(values, dtype=float) for name, values in arrays.items()})


def accumulated(count, ranks=1, zero=0):
    return {"train.accumulate": count, **layout(ranks, zero)}


@pytest.mark.parametrize(
    ("labels", "ranks", "loss", "gradient"),
    [
        ([4, -1, -1, 0, 0, 0], 1, 2, -1),
        ([4, -1, -1, 0, 0, 0], 2, 2, -1),
        ([4, 0, -1, -1, -1, -1], 1, 4, -2),
        ([-1] * 6, 1, 0, 0),
    ],
)
def test_a_mean_is_over_the_valid_labels_of_all_micro_batches(
    project, labels, ranks, loss, gradient
):
    prepare(project, MASKED_MEAN, y=labels)
    run = project.train({"data.batch_size": 6, **layout(ranks)})
    assert run.losses() == pytest.approx([loss])
    assert run.weights()["w"] == pytest.approx(-gradient)


@pytest.mark.parametrize(
    ("formula", "ranks", "loss", "gradient"),
    [
        ("ratio(errors.sum(), (y >= 0).sum())", 1, 8 / 3, -4 / 3),
        ("ratio(errors.sum(), (y >= 0).sum())", 2, 8 / 3, -4 / 3),
        ("errors.mean() + square(w - 1)", 1, 3, -3),
        ("errors.sum()", 1, 8, -4),
        ("errors.sum() / x.shape[0]", 1, 2, -1),
    ],
)
def test_batch_norm_sees_one_micro_batch_and_the_rest_the_whole_batch(
    project, formula, ranks, loss, gradient
):
    prepare(project, BATCH_NORM.replace("LOSS", formula), x=[[0], [2], [20], [26]], y=[4, -1, 0, 0])
    settings = {**layout(ranks), "memory.recompute": "all"}
    said = project.run("dtc", "train", "recipe.toml", "--out", "run", *set_flags(settings)).stderr
    assert re.search(r"BatchNorm1d 'norm'.* couples examples.* one micro-batch of 2", said)

    run = Run(project, project.path / "run")
    (line,), weights = run.lines(), run.weights()
    assert (line["loss"], weights["w"]) == pytest.approx((loss, -gradient))
    assert (line["largest"], line["labels"], line["mean"]) == (26, 3, 12)
    # The micro-batches have means 1 and 23, and variances 2 and 18.
    assert weights["norm.running_mean"] == pytest.approx([0.9 * 0.1 * 1 + 0.1 * 23])
    assert weights["norm.running_var"] == pytest.approx([0.9 * (0.9 + 0.1 * 2) + 0.1 * 18])


def test_a_model_with_batch_norm_draws_the_masks_of_the_whole_batch(project):
    prepare(project, BATCH_NORM.replace("LOSS", "errors.mean()"), x=np.c_[0:16], y=[0] * 16)
    whole, cut = (
        project.train({"data.batch_size": 16, "train.accumulate": count}).lines()[0]["kept"]
        for count in (1, 4)
    )
    assert cut == whole


ATTENTION_DROPOUT = """
    from nn import BatchNorm1d, scaled_dot_product_attention

    module Model():
        norm = BatchNorm1d(1)

        def forward(x):
            same = ones([x.shape[0], 2, 8, 4])
            kept = scaled_dot_product_attention(same, same, same, dropout_p=0.5).mean([1, 2, 3])
            return {"loss": square(norm(x)).mean(), "kept": (kept * x[:, 0]).mean()}
"""


def test_attention_drops_other_weights_in_each_micro_batch(project):
    prepare(project, ATTENTION_DROPOUT, x=np.c_[0.0:16.0])
    whole, cut = (
        project.train({"data.batch_size": 16, "train.accumulate": count}).lines()[0]["kept"]
        for count in (1, 4)
    )
    assert cut == pytest.approx(whole)


# Both the model language and NumPy evaluate these.
LOSSES = [
    "sqrt(masked(h * h))",
    "log(masked(h * h)) * h.mean()",
    "masked((h - masked(h)) ** 2)",
    "sqrt(masked((h - masked(h)) ** 2))",
    "1 - 2 * (h * m).sum() / ((h * h).sum() + m.sum())",
    "sqrt((h * h).sum()) / m.sum()",
    "((h * m).sum(0) / m.sum() * ((h * h * m).sum(0) / m.sum())).sum()",
]


@pytest.mark.parametrize("norm", ["", "BatchNorm1d(2)"], ids=["whole-batch", "micro-batches"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_that_is_a_function_of_sums(project, loss, norm):
    random = np.random.default_rng(0)
    x, m = random.normal(size=(8, 2)) + 1, np.c_[np.ones(8), np.arange(8) < 3]
    model = f"""
        from nn import BatchNorm1d, Sequential

        module Model():
            w, beside = Parameter(ones(())), Sequential({norm})

            def forward(x, m):
                h = sin(w * x) + 0 * beside(x)
                masked = lambda v: (v * m).sum() / m.sum()
                return masked(h) + {loss}
    """
    prepare(project, model, x=x, m=m)
    flags = set_flags({"data.batch_size": 8, **accumulated(2, ranks=2 if norm else 1)})
    said = project.run("dtc", "train", "recipe.toml", "--out", "run", *flags).stderr
    assert ("couples examples" in said) == bool(norm)

    def value(text, w, x, m):
        names = {"h": np.sin(w * x), "m": m, "sqrt": np.sqrt, "log": np.log}
        return eval(text, names | {"masked": lambda v: (v * m).sum() / m.sum()})

    def expected(w):
        parts = zip(*(np.split(each, 2 if norm else 1) for each in (x, m)), strict=True)
        return value("masked(h)", w, x, m) + np.mean([value(loss, w, *part) for part in parts])

    run = Run(project, project.path / "run")
    assert run.losses() == pytest.approx([expected(1)], rel=1e-5)
    gradient = (expected(1 + 1e-6) - expected(1 - 1e-6)) / 2e-6
    assert 1 - run.weights()["w"] == pytest.approx(gradient, abs=1e-5)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_contrastive_loss_is_the_mean_of_the_micro_batches(project, ranks):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 8, 3))
    prepare(
        project,
        """
        from nn import cross_entropy

        module Model():
            w = Parameter(ones(()))

            def forward(x, y):
                scores, own = w * (x @ y.T), arange(x.shape[0])
                return (cross_entropy(scores, own) + cross_entropy(scores.T, own)) / 2
        """,
        x=x,
        y=y,
    )
    settings = {"data.batch_size": 8, "data.validation": "train.safetensors", **layout(ranks)}
    run = project.train(settings)

    def loss(w):
        blocks = [w * a @ b.T for a, b in zip(np.split(x, 2), np.split(y, 2), strict=True)]
        both = [scores for block in blocks for scores in (block, block.T)]
        return np.mean([np.log(np.exp(s).sum(1)) - np.diag(s) for s in both])

    trained = 1 - (loss(1.001) - loss(0.999)) / 0.002
    assert run.losses() == pytest.approx([loss(1)], rel=1e-5)
    assert run.weights()["w"] == pytest.approx(trained, abs=1e-4)
    assert run.lines("validation")[0]["loss"] == pytest.approx(loss(trained), rel=1e-4)


def test_micro_batches_that_cannot_be_are_refused(project):
    prepare(project, BATCH_NORM.replace("LOSS", "errors.mean()"), x=[[0]] * 4, y=[0] * 4)

    def error(count):
        flags = set_flags({"train.accumulate": count})
        return project.error("dtc", "compile", "recipe.toml", "-o", "plan", *flags)

    assert re.search("train.accumulate: .*'norm'.* 3 does not divide the batch of 4", error(3))
    assert "train.accumulate: a batch of 4 cannot be cut into 5" in error(5)
    assert "train.accumulate: expected a whole number" in error(0)


@pytest.mark.parametrize("norm", ["", "BatchNorm1d(3)"])
def test_a_bad_label_is_reported_with_its_row(project, norm):
    project.write("recipe.toml", RECIPE)
    project.write(
        "model.dt",
        f"""
        from nn import BatchNorm1d, Linear, Sequential, cross_entropy

        module Model():
            layers = Sequential(Linear(2, 3), {norm})

            def forward(x, y):
                return cross_entropy(layers(x), y)
        """,
    )
    project.arrays(x=np.ones((4, 2)), y=[0, 1, 2, 7])
    assert re.search("row 3 of 'y'.* 7", project.error("dtc", "train", "recipe.toml", "--out", "r"))


@pytest.mark.parametrize(("norm", "ranks"), [("", 1), ("", 2), ("BatchNorm1d(1)", 2)])
def test_kfac_statistics_are_those_of_the_whole_batch(project, norm, ranks):
    prepare(
        project,
        f"""
        from nn import BatchNorm1d, Linear, Sequential

        module Model():
            layer, beside = Linear(1, 1, bias=False), Sequential({norm})

            def forward(x):
                return (2 * layer(x) + 0 * beside(x)).mean()
        """,
        x=[[1]] * 4,
    )
    keys = {"name": "kfac", "factor_scaling": "fisher", "factor_decay": 0.5}
    run = project.train({f"preconditioner.{k}": v for k, v in keys.items()} | layout(ranks))
    # Half of the first value, 1, and half of the batch's: 1 for inputs and 4 for outputs.
    assert factors_of(run) == pytest.approx({"inputs": 1, "outputs": 2.5})


def factors_of(run):
    return {
        name.split("/")[-2]: value.item()
        for file in run.path.glob("checkpoints/*/*.safetensors")
        for name, value in read_safetensors(file).items()
        if name.endswith("/factor")
    }


@pytest.fixture(scope="module")
def vit(shared_project):
    random = np.random.default_rng(0)
    labels = np.where(random.random(70) < 0.3, -100, random.integers(0, 10, size=70))
    shared_project.arrays(image=random.normal(size=(70, 1, 8, 8)), label=labels)
    shared_project.write(
        "recipe.toml",
        f"""
        [model]
        source = "{MODELS / "simple_vit.dt"}"
        args = {{ image_size = 8, patch = 4, width = 10, depth = 2, heads = 2, dropout = 0.1 }}
        [data]
        train = "train.safetensors"
        validation = "train.safetensors"
        batch_size = 12
        [train]
        steps = 10
        clip_grad_norm = 1.0
        [optimizer]
        name = "sgd"
        lr = 0.05
        momentum = 0.9
        """,
    )
    return shared_project


@pytest.fixture(scope="module")
def whole_batch(vit):
    return vit.train()


def assert_alike(run, reference):
    for split in ("train", "validation"):
        for key in ("loss", "accuracy"):
            got, wanted = ([line[key] for line in r.lines(split)] for r in (run, reference))
            assert got == pytest.approx(wanted, abs=1e-5)
    weights = reference.weights()
    for name, value in run.weights().items():
        np.testing.assert_allclose(value, weights[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    "settings",
    [
        accumulated(12),
        accumulated(3, ranks=2, zero=0) | {"memory.overlap": 0},
        accumulated(5, ranks=2, zero=1) | {"memory.overlap": "1GiB"},
        accumulated(3, ranks=3, zero=2) | {"memory.recompute": "auto"},
        accumulated(3, ranks=2, zero=3) | {"parallel.tensor": 2, "memory.recompute": "all"},
        accumulated(2, ranks=4, zero=3)
        | {"parallel.shard_ranks": 2, "memory.offload": ["optimizer", "parameters", "activations"]},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_layout_trains_like_the_whole_batch(vit, whole_batch, settings):
    assert_alike(vit.train(settings), whole_batch)


def test_a_rerun_has_the_same_bits(vit):
    plan = vit.compile(accumulated(3, ranks=3, zero=2))
    first, again = (Run(vit, vit.fresh("run")) for _ in range(2))
    for run in (first, again):
        vit.run("dtc-run", plan, "--out", run.path)
    assert first.losses() == again.losses()


@needs_simulator
def test_a_gpu_replays_the_loop(vit):
    settings = {"train.steps": 3}
    with simulated():
        run = vit.train(settings | accumulated(3, ranks=2, zero=3) | CUDA)
    assert_alike(run, vit.train(settings))


def test_gradients_travel_once_unless_they_are_sharded(vit):
    def report(count, zero):
        return vit.inspect(vit.compile(accumulated(count, 2, zero)))

    def growth(zero, kind):
        whole, cut = (report(count, zero) for count in (1, 3))
        assert (whole["micro_batches"], cut["micro_batches"]) == (1, 3)
        assert cut["flops_per_step"] == pytest.approx(whole["flops_per_step"], rel=0.05)
        return cut["collective_bytes"][kind] / whole["collective_bytes"][kind]

    assert growth(0, "all_reduce") == pytest.approx(1, rel=0.01)
    assert growth(1, "reduce_scatter") == 1
    assert growth(2, "reduce_scatter") == 3
    assert growth(3, "all_gather") == 3


def test_memory_falls_with_the_micro_batch_in_evaluation_too(vit):
    def planned(batch, count):
        settings = {"data.batch_size": batch, "train.accumulate": count}
        return vit.inspect(vit.compile(settings))["planned_bytes"][0]

    inputs = 1024 * (64 * 4 + 8)
    assert planned(1024, 32) < 1.1 * planned(32, 1) + inputs
