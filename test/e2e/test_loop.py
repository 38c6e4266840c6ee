"""What a run does and leaves: its steps, its evaluation, its files and its progress."""

import gzip
import os
import pty
import struct
import subprocess

import numpy as np
import pytest
from classifier import examples, history, run_plan, saved_steps, set_up
from harness import BIN, ENVIRONMENT, Run, layout


@pytest.fixture(scope="module")
def job(shared_project):
    set_up(shared_project).arrays("held-out.safetensors", **examples(17))
    return shared_project


@pytest.fixture(scope="module")
def plan(job):
    return job.compile({"data.validation": "held-out.safetensors"})


@pytest.fixture(scope="module")
def two_rank_plan(job):
    return job.compile(layout(2, zero=3))


def write_metric_model(project, metrics, **recipe):
    """A model that learns nothing, and reports `metrics` of its input `x`."""
    project.write(
        "model.dt",
        f"""
        module Net():
            w = Parameter(0.0)

            def forward(x):
                return {{"loss": (w + x).mean(), {metrics}}}
        """,
    )
    keys = "\n".join(f"{key.replace('_', '.', 1)} = {value}" for key, value in recipe.items())
    project.write("recipe.toml", f'model.source = "model.dt"\noptimizer.lr = 0\n{keys}')


def test_the_lines_of_metrics_jsonl(job, plan):
    settings = {"train.steps": 7, "log.window": 2, "data.test": "train.safetensors"}
    run = run_plan(job, plan, settings)
    epoch = ["train"] * 3 + ["epoch", "validation"]
    assert [line["split"] for line in history(run)] == 2 * epoch + ["train", "validation", "test"]
    steps, losses = run.lines(), run.losses()
    assert [(line["step"], line["epoch"]) for line in steps] == [
        (n + 1, n // 3 + 1) for n in range(7)
    ]
    assert steps[0]["lr"] == 0.05
    assert all(line["step_ms"] > 0 for line in steps)
    windows = [np.mean(losses[max(n - 1, 0) : n + 1]) for n in range(7)]
    assert [line["windowed_loss"] for line in steps] == pytest.approx(windows)
    second = run.lines("epoch")[1]
    for name in ("loss", "accuracy"):
        assert second[name] == pytest.approx(np.mean([line[name] for line in steps[3:6]]))
    assert [line["examples"] for line in run.lines("validation") + run.lines("test")] == [
        17
    ] * 3 + [36]


def test_the_summary(job, two_rank_plan):
    summary = run_plan(job, two_rank_plan, None, "--threads", 3).summary()
    assert summary["steps"] == 6
    assert summary["planned_bytes"] == job.inspect(two_rank_plan)["planned_bytes"]
    assert len(summary["peak_bytes"]) == 2
    assert min(summary["peak_bytes"]) > max(summary["planned_bytes"])
    assert [device.endswith("3 threads") for device in summary["devices"]] == [True, True]
    assert 72 / summary["examples_per_second"] < summary["seconds"]


def test_saves_at_intervals_and_at_the_end_and_keeps_the_newest(job, plan):
    elsewhere = job.fresh("saves")
    settings = {
        "train.steps": 10,
        "save.every": "1 epoch",
        "save.keep": 3,
        "save.dir": str(elsewhere),
    }
    run = run_plan(job, plan, settings)
    assert saved_steps(run) == [6, 9, 10]
    assert (elsewhere / "step-00000010" / "manifest.json").exists()
    stopped = run_plan(job, plan, {"train.steps": 10}, "--stop-after", 6)
    np.testing.assert_equal(run.weights(step=6), stopped.weights())
    assert not np.array_equal(run.weights()["head.bias"], stopped.weights()["head.bias"])


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_evaluation_counts_each_example_once(project, ranks):
    project.arrays(x=[1.0, 0, 0, 0, 0])
    file = '"train.safetensors"'
    recipe = {"data_train": file, "data_test": file, "data_batch_size": 4, "train_steps": 1}
    write_metric_model(project, '"accuracy": (x > 0).mean()', **recipe)
    (line,) = project.train(layout(ranks)).lines("test")
    assert line["examples"] == 5
    assert line["accuracy"] == pytest.approx(0.2)


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_takes_each_example_once_and_drops_the_odd_one(project, shuffle):
    project.arrays(x=2.0 ** np.arange(7))
    recipe = {"data_train": '"train.safetensors"', "data_batch_size": 2, "train_epochs": 2}
    write_metric_model(project, '"bits": x.sum()', **recipe)
    lines = project.train({**layout(2), "data.shuffle": shuffle}).lines()
    batches = [int(line["bits"]) for line in lines]
    assert len(batches) == 6
    assert [sum(epoch).bit_count() for epoch in (batches[:3], batches[3:])] == [6, 6]
    assert (batches == [3, 12, 48] * 2) == (not shuffle)
    assert (batches[:3] == batches[3:]) == (not shuffle)


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    contents = header + array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)


