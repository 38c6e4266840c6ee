"""The files that earlier releases wrote keep working, and those of later ones are refused."""

import json
import re
import shutil
import struct
import subprocess
import tomllib

import numpy as np
import pytest
from classifier import run_plan
from harness import BIN, ENVIRONMENT, ROOT, Run, layout, read_safetensors
from processes import MPIRUN

SETS = sorted(file.parent for file in (ROOT / "test" / "compatibility").glob("*/recipe.toml"))
PLAN_VERSION = slice(8, 16)


@pytest.fixture(params=SETS, ids=lambda folder: folder.name)
def expected(request, project):
    return unpack(request.param, project)


@pytest.fixture
def oldest(project):
    """The set whose plan the runtime cannot read."""
    return unpack(SETS[0], project)


def unpack(folder, project):
    """Puts the set's files into the project, and returns what they gave."""
    shutil.copytree(folder, project.path, dirs_exist_ok=True)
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


def test_an_old_plan_is_compiled_once_for_all_ranks_and_left_as_it_is(project, oldest):
    before = (project.path / "job.plan").read_bytes()
    result = project.run("dtc-run", "job.plan", "--evaluate", "--from", "old")
    assert result.stderr.count("job.plan: the plan has an older format") == 1
    assert json.loads(result.stdout)["step"] == oldest["saved_step"]
    assert project.inspect("job.plan")["ranks"] == 2
    assert (project.path / "job.plan").read_bytes() == before


def test_an_old_run_folder_keeps_its_plan(project, oldest):
    plan = project.path / "old" / "plan.dtc"
    before = (project.path / "job.plan").rename(plan).read_bytes()
    run = project.train(None, "--resume", recipe=plan, out="old")
    assert_trains_as_before(run, oldest, first=oldest["saved_step"])
    assert plan.with_suffix(".dtc.old").read_bytes() == before != plan.read_bytes()


def test_an_old_plan_follows_data_that_has_moved_across_a_resume(project, oldest):
    (project.path / "train.safetensors").rename(project.path / "moved.safetensors")
    message = project.error("dtc-run", "job.plan", "--out", "run")
    assert "train.safetensors" in message and "job.plan has an older format" in message
    run = run_plan(project, "job.plan", {"data.train": "moved.safetensors"}, "--stop-after", 2)
    assert_trains_as_before(run_plan(project, "job.plan", None, "--resume", out=run.path), oldest)


def test_an_old_plan_without_its_model_names_the_cure(project, oldest):
    (project.path / "model.dt").rename(project.path / "moved.dt")
    for command in (
        ["dtc-run", "job.plan", "--out", "old", "--resume"],
        ["dtc", "train", "job.plan", "--out", "old", "--resume"],
        ["dtc", "inspect", "job.plan"],
        ["dtc", "evaluate", "old"],
    ):
        message = project.error(*command)
        assert "model.dt is missing" in message and "--set model.source=PATH" in message
    project.run("dtc", "weights", "old", "-o", "now.safetensors")
    project.run("dtc", "compile", "job.plan", "-o", "new.plan", "--set", "model.source=moved.dt")
    run = run_plan(project, "new.plan", None, "--resume", out=project.path / "old")
    assert_trains_as_before(run, oldest, first=oldest["saved_step"])


def test_the_runtime_alone_says_how_to_migrate(project, oldest):
    (project.path / "bin").mkdir()
    alone = shutil.copy(BIN / "dtc-run", project.path / "bin")
    (line,) = project.error(alone, "job.plan", "--out", "run").splitlines()
    assert "`dtc compile job.plan -o NEW.plan`" in line
    assert not (project.path / "run").exists()


def test_an_old_plan_runs_under_a_launcher(project, oldest):
    command = [*MPIRUN, "-n", "2", BIN / "dtc-run", "job.plan", "--out", "run"]
    subprocess.run(command, cwd=project.path, env=ENVIRONMENT, check=True, timeout=120)
    assert_trains_as_before(Run(project, project.path / "run"), oldest)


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
