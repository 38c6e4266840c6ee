"""Generated GPU kernels at sizes where they sum columns in blocks and split their scatters."""

import subprocess
import sys

import numpy as np
import pytest
from harness import MODELS, ROOT
from simulator import CUDA, needs_simulator, simulated

pytestmark = needs_simulator

ROWS, LENGTH, VOCABULARY = 1024, 4, 70
SIZES = {
    "gpt2": "width = 8, depth = 1, heads = 1, context = 4, dropout = 0.1",
    "llama": "width = 8, depth = 1, heads = 1, kv_heads = 1, mlp_width = 12",
}


@pytest.mark.parametrize("model", SIZES)
def test_a_model_trains_on_skewed_tokens_like_the_cpu_and_repeats_its_bits(project, model):
    tokens = np.random.default_rng(0).zipf(1.5, (ROWS, LENGTH)) % VOCABULARY
    project.arrays(input_ids=tokens)
    project.write(
        "recipe.toml",
        f"""
        model.source = "{MODELS / model}.dt"
        model.args = {{ vocabulary = {VOCABULARY}, {SIZES[model]} }}
        data = {{ train = "train.safetensors", batch_size = {ROWS} }}
        train.steps = 1
        optimizer = {{ name = "sgd", lr = 1.0 }}
        """,
    )
    kernels = [kernel["name"] for kernel in project.inspect(project.compile(CUDA))["by_kernel"]]
    assert any("columns" in name for name in kernels)
    assert sum(name.startswith("scatter") for name in kernels) >= 2

    def weights_on_a_gpu(seed):
        with simulated(CUDA_SIM_SEED=seed):
            return project.train(CUDA).weights()

    weights = weights_on_a_gpu(0)
    np.testing.assert_equal(weights_on_a_gpu(1), weights)
    for name, expected in project.train().weights().items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("row", ["gpt2", "resnet", "vit", "llama"])
def test_a_benchmark_without_dropout_moves_little_more_than_the_least(row):
    script = ROOT / "tools" / "bench" / "gpu_traffic.py"
    header, _, line = subprocess.check_output([sys.executable, script, row], text=True).splitlines()
    cells = dict(zip(header.split("|"), line.split("|"), strict=True))
    assert float(cells[" Ratio "]) <= 1.2
