"""What bf16 and f16 round, what they leave alone, and what that saves."""

import contextlib
import json
import re

import classifier
import numpy as np
import pytest
from halves import EPSILON, HALVES, mixed, rounded
from harness import MODELS, ROOT, layout, set_flags, write_safetensors
from simulator import CUDA, needs_simulator, simulated

RECIPE = """
    model.source = "model.dt"
    data = {{ train = "train.safetensors", batch_size = {rows}, shuffle = false }}
    train.steps = 1
    optimizer = {{ name = "sgd", lr = 1.0 }}
    """
CASES = ROOT / "test" / "conformance" / "cases"


def prepare(project, model, weights=None, **arrays):
    recipe = RECIPE.format(rows=len(next(iter(arrays.values()))))
    if weights:
        tensors = {name: x.astype(np.float32) for name, x in weights.items()}
        write_safetensors(project.path / "weights.safetensors", tensors)
        recipe += 'model.weights = "weights.safetensors"\n'
    project.write("recipe.toml", recipe)
    project.write("model.dt", model)
    project.arrays(**arrays)


def stage(project, name, settings, recipe="recipe.toml"):
    return project.run("dtc", "compile", recipe, "--emit", name, *set_flags(settings)).stdout


@contextlib.contextmanager
def machine(name):
    """Yields the settings for a CPU as it is, one without bf16 instructions, or a GPU."""
    variables = {"DNNL_MAX_CPU_ISA": "AVX2"} if name == "avx2" else {}
    with simulated(**variables):
        yield CUDA if name == "cuda" else {}


GPU = pytest.param("cuda", marks=needs_simulator)


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize(
    ("where", "rows", "width"),
    # 401 is more than one block of the CPU's products, and 13 is a small product.
    [
        ("cpu", 13, 9),
        ("cpu", 401, 403),
        ("avx2", 401, 403),
        pytest.param("cuda", 13, 9, marks=needs_simulator),
    ],
)
def test_products_take_16_bits_and_weights_get_f32_gradients(project, half, where, rows, width):
    random = np.random.default_rng(0)
    # Sums of products of such numbers are exact in f32, so every rounding below is the only one.
    first, second = random.integers(-3, 4, size=(2, width, width)) * (1 + 2.0**-13) / 4
    x, t = random.integers(-3, 4, size=(2, rows, width)) * (1 + 2.0**-13) / 4
    prepare(
        project,
        f"""
        module Model():
            first, second = Parameter(zeros({width}, {width})), Parameter(zeros({width}, {width}))

            def forward(x, t):
                return (x @ first.T @ second * t).sum()
        """,
        {"first": first, "second": second},
        x=x,
        t=t,
    )
    with machine(where) as target:
        run = project.train(mixed(half) | target)

    def r(values):
        return rounded(values, half)

    hidden = r(r(x) @ r(first).T)
    terms = r(hidden @ r(second)) * t
    assert run.losses() == pytest.approx([terms.sum()], abs=1e-7 * np.abs(terms).sum())
    weights = run.weights()
    np.testing.assert_allclose(weights["second"], second - hidden.T @ r(t), rtol=3e-7, atol=3e-7)
    of_hidden = r(r(t) @ r(second).T)
    np.testing.assert_allclose(weights["first"], first - of_hidden.T @ r(x), rtol=3e-7, atol=3e-7)


def test_the_master_keeps_steps_too_small_for_its_copy(project):
    prepare(
        project,
        """
        module Model():
            w = Parameter(ones(2, 2))

            def forward(x):
                return (x @ w).mean()
        """,
        x=np.ones((2, 2)),
    )
    run = project.train(mixed("bf16") | {"optimizer.lr": 2.0**-10, "train.steps": 9})
    masters = 1 - np.arange(10) * 2.0**-11
    assert run.losses() == (2 * rounded(masters[:9], "bf16")).tolist()
    assert run.weights()["w"].tolist() == [[masters[9]] * 2] * 2
    assert "copy/w" not in run.checkpoint_shapes()


SENSITIVE = """
    from nn import Embedding, LayerNorm, Linear, scaled_dot_product_attention

    module Model():
        embed, norm, project = Embedding(4000, 8), LayerNorm(8), Linear(8, 24)
        frequencies = Parameter(rand(2, 4), requires_grad=False)
        head = Linear(8, 2)

        def forward(token, place):
            # Tokens and positions come as floats, and need more than 16 bits.
            x = embed(long(token)) * 1000
            angles = place @ frequencies
            q, k, v = project(norm(x)).chunk(3, -1)
            turn = cat([sin(angles), cos(angles)], -1)
            mask = where(token[:, None, :] > 3000, -3.4e38, 0)
            fused = scaled_dot_product_attention(q * turn, k * turn, v, mask)
            plain = softmax(q @ k.transpose(1, 2) + mask, -1) @ v
            # The sum of the squares is far beyond f16's range.
            return square(head(fused + plain)).mean() + square(x).sum() * 1e-9
    """


