"""Optimizers, groups, clipping and schedules, against docs/optimizers.md worked out with NumPy."""

import math
import re
from collections import Counter

import numpy as np
import pytest
from harness import MODELS, ROOT, Run, layout, set_flags

STEPS, BATCH, STEPS_PER_EPOCH = 8, 4, 3
FIRST = {
    "weight": np.array([[0.5, -1.0], [0.25, 2.0], [-0.75, 0.1]]),
    "bias": np.array([0.3, -0.2]),
}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(BATCH * STEPS_PER_EPOCH, 3)).astype(np.float32)
Y = RANDOM.normal(size=(BATCH * STEPS_PER_EPOCH, 2)).astype(np.float32)


@pytest.fixture
def job(project):
    """Least squares, whose gradient is easy to write down."""
    project.arrays(x=X, y=Y)
    project.write(
        "model.dt",
        f"""
        module Fit():
            weight = Parameter(tensor({FIRST["weight"].tolist()}))
            bias = Parameter(tensor({FIRST["bias"].tolist()}))
            unused = Parameter(1.0)

            def forward(x, y):
                return square(x @ weight + bias - y).mean()
        """,
    )

    def with_keys(keys):
        project.write(
            "recipe.toml",
            f"""
            model.source = "model.dt"
            data = {{ train = "train.safetensors", batch_size = {BATCH}, shuffle = false }}
            train.steps = {STEPS}
            {keys}
            """,
        )
        return project

    return with_keys


def sgd(lr, momentum=0.0, dampening=0.0, nesterov=False, weight_decay=0.0):
    def update(w, g, n, state):
        g = g + weight_decay * w
        if momentum:
            state["b"] = g if n == 1 else momentum * state["b"] + (1 - dampening) * g
            g = g + momentum * state["b"] if nesterov else state["b"]
        return w - (lr(n - 1) if callable(lr) else lr) * g

    return update


def adam(lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0, decoupled=False):
    def update(w, g, n, state):
        w, g = (w * (1 - lr * weight_decay), g) if decoupled else (w, g + weight_decay * w)
        state["m"] = betas[0] * state.get("m", 0) + (1 - betas[0]) * g
        state["v"] = betas[1] * state.get("v", 0) + (1 - betas[1]) * g * g
        m, v = state["m"] / (1 - betas[0] ** n), state["v"] / (1 - betas[1] ** n)
        return w - lr * m / (np.sqrt(v) + eps)

    return update


def lamb(lr, decay=0.01, limit=1, decoupled=True, corrected=True, averaging=True, always=False):
    def update(w, g, n, state):
        g = g / max(1, state["joint_norm"] / limit) if limit else g
        g = g if decoupled else g + decay * w
        m = state["m"] = 0.9 * state.get("m", 0) + (0.1 if averaging else 1) * g
        v = state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
        m, v = (m / (1 - 0.9**n), v / (1 - 0.999**n)) if corrected else (m, v)
        u = m / (np.sqrt(v) + 1e-6) + decoupled * decay * w
        return w - lr * (np.linalg.norm(w) / np.linalg.norm(u) if decay or always else 1) * u

    return update


def larc(lr, trust, decay, clip=True, decoupled=True):
    def update(w, g, n, state):
        w, g = (w * (1 - lr * decay), g) if decoupled else (w, g + decay * w)
        state["b"] = 0.9 * state.get("b", 0) + g
        r = trust * np.linalg.norm(w) / (np.linalg.norm(g) + decay * np.linalg.norm(w) + 1e-8)
        return w - lr * (min(r, 1) if clip else r) * state["b"]

    return update


def ranger(lr, beta2, k, alpha):
    def update(w, g, n, state):
        state.setdefault("slow", w)
        w = w * (1 - lr * 0.01)
        state["m"] = 0.95 * state.get("m", 0) + 0.05 * g
        state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * g * g
        u, most = state["m"] / (1 - 0.95**n), 2 / (1 - beta2) - 1
        rho = most - 2 * n * beta2**n / (1 - beta2**n)
        if rho > 5:
            u = u / (np.sqrt(state["v"] / (1 - beta2**n)) + 1e-6)
            u = u * math.sqrt((rho - 4) * (rho - 2) * most / ((most - 4) * (most - 2) * rho))
        w = w - lr * u
        if n % k == 0:
            w = state["slow"] = state["slow"] + alpha * (w - state["slow"])
        return w

    return update


