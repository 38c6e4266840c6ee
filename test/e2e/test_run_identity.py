"""A run keeps its settings, model, data and checkpoints from one command to the next."""

import json
import shutil

import numpy as np
import pytest
from classifier import MODEL, assert_same, endless_run, examples, run_plan, saved_steps, set_up
from harness import Run, layout, set_flags
from PIL import Image


@pytest.fixture
def job(project):
    return set_up(project)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def resume(run, *flags, recipe="recipe.toml"):
    """Returns the warnings."""
    return run.project.run("dtc", "train", recipe, "--out", run.path, "--resume", *flags).stderr


def refusal(job, *command):
    """The message of a command that is refused, which must leave all files as they were."""
    before = contents_of(job.path)
    message = job.error(*command)
    assert contents_of(job.path) == before
    return message


def refused_resume(run, *flags):
    return refusal(
        run.project, "dtc", "train", "recipe.toml", "--out", run.path, "--resume", *flags
    )


def test_overrides_stay_in_force_whichever_program_got_them(job):
    job.arrays("other.safetensors", **examples(24))
    compiled = {"data.train": "other.safetensors", "optimizer.lr": 0.5, **layout(2, zero=3)}
    later = {"save.every": 1, "save.keep": 9}
    run = job.train(compiled, "--stop-after", 1)
    run_plan(job, run.path / "plan.dtc", later, "--resume", "--stop-after", 2, out=run.path)
    run_plan(job, run.path / "plan.dtc", None, "--resume", "--stop-after", 3, out=run.path)
    assert resume(run, "--stop-after", 4, recipe=run.path / "plan.dtc") == ""
    assert resume(run) == ""
    assert (saved_steps(run), run.summary()["ranks"]) == ([1, 2, 3, 4, 5, 6], 2)
    assert_same(run, job.train(compiled))


def test_the_newest_word_on_a_key_wins_and_is_named(job):
    edit(job.path / "recipe.toml", '"cosine"', '"constant"')
    plan = job.compile({"optimizer.lr": 0.5, "optimizer.eps": 0.25})
    run = run_plan(job, plan, None, "--stop-after", 1)
    warning = resume(run, "--stop-after", 2, "--set", "optimizer.lr=0.25")
    assert warning.endswith("other settings: optimizer.lr was 0.5 and is now 0.25\n")
    edit(job.path / "recipe.toml", "lr = 0.05", "lr = 0.125")
    assert "optimizer.lr was 0.25 and is now 0.125" in resume(run, "--stop-after", 3)
    assert "optimizer.eps was 0.25 and is now unset" in resume(run, "--unset", "optimizer.eps")
    assert [line["lr"] for line in run.lines()] == [0.5, 0.25] + [0.125] * 4


def test_an_old_override_gives_way_or_says_where_it_comes_from(job):
    run = job.train({"train.steps": 4, "schedule.eta_min": 0.01}, "--stop-after", 1)
    resume(run, "--set", "train.epochs=1", "--stop-after", 2)
    assert run.summary()["total_steps"] == 3
    assert "--unset schedule.eta_min" in refused_resume(run, "--set", "schedule.name=constant")


def test_a_model_that_has_changed_is_refused_until_it_is_accepted(job):
    job.write("parts/bend.dt", "def bend(x):\n    return tanh(x)\n")
    job.write("model.dt", "    from parts.bend import bend\n" + MODEL.replace("tanh(", "bend("))
    run = job.train({"data.validation": "train.safetensors"}, "--stop-after", 1)
    edit(job.path / "parts/bend.dt", "\n    return", "  # Only a comment.\n\n    return")
    assert resume(run, "--stop-after", 2) == ""

    edit(job.path / "parts/bend.dt", "tanh(x)", "tanh(2 * x)")
    for message in (refused_resume(run), refusal(job, "dtc", "evaluate", run.path)):
        assert f"{job.path}/parts/bend.dt: model.source has changed" in message
        assert "--accept model" in message
    job.run("dtc", "evaluate", run.path, "--accept", "model")
    # Accepted once, it holds even before the next checkpoint.
    assert "has other contents" in resume(run, "--accept", "model", "--stop-after", 2)
    resume(run)
    job.run("dtc", "evaluate", run.path)


