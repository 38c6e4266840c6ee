"""Trains one case under one layout, and compares losses and weights with the reference's."""

import json
import math
import os
import signal
import struct
import subprocess
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from suite import RESUMED, Settings, Trial

# Cases with enough structure that every layout must leave its mark on the plan.
TRANSFORMERS = {"model-vit", "model-bert", "model-gpt2", "model-llama"}


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Tools:
    bin: Path = Path(__file__).resolve().parents[2] / "build" / "bin"
    target: str = "cpu"


def read_safetensors(path: Path) -> dict[str, tuple[list[int], "array[float]"]]:
    raw = path.read_bytes()
    (size,) = struct.unpack_from("<Q", raw)
    tensors = {}
    for name, entry in json.loads(raw[8 : 8 + size]).items():
        if name != "__metadata__" and entry["dtype"] == "F32":
            first, last = (8 + size + offset for offset in entry["data_offsets"])
            tensors[name] = entry["shape"], array("f", raw[first:last])
    return tensors


def call(*command: object, timeout: float = 300) -> None:
    words = [str(word) for word in command]
    child = subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    try:
        output, _ = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        raise Failure(f"{Path(words[0]).name} took over {timeout:.0f} s") from None
    if child.returncode:
        tail = " | ".join(output.decode(errors="replace").strip().splitlines()[-2:])
        raise Failure(f"{Path(words[0]).name} exited {child.returncode}: {tail[:240]}")


def toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def set_flags(settings: Settings) -> list[str]:
    return [word for key, value in settings.items() for word in ("--set", f"{key}={toml(value)}")]


def train(tools: Tools, case: Path, settings: Settings, work: Path, *run_flags: object) -> None:
    plan = work / "case.plan"
    call(
        tools.bin / "dtc",
        "compile",
        case / "recipe.toml",
        "-o",
        plan,
        "--target",
        tools.target,
        *set_flags(settings),
    )
    require_layout(tools, case, plan, settings)
    call(tools.bin / "dtc-run", plan, "--out", work / "run", *run_flags)


def require_layout(tools: Tools, case: Path, plan: Path, settings: Settings) -> None:
    """A plan that ignored its layout would match the reference too."""
    shown = subprocess.run(
        [tools.bin / "dtc", "inspect", plan, "--json"], capture_output=True, timeout=60
    )
    facts = json.loads(shown.stdout)
    data = settings.get("parallel.data", 1)
    ranks = data * settings.get("parallel.tensor", 1)
    if facts["ranks"] != ranks:
        raise Failure(f"the plan has {facts['ranks']} ranks, not {ranks}")
    needed = []
    if data > 1:
        needed.append("all_gather" if settings.get("parallel.zero") else "all_reduce")
    if "parallel.expert" in settings:
        needed.append("all_to_all")
    for kind in needed:
        if not facts["collectives"].get(kind):
            raise Failure(f"the plan has no {kind}")
    if "train.accumulate" in settings and facts["micro_batches"] != settings["train.accumulate"]:
        raise Failure(f"the plan has {facts['micro_batches']} micro-batches")
    if "memory.offload" in settings and not any(facts["offloaded_bytes"]):
        raise Failure("the plan offloads nothing")
    if facts["planned_bytes"][0] > 1.05 * facts["live_bytes"][0]:
        raise Failure(f"the arena has {facts['planned_bytes']} bytes for {facts['live_bytes']}")
    if case.name in TRANSFORMERS:
        require_savings(facts, settings)


def require_savings(facts: dict[str, Any], settings: Settings) -> None:
    zero = settings.get("parallel.zero", 0)
    if "memory.recompute" in settings and not facts["recomputed_flops"]:
        raise Failure("the plan recomputes nothing")
    if zero >= 2 and not facts["collectives"].get("reduce_scatter"):
        raise Failure("the plan has no reduce_scatter")
    held = max(facts["parameter_bytes"]) / (4 * facts["parameters"])
    sharers: int = settings.get("parallel.shard_ranks") or settings.get("parallel.data", 1)
    share = 1 / sharers if zero == 3 else 1
    least, most = (
        (0, 0.9 * share) if "parallel.tensor" in settings else (0.99 * share, share + 0.15)
    )
    if zero not in (1, 2) and not least <= held <= most:
        raise Failure(f"a rank keeps {held:.0%} of the parameters, not {least:.0%} to {most:.0%}")


def logged_steps(run: Path) -> list[dict[str, Any]]:
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [line for line in lines if line["split"] == "train"]


def compare_losses(spec: dict[str, Any], run: Path) -> None:
    steps = logged_steps(run)
    if [line["step"] for line in steps] != list(range(1, len(spec["losses"]) + 1)):
        raise Failure(f"metrics.jsonl has steps {[line['step'] for line in steps]}")
    for line, want in zip(steps, spec["losses"], strict=True):
        if not abs(float(line["loss"]) - want) <= spec["loss_tolerance"] * max(abs(want), 1e-3):
            raise Failure(f"step {line['step']}: loss {line['loss']}, expected {want:.7g}")


def compare_weights(spec: dict[str, Any], expected: Path, actual: Path) -> None:
    got = read_safetensors(actual)
    for name, (shape, want) in read_safetensors(expected).items():
        names = next((group for group in spec["aliases"] if name in group), [name])
        present = [n for n in names if n in got]
        if not present:
            raise Failure(f"weights lack {name} in F32")
        for found in present:
            if got[found][0] != shape:
                raise Failure(f"{found} has shape {got[found][0]}, expected {shape}")
            error, allowed = math.dist(got[found][1], want), spec["weight_tolerance"][name]
            if not error <= allowed:
                raise Failure(f"{found} is {error:.2e} from the reference, {allowed:.2e} allowed")


def run_trial(tools: Tools, trial: Trial, work: Path) -> None:
    """Raises a Failure unless dtc does what the reference did. `work` is an empty folder."""
    case, run = trial.folder, work / "run"
    if trial.layout == "resume":
        half = len(trial.spec["losses"]) // 2
        train(tools, case, trial.settings, work, "--stop-after", half)
        before = logged_steps(run)
        if len(before) != half:
            raise Failure(f"--stop-after {half} ran {len(before)} steps")
        train(tools, case, RESUMED, work, "--resume")
        # step_ms tells a second run of a step from the first.
        if logged_steps(run)[:half] != before:
            raise Failure("--resume started over")
    else:
        train(tools, case, trial.settings, work)
    compare_losses(trial.spec, run)
    call(tools.bin / "dtc", "weights", run, "-o", work / "final.safetensors")
    compare_weights(trial.spec, case / "expected.safetensors", work / "final.safetensors")