def expect(run, weight, bias, clip=None):
    """`weight` and `bias` are the parameters' rules, or None for a frozen one."""
    rules = {name: rule for name, rule in {"weight": weight, "bias": bias}.items() if rule}
    values, states, losses = dict(FIRST), {name: {} for name in rules}, []
    for n in range(1, STEPS + 1):
        start = (n - 1) % STEPS_PER_EPOCH * BATCH
        x, y = X[start : start + BATCH], Y[start : start + BATCH]
        error = x @ values["weight"] + values["bias"] - y
        losses.append(np.mean(error**2))
        gradients = {"weight": x.T @ error * 2 / error.size, "bias": error.sum(0) * 2 / error.size}
        norm = math.sqrt(sum(np.sum(gradients[name] ** 2) for name in rules))
        scale = min(1, clip / (norm + 1e-6)) if clip else 1
        for name, rule in rules.items():
            states[name]["joint_norm"] = norm * scale
            values[name] = rule(values[name], gradients[name] * scale, n, states[name])
    np.testing.assert_allclose(run.losses(), losses[run.lines()[0]["step"] - 1 :], rtol=1e-5)
    weights = run.weights()
    for name, value in {**values, "unused": 1.0}.items():
        np.testing.assert_allclose(weights[name], value, rtol=1e-5, atol=1e-6, err_msg=name)


OPTIMIZERS = {
    "": adam(weight_decay=0.01, decoupled=True),
    'name = "sgd"': sgd(1e-3),
    'name = "sgd", lr = 0.1, momentum = 0.9, dampening = 0.3, weight_decay = 0.05': sgd(
        0.1, 0.9, 0.3, weight_decay=0.05
    ),
    'name = "sgd", lr = 0.1, momentum = 0.8, nesterov = true': sgd(0.1, 0.8, nesterov=True),
    'name = "adam", lr = 0.05, betas = [0, 0.9], eps = 0.01, weight_decay = 0.2': adam(
        0.05, (0, 0.9), 0.01, 0.2
    ),
    'name = "adam", lr = 0.05, weight_decay = 0.2, decoupled_weight_decay = true': adam(
        0.05, weight_decay=0.2, decoupled=True
    ),
    'name = "lamb", lr = 0.05, decoupled_weight_decay = false, grad_averaging = false': lamb(
        0.05, decoupled=False, averaging=False
    ),
    'name = "ranger", lr = 0.1, betas = [0.95, 0.9], lookahead_k = 3, lookahead_alpha = 0.8': (
        ranger(0.1, 0.9, 3, 0.8)
    ),
}


@pytest.mark.parametrize("keys", OPTIMIZERS)
def test_optimizer(job, keys):
    expect(job(f"optimizer = {{ {keys} }}").train(), OPTIMIZERS[keys], OPTIMIZERS[keys])


def test_the_first_group_wins_and_inherits_only_from_the_optimizer(job):
    run = job("""
        optimizer = { lr = 0.03, eps = 0.1, groups = [
          { match = ["*bias"], weight_decay = 0, betas = [0.5, 0.9] },
          { match = ["*"], lr = 0.01, weight_decay = 0.5 },
        ] }""").train()
    expect(run, adam(0.01, eps=0.1, weight_decay=0.5, decoupled=True), adam(0.03, (0.5, 0.9), 0.1))
    assert [line["lr"] for line in run.lines()] == [0.03] * STEPS


@pytest.mark.parametrize("settings", [{}, layout(2, zero=3)], ids=["single", "zero3"])
def test_clipping_uses_the_norm_of_all_gradients(job, settings):
    project = job('train.clip_grad_norm = 2.5\noptimizer = { name = "sgd", lr = 0.2 }')
    expect(project.train(settings), sgd(0.2), sgd(0.2), clip=2.5)