def test_starting_from_a_run_whose_model_has_changed_needs_consent(job):
    first = job.train(None, "--stop-after", 1)
    command = ["dtc", "train", "recipe.toml", "--from", first.path, "--stop-after", 2, "--out"]
    assert job.run(*command, "same").stderr == ""
    edit(job.path / "model.dt", "tanh(", "sigmoid(")
    assert "model.source has changed" in refusal(job, *command, "second")
    assert "has other contents" in job.run(*command, "second", "--accept", "model").stderr
    shutil.copy(job.path / "model.dt", job.path / "other.dt")
    named = job.run(*command, "third", "--set", "model.source=other.dt").stderr
    assert "was trained with another model: model.source was" in named


@pytest.mark.parametrize("key", ["data.train", "data.validation"])
def test_data_that_has_changed_is_refused_but_data_that_has_moved_is_not(job, key):
    data = examples()
    job.arrays("own.safetensors", **data)
    run = job.train({key: "own.safetensors", **layout(2)}, "--stop-after", 1)
    job.arrays("moved.safetensors", unused=data["y"], **data)
    assert resume(run, "--set", f"{key}=moved.safetensors", "--stop-after", 2) == ""

    data["x"][17, 2] += 1
    job.arrays("moved.safetensors", **data)
    assert f"moved.safetensors: field 'x': {key} has changed" in refused_resume(run)
    assert f"{key} has other contents" in resume(run, "--accept", "data")


def test_one_changed_example_of_many_is_found(project):
    model = "module Net():\n    w = Parameter(ones(()))\n    def forward(x):\n"
    project.write("model.dt", model + "        return (w * x).mean()\n")
    project.write("recipe.toml", "model.source = 'model.dt'\ndata.train = 'train.safetensors'")
    x = np.zeros(50_000)
    project.arrays(x=x)
    run = project.train({"train.steps": 2}, "--stop-after", 1)
    x[-1] = 1
    project.arrays(x=x)
    assert "data.train has changed" in refused_resume(run)


def test_classes_and_pictures_must_stay(project):
    model = "module Net():\n    w = Parameter(ones(1))\n    def forward(image, label):\n"
    project.write("model.dt", model + "        return (w * image).mean() + label.float().mean()\n")
    settings = "data = { format = 'image_folder', train = 'images', batch_size = 2 }"
    project.write("recipe.toml", f"model.source = 'model.dt'\ntrain.steps = 2\n{settings}")
    for name in ("cat", "dog"):
        (project.path / "images" / name).mkdir(parents=True)
        Image.new("RGB", (2, 2)).save(project.path / "images" / name / "0.png")
    run = project.train(None, "--stop-after", 1)
    Image.new("RGB", (2, 2), "red").save(project.path / "images/dog/0.png")
    assert "images: field 'image': data.train has changed" in refused_resume(run)
    (project.path / "images/cat").rename(project.path / "images/kitten")
    assert "the run has no class 'kitten'" in refused_resume(run, "--accept", "data")
    (project.path / "images/kitten").rename(project.path / "images/two\nlines")
    assert "has a line end" in refusal(project, "dtc", "train", "recipe.toml", "--out", "new")


def test_words_keep_their_numbers_once_there_are_weights(project):
    model = "module Net():\n    w = Parameter(ones(1))\n    def forward(input_ids):\n"
    project.write("model.dt", model + "        return (w * input_ids).mean()\n")
    data = "{ format = 'text', train = 't', test = 't', sequence_length = 1, batch_size = 1 }"
    project.write("recipe.toml", f"model.source = 'model.dt'\ntrain.steps = 2\ndata = {data}")
    project.write("t", "a b")
    run = project.train()
    project.write("t", "b b a")
    kept = (run.path / "vocabulary.txt").rename(project.path / "list.txt")
    assert "the words have other numbers" in refusal(project, "dtc", "evaluate", run.path)

    listed = project.train({"data.vocabulary": kept.name})
    edit(kept, "a\nb", "b\na")
    assert "the words have other numbers" in refusal(project, "dtc", "evaluate", listed.path)
    assert "the words have other numbers" in refused_resume(listed, "--accept", "data")

    # A run that has died before it saved begins again with the text as it is now.
    dead = ["dtc", "train", "recipe.toml", "--out", "dead", "--resume", "--set"]
    project.run(*dead, "optimizer.lr=1e38", "--set", "train.steps=3", status=1)
    project.write("t", "y z")
    project.run(*dead, "optimizer.lr=0.1")
    assert (project.path / "dead/vocabulary.txt").read_text().split()[2:] == ["y", "z"]


