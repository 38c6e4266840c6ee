"""Freezes a set of files that all later releases must read: see docs/compatibility.md.

FOLDER has recipe.toml and its model. This adds data, a plan, a checkpoint from half way, and what
the run gave. Once a release has shipped a set, it is never written again.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from harness import ROOT, Project, Run

SAVED_STEP = 3
# Plans and checkpoints hold absolute paths. This one is the folder in which a test runs them.
HERE = "/proc/self/cwd"

# A plan also names lines of the library, so the release must be installed in its usual place.
DTC, DTC_RUN = "/opt/dtc/bin/dtc", "/opt/dtc/bin/dtc-run"


def write(folder, project):
    for source in [folder / "recipe.toml", *folder.glob("*.dt")]:
        shutil.copy(source, project.path)
    random = np.random.default_rng(0)
    project.arrays(image=random.normal(size=(32, 1, 3, 3)), label=random.integers(3, size=32))
    project.run(DTC, "compile", f"{HERE}/recipe.toml", "-o", "job.plan")
    project.run(DTC_RUN, "job.plan", "--out", "run", "--stop-after", SAVED_STEP)
    project.run(DTC_RUN, "job.plan", "--out", "whole")
    project.run(DTC, "weights", "run", "-o", "weights.safetensors")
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
    with tempfile.TemporaryDirectory() as scratch:
        write(parser.parse_args().folder, Project(Path(scratch)))
