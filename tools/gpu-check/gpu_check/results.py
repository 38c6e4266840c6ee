"""Reads what a run left, and compares it with another's."""

from __future__ import annotations

import itertools
import json
import math
import statistics
import struct
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpu_check.errors import FailedError

PROFILED_STEPS = 3
# These are not timed: one step loads kernels, some are profiled, and two capture and settle graphs.
WARM_UP_STEPS = 1 + PROFILED_STEPS + 2
_TYPE_CODES = {"F32": "f", "F64": "d", "I64": "q"}
# Softmax ignores a bias of the keys, so its gradient is nothing but rounding error.
_ONLY_NOISE = ".key.bias"


@dataclass(frozen=True)
class Result:
    losses: dict[str, float]
    state: dict[str, list[float]]
    """Parameters, buffers and the optimizer's state, which shows the gradients."""

    @staticmethod
    def read(run: Path) -> Result:
        try:
            losses = {
                f"the {line['split']} loss at step {line['step']}": float(line["loss"])
                for line in _metrics(run)
                if line["split"] != "epoch"
            }
            return Result(losses, _read_state(max(run.glob("checkpoints/*/manifest.json"))))
        except (OSError, ValueError, LookupError, TypeError, struct.error) as error:
            raise FailedError(f"{run}: the result is damaged or incomplete ({error})") from error


def median_milliseconds(run: Path, key: str) -> float:
    times: list[float] = [line[key] for line in _metrics(run) if line["split"] == "train"]
    return statistics.median(times[WARM_UP_STEPS:])


def read_summary(run: Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads((run / "summary.json").read_bytes())
    return summary


def worst_errors(
    actual: Result, expected: Result, loss_tolerance: float, state_tolerance: float
) -> tuple[float, float]:
    """The largest relative errors of a loss and of a tensor. Raises if either is too large."""
    losses = [{name: [loss] for name, loss in run.losses.items()} for run in (actual, expected)]
    return (
        _worst_error(losses[0], losses[1], loss_tolerance),
        _worst_error(actual.state, expected.state, state_tolerance),
    )


def _worst_error(
    actual: dict[str, list[float]], expected: dict[str, list[float]], tolerance: float
) -> float:
    worst = 0.0
    for name in {**expected, **actual}:
        found, wanted = actual.get(name, []), expected.get(name, [])
        if len(found) != len(wanted):
            raise FailedError(f"{name} has {len(found)} values, but should have {len(wanted)}")
        if tolerance and _ONLY_NOISE in name:
            continue
        distance, size = math.dist(found, wanted), math.hypot(*wanted)
        error = distance / size if size else (math.inf if distance else 0.0)
        # NaN fails too.
        if not error <= tolerance:
            values = f" ({found[0]:.7g} for {wanted[0]:.7g})" if len(found) == 1 else ""
            raise FailedError(f"{name} is off by {error:.1e}{values}; {tolerance:.0e} is allowed")
        worst = max(worst, error)
    return worst


def _metrics(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_bytes().splitlines()]


def _read_safetensors(path: Path) -> dict[str, list[float]]:
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    header = json.loads(raw[8:start])
    header.pop("__metadata__", None)
    tensors: dict[str, list[float]] = {}
    for name, entry in header.items():
        first, end = (start + offset for offset in entry["data_offsets"])
        tensors[name] = list(array(_TYPE_CODES[entry["dtype"]], raw[first:end]))
    return tensors


def _read_state(manifest_path: Path) -> dict[str, list[float]]:
    """Puts each tensor together from the parts that the ranks saved."""
    manifest = json.loads(manifest_path.read_bytes())
    files = {name: _read_safetensors(manifest_path.parent / name) for name in manifest["files"]}
    state = {}
    for name, tensor in manifest["tensors"].items():
        shape = tensor["shape"]
        whole = state[name] = [math.nan] * math.prod(shape)
        for part in tensor["parts"]:
            offsets = [
                [i * math.prod(shape[dim + 1 :]) for at, n in ranges for i in range(at, at + n)]
                for dim, ranges in enumerate(part["ranges"])
            ]
            values = files[part["file"]][name]
            for i, position in enumerate(map(sum, itertools.product(*offsets))):
                whole[position] = values[i]
    return state
