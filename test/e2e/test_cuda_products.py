"""A GPU's matrix products: padded sizes, activations in the epilogue, and timed algorithms."""

import re

import numpy as np
import pytest
from classifier import history, run_plan
from halves import EPSILON, mixed
from harness import Project, layout, set_flags
from simulator import CUDA, Report, needs_simulator, simulated

# No size is a multiple of 8.
MODEL = """
    from nn import Dropout, Embedding, LayerNorm, Linear, cross_entropy, gelu

    module Mlp(width):
        up = Linear(width, 21)
        middle = Linear(21, 13)
        # No input of the ReLU is so near zero that rounding would decide its gradient.
        middle.bias.copy_(4 * (arange(13) % 2) - 2.0)
        down = Linear(13, width, bias=False)

        def forward(x):
            return down(relu(middle(gelu(up(x), approximate="tanh"))))

    module Model(words=43, width=10, heads=2):
        embedding = Embedding(words, width)
        qkv = Linear(width, 3 * width)
        norm = LayerNorm(width)
        mlp = Mlp(width)
        dropout = Dropout(0.25)
        head = Linear(width, words)
        head.weight = embedding.weight

        def forward(tokens, labels):
            x = embedding(tokens) / 2
            parts = qkv(x).unflatten(-1, [3, heads, -1]).unbind(2)
            query, key, value = [part.transpose(1, 2) for part in parts]
            mixed = softmax(query @ key.transpose(2, 3), -1) @ value
            x = norm(x + mixed.transpose(1, 2).flatten(2))
            x = x + dropout(mlp(x.flatten(0, 1)).reshape(*x.shape))
            return cross_entropy(head(x / 4).transpose(1, 2), labels)
"""
RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    test = "train.safetensors"
    batch_size = 6
    [train]
    steps = 3
    [eval]
    batch_size = 4
    [optimizer]
    name = "sgd"
    lr = 0.1
