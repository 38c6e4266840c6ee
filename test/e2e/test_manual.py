"""The manual's commands run, its links lead somewhere, and its generated pages are current."""

import os
import re
import shutil
import subprocess
import sys

import classifier
import numpy as np
import pytest
from harness import BIN, ROOT, Project, read_safetensors
from processes import ON_THIS_HOST
from simulator import SIMULATOR

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RECIPE = f"{classifier.RECIPE}save.best = {{ metric = 'accuracy', mode = 'max' }}"
MODEL = classifier.MODEL.replace('"loss":', '"logits": logits, "embeddings": x, "loss":')
# Commands that these words start are run. The others need PyTorch, a network, or another machine.
OURS = re.compile(r"(\w+=\S+ )*(mpirun .* )?(cd \S+ && )?(build/bin/)?dtc(-run|-opt)? ")
# These pages work on data and models that must be downloaded. Their commands may miss those files.
DOWNLOADS = re.compile(r"jobs/|fine-tuning|text\.md")


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def commands_of(page):
    text = "".join(blocks_of(page.read_text(), "sh")).replace("\\\n", " ")
    return [line.strip() for line in text.splitlines()]


@pytest.fixture(scope="module")
def files(shared_project):
    """What the pages take for granted."""
    project = shared_project
    project.write("model.dt", MODEL)
    for name in "recipe", "phase1", "phase2":
        project.write(f"{name}.toml", RECIPE.replace("batch_size", "validation = 0.25, batch_size"))
    for name in "train", "other", "new":
        project.arrays(f"{name}.safetensors", **classifier.examples())
    project.train({"train.steps": 3}, out="first")
    for name in "job", "old":
        project.compile().rename(project.path / f"{name}.plan")
    for name in "models", "examples", "build":
        (project.path / name).symlink_to(ROOT / name)
    return project.path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(OURS.match, commands_of(page)))], ids=name_of
)
def test_a_pages_commands_run(files, tmp_path, page):
    project = Project(shutil.copytree(files, tmp_path / "job", symlinks=True))
    if page.name == "pytorch.md":
        case = ROOT / "test" / "conformance" / "cases" / "model-mlp"
        shutil.copy(case / "model.pt2", project.path)
        arrays = read_safetensors(case / "data.safetensors")
        project.arrays(**{name: np.concatenate([rows, rows]) for name, rows in arrays.items()})
        keys = 'model.source = "model.pt2"', 'data.train = "train.safetensors"', "train.steps = 1"
        project.write("recipe.toml", "\n".join(keys))
    environment = {
        **ON_THIS_HOST,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(SIMULATOR),
        "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    for command in filter(OURS.match, commands_of(page)):
        line = re.sub(r"\s+#.*", "", command)
        if "cuda" in line and not SIMULATOR.exists():
            continue
        if "--out run" in line:
            shutil.rmtree(project.path / "run", ignore_errors=True)
        elif not (project.path / "run").exists():
            shutil.copytree(project.path / "first", project.path / "run")
        if ranks := re.match(r"mpirun -n (\d+)", line):
            layout = f"parallel.data={ranks[1]}"
            project.run("dtc", "compile", "recipe.toml", "-o", "job.plan", "--set", layout)
            line += f" --set {layout}" * ("dtc train" in line)
        if re.search(r"dtc train (models/recipes/|clip)", line) and "-small" not in line:
            # These need many GPUs, and test_jobs.py compiles them. This still checks their keys.
            line = re.sub(r"--(out|from) \S+", "", line.replace("dtc train", "dtc data"))
        if re.search(r"-small|my-project &&", line):
            line += " --stop-after 1"
        result = subprocess.run(
            line, shell=True, cwd=project.path, env=environment, capture_output=True, text=True
        )
        if result.returncode == 2 and DOWNLOADS.search(name_of(page)):
            assert "--help" not in result.stderr and "unknown" not in result.stderr, line
        else:
            assert result.returncode == 0, f"{line}\n{result.stderr}"


def test_the_jobs_and_scripts_that_pages_name_exist():
    usage = subprocess.check_output([ROOT / "dev", "help"], text=True)
    jobs = {"help", *re.findall(r"^  (\S+)", usage, re.MULTILINE)}
    for page in PAGES:
        text = page.read_text()
        assert set(re.findall(r"\./dev ([a-z-]+)", text)) <= jobs, page
        folders = "api|cmake|compiler|dialects|examples|frontends|models|runtime|support|test|tools"
        for path in re.findall(rf"(?<![\w/.])(?:{folders})/[\w/-]+\.[a-z]+\b", text):
            assert (ROOT / path).exists(), f"{page} names {path}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_linked():
    reached = {PAGES[0]}
    for page in PAGES:
        text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page} links to {path}"
            assert not anchor or anchor in anchors_of(target), f"{page} links to {path}#{anchor}"
            reached.add(target)
    assert set(PAGES) <= reached


def test_the_reference_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/reference/generate.py", tmp_path], check=True)
    generated = {page.name: page.read_text() for page in tmp_path.iterdir()}
    kept = {page.name: page.read_text() for page in (ROOT / "docs" / "reference").iterdir()}
    assert kept == generated, "run ./dev reference"


def without_origins(ir):
    origin = r"graph\.origin = #\w+"
    return re.sub(rf"( attributes)? \{{{origin}\}}|, {origin}|{origin}, ", "", ir)


def test_the_excerpts_of_the_stages_are_what_the_compiler_prints(project):
    recipe = ROOT / "examples" / "stages" / "recipe.toml"
    sections = re.split(r"^## `(\w+)`$", (ROOT / "docs/stages.md").read_text(), flags=re.MULTILINE)
    stages = project.error("dtc", "compile", recipe, "--emit", "?").partition(" are ")[2]
    assert sections[1::2] == re.findall(r"\w+", stages)
    for stage, section in zip(sections[1::2], sections[2::2], strict=True):
        printed = without_origins(project.run("dtc", "compile", recipe, "--emit", stage).stdout)
        for line in "".join(blocks_of(section, "mlir")).splitlines():
            pattern = re.sub(r"%\w+", r"%[\\w#]+", re.escape(line.strip()))
            assert re.search(pattern.replace(re.escape("..."), ".*"), printed), f"{stage}: {line}"
