"""The reference jobs: a few steps of each small recipe, and the plan of each full-size one."""

import functools
import math
import subprocess
import sys

import pytest
from harness import MODELS, ROOT
from simulator import needs_simulator

sys.path.append(str(ROOT / "tools" / "jobs"))

from goals import JOBS

RECIPES = MODELS / "recipes"
NAMES = [name for name in JOBS if (RECIPES / f"{name}.toml").exists()]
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


@needs_simulator
@pytest.mark.parametrize("name", [name.removesuffix("-small") for name in NAMES])
def test_a_full_size_recipe_compiles_without_its_data(project, name):
    plan = project.compile({"target": "cuda:sm_90"}, recipe=RECIPES / f"{name}.toml")
    assert project.inspect(plan)["parameters"] == JOBS[f"{name}-small"].parameters