"""
CHUNKS = {"memory.chunk_rows": 8}
LAYOUTS = {
    "whole": {},
    "chunks-and-micro-batches": {**CHUNKS, "train.accumulate": 2},
    "zero-3": {**CHUNKS, **layout(2, 3, "all")},
    "tensor": {**CHUNKS, "parallel.tensor": 2},
}


@pytest.fixture(scope="module")
def job(shared_project):
    random = np.random.default_rng(0)
    shared_project.write("model.dt", MODEL)
    shared_project.write("recipe.toml", RECIPE)
    shared_project.arrays(
        tokens=random.integers(43, size=(6, 7)), labels=random.integers(43, size=(6, 7))
    )
    return shared_project


@pytest.fixture(scope="module")
def reference(job):
    return job.train()


@pytest.fixture(scope="module")
def first_weights(job):
    return job.train({"optimizer.lr": 0.0}).weights()


def losses_of(run):
    return [line["loss"] for line in run.lines() + run.lines("test")]


@pytest.mark.parametrize("name", LAYOUTS)
def test_padding_changes_no_value(job, reference, name):
    """In f32 on the CPU, where no rounding of operands hides a small fault."""
    before, after = job.fresh("before", ".mlir"), job.fresh("after", ".mlir")
    flags = ["--emit", "control", *set_flags(LAYOUTS[name])]
    before.write_text(job.run("dtc", "compile", "recipe.toml", *flags).stdout)
    passes = ["--set-target=name=cuda", "--expand-primitives", "--pad-products=tf32"]
    job.run("dtc-opt", before, *passes, "--set-target=name=cpu", "-o", after)
    assert "x24xf32>" in after.read_text() or name == "tensor"

    run = run_plan(job, job.compile(recipe=after))
    assert losses_of(run) == pytest.approx(losses_of(reference), rel=1e-5)
    for key, value in run.weights().items():
        np.testing.assert_allclose(value, reference.weights()[key], atol=1e-5, err_msg=key)


def assert_trains_alike(run, reference, first_weights, half):
    assert losses_of(run) == pytest.approx(losses_of(reference), rel=EPSILON[half])
    expected = reference.weights()
    for key, value in run.weights().items():
        change = np.linalg.norm(expected[key] - first_weights[key])
        assert np.linalg.norm(value - expected[key]) < 8 * EPSILON[half] * change, key


@needs_simulator
@pytest.mark.parametrize(
    ("name", "half"), [("whole", "f16"), *((name, "bf16") for name in LAYOUTS)]
)
def test_a_gpu_trains_odd_sizes_like_the_cpu(job, reference, first_weights, name, half):
    with simulated():
        run = job.train({**CUDA, **mixed(half), **LAYOUTS[name]})
    assert_trains_alike(run, reference, first_weights, half)


@pytest.mark.parametrize("recompute", ["none", ["mlp"]])
def test_products_take_in_the_activations(job, recompute):
    flags = set_flags({**CUDA, **mixed("bf16"), "memory.recompute": recompute})
    text = job.run("dtc", "compile", "recipe.toml", "--emit", "fusion", *flags).stdout
    assert set(re.findall(r"activation (\w+) unfused", text)) == {"relu", "gelu", "gelu_gradient"}


@needs_simulator
def test_recomputed_activations_have_the_bits_of_the_first(job):
    with simulated():
        kept, recomputed = (
            job.train({**CUDA, **mixed("bf16"), "memory.recompute": policy})
            for policy in ("none", ["mlp"])
        )
    np.testing.assert_equal(recomputed.weights(), kept.weights())


@pytest.fixture(scope="module")
def plan(job):
    return job.compile({**CUDA, **mixed("f16")})


def launches_in(job, plan, **variables):
    report = Report(job)
    with simulated(CUDA_SIM_REPORT=report.path, DTC_CUDA_GRAPHS=0, **variables):
        run = run_plan(job, plan)
    return run, sum(line.count("cuLaunchKernel") for t in report.traces().values() for line in t)


@needs_simulator
@pytest.mark.parametrize(
    ("variables", "more"),
    # Three steps apply three activations, and two batches of the evaluation two.
    [
        ({"CUDA_SIM_ACTIVATIONS": 0}, 3 * 3 + 2 * 2),
        ({"CUDA_SIM_CAPABILITY": 80}, 3 * 3 + 2 * 2),
        ({"CUDA_SIM_ACTIVATIONS": 1}, 3 + 2),
    ],
    ids=["no-algorithm", "ampere", "relu-loses-nan"],
)
def test_a_generated_kernel_applies_what_the_library_should_not(
    job, plan, reference, first_weights, variables, more
):
    run, launches = launches_in(job, plan, **variables)
    assert launches == launches_in(job, plan)[1] + more
    assert_trains_alike(run, reference, first_weights, "f16")


@pytest.fixture(scope="module")
def large_job(tmp_path_factory):
    """Its two products are just large enough to be timed."""
    project = Project(tmp_path_factory.mktemp("large"))
    project.write(
        "model.dt",
        """
        from nn import Linear

        module Model():
            layer = Linear(256, 256, bias=False)

            def forward(x):
                return square(layer(x)).mean()
        """,
    )
    recipe = re.sub(r" *test = .*\n| *\[eval\]\n.*\n", "", RECIPE)
    project.write("recipe.toml", recipe.replace("batch_size = 6", "batch_size = 256"))
    project.arrays(x=np.random.default_rng(0).normal(size=(512, 256)))
    return project


def timed(job, plan, cache, *flags, out=None):
    """A run among three algorithms, and how many of its ranks timed them."""
    report = Report(job)
    with simulated(CUDA_SIM_ALGORITHMS=3, XDG_CACHE_HOME=cache, CUDA_SIM_REPORT=report.path):
        run = run_plan(job, plan, None, *flags, out=out)
    return run, sum("cuEventElapsedTime" in "".join(t) for t in report.traces().values())


def choices_in(cache):
    return [int(file.read_text().split()[0]) for file in cache.glob("dtc/algorithms/*")]


@needs_simulator
def test_timing_takes_the_fastest_algorithm_that_changes_no_bit(large_job, tmp_path):
    """The simulator's second beats its first. Its third is fastest, but rounds otherwise."""
    plan = large_job.compile({**CUDA, **mixed("bf16")})
    run, timing = timed(large_job, plan, tmp_path)
    assert (timing, choices_in(tmp_path)) == (1, [1, 1])
    with simulated():
        untimed = run_plan(large_job, plan)
    np.testing.assert_equal(run.weights(), untimed.weights())

    # A cache that is damaged, or cannot be written, is no obstacle.
    for file in tmp_path.glob("dtc/algorithms/*"):
        file.write_text("7")
    assert (timed(large_job, plan, tmp_path)[1], choices_in(tmp_path)) == (1, [1, 1])
    assert history(timed(large_job, plan, large_job.path / "recipe.toml")[0]) == history(untimed)


@needs_simulator
def test_without_the_promise_of_equal_bits_all_ranks_keep_to_the_fastest(large_job, tmp_path):
    settings = {**layout(2), "data.batch_size": 512, "train.deterministic": False}
    plan = large_job.compile({**CUDA, **mixed("bf16"), **settings})
    whole, timing = timed(large_job, plan, tmp_path)
    assert (timing, choices_in(tmp_path)) == (1, [2, 2])

    stopped, _ = timed(large_job, plan, tmp_path, "--stop-after", 1)
    resumed, timing = timed(large_job, plan, tmp_path, "--resume", out=stopped.path)
    assert timing == 0
    np.testing.assert_equal(resumed.weights(), whole.weights())
