"""Evaluation gives each metric's value over the whole set, whatever the batches and the ranks."""

import numpy as np
import pytest
from harness import layout, read_safetensors, set_flags

X = np.random.default_rng(0).normal(size=(11, 3)).astype(np.float32) + 3
VALID = X > 3
METRICS = {
    "x.mean()": X.mean(),
    "x.sum()": X.sum(),
    "(x > 3).sum()": VALID.sum(),
    "x.sum() / x.shape[0]": X.sum() / 11,
    "x.sum() * (1 / x.numel())": X.mean(),
    "x.T.reshape(-1).mean()": X.mean(),
    "x.mean(0).mean()": X.mean(),
    "x.amax(1).mean()": X.max(1).mean(),
    "where(x > 3, x, 0).sum() / (x > 3).sum()": X[VALID].mean(),
    "2 * ratio(where(x > 3, x, 0).sum(), (x > 3).sum()) - x.mean() / 4 + 1": (
        2 * X[VALID].mean() - X.mean() / 4 + 1
    ),
    "cat([x, 2 * x]).mean()": 1.5 * X.mean(),
    "x.amax()": X.max(),
    "x.amin(0).sum()": X.min(0).sum(),
    "sqrt(square(x).mean())": np.sqrt((X * X).mean()),
    "exp(x.mean())": np.exp(X.mean()),
    "ratio(2 * (x > 3).sum(0), (x > 3).sum(0) + (x > 2).sum(0)).mean()": (
        2 * VALID.sum(0) / (VALID.sum(0) + (X > 2).sum(0))
    ).mean(),
    "x.sum() / ones_like(x).sum()": X.mean(),
    "ones_like(x).sum()": X.size,
}


@pytest.mark.parametrize(("ranks", "batch"), [(1, 11), (1, 4), (1, 1), (3, 4), (2, 7), (1, 32)])
def test_metrics_are_those_of_the_whole_set(project, ranks, batch):
    entries = ", ".join(f'"m{i}": {expression}' for i, expression in enumerate(METRICS))
    project.write(
        "model.dt",
        f"""
        module Model():
            w = Parameter(ones(3))

            def forward(x):
                return {{"loss": (x * w).mean(), {entries}}}
        """,
    )
    project.arrays(x=X)
    project.write(
        "recipe.toml",
        f"""
        model.source = "model.dt"
        data = {{ train = "train.safetensors", test = "train.safetensors", batch_size = 4 }}
        train.steps = 1
        eval.batch_size = {batch}
        """,
    )
    (line,) = project.train(layout(ranks)).lines("test")
    found = {expression: line[f"m{i}"] for i, expression in enumerate(METRICS)}
    assert found == pytest.approx(METRICS, rel=1e-5)


def test_examples_are_never_scored_against_the_rows_that_fill_a_batch(project):
    project.write(
        "model.dt",
        """
        from nn import cross_entropy

        module Model():
            w = Parameter(ones(3))

            def forward(x):
                scores = (x * w) @ x.T / 10
                return cross_entropy(scores, arange(x.shape[0]))
        """,
    )
    project.arrays(x=X)
    project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", test = "train.safetensors", batch_size = 4 }
        train.steps = 1
        optimizer.lr = 0.0
        eval.batch_size = 16
        """,
    )
    scores = X @ X.T / 10
    expected = (np.log(np.exp(scores).sum(1)) - scores.diagonal()).mean()
    (line,) = project.train(layout(2)).lines("test")
    assert line["loss"] == pytest.approx(expected, rel=1e-5)


def test_each_example_has_its_own_draws_at_every_evaluation_and_batch_size(project):
    project.write(
        "model.dt",
        """
        module Model():
            w = Parameter(ones(3))

            def forward(x):
                noise, across = rand_like(x), rand_like(x.T).T
                return {"loss": (w * x * noise).mean(), "noise": noise, "across": across + 0 * x}
        """,
    )
    project.arrays(x=X)
    project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", validation = "train.safetensors", batch_size = 4 }
        train.steps = 2
        optimizer.lr = 0.0
        eval.every = 1
        """,
    )

    def draws(batch, ranks=1):
        file = project.fresh("draws", ".safetensors")
        flags = set_flags({"eval.batch_size": batch, **layout(ranks)})
        command = ["predict", "recipe.toml", "--data", "train.safetensors", "-o", file]
        project.run("dtc", *command, "--outputs", "noise,across", *flags)
        return read_safetensors(file)

    whole = draws(11)
    assert len(np.unique(list(whole.values()))) == 2 * X.size
    np.testing.assert_equal(draws(4, ranks=2), whole)
    np.testing.assert_equal(draws(1)["noise"], whole["noise"])
    losses = [line["loss"] for line in project.train().lines("validation")]
    assert losses == pytest.approx([(X * whole["noise"]).mean()] * 2, rel=1e-5)


@pytest.mark.parametrize("ranks", [1, 2])
def test_what_has_no_value_for_the_set_is_averaged_over_batches(project, ranks):
    project.write(
        "model.dt",
        """
        module Model():
            w = Parameter(ones(3))

            def forward(x):
                jumps = square(x[1:] - x[:-1]).mean()
                return {"loss": (w * x).amax() + jumps, "power": square(rand_like(x)).mean()}
        """,
    )
    x = X[:8]
    project.arrays(x=x)
    project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", validation = "train.safetensors", batch_size = 4 }
        train.steps = 1
        optimizer.lr = 0.0
        """,
    )
    (batched,) = project.train(layout(ranks)).lines("validation")
    (whole,) = project.train({"eval.batch_size": 8}).lines("validation")
    jumps = np.mean(np.diff(x.reshape(2, 4, 3), axis=1) ** 2)
    assert batched["loss"] == pytest.approx(x.max() + jumps, rel=1e-5)
    assert batched["power"] == pytest.approx(whole["power"], rel=1e-5)
