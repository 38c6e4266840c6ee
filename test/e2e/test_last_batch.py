"""The rows that fill up the last batch of an evaluation change nothing, or the run is refused."""

import json
import re

import numpy as np
import pytest
from harness import layout, read_safetensors, set_flags

MODEL = """
    from ops import argsort, cumsum, roll, sort

    module Model():
        w = Parameter(ones(()) * {first})

        def forward(x):
            x = w * x
            y = {rows}
            return {{"loss": {loss}, "y": x if y.shape != x.shape else y}}
    """
RECIPE = """
    model.source = "model.dt"
    data = { train = "train.safetensors", test = "test.safetensors", batch_size = 4 }
    train.steps = 2
    optimizer = { name = "sgd", lr = 0.1 }
    """
X = np.random.default_rng(0).normal(size=10).astype(np.float32)
BATCHES = np.split(X, [4, 8])


def set_up(project, rows, loss="square(y - 1).mean()", x=X, first=1):
    project.write("model.dt", MODEL.format(rows=rows, loss=loss, first=first))
    project.write("recipe.toml", RECIPE)
    project.arrays(x=X)
    project.arrays("test.safetensors", x=x)


def evaluated(project, settings=None):
    stdout = project.run("dtc", "evaluate", "recipe.toml", *set_flags(settings)).stdout
    return json.loads(stdout)["loss"]


@pytest.mark.parametrize(
    ("rows", "reference"),
    [
        ("x + stack([2 * one for one in x.unbind(0)])", lambda x: 3 * x),
        ("cat([x, -2 * x])", lambda x: np.concatenate([x, -2 * x])),
        ("x - x[0]", lambda x: x - x[0]),
        ("x + cumsum(x, 0)", lambda x: x + np.cumsum(x)),
        ("x + square(x[argsort(x)])[argsort(argsort(x))]", lambda x: x + x * x),
        ("x - x.sum(0) / x.shape[0]", lambda x: x - x.mean()),
    ],
)
def test_a_model_that_mixes_rows_without_harm_gives_the_short_batchs_result(
    project, rows, reference
):
    set_up(project, rows)
    expected = np.concatenate([reference(batch) for batch in BATCHES])
    assert evaluated(project, layout(2)) == pytest.approx(np.mean((expected - 1) ** 2), rel=1e-5)


@pytest.mark.parametrize(
    "rows",
    [
        "x - roll(x, 1, 0)",
        "x - x.flip(0)",
        "x - x[-1]",
        "x[1:] - x[:-1]",
        "cat([x, x[:1]])",
        "x - x[argsort(x)[2]]",
        "stack([2 * one for one in x.unbind(0)])",
    ],
)
def test_a_model_that_the_filler_would_change_is_refused_before_it_trains(project, rows):
    set_up(project, rows)
    message = project.error("dtc", "train", "recipe.toml", "--out", "run")
    assert re.search(r"model\.dt:8:\d+: this mixes the rows of a batch", message)
    assert "set eval.batch_size to a divisor of 10, such as 2" in message
    assert not list(project.path.glob("run/*"))


def test_a_plan_is_refused_only_on_a_set_that_it_would_get_wrong(project):
    set_up(project, "x - roll(x, 1, 0)", x=X[:8])
    plan = project.compile(layout(2))
    stdout = project.run("dtc-run", plan, "--evaluate").stdout
    expected = np.mean([(x - np.roll(x, 1) - 1) ** 2 for x in BATCHES[:2]])
    assert json.loads(stdout)["loss"] == pytest.approx(expected, rel=1e-5)
    other = ["--set", "data.test=train.safetensors"]
    assert "divisor of 10" in project.error("dtc-run", plan, "--evaluate", *other)


def test_predictions_are_tested_too_even_of_one_example(project):
    predict = ["dtc", "predict", "recipe.toml", "--outputs", "y", "-o", "y.safetensors"]
    set_up(project, "x + x[1:].sum()", x=X[:1])
    assert "'y' depends on" in project.error(*predict)
    set_up(project, "x + cumsum(x, 0)", x=X[:1])
    project.run(*predict)
    assert read_safetensors(project.path / "y.safetensors")["y"] == pytest.approx(2 * X[:1])


def test_what_first_values_of_zero_hide_is_found_later_and_loses_no_work(project):
    set_up(project, "x + 2 * roll(x, 1, 0)", first=0)
    assert "divisor of 10" in project.error("dtc", "train", "recipe.toml", "--out", "run")
    run = project.train({"eval.batch_size": 5}, "--resume", out="run")
    w = run.weights()["w"]
    expected = np.mean([(w * (x + 2 * np.roll(x, 1)) - 1) ** 2 for x in np.split(X, 2)])
    assert len(run.losses()) == 2
    assert run.lines("test")[0]["loss"] == pytest.approx(expected, rel=1e-5)
