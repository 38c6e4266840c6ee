"""Fine-tunes published checkpoints with dtc, on two ranks with ZeRO-3, and with PyTorch.

dtc gets an archive without weights and reads the published file itself. The sixth loss is
PyTorch's, on the weights that dtc trained and on its own. Exits 0 if all losses agree to 1e-3.
Needs tools/python, timm and transformers, and downloads 1.4 GB to Hugging Face's cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dtc_torch
import torch
import transformers
from huggingface_hub import hf_hub_download
from published import BATCH_SIZE, CHECKPOINTS, ROWS, Task
from safetensors.torch import load_file
from torch import Tensor

STEPS = 5
TOLERANCE = 1e-3
# SGD shows a gradient that is off by a factor, which Adam would hide.
OPTIMIZERS = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}
RECIPE = """\
[model]
source = "model.pt2"
weights = {weights}{rules}

[data]
train = "examples.safetensors"
batch_size = {batch_size}
shuffle = false

[train]
steps = {steps}

[optimizer]
{optimizer}

[parallel]
data = 2
zero = 3
"""


def run(*command: str | Path) -> float:
    """Returns the seconds that the command took."""
    start = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return time.monotonic() - start


def optimizer_keys(task: Task, name: str) -> dict[str, float]:
    if name == "sgd":
        return {"lr": task.sgd_rate, "momentum": 0.9}
    return {"lr": 2e-5, "weight_decay": 0.01}


def loss_at(task: Task, step: int) -> Tensor:
    first = step * BATCH_SIZE % ROWS
    batch = {name: x[first : first + BATCH_SIZE] for name, x in task.examples.items()}
    return task.loss(task.pretrained, **batch) if task.loss else task.pretrained(**batch).loss


def train_with_pytorch(task: Task, optimizer_name: str) -> list[float]:
    keys = optimizer_keys(task, optimizer_name)
    optimizer = OPTIMIZERS[optimizer_name](task.pretrained.train().parameters(), **keys)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_at(task, step)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [*losses, loss_at(task, STEPS).item()]


def train_with_dtc(task: Task, name: str, args: argparse.Namespace, folder: Path) -> list[float]:
    """Leaves the trained weights in the folder's trained.safetensors."""
    recipe = dtc_torch.export(
        task.empty, task.examples, folder, loss=task.loss, batch_size=BATCH_SIZE, check=False
    )
    keys = {"name": args.optimizer, **optimizer_keys(task, args.optimizer)}
    text = RECIPE.format(
        weights=json.dumps(hf_hub_download(name, "model.safetensors"), ensure_ascii=False),
        rules=task.rules,
        batch_size=BATCH_SIZE,
        steps=STEPS,
        optimizer="\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items()),
    )
    recipe.write_text(text, encoding="utf-8")
    compiling = run(args.bin / "dtc", "compile", recipe, "-o", folder / "plan")
    training = run(args.bin / "dtc-run", folder / "plan", "--out", folder / "run")
    run(args.bin / "dtc", "weights", folder / "run", "-o", folder / "trained.safetensors")
    print(f"{name}: compiled in {compiling:.1f} s; loaded, trained and saved in {training:.1f} s")
    lines = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
    return [line["loss"] for line in lines if line["split"] == "train"]


def agrees(key: str, args: argparse.Namespace, folder: Path) -> bool:
    name, make_task = CHECKPOINTS[key]
    torch.manual_seed(0)
    task = make_task(name)
    actual = train_with_dtc(task, name, args, folder)
    expected = train_with_pytorch(task, args.optimizer)
    task.pretrained.load_state_dict(load_file(folder / "trained.safetensors"), strict=True)
    actual.append(loss_at(task, STEPS).item())

    errors = [abs(a - b) for a, b in zip(actual, expected, strict=True)]
    is_close = all(error <= TOLERANCE for error in errors)
    for who, losses in (("dtc", actual), ("PyTorch", expected)):
        print(f"  {who:8}", *(f"{loss:10.6f}" for loss in losses))
    print(f"  {'ok' if is_close else 'FAIL'}: the largest difference is {max(errors):.1e}")
    return is_close


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(CHECKPOINTS)}; default: all")
    parser.add_argument("--optimizer", choices=OPTIMIZERS, default="sgd")
    parser.add_argument(
        "--bin", type=Path, default=Path(__file__).resolve().parents[2] / "build/bin"
    )
    parser.add_argument("--keep", type=Path, help="a new folder to keep archives and runs in")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in CHECKPOINTS]:
        parser.error(f"there is no '{unknown[0]}'; choose from {', '.join(CHECKPOINTS)}")
    # Its table of the heads that start fresh would bury the results.
    transformers.logging.set_verbosity_error()
    results = []
    for key in args.names or CHECKPOINTS:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(agrees(key, args, args.keep / key if args.keep else Path(scratch)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
