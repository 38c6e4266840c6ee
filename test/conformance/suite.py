"""The cases, the layouts, and which of them need what dtc does not have yet."""

import json
import tomllib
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

# What dtc refuses today: a key, or a key with one value. Only these excuse a trial, so a feature
# that breaks fails, and the tests fail on a line here that dtc no longer refuses.
NOT_YET = (
    "memory.offload",
    "parallel.expert",
    "parallel.shard_ranks",
    "parallel.split",
    "parallel.tensor",
)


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

    def all_settings(self) -> Settings:
        tables = tomllib.loads((self.folder / "recipe.toml").read_text())
        recipe = {
            f"{name}.{key}": value
            for name, table in tables.items()
            if isinstance(table, dict)
            for key, value in table.items()
        }
        return recipe | self.settings

    def lacks(self) -> list[str]:
        """The lines of NOT_YET that it needs."""
        used = {word for k, v in self.all_settings().items() for word in (k, f"{k}={v}")}
        return [feature for feature in NOT_YET if feature in used]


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
