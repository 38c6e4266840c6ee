"""What a bundle holds, as its contents.json lists it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpu_check.errors import UnusableError

FILE = "contents.json"


@dataclass(frozen=True)
class Input:
    name: str
    shape: list[int]
    """Of one example."""
    limit: int | None
    """Integers lie below this. Floats have none."""


@dataclass(frozen=True)
class Job:
    """A plan, and what it takes to feed it."""

    name: str
    plan: str
    """Compressed with gzip."""
    ranks: int
    batch_size: int
    inputs: list[Input]
    evaluates: bool


@dataclass(frozen=True)
class Check:
    job: Job
    expected: str
    """The folder in expected/ that holds the CPU's result."""
    loss_tolerance: float
    state_tolerance: float
    repeats: bool
    """Whether it is also run in other ways, which must give the same bits."""


@dataclass(frozen=True)
class AllReduce:
    job: Job
    bytes_per_step: int


@dataclass(frozen=True)
class Benchmark:
    job: Job
    is_variant: bool
    """A variant of another benchmark runs only if there is time left."""
    recipe: dict[str, Any] | None
    """What PyTorch needs to train the same model in the same way, if it is to."""


@dataclass(frozen=True)
class Contents:
    version: str
    glibc: str
    """The oldest that runs dtc-run, in words."""
    checks: list[Check]
    all_reduces: list[AllReduce]
    benchmarks: list[Benchmark]

    def write(self, bundle: Path) -> None:
        (bundle / FILE).write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def read(bundle: Path) -> Contents:
        try:
            fields = json.loads((bundle / FILE).read_bytes())
            for key, kind in (
                ("checks", Check),
                ("all_reduces", AllReduce),
                ("benchmarks", Benchmark),
            ):
                fields[key] = [kind(**{**item, "job": job_of(item["job"])}) for item in fields[key]]
            return Contents(**fields)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UnusableError(
                f"{bundle / FILE}: it cannot be read ({error}); copy the whole bundle again"
            ) from error


def job_of(fields: dict[str, Any]) -> Job:
    return Job(**{**fields, "inputs": [Input(**item) for item in fields["inputs"]]})
