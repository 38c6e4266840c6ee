"""Trains a job in bf16 on a simulated GPU and on the CPU, and compares the two."""

import subprocess
import sys

import numpy as np
import pytest
from harness import MODELS, Run, set_flags
from simulator import Report, simulated

RECIPES = MODELS / "recipes"
# Plain SGD, so that the change of the weights is the sum of the gradients.
COMMON = {
    "train.steps": 6,
    "train.precision": "bf16",
    "train.clip_grad_norm": 1.0,
    "optimizer.name": "sgd",
    "optimizer.lr": 0.3,
}


def kjv(name):
    """A file of the King James Bible, as the shipped recipes have it."""
    command = [sys.executable, MODELS / "datasets" / "prepare.py", RECIPES / "gpt2-small.toml"]
    subprocess.run(command, check=True, timeout=300)
    return str(RECIPES / "data" / "kjv" / name)


def kjv_text(vocabulary, length, rows):
    keys = {"vocabulary_size": vocabulary, "sequence_length": length, "batch_size": rows}
    keys |= {"format": "text", "train": kjv("train.txt")}
    return {f"data.{key}": value for key, value in keys.items()}


def assert_trains_like_the_cpu(project, recipe, settings, cudnn_calls, is_smooth=True):
    """Each step must call cuDNN at least `cudnn_calls` times.

    In a model that is not smooth, a rounding that switches a ReLU grows from step to step. So its
    weights are compared after the first step, and its later losses only roughly.
    """
    settings = COMMON | settings
    steps = settings["train.steps"]
    settings |= {} if is_smooth else {"save.every": 1, "save.keep": steps}
    report, run = Report(project), Run(project, project.fresh("run"))
    flags = ["--target", "cuda:sm_90", "--out", run.path, *set_flags(settings)]
    with simulated(CUDA_SIM_REPORT=report.path):
        result = project.run("dtc", "train", recipe, *flags)
    # The compiler warns wherever a plan leaves a fast path.
    assert result.stderr == ""
    # The first step is issued directly and the second is captured. The others replay its graphs.
    calls = [line.split()[0] for trace in report.traces().values() for line in trace]
    assert calls.count("cudnnBackendExecute") >= 2 * cudnn_calls
    assert "cublasLtMatmul" in calls and calls.count("cuGraphLaunch") >= steps - 1

    reference = project.train(settings, recipe=recipe)
    assert run.losses() == pytest.approx(reference.losses(), rel=1e-3 if is_smooth else 5e-2)
    assert np.mean(run.losses()[-steps // 3 :]) < 0.97 * run.losses()[0]
    start = project.train(settings | {"train.steps": 1, "optimizer.lr": 0.0}, recipe=recipe)
    step = steps if is_smooth else 1
    expected, found = (flattened(each.weights(step=step)) for each in (reference, run))
    change = expected - flattened(start.weights())
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(change)


def flattened(weights):
    """Batch norm's running statistics are left out, since they would outweigh the rest."""
    names = sorted(name for name in weights if "running_" not in name and "tracked" not in name)
    return np.concatenate([weights[name].ravel() for name in names])
