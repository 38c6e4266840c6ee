"""State that each row of a batch hands to that row of the next."""

import json

import numpy as np
import pytest
from harness import MODELS, layout, read_safetensors
from simulator import CUDA, needs_simulator, simulated

# A running sum of each stream, and its number of examples so far. Training changes neither.
SUMS = """
from nn import BatchNorm1d

module Sums(coupled=False):
    weight = Parameter(ones(2))
    norm = BatchNorm1d(2)
    total, seen = Carried(tensor([10.0, 20.0])), Carried(tensor(0))

    def forward(x):
        total.copy_(total + x)
        seen.copy_(seen + 1)
        y = x * weight
        return {
            "loss": (norm(y) if coupled else y).square().mean(),
            "sum": total.sum(1).mean(),
            "seen": seen.float().mean(),
            "totals": total + 0,
        }
"""
SUMS_RECIPE = """
[model]
source = "sums.dt"
[data]
train = "train.safetensors"
validation = "validation.safetensors"
contiguous = true
batch_size = 6
[train]
steps = 7
[eval]
every = 2
batch_size = 4
"""
WORDS_RECIPE = f"""
[model]
source = "{MODELS / "word_lm.dt"}"
args = {{ vocabulary = 12, embedding = 8, width = 8, tied = true }}
[data]
format = "tokens"
train = "tokens.npy"
validation = 0.35
sequence_length = 4
contiguous = true
batch_size = 6
[train]
steps = 6
[optimizer]
name = "sgd"
lr = 1
[preconditioner]
name = "kfac"
include_lstm = true
factor_update_freq = 2
inv_update_freq = 2
[eval]
every = 2
batch_size = 4
"""
TRAIN = np.random.default_rng(0).integers(-9, 10, (20, 2)).astype(float)
VALIDATION = np.random.default_rng(1).integers(-9, 10, (10, 2)).astype(float)
FIRST = np.array([10.0, 20.0])
# An epoch is three batches, so row i reads examples 3i, 3i + 1 and 3i + 2.
TOTALS = FIRST + TRAIN[:18].reshape(6, 3, 2).cumsum(1)
# Four streams of 3, 3, 2 and 2 examples: the last batch has two rows that only fill it up.
EVALUATED = np.concatenate([FIRST + part.cumsum(0) for part in np.array_split(VALIDATION, 4)])


def write_sums(project):
    project.write("sums.dt", SUMS)
    project.write("recipe.toml", SUMS_RECIPE)
    project.arrays(x=TRAIN)
    project.arrays("validation.safetensors", x=VALIDATION)
    return project


@pytest.fixture
def sums(project):
    return write_sums(project)


def column(run, name, split="train"):
    return [line[name] for line in run.lines(split)]


def expected_sums(steps):
    return [TOTALS[:, step % 3].sum(1).mean() for step in range(steps)]


def check_sums(run):
    assert column(run, "seen") == pytest.approx([1, 2, 3, 1, 2, 3, 1])
    assert column(run, "sum") == pytest.approx(expected_sums(7), rel=1e-5)
    assert column(run, "seen", "validation") == pytest.approx([1.8] * 4)
    assert column(run, "sum", "validation") == pytest.approx([EVALUATED.sum(1).mean()] * 4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        layout(4, zero=3) | {"parallel.shard_ranks": 2},
        layout(2, zero=2) | {"train.accumulate": 2},
        layout(2) | {"train.accumulate": 4},
        layout(2) | {"train.accumulate": 2, "model.args.coupled": True, "train.precision": "f16"},
    ],
    ids=["one rank", "hybrid", "micro-batches", "unequal micro-batches", "coupled examples"],
)
def test_each_row_continues_until_the_epoch_or_the_evaluation_ends(sums, settings):
    check_sums(sums.train(settings))


