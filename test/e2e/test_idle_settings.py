"""Settings that change nothing, or that change under a run, are pointed out."""

import numpy as np
import pytest
from classifier import set_up
from harness import set_flags

SGD = {"optimizer.name": "sgd"}
KFAC = {"preconditioner.name": "kfac"}
SHAMPOO = {"optimizer.name": "shampoo"}


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


def warnings(job, settings):
    flags = ["--emit", "import", *set_flags(settings)]
    return job.run("dtc", "compile", "recipe.toml", *flags).stderr.splitlines()


@pytest.mark.parametrize(
    ("base", "key", "enabling"),
    [
        (SGD, "optimizer.dampening", {"optimizer.momentum": 0.9}),
        (SHAMPOO, "optimizer.grafting_beta2", {"optimizer.grafting_type": "adam"}),
        (KFAC, "preconditioner.damping_alpha", {"preconditioner.damping_schedule": [1]}),
        (
            {**KFAC, "parallel.data": 2},
            "preconditioner.grad_worker_fraction",
            {"preconditioner.comm_method": "hybrid_opt"},
        ),
    ],
)
def test_a_number_that_nothing_uses_is_named(job, base, key, enabling):
    (warning,) = warnings(job, {**base, key: 0.5})
    assert f"--set: {key}: this has no effect" in warning
    assert warnings(job, {**base, key: 0.5, **enabling}) == []


def test_a_default_may_be_spelled_out(job):
    assert warnings(job, {**SGD, "optimizer.dampening": 0}) == []


def test_a_group_behind_a_wider_one_is_named(job):
    groups = '[{ match = ["*"], eps = 0.1 }, { match = ["head.*"], lr = 1.0 }]'
    flags = ["--emit", "import", "--set", f"optimizer.groups={groups}"]
    result = job.run("dtc", "compile", "recipe.toml", *flags)
    (warning,) = result.stderr.splitlines()
    assert "optimizer.groups.1: this group is empty" in warning


def test_a_cosine_that_is_shorter_than_the_run_is_named(job):
    plan = job.compile({"schedule.total_steps": 4})
    for steps, climbs in {5: False, 6: True}.items():
        flags = ["--out", job.fresh("run"), "--set", f"train.steps={steps}"]
        assert ("the cosine climbs again" in job.run("dtc-run", plan, *flags).stderr) == climbs


def test_a_run_resumes_into_and_out_of_f16(job):
    half = {"train.precision": "f16", "train.loss_scale.init_scale": 8}
    run = job.train(None, "--stop-after", 2)
    job.train(half, "--resume", "--stop-after", 4, out=run.path)
    job.train({"train.precision": "f32"}, "--resume", out=run.path)
    assert [line.get("loss_scale") for line in run.lines()] == [None, None, 8, 8, None, None]
    np.testing.assert_allclose(run.losses(), job.train().losses(), rtol=1e-2)


def test_a_message_gives_no_line_in_a_plan(job):
    flags = ["--out", "early", "--set", "schedule.restart_after=3"]
    assert "plan.dtc: schedule.restart_after: " in job.error("dtc", "train", "recipe.toml", *flags)


@pytest.mark.parametrize(
    ("base", "key", "value"),
    [({}, "memory.offload_dir", "scratch"), (KFAC, "preconditioner.include_lstm", True)],
)
def test_a_key_with_nothing_to_act_on_is_named(job, base, key, value):
    (warning,) = warnings(job, {**base, key: value})
    assert f"--set: {key}: this has no effect without" in warning
