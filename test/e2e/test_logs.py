"""What metrics.jsonl says beyond the model's own numbers, and the timeline."""

import contextlib
import itertools
import json
import tomllib

import numpy as np
import pytest
from classifier import run_plan, set_up
from harness import layout
from simulator import CUDA, needs_simulator, simulated


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plan(job):
    return job.compile()


def test_means_of_the_loss_and_the_fractional_epoch(job, plan):
    run = run_plan(job, plan, {"log.smoothing": 0.5})
    losses = run.losses()
    for n, line in enumerate(run.lines(), 1):
        assert line["lifetime_loss"] == pytest.approx(np.mean(losses[:n]))
        assert line["smoothed_loss"] == pytest.approx(
            np.average(losses[:n], weights=2 ** np.arange(n))
        )
        assert line["fractional_epoch"] == pytest.approx(n / 3)
        assert 0 <= line["data_ms"] <= line["step_ms"]
    assert set(run.lines("epoch")[0]) == {"split", "step", "epoch"} | {
        "loss",
        "accuracy",
        "examples_seen",
    }


def test_hyperparameters_stand_where_they_change_and_the_recipe_is_kept(job, plan):
    run = run_plan(job, plan, None, "--stop-after", 2)
    run_plan(job, plan, {"optimizer.lr": 0.25}, "--resume", "--stop-after", 4, out=run.path)
    settings = {"optimizer.lr": 0.25, "log.hyperparameters": True}
    run_plan(job, plan, settings, "--resume", out=run.path)
    rates = [line.get("optimizer.lr") for line in run.lines()]
    assert rates == [0.05, None, 0.25, None, 0.25, 0.25]
    assert run.lines()[0]["optimizer.betas.1"] == 0.999

    kept = run.path / "recipe.resolved.toml"
    assert tomllib.loads(kept.read_text())["optimizer"]["lr"] == 0.25
    assert job.train(recipe=kept).losses() == run_plan(job, plan, settings).losses()


def test_the_norm_of_the_gradient_is_logged_on_request(job, plan):
    assert "grad_norm" not in run_plan(job, plan).lines()[0]
    settings = {"optimizer.name": "sgd", "optimizer.lr": 1, "schedule.name": "constant"}
    run = job.train({**settings, **layout(2, zero=3), "log.grad_norm": True, "save.every": 1})
    before, after = run.weights(step=5), run.weights(step=6)
    change = np.concatenate([(after[name] - before[name]).ravel() for name in before])
    assert run.lines()[5]["grad_norm"] == pytest.approx(np.linalg.norm(change), rel=1e-4)


@pytest.mark.parametrize("target", [{}, pytest.param(CUDA, marks=needs_simulator)])
def test_the_timeline_has_every_rank_and_changes_no_bit(job, target):
    with simulated() if target else contextlib.nullcontext():
        plan = job.compile({**layout(2, zero=3), **target, "save.every": 2})
        run = run_plan(job, plan, None, "--trace", "trace.json", "--trace-steps", 3)
        assert run.losses() == run_plan(job, plan).losses()
    events = json.loads((job.path / "trace.json").read_text())["traceEvents"]
    names = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert names >= {"rank 0", "rank 1", "loop", "compute"}
    for rank in (0, 1):
        slices = [event for event in events if event["ph"] == "X" and event["pid"] == rank]
        loop = [(each["name"], each["args"]["step"]) for each in slices if each["cat"] == "loop"]
        assert loop == [("step", 1), ("step", 2), ("save", 2), ("step", 3)]
        for step in (1, 2, 3):
            found = {(e["name"], e["cat"]) for e in slices if e["args"]["step"] == step}
            assert found >= set(itertools.product(["hidden", "head"], ["forward", "backward"]))
        assert "reduce_scatter" in {each["args"].get("op") for each in slices}
        for track in {each["tid"] for each in slices}:
            spans = [(e["ts"], e["ts"] + e["dur"]) for e in slices if e["tid"] == track]
            times = np.ravel(spans)
            assert times[0] >= 0
            assert times[-1] > times[0]
            assert np.diff(times).min() > -1e-6
