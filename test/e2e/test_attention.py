"""Attention in its three forms: the CPU's kernel, cuDNN's, and chunks of plain products."""

import numpy as np
import pytest
from simulator import CUDA, Report, needs_simulator, simulated

# The query, the key, the value and a bias are parameters, so one step of SGD gives their gradients.
MODEL = """
    from nn import scaled_dot_product_attention

    module Model(heads, queries, keys, width, value_width, mask, causal, dropout=0.0, groups=1):
        q = Parameter(randn(2, queries, heads, width))
        k = Parameter(randn(2, keys, heads // groups, width))
        v = Parameter(randn(2, keys, heads // groups, value_width))
        bias = Parameter(randn(heads, queries, keys), requires_grad=mask == "learned")

        def forward(allowed, weights):
            masks = {
                "none": None,
                "learned": bias,
                "bool": allowed[:, None],
                "keys": allowed[:, None, :1],
                "lowest": where(allowed[:, None], 0.0, -3.4e38),
            }
            query, key, value = [x.transpose(1, 2) for x in (q, k, v)]
            mixed = scaled_dot_product_attention(
                query, key, value, masks[mask], dropout, causal, enable_gqa=True
            )
            return (mixed.transpose(1, 2) * weights).sum()
"""
RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    batch_size = 2
    shuffle = false
    [train]
    steps = 1
    [optimizer]
    name = "sgd"
    lr = 1.0
