"""Attention in its three forms: the CPU's kernel, cuDNN's, and chunks of plain products."""

import contextlib
import re

import numpy as np
import pytest
from harness import Run, set_flags
from simulator import CUDA, Report, needs_simulator, simulated

# Both the model language and NumPy evaluate these. `i` counts the queries, and `j` the keys.
MASKS = {
    "none": "None",
    "learned": "bias",
    "bool": "allowed[:, None]",
    "keys": "allowed[:, None, :1]",
    "lowest": "where(allowed[:, None], 0.0, -3.4e38)",
    "window": "(j <= i) & (j > i - 37)",
    "padded-window": "~((j > i) | (i - j >= 5)) & allowed[:, None, :1]",
    "nearby": "abs(i - j) <= 20",
    "past": "j < i",
    "far-ahead": "j >= i + 30",
    "segments": "(ids[:, None, :, None] == ids[:, None, None]) & (j <= i)",
    "positions": "(ids[:, None, None] <= ids[:, None, :, None] + 1) & allowed[:, None, :1]",
    "soft-causal": "where(j <= i, 0.0, -3.4e38)",
    "soft-past": "where(j < i, 0.0, -3.4e38)",
    "added": "where(j > i, -inf, bias) + where(allowed[:, None, :1], 0.0, -inf)",
}
# The query, the key, the value and a bias are parameters, so one step of SGD gives their gradients.
MODEL = """
    from nn import scaled_dot_product_attention

    module Model(heads, queries, keys, width, value_width, causal, learns, dropout=0.0, groups=1):
        q = Parameter(randn(2, queries, heads, width))
        k = Parameter(randn(2, keys, heads // groups, width))
        v = Parameter(randn(2, keys, heads // groups, value_width))
        bias = Parameter(randn(heads, queries, keys), requires_grad=learns)

        def forward(allowed, ids, weights):
            i, j = arange(queries)[:, None], arange(keys)
            query, key, value = [x.transpose(1, 2) for x in (q, k, v)]
            mixed = scaled_dot_product_attention(
                query, key, value, {mask}, dropout, causal, enable_gqa=True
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
    "window-over-spans": {"queries": 600, "keys": 600, "heads": 1, "width": 256, "mask": "window"},
    "window-past-the-keys": {"queries": 300, "keys": 100, "heads": 1, "mask": "window"},
    **{
        mask: {"queries": 270, "keys": 270, "heads": 1, "width": 8, "mask": mask}
        for mask in ("nearby", "far-ahead", "segments", "positions")
    },
    **{
        mask: {"queries": 20, "keys": 20, "mask": mask}
        for mask in ("padded-window", "past", "soft-causal", "soft-past", "added")
    },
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
        self.ids = np.sort(random.integers(5, size=(2, keys)))
        self.mask = MASKS[self.args.pop("mask")]
        self.args["learns"] = "bias" in self.mask
        project.write("model.dt", MODEL.format(mask=self.mask))
        project.write("recipe.toml", RECIPE)
        project.arrays(allowed=self.allowed, ids=self.ids, weights=self.weights)
        self.settings = {f"model.args.{name}": value for name, value in self.args.items()}
        self.start = project.train(self.settings | {"optimizer.lr": 0.0}).weights()

    def results(self, run):
        return {"loss": run.losses()[0]} | {k: self.start[k] - w for k, w in run.weights().items()}

    def train(self, settings=None):
        return self.results(self.project.train(self.settings | (settings or {})))

    def train_in_small_chunks(self, settings):
        """As long sequences do on a GPU, at a size that the simulator can run."""
        project, dumps = self.project, self.project.fresh("dumps")
        project.compile(self.settings | settings, "--dump-ir", dumps)
        (before,) = dumps.glob("*-merge-siblings.mlir")
        flag = "--form-attention=queries-at-once=128"
        project.run("dtc-opt", before, flag, "--mlir-print-debuginfo", "-o", "chunked.mlir")
        plan, out = project.compile(recipe="chunked.mlir"), project.fresh("run")
        project.run("dtc-run", plan, "--out", out)
        return self.results(Run(project, out))

    def expected(self):
        groups = self.args.get("groups", 1)
        q, k, v = (self.start[name].astype(float) for name in "qkv")
        k, v = k.repeat(groups, 2), v.repeat(groups, 2)
        scale = q.shape[-1] ** -0.5
        scores = np.einsum("bihd,bjhd->bhij", q, k) * scale
        names = {"i": np.arange(q.shape[1])[:, None], "j": np.arange(k.shape[1]), "inf": np.inf}
        names |= {"allowed": self.allowed, "ids": self.ids, "bias": self.start["bias"]}
        if (mask := eval(self.mask, names | {"where": np.where})) is not None:
            scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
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
            "bias": of_scores.sum(0) * self.args["learns"],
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


BF16 = CUDA | {"train.precision": "bf16"}


@contextlib.contextmanager
def cudnn_calls(project):
    """Gives a list, to which it adds how often cuDNN ran on the simulator."""
    report, calls = Report(project), []
    with simulated(CUDA_SIM_REPORT=report.path):
        yield calls
    lines = [line for trace in report.traces().values() for line in trace]
    calls.append(sum("cudnnBackendExecute" in line for line in lines))


@needs_simulator
@pytest.mark.parametrize(
    "args",
    [
        {},
        {"causal": True, "heads": 4, "groups": 2},
        {"heads": 3, "groups": 3, "mask": "keys"},
        {"heads": 1},
        {"queries": 1},
        {"queries": 21, "causal": True},
        {"width": 12, "value_width": 20},
        *({"mask": mask} for mask in ("bool", "learned", "padded-window", "past", "added")),
        *({"mask": mask, "queries": 13} for mask in ("segments", "positions", "soft-causal")),
    ],
    ids=str,
)
def test_cudnn_runs_every_kind_of_attention(project, args):
    problem = Problem(project, **{"queries": 10, "keys": 13} | args)
    with cudnn_calls(project) as calls:
        assert_close(problem.train(BF16), problem.expected(), 3e-2)
    assert calls == [2]


@needs_simulator
@pytest.mark.parametrize(
    "args",
    [
        {"causal": True, "heads": 2, "groups": 2},
        {"causal": True, "mask": "keys"},
        {"mask": "window"},
        {"mask": "nearby"},
        {"mask": "segments"},
    ],
    ids=str,
)
def test_cudnn_runs_long_sequences_in_chunks(project, args):
    size = {"queries": 261, "keys": 261, "heads": 1, "width": 8, "value_width": 8}
    problem = Problem(project, **size | args)
    with cudnn_calls(project) as calls:
        assert_close(problem.train_in_small_chunks(BF16), problem.expected(), 3e-2)
    assert calls[0] > 3


@needs_simulator
def test_dropout_draws_the_same_numbers_in_cudnn(project):
    size = {"queries": 140, "keys": 140, "heads": 2, "width": 8, "value_width": 8}
    problem = Problem(project, **size, groups=2, causal=True, mask="keys", dropout=0.25)
    on_the_cpu = problem.train()
    with cudnn_calls(project) as calls:
        assert_close(problem.train(BF16), on_the_cpu, 3e-2)
    assert calls == [2]
    with simulated():
        assert_close(problem.train_in_small_chunks(BF16), on_the_cpu, 3e-2)


@needs_simulator
def test_the_bits_vary_only_if_that_is_allowed(project):
    problem = Problem(project, queries=40, keys=40, causal=True)
    with simulated():
        np.testing.assert_equal(problem.train(BF16), problem.train(BF16))
        first, second = (problem.train(BF16 | {"train.deterministic": False}) for _ in range(2))
    assert_close(first, problem.expected(), 3e-2)
    assert (first["q"] != second["q"]).any()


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


LAYER = """
    from nn import SelfAttention

    module Model(dropout=0.0, width=256, heads=4, packed=False):
        attention = SelfAttention(width, heads, dropout)

        def forward(x, ids):
            mask = ids[:, None, :, None] == ids[:, None, None] if packed else None
            return square(attention(x, mask, is_causal=True)).mean()
