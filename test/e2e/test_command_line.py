"""Help, versions, `dtc init`, and files and paths as people have them."""

import re
import shlex
import tomllib

import numpy as np
import pytest
from classifier import MODEL, RECIPE, set_up
from harness import MODELS, ROOT, Project

RECIPES = sorted(path.stem for path in (MODELS / "recipes").glob("*.toml"))


def test_every_program_gives_the_releases_version(project):
    helper = tomllib.loads((ROOT / "tools" / "python" / "pyproject.toml").read_text())
    for program in ("dtc", "dtc-ml", "dtc-run", "dtc-opt"):
        first = project.run(program, "--version").stdout.splitlines()[0]
        assert first == f"{program} {helper['project']['version']}"


def test_every_command_has_help_with_examples_that_parse(project):
    listing = project.run("dtc", "--help").stdout.partition("Subcommands:")[2].partition("\n\n")[0]
    commands = [["dtc", name] for name in re.findall(r"^  (\w+)", listing, re.MULTILINE)]
    assert len(commands) >= 8
    for command in [*commands, ["dtc-run"]]:
        text = project.run(*command, "--help").stdout
        examples = re.findall(r"^  (dtc.*)", text.partition("Examples:")[2], re.MULTILINE)
        assert examples, command
        for words in map(shlex.split, examples):
            assert words[: len(command)] == command
            if "init" not in words:
                assert "--help" not in project.error(*words), "only its files may be missing"


def test_a_missing_command_is_named(project):
    assert "expected a command: init, compile" in project.error("dtc")
    assert "no command 'trian' (did you mean 'train'?)" in project.error("dtc", "trian", "x.toml")


def test_init_lists_every_recipe(project):
    lines = [line.split(maxsplit=1) for line in project.run("dtc", "init").stdout.splitlines()]
    assert [name for name, _description in lines] == RECIPES
    assert "did you mean 'demo'" in project.error("dtc", "init", "dmeo")


@pytest.mark.parametrize("name", RECIPES)
def test_init_copies_all_that_a_recipe_needs(project, name):
    project.run("dtc", "init", name)
    text = (project.path / name / "recipe.toml").read_text()
    assert text == (MODELS / "recipes" / f"{name}.toml").read_text().replace('"../', '"')
    assert (project.path / name / tomllib.loads(text)["model"]["source"]).exists()
    for file in (project.path / name).glob("*.dt"):
        for module in re.findall(r"^(?:from|import) (\w+)", file.read_text(), re.MULTILINE):
            assert any((f / f"{module}.dt").exists() for f in (file.parent, MODELS / "lib"))


def test_init_replaces_nothing(project):
    mine = project.write("simple_vit.dt", "mine")
    assert "simple_vit.dt: this file would be lost" in project.error("dtc", "init", "demo", ".")
    assert mine.read_text() == "mine" and list(project.path.iterdir()) == [mine]


def test_windows_files_in_a_folder_with_spaces_and_accents(project):
    odd = set_up(Project(project.path / "Mes données (2) 'é' \"模型\" [a]"))
    for name, text in (("model.dt", MODEL), ("recipe.toml", RECIPE)):
        file = odd.write(name, text)
        file.write_bytes(("\ufeff# Modèle\n" + file.read_text()).replace("\n", "\r\n").encode())
    run = odd.train({"parallel.data": 2}, out=odd.path / "première tentative")
    plain = set_up(project).train()
    np.testing.assert_allclose(run.losses(), plain.losses(), rtol=1e-5)
    assert run.weights().keys() == plain.weights().keys()
    project.run("dtc", "evaluate", run.path, "--data", odd.path / "train.safetensors")