"""
DEFAULTS = {"heads": 2, "width": 16, "value_width": 16, "mask": "none", "causal": False}
CASES = {
    "odd-sizes": {"queries": 67, "keys": 101, "width": 5, "value_width": 19},
    "one-query": {"queries": 1, "keys": 3, "heads": 1, "width": 1, "value_width": 1},
    "causal-chunks": {"queries": 300, "keys": 300, "heads": 1, "width": 8, "causal": True},
    "causal-more-keys": {"queries": 20, "keys": 130, "causal": True, "heads": 4, "groups": 2},
    "bool": {"queries": 70, "keys": 200, "mask": "bool"},
    "keys": {"queries": 9, "keys": 200, "mask": "keys"},
    "lowest": {"queries": 9, "keys": 7, "mask": "lowest"},
    "learned": {"queries": 9, "keys": 11, "mask": "learned", "causal": True},
    "spans": {"queries": 3, "keys": 600, "heads": 1, "width": 256},
}


class Problem:
    def __init__(self, project, **args):
        self.project, self.args = project, DEFAULTS | args
        queries, keys = self.args["queries"], self.args["keys"]
        random = np.random.default_rng(0)
        self.allowed = random.random((2, queries, keys)) < 0.7
        self.allowed[0, :, : keys // 2] = False  # Whole blocks of keys, which can be skipped.
        self.allowed[1, -1] = False  # A query that sees nothing.
        shape = (2, queries, self.args["heads"], self.args["value_width"])
        self.weights = random.normal(size=shape).astype(np.float32)
        project.write("model.dt", MODEL)
        project.write("recipe.toml", RECIPE)
        project.arrays(allowed=self.allowed, weights=self.weights)
        self.settings = {f"model.args.{name}": value for name, value in self.args.items()}
        self.start = project.train(self.settings | {"optimizer.lr": 0.0}).weights()

    def train(self, settings=None):
        run = self.project.train(self.settings | (settings or {}))
        return {"loss": run.losses()[0]} | {k: self.start[k] - w for k, w in run.weights().items()}

    def expected(self):
        groups, mask = self.args.get("groups", 1), self.args["mask"]
        q, k, v = (self.start[name].astype(float) for name in "qkv")
        k, v = k.repeat(groups, 2), v.repeat(groups, 2)
        scale = q.shape[-1] ** -0.5
        scores = np.einsum("bihd,bjhd->bhij", q, k) * scale
        allowed = self.allowed[:, None, :1] if mask == "keys" else self.allowed[:, None]
        if mask == "learned":
            scores = scores + self.start["bias"]
        elif mask != "none":
            scores = scores + np.where(allowed, 0, -3.4e38 if mask == "lowest" else -np.inf)
        if self.args["causal"]:
            scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
        powers = np.exp(scores - np.maximum(scores.max(-1, keepdims=True), -1e300))
        p = powers / np.maximum(powers.sum(-1, keepdims=True), 1)
        of_p = np.einsum("bihd,bjhd->bhij", self.weights, v)
        of_scores = p * (of_p - (p * of_p).sum(-1, keepdims=True))

        def shared(x):
            return x.reshape(*x.shape[:2], -1, groups, x.shape[-1]).sum(3)

        return {
            "loss": (p * of_p).sum(),
            "q": np.einsum("bhij,bjhd->bihd", of_scores, k) * scale,
            "k": shared(np.einsum("bhij,bihd->bjhd", of_scores, q)) * scale,
            "v": shared(np.einsum("bhij,bihd->bjhd", p, self.weights)),
            "bias": of_scores.sum(0) * (mask == "learned"),
        }


def assert_close(found, expected, tolerance=2e-5):
    for name, value in expected.items():
        size = max(np.abs(value).max(), 10 if name == "loss" else 1)
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance * size, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_fused_and_chunked_attention_match_the_formula(project, case):
    problem = Problem(project, **CASES[case])
    for settings in ({}, {"train.fused_attention": False}):
        assert_close(problem.train(settings), problem.expected())


@pytest.mark.parametrize("target", ["cpu:x86-64", "cpu:x86-64-v3"])
def test_narrower_vectors(project, target):
    problem = Problem(project, **CASES["odd-sizes"], mask="bool", causal=True)
    assert_close(problem.train({"target": target}), problem.expected())


def test_dropout_draws_the_same_numbers_fused_chunked_and_on_any_layout(project):
    problem = Problem(project, queries=270, keys=100, heads=1, dropout=0.25)
    fused = problem.train()
    assert np.abs(fused["v"] - problem.expected()["v"]).max() > 0.1
    assert_close(problem.train({"train.fused_attention": False}), fused)
    assert_close(problem.train({"parallel.data": 2, "memory.recompute": "all"}), fused)


@pytest.mark.parametrize(("precision", "tolerance"), [("bf16", 3e-2), ("f16", 4e-3)])
def test_sixteen_bits_on_the_cpu(project, precision, tolerance):
    problem = Problem(project, **CASES["odd-sizes"], mask="bool")
    scale = {"train.loss_scale.init_scale": 4.0} if precision == "f16" else {}
    found = problem.train({"train.precision": precision} | scale)
    assert_close(found, problem.expected(), tolerance)


@needs_simulator
def test_chunks_on_a_gpu(project):
    problem = Problem(project, **CASES["causal-chunks"], mask="bool")
    with simulated():
        assert_close(problem.train(CUDA), problem.expected())


@needs_simulator
@pytest.mark.parametrize(
    ("args", "calls"),
    [
        ({}, 2),
        ({"causal": True, "heads": 4, "groups": 2}, 2),
        ({"heads": 1}, 2),
        ({"mask": "bool"}, 0),
        ({"width": 12, "value_width": 12}, 0),
    ],
)
def test_cudnn_runs_what_it_can_run_deterministically(project, args, calls):
    problem, report = Problem(project, queries=10, keys=13, **args), Report(project)
    with simulated(CUDA_SIM_REPORT=report.path):
        found = problem.train(CUDA | {"train.precision": "bf16"})
    assert_close(found, problem.expected(), 3e-2)
    lines = [line for trace in report.traces().values() for line in trace]
    assert sum("cudnnBackendExecute" in line for line in lines) == calls


@needs_simulator
def test_an_old_cudnn_is_refused_with_a_way_out(project):
    problem, settings = Problem(project, queries=4, keys=4), CUDA | {"train.precision": "bf16"}
    plan = project.compile(problem.settings | settings)
    with simulated(CUDA_SIM_CUDNN_VERSION=91002):
        message = project.error("dtc-run", plan, "--out", "old", status=1)
        assert "needs cuDNN 9.18.1, but this is 9.10.2" in message
        assert "train.fused_attention=false" in message
        found = problem.train(settings | {"train.fused_attention": False})
    assert_close(found, problem.expected(), 3e-2)


@pytest.mark.parametrize("target", ["cpu", pytest.param("cuda:sm_90", marks=needs_simulator)])
@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_memory_grows_with_the_length_and_not_with_its_square(project, target, dropout):
    project.write(
        "model.dt",
        """
        from nn import SelfAttention

        module Model(dropout):
            attention = SelfAttention(256, 4, dropout)

            def forward(x):
                return square(attention(x, is_causal=True)).mean()
        """,
    )

    def planned(length):
        settings = {"target": target, "model.args.dropout": dropout, "data.batch_size": 8}
        plan = project.compile(
            settings | {"data.shapes.x": f"f32[{length},256]"}, recipe="model.dt"
        )
        return project.inspect(plan)["planned_bytes"][0]

    assert planned(5120) <= 12 * planned(512)
