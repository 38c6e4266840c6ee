"""Runs the ViT-L/16 job on four CPU ranks in batches of 4: two steps, a save, a resume and a third.

Exits 0 if every rank stays within its planned memory, and below the size of the model's weights.
Needs tools/python and torchvision, and 14 GB of disk in $TMPDIR for a while.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import dtc_torch
import torch
import torchvision
from vit_job import Job, parser_for, verdict

MIB = 2**20


def write_stand_in(path: Path) -> Path:
    """Random weights, under the names that torchvision's published file has."""
    torch.manual_seed(0)
    weights = torchvision.models.vit_l_16().state_dict()
    for new, old in [(".mlp.0.", ".mlp.linear_1."), (".mlp.3.", ".mlp.linear_2.")]:
        weights = {name.replace(new, old): tensor for name, tensor in weights.items()}
    torch.save(weights, path)
    return path


def check(programs: Path, published: Path | None, folder: Path) -> int:
    weights = folder / "vit_l_16.safetensors"
    dtc_torch.convert(published or write_stand_in(folder / "vit_l_16.pth"), weights)
    job = Job.of(programs, folder, weights, train=20, test=4)
    job.settings |= {"data.batch_size": "4", "train.steps": "3"}

    summaries = {"Two steps and a save": job.train("--stop-after", "2")}
    # All that the rest needs is in the checkpoint.
    weights.unlink()
    summaries["A resume, a step, evaluation and a save"] = job.train("--resume")

    plan = json.loads(job.call("inspect", job.run / "plan.dtc", "--json"))
    planned, overhead = max(plan["planned_bytes"]), max(plan["overhead_bytes"])
    print(
        f"{plan['parameters']:,} parameters on {plan['ranks']} ranks, each with {planned / MIB:.0f}"
        f" MiB planned, {overhead / MIB:.0f} MiB of overhead and"
        f" {max(plan['offloaded_bytes']) / MIB:.0f} MiB on disk"
    )
    peaks = {stage: max(summary["peak_bytes"]) for stage, summary in summaries.items()}
    for stage, summary in summaries.items():
        print(f"{stage}: {summary['seconds']:.0f} s, and a peak of {peaks[stage] / MIB:.0f} MiB")
    steps = job.lines("train")
    print("Losses:", *(line["loss"] for line in steps))
    losses = [line["loss"] for line in steps + job.lines("validation") + job.lines("test")]
    return verdict(
        {
            "each step ran once": [line["step"] for line in steps] == [1, 2, 3],
            "all losses are finite": all(x is not None and math.isfinite(x) for x in losses),
            "all ranks kept to the plan": max(peaks.values()) <= 1.05 * planned + overhead,
            "no rank held the whole model": max(peaks.values()) < 4 * plan["parameters"],
        }
    )


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--weights", type=Path, help="torchvision's .pth file; default: random")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return check(args.bin, args.weights, Path(folder))


if __name__ == "__main__":
    sys.exit(main())
