"""Writes the folder that checks and times dtc on another machine's GPUs."""

import argparse
import gzip
import json
import os
import re
import shutil
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bundle_runtime import copy_runtime
from gpu_check.contents import FILE, AllReduce, Benchmark, Check, Contents, Input, Job
from gpu_check.errors import FailedError, UnusableError
from gpu_check.processes import Deadline, run
from gpu_check.results import WARM_UP_STEPS
from gpu_check.runner import Runner

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
MOST_BYTES = 50 * 2**20
SECONDS_TO_COMPILE = 600
# The driver compiles this PTX for any newer GPU too.
TARGET = "cuda:sm_80"
Settings = dict[str, Any]


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    full_title: str
    block: str
    """The class that is recomputed."""
    loss_tolerance: float = 1e-4
    state_tolerance: float = 1e-3


GPT2 = Model("gpt2", "GPT-2", "GPT-2 124M", "Block")
VIT = Model("vit", "ViT", "ViT-B/16", "EncoderBlock")
# Rounding can move an input of a ReLU across zero, and then that element's whole gradient differs.
RESNET = Model("resnet", "ResNet", "ResNet-50", "Bottleneck", state_tolerance=2e-2)
MODELS = (GPT2, VIT, RESNET)
# TF32 keeps 10 bits of each factor. ViT has both products and a convolution, and no ReLU.
VIT_IN_TF32 = replace(VIT, title="ViT, TF32", loss_tolerance=5e-3, state_tolerance=5e-2)

# A model, a ZeRO stage, and whether to recompute. The first four have every stage and model.
LAYOUTS = (
    (RESNET, 0, False),
    (VIT, 1, True),
    (VIT, 2, False),
    (GPT2, 3, True),
    (GPT2, 0, True),
    (GPT2, 1, False),
    (RESNET, 2, True),
    (VIT, 3, False),
)


class Planner:
    """Lists a bundle's jobs, and then compiles them all at once."""

    def __init__(self, bundle: Path, small: bool) -> None:
        self.bundle, self.small = bundle, small
        self.rank_counts = range(2, 3 if small else 9)
        self._commands: dict[Path, list[str | Path]] = {}

    def checks(self) -> list[Check]:
        checks = [self._check(model, "", "", {}) for model in MODELS]
        checks.append(self._check(VIT_IN_TF32, "", "-tf32", {"train.precision": "tf32"}))
        for ranks in self.rank_counts:
            for model, zero, recompute in LAYOUTS[:4] if self.small else LAYOUTS:
                settings = {
                    "parallel.data": ranks,
                    "parallel.zero": zero,
                    "memory.recompute": [model.block] if recompute else "none",
                }
                words = f", ZeRO {zero}" + (", recomputation" if recompute else "")
                suffix = f"-{ranks}-ranks-zero{zero}" + ("-recompute" if recompute else "")
                checks.append(self._check(model, words, suffix, settings))
        return checks

    def references(self) -> dict[str, Job]:
        """The CPU's plans, which give the expected results."""
        return {
            m.name: self._job(m.title, f"cpu-{m.name}", self._check_recipe(m), {"target": "cpu"})
            for m in MODELS
        }

    def all_reduces(self) -> list[AllReduce]:
        path = HERE / "recipes" / "all_reduce.toml"
        elements = 2**14 if self.small else read_recipe(path)["model"]["args"]["elements"]
        plans = []
        for ranks in (1, *self.rank_counts):
            settings = {
                "model.args.elements": elements,
                "parallel.data": ranks,
                "data.batch_size": ranks,
                **self._timed_length(),
            }
            job = self._job("all-reduce", f"all-reduce-{ranks}-ranks", path, settings)
            plans.append(AllReduce(job, 4 * elements))
        return plans

    def benchmarks(self) -> list[Benchmark]:
        benchmarks = []
        for model in MODELS:
            path = (
                HERE / "recipes" / ("small" if self.small else "benchmark") / f"{model.name}.toml"
            )
            recipe, settings = read_recipe(path), self._timed_length()
            title = f"tiny {model.title}" if self.small else model.full_title
            for_torch = {
                "model": model.name,
                "args": recipe["model"]["args"],
                "optimizer": recipe["optimizer"],
                "steps": settings.get("train.steps", recipe["train"]["steps"]),
                "precision": recipe["train"].get("precision", "f32"),
                "clip_grad_norm": recipe["train"].get("clip_grad_norm"),
            }
            job = self._job(title, f"benchmark-{model.name}", path, settings)
            benchmarks.append(Benchmark(job, for_torch))
        return benchmarks

    def compile(self) -> None:
        (self.bundle / "plans").mkdir()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(self._compile_plan, self._commands))

    def _compile_plan(self, plan: Path) -> None:
        run([*self._commands[plan], "-o", plan], SECONDS_TO_COMPILE).require_success()
        plan.write_bytes(gzip.compress(plan.read_bytes(), compresslevel=6, mtime=0))

    def _timed_length(self) -> Settings:
        return {"train.steps": WARM_UP_STEPS + 2} if self.small else {}

    def _check_recipe(self, model: Model) -> Path:
        return HERE / "recipes" / ("small" if self.small else "check") / f"{model.name}.toml"

    def _check(self, model: Model, words: str, suffix: str, settings: Settings) -> Check:
        name = f"check-{model.name}{suffix}"
        job = self._job(model.title + words, name, self._check_recipe(model), settings)
        return Check(job, model.name, model.loss_tolerance, model.state_tolerance)

    def _job(self, title: str, name: str, path: Path, settings: Settings) -> Job:
        plan, recipe = f"plans/{name}.plan.gz", read_recipe(path)
        command: list[str | Path] = [BUILD / "bin" / "dtc", "compile", path]
        for key, value in {"target": TARGET, **settings}.items():
            command += ["--set", f"{key}={json.dumps(value)}"]
        self._commands[self.bundle / plan] = command
        return Job(
            title,
            plan,
            ranks=settings.get("parallel.data", 1),
            batch_size=settings.get("data.batch_size", recipe["data"]["batch_size"]),
            inputs=inputs_of(recipe),
            evaluates="test" in recipe["data"],
        )