def test_lamb_limits_the_norm_that_clipping_leaves_over_all_groups(job):
    project = job("""
        train.clip_grad_norm = 3
        optimizer = { name = "lamb", lr = 0.05, max_grad_norm = 2, groups = [
          { match = "bias", weight_decay = 0, bias_correction = false },
        ] }""")
    rules = lamb(0.05, limit=2), lamb(0.05, decay=0, limit=2, corrected=False)
    expect(project.train(layout(2, zero=3)), *rules, clip=3)


def test_larc_takes_the_norms_of_whole_tensors(job):
    project = job("""
        optimizer = { name = "larc", lr = 0.1, trust_coeff = 0.9, weight_decay = 0.1, groups = [
          { match = "bias", clip = false, decoupled_weight_decay = false },
        ] }""")
    expect(project.train(layout(2, zero=1)), larc(0.1, 0.9, 0.1), larc(0.1, 0.9, 0.1, False, False))


def test_lambs_trust_ratio_is_that_of_each_whole_tensor(project):
    project.arrays(x=np.ones(3))
    project.write(
        "model.dt",
        """
        module Three():
            a, b, c = Parameter(tensor([3.0, 4, 0, 0])), Parameter(ones(4)), Parameter(zeros(4))

            def forward(x):
                return x.mean() * (a + b + c).sum()
        """,
    )
    keys = {"name": "lamb", "lr": 0.1, "eps": 1e-12, "weight_decay": 0}
    keys |= {"always_adapt": True, "max_grad_norm": 0}
    settings = {"data.train": "train.safetensors", "data.batch_size": 3, "train.steps": 1}
    settings |= layout(3, zero=3) | {f"optimizer.{key}": value for key, value in keys.items()}
    weights = project.train(settings, recipe="model.dt").weights()
    for name, expected in {"a": [2.75, 3.75, -0.25, -0.25], "b": 0.9, "c": -0.1}.items():
        np.testing.assert_allclose(weights[name], expected, rtol=1e-6)


def test_frozen_and_unused_parameters_have_no_state_and_do_not_decay(project):
    project.arrays(x=X[:BATCH])
    project.write(
        "model.dt",
        """
        module Chain():
            below, middle, above, unused = [Parameter(ones(3)) for _ in range(4)]

            def forward(x):
                return square(x * below * middle * above).mean()
        """,
    )
    settings = {"data.train": "train.safetensors", "data.batch_size": BATCH, "train.steps": 1}
    settings |= {"optimizer.lr": 0.1, "optimizer.weight_decay": 0.1, "model.frozen": ["middle"]}
    run = project.train(settings | layout(2, zero=3), recipe="model.dt")
    weights = run.weights()
    assert weights["middle"].tolist() == weights["unused"].tolist() == [1, 1, 1]
    np.testing.assert_allclose([weights["below"], weights["above"]], 0.99 - 0.1, rtol=1e-6)
    with_state = {name.split("/")[1] for name in run.checkpoint_shapes() if name.count("/") == 2}
    assert with_state == {"below", "above"}


def test_a_frozen_parameter_counts_in_no_norm_and_does_not_decay(job):
    project = job('optimizer = { name = "sgd", lr = 0.2, weight_decay = 0.1 }')
    run = project.train({"model.frozen": ["weight"], "train.clip_grad_norm": 0.3})
    expect(run, None, sgd(0.2, weight_decay=0.1), clip=0.3)


def half_cosine(lr, end, y):
    return end + (lr - end) * (1 + math.cos(math.pi * y)) / 2


