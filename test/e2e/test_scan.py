"""`scan`, against the loop that it stands for, and the recurrent layers that are built on it."""

import numpy as np
import pytest
from harness import layout, set_flags
from simulator import CUDA, needs_simulator, simulated

MODEL = """
from nn import LSTM, Embedding, GRUCell, LayerNorm, Linear, LSTMCell, dropout, mse_loss

def loop(cell, state, xs, reverse=False):
    steps = list(zip(*[x.unbind(0) for x in xs]))
    outputs = []
    for now in reversed(steps) if reverse else steps:
        state, y = cell(state, now)
        outputs.append(y)
    return state, stack(reversed(outputs) if reverse else outputs)

module Model(kind, unrolled=False, width=5):
    lstm, gru, layers = LSTMCell(3, width), GRUCell(width, width), LSTM(3, width, 2)
    table, norm = Embedding(7, width), LayerNorm(width)
    mix, head = Linear(width, width), Linear(width, 3)

    def forward(x, words):
        run = loop if unrolled else scan
        xs, first = (x.transpose(0, 1), words.T), zeros(x.shape[0], width)

        def pair(state, now):
            h, c = lstm(now[0], state)
            return (h, c), head(h)

        def decoder(state, now):
            # It has a lookup with its check, a counter, attention and a loss of its own.
            count, h, total = state
            weights = softmax((memory @ h[:, :, None])[:, :, 0], 1)
            h = norm(gru(table(now[1]) + (weights[:, None] @ memory)[:, 0], h)) / count
            return (count + 1, h, total + mse_loss(head(h), now[0])), head(h)

        def mixing(h, now):
            h = tanh(mix(h - h.mean(0)) + table(now[1]))
            return h, head(h)

        def plain(h, now):
            h = tanh(mix(h) + table(now[1]))
            return h, head(h)

        def nested(h, now):
            h, inner = run(plain, h, [stack([part, part]) for part in now], reverse=True)
            return h, inner.sum(0)

        def dropping(h, now):
            h = tanh(mix(dropout(h, 0.5)) + table(now[1]))
            return h, head(h) + randn(h.shape[0], 3)

        extra = 0
        if kind == "layers":
            ys = head(layers(xs[0])[0])
        elif kind == "pair":
            (_, c), ys = run(pair, (first, first), xs, reverse=True)
            extra = c.square().mean()
        elif kind == "decoder":
            memory = tanh(mix(table(words)))
            (_, _, extra), ys = run(decoder, (tensor(1.0), first, tensor(0.0)), xs)
        else:
            cells = {"mixing": mixing, "plain": plain, "nested": nested, "dropping": dropping}
            _, ys = run(cells[kind], first, xs)
        return mse_loss(ys, xs[0]) + extra
"""
RECIPE = """
[model]
source = "model.dt"
[data]
train = "train.safetensors"
validation = 0.25
batch_size = 6
[train]
steps = 3
[optimizer]
name = "sgd"
lr = 0.1
[eval]
batch_size = 4
"""
LAYOUTS = {
    "zero3": {**layout(4, zero=3), "memory.recompute": "all"},
    "micro_batches": {**layout(2, zero=2), "train.accumulate": 2},
    "tensor": {"parallel.tensor": 2},
    "offload": {"memory.offload": ["optimizer", "parameters", "activations"]},
}


def write(project, steps=4, largest_word=6):
    random = np.random.default_rng(0)
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    words = random.integers(0, largest_word + 1, (24, steps))
    project.arrays(x=random.normal(size=(24, steps, 3)), words=words)


def model(kind, unrolled=False):
    return {"model.args.kind": kind, "model.args.unrolled": unrolled}


