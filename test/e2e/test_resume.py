"""Stopping, being stopped, and going on."""

import shutil
import signal

import numpy as np
import pytest
from classifier import assert_same, endless_run, examples, history, run_plan, saved_steps, set_up
from harness import layout, read_safetensors, set_flags


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plans(job):
    """By the number of ranks."""
    evaluation = {"data.validation": "train.safetensors", "data.test": "train.safetensors"}
    zeros = {1: 0, 2: 3, 3: 1, 4: 3}
    return {n: job.compile({**layout(n, zero), **evaluation}) for n, zero in zeros.items()}


def stopped(job, plan, step, settings=None):
    return run_plan(job, plan, settings, "--stop-after", step)


def resume(run, plan, settings=None, *flags):
    return run_plan(run.project, plan, settings, "--resume", *flags, out=run.path)


def refusal(run, plan, settings=None):
    return run.project.error("dtc-run", plan, "--out", run.path, "--resume", *set_flags(settings))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_resumed_anywhere_has_the_bits_of_an_unbroken_one(job, plans, ranks):
    run = stopped(job, plans[ranks], 2)
    assert (len(run.lines()), run.lines("test"), run.summary()["steps"]) == (2, [], 2)
    before = run.lines()
    for step in (3, 1, 4):
        resume(run, plans[ranks], None, "--stop-after", step)
    resume(run, plans[ranks])
    resume(run, plans[ranks])
    assert run.lines()[:2] == before
    assert_same(run, run_plan(job, plans[ranks], None, "--resume"))


@pytest.mark.parametrize("ranks", [3, 1])
def test_another_layout_goes_on_with_the_same_examples_and_state(job, plans, ranks):
    unbroken = run_plan(job, plans[4])
    run = resume(stopped(job, plans[4], 2), plans[ranks])
    for line, expected in zip(run.lines(), unbroken.lines(), strict=True):
        assert line["examples_seen"] == expected["examples_seen"]
        assert line["loss"] == pytest.approx(expected["loss"], rel=1e-5)
    for name, expected in unbroken.weights().items():
        np.testing.assert_allclose(run.weights()[name], expected, atol=1e-5)


def test_a_checkpoint_holds_the_optimizers_state_under_logical_names(job, plans):
    checkpoint = stopped(job, plans[1], 1).path / "checkpoints" / "step-00000001"
    tensors = read_safetensors(checkpoint / "rank-00000.safetensors")
    slots = [
        tensor for name, tensor in tensors.items() if name.startswith("optimizer/head.weight/")
    ]
    assert [slot.shape for slot in slots] == [(3, 7), (3, 7)]


def test_steps_after_the_last_checkpoint_stand_once(job, plans):
    run = run_plan(job, plans[2], {"save.every": 2})
    # As if it had been killed while it saved step 4, in the middle of a line of the log.
    checkpoints = run.path / "checkpoints"
    shutil.rmtree(checkpoints / "step-00000006")
    (checkpoints / "step-00000004" / "manifest.json").unlink()
    (checkpoints / "step-00000004").rename(checkpoints / "step-00000004.partial")
    with (run.path / "metrics.jsonl").open("a") as log:
        log.write('{"split": "tra')
    resume(run, plans[2], {"save.every": 2})
    assert saved_steps(run) == [2, 4, 6]
    assert not list(checkpoints.glob("*.partial"))
    assert_same(run, run_plan(job, plans[2]))


@pytest.mark.parametrize(
    ("ranks", "number"),
    [(1, signal.SIGINT), (1, signal.SIGHUP), (2, signal.SIGTERM), (2, signal.SIGUSR1)],
)
def test_a_signal_saves_the_last_step_and_exits_3(job, plans, ranks, number):
    with endless_run(job, plans[ranks]) as (run, process):
        process.send_signal(number)
        assert (process.wait(120), process.stderr.read()) == (3, "")
    assert saved_steps(run) == [run.lines()[-1]["step"]] == [run.summary()["steps"]]
    assert run.lines("test") == []


def test_a_folder_is_neither_shared_nor_overwritten(job, plans):
    with endless_run(job, plans[1]) as (run, process):
        assert "another run is using this folder" in refusal(run, plans[1])
        process.terminate()
        assert process.wait(120) == 3
    before = history(run)
    assert "--resume" in job.error("dtc-run", plans[2], "--out", run.path)
    assert "--resume" in job.error("dtc", "train", "recipe.toml", "--out", run.path)
    assert history(run) == before


def test_a_longer_run_says_that_its_schedule_changes(job, plans):
    run = run_plan(job, plans[1])
    flags = ["--resume", "--set", "train.steps=8"]
    assert "8 steps instead of 6" in job.run("dtc-run", plans[1], "--out", run.path, *flags).stdout
    assert [line["step"] for line in run.lines("test")] == [8]
    assert "has done 8 steps, more than the 6" in refusal(run, plans[1], {"train.steps": 6})


def test_a_resume_that_would_not_continue_the_run_is_refused(job, plans):
    run = stopped(job, plans[2], 2)
    before = history(run)
    job.arrays("more.safetensors", **examples(40))
    assert "seed was 0 and is now 1" in refusal(run, plans[2], {"seed": 1})
    assert "was 36 and is now 40" in refusal(run, plans[2], {"data.train": "more.safetensors"})
    assert "tensor 'optimizer/" in refusal(run, job.compile({"optimizer.name": "sgd"}))
    shard = run.path / "checkpoints" / "step-00000002" / "rank-00001.safetensors"
    shard.write_bytes(shard.read_bytes()[:-1])
    for message in (refusal(run, plans[3]), job.error("dtc", "weights", run.path, "-o", "w")):
        assert f"{shard}: byte" in message
        assert "truncated" in message
    assert history(run) == before
