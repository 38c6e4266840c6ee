"""Bad data, plans and flags: one message that names file, place and cause, on any ranks."""

import resource
import subprocess

import numpy as np
import pytest
from classifier import examples, run_plan, saved_steps, set_up
from harness import BIN, Run, layout, set_flags


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module", params=[1, 3], ids=["1-rank", "3-ranks"])
def plan(job, request):
    settings = {"data.test": "train.safetensors", "data.shuffle": False}
    return job.compile({**layout(request.param, zero=3), **settings})


def failure(job, plan, settings, status=2, out=None):
    out = out or job.fresh("run")
    result = job.run("dtc-run", plan, "--out", out, *set_flags(settings), status=status)
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_missing_data_leaves_no_folder(job, plan):
    for key in ("data.train", "data.test"):
        message = failure(job, plan, {key: "absent.safetensors"}, out="unused")
        assert f"{job.path}/absent.safetensors: cannot open: No such file" in message
    assert not (job.path / "unused").exists()


def test_truncated_data(job, plan):
    np.savez(job.path / "cut.npz", **examples())
    for file in (job.arrays("cut.safetensors", **examples()), job.path / "cut.npz"):
        file.write_bytes(file.read_bytes()[:-30])
        message = failure(job, plan, {"data.train": file.name})
        assert message.startswith(f"error: {file}: ")
        assert "truncated" in message


def test_data_that_does_not_fit(job, plan):
    job.arrays("wide.safetensors", **{**examples(), "x": np.zeros((36, 5))})
    message = failure(job, plan, {"data.train": "wide.safetensors"})
    assert "wide.safetensors: field 'x': an example is f32[5]" in message
    job.arrays("few.safetensors", **examples(11))
    assert "11 examples do not fill one batch" in failure(
        job, plan, {"data.train": "few.safetensors"}
    )


@pytest.mark.parametrize(
    ("key", "label", "shuffle"), [("data.train", 3, True), ("data.test", -1, False)]
)
def test_a_label_out_of_range_is_named_by_its_row_in_the_file(job, plan, key, label, shuffle):
    data = examples()
    data["y"][22] = label
    file = job.arrays("labels.safetensors", **data)
    message = failure(job, plan, {key: file.name, "data.shuffle": shuffle})
    assert message.startswith(f"error: {file}: row 22 of 'y': ")
    assert f" {label} " in message
    assert "model.dt:9:" in message


def test_a_loss_that_is_not_finite_leaves_the_last_checkpoint_good(job, plan):
    data = examples()
    data["x"][30, 1] = np.nan
    job.arrays("nan.safetensors", **data)
    run = Run(job, job.fresh("run"))
    settings = {"data.train": "nan.safetensors", "save.every": 1, "save.keep": 1}
    assert "step 3: the loss is NaN" in failure(job, plan, settings, status=1, out=run.path)
    assert (saved_steps(run), len(run.lines())) == ([2], 2)
    np.testing.assert_equal(run.weights(), run_plan(job, plan, None, "--stop-after", 2).weights())


def test_a_damaged_plan(job, plan):
    intact, damaged = plan.read_bytes(), job.path / "damaged.dtc"
    for contents, cause in {
        intact[:-1]: "truncated",
        intact[:500] + bytes([intact[500] ^ 1]) + intact[501:]: "checksum",
        (job.path / "recipe.toml").read_bytes(): "not a plan",
    }.items():
        damaged.write_bytes(contents)
        for message in (failure(job, damaged, {}), job.error("dtc", "inspect", damaged)):
            assert message.startswith(f"error: {damaged}: byte")
            assert cause in message


def test_settings_that_a_plan_cannot_take(job, plan):
    assert "data.batch_size: a compiled plan cannot change this key; recompile" in failure(
        job, plan, {"data.batch_size": 6}
    )
    assert "did you mean 'steps'" in failure(job, plan, {"train.stesp": 6})


def test_flags_are_checked_and_none_is_ignored(job):
    for flags, words in {
        ("--threads", "0"): "--threads: expected a whole number",
        ("--stop-after", "1.5"): "--stop-after: expected a whole number",
        ("--max-restarts", "-1"): "--max-restarts: expected a whole number",
        ("--from", ""): "--from: expected a path",
        ("--trace-steps", "3"): "--trace-steps requires --trace",
        ("--resmue",): "--resmue",
    }.items():
        assert words in job.error("dtc-run", "plan", "--out", "unused", *flags)
        assert words in job.error("dtc", "train", "recipe.toml", "--out", "unused", *flags)
    assert "recipe.toml: cannot create" in job.error(
        "dtc", "train", "recipe.toml", "--out", "recipe.toml"
    )


def test_a_write_that_fails_fails_the_run(job):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    run = Run(job, job.fresh("run"))
    settings = {"train.steps": 5000, "log.tensorboard": False}
    command = [BIN / "dtc-run", job.compile(), "--out", run.path, *set_flags(settings)]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert result.returncode == 1
    assert result.stderr == f"error: {run.path}/metrics.jsonl: cannot write: File too large\n"
    assert saved_steps(run) == []
