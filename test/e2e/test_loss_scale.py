"""Dynamic loss scaling under f16, and gradients that travel in 16 bits."""

import contextlib
import re

import classifier
import numpy as np
import pytest
from halves import HALVES, mixed, rounded
from harness import Run, layout, read_safetensors, set_flags
from simulator import CUDA, needs_simulator, simulated

# Row i of the batch gives row i of w the gradient t[i], which is rounded to f16 on its way.
MODEL = """
    from nn import BatchNorm1d, Linear

    module Model():
        layer, norm = Linear(2, 2, bias=False), BatchNorm1d(2, affine=False)

        def forward(x, t):
            norm(x)
            return (layer(x) * t).sum()
    """
RECIPE = """
    model.source = "model.dt"
    data = { train = "train.safetensors", batch_size = 2, shuffle = false }
    train = { precision = "f16", loss_scale = { init_scale = 1024 } }
    optimizer = { name = "adam", lr = 0.1 }
    save = { every = 1, keep = 10 }
    """
HUGE = 1e4
TARGETS = [{}, pytest.param(CUDA, marks=needs_simulator)]


def prepare(project, overflows):
    """One step for each entry. Where it is true, one gradient of the second row overflows."""
    t = np.ones((len(overflows), 2, 2))
    t[np.array(overflows, dtype=bool), 1, 1] = HUGE
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(x=np.tile(np.eye(2), (len(overflows), 1)), t=t.reshape(-1, 2))
    return {"train.steps": len(overflows)}


def skipped(run):
    return [line.get("skipped", False) for line in run.lines()]


def scales(run):
    return [line["loss_scale"] for line in run.lines()]


def saved(run, step):
    """The bytes of each tensor of a checkpoint, in each file that holds a part of it."""
    (folder,) = (run.path / "checkpoints").glob(f"step-*{step}")
    return {
        (name, file.name): array.tobytes()
        for file in folder.glob("*.safetensors")
        for name, array in read_safetensors(file).items()
    }


def changed(run, step):
    before, after = saved(run, step - 1), saved(run, step)
    return {name for name, file in after if after[name, file] != before[name, file]}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("zero", [0, 3])
def test_overflow_on_one_rank_drops_the_step_on_all(project, zero, target):
    settings = prepare(project, [False, True, False]) | {"train.clip_grad_norm": 100}
    with simulated() if target else contextlib.nullcontext():
        run = project.train(settings | layout(2, zero) | target)
    assert skipped(run) == [False, True, False]
    assert scales(run) == [1024, 1024, 512]
    assert changed(run, 2) == {"optimizer/loss_scale", "optimizer/good_steps"}
    # With a constant gradient, Adam moves by its rate only if it counts its updates right.
    moved = run.weights(step=1)["layer.weight"] - run.weights()["layer.weight"]
    np.testing.assert_allclose(moved, 0.1, rtol=1e-5)


def test_the_schedule_goes_on_during_a_dropped_step(project):
    settings = prepare(project, [False, True, False]) | {
        "optimizer.name": "sgd",
        "optimizer.lr": 0.3,
        "schedule.name": "cosine",
        "schedule.warmup_steps": 2,
    }
    run = project.train(settings)
    assert [line["lr"] for line in run.lines()] == pytest.approx([0.1, 0.2, 0.3])
    moved = run.weights(step=1)["layer.weight"] - run.weights()["layer.weight"]
    np.testing.assert_allclose(moved, 0.3, rtol=1e-6)
    counts = [data for (name, _), data in saved(run, 3).items() if name == "optimizer/step"]
    assert counts == [np.int64(2).tobytes()]


@pytest.mark.parametrize(
    "settings",
    [{"optimizer.name": "shampoo"}, {"preconditioner.name": "kfac"}, {"optimizer.name": "lamb"}],
    ids=lambda settings: next(iter(settings.values())),
)
def test_no_optimizer_sees_a_dropped_step(project, settings):
    settings = settings | layout(2, 1)
    steps = prepare(project, [True] * 5 + [False, True, False])
    result = project.run(
        "dtc", "train", "recipe.toml", "--out", "run", *set_flags(settings | steps)
    )
    assert "warning" not in result.stderr
    plain = project.train(settings | prepare(project, [False, False]))
    dropping = Run(project, project.path / "run")
    assert skipped(dropping).count(True) == 6
    np.testing.assert_array_equal(
        dropping.weights()["layer.weight"], plain.weights()["layer.weight"]
    )


