"""The measured times. They are kept in a file, so that a later command can add to their table."""

from __future__ import annotations

import json
from pathlib import Path

from gpu_check.contents import Benchmark
from gpu_check.errors import UnusableError

COMPILED_MODES = ("compiled", "reduce-overhead")
TORCH_MODES = (*COMPILED_MODES, "eager")


class Times:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._milliseconds: dict[str, dict[str, float]] = {}
        try:
            if file.exists():
                for name, row in json.loads(file.read_bytes()).items():
                    self._milliseconds[name] = {key: float(time) for key, time in row.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise UnusableError(f"{file}: it is damaged ({error}); choose another --out") from error

    def add(self, benchmark: str, contender: str, milliseconds: float) -> None:
        self._milliseconds.setdefault(benchmark, {})[contender] = milliseconds
        self._file.write_text(json.dumps(self._milliseconds, indent=1) + "\n")

    def table(self, benchmarks: list[Benchmark]) -> list[list[str]]:
        """Empty if nothing was measured. The ratio is of PyTorch's faster compiled mode."""

        def shown(value: float | None, digits: int = 2) -> str:
            return "-" if value is None else f"{value:.{digits}f}"

        rows = []
        for job in (benchmark.job for benchmark in benchmarks):
            if times := self._milliseconds.get(job.name):
                dtc = times.get("dtc")
                best = min((times[mode] for mode in COMPILED_MODES if mode in times), default=None)
                speed = shown(dtc and 1e3 * job.batch_size / dtc, 1)
                others = [shown(times.get(mode)) for mode in TORCH_MODES]
                ratio = shown(dtc and best and best / dtc)
                rows.append([job.name, str(job.batch_size), shown(dtc), speed, *others, ratio])
        header = ["model", "batch", "dtc", "examples/s", *TORCH_MODES, "PyTorch / dtc"]
        return [header, *rows] if rows else []
