"""Counts the work of the GPU benchmarks' plans, beside the least that each model needs.

It only compiles, and needs no GPU.
"""

import argparse
import json
import subprocess
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from least_work import least_work

ROOT = Path(__file__).resolve().parents[2]
DTC = ROOT / "build" / "bin" / "dtc"
RECIPES = ROOT / "tools" / "gpu-check" / "recipes" / "benchmark"
ROWS = ["gpt2", "gpt2-dropout", "bert", "resnet", "vit", "llama"]
COLUMNS = ["Launches", "TFLOP", "Least", "GB in libraries", "Least", "GB outside", "Least"]
COLUMNS += ["Ratio", "With masks"]


def inspect(recipe: Path, compiler: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder) / "job.plan"
        command: list[str | Path] = [
            compiler,
            "compile",
            recipe,
            "--target",
            "cuda:sm_90",
            "-o",
            plan,
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        report: dict[str, Any] = json.loads(
            subprocess.check_output([DTC, "inspect", plan, "--json"])
        )
    return report


def summary(name: str, recipe: Path, costs: dict[str, Any]) -> str:
    least = least_work(tomllib.loads(recipe.read_text()))
    if least.parameters != costs["parameters"]:
        raise SystemExit(
            f"{recipe} has {costs['parameters']} parameters, but the least is "
            f"counted for a model with {least.parameters}"
        )
    inside, outside = costs["bytes_in_libraries"], costs["bytes_outside_libraries"]
    figures = [
        costs["flops_per_step"] / 1e12,
        least.flops / 1e12,
        inside / 1e9,
        least.bytes_in_libraries / 1e9,
        outside / 1e9,
        least.bytes_outside_libraries / 1e9,
    ]
    cells = [name, f"{costs['launches_per_step']:,}", *(f"{figure:.1f}" for figure in figures)]
    for masks in (0, least.bytes_of_masks):
        cells.append(f"{outside / (least.bytes_outside_libraries + masks):.2f}")
    return f"| {' | '.join(cells)} |"


def print_kernels(costs: dict[str, Any], count: int) -> None:
    for kernel in sorted(costs["by_kernel"], key=lambda kernel: -kernel["bytes"])[:count]:
        gigabytes, launches = kernel["bytes"] / 1e9, kernel["launches"]
        print(f"{gigabytes:9.2f} GB {launches:5} x {kernel['name']} {kernel['shape']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=ROWS, help=f"some of {', '.join(ROWS)}")
    parser.add_argument("--compiler", type=Path, default=DTC, help="another build's dtc")
    parser.add_argument(
        "--kernels", type=int, default=0, metavar="N", help="list the N that move the most"
    )
    arguments = parser.parse_args()
    if unknown := sorted({*arguments.rows} - {*ROWS}):
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    print(f"| Model | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for name in arguments.rows:
        recipe = RECIPES / f"{name}.toml"
        costs = inspect(recipe, arguments.compiler)
        print(summary(name, recipe, costs), flush=True)
        print_kernels(costs, arguments.kernels)


if __name__ == "__main__":
    main()
