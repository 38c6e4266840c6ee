"""The plan is the truth: measured memory, from start-up to the last save."""

import numpy as np
import pytest
from classifier import run_plan
from harness import layout

WIDTH, DEPTH = 1800, 8
WEIGHT_BYTES = 4 * DEPTH * WIDTH**2
STATE = ["optimizer", "parameters"]


@pytest.fixture(scope="module")
def job(shared_project):
    shared_project.write(
        "model.dt",
        f"""
        from nn import Linear

        module Deep():
            layers = [Linear({WIDTH}, {WIDTH}) for _ in range({DEPTH})]

            def forward(x):
                for layer in layers:
                    x = x + tanh(layer(x))
                return (x**2).mean()
        """,
    )
    shared_project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", validation = "train.safetensors", batch_size = 16 }
        train.steps = 2
        optimizer = { name = "sgd", lr = 0.01, momentum = 0.9 }
        """,
    )
    shared_project.arrays(x=np.random.default_rng(0).normal(size=(16, WIDTH)))
    return shared_project


def assert_within_plan(job, plan, run):
    report, summary = job.inspect(plan), run.summary()
    assert summary["planned_bytes"] == report["planned_bytes"]
    for peak, planned, overhead in zip(
        summary["peak_bytes"], report["planned_bytes"], report["overhead_bytes"], strict=True
    ):
        assert overhead < 100 << 20
        assert planned <= peak <= 1.05 * planned + overhead


def test_training_evaluating_saving_and_resuming_stay_within_the_plan(job):
    assert WEIGHT_BYTES > 100e6
    whole, sharded = job.compile(), job.compile(layout(2, 3))
    run = run_plan(job, whole, {}, "--stop-after", 1)
    assert_within_plan(job, whole, run)
    assert_within_plan(job, sharded, run_plan(job, sharded, {}, "--resume", out=run.path))


def test_no_rank_ever_holds_the_whole_model(job):
    settings = {**layout(4, 3), "memory.offload": STATE, "train.steps": 1}
    initialising = job.compile(settings)
    first = run_plan(job, initialising)
    job.run("dtc", "weights", first.path, "-o", "start.safetensors")
    loading = job.compile({**settings, "model.weights": "start.safetensors"})
    for plan, run in ((initialising, first), (loading, run_plan(job, loading))):
        assert_within_plan(job, plan, run)
        assert max(run.summary()["peak_bytes"]) < WEIGHT_BYTES
