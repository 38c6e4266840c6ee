"""In an ordinary step, the GPU always has work while the host waits for it."""

import re

import numpy as np
import pytest
from classifier import run_plan
from harness import MODELS, layout
from simulator import CUDA, Report, needs_simulator, simulated

pytestmark = needs_simulator

ROWS, LENGTH, VOCABULARY = 4, 8, 150
SIZES = {"vocabulary": VOCABULARY, "width": 16, "depth": 1, "heads": 2}
ARGS = {
    "gpt2": {**SIZES, "context": LENGTH},
    "llama": {**SIZES, "kv_heads": 1, "mlp_width": 32},
    "bert": {**SIZES, "context": LENGTH},
}
SHAMPOO = {
    "optimizer.name": "shampoo",
    "optimizer.precondition_frequency": 100,
    "optimizer.start_preconditioning_step": 100,
}


def compile_model(project, model, settings, *flags):
    """Half of the labels are ignored, and the head runs in chunks of four rows."""
    tokens = np.random.default_rng(0).integers(1, VOCABULARY, (ROWS, LENGTH))
    second_loss = {"next_sentence_label": tokens[:, 0] % 2} if model == "bert" else {}
    data = project.arrays(
        input_ids=tokens, labels=np.where(tokens % 2, tokens, -100), **second_loss
    )
    common = {"data.train": str(data), "data.batch_size": ROWS, "memory.chunk_rows": 4}
    args = {f"model.args.{key}": value for key, value in ARGS[model].items()}
    settings = {**CUDA, **common, **args, "train.steps": 3, "train.precision": "bf16", **settings}
    return project.compile(settings, *flags, recipe=MODELS / f"{model}.dt")


def counts(project, plan, steps):
    report = Report(project)
    with simulated(CUDA_SIM_REPORT=report.path):
        run_plan(project, plan, {"train.steps": steps})
    totals = report.totals()
    return {key: sum(rank[key] for rank in totals) for key in ("drains", "graph_launches")}


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("gpt2", {}),
        ("bert", {}),
        ("llama", {"train.accumulate": 2, "train.precision": "f16"}),
        ("llama", layout(2, 3)),
        ("gpt2", SHAMPOO),
    ],
    ids=["gpt2", "bert", "accumulation", "zero3", "shampoo"],
)
def test_a_step_with_conditions_never_drains_the_gpu(project, model, settings):
    plan = compile_model(project, model, settings)
    short, long = counts(project, plan, 3), counts(project, plan, 5)
    # Only a step with control flow is more than one graph.
    assert long["graph_launches"] - short["graph_launches"] > 2 * 4
    assert long["drains"] == short["drains"]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("model", ARGS)
def test_the_whole_forward_pass_hides_the_reading_of_the_limit(project, model, ranks):
    folder = project.fresh("dumps")
    compile_model(project, model, layout(ranks, 3), "--dump-ir", folder)
    (dump,) = folder.glob("*buffers*")
    before, limit = re.search(r'program "train"(.*?)limit (%\d+)', dump.read_text(), re.S).groups()
    commands = re.findall(r"plan\.(?:launch|collective) .*", before)
    written = max(i for i, command in enumerate(commands) if re.search(rf"{limit}\b", command))
    assert written < min(i for i, command in enumerate(commands) if "@matmul" in command)


def test_each_communicator_adds_to_the_overhead(project):
    def overhead(settings):
        return project.inspect(compile_model(project, "gpt2", settings))["overhead_bytes"][0] >> 20

    assert overhead({}) == 1024
    assert overhead({"parallel.data": 4}) == 1024 + 512
    assert overhead({**layout(4, 3), "parallel.shard_ranks": 2}) == 1024 + 2 * 512
