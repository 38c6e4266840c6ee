"""K-FAC, against docs/kfac.md worked out with NumPy."""

import json
from collections import defaultdict

import numpy as np
import pytest
from harness import Run, layout, read_safetensors, set_flags
from simulator import CUDA, faulty_lapack, needs_simulator, simulated

STEPS, BATCH, STEPS_PER_EPOCH, LR = 6, 4, 2, 0.05
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(BATCH * STEPS_PER_EPOCH, 2, 3, 4)).astype(np.float32)
Y = RANDOM.normal(size=(BATCH * STEPS_PER_EPOCH, 4, 2)).astype(np.float32)
MODEL = """
    from nn import LSTM, Conv2d, Linear

    module Head():
        outputs = [Linear(2, 2)]

        def forward(x):
            return outputs[0](x)

    module Net():
        conv = Conv2d(2, 3, (2, 3), stride=2, padding=1, dilation=(2, 1))
        lstm = LSTM(3, 2, batch_first=True)
        twice, head = Linear(2, 2, bias=False), Head()

        def forward(x, y):
            h, _ = lstm(conv(x).flatten(2).transpose(1, 2))
            return square(head(twice(tanh(twice(h)))) - y).mean((1, 2)).mean() * 20
    """
# Each layer's weight and bias, and the shapes of those.
LAYERS = {
    "conv": {"conv.weight": (3, 2, 2, 3), "conv.bias": (3,)},
    "ih": {"lstm.weight_ih_l0": (8, 3), "lstm.bias_ih_l0": (8,)},
    "hh": {"lstm.weight_hh_l0": (8, 2), "lstm.bias_hh_l0": (8,)},
    "twice": {"twice.weight": (2, 2)},
    "head": {"head.outputs.0.weight": (2, 2), "head.outputs.0.bias": (2,)},
}
FIRST = {n: RANDOM.normal(size=s) * 0.6 for layer in LAYERS.values() for n, s in layer.items()}
KEYS = {"damping": 0.05, "factor_decay": 0.4, "kl_clip": 0.01}
KEYS |= {"factor_update_freq": 2, "inv_update_freq": 3, "include_lstm": True}


def as_matrix(weights, layer):
    return np.hstack([weights[name].reshape(len(weights[name]), -1) for name in LAYERS[layer]])


def forward(matrices, x, y, nudge=None):
    """Each example's share of the loss, and each call's layer and inputs.

    `nudge` is a call and an index in its output, to which a tiny imaginary number is added.
    """
    calls = []

    def call(layer, inputs):
        if len(LAYERS[layer]) == 2:
            inputs = np.concatenate([inputs, np.ones_like(inputs[..., :1])], -1)
        outputs = inputs @ matrices[layer].T + 0j
        if nudge and nudge[0] == len(calls):
            outputs[:, *nudge[1]] += 1e-20j
        calls.append((layer, inputs.real))
        return outputs

    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    patches = [padded[:, :, i : i + 3 : 2, j : j + 3] for i in (0, 2) for j in (0, 2)]
    sequence = call("conv", np.stack(patches, 1).reshape(BATCH, 4, -1))
    h, c, states = np.zeros((BATCH, 2)), 0, []
    for time in range(4):
        gates = call("ih", sequence[:, time]) + call("hh", h)
        keep_new, keep_old, _, show = np.split(1 / (1 + np.exp(-gates)), 4, 1)
        c = keep_old * c + keep_new * np.tanh(gates[:, 4:6])
        states.append(h := show * np.tanh(c))
    outputs = call("head", call("twice", np.tanh(call("twice", np.stack(states, 1)))))
    return ((outputs - y) ** 2).mean((1, 2)) * 20 / BATCH, calls


def backward(matrices, x, y):
    """The loss, and by layer the matrices X and Y of each call."""
    losses, calls = forward(matrices, x, y)
    rows = defaultdict(list)
    for number, (layer, inputs) in enumerate(calls):
        gradient = np.zeros((*inputs.shape[:-1], len(matrices[layer])))
        for index in np.ndindex(gradient.shape[1:]):
            gradient[:, *index] = forward(matrices, x, y, (number, index))[0].imag * 1e20
        rows[layer].append([z.reshape(-1, z.shape[-1]) for z in (inputs, gradient)])
    return losses.real.sum(), rows