def assert_alike(run, expected, tolerance=2e-5):
    for split in ("train", "validation"):
        losses = [[line["loss"] for line in each.lines(split)] for each in (run, expected)]
        assert losses[1]
        np.testing.assert_allclose(*losses, rtol=tolerance)
    weights = run.weights()
    for name, weight in expected.weights().items():
        np.testing.assert_allclose(weights[name], weight, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("kind", ["pair", "decoder", "mixing", "nested"])
def test_a_scan_trains_as_its_loop_does(project, kind):
    write(project)
    expected = project.train(model(kind, unrolled=True))
    assert_alike(project.train(model(kind)), expected)
    for name in ("zero3", "micro_batches") if kind == "decoder" else ("zero3",):
        assert_alike(project.train({**model(kind), **LAYOUTS[name]}), expected)


def test_draws_in_a_cell_are_the_same_under_every_layout(project):
    write(project)
    expected = project.train(model("dropping"))
    for settings in LAYOUTS.values():
        assert_alike(project.train({**model("dropping"), **settings}), expected)


def test_each_step_draws_its_own_numbers(project):
    write(project)
    project.write(
        "model.dt",
        """
        module Model():
            w = Parameter(ones(1))

            def forward(x):
                def inner(state, _):
                    return state, rand(x.shape[0], 50)

                _, draws = scan(lambda state, _: scan(inner, state, length=3), None, length=4)
                draws = draws.flatten(0, 1)
                repeats = (draws[:, None] == draws[None]).float().sum(0).mean()
                return {"loss": (w * x).mean(), "repeats": repeats, "mean": draws.mean()}
        """,
    )
    for line in project.train().lines():
        assert line["repeats"] == pytest.approx(1, abs=0.002)
        assert line["mean"] == pytest.approx(0.5, abs=0.03)


def test_mixed_precision_rounds_where_it_does_in_the_loop(project):
    write(project)
    runs = [
        project.train({**model("plain", unrolled), "train.precision": precision})
        for unrolled, precision in [(False, "bf16"), (True, "bf16"), (False, "f32")]
    ]
    scanned, unrolled, exact = (run.losses()[0] for run in runs)
    assert scanned == pytest.approx(unrolled, rel=1e-6)
    assert scanned != pytest.approx(exact, rel=1e-6)
    assert_alike(runs[0], runs[1], tolerance=2e-3)


@pytest.mark.parametrize("kind", ["plain", "nested"])
def test_kfac_counts_a_layer_in_a_cell_once_for_each_step(project, kind):
    write(project)
    kfac = {"preconditioner.name": "kfac", "preconditioner.factor_update_freq": 1}
    expected = project.train({**model(kind, unrolled=True), **kfac})
    assert_alike(project.train({**model(kind), **kfac, **layout(2)}), expected, tolerance=1e-4)


def test_a_check_in_a_cell_ends_the_run(project):
    write(project, largest_word=7)
    message = project.error(
        "dtc", "train", "recipe.toml", "--out", "run", *set_flags(model("plain"))
    )
    assert "7 is outside 0..6" in message and "words" in message


@pytest.mark.parametrize(
    "settings",
    [{}, {"train.precision": "bf16", "target": "cuda:sm_90"}, *LAYOUTS.values()],
    ids=["plain", "gpu", *LAYOUTS],
)
def test_an_lstm_has_the_same_kernels_at_any_length(project, settings):
    def kernels(steps):
        """Those of the loops with their launches in each step, and the number of the others."""
        write(project, steps)
        summary = project.inspect(project.compile({**model("layers"), **settings}))
        looped = [
            (kernel["name"].rsplit("_", 1)[0], kernel["launches"] / steps)
            for kernel in summary["by_kernel"]
            if kernel["launches"] >= steps
        ]
        return sorted(looped), summary["kernels"] - len(looped)

    (short, around_short), (long, around_long) = kernels(32), kernels(512)
    assert short and long == short
    # Outside the loops, sizes decide how sums are staged and which kernels happen to be equal.
    assert around_long <= around_short + 4


@needs_simulator
@pytest.mark.parametrize("kind", ["layers", "decoder", "nested"])
def test_a_gpu_runs_steps_whose_slices_are_not_aligned(project, kind):
    write(project)
    expected = project.train(model(kind))
    with simulated():
        assert_alike(project.train({**model(kind), **CUDA}), expected, tolerance=1e-4)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("scan(lambda h, now: h + now, x[0], x)", "returns a pair"),
        ("scan(lambda h, now: (h[0], None), x[0], x)", "turns f32[4,3] into f32[3]"),
        ("scan(lambda h, now: ((h, h), None), x[0], x)", "takes 1 tensors as its state"),
        ("scan(lambda h, now: (h, None), x, (x, x[1:]))", "has 6 steps, but dimension 0"),
        ("scan(lambda h, now: (h, None), x, x.sum())", "along dimension 0 of each input"),
        ("scan(lambda h, now: (h, None), x)", "needs its length"),
        ("scan(lambda h, now: (h, None), x, length=0)", "from 1 to 4194304 steps, but this has 0"),
        ("scan(lambda h, now: (h, None), x, length=2**60)", "from 1 to 4194304 steps"),
        ("scan(lambda h, now: (h, None), ones(2**40), length=999)", "more than 2^48 elements"),
        ("scan(lambda h, now: (h, seen.copy_(h.sum())), x, x)", "cannot change a"),
        ("scan(lambda h, now: (h, kept.append(h + 1)), x, x), kept[0] + 1", "one step of a scan"),
    ],
)
def test_a_wrong_scan_is_refused_at_its_line(project, code, cause):
    write(project)
    project.write(
        "model.dt",
        f"""
        module Model():
            seen = Buffer(tensor(0.0))

            def forward(x):
                kept = []
                result = {code}
        """,
    )
    message = project.error("dtc", "compile", "recipe.toml", "-o", "plan.dtc")
    assert "model.dt:6:" in message and cause in message
