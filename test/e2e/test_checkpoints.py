"""Starting from another run, the best checkpoint, frozen weights, and damage."""

import json
import shutil

import numpy as np
import pytest
from classifier import assert_same, examples, history, run_plan, saved_steps, set_up
from harness import Run, layout, set_flags


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def plan(job):
    return job.compile({"data.validation": "train.safetensors"})


@pytest.fixture(scope="module")
def first(job, plan):
    return run_plan(job, plan, {"save.every": 2})


def test_a_run_from_another_goes_on_with_the_same_data(job, plan, first):
    second = run_plan(job, plan, None, "--from", f"{first.path}:2")
    assert [line["step"] for line in second.lines()] == [3, 4, 5, 6]
    assert second.losses() == first.losses()[2:]
    assert second.lines()[0]["lifetime_loss"] == first.losses()[2]
    np.testing.assert_equal(second.weights(), first.weights())


def test_new_data_starts_at_its_beginning_and_resumes_without_the_other_run(job, first):
    source = shutil.copytree(first.path, job.fresh("source"))
    job.arrays("next.safetensors", **examples(15))
    data = {"data.train": "next.safetensors", "data.batch_size": 5, "data.shuffle": False}
    plan = job.compile({**data, **layout(2, zero=3), "train.epochs": 2})
    unbroken = run_plan(job, plan, None, "--from", f"{source}:4")
    lines = unbroken.lines()
    assert [(line["step"], line["epoch"]) for line in lines] == [
        (5 + n, 1 + n // 3) for n in range(6)
    ]
    assert [line["examples_seen"] for line in lines] == [31, 31 << 5, 31 << 10] * 2
    assert [line["step"] for line in unbroken.lines("epoch")] == [7, 10]

    broken = run_plan(job, plan, None, "--from", f"{source}:4", "--stop-after", 1)
    shutil.rmtree(source)
    run_plan(job, plan, None, "--resume", "--from", source, "--stop-after", 6, out=broken.path)
    assert_same(run_plan(job, plan, None, "--resume", out=broken.path), unbroken)


def test_a_start_that_makes_no_sense_is_refused(job, plan, first):
    def refusal(plan, source, settings=None):
        out = job.fresh("run")
        return job.error("dtc-run", plan, "--out", out, "--from", source, *set_flags(settings))

    assert "train.steps: the run would end at step 6" in refusal(plan, first.path)
    assert "has checkpoints of step 2, 4, 6" in refusal(plan, f"{first.path}:3")
    assert "no best checkpoint" in refusal(plan, f"{first.path}:best")
    assert "absent: not the folder of a run" in refusal(plan, "absent")
    sgd = job.compile({"optimizer.name": "sgd"})
    assert "--from needs the same model and optimizer" in refusal(sgd, f"{first.path}:2")


@pytest.mark.parametrize(("mode", "pick"), [("min", min), ("max", max)])
def test_the_best_checkpoint_stays_beside_the_newest(job, plan, mode, pick):
    settings = {"train.steps": 12, "eval.every": 1, "save.every": 5, "save.keep": 1}
    settings |= {"optimizer.lr": 1.5, "save.best.metric": "loss", "save.best.mode": mode}
    run = run_plan(job, plan, settings, "--stop-after", 7)
    run_plan(job, plan, settings, "--resume", out=run.path)
    best = pick(run.lines("validation"), key=lambda line: line["loss"])
    assert saved_steps(run) == sorted({best["step"], 12})
    assert run.summary()["best"] == {"metric": "loss", "step": best["step"], "value": best["loss"]}
    stopped = run_plan(job, plan, settings, "--stop-after", best["step"])
    np.testing.assert_equal(run.weights(step="best"), stopped.weights())


def test_the_test_set_gets_the_best_weights(job, plan):
    settings = {"data.test": "train.safetensors", "eval.every": 1, "optimizer.lr": 1.5}
    run = run_plan(job, plan, {**settings, "save.best.metric": "loss", "save.best.mode": "max"})
    best = max(run.lines("validation"), key=lambda line: line["loss"])
    (test,) = run.lines("test")
    assert (test["step"], test["best_step"], test["loss"]) == (6, best["step"], best["loss"])
    assert best["step"] < 6
    np.testing.assert_equal(run.weights(), run_plan(job, plan, settings).weights())


def test_a_best_that_cannot_be_found_is_refused_before_training(job, plan):
    for settings, words in [
        ({"save.best.metric": "acuracy", "save.best.mode": "max"}, "it reports loss, accuracy"),
        ({"save.best.metric": "accuracy"}, 'save.best.mode: expected "min" or "max"'),
        ({"save.best.metric": "loss", "data.validation": ""}, "give data.validation"),
    ]:
        assert words in job.error("dtc-run", plan, "--out", "unused", *set_flags(settings))


def test_damaged_checkpoints_are_named_and_the_one_before_is_used(job):
    plan = job.compile({**layout(2, zero=3), "save.every": 2})
    unbroken = run_plan(job, plan)
    run = Run(job, shutil.copytree(unbroken.path, job.fresh("run")))
    shard = run.path / "checkpoints/step-00000006/rank-00001.safetensors"
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))
    manifest = run.path / "checkpoints/step-00000004/manifest.json"
    manifest.write_text(manifest.read_text().replace('"step":4', '"step":5'))
    assert f"{shard}: " in job.error("dtc", "weights", run.path, "-o", "unused")

    warnings = job.run("dtc-run", plan, "--out", run.path, "--resume").stderr.splitlines()
    assert [line.split(": ")[1] for line in warnings] == [str(shard), str(manifest)]
    assert all("Using step 2" in line for line in warnings)
    assert len(list(run.path.glob("checkpoints/*.damaged"))) == 2
    assert_same(run, unbroken)

    # What a later release wrote is not damaged, and must not be passed over.
    manifest = shard.with_name("manifest.json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))
    assert "update dtc" in job.error("dtc-run", plan, "--out", run.path, "--resume")


def set_up_adapter(project, base):
    project.write(
        "job/model.dt",
        """
        module Net():
            base, adapter = Parameter(zeros(4, 9001)), Parameter(zeros(4))

            def forward(x):
                return (((x + adapter) @ base) ** 2).mean()
        """,
    )
    project.arrays("job/train.safetensors", x=examples()["x"])
    project.arrays("job/base.safetensors", base=base)
    project.write(
        "job/recipe.toml",
        """
        data = { train = "train.safetensors", batch_size = 12 }
        train.steps = 4
        [model]
        source = "model.dt"
        weights = "base.safetensors"
        fresh = ["adapter"]
        frozen = ["base"]
        """,
    )


def test_frozen_weights_are_referred_to_by_their_hash(project):
    base = np.random.default_rng(0).normal(size=(4, 9001)).astype(np.float16)
    set_up_adapter(project, base)
    plan = project.compile(layout(2, zero=3), recipe="job/recipe.toml")
    unbroken = run_plan(project, plan)
    run = run_plan(project, plan, None, "--stop-after", 2, out=project.path / "job/run")
    assert sum(file.stat().st_size for file in run.path.glob("checkpoints/*/*")) < base.nbytes / 5
    np.testing.assert_equal(run.weights()["base"], base)
    assert "would be lost" in project.error(
        "dtc", "weights", run.path, "-o", "job/base.safetensors"
    )
    # In a file that has been written again, the same values may lie elsewhere.
    project.arrays("job/base.safetensors", before=np.ones(5), base=base)
    np.testing.assert_equal(run.weights()["base"], base)

    project.arrays("job/base.safetensors", base=-base)
    resume = ["dtc-run", plan, "--out", run.path, "--resume"]
    for command in (resume, ["dtc", "weights", run.path, "-o", "unused"]):
        assert "base.safetensors: tensor 'base': its hash is not" in project.error(*command)
    assert list(run.weights("--trainable")) == ["adapter"]

    # The same values will do, in any file and type.
    project.arrays("wide.safetensors", base=base.astype(np.float32))
    project.run(*resume, "--set", "model.weights=wide.safetensors")
    assert history(run) == history(unbroken)

    project.arrays("job/base.safetensors", base=base)
    moved = project.path / "moved"
    moved.mkdir()
    shutil.move(project.path / "wide.safetensors", moved)
    assert "--frozen-dir" in project.error("dtc", "weights", run.path, "-o", "unused")
    np.testing.assert_equal(run.weights("--frozen-dir", moved), unbroken.weights())


def test_a_run_and_its_frozen_weights_may_move_together(project):
    base = np.ones((4, 9001), np.float32)
    set_up_adapter(project, base)
    project.train(recipe="job/recipe.toml", out="job/run")
    moved = (project.path / "job").rename(project.path / "moved")
    np.testing.assert_equal(Run(project, moved / "run").weights()["base"], base)


def test_a_copy_for_the_background_is_made_only_where_memory_has_room(job, plan, project):
    assert run_plan(job, plan, {"save.every": 1}).summary()["background_saves"]
    project.write(
        "model.dt",
        """
        module Net():
            w = Parameter(zeros(1, 24 * 2**20))

            def forward(x):
                return (w * x.mean()).mean()
        """,
    )
    project.arrays(x=np.ones(4))
    settings = {"data.train": "train.safetensors", "data.batch_size": 2, "train.steps": 2}
    settings |= {"optimizer.name": "sgd", "save.every": 1, "save.keep": 1}
    run = project.train(settings, recipe="model.dt")
    summary = run.summary()
    assert not summary["background_saves"]
    # The one tensor alone is more than this.
    assert summary["peak_bytes"][0] - summary["planned_bytes"][0] < 64 << 20
    shutil.rmtree(run.path)
    for spare_mib, has_room in {150: False, 250: True}.items():
        budget = summary["planned_bytes"][0] + (spare_mib << 20)
        run = project.train({**settings, "memory.budget": budget}, recipe="model.dt")
        assert run.summary()["background_saves"] == has_room
        assert run.summary()["peak_bytes"][0] <= budget
        shutil.rmtree(run.path)
