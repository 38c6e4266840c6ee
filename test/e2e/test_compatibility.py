"""The files that earlier releases wrote keep working, and those of later ones are refused."""

import json
import re
import shutil
import struct
import tomllib

import numpy as np
import pytest
from classifier import run_plan
from harness import ROOT, layout, read_safetensors

SETS = sorted(file.parent for file in (ROOT / "test" / "compatibility").glob("*/recipe.toml"))
PLAN_VERSION = slice(8, 16)


@pytest.fixture(params=SETS, ids=lambda folder: folder.name)
def expected(request, project):
    """Also puts the set's files into the project."""
    shutil.copytree(request.param, project.path, dirs_exist_ok=True)
    (project.path / "old").mkdir()
    shutil.move(project.path / "checkpoints", project.path / "old")
    return json.loads((project.path / "expected.json").read_text())


def assert_trains_as_before(run, expected, first=0):
    np.testing.assert_allclose(run.losses(), expected["losses"][first:], rtol=1e-4)
    assert run.lines("validation")[-1]["loss"] == pytest.approx(expected["validation_loss"], 1e-4)


def manifest_in(folder):
    return max(folder.glob("checkpoints/*/manifest.json"))


def test_an_old_plan_runs(project, expected):
    assert_trains_as_before(run_plan(project, "job.plan"), expected)


def test_an_old_recipe_and_model_mean_the_same(project, expected):
    assert_trains_as_before(project.train(layout(1)), expected)


def test_an_old_plan_compiles_again_and_an_old_checkpoint_resumes(project, expected):
    (project.path / "recipe.toml").unlink()
    run = project.train(layout(1), "--resume", recipe="job.plan", out="old")
    assert_trains_as_before(run, expected, first=expected["saved_step"])


def test_an_old_checkpoint_gives_its_weights(project, expected):
    project.run("dtc", "weights", "old", "-o", "now.safetensors")
    now, before = (read_safetensors(project.path / f"{n}.safetensors") for n in ("now", "weights"))
    np.testing.assert_equal(now, before)


def current_versions(project):
    formats = project.run("dtc", "--version").stdout.partition("formats:")[2]
    return {name: int(number) for name, number in re.findall(r"(\w+) (\d+)", formats)}


def test_every_version_of_every_format_is_kept(project):
    def versions_in(folder):
        return {
            "recipe": tomllib.loads((folder / "recipe.toml").read_text())["format_version"],
            "model": int((folder / "model.dt").read_text().split()[2]),
            "plan": struct.unpack("<Q", (folder / "job.plan").read_bytes()[PLAN_VERSION])[0],
            "checkpoint": json.loads(manifest_in(folder).read_text())["format_version"],
        }

    kept = {pair for folder in SETS for pair in versions_in(folder).items()}
    current = current_versions(project)
    assert kept == {(name, n + 1) for name in current for n in range(current[name])}


def test_files_of_a_later_version_are_refused_by_name(project, expected):
    later = {name: number + 1 for name, number in current_versions(project).items()}

    def assert_refused(kind, file, *command):
        message = project.error(*command)
        assert file in message and "update dtc" in message
        assert f"the {kind} has format version {later[kind]}, newer than" in message

    # What else they hold must not be judged by today's rules.
    project.write("later.toml", f"format_version = {later['recipe']}\nseed = 'new'\nnovel = 1")
    assert_refused("recipe", "later.toml:1", "dtc", "compile", "later.toml", "-o", "out")
    project.write("later.dt", f"# Soon.\n\nformat_version = {later['model']}  # !\n$ novel `")
    assert_refused("model", "later.dt:3", "dtc", "compile", "later.dt", "-o", "out")

    plan = bytearray((project.path / "job.plan").read_bytes())
    plan[PLAN_VERSION] = struct.pack("<Q", later["plan"])
    (project.path / "later.plan").write_bytes(plan[:100])
    assert_refused("plan", "later.plan", "dtc-run", "later.plan", "--out", "run")
    assert_refused("plan", "later.plan", "dtc", "inspect", "later.plan")
    assert_refused("plan", "later.plan", "dtc", "compile", "later.plan", "-o", "out")

    manifest = manifest_in(project.path / "old")
    manifest.write_text(json.dumps({"format_version": later["checkpoint"]}))
    assert_refused("checkpoint", "manifest.json", "dtc", "weights", "old", "-o", "out")
    assert_refused("checkpoint", "manifest.json", "dtc-run", "job.plan", "--out", "old", "--resume")
    assert manifest.exists()