def statistics(layer, calls, fisher):
    s, r = 4 if layer == "conv" else 1, len(calls[0][0])
    a, g = (sum(call[side].T @ call[side] for call in calls) for side in (0, 1))
    share = 1 if layer in ("ih", "hh") else 1 / len(calls)
    a, g = (a / (r * s), g * r) if fisher else (a / (r * s * s), g / (r * s * s))
    return a * share, g * share


def decompose(factor, blocks):
    blocks = min(blocks, len(factor))
    block = np.minimum(np.arange(len(factor)) // (len(factor) // blocks), blocks - 1)
    values, vectors = np.linalg.eigh(factor * (block[:, None] == block))
    return np.maximum(values, 0), vectors


def reference(keys, layers, clip=None, fails=()):
    """The losses and the last weights, under SGD. `fails` lists a step and a factor's size."""

    def scheduled(key, epoch):
        reached = sum(entry <= epoch for entry in keys.get(f"{key}_schedule", []))
        return keys.get(f"{key}_alpha", 1) ** reached

    def is_due(key, done, epoch):
        return done % max(int(keys[key] * scheduled("update_freq", epoch)), 1) == 0

    matrices, losses, eigenpairs = {layer: as_matrix(FIRST, layer) for layer in LAYERS}, [], {}
    factors = {layer: [np.eye(size) for size in matrices[layer].shape[::-1]] for layer in layers}
    for done in range(STEPS):
        epoch, batch = divmod(done, STEPS_PER_EPOCH)
        loss, rows = backward(matrices, *(z[batch * BATCH :][:BATCH] for z in (X, Y)))
        losses.append(loss)
        gradients = {layer: sum(y.T @ x for x, y in calls) for layer, calls in rows.items()}
        norm = np.sqrt(sum(np.sum(g**2) for g in gradients.values()))
        gradients = {k: g * min(1, (clip or np.inf) / (norm + 1e-6)) for k, g in gradients.items()}
        new = {}
        for layer in layers:
            if is_due("factor_update_freq", done, epoch):
                fresh = statistics(layer, rows[layer], keys.get("factor_scaling") == "fisher")
                pairs = zip(factors[layer], fresh, strict=True)
                factors[layer] = [b + keys["factor_decay"] * (a - b) for a, b in pairs]
            if is_due("inv_update_freq", done, epoch):
                in_blocks = layer == "conv" and epoch >= keys.get("diag_warmup", 0)
                blocks = keys.get("diag_blocks", 1) if in_blocks else 1
                for side, factor in enumerate(factors[layer]):
                    if (done + 1, len(factor)) not in fails:
                        eigenpairs[layer, side] = decompose(factor, blocks)
            (a, u), (z, v) = eigenpairs[layer, 0], eigenpairs[layer, 1]
            damping = keys["damping"] * scheduled("damping", epoch)
            new[layer] = v @ (v.T @ gradients[layer] @ u / (np.outer(z, a) + damping)) @ u.T
        divergence = LR**2 * abs(sum(np.sum(p * gradients[layer]) for layer, p in new.items()))
        scale = min(1, np.sqrt(keys["kl_clip"] / divergence)) if keys["kl_clip"] else 1
        gradients |= {layer: p * scale for layer, p in new.items()}
        matrices = {layer: w - LR * gradients[layer] for layer, w in matrices.items()}
    return losses, matrices


def in_table(keys):
    return {f"preconditioner.{key}": value for key, value in keys.items()}


@pytest.fixture
def job(project):
    project.arrays(x=X, y=Y)
    project.arrays("first.safetensors", **FIRST)
    project.write("model.dt", MODEL)
    keys = ", ".join(f"{key} = {json.dumps(value)}" for key, value in KEYS.items())
    project.write(
        "recipe.toml",
        f"""
        model = {{ source = "model.dt", weights = "first.safetensors" }}
        data = {{ train = "train.safetensors", batch_size = {BATCH}, shuffle = false }}
        train.steps = {STEPS}
        optimizer = {{ name = "sgd", lr = {LR} }}
        preconditioner = {{ name = "kfac", {keys} }}
        """,
    )
    return project


def expect(run, keys, layers=tuple(LAYERS), tolerance=2e-5, **options):
    losses, matrices = reference(KEYS | keys, layers, **options)
    np.testing.assert_allclose(run.losses(), losses, rtol=tolerance)
    weights = run.weights()
    for layer, matrix in matrices.items():
        np.testing.assert_allclose(as_matrix(weights, layer), matrix, atol=tolerance, err_msg=layer)


def saved(run, name):
    """A tensor of the last checkpoint, which one rank must hold whole."""
    folder = max(run.path.glob("checkpoints/*/manifest.json")).parent
    shards = [read_safetensors(file) for file in folder.glob("*.safetensors")]
    (tensor,) = [shard[name] for shard in shards if name in shard]
    return tensor


HOROVOD = {"factor_scaling": "fisher", "diag_blocks": 4, "diag_warmup": 1, "inv_update_freq": 1}
HOROVOD |= {"damping_alpha": 0.5, "damping_schedule": [1, 1, 2]}
HOROVOD |= {"update_freq_alpha": 1.6, "update_freq_schedule": [0, 2]}
CASES = {
    "plain": ({}, {}),
    "horovod": (HOROVOD, layout(2, zero=3, recompute="all")),
    "mem_opt": ({"comm_method": "mem_opt", "kl_clip": 0, "diag_blocks": 2}, layout(3, zero=1)),
    "hybrid_opt": (
        {
            "comm_method": "hybrid_opt",
            "grad_worker_fraction": 0.6,
            "distribute_layer_factors": True,
        },
        layout(3) | {"train.accumulate": 2},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_key_on_some_layout(job, case):
    keys, settings = CASES[case]
    expect(job.train(in_table(keys) | settings), keys)


@needs_simulator
def test_on_gpus(job):
    with simulated():
        run = job.train(in_table(HOROVOD) | layout(2, zero=2) | CUDA)
    expect(run, HOROVOD)


@pytest.mark.parametrize("glob", ["Head", "head.outputs"])
def test_other_layers_pass_through_after_clipping(job, glob):
    keys = {"skip_layers": [glob], "include_lstm": False}
    run = job.train(in_table(keys) | {"train.clip_grad_norm": 5})
    expect(run, keys, layers=["conv", "twice"], clip=5)


def test_stale_decompositions_resume_under_another_placement(job):
    first = layout(2, zero=3) | in_table({"comm_method": "mem_opt"})
    job.train(first, "--stop-after", 2, out="run")
    second = layout(3) | in_table({"distribute_layer_factors": True})
    expect(job.train(second, "--resume", "--unset", "preconditioner.comm_method", out="run"), {})


@pytest.mark.parametrize("settings", [layout(2), layout(2, 2) | {"train.accumulate": 2}], ids=str)
def test_compressed_gradients_leave_the_statistics_exact(job, settings):
    plain, compressed = [
        job.train(settings | {"train.steps": 1, "parallel.gradient_compression": kind})
        for kind in ("none", "bf16")
    ]
    assert (plain.weights()["conv.weight"] != compressed.weights()["conv.weight"]).any()
    for layer in ("conv.weight", "lstm.weight_hh_l0", "twice.weight"):
        for name in (f"optimizer/{layer}/{side}/factor" for side in ("inputs", "outputs")):
            np.testing.assert_allclose(saved(compressed, name), saved(plain, name), rtol=1e-6)


def test_a_failed_decomposition_leaves_the_old_one_on_every_rank(job):
    with faulty_lapack(ssyevd_13=".f", dsyevd_13="f"):
        result = job.run("dtc", "train", "recipe.toml", "--out", "run", *set_flags(layout(2)))
    assert "'conv.weight': a decomposition failed" in result.stderr
    expect(Run(job, job.path / "run"), {}, fails=[(4, 13)])


def test_a_plan_takes_other_numbers(job):
    keys = {"damping": 0.2, "factor_decay": 0.1, "kl_clip": 0.002}
    job.run("dtc-run", job.compile(), "--out", "run", *set_flags(in_table(keys)))
    expect(Run(job, job.path / "run"), keys)


@pytest.mark.parametrize("settings", [layout(2), {"train.accumulate": 2}], ids=str)
def test_a_step_pays_only_for_what_is_due(job, settings):
    def operations(settings):
        trace = job.fresh("trace", ".json")
        job.train(settings, "--trace", trace)
        found = defaultdict(lambda: defaultdict(int))
        for event in json.loads(trace.read_text())["traceEvents"]:
            if event.get("cat") in ("backward", "update") and event["pid"] == 0:
                kind = event["args"]["op"].rstrip("0123456789_")
                found[event["args"]["step"]][event["cat"], kind] += 1
        return found

    steps, plain = operations(settings), operations(settings | in_table({"skip_layers": ["conv"]}))
    assert [step for step, found in steps.items() if found["update", "eigh"]] == [1, 4]
    # The convolution's two products are missing from the other run, but only when they are due.
    extra = {
        step: found["backward", "matmul"] - plain[step]["backward", "matmul"]
        for step, found in steps.items()
    }
    assert [step for step, count in extra.items() if count] == [1, 3, 5]


@pytest.fixture
def one_weight(project):
    """Trains a layer of one weight that starts at 0, where each example's gradient is 2."""
    project.write(
        "model.dt",
        """
        from nn import BatchNorm1d, Linear

        module One(couples=False):
            fc, norm = Linear(1, 1, bias=False), BatchNorm1d(1)
            fc.weight.copy_(0)

            def forward(x):
                return (2 * fc(x) + (square(norm(x)) if couples else 0)).mean()
        """,
    )

    def flags(x, batch, keys, settings):
        project.arrays(x=np.full((batch, 1), float(x)))
        keys = {"name": "kfac", "factor_scaling": "fisher", "factor_decay": 0, "kl_clip": 0, **keys}
        settings = {"data.train": "train.safetensors", "data.batch_size": batch, **settings}
        return settings | in_table(keys) | {"train.steps": 1, "optimizer.name": "sgd"}

    return flags


SCALED = {"train.precision": "f16", "train.loss_scale.init_scale": 1024}


@pytest.mark.parametrize(
    ("batch", "settings"),
    [
        (2, {}),
        (4, layout(2)),
        (4, {"train.accumulate": 2}),
        (4, {"train.accumulate": 2, "model.args.couples": True}),
        (4, layout(2, zero=3) | SCALED),
    ],
    ids=str,
)
def test_fisher_factors_do_not_depend_on_the_batch(project, one_weight, batch, settings):
    run = project.train(one_weight(1, batch, {}, settings), recipe="model.dt")
    factors = [saved(run, f"optimizer/fc.weight/{side}/factor") for side in ("inputs", "outputs")]
    assert [factor.item() for factor in factors] == [1, 4]


@pytest.mark.parametrize(("dtype", "rounded"), [("f16", 1.2099609375), ("bf16", 1.2109375)])
def test_inv_dtype_rounds_the_stored_decompositions(project, one_weight, dtype, rounded):
    run = project.train(one_weight(1.1, 2, {"inv_dtype": dtype}, {}), recipe="model.dt")
    expected = -1e-3 * 2.2 / (4 * rounded + 0.001)
    np.testing.assert_allclose(run.weights()["fc.weight"], expected, rtol=1e-6)


@pytest.mark.parametrize("frequency", [1, 5])
def test_a_dropped_step_leaves_the_factors_and_the_first_refresh_to_the_next(project, frequency):
    project.arrays(x=np.ones((2, 2)))
    project.write(
        "model.dt",
        """
        from nn import Linear

        module Two():
            fc = Linear(2, 2, bias=False)
            fc.weight.copy_(0)

            def forward(x):
                return 2 * fc(x)[:, 0].mean()
        """,
    )
    keys = {"name": "kfac", "factor_scaling": "fisher", "factor_decay": 0.5, "kl_clip": 0}
    keys |= {"factor_update_freq": frequency, "inv_update_freq": frequency, "damping": 0.25}
    settings = {"data.train": "train.safetensors", "data.batch_size": 2, "train.steps": 2}
    settings |= {"train.precision": "f16", "optimizer.name": "sgd", "optimizer.lr": 1}
    run = project.train(settings | in_table(keys), recipe="model.dt")
    assert [line.get("skipped", False) for line in run.lines()] == [True, False]
    # The gradient lies along eigenvectors with the values 1.5 and 2.5.
    np.testing.assert_allclose(run.weights()["fc.weight"], [[-0.5, -0.5], [0, 0]], atol=1e-6)


def test_a_users_preconditioner_observes_the_inputs(project, one_weight):
    project.write(
        "mine.dt",
        """
        preconditioner whiten(gradients, layers, lr, factor_scaling, factor_decay, kl_clip):
            for name, layer in layers.items():
                powers = layer.observe(lambda call: square(call.inputs[0]).sum() / call.rows)
                gradients[name] = gradients[name] / sum(powers)
        """,
    )
    settings = one_weight(4, 6, {"name": "whiten", "source": "mine.dt"}, layout(2))
    weight = project.train(settings, recipe="model.dt").weights()["fc.weight"]
    np.testing.assert_allclose(weight, -1e-3 * 8 / 16, rtol=1e-6)


def test_a_factor_that_is_not_finite_ends_the_run(project, one_weight):
    flags = set_flags(one_weight(1e30, 2, {}, layout(2)))
    message = project.error("dtc", "train", "model.dt", "--out", "run", *flags, status=1)
    assert "'fc.weight'" in message
    assert "a NaN or an infinity" in message


def test_layers_are_modules_that_own_all_their_parameters_and_train_them(project):
    project.write(
        "model.dt",
        """
        from nn import Conv1d, Conv2d, Linear, linear

        module Net():
            plain, same, other, frozen, unused, left, right = [Linear(4, 4) for _ in range(7)]
            same.weight, same.bias, right.weight = plain.weight, plain.bias, left.weight
            grouped, line = Conv2d(4, 4, 1, groups=2), Conv1d(4, 4, 1)

            def forward(x):
                x = linear(right(left(frozen(same(plain(x))))), other.weight, other.bias)
                return line(grouped(x[..., None, None])[..., 0]).mean()
        """,
    )
    project.arrays(x=np.ones((2, 4)))
    settings = {"data.train": "train.safetensors", "data.batch_size": 2, "train.steps": 1}
    settings |= {"preconditioner.name": "kfac", "model.frozen": ["frozen.bias"]}
    shapes = project.train(settings, recipe="model.dt").checkpoint_shapes()
    assert {name: shape for name, shape in shapes.items() if name.endswith("/factor")} == {
        "optimizer/plain.weight/inputs/factor": [5, 5],
        "optimizer/plain.weight/outputs/factor": [4, 4],
    }


ERRORS = {
    "name=kfc": ".name: the library has no preconditioner 'kfc'; did you mean 'kfac'?",
    "TInv=5": ".TInv: unknown key for kfac; it is an older name of 'inv_update_freq'",
    "stat_decay=0.9": ".stat_decay: unknown key for kfac; it is an older name of 'factor_decay'",
    "skip_layer=[]": ".skip_layer: unknown key for kfac; did you mean 'skip_layers'?",
    "skip_layers=['Embedding']": ".skip_layers: 'Embedding' matches no module's name or class",
    "skip_layers=['*']": ": there is no layer to precondition",
    "damping=-1": ".damping: must not be negative, but it is -1",
    "kl_clip=-1": ".kl_clip: must not be negative",
    "factor_decay=1.5": ".factor_decay: must lie between 0 and 1",
    "factor_update_freq=0": ".factor_update_freq: must be at least 1, but it is 0",
    "inv_update_freq=2.5": ".inv_update_freq: expected a whole number",
    "factor_scaling=sum": '.factor_scaling: must be "mean" or "fisher", but it is "sum"',
    "diag_blocks=0": ".diag_blocks: must be at least 1",
    "diag_warmup=-1": ".diag_warmup: must not be negative",
    "damping_alpha=0": ".damping_alpha: must be above 0",
    "damping_schedule=[-1]": ".damping_schedule.0: must not be negative",
    "update_freq_schedule=['x']": ".update_freq_schedule: must be a list of numbers",
    "inv_dtype=f64": ".inv_dtype: must be",
    "comm_method=fast": ".comm_method: must be",
    "grad_worker_fraction=2": ".grad_worker_fraction: must lie between 0 and 1",
}


def test_a_layer_without_data_is_refused_where_micro_batches_would_miscount_it(job):
    job.write(
        "table.dt",
        """
        from nn import BatchNorm2d, Linear

        module Net():
            norm, table, head = BatchNorm2d(2), Linear(3, 4), Linear(4, 4)

            def forward(x):
                return square(head(norm(x) + table(eye(3)))).mean()
        """,
    )
    job.write("recipe.toml", 'model.source = "table.dt"\npreconditioner.name = "kfac"')
    settings = {"data.train": "train.safetensors", "data.batch_size": BATCH, "train.accumulate": 2}
    settings |= {"train.steps": STEPS, "optimizer.name": "sgd", "optimizer.lr": LR}
    message = job.error("dtc", "compile", "recipe.toml", "-o", "plan", *set_flags(settings))
    assert "the layer 'table' sees no data" in message
    losses = job.train(settings | {"preconditioner.skip_layers": ["table"]}).losses()
    assert losses[-1] < losses[0]


def test_errors_name_the_key(job):
    for setting, expected in ERRORS.items():
        flags = ["-o", "plan", "--set", f"preconditioner.{setting}"]
        assert f"preconditioner{expected}" in job.error("dtc", "compile", "recipe.toml", *flags)