def test_a_checkpoint_holds_all_rows_and_the_weights_hold_none(sums):
    run = sums.train(layout(2) | {"train.accumulate": 3}, "--stop-after", 2)
    carried = {k: v for k, v in run.checkpoint_shapes().items() if k.startswith("carried/")}
    assert carried == {"carried/total": [6, 2], "carried/seen": [6]}
    assert not [name for name in run.weights() if "total" in name or "seen" in name]

    same = sums.train(None, "--from", run.path)
    assert column(same, "sum") == pytest.approx(expected_sums(7)[2:])
    other = sums.train({"data.batch_size": 10}, "--from", run.path)
    assert column(other, "seen") == pytest.approx([1, 2, 1, 2, 1])
    flags = ["train", "recipe.toml", "--out", run.path, "--resume", "--set", "data.batch_size=4"]
    assert "data.batch_size was 6 and is now 4" in sums.error("dtc", *flags)

    sums.run("dtc", "predict", run.path, "--outputs", "totals", "-o", "out.safetensors")
    np.testing.assert_array_equal(
        read_safetensors(sums.path / "out.safetensors")["totals"], EVALUATED
    )
    line = json.loads(sums.run("dtc", "evaluate", run.path, "--set", "eval.batch_size=1").stdout)
    assert line["sum"] == pytest.approx((FIRST + VALIDATION.cumsum(0)).sum(1).mean())


def test_a_dropped_step_advances_it_but_an_overflow_does_not_last(sums):
    x = TRAIN.copy()
    x[0, 0] = np.inf
    sums.arrays(x=x)
    run = sums.train({"train.precision": "f16", "train.steps": 2})
    assert run.lines()[0]["skipped"]
    totals = TOTALS[:, 1].copy()
    totals[0, 0] = FIRST[0] + TRAIN[1, 0]
    assert run.lines()[1]["sum"] == pytest.approx(totals.sum(1).mean())


def test_rows_that_do_not_continue_each_other_are_refused(sums):
    flags = ["compile", "recipe.toml", "-o", "plan", "--set", "data.contiguous=false"]
    assert "data.contiguous: must be true: the model carries 'total'" in sums.error("dtc", *flags)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("total = x", "this would hide the carried state 'total', not change it"),
        ("total.copy_(x.T)", "f32[6,2]"),
        ("Carried(x)", "made in the body of a module"),
    ],
)
def test_mistakes_are_named_at_their_line(sums, statement, message):
    sums.write("sums.dt", SUMS.replace("total.copy_(total + x)", statement))
    error = sums.error("dtc", "compile", "recipe.toml", "-o", "plan")
    assert "sums.dt:9:" in error
    assert message in error


@pytest.fixture(scope="module")
def words(shared_project):
    np.save(shared_project.path / "tokens.npy", np.random.default_rng(0).integers(12, size=153))
    shared_project.write("recipe.toml", WORDS_RECIPE)
    return shared_project.train()


def check_losses(run, reference, tolerance=2e-4):
    for split in ("train", "validation"):
        losses = column(reference, "loss", split)
        assert column(run, "loss", split) == pytest.approx(losses, rel=tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        layout(2, zero=3, recompute=["LSTM"]) | {"train.accumulate": 2},
        {"parallel.tensor": 2, "memory.offload": ["optimizer", "parameters", "activations"]},
    ],
    ids=["sharded", "tensor"],
)
def test_an_lstm_learns_the_same_on_any_layout(words, settings):
    check_losses(words.project.train(settings), words)


def test_its_state_stays_on_the_rank_that_has_the_row(words):
    plan = words.project.compile(layout(2) | {"train.accumulate": 3, "data.batch_size": 12})
    ir = words.project.inspect(plan)["collectives"]
    plain = words.project.inspect(words.project.compile(layout(2)))["collectives"]
    assert ir.get("all_gather", 0) == plain.get("all_gather", 0)
    assert "all_to_all" not in ir or ir["all_to_all"] == plain["all_to_all"]


def test_a_resumed_run_has_the_same_bits_and_on_another_layout_the_same_losses(words):
    run = words.project.train(None, "--stop-after", 2)
    words.project.train(None, "--resume", "--stop-after", 3, out=run.path)
    assert run.losses() == words.losses()[:3]
    words.project.train(layout(4, zero=1), "--resume", out=run.path)
    check_losses(run, words)


@needs_simulator
def test_on_gpus(words, sums):
    with simulated():
        check_sums(sums.train(CUDA | layout(2) | {"train.accumulate": 2}))
        check_losses(words.project.train(CUDA), words)
