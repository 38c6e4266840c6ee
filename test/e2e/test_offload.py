"""Offload changes where tensors wait, and no bit of the result."""

import contextlib
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from classifier import endless_run, history, run_plan, set_up
from harness import BIN, MODELS, Project, layout, set_flags
from simulator import CUDA, needs_simulator, simulated

STATE = ["optimizer", "parameters"]
EVERYTHING = [*STATE, "activations"]
MIB = 1 << 20


def bits(run):
    return history(run), {name: value.tobytes() for name, value in run.weights().items()}


@pytest.fixture(scope="module")
def vit(shared_project):
    random = np.random.default_rng(0)
    shared_project.arrays(
        image=random.normal(size=(30, 1, 8, 8)), label=random.integers(0, 10, size=30)
    )
    shared_project.write(
        "recipe.toml",
        f"""
        [model]
        source = "{MODELS / "simple_vit.dt"}"
        args = {{ image_size = 8, patch = 4, width = 10, depth = 2, heads = 2, dropout = 0.1 }}
        [data]
        train = "train.safetensors"
        validation = "train.safetensors"
        batch_size = 12
        [train]
        steps = 4
        """,
    )
    return shared_project


@pytest.mark.parametrize(
    ("offload", "settings"),
    [
        (["optimizer"], layout(2, 1)),
        (["parameters"], {**layout(3, 3, "all"), "train.clip_grad_norm": 0.5}),
        (["activations"], {}),
        (EVERYTHING, {"train.accumulate": 2, "optimizer.name": "lamb"}),
        (STATE, {"train.precision": "f16", "optimizer.name": "ranger"}),
    ],
)
def test_the_bits_are_those_of_a_run_without_it(vit, offload, settings):
    plain, offloaded = vit.compile(settings), vit.compile({**settings, "memory.offload": offload})
    before, after = vit.inspect(plain), vit.inspect(offloaded)
    assert before["offloaded_bytes"][0] == 0 < after["offloaded_bytes"][0]
    assert after["planned_bytes"][0] < before["planned_bytes"][0]
    assert after["parameter_bytes"] == before["parameter_bytes"]
    assert bits(run_plan(vit, offloaded)) == bits(run_plan(vit, plain))


@needs_simulator
def test_simulated_gpus_offload_without_races(vit):
    settings = {**CUDA, **layout(2, 3, "all")}
    plain = vit.compile(settings)
    offloaded = vit.compile({**settings, "memory.offload": EVERYTHING})
    with simulated(CUDA_SIM_SEED=1):
        assert bits(run_plan(vit, offloaded)) == bits(run_plan(vit, plain))


def test_weights_and_checkpoints_pass_in_and_out(project):
    set_up(project)
    start = project.fresh("start", ".safetensors")
    project.run("dtc", "weights", project.train().path, "-o", start)
    plain = {"model.weights": start.name}
    offloaded = {**plain, "memory.offload": STATE}
    expected = project.train(plain).losses()

    project.train({**offloaded, **layout(3, 3)}, "--stop-after", 2, out="moved")
    resident = {**plain, **layout(1), "memory.offload": []}
    project.train(resident, "--resume", "--stop-after", 4, out="moved")
    moved = project.train({**offloaded, **layout(2, 1)}, "--resume", out="moved")
    assert moved.losses() == pytest.approx(expected, rel=1e-5)


def test_a_large_tensor_is_updated_in_pieces(project):
    project.write(
        "model.dt",
        """
        from nn import Linear

        module Wide():
            fc = Linear(3001, 4001)

            def forward(x):
                return (fc(x) ** 2).mean()
        """,
    )
    project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", batch_size = 2 }
        train.steps = 3
        """,
    )
    project.arrays(x=np.random.default_rng(0).normal(size=(2, 3001)))
    plan = project.compile({"memory.offload": STATE})
    # The gradient, and three pieces each of the weight and of Adam's two moments.
    assert project.inspect(plan)["planned_bytes"][0] < 4 * 3001 * 4001 + 37 * MIB
    assert run_plan(project, plan).losses() == project.train().losses()


@needs_simulator
def test_vit_large_fits_small_gpus(project):
    project.write(
        "recipe.toml",
        f"""
        target = "cuda"
        train.steps = 1
        optimizer.name = "adam"
        parallel = {{ data = 4, zero = 3 }}
        memory = {{ recompute = ["EncoderBlock"], offload = ["parameters", "optimizer"] }}
        [model]
        source = "{MODELS / "vit.dt"}"
        args = {{ width = 1024, depth = 24, heads = 16, mlp_width = 4096 }}
        [data]
        batch_size = 256
        shapes = {{ image = "f32[3,224,224]", label = "i64[]" }}
        """,
    )
    report = project.inspect(project.compile())
    assert report["parameters"] == 304_326_632
    assert max(report["planned_bytes"]) <= 3.3e9
    assert min(report["offloaded_bytes"]) >= 3 * 4 * report["parameters"] / 4


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    project = set_up(Project(tmp_path_factory.mktemp("small")))
    return project, project.compile({**layout(2, 3), "memory.offload": STATE})


def test_a_killed_run_leaves_no_file(tmp_path):
    project = set_up(Project(tmp_path))
    plan = project.compile({"memory.offload": STATE})
    scratch = tmp_path / "scratch" / "offload"
    with endless_run(project, plan, {"memory.offload_dir": str(scratch)}) as (_, process):
        opened = []
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                opened.append(descriptor.readlink())
        assert sum(path.parent == scratch for path in opened) == 1
    assert list(scratch.iterdir()) == []


def test_a_disk_without_room_is_found_before_the_first_step(tmp_path):
    project = set_up(Project(tmp_path))
    result = subprocess.run(
        [BIN / "dtc-run", project.compile({"memory.offload": STATE}), "--out", tmp_path / "run"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {tmp_path}/run: cannot reserve the ")
    assert "memory.offload_dir" in result.stderr


def test_a_folder_that_cannot_be_used_is_named(small):
    project, plan = small
    flags = set_flags({"memory.offload_dir": "model.dt"})
    message = project.error("dtc-run", plan, "--out", project.fresh("run"), *flags)
    assert "model.dt: memory.offload_dir: cannot create the folder" in message


def test_what_cannot_be_offloaded_is_refused(small):
    project, _ = small
    flags = set_flags({"memory.offload": ["optimiser"]})
    message = project.error("dtc", "compile", "recipe.toml", "-o", "plan.dtc", *flags)
    assert "memory.offload: 'optimiser' cannot be offloaded" in message
    assert "did you mean 'optimizer'" in message