def read_recipe(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text())


def inputs_of(recipe: dict[str, Any]) -> list[Input]:
    args, inputs = recipe["model"]["args"], []
    for name, kind in recipe["data"]["shapes"].items():
        dtype, *sizes = re.findall(r"\w+", kind)
        limit = None if dtype == "f32" else args["classes" if name == "label" else "vocabulary"]
        inputs.append(Input(name, [int(size) for size in sizes], limit))
    return inputs


def fill(bundle: Path, small: bool) -> Contents:
    glibc = copy_runtime(BUILD, bundle)
    shutil.copy(HERE / "entry.py", bundle / "gpu-check")
    shutil.copy(ROOT / "docs" / "gpu-check.md", bundle / "README.md")
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(HERE / "gpu_check", bundle / "gpu_check", ignore=ignored)
    version = run([bundle / "bin" / "dtc-run", "--version"], 60).require_success().split()[-1]

    planner = Planner(bundle, small)
    references = planner.references()
    contents = Contents(
        version, glibc, planner.checks(), planner.all_reduces(), planner.benchmarks()
    )
    planner.compile()
    for name, job in references.items():
        with Runner(bundle, os.environ, Deadline(600)).train(job) as out:
            shutil.copytree(out, bundle / "expected" / name)
        (bundle / job.plan).unlink()
    contents.write(bundle)
    return contents


def write_bundle(out: Path, small: bool) -> None:
    """An earlier bundle in the same place is replaced, but only by a whole one."""
    is_bundle = (out / FILE).is_file() and (out / "gpu_check").is_dir()
    if out.exists() and not is_bundle and (out.is_file() or any(out.iterdir())):
        raise UnusableError(f"{out}: it exists and is not a bundle; choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{out.name}-", dir=out.parent) as scratch:
        bundle = Path(scratch, "bundle")
        contents = fill(bundle, small)
        size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
        if size >= MOST_BYTES:
            raise FailedError(f"the bundle has {size >> 20} MiB; the limit is {MOST_BYTES >> 20}")
        if out.exists():
            shutil.rmtree(out)
        bundle.rename(out)
    print(f"Wrote {out} ({size / 2**20:.1f} MiB). Copy it, and run the gpu-check in it.")
    print(f"The other machine needs {contents.glibc}.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny sizes, for the simulator")
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="(default: build/gpu-check, or gpu-check-small)"
    )
    arguments = parser.parse_args()
    out = arguments.out or BUILD / ("gpu-check-small" if arguments.small else "gpu-check")
    try:
        write_bundle(out.resolve(), arguments.small)
    except (UnusableError, FailedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, FailedError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
