"""What was measured, what follows from it, and how it is printed."""

import statistics
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Reference:
    losses: list[float]
    flops: int  # matrix products and convolutions of one step
    gemm_rates: list[float] = field(default_factory=list)  # FLOP/s, one a round

    @property
    def gemm_rate(self) -> float:
        return statistics.median(self.gemm_rates) if self.gemm_rates else 0.0


@dataclass
class Entry:
    """One contender on one workload."""

    contender: str
    rounds_ms: list[float] = field(default_factory=list)  # each round's wall time a step
    own_ms: list[float] = field(default_factory=list)  # the same by dtc's own step_ms
    losses: list[float] = field(default_factory=list)
    loss_error: float | None = None
    first_step_seconds: float | None = None
    peak_rss: int = 0  # bytes, of the largest rank
    gemm_share: float | None = None
    failure: str | None = None

    @property
    def is_dtc(self) -> bool:
        return self.contender.startswith("dtc")

    @property
    def step_ms(self) -> float | None:
        return statistics.median(self.rounds_ms) if self.rounds_ms and not self.failure else None


@dataclass
class Result:
    workload: str
    reference: Reference
    entries: list[Entry]

    def ratio(self, entry: Entry) -> float | None:
        """The best peer's step time over dtc's; 0 if dtc failed. ZeRO-3 meets only FSDP2."""
        if not entry.is_dtc:
            return None
        if entry.failure:
            return 0.0
        kind = "fsdp" if entry.contender == "dtc-zero3" else ""
        peers = [
            e.step_ms
            for e in self.entries
            if e.step_ms and not e.is_dtc and e.contender.startswith(kind)
        ]
        return min(peers) / entry.step_ms if peers and entry.step_ms else None

    def utilization(self, entry: Entry) -> float | None:
        return (
            1e3 * self.reference.flops / self.reference.gemm_rate / entry.step_ms
            if entry.step_ms
            else None
        )


def geometric_mean(results: list[Result]) -> float | None:
    ratios = [ratio for r in results for e in r.entries if (ratio := r.ratio(e)) is not None]
    if not ratios:
        return None
    return statistics.geometric_mean(ratios) if all(ratios) else 0.0


def as_json(results: list[Result]) -> dict[str, Any]:
    def entry(r: Result, e: Entry) -> dict[str, Any]:
        return {
            **asdict(e),
            "step_ms": e.step_ms,
            "ratio": r.ratio(e),
            "of_gemm_rate": r.utilization(e),
        }

    workloads = {
        r.workload: {**asdict(r.reference), "contenders": [entry(r, e) for e in r.entries]}
        for r in results
    }
    return {"workloads": workloads, "geometric_mean": geometric_mean(results)}


def as_table(results: list[Result]) -> str:
    """Markdown, without the columns that nothing filled."""
    rows = [_cells(result, entry) for result in results for entry in result.entries]
    columns = [
        [title, *(row[title] for row in rows)]
        for title in rows[0]
        if any(row[title] for row in rows)
    ]
    widths = [max(map(len, column)) for column in columns]
    lines = [list(map(str.rjust, line, widths)) for line in zip(*columns, strict=True)]
    lines.insert(1, [":".rjust(width, "-") for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(result: Result, entry: Entry) -> dict[str, str]:
    def show(value: float | None, style: str) -> str:
        return "" if value is None else format(value, style)

    median, rounds, first = entry.step_ms, entry.rounds_ms, entry is result.entries[0]
    return {
        "workload": result.workload,
        "GFLOP": show(result.reference.flops / 1e9 if first else None, ".2f"),
        "GEMM GFLOP/s": show(result.reference.gemm_rate / 1e9 if first and rounds else None, ".0f"),
        "contender": entry.contender,
        "step ms": "failed" if entry.failure else show(median, ".2f"),
        "spread": show((max(rounds) - min(rounds)) / median if median else None, ".0%"),
        "own step_ms": show(statistics.median(entry.own_ms) if entry.own_ms else None, ".2f"),
        "of GEMM rate": show(result.utilization(entry), ".0%"),
        "time in GEMM": show(entry.gemm_share, ".0%"),
        "RSS MiB": show(entry.peak_rss / 2**20 or None, ".0f"),
        "first step s": show(entry.first_step_seconds, ".1f"),
        "loss error": show(entry.loss_error, ".0e"),
        "best peer / dtc": show(result.ratio(entry), ".2f"),
    }