def test_checkpoints_belong_to_one_run(job):
    plan = job.compile({"save.dir": "saves"})
    first = run_plan(job, plan, None, "--stop-after", 2)
    copy = shutil.copytree(first.path, job.path / "copy", symlinks=True)
    for out in ("second", copy):
        message = refusal(job, "dtc-run", plan, "--out", out, "--resume")
        assert f"belongs to the run in {first.path}" in message
    moved = Run(job, first.path.rename(job.path / "moved"))
    assert "belongs to another run" in refusal(job, "dtc-run", plan, "--out", "new", "--resume")

    (job.path / "saves").rename(job.path / "archive")
    assert "they are gone" in refused_resume(moved)
    resume(moved, "--set", "save.dir=archive", "--stop-after", 3)
    assert saved_steps(moved) == [2, 3]

    other = job.train()
    shutil.copytree(other.path / "checkpoints/step-00000006", job.path / "archive/step-00000006")
    assert "step-00000006: this checkpoint belongs to another run" in refused_resume(moved)


def test_files_that_no_run_wrote_stay(job):
    plan = job.compile({"save.every": 1, "save.keep": 1})
    job.write("theirs/metrics.jsonl", '{"of": "another tool"}\n')
    assert "no run of dtc wrote" in refusal(job, "dtc-run", plan, "--out", "theirs", "--resume")
    run = run_plan(job, plan, None, "--stop-after", 2)
    job.run("dtc", "weights", run.path, "-o", run.path / "checkpoints/step-00000002/model")
    assert saved_steps(run_plan(job, plan, None, "--resume", out=run.path)) == [2, 6]


def test_a_refused_command_changes_nothing(job):
    run = job.train({"save.every": 1}, "--stop-after", 2)
    (run.path / "checkpoints/step-00000002/manifest.json").write_text("damaged")
    for settings in ({"seed": 1}, {"optimizer.name": "sgd"}, {"schedule.restart_after": 5}):
        refused_resume(run, "--set", "save.keep=1", *set_flags(settings))
    refused_resume(run, "--trace", "absent/trace.json")
    early = {"schedule.restart_after": 5, "save.dir": "deep/saves", **layout(2)}
    refusal(job, "dtc", "train", "recipe.toml", "--out", "runs/new", *set_flags(early))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_follows_its_folder_and_never_writes_to_anothers(job, ranks):
    plan = job.compile(layout(ranks))
    with endless_run(job, plan) as (run, process):
        renamed = Run(job, run.path.rename(job.fresh("renamed")))
        run_plan(job, plan, out=run.path)
        process.terminate()
        assert process.wait(60) == 3
    assert (saved_steps(run), saved_steps(renamed)) == ([6], [renamed.summary()["steps"]])

    with endless_run(job, plan) as (run, process):
        shutil.rmtree(run.path)
        process.terminate()
        assert process.wait(60) == 1
        assert "has been removed" in process.stderr.read()
    assert not run.path.exists()


def test_fingerprints_are_those_that_earlier_releases_saved(project):
    project.write(
        "model.dt",
        "module M():\n  w = Parameter(ones(1))\n  def forward(x):\n    return (w * x).mean()",
    )
    project.arrays(x=np.arange(20000))
    run = project.train({"data.train": "train.safetensors", "train.steps": 1}, recipe="model.dt")
    (manifest,) = run.path.glob("checkpoints/*/manifest.json")
    expected = {"model.source": {"": "04590e63b36b4ec1"}, "data.train": {"x": "81069eeb464adcf3"}}
    assert json.loads(manifest.read_text())["fingerprints"] == expected
