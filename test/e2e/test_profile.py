"""--profile: what it counts. How long things take is no matter for a test."""

import contextlib
import json

import numpy as np
import pytest
from harness import Run, layout
from simulator import CUDA, needs_simulator, simulated

ROWS, WIDTH, HIDDEN, VOCABULARY = 8, 16, 24, 4096


@pytest.fixture(scope="module")
def job(shared_project):
    shared_project.write(
        "model.dt",
        f"""
        from nn import Embedding, Linear

        module Model():
            table = Embedding({VOCABULARY}, {WIDTH})
            up, down = Linear({WIDTH}, {HIDDEN}), Linear({HIDDEN}, 4)

            def forward(token):
                return (down(tanh(up(table(token)))) ** 2).mean()
        """,
    )
    shared_project.arrays(token=np.arange(4 * ROWS))
    shared_project.write(
        "recipe.toml",
        f"""
        model.source = "model.dt"
        data = {{ train = "train.safetensors", batch_size = {ROWS} }}
        train.steps = 5
        """,
    )
    return shared_project


def profile(job, plan, *flags, out=None):
    run = Run(job, out or job.fresh("run"))
    result = job.run("dtc-run", plan, "--out", run.path, "--profile", *flags)
    return run, result, json.loads((run.path / "profile.json").read_text())


@pytest.mark.parametrize("target", [{}, pytest.param(CUDA, marks=needs_simulator)])
def test_every_command_of_a_step_is_counted_once_and_no_bit_changes(job, target):
    settings = {**layout(2, zero=1), **target, "train.accumulate": 2}
    with simulated() if target else contextlib.nullcontext():
        plan = job.compile(settings)
        run, result, report = profile(job, plan, "--profile-steps", 3)
        assert run.losses() == job.train(settings).losses()
    costs, rows = job.inspect(plan), report["kernels"]
    assert (report["steps"], report["ranks"]) == (3, 2)
    assert report["ceilings"]["source"] == ("a100" if target else "measured")
    assert 2 * sum(row["flops"] for row in rows) == pytest.approx(costs["flops_per_step"])
    launches = [row for row in rows if row["kind"] not in ("collective", "copy")]
    assert sum(row["calls"] for row in launches) == costs["launches_per_step"]
    assert sum(row["launches"] for row in costs["by_kernel"]) == costs["launches_per_step"]
    moved = sum(row["bytes"] for row in rows if row["kind"] != "collective")
    assert moved == costs["bytes_in_libraries"] + costs["bytes_outside_libraries"]
    assert report["kinds"]["matmul"]["bytes"] == costs["bytes_in_libraries"]
    assert report["kinds"]["collective"]["calls"] == sum(costs["collectives"].values())
    assert report["kinds"]["collective"]["bytes"] == sum(costs["collective_bytes"].values())
    assert set(report["phases"]) == {"forward", "backward", "update"}
    assert sum(row["seconds"] for row in launches) <= report["step_seconds"]
    assert [row["seconds"] for row in rows] == sorted((r["seconds"] for r in rows), reverse=True)

    m = ROWS // 4
    (product,) = [row for row in rows if row["shape"] == f"{m}x{HIDDEN}x{WIDTH} NT"]
    assert (product["phase"], product["calls"]) == ("forward", 2)
    assert [site["module"] for site in product["sites"]] == ["up"]
    assert "model.dt:8" in product["sites"][0]["source"]
    rate = product["flops"] / product["seconds"]
    ceiling = report["ceilings"]["flops_per_second"]["f32"]
    assert product["share_of_flops_ceiling"] == pytest.approx(rate / ceiling)
    assert rows[0]["name"] in result.stdout


def test_a_kernel_is_charged_only_for_the_rows_that_it_reads(job):
    run = job.train(None, "--profile")
    report = json.loads((run.path / "profile.json").read_text())
    assert report["steps"] == 4
    assert report["phases"]["forward"]["bytes"] < 4 * VOCABULARY * WIDTH / 10


def test_a_single_step_is_timed_and_none_is_a_warning(job):
    plan = job.compile()
    run, _, report = profile(job, plan, "--set", "train.steps=1")
    assert report["steps"] == 1
    _, result, _ = profile(job, plan, "--set", "train.steps=1", "--resume", out=run.path)
    assert "no step to time" in result.stderr
    assert "--profile" in job.error("dtc-run", plan, "--out", "x", "--profile-steps", 2)
