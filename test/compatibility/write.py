"""Freezes a set of files that all later releases must read: see docs/compatibility.md.

FOLDER has recipe.toml and its model. With the programs in build/, this adds data, a plan, a
checkpoint from half way, and what the run gave. Once a release has shipped a set, it is never
written again.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from harness import BIN, ROOT, Project, Run

SAVED_STEP = 3
# Plans and checkpoints hold absolute paths. This one is the folder in which a test runs them.
HERE = "/proc/self/cwd"


def install(prefix):
    """A plan may name lines of the library, so the compiler must not find that in the checkout."""
    (prefix / "bin").mkdir()
    shutil.copytree(ROOT / "models" / "lib", prefix / "share" / "dtc" / "lib")
    return shutil.copy(BIN / "dtc", prefix / "bin")


def write(folder, project, compiler):
    for source in [folder / "recipe.toml", *folder.glob("*.dt")]:
        shutil.copy(source, project.path)
    random = np.random.default_rng(0)
    project.arrays(image=random.normal(size=(32, 1, 3, 3)), label=random.integers(3, size=32))
    project.run(compiler, "compile", f"{HERE}/recipe.toml", "-o", "job.plan")
    project.run("dtc-run", "job.plan", "--out", "run", "--stop-after", SAVED_STEP)
    project.run("dtc-run", "job.plan", "--out", "whole")
    project.run("dtc", "weights", "run", "-o", "weights.safetensors")
    whole = Run(project, project.path / "whole")
    expected = {
        "saved_step": SAVED_STEP,
        "losses": whole.losses(),
        "validation_loss": whole.lines("validation")[-1]["loss"],
    }

    for name in ("train.safetensors", "job.plan", "weights.safetensors"):
        shutil.copy(project.path / name, folder)
    shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    shutil.copytree(project.path / "run" / "checkpoints", folder / "checkpoints")
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    for file in filter(Path.is_file, folder.rglob("*")):
        for path in (ROOT, project.path):
            assert bytes(path) not in file.read_bytes(), f"{file} names {path}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as prefix:
        write(parser.parse_args().folder, Project(Path(scratch)), install(Path(prefix)))