def test_the_scale_grows_after_good_steps_and_survives_a_resume(project):
    settings = prepare(project, [False] * 4 + [True] + [False] * 4)
    plan = project.compile(settings | layout(2, 3))
    # These need no recompile.
    changes = {
        "train.loss_scale.init_scale": 64,
        "train.loss_scale.growth_interval": 3,
        "train.loss_scale.growth_factor": 4,
        "train.loss_scale.backoff_factor": 0.125,
    }
    whole = classifier.run_plan(project, plan, changes)
    assert scales(whole) == [64, 64, 64, 256, 256, 32, 32, 32, 128]
    parts = classifier.run_plan(project, plan, changes, "--stop-after", 7)
    classifier.run_plan(project, plan, changes, "--resume", out=parts.path)
    assert classifier.history(parts) == classifier.history(whole)
    assert saved(parts, 9) == saved(whole, 9)


def test_the_scale_does_not_grow_to_infinity(project):
    prepare(project, [False])
    project.arrays(x=np.eye(2), t=np.zeros((2, 2)))
    run = project.train(
        mixed("f16", 2.0**126) | {"train.loss_scale.growth_interval": 1, "train.steps": 3}
    )
    assert scales(run) == pytest.approx([2.0**126, 2.0**127, 2.0**127])
    assert skipped(run) == [False] * 3


def test_fifty_dropped_steps_in_a_row_fail_the_run(project):
    prepare(project, [False])
    project.arrays(x=np.full((2, 2), 1e5), t=np.ones((2, 2)))
    flags = set_flags({"train.steps": 60, "save.every": 100})
    assert "50" in project.error("dtc", "train", "recipe.toml", "--out", "run", *flags, status=1)


def test_a_run_starts_from_one_in_another_precision(project):
    classifier.set_up(project)
    first = project.train({"train.steps": 2})
    exact = project.train({"train.steps": 6}, "--from", first.path)
    second = project.train(mixed("f16", 256) | {"train.steps": 4}, "--from", first.path)
    assert scales(second) == [256, 256]
    assert second.losses()[0] == pytest.approx(exact.losses()[0], rel=2e-3)
    assert len(project.train(mixed("bf16"), "--from", second.path).losses()) == 2


def prepare_sums(project, x):
    project.write(
        "model.dt",
        """
        module Model():
            w = Parameter(zeros(6))

            def forward(x):
                return (x * w).sum(1).mean()
        """,
    )
    project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", batch_size = 2, shuffle = false }
        train.steps = 1
        optimizer = { name = "sgd", lr = 1.0 }
        """,
    )
    project.arrays(x=x)


@pytest.mark.parametrize(
    ("half", "zero", "target"),
    [("f16", 0, {}), ("bf16", 2, {}), pytest.param("f16", 3, CUDA, marks=needs_simulator)],
)
def test_each_rank_rounds_its_own_mean_gradient_over_the_factor(project, half, zero, target):
    # The first column is in f16's range only once divided, and the last is subnormal then.
    x = np.random.default_rng(0).uniform(0.5, 1, size=(2, 6)) * [2e5, 100, 1, 1, 1e-2, 1e-5]
    prepare_sums(project, x)
    settings = {"parallel.gradient_compression": half, "parallel.gradient_predivide_factor": 8}
    with simulated() if target else contextlib.nullcontext():
        run = project.train(settings | layout(2, zero) | target)
    expected = rounded(rounded(x / 8, half).sum(0), half) * 8 / 2
    np.testing.assert_array_equal(-run.weights()["w"], expected)


@pytest.mark.parametrize("half", HALVES)
def test_only_the_gradients_of_parameters_are_compressed(project, half):
    prepare(project, [False])
    project.write("model.dt", MODEL.replace("layer(x) * t", "norm(layer(x)) * t"))
    project.write("recipe.toml", RECIPE.replace("train = { precision", "# "))
    flags = set_flags({"parallel.gradient_compression": half} | layout(2))
    code = project.run("dtc", "compile", "recipe.toml", "--emit", "sharding", *flags).stdout
    sent = re.findall(r"all_reduce sum .* -> tensor<(\S+)>", code)
    assert [kind for kind in sent if not kind.endswith("f32")] == [f"2x2x{half}"]
    # Batch norm's statistics, and their gradients.
    assert sent.count("2xf32") + sent.count("1x2xf32") >= 4


def test_compression_on_one_rank_is_pointed_out(project):
    prepare_sums(project, np.ones((2, 6)))
    flags = set_flags({"parallel.gradient_compression": "f16"})
    result = project.run("dtc", "compile", "recipe.toml", "-o", "plan", *flags)
    assert "no gradient travels between ranks" in result.stderr
