"""What a job is to reach, and what its run left."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DTC = ROOT / "build" / "bin" / "dtc"
RECIPES = ROOT / "models" / "recipes"


@dataclass(frozen=True)
class Run:
    recipe: Path
    folder: Path

    def last(self, split: str) -> dict[str, float]:
        """The metrics of the last evaluation on "validation" or "test"."""
        lines = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        found: list[dict[str, float]] = [line for line in lines if line["split"] == split]
        return found[-1]

    def seconds(self) -> float:
        return float(json.loads((self.folder / "summary.json").read_text())["seconds"])


@dataclass(frozen=True)
class Figure:
    """A held-out figure, and its goal."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    # Where the goal comes from, such as a baseline.
    note: str = ""

    def is_met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def goal(self) -> str:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        parts = [f"{sign} {bound:.4g}" for sign, bound in bounds.items() if bound is not None]
        return ", ".join([*parts, self.note] if self.note else parts)


@dataclass(frozen=True)
class Job:
    # Of the full-size recipe.
    parameters: int
    figures: Callable[[Run], list[Figure]]
    # The small recipe from whose run this one's starts.
    start: str | None = None
