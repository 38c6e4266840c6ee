"""The reference jobs: a few steps of each small recipe, and the plan of each full-size one."""

import functools
import math
import subprocess
import sys

import pytest
from harness import MODELS, ROOT
from real_cudnn import GPUS, assert_on_tensor_cores, kernels_of_cudnn, needs_cudnn
from simulator import needs_simulator

sys.path.append(str(ROOT / "tools" / "jobs"))

from goals import JOBS

RECIPES = MODELS / "recipes"
NAMES = [name for name in JOBS if (RECIPES / f"{name}.toml").exists()]
ALL_RECIPES = sorted(RECIPES.glob("*.toml"))
STEPS = 3


def prepare(*recipes):
    command = [sys.executable, MODELS / "datasets" / "prepare.py", *recipes]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@functools.cache
def first_steps(project, name):
    recipe, start = RECIPES / f"{name}.toml", JOBS[name].start
    prepared = prepare(recipe)
    assert prepared.returncode == 0, prepared.stderr
    if not start:
        return project.train(None, "--stop-after", STEPS, recipe=recipe)
    flags = ["--from", first_steps(project, start).path, "--stop-after", 2 * STEPS]
    return project.train({"schedule.restart_after": STEPS}, *flags, recipe=recipe)


@pytest.mark.parametrize("name", NAMES)
def test_a_small_recipe_trains_on_two_ranks(shared_project, name):
    run = first_steps(shared_project, name)
    assert run.summary()["ranks"] == 2
    assert len(run.losses()) >= STEPS
    assert all(0 < loss < math.inf for loss in run.losses())


@functools.cache
def gpu_plan(project, recipe):
    """For the oldest GPU, so that it runs on all."""
    if recipe.stem.endswith("-small"):
        assert prepare(recipe).returncode == 0
    return project.compile({"target": "cuda", "train.precision": "bf16"}, recipe=recipe)


@needs_simulator
@pytest.mark.parametrize("name", [name.removesuffix("-small") for name in NAMES])
def test_a_full_size_recipe_compiles_without_its_data(shared_project, name):
    plan = gpu_plan(shared_project, RECIPES / f"{name}.toml")
    assert shared_project.inspect(plan)["parameters"] == JOBS[f"{name}-small"].parameters


@needs_simulator
@pytest.mark.parametrize("recipe", ALL_RECIPES, ids=lambda recipe: recipe.stem)
def test_a_recipe_takes_the_fast_paths_of_a_gpu(shared_project, recipe):
    report, keys = shared_project.inspect(gpu_plan(shared_project, recipe)), recipe.read_text()
    assert_on_tensor_cores(report, "[preconditioner]" in keys or 'name = "shampoo"' in keys)


@needs_cudnn
@pytest.mark.parametrize("gpu", GPUS)
def test_the_real_cudnn_accepts_every_recipe(shared_project, gpu):
    kernels = kernels_of_cudnn(gpu, *(gpu_plan(shared_project, recipe) for recipe in ALL_RECIPES))
    # Attention gets the kernels that were written for this GPU.
    for direction in ("fprop", "bprop"):
        assert any(f"sdpa_{gpu.replace('_', '')}_flash_{direction}" in name for name in kernels)
