"""Steps, files and results are not lost, and nothing on the command line means something else."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from classifier import (
    MODEL,
    assert_same,
    endless_run,
    examples,
    run_plan,
    saved_steps,
    set_up,
    wait_for,
)
from harness import BIN, ENVIRONMENT, Run, layout, read_safetensors, set_flags
from PIL import Image
from simulator import CUDA, needs_simulator, simulated


@pytest.fixture(scope="module")
def job(shared_project):
    return set_up(shared_project)


@pytest.fixture(scope="module")
def run(job):
    return job.train({"data.validation": 0.25, "eval.outputs": ["x"], "save.every": 3})


def test_a_run_saves_by_the_clock(job):
    with endless_run(job, job.compile(layout(2)), {"save.every": "1 second"}) as (run, process):
        wait_for(lambda: process.poll() is not None or saved_steps(run))
        assert process.poll() is None


@pytest.mark.parametrize(("key", "saved"), [("data.train", 2), ("data.validation", 3)])
def test_a_bad_row_saves_and_the_mended_run_has_the_bits_of_an_unbroken_one(job, key, saved):
    data = examples()
    data["y"][30] = 3
    job.arrays("rows.safetensors", **data)
    settings = {"data.validation": "train.safetensors", key: "rows.safetensors"}
    plan = job.compile({**layout(2, zero=3), "data.shuffle": False, **settings})
    run = Run(job, job.fresh("run"))
    message = job.error("dtc-run", plan, "--out", run.path)
    assert "row 30 of 'y'" in message and f"saved after step {saved}" in message
    assert saved_steps(run)[-1] == saved
    job.arrays("rows.safetensors", **examples())
    assert_same(run_plan(job, plan, None, "--resume", out=run.path), run_plan(job, plan))


@needs_simulator
@pytest.mark.parametrize(
    ("key", "earlier", "saved"),
    [("data.train", 0, 2), ("data.train", 1, 2), ("data.train", 2, 2), ("data.validation", 1, 4)],
)
def test_a_gpu_that_ran_past_a_bad_row_saves_the_last_good_step(job, key, earlier, saved):
    data = examples()
    data["y"][30] = 3
    job.arrays("rows.safetensors", **data)
    settings = {"data.validation": "train.safetensors", key: "rows.safetensors", "eval.every": 4}
    plan = job.compile({**CUDA, **layout(2, zero=3), "data.shuffle": False, **settings})
    run = Run(job, job.fresh("run"))
    with simulated():
        if earlier:
            run_plan(job, plan, None, "--stop-after", earlier, out=run.path)
        assert "row 30 of 'y'" in job.error("dtc-run", plan, "--out", run.path, "--resume")
        assert saved_steps(run)[-1] == saved
        job.arrays("rows.safetensors", **examples())
        assert_same(run_plan(job, plan, None, "--resume", out=run.path), run_plan(job, plan))


def test_all_ranks_save_when_one_cannot_read_its_row(project):
    model = "module Net():\n    w = Parameter(ones(4))\n    def forward(image):\n"
    project.write("model.dt", model + "        return w.sum() * image.mean()\n")
    (project.path / "images/a").mkdir(parents=True)
    for n in range(6):
        Image.new("RGB", (2, 2), "red").save(project.path / f"images/a/{n}.png")
    last = project.path / "images/a/5.png"
    last.write_bytes(last.read_bytes()[:45])
    settings = {"data.format": "image_folder", "data.train": "images", "data.shuffle": False}
    settings |= {"data.batch_size": 2, "train.steps": 3, **layout(2, zero=3)}
    message = project.error("dtc", "train", "model.dt", "--out", "run", *set_flags(settings))
    assert "5.png: the PNG image is truncated" in message
    assert saved_steps(Run(project, project.path / "run")) == [2]


def test_a_run_under_nohup_outlives_its_terminal(job):
    run = Run(job, job.fresh("run"))
    command = ["nohup", BIN / "dtc-run", job.compile(), "--out", run.path]
    command += set_flags({"train.steps": 10**9, "save.every": 100})
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: saved_steps(run))
            process.send_signal(signal.SIGHUP)
            later = max(saved_steps(run)) + 300
            wait_for(lambda: process.poll() is not None or max(saved_steps(run)) > later)
            assert process.poll() is None
        finally:
            process.kill()


def test_no_output_replaces_an_input_under_any_name(job, run):
    job.write("helper.dt", "ONE = 1\n")
    job.write("importer.dt", "    import helper\n" + MODEL)
    os.link(job.path / "recipe.toml", job.path / "hard")
    (job.path / "soft").symlink_to("train.safetensors")
    (job.path / "shards").mkdir()
    job.arrays("shards/a.safetensors", **examples())
    plan, old = run.path / "plan.dtc", run.path / "checkpoints/step-00000003/manifest.json"
    for victim, command in [
        ("hard", ["dtc", "compile", "recipe.toml", "-o"]),
        ("helper.dt", ["dtc", "compile", "recipe.toml", "--set=model.source=importer.dt", "-o"]),
        ("soft", ["dtc", "compile", "recipe.toml", "-o"]),
        ("model.dt", ["dtc", "data", "recipe.toml", "-o"]),
        ("shards/a.safetensors", ["dtc", "data", "recipe.toml", "--set=data.train=shards", "-o"]),
        ("shards/a.safetensors", ["dtc", "predict", run.path, "--data=shards/*", "-o"]),
        ("recipe.toml", ["dtc", "train", "recipe.toml", "--out=unused", "--trace"]),
        (plan, ["dtc-run", plan, "--out=unused", "--trace"]),
        (plan, ["dtc", "inspect", plan, "--html"]),
        (old, ["dtc", "weights", run.path, "-o"]),
        (run.path / "metrics.jsonl", ["dtc", "weights", run.path, "-o"]),
        ("train.safetensors", ["dtc", "weights", run.path, "-o"]),
    ]:
        before = (job.path / victim).read_bytes()
        assert "would be lost" in job.error(*command, victim)
        assert (job.path / victim).read_bytes() == before
    assert "a part of the run" in job.error("dtc-run", plan, "--out=r", "--trace=r/metrics.jsonl")


def test_an_output_keeps_the_mode_and_the_link_of_the_file_that_it_replaces(job, run):
    private = job.write("private", "")
    private.chmod(0o640)
    (job.path / "latest").symlink_to(private.name)
    job.run("dtc", "weights", run.path, "-o", "latest")
    assert (job.path / "latest").is_symlink() and private.stat().st_mode & 0o777 == 0o640
    np.testing.assert_equal(read_safetensors(private), run.weights())


def test_a_failed_write_to_standard_output_is_a_failure(job, run):
    two, trained = job.compile({**layout(2), "data.validation": 0.25}), Run(job, job.fresh("run"))
    for program, *arguments in [
        ["dtc", "--help"],
        ["dtc", "inspect", two, "--json"],
        ["dtc-run", two, "--evaluate"],
        ["dtc-run", two, "--out", trained.path],
    ]:
        with Path("/dev/full").open("w") as full:
            pipes = {"stdout": full, "stderr": subprocess.PIPE}
            result = subprocess.run([BIN / program, *arguments], text=True, **pipes)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "cannot write" in result.stderr
    assert saved_steps(trained) == [6]


def test_training_goes_on_when_nobody_reads_its_progress(job):
    reader, writer = os.pipe()
    os.close(reader)
    command = [BIN / "dtc-run", job.compile(), "--out", job.fresh("run")]
    assert subprocess.run(command, stdout=writer).returncode == 0
    os.close(writer)


def test_a_weight_that_f16_cannot_hold_is_refused(project):
    model = "module Net(b):\n    w, big = Parameter(ones(1)), Buffer(ones(2) * b)\n"
    project.write("model.dt", model + "    def forward(x):\n        return (w * x / big[0]).mean()")
    project.arrays(x=np.ones(32))
    settings = {"data.train": "train.safetensors", "train.steps": 1}
    fits, not_quite = (
        project.train({**settings, "model.args.b": b}, recipe="model.dt") for b in (65519, 65520)
    )
    assert fits.weights("--dtype", "f16")["big"].tolist() == [65504] * 2
    message = project.error("dtc", "weights", not_quite.path, "--dtype", "f16", "-o", "out")
    assert "tensor 'big': its value 65520 is too large for f16" in message
    assert not list(project.path.glob("out*"))


def test_values_mean_what_they_say_or_are_refused(job):
    job.write(
        "flag.dt", MODEL.replace("Net()", "Net(bias=True)").replace("7, 3", "7, 3, bias=bias")
    )
    command = ["dtc", "compile", "recipe.toml", "-o", "flag", "--set=model.source=flag.dt", "--set"]
    for word, parameters in {"True": 59, "False": 56}.items():
        job.run(*command, f"model.args.bias={word}")
        assert job.inspect("flag")["parameters"] == parameters
    for assignment, words in {
        "model.args.bias=no": "expected true or false",
        "model.args.bias=None": "a recipe has no value None",
        "model.weights=": "the value is missing",
        "save.dir=~nobody-at-all/x": "there is no home folder",
    }.items():
        assert words in job.error(*command, assignment)


def test_a_tilde_is_the_home_folder(job, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "HOME", str(job.path / "home"))
    job.run("dtc", "train", "recipe.toml", "--out=~/run", "--set=save.dir=~/saves")
    assert (job.path / "home/run/checkpoints").resolve() == job.path / "home/saves"


def test_names_that_the_files_of_a_run_cannot_hold_are_refused_at_the_start(job):
    line = "setattr(self, '__metadata__', Buffer(zeros(1)))\n\n        def forward"
    job.write("odd.dt", MODEL.replace("def forward", line))
    command = ["dtc", "train", "recipe.toml", "--out", "odd", "--set", "model.source=odd.dt"]
    assert "tensor '__metadata__'" in job.error(*command)
    assert not (job.path / "odd").exists()

    latin = job.path / os.fsdecode(b"caf\xe9")
    latin.mkdir()
    result = subprocess.run([BIN / "dtc", "data", "model.dt"], cwd=latin, capture_output=True)
    assert result.returncode == 2 and b"/model.dt is not UTF-8" in result.stderr
