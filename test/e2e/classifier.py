"""A small job for tests of the loop, in which the model itself matters little."""

import contextlib
import json
import subprocess
import time

import numpy as np
from harness import BIN, ENVIRONMENT, Run, set_flags

ROWS, BATCH = 36, 12
MODEL = """
    from nn import Dropout, Linear, cross_entropy

    module Net():
        hidden, drop, head = Linear(4, 7), Dropout(0.25), Linear(7, 3)

        def forward(x, y, number):
            logits = head(drop(tanh(hidden(x))))
            return {
                "loss": cross_entropy(logits, y),
                "accuracy": (logits.argmax(1) == y).mean(),
                "examples_seen": (2**number).sum(),
            }
    """
RECIPE = f"""
    model.source = "model.dt"
    data = {{ train = "train.safetensors", batch_size = {BATCH} }}
    train.steps = 6
    optimizer = {{ name = "adam", lr = 0.05 }}
    schedule.name = "cosine"
    """


def examples(rows=ROWS):
    """`number` lets the metric `examples_seen` tell one batch from another."""
    random = np.random.default_rng(0)
    return {
        "x": random.normal(size=(rows, 4)),
        "y": random.integers(3, size=rows),
        "number": np.arange(rows) % 20 * 1.0,
    }


def set_up(project):
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(**examples())
    return project


def run_plan(project, plan, settings=None, *flags, out=None):
    out = out or project.fresh("run")
    project.run("dtc-run", plan, "--out", out, *set_flags(settings), *flags)
    return Run(project, out)


def saved_steps(run):
    return sorted(int(path.name[5:]) for path in (run.path / "checkpoints").glob("step-*[0-9]"))


def history(run):
    """All of metrics.jsonl but its timings."""
    lines = map(json.loads, (run.path / "metrics.jsonl").read_text().splitlines())
    return [
        {key: value for key, value in line.items() if not key.endswith("_ms")} for line in lines
    ]


def assert_same(run, unbroken):
    assert history(run) == history(unbroken)
    np.testing.assert_equal(run.weights(), unbroken.weights())


def wait_for(condition, pause=0.005):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


@contextlib.contextmanager
def endless_run(project, plan, settings=None, *flags):
    """Yields a run that has logged a step, and its process. It trains until it is stopped."""
    run = Run(project, project.fresh("run"))
    flags = [*set_flags({"train.steps": 10**9, **(settings or {})}), *map(str, flags)]
    command = [BIN / "dtc-run", plan, "--out", run.path, *flags]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=ENVIRONMENT, text=True, **pipes) as process:
        try:
            log = run.path / "metrics.jsonl"
            wait_for(lambda: process.poll() is not None or (log.exists() and log.stat().st_size))
            yield run, process
        finally:
            process.kill()
