"""What models in the language compute, against NumPy."""

import re

import numpy as np
import pytest
from harness import ROOT

RECIPE = """
    model.source = "model.dt"
    data = { train = "train.safetensors", batch_size = 4, shuffle = false }
    train.steps = 1
    optimizer = { name = "sgd", lr = 0 }
"""
A = np.array([[0.5, -1.25, 2.0, 0.0], [3.5, -0.5, -2.5, 1.0], [1.5, 1.5, -3.0, 0.25]])
INDEX = np.array([2, 0, 1])


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


# `a` is A and `i` is INDEX.
EXPRESSIONS = {
    "a[1:, ::-2]": A[1:, ::-2],
    "a[None, ..., -1]": A[None, ..., -1],
    "a[i, -i]": A[INDEX, -INDEX],
    "a[:, [3, 3, 0]]": A[:, [3, 3, 0]],
    "a.gather(1, i[:, None])": np.take_along_axis(A, INDEX[:, None], 1),
    "a.index_select(0, i)": A[INDEX],
    "one_hot(i, 4)": np.eye(4)[INDEX],
    "a.T @ a": A.T @ A,
    "a.reshape(2, 2, 3).movedim(0, -1).flip(0)": np.moveaxis(A.reshape(2, 2, 3), 0, -1)[::-1],
    "cat(reversed(a.split([1, 3], 1)), 1)": np.roll(A, -1, 1),
    "stack(a.chunk(2, 1), 1)": np.stack(np.split(A, 2, 1), 1),
    "a[:, :1].expand(2, -1, 2)": np.broadcast_to(A[:, :1], (2, 3, 2)),
    "a // 0.75": A // 0.75,
    "a % -0.75": A % -0.75,
    "(i - 2) // 2 + (i - 2) % 2 * 10": (INDEX - 2) // 2 + (INDEX - 2) % 2 * 10,
    "a**3 + 2**a + abs(a) ** 0.5": A**3 + 2**A + np.abs(A) ** 0.5,
    "(i << 2 | 1) ^ ~i": (INDEX << 2 | 1) ^ ~INDEX,
    "to(i, i8) + 1000": INDEX + 1000,
    "i / 2": INDEX / 2,
    "round(a) + floor(a) * 10": np.round(A) + np.floor(A) * 10,
    "a.clamp(-1, 1).tril(1)": np.tril(np.clip(A, -1, 1), 1),
    "a.masked_fill(a > 1, 7).triu()": np.triu(np.where(A > 1, 7, A)),
    "a.var(0) + a.std(0, correction=0)": A.var(0, ddof=1) + A.std(0),
    "a.norm(1, keepdim=True) * a.prod(0)": np.linalg.norm(A, axis=1, keepdims=True) * A.prod(0),
    "stack([a.argmax(1), a.argmin(1)])": np.stack([A.argmax(1), A.argmin(1)]),
    "stack([a.max(), a.min(), a.argmax(), (a > 0).sum()])": [3.5, -3, 4, 7],
    "stack([(a > 3).any(1), (a != 0).all(1)])": np.stack([(A > 3).any(1), (A != 0).all(1)]),
    "a.softmax(0) + a.log_softmax(1)": softmax(A, 0) + np.log(softmax(A, 1)),
    "(100 * a).logsumexp(1)": np.logaddexp.reduce(100 * A, 1),
    "arange(1, 2, 0.25) + eye(2, 4)": np.arange(1, 2, 0.25) + np.eye(2, 4),
}


def train(project, model, settings=None):
    project.write("recipe.toml", RECIPE)
    project.arrays(x=np.arange(8.0).reshape(4, 2), y=np.array([0, 1, -100, 1]))
    project.write("model.dt", model)
    return project.train(settings)


@pytest.fixture(scope="module")
def values(shared_project):
    model = f"""
        a, i = tensor({A.tolist()}), tensor({INDEX.tolist()})

        module Values():
            values = [Buffer(float(value)) for value in [{", ".join(EXPRESSIONS)}]]
            w = Parameter(1.0)

            def forward(x):
                return w * x.sum()
        """
    weights = train(shared_project, model).weights()
    return {expression: weights[f"values.{n}"] for n, expression in enumerate(EXPRESSIONS)}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_prelude(values, expression):
    assert values[expression].shape == np.shape(EXPRESSIONS[expression])
    np.testing.assert_allclose(values[expression], EXPRESSIONS[expression], rtol=1e-5, atol=1e-6)