SCHEDULES = {
    'name = "cosine"': lambda lr, x: half_cosine(lr, 0, x / STEPS),
    'name = "cosine", warmup_steps = 2, hold_steps = 1, eta_min = 0.02, total_steps = 6': (
        lambda lr, x: lr * min(x + 1, 3) / 3 if x < 3 else half_cosine(lr, 0.02, (x - 3) / 3)
    ),
    'name = "cosine", warmup_steps = 8': lambda lr, x: lr * (x + 1) / 9,
    'name = "cosine", by_epoch = true': lambda lr, x: half_cosine(lr, 0, x // STEPS_PER_EPOCH / 3),
    'name = "warmup_linear", warmup_steps = 2, total_steps = 6': (
        lambda lr, x: lr * (x + 1) / 3 if x < 2 else lr * max(0, (6 - x) / 4)
    ),
    'name = "warmup_linear", warmup = 0.3': (
        lambda lr, x: lr * min((x + 1) / STEPS / 0.3, (1 - (x + 1) / STEPS) / 0.7)
    ),
    'name = "warmup_linear", warmup = 0': lambda lr, x: lr * (1 - (x + 1) / STEPS),
    'name = "flat_cos", pct_start = 0.4, div_final = 10, total_steps = 5': (
        lambda lr, x: half_cosine(lr, lr / 10, min(max(x - 2, 0) / 3, 1))
    ),
    'name = "warmup_poly", warmup = 0.4, degree = 2, total_steps = 6': (
        lambda lr, x: lr * (x + 1) / 6 / 0.4 if x < 2 else lr * max(1 - (x + 1) / 6, 0) ** 2
    ),
    'name = "warmup_multistep", lr_scale = 2, warmup_steps = 2.5, decay_schedule = [6, 1, 6]': (
        lambda lr, x: lr * (1 + x / 2.5) if x < 2.5 else lr * 2 * 0.1 ** (1 if x < 6 else 3)
    ),
}


@pytest.mark.parametrize("keys", SCHEDULES)
def test_schedule(job, keys):
    run = job(f"""
        optimizer = {{ name = "sgd", lr = 0.1, groups = [{{ match = "bias", lr = 0.3 }}] }}
        schedule = {{ {keys} }}""").train()
    rate = SCHEDULES[keys]
    rates = [rate(0.1, x) for x in range(STEPS)]
    np.testing.assert_allclose([line["lr"] for line in run.lines()], rates, rtol=1e-12, atol=1e-15)
    expect(run, sgd(lambda x: rate(0.1, x)), sgd(lambda x: rate(0.3, x)))


def test_a_restart_begins_the_schedule_and_the_bias_correction_again(job):
    project = job("""
        optimizer = { name = "adam", lr = 0.1 }
        schedule = { name = "warmup_linear", warmup_steps = 1 }""")
    plan = project.compile()
    project.run("dtc-run", plan, "--out", "first", "--set", "train.steps=3")
    second = [plan, "--out", "second", "--set", "schedule.restart_after=3"]
    project.run("dtc-run", *second, "--from", "first", "--stop-after", 5)
    project.run("dtc-run", *second, "--resume")
    rates = [0.05, 0.1, 0.05, 0.05, 0.1, 0.075, 0.05, 0.025]
    run = Run(project, project.path / "second")
    np.testing.assert_allclose([line["lr"] for line in run.lines()], rates[3:])

    def rule(w, g, n, state):
        return adam(rates[n - 1])(w, g, n if n <= 3 else n - 3, state)

    expect(run, rule, rule)
    message = project.error("dtc-run", plan, "--out", "early", "--set", "schedule.restart_after=3")
    assert "schedule.restart_after: must be a step already done" in message


def test_a_warmup_as_long_as_the_run_is_refused(job):
    project = job('schedule = { name = "warmup_linear", warmup_steps = 8 }')
    message = project.error("dtc", "train", "recipe.toml", "--out", "run")
    assert "error: schedule.warmup_steps must be below the schedule's length, which is 8" in message


def test_a_plan_takes_other_numbers_within_its_guards(job):
    project = job('optimizer = { name = "sgd", momentum = 0.5 }')
    plan = project.compile()
    changes = {"optimizer.lr": 0.1, "optimizer.momentum": 0.8, "optimizer.weight_decay": 0.05}
    project.run("dtc-run", plan, "--out", "run", *set_flags(changes))
    rule = sgd(0.1, 0.8, weight_decay=0.05)
    expect(Run(project, project.path / "run"), rule, rule)

    def refusal(setting):
        return project.error("dtc-run", plan, "--out", "refused", "--set", setting)

    assert "recompile" in refusal("optimizer.momentum=0")
    assert "recompile" in refusal("optimizer.nesterov=true")
    assert "optimizer.momentum: must not be negative" in refusal("optimizer.momentum=-1")


def manuals_code():
    manual = (ROOT / "docs" / "optimizers.md").read_text()
    return re.findall(r"```python\n(.*?)```", manual, re.DOTALL)


def lion(w, g, n, state):
    m = state.get("m", 0)
    state["m"] = 0.99 * m + 0.01 * g
    return w * (1 - 0.05 * 0.1) - 0.05 * np.sign(0.9 * m + 0.1 * g)


def muon(w, g, n, state):
    if w.ndim < 2:
        return adam(0.05, weight_decay=0.1, decoupled=True)(w, g, n, state)
    state["b"] = 0.95 * state.get("b", 0) + 0.05 * g
    u, values, vt = np.linalg.svd(0.05 * g + 0.95 * state["b"], full_matrices=False)
    values = values / (np.linalg.norm(values) + 1e-7)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return w * (1 - 0.05 * 0.1) - 0.05 * math.sqrt(3 / 2) * (u * values) @ vt


@pytest.mark.parametrize("rule", [lion, muon])
@pytest.mark.parametrize("settings", [{}, layout(2, zero=1), layout(3, zero=3)], ids=str)
def test_the_example_optimizers(job, rule, settings):
    source = MODELS / "optimizers" / f"{rule.__name__}.dt"
    assert source.read_text().split("\n\n", 1)[1] in manuals_code()
    project = job(f"""
        [optimizer]
        name = "{rule.__name__}"
        source = "{source}"
        lr = 0.05
        weight_decay = 0.1""")
    expect(project.train(settings), rule, rule)


def test_the_manuals_schedule_and_sum_over_parameters(job):
    project = job("""
        optimizer = { name = "normalized", source = "mine.dt", lr = 0.05 }
        schedule = { name = "inverse_root", source = "mine.dt", timescale = 3 }""")
    project.write("mine.dt", "\n".join(manuals_code()))

    def normalized(w, g, n, state):
        return w - 0.05 / math.sqrt(1 + (n - 1) / 3) * g / state["joint_norm"]

    expect(project.train(layout(2, zero=1)), normalized, normalized)


def test_state_may_start_from_the_first_weight(job):
    project = job('optimizer = { name = "anchored", source = "mine.dt", lr = 0.1 }')
    project.write(
        "mine.dt",
        """
        from optim import sgd

        optimizer anchored(w, g, lr):
            state anchor = 2 * w
            w = sgd(w, g + (w - anchor) / step, lr)
        """,
    )

    def anchored(w, g, n, state):
        return w - 0.1 * (g + (w - state.setdefault("anchor", 2 * w)) / n)

    expect(project.train(), anchored, anchored)


# Clipping is one round of norms. LAMB adds its own limit, and LAMB and LARC their trust ratios.
@pytest.mark.parametrize(
    ("name", "rounds"), [("adamw", 1), ("ranger", 1), ("larc", 2), ("lamb", 3)]
)
def test_the_update_takes_no_more_commands_for_more_parameters(project, name, rounds):
    project.write(
        "model.dt",
        """
        from nn import Linear, cross_entropy

        module Stack(depth):
            layers = [Linear(12, 12) for _ in range(depth)]

            def forward(x, y):
                for layer in layers:
                    x = tanh(layer(x))
                return cross_entropy(x, y)
        """,
    )

    def commands(depth):
        settings = {"model.args.depth": depth, "data.shapes.x": "f32[12]", "data.shapes.y": "i64[]"}
        settings |= {"optimizer.name": name, "train.clip_grad_norm": 1, **layout(2, zero=3)}
        ir = project.run("dtc", "compile", "model.dt", "--emit", "buffers", *set_flags(settings))
        return Counter(re.findall(r"plan\.(launch|collective) .*origin = #update", ir.stdout))

    few = commands(3)
    assert few == commands(60)
    assert 0 < few["collective"] <= rounds
