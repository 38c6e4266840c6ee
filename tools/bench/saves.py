"""Times how long training waits for a checkpoint, beside a plain write of as many bytes."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
STEPS = 40
MODEL = """\
from nn import Linear

module Net():
    first, second = Linear(4096, 4096), Linear(4096, 4096)

    def forward(x):
        return (second(tanh(first(x))) ** 2).mean()
"""
RECIPE = f"""\
model.source = "model.dt"
data = {{ train = "data.npz", batch_size = 32 }}
train.steps = {STEPS}
memory.budget = "2GiB"
save = {{ every = {STEPS // 2}, keep = 1 }}
"""


def measure(folder: Path, background: bool) -> int:
    """Reports the save in the middle of a run, and returns the checkpoint's bytes."""
    run, trace = folder / f"run-{background}", folder / "trace.json"
    flags = [f"--set=save.background={json.dumps(background)}", f"--trace-steps={STEPS}"]
    command = [str(ROOT / "build/bin/dtc"), "train", "recipe.toml", f"--out={run}", *flags]
    subprocess.run([*command, f"--trace={trace}"], cwd=folder, check=True, capture_output=True)
    events = json.loads(trace.read_text())["traceEvents"]
    waited = next(event["dur"] for event in events if event["name"] == "save") / 1e6
    peak = json.loads((run / "summary.json").read_text())["peak_bytes"][0]
    print(f"background {background!s:5}: waited {waited:.2f} s, peak {peak >> 20} MiB")
    return sum(file.stat().st_size for file in run.glob("checkpoints/*/*"))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.dt").write_text(MODEL)
        (folder / "recipe.toml").write_text(RECIPE)
        random = np.random.default_rng(0)
        np.savez(folder / "data.npz", x=random.normal(size=(64, 4096)).astype(np.float32))
        size = max(measure(folder, background) for background in (False, True))
        contents = random.bytes(size)
        start = time.perf_counter()
        with (folder / "plain").open("wb") as file:
            file.write(contents)
            os.fsync(file.fileno())
        print(f"write and fsync of {size >> 20} MiB: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