"""


def compile_layer(project, length, settings, **args):
    """Gives what `dtc inspect` says of the plan, and the compiler's warnings."""
    project.write("model.dt", LAYER)
    settings = settings | {f"model.args.{name}": value for name, value in args.items()}
    settings |= {"data.shapes.x": f"f32[{length},{args.get('width', 256)}]", "data.batch_size": 8}
    flags = set_flags(settings | {"data.shapes.ids": f"i64[{length}]"})
    warnings = project.run("dtc", "compile", "model.dt", "-o", "layer.plan", *flags).stderr
    return project.inspect("layer.plan"), warnings


H100 = {"target": "cuda:sm_90", "train.precision": "bf16"}


@pytest.mark.parametrize(
    "settings",
    [{}, *(pytest.param(s, marks=needs_simulator) for s in ({"target": "cuda:sm_90"}, H100))],
    ids=["cpu", "gpu-f32", "gpu-bf16"],
)
@pytest.mark.parametrize("args", [{}, {"dropout": 0.1}, {"packed": True}], ids=str)
def test_memory_and_launches_grow_with_the_length_and_not_with_its_square(project, settings, args):
    short, long = (compile_layer(project, length, settings, **args)[0] for length in (512, 5120))
    assert long["planned_bytes"][0] <= 12 * short["planned_bytes"][0]
    assert long["launches_per_step"] <= 10 * short["launches_per_step"]


@needs_simulator
@pytest.mark.parametrize(
    ("settings", "args", "cause"),
    [
        (H100 | {"train.precision": "tf32"}, {}, "cuDNN takes only bf16 and f16"),
        (H100 | CUDA, {"heads": 1}, "cuDNN takes heads up to 128 wide on sm_80, and these are 256"),
        (
            H100 | {"train.keep_f32": ["*.out_proj"]},
            {"width": 1024, "heads": 8},
            "operands are f32",
        ),
        (H100, {"dropout": 0.1}, "dropout goes through memory"),
        (H100, {"packed": True}, "cuDNN takes no segments"),
    ],
)
def test_a_slow_path_is_reported_with_its_place_and_its_cost(project, settings, args, cause):
    report, warnings = compile_layer(project, 4096, settings, **args)
    assert re.fullmatch(
        rf"warning: \S*model.dt:\d+:\d+: in 'attention\S*', .*{cause}.*; that is an estimated "
        r"[\d.]+ ms of a step's [\d.]+\n",
        warnings,
    )
    (path,) = report["slow_paths"]
    assert cause in path["cause"]
    assert 0 < path["seconds"] < report["estimates"]["step_seconds"]
    assert re.search(
        r"Slow paths +1\n.*" + cause, project.run("dtc", "inspect", "layer.plan").stdout
    )


@needs_simulator
@pytest.mark.parametrize("heads", [1, 4])
def test_plain_causal_attention_has_no_slow_path(project, heads):
    report, warnings = compile_layer(project, 4096, H100, heads=heads)
    assert (report["slow_paths"], warnings) == ([], "")