@pytest.mark.parametrize("half", HALVES)
def test_masks_angles_indices_and_large_sums_stay_f32(project, half):
    random = np.random.default_rng(0)
    token = random.integers(4000, size=(4, 6)) * 1.0
    token[0] = 3999
    prepare(project, SENSITIVE, token=token, place=random.integers(10**5, size=(4, 6, 2)) * 1.0)
    settings = {"train.steps": 3, "optimizer.lr": 0.05, "data.test": "train.safetensors"}
    exact, run = project.train(settings), project.train(settings | mixed(half, 256))
    assert run.losses() != exact.losses()
    assert run.losses() == pytest.approx(exact.losses(), rel=EPSILON[half])
    assert run.lines("test")[0]["loss"] != exact.lines("test")[0]["loss"]
    assert run.lines("test")[0]["loss"] == pytest.approx(
        exact.lines("test")[0]["loss"], rel=EPSILON[half]
    )
    np.testing.assert_array_equal(run.weights()["frequencies"], exact.weights()["frequencies"])


def test_keep_f32_leaves_modules_alone(project):
    classifier.set_up(project)
    some = stage(project, "precision", mixed("bf16") | {"train.keep_f32": ["head"]})
    assert re.findall(r'graph.state @"copy/(.*?)"', some) == ["hidden.weight"]
    none = project.run(
        "dtc", "train", "recipe.toml", "--out", "kept",
        *set_flags(mixed("bf16") | {"train.keep_f32": ["Linear"]}),
    )  # fmt: skip
    assert "rounds nothing" in none.stderr


# Each model runs in one of the types, in turn.
@pytest.mark.parametrize(
    ("case", "half"),
    [(path.name, HALVES[i % 2]) for i, path in enumerate(sorted(CASES.glob("model-*")))],
)
def test_conformance_models_follow_their_f32_losses(project, case, half):
    expected = json.loads((CASES / case / "case.json").read_text())["losses"]
    recipe = CASES / case / "recipe.toml"

    def train(settings):
        return project.train({"train.steps": 3} | settings, recipe=recipe)

    def drift(run):
        return np.abs(np.divide(run.losses(), expected[:3]) - 1)

    def drift_in_f32_from_rounded_weights():
        weights = train({"optimizer.lr": 0.0}).weights()
        floats = {name: rounded(w, half) for name, w in weights.items() if w.dtype == np.float32}
        file = project.arrays("rounded.safetensors", **weights | floats)
        return drift(train({"model.weights": str(file)})).max()

    found = drift(train(mixed(half, 128)))
    assert found[0] <= 2 * EPSILON[half]
    # Training may amplify a rounding, as where it flips a ReLU; then it does so in f32 too.
    assert (
        found.max() <= 2 * EPSILON[half] or found.max() <= 3 * drift_in_f32_from_rounded_weights()
    )


@needs_simulator
@pytest.mark.parametrize(("case", "half"), [("model-convnet", "f16"), ("model-gpt2", "bf16")])
def test_a_gpu_follows_the_f32_losses(project, case, half):
    expected = json.loads((CASES / case / "case.json").read_text())["losses"]
    settings = mixed(half, 128) | CUDA | layout(2, 1) | {"train.steps": 2}
    with simulated():
        run = project.train(settings, recipe=CASES / case / "recipe.toml")
    assert run.losses() == pytest.approx(expected[:2], rel=8 * EPSILON[half])


@pytest.mark.parametrize("half", HALVES)
def test_layouts_and_resuming_change_nothing_beyond_f32_rounding(project, half):
    classifier.set_up(project)
    settings = mixed(half, 1024)
    single = project.train(settings)
    project.train(settings | layout(2, 1), "--stop-after", 3, out="run")
    resumed = project.train(settings | layout(3, 3, "all"), "--resume", out="run")
    assert resumed.losses() == pytest.approx(single.losses(), rel=1e-5)
    for name, weight in single.weights().items():
        np.testing.assert_allclose(resumed.weights()[name], weight, atol=1e-5)


