"""The cases and the layouts."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Settings = dict[str, Any]

CASES = Path(__file__).parent / "cases"

ZERO3 = {"parallel.data": 2, "parallel.zero": 3}
LAYOUTS: dict[str, Settings] = {
    "single": {},
    "recompute": {"memory.recompute": "all"},
    "accumulate": {"train.accumulate": 2},
    "zero0": {"parallel.data": 2, "parallel.zero": 0},
    "zero1": {"parallel.data": 2, "parallel.zero": 1},
    "zero2": {"parallel.data": 2, "parallel.zero": 2},
    "zero3": ZERO3,
    "zero3-uneven": {"parallel.data": 3, "parallel.zero": 3},
    "ragged": {"parallel.data": 5, "parallel.zero": 2},  # the batch does not divide
    "hybrid": {"parallel.data": 4, "parallel.zero": 3, "parallel.shard_ranks": 2},
    "tensor": {"parallel.tensor": 2},
    "everything": {
        **ZERO3,
        "parallel.tensor": 2,
        "memory.recompute": "all",
        "memory.offload": ["optimizer", "parameters"],
    },
    "resume": ZERO3,  # stops half way, then goes on under RESUMED
}
RESUMED: Settings = {"parallel.data": 3, "parallel.zero": 1}


@dataclass(frozen=True)
class Trial:
    """One case under one layout."""

    folder: Path
    layout: str
    settings: Settings
    # The contents of case.json.
    spec: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.folder.name} [{self.layout}]"


def all_trials(cases: Path = CASES) -> list[Trial]:
    trials = []
    for file in sorted(cases.resolve().glob("*/case.json")):
        spec = json.loads(file.read_text())
        trials += [
            Trial(file.parent, layout, settings, spec)
            for layout, settings in (LAYOUTS | spec["layouts"]).items()
            if layout not in spec["skip"]
        ]
    return trials
