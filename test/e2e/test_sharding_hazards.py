"""Faults that sharded training is prone to, each in its smallest form with a worked-out answer."""

import numpy as np
import pytest
from harness import layout, set_flags

RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    batch_size = 4
    shuffle = false
    [train]
    steps = 1
    [optimizer]
    name = "sgd"
    lr = 1.0
"""


def prepare(project, model, **arrays):
    project.write("recipe.toml", RECIPE)
    project.write("model.dt", model)
    project.arrays(**(arrays or {"x": np.ones((4, 1))}))


@pytest.mark.parametrize(
    ("labels", "loss", "gradient"),
    [([4, -1, 0, 0], 8 / 3, -4 / 3), ([4, 0, -1, -1], 4, -2), ([-1] * 4, 0, 0)],
)
def test_a_mean_is_over_the_valid_labels_of_all_ranks(project, labels, loss, gradient):
    prepare(
        project,
        """
        module Model():
            w = Parameter(zeros(()))

            def forward(y):
                return ratio(where(y >= 0, square(w - y) / 2, 0).sum(), (y >= 0).sum())
        """,
        y=np.array(labels, dtype=float),
    )
    run = project.train(layout(2))
    assert run.losses() == pytest.approx([loss])
    assert run.weights()["w"] == pytest.approx(-gradient)


def test_a_tied_table_gets_the_gradients_of_both_its_uses(project):
    prepare(
        project,
        """
        from nn import Embedding, Linear

        module Model():
            lookup, head = Embedding(5, 4), Linear(4, 5, bias=False)
            lookup.weight = Parameter(arange(20).reshape(5, 4) / 10)
            head.weight = lookup.weight

            def forward(token):
                return head(lookup(token)).sum()
        """,
        token=np.array([0, 3, 3, 4]),
    )
    run = project.train({**layout(2, 3), "optimizer.momentum": 0.9})

    table = np.arange(20).reshape(5, 4) / 10
    from_lookup = np.bincount([0, 3, 3, 4])[:, None] * table.sum(0)
    from_logits = table[[0, 3, 3, 4]].sum(0)
    weights = run.weights()
    np.testing.assert_allclose(weights["lookup.weight"], table - from_lookup - from_logits, 1e-5)
    np.testing.assert_array_equal(weights["head.weight"], weights["lookup.weight"])
    assert project.inspect(run.path / "plan.dtc")["parameters"] == 20
    # The table and its momentum, each once.
    assert sorted(shape for shape in run.checkpoint_shapes().values() if shape) == [[5, 4]] * 2


def test_sizes_that_do_not_divide_train_save_and_resume(project):
    prepare(
        project,
        """
        module Model():
            a = Parameter(-1.0 - arange(5))
            b = Parameter(ones(2, 3))
            c = Parameter(ones(1))

            def forward(x):
                return x.mean() * (square(a).sum() + square(b).sum() + square(c).sum()) / 4
        """,
    )
    run = project.train({**layout(4, 3), "train.steps": 2}, "--stop-after", 1)
    project.train({**layout(3, 1), "train.steps": 2}, "--resume", out=run.path)

    # Each step halves every weight.
    weights = run.weights()
    np.testing.assert_array_equal(weights["a"], -np.arange(1, 6) / 4)
    assert weights["b"].tolist() == [[0.25] * 3] * 2
    assert weights["c"].tolist() == [0.25]


def test_padding_enters_no_reduction_over_a_sharded_parameter(project):
    prepare(
        project,
        """
        module Model():
            w = Parameter(-1.0 - arange(5))

            def forward(x):
                return (x * w).sum()
        """,
    )
    project.write(
        "probe.dt",
        """
        optimizer probe(w, g, lr):
            w = w + lr * (100 * w.mean() + w.max())
        """,
    )
    run = project.train({**layout(4, 3), "optimizer.name": "probe", "optimizer.source": "probe.dt"})
    assert run.weights()["w"].tolist() == [-302, -303, -304, -305, -306]


@pytest.mark.parametrize("zero", range(4))
def test_clipping_takes_the_norm_over_all_ranks(project, zero):
    prepare(
        project,
        """
        module Model():
            w = Parameter(zeros(2))

            def forward(x):
                return x.mean() * (w * tensor([3.0, 4.0])).sum()
        """,
    )
    run = project.train({**layout(2, zero), "train.clip_grad_norm": 1.0})
    assert run.weights()["w"] == pytest.approx([-0.6, -0.8], rel=1e-5)


def test_recomputed_dropout_draws_the_same_mask(project):
    prepare(
        project,
        """
        from nn import dropout

        module Noise():
            def forward(x):
                return dropout(x, 0.5)

        module Model():
            w = Parameter(ones(64))
            noise = Noise()
            seen = Buffer(zeros(64))

            def forward(x):
                y = noise(w - detach(w) + x.mean())
                seen.copy_(y)
                return y.sum()
        """,
    )
    settings = {**layout(1, 0, ["Noise"]), "train.steps": 2, "save.every": 1}
    dump = project.run("dtc", "compile", "recipe.toml", "--emit", "recompute", *set_flags(settings))
    assert dump.stdout.count("map philox") > project.run(
        "dtc", "compile", "recipe.toml", "--emit", "recompute"
    ).stdout.count("map philox")

    run = project.train(settings)
    first, second = run.weights(step=1), run.weights(step=2)
    assert set(first["seen"]) == {0, 2}
    assert (1 - first["w"]).tolist() == first["seen"].tolist()
    assert (first["w"] - second["w"]).tolist() == second["seen"].tolist()
    assert first["seen"].tolist() != second["seen"].tolist()


def test_one_seed_gives_the_same_weights_and_masks_on_any_mesh(project):
    # On four ranks the first is split by rows and the second by columns.
    prepare(
        project,
        """
        from nn import dropout

        module Model():
            rows, columns = Parameter(randn(12, 10)), Parameter(rand(6, 8))
            uneven = Parameter(randn(6, 10))
            by_rows, by_columns = Buffer(zeros(6, 10)), Buffer(zeros(10, 6))

            def forward(x):
                by_rows.copy_(dropout(x, 0.5))
                by_columns.copy_(dropout(x.T, 0.5))
                return 0 * (rows.sum() + columns.sum() + uneven.sum()) + x.sum()
        """,
        x=np.ones((6, 10)),
    )
    runs = [project.train({**layout(ranks, 3), "data.batch_size": 6}) for ranks in (1, 2, 4)]
    one, *others = ({name: w.tobytes() for name, w in run.weights().items()} for run in runs)
    assert others == [one, one]
    assert set(runs[0].weights()["by_columns"].flat) == {0, 2}
    reseeded = project.train({"seed": 1, "data.batch_size": 6}).weights()
    assert all(reseeded[name].tobytes() != one[name] for name in one)


@pytest.mark.parametrize("ranks", [1, 2])
def test_running_statistics_see_the_whole_batch_once(project, ranks):
    prepare(
        project,
        """
        module Norm():
            running = Buffer(zeros(1))
            spread = Buffer(zeros(1))

            def forward(x):
                centred = x - x.mean(0)
                running.copy_(lerp(running, x.mean(0), 0.1))
                spread.copy_(square(centred).mean(0))
                return tanh(centred * rsqrt(square(centred).mean(0)))

        module Model():
            w = Parameter(ones(1))
            norm = Norm()

            def forward(x):
                return (norm(x * w) * x).sum()
        """,
        x=np.array([[0.0], [0], [20], [20]]),
    )
    weights = project.train(layout(ranks, 0, ["Norm"])).weights()
    assert weights["norm.running"] == pytest.approx([1.0])
    assert weights["norm.spread"] == pytest.approx([100.0])