@pytest.mark.parametrize("zero", [1, 2, 3])
def test_zero_gathers_weights_in_16_bits_and_sums_gradients_in_f32(project, zero):
    prepare(
        project,
        """
        from nn import Embedding, Linear

        module Model():
            embed, head = Embedding(6, 4), Linear(4, 8, bias=False)

            def forward(token):
                return square(head(tanh(embed(token)))).mean()
        """,
        token=np.arange(4),
    )
    code = stage(project, "sharding", mixed("bf16") | layout(2, zero))
    code = code[code.index('graph.program "train"') :]
    assert set(re.findall(r"all_gather .* -> tensor<\S*x(\w+)>", code)) == {"bf16"}
    assert set(re.findall(r"reduce_scatter .* -> tensor<\S*x(\w+)>", code)) == {"f32"}
    masters = project.inspect(project.compile(mixed("bf16") | layout(2, zero)))["parameter_bytes"]
    assert masters == [(24 + 32) * 4 // 2] * 2


def test_a_frozen_weight_under_an_adapter_has_16_bits(project):
    prepare(
        project,
        """
        module Model():
            base = Parameter(randn(8, 8), requires_grad=False)
            up, down = Parameter(zeros(8, 2)), Parameter(randn(2, 8))

            def forward(x):
                return square(x @ (base + up @ down)).mean()
        """,
        x=np.ones((2, 8)),
    )
    assert "@base parameter : tensor<8x8xbf16>" in stage(project, "precision", mixed("bf16"))


@pytest.mark.parametrize("half", HALVES)
def test_frozen_weights_are_held_in_16_bits_only(project, half):
    base = np.random.default_rng(0).normal(size=(256, 256))
    prepare(
        project,
        """
        module Model():
            base, gain = Parameter(zeros(256, 256), requires_grad=False), Parameter(ones(256))

            def forward(x):
                return square(x * gain @ base).mean()
        """,
        {"base": base, "gain": np.ones(256)},
        x=np.ones((2, 256)),
    )
    run = project.train(mixed(half))
    costs = project.inspect(run.path / "plan.dtc")
    assert costs["parameter_bytes"] == [base.size * 2 + 256 * 4]
    assert costs["planned_bytes"][0] < base.size * 2.2
    assert run.losses() == pytest.approx([np.mean(rounded(rounded(base, half).sum(0), half) ** 2)])
    exported = run.weights()["base"]
    assert exported.dtype == np.float32
    np.testing.assert_array_equal(rounded(exported, half), rounded(base, half))

    other = {"base": 2 * base.astype(np.float32), "gain": np.ones(256, np.float32)}
    write_safetensors(project.path / "other.safetensors", other)
    again = classifier.run_plan(
        project, run.path / "plan.dtc", {"model.weights": "other.safetensors"}
    )
    assert again.losses() == pytest.approx([4 * run.losses()[0]])


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("recompute", ["none", ["Block"]])
def test_the_demo_plans_less_memory(project, half, recompute):
    def planned(settings):
        shapes = {"data.shapes.image": "f32[1,28,28]", "data.shapes.label": "i64[]"}
        settings |= shapes | {"memory.recompute": recompute}
        plan = project.compile(settings, recipe=MODELS / "recipes" / "demo.toml")
        return project.inspect(plan)["planned_bytes"][0]

    assert planned(mixed(half)) < 0.85 * planned({})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.precision": "fp16"}, 'train.precision: expected "f32", "tf32", "bf16" or "f16"'),
        ({"train.keep_f32": ["haed"]}, "train.keep_f32: 'haed' matches neither"),
        ({"train.loss_scale.init_scale": 8}, 'train.loss_scale: only train.precision = "f16"'),
        (mixed("f16", 0), "train.loss_scale.init_scale: expected a number above 0"),
        (mixed("f16", 1e39), "train.loss_scale.init_scale: expected a number above 0"),
        (mixed("f16", "big"), "train.loss_scale.init_scale: expected a number above 0"),
        (mixed("f16") | {"train.loss_scale.growth_factor": 1}, "growth_factor: expected"),
        (mixed("f16") | {"train.loss_scale.backoff_factor": 1}, "backoff_factor: expected"),
        (mixed("f16") | {"train.loss_scale.growth_interval": 0}, "growth_interval: expected"),
        (mixed("f16") | {"train.loss_scale.grow_factor": 2}, "did you mean 'growth_factor'"),
        ({"parallel.gradient_compression": "f8"}, "parallel.gradient_compression: expected"),
        ({"parallel.gradient_predivide_factor": 0}, "gradient_predivide_factor: expected"),
    ],
)
def test_a_wrong_value_names_its_key(project, settings, message):
    classifier.set_up(project)
    assert message in project.error(
        "dtc", "compile", "recipe.toml", "-o", "plan", *set_flags(settings)
    )