def test_cross_entropy_smooths_and_ignores_labels(project):
    model = """
        from nn import cross_entropy

        module Net():
            w = Parameter(tensor([0.5, -0.25]))

            def forward(x, y):
                return cross_entropy(x * w, y, label_smoothing=0.2)
        """
    logs = np.log(softmax(np.arange(8.0).reshape(4, 2) * [0.5, -0.25], 1))[[0, 1, 3]]
    targets = 0.8 * np.eye(2)[[0, 1, 1]] + 0.1
    assert train(project, model).losses() == pytest.approx([-(logs * targets).sum() / 3], rel=1e-5)


def test_a_buffer_keeps_its_last_value_and_later_reads_see_it(project):
    model = """
        module Net():
            w, total = Parameter(1.0), Buffer(10.0)

            def forward(x):
                before = total + 0
                total.copy_(total + w)
                total.copy_(2 * total)
                return {"loss": w * total, "before": before}
        """
    run = train(project, model, {"train.steps": 2, "optimizer.lr": 0.25})
    # No gradient passes through the buffer: w = 1 - 0.25 * 22.
    assert [(line["before"], line["loss"]) for line in run.lines()] == [(10, 22), (22, -4.5 * 35)]
    assert run.weights()["total"] == 35


def test_first_values_depend_on_the_seed_and_the_name_alone(project):
    def weights(names, seed=0):
        model = f"""
            module Net():
                drawn = {{name: Parameter(randn(2000)) for name in {names}}}
                noise = rand(2000)
                copy = Buffer(noise)

                def forward(x):
                    return sum(drawn.values()).sum() * square(noise - copy).sum()
            """
        run = train(project, model, {"seed": seed})
        assert run.losses() == [0], "a random constant is the same in every program"
        return run.weights()

    first, reordered, reseeded = weights(["a", "b"]), weights(["c", "b", "a"]), weights(["a"], 1)
    for name in ("drawn.a", "drawn.b", "copy"):
        np.testing.assert_array_equal(first[name], reordered[name])
    for other in (first["drawn.b"], reseeded["drawn.a"]):
        assert abs(np.corrcoef(first["drawn.a"], other)[0, 1]) < 0.1
    assert [first["drawn.a"].mean(), first["drawn.a"].std()] == pytest.approx([0, 1], abs=0.1)


def test_initialisers_have_their_deviations(project):
    model = """
        import nn.init as init

        module Net():
            xavier = Parameter(init.xavier_uniform([40, 10, 9], gain=2))
            kaiming = Parameter(init.kaiming_normal([40, 10, 9], mode="fan_out"))

            def forward(x):
                return xavier.sum()
        """
    weights = train(project, model).weights()
    assert weights["xavier"].std() == pytest.approx(2 * np.sqrt(2 / (90 + 360)), rel=0.05)
    assert weights["kaiming"].std() == pytest.approx(np.sqrt(2 / 360), rel=0.05)


def test_each_call_draws_its_own_mask_and_evaluation_none(project):
    model = """
        from nn import Dropout, dropout

        module Net():
            w, drop = Parameter(ones(4000)), Dropout(0.25)

            def forward(x):
                masks = [drop(w), drop(w), dropout(w, 0.25), Dropout(0.25)(w)]
                kept = prod([mask != 0 for mask in masks]).mean()
                return {"loss": masks[0].mean(), "kept": kept}
        """
    run = train(project, model, {"data.test": "train.safetensors"})
    (step,), (test,) = run.lines(), run.lines("test")
    assert [step["loss"], step["kept"]] == pytest.approx([1, 0.75**4], abs=0.03)
    assert [test["loss"], test["kept"]] == [1, 1]


def test_the_manuals_model_trains(project):
    manual = (ROOT / "docs" / "language.md").read_text()
    project.write("model.dt", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    project.write("recipe.toml", RECIPE)
    project.arrays(image=np.random.default_rng(0).normal(size=(4, 1, 28, 28)), label=np.arange(4))
    lines = project.train({"train.steps": 10, "optimizer.lr": 0.05}).lines()
    assert lines[-1]["loss"] < lines[0]["loss"] / 10
    assert lines[-1]["accuracy"] == 1


def test_an_input_that_the_data_lacks_is_named(project):
    project.write("model.dt", "module Net():\n    def forward(x, label): pass")
    project.write("recipe.toml", RECIPE)
    project.arrays(x=np.zeros(4), y=np.zeros(4))
    message = project.error("dtc", "compile", "recipe.toml", "-o", "plan")
    assert "data.inputs.label" in message
    assert "train.safetensors has no field 'label'" in message
    assert "its fields: x, y" in message
