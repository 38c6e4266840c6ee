"""On each target, each conformance case once and each layout once.

`./dev conformance` runs every pair.
"""

import dataclasses
import itertools
import sys
from contextlib import nullcontext
from os import environ
from unittest import mock

import pytest
from harness import ENVIRONMENT, ROOT
from simulator import needs_simulator, simulated

sys.path.append(str(ROOT / "test" / "conformance"))

from suite import all_trials
from trial import TRANSFORMERS, Failure, Tools, run_trial

TRIALS = all_trials()


def sample():
    chosen = []
    # Layouts go round the transformers, whose plans are held to their savings too.
    favourites = itertools.cycle(sorted(TRANSFORMERS))
    for layout in dict.fromkeys(trial.layout for trial in TRIALS):
        favourite = next(favourites)
        candidates = [t for t in TRIALS if t.layout == layout]
        chosen.append(min(candidates, key=lambda t: t.folder.name != favourite))
    # The other cases go round the layouts.
    for turn, folder in enumerate(dict.fromkeys(trial.folder for trial in TRIALS)):
        candidates = [t for t in TRIALS if t.folder == folder]
        if not any(t in chosen for t in candidates):
            chosen.append(candidates[turn % len(candidates)])
    return chosen


@pytest.mark.parametrize("trial", sample(), ids=lambda t: f"{t.folder.name}-{t.layout}")
@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda", marks=needs_simulator)])
def test_dtc_trains_like_the_reference(target, trial, tmp_path):
    with simulated() if target == "cuda" else nullcontext(), mock.patch.dict(environ, ENVIRONMENT):
        run_trial(Tools(target=target), trial, tmp_path)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"optimizer.lr": 0.051}, "step 2: loss"),
        ({"train.steps": 5}, "has steps"),
        ({"parallel.zero": 0, "memory.offload": []}, "offloads nothing"),
    ],
)
def test_the_comparison_notices_another_training(settings, complaint, tmp_path):
    trial = next(t for t in TRIALS if t.folder.name == "model-mlp")
    with pytest.raises(Failure, match=complaint):
        run_trial(Tools(), dataclasses.replace(trial, settings=settings), tmp_path)