def test_every_format_gives_the_same_examples(project):
    pixels = np.arange(24).reshape(4, 1, 2, 3) * 10
    values = pixels / 255
    project.arrays(x=values)
    np.savez(project.path / "plain.npz", x=values, note=np.array(["a", "b"]))
    np.savez_compressed(project.path / "odd.npz", x=np.asfortranarray(values.astype(">f8")))
    for suffix in ("", ".gz"):
        write_idx(project.path / f"a{len(suffix)}-images-idx3-ubyte{suffix}", pixels[:, 0])
        write_idx(project.path / f"a{len(suffix)}-labels-idx1-ubyte{suffix}", np.arange(4))
    recipe = {"data_train": '"train.safetensors"', "data_batch_size": 2, "train_steps": 2}
    write_metric_model(project, '"pixel": x[1, 0, 0, 2]', data_shuffle="false", **recipe)
    plan = project.compile()
    idx = {"data.format": "idx", "data.inputs.x": "image"}
    for file, settings in {
        "train.safetensors": {},
        "plain.npz": {},
        "odd.npz": {},
        "a0-images-idx3-ubyte": idx,
        "a3-images-idx3-ubyte.gz": idx,
    }.items():
        lines = run_plan(project, plan, {"data.train": file, **settings}).lines()
        assert [line["pixel"] for line in lines] == pytest.approx([80 / 255, 200 / 255]), file


def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(job, two_rank_plan):
    plain = job.run("dtc-run", two_rank_plan, "--out", job.fresh("run"))
    assert "\nstep 6/6  loss " in plain.stdout
    assert "\033" not in plain.stdout
    assert plain.stderr == ""

    screen, terminal = pty.openpty()
    command = [BIN / "dtc-run", two_rank_plan, "--out", job.fresh("run")]
    environment = {**ENVIRONMENT, "TERM": "xterm"}
    subprocess.run(command, stdout=terminal, env=environment, check=True, timeout=300)
    shown = ""
    while "Done" not in shown:
        shown += os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert "#####] step 6/6" in shown


def test_training_goes_on_when_nobody_reads_its_progress(job, plan, two_rank_plan):
    reader, writer = os.pipe()
    os.close(reader)
    for each in (plan, two_rank_plan):
        run = Run(job, job.fresh("run"))
        command = [BIN / "dtc-run", each, "--out", run.path]
        subprocess.run(command, stdout=writer, env=ENVIRONMENT, check=True, timeout=300)
        assert run.summary()["steps"] == 6
    os.close(writer)


def test_the_runtime_links_neither_the_compiler_nor_what_only_some_plans_need():
    libraries = subprocess.run(["ldd", BIN / "dtc-run"], capture_output=True, text=True).stdout
    assert "libc.so" in libraries
    assert not [name for name in ("libLLVM", "libMLIR", "libmpi", "libdnnl") if name in libraries]
