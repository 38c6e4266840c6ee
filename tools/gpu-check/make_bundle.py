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
from functools import reduce
from pathlib import Path
from typing import Any

from bundle_runtime import copy_runtime
from gpu_check.contents import FILE, AllReduce, Benchmark, Check, Contents, Input, Job
from gpu_check.errors import FailedError, UnusableError
from gpu_check.processes import Deadline, run
from gpu_check.results import WARM_UP_STEPS
from gpu_check.runner import Runner
from jobs import CHECKS, FULL_SIZE_CHECKS, LAYOUTS, SMALL_TIMINGS, TIMINGS, Case, Settings

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
# With the sources beside it, the bundle then fits an upload of 64 MiB.
MOST_BYTES = 48 * 2**20
SECONDS_TO_COMPILE = 600
SECONDS_FOR_THE_CPU = 1200
# The driver compiles this PTX for any newer GPU too.
TARGET = "cuda:sm_80"


class Planner:
    """Lists a bundle's jobs, and then compiles them all at once."""

    def __init__(self, bundle: Path, small: bool) -> None:
        self.bundle, self.small = bundle, small
        self.rank_counts = range(2, 3 if small else 9)
        self.cases = CHECKS if small else CHECKS | FULL_SIZE_CHECKS
        self._commands: dict[Path, list[str | Path]] = {}

    def checks(self) -> list[Check]:
        checks = [self._check(name, case.like or name, case) for name, case in self.cases.items()]
        for ranks in self.rank_counts:
            for model, zero, block in LAYOUTS[:4] if self.small else LAYOUTS:
                settings = {
                    "parallel.data": ranks,
                    "parallel.zero": zero,
                    "memory.recompute": [block] if block else "none",
                }
                name = f"{model}-zero{zero}" + ("-recompute" if block else "")
                checks.append(self._check(name, model, CHECKS[model].plus(settings)))
        return checks

    def references(self) -> list[Job]:
        """The CPU's plans, which give the expected results."""
        return [
            self._job("cpu", name, self._recipe("check", c.recipe), c.settings | {"target": "cpu"})
            for name, c in self.cases.items()
            if not c.like
        ]

    def all_reduces(self) -> list[AllReduce]:
        path = HERE / "recipes" / "all_reduce.toml"
        elements = 2**14 if self.small else read_recipe(path, {})["model"]["args"]["elements"]
        plans = []
        for ranks in (1, *self.rank_counts):
            settings = {
                "model.args.elements": elements,
                "parallel.data": ranks,
                "data.batch_size": ranks,
                **self._timed_length(),
            }
            job = self._job("bandwidth", "all-reduce", path, settings)
            plans.append(AllReduce(job, 4 * elements))
        return plans

    def benchmarks(self) -> list[Benchmark]:
        benchmarks = []
        for name in SMALL_TIMINGS if self.small else TIMINGS:
            timing = TIMINGS[name]
            path = self._recipe("benchmark", timing.recipe)
            settings = timing.settings | self._timed_length()
            recipe = read_recipe(path, settings)
            for_torch = {
                "model": Path(recipe["model"]["source"]).stem,
                "args": recipe["model"]["args"],
                "optimizer": recipe["optimizer"],
                "steps": recipe["train"]["steps"],
                "precision": recipe["train"].get("precision", "f32"),
                "clip_grad_norm": recipe["train"].get("clip_grad_norm"),
            }
            job = self._job("time", name, path, settings)
            is_variant = bool(timing.settings)
            benchmarks.append(Benchmark(job, is_variant, for_torch if timing.in_torch else None))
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

    def _recipe(self, folder: str, name: str) -> Path:
        return HERE / "recipes" / ("small" if self.small else folder) / f"{name}.toml"

    def _check(self, name: str, expected: str, case: Case) -> Check:
        job = self._job("check", name, self._recipe("check", case.recipe), case.settings)
        return Check(job, expected, case.loss_tolerance, case.state_tolerance, case.repeats)

    def _job(self, kind: str, name: str, path: Path, settings: Settings) -> Job:
        recipe, ranks = read_recipe(path, settings), settings.get("parallel.data", 1)
        plan = f"plans/{kind}-{name}-on-{ranks}.plan.gz"
        command: list[str | Path] = [BUILD / "bin" / "dtc", "compile", path]
        for key, value in {"target": TARGET, **settings}.items():
            command += ["--set", f"{key}={json.dumps(value)}"]
        self._commands[self.bundle / plan] = command
        data = recipe["data"]
        return Job(name, plan, ranks, data["batch_size"], inputs_of(recipe), "test" in data)


def read_recipe(path: Path, settings: Settings) -> dict[str, Any]:
    recipe = tomllib.loads(path.read_text())
    for key, value in settings.items():
        *tables, last = key.split(".")
        reduce(lambda table, name: table.setdefault(name, {}), tables, recipe)[last] = value
    return recipe


def inputs_of(recipe: dict[str, Any]) -> list[Input]:
    args, inputs = recipe["model"]["args"], []
    limits = {"label": args.get("classes"), "next_sentence_label": 2}
    for name, kind in recipe["data"]["shapes"].items():
        dtype, *sizes = re.findall(r"\w+", kind)
        limit = None if dtype == "f32" else limits.get(name) or args["vocabulary"]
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
    runner = Runner(bundle, os.environ, Deadline(SECONDS_FOR_THE_CPU), bundle.parent / "logs")
    for job in references:
        with runner.train(job, job.name) as out:
            shutil.copytree(out, bundle / "expected" / job.name)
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
