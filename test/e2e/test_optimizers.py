"""Optimizers, groups, clipping and schedules, against docs/optimizers.md worked out with NumPy."""

import math
import re

import numpy as np
import pytest
from harness import ROOT, Run, layout, set_flags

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
            values[name] = rule(values[name], gradients[name] * scale, n, states[name])
    np.testing.assert_allclose(run.losses(), losses, rtol=1e-5)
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


def test_a_warmup_as_long_as_the_run_is_refused(job):
    project = job('schedule = { name = "warmup_linear", warmup_steps = 8 }')
    message = project.error("dtc", "train", "recipe.toml", "--out", "run")
    assert "schedule.warmup_steps must be below the schedule's length, which is 8" in message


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


def test_the_manuals_own_optimizer_and_schedule(job):
    project = job("""
        optimizer = { name = "lion", source = "mine.dt", lr = 0.05 }
        schedule = { name = "inverse_root", source = "mine.dt", timescale = 3 }""")
    manual = (ROOT / "docs" / "optimizers.md").read_text()
    project.write("mine.dt", "\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))

    def lion(w, g, n, state):
        m = state.get("m", 0)
        state["m"] = 0.99 * m + 0.01 * g
        return w - 0.05 / math.sqrt(1 + (n - 1) / 3) * np.sign(0.9 * m + 0.1 * g)

    expect(project.train(layout(2, zero=1)), lion, lion)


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
