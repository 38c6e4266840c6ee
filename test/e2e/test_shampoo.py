"""Shampoo against NumPy, on several layouts, and behind a LAPACK that fails."""

import collections
import json

import numpy as np
import pytest
import shampoo_reference
from harness import Run, layout, set_flags
from simulator import CUDA, faulty_lapack, needs_simulator, simulated

BATCH = 6
PLAIN = {"lr": 1.0, "betas": [0.0, 1.0], "merge_dims": False}
SOAP = {"eps": 1e-3, "start_preconditioning_step": 5, "precondition_frequency": 2}
TARGETS = [pytest.param({}, id="cpu"), pytest.param(CUDA, id="cuda", marks=needs_simulator)]


class Job:
    """A model whose gradients are its data: `gradients` has those of each parameter, by step."""

    def __init__(self, project, gradients, keys):
        self.project, self.keys = project, keys
        self.gradients = {name: np.asarray(g, np.float32) for name, g in gradients.items()}
        self.first = {name: np.full(g.shape[1:], 0.5) for name, g in self.gradients.items()}
        # Only the last row of a batch has the gradient, so one rank has it, and exactly.
        rows = {f"g_{name}": np.repeat(g, BATCH, 0) for name, g in self.gradients.items()}
        for array in rows.values():
            array[np.arange(len(array)) % BATCH != BATCH - 1] = 0
        project.arrays(**rows)
        lines = [
            f"{name} = Parameter(full({list(w.shape)}, 0.5))" for name, w in self.first.items()
        ]
        loss = " + ".join(f"({name} * g_{name}).sum()" for name in gradients)
        lines += [f"def forward({', '.join(rows)}):", f"    return {loss}"]
        project.write("model.dt", "module Given():\n" + "".join(f"    {x}\n" for x in lines))
        steps = len(next(iter(self.gradients.values())))
        project.write(
            "recipe.toml",
            f"""
            model.source = "model.dt"
            data = {{ train = "train.safetensors", batch_size = {BATCH}, shuffle = false }}
            train.steps = {steps}
            optimizer.name = "shampoo"
            """
            + "".join(f"optimizer.{key} = {json.dumps(value)}\n" for key, value in keys.items()),
        )

    def check(self, run, tolerance=2e-4, **options):
        for name, found in run.weights().items():
            first = self.first[name]
            expected = shampoo_reference.train(first, self.gradients[name], self.keys, **options)
            assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected - first)

    def run(self, settings, status=0):
        out = self.project.fresh("run")
        flags = set_flags(settings)
        return self.project.run("dtc", "train", "recipe.toml", "--out", out, *flags, status=status)


def random_gradients(steps, **shapes):
    random = np.random.default_rng(1)
    return {name: random.normal(size=(steps, *shape)) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        (
            {"eps": 1e-2, "max_preconditioner_dim": 6, "momentum": 0.5, "dampening": 0.2},
            layout(3, 3),
        ),
        (
            {"eps": 1e-2, "max_preconditioner_dim": 3, "merge_dims": False, "beta3": 0.4}
            | {"grafting_type": "adam", "grafting_beta2": 1.0, "bias_correction": False}
            | {"precondition_frequency": 3, "inv_root_override": 3, "exponent_multiplier": 0.7},
            layout(2),
        ),
        (
            SOAP
            | {"preconditioner_computation_type": "qr_eigenvalue_correction", "betas": [0.5, 0.9]}
            | {"max_preconditioner_dim": 3, "grafting_type": "rmsprop", "inv_root_override": 4}
            | {"weight_decay": 0.1, "decoupled_weight_decay": False, "preconditioner_dtype": "f64"},
            layout(2, 1),
        ),
        (
            SOAP
            | {"preconditioner_computation_type": "eigh_eigenvalue_correction", "betas": [0.0, 1.0]}
            | {"max_preconditioner_dim": 4, "merge_dims": False, "grafting_type": "sgd"}
            | {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1},
            {},
        ),
    ],
)
def test_keys_combine_as_documented(project, keys, settings):
    gradients = random_gradients(9, a=(7, 5), b=(2, 1, 3, 4), c=(4,), d=())
    job = Job(project, gradients, keys)
    job.check(project.train(settings))


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_factors_are_kept_in_16_bits(project, dtype):
    keys = {"eps": 1e-2, "merge_dims": False, "preconditioner_dtype": dtype}
    job = Job(project, random_gradients(4, w=(3, 4)), keys)
    run = project.train()
    job.check(run, tolerance=1e-5)
    job.keys["preconditioner_dtype"] = "f32"
    with pytest.raises(AssertionError):
        job.check(run, tolerance=1e-5)


def test_factors_in_f64_resolve_what_f32_cannot(project):
    # The factors' eigenvalues are 1 and 1e-8, and the direction is the gradient's rotation.
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    keys = PLAIN | {"preconditioner_dtype": "f64", "eps": 1e-20}
    Job(project, {"w": [turn @ np.diag([1, 1e-4])]}, keys)
    np.testing.assert_allclose(0.5 - project.train().weights()["w"], turn, atol=2e-3)


def test_soap_keeps_the_identity_while_a_factor_is_diagonal(project):
    # Eigenvectors in ascending order would swap the two, and V would not follow.
    gradients = {"w": [np.diag([3, 1]), np.diag([2, 1]), np.diag([1, 2]), np.diag([4, 1])]}
    keys = PLAIN | {"preconditioner_computation_type": "qr_eigenvalue_correction", "eps": 1e-3}
    job = Job(project, gradients, keys | {"start_preconditioning_step": 2})
    job.check(project.train())


@pytest.mark.parametrize("target", TARGETS)
def test_statistics_of_low_rank(project, target):
    gradients = {
        "a": [np.diag([2, 0])],
        "b": [np.zeros((2, 2))],
        "c": [np.outer([1, 2, 3], [4, 5])],
    }
    Job(project, gradients, PLAIN)
    with simulated():
        weights = project.train(target).weights()
    np.testing.assert_allclose(0.5 - weights["a"], np.diag([1, 0]), atol=1e-6)
    assert (weights["b"] == 0.5).all()
    assert np.isfinite(weights["c"]).all()


@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_blocks_do_not_follow_the_shards(project, ranks):
    Job(project, {"w": [[[2, 1], [1, 2]]]}, PLAIN)
    weights = project.train(layout(ranks, 3)).weights()
    np.testing.assert_allclose(0.5 - weights["w"], np.eye(2), atol=1e-5)


def test_resuming_between_refreshes_keeps_the_stale_roots(project):
    keys = {"eps": 1e-2, "max_preconditioner_dim": 3, "precondition_frequency": 3}
    job = Job(project, random_gradients(7, a=(7, 3), b=(2,)), keys)
    whole = project.train(layout(2, 3))
    for resumed in layout(2, 3), layout(3, 1):
        run = project.train(layout(2, 3), "--stop-after", "4")
        project.train(resumed, "--resume", out=run.path)
        job.check(run)
        assert run.checkpoint_shapes() == whole.checkpoint_shapes()
        if resumed == layout(2, 3):
            np.testing.assert_array_equal(run.weights()["a"], whole.weights()["a"])
    assert whole.checkpoint_shapes()["optimizer/a/block.2.0/root0"] == [1, 1]


def test_each_decomposition_is_done_once_and_the_ranks_share_them_evenly(project):
    shapes = {"a": (12, 12), "b": (11, 11), "c": (10, 10), "d": (6, 6), "e": (6, 6), "f": (5, 5)}
    Job(project, random_gradients(5, **shapes), PLAIN | {"precondition_frequency": 2})
    log = project.fresh("calls")
    with faulty_lapack(LOG=log):
        project.train(layout(3))
    sizes = collections.defaultdict(list)
    for process, routine, size in map(str.split, log.read_text().splitlines()):
        if routine == "ssyevd":
            sizes[process].append(int(size))
    # Two refreshes of two factors each.
    expected = [[12], [6, 11], [5, 6, 10]]
    assert sorted(map(sorted, sizes.values())) == sorted(sorted(x * 4) for x in expected)


def test_the_state_is_shared_out(project):
    keys = {"max_preconditioner_dim": 64, "grafting_type": "adam"}
    Job(project, random_gradients(1, a=(256, 256)), keys)
    one, four = (project.inspect(project.compile(layout(n)))["planned_bytes"][0] for n in (1, 4))
    # Each of the 16 blocks has two factors, two roots and two moments.
    assert one - four >= 0.75 * 16 * 6 * 64 * 64 * 4


def test_a_step_that_f16_drops_leaves_no_trace(project):
    gradients = random_gradients(5, w=(3, 4))
    gradients["w"][1, 0, 0] = 3e38
    keys = {"eps": 1e-2, "merge_dims": False, "precondition_frequency": 2, "grafting_type": "adam"}
    job = Job(project, gradients, keys)
    run = project.train({"train.precision": "f16", "train.loss_scale.init_scale": 4})
    assert [line.get("skipped", False) for line in run.lines()] == [False, True] + [False] * 3
    job.gradients["w"] = np.delete(job.gradients["w"], 1, 0)
    job.check(run, tolerance=5e-3)


def test_zero_keeps_no_gradient_or_direction_whole(project):
    Job(project, random_gradients(1, a=(256, 128), b=(128, 128)), {"max_preconditioner_dim": 64})
    sent = project.inspect(project.compile(layout(2, 3)))["collective_bytes"]
    assert sent["all_reduce"] < 100
    assert sent["reduce_scatter"] == 384 * 128 * 4


@pytest.mark.parametrize("target", TARGETS)
def test_a_failed_decomposition_is_retried_then_skipped_then_fatal(project, target):
    keys = {"eps": 1e-2, "merge_dims": False}
    job = Job(project, random_gradients(9, good=(2, 2), bad=(3, 2)), keys)
    # The f64 retry saves steps 1 and 2. Three failures in a row are forgiven, and then three more.
    with faulty_lapack(ssyevd_3="fnfff.fff", dsyevd_3="..ffffff"):
        out = project.fresh("run")
        result = project.run("dtc", "train", "recipe.toml", "--out", out, *set_flags(target))
    assert "warning: " in result.stderr
    assert "'bad': a decomposition failed" in result.stderr
    assert "'good'" not in result.stderr
    job.check(Run(project, out), fails=lambda step, size: size == 3 and step not in (1, 2, 6))

    with faulty_lapack(ssyevd_3=".ffff", dsyevd_3="ffff"):
        stderr = job.run(target, status=1).stderr
    assert "step 5" in stderr
    assert "'bad': its decomposition has failed 4 times in a row" in stderr


def test_a_failed_qr_keeps_the_old_basis(project):
    keys = SOAP | {"preconditioner_computation_type": "qr_eigenvalue_correction"}
    job = Job(project, random_gradients(8, w=(3, 2)), keys | {"merge_dims": False})
    with faulty_lapack(sgeqrf_3="f", dgeqrf_3="f"):
        job.check(project.train(), fails=lambda step, size: (step, size) == (6, 3))


def test_a_nan_in_a_result_on_one_rank_ends_the_run_at_once(project):
    job = Job(project, random_gradients(3, good=(4, 4), bad=(3, 2)), {"merge_dims": False})
    with faulty_lapack(ssyevd_3=".n", dsyevd_3="n"):
        stderr = job.run(layout(2, 3), status=1).stderr
    assert "step 2" in stderr
    assert "'bad': a factor or its decomposition holds a NaN or an infinity" in stderr


@pytest.mark.parametrize("target", TARGETS)
def test_a_factor_that_overflows_ends_the_run_at_once(project, target):
    job = Job(project, {"bad": [[1e30, 1]], "good": [[1, 2]]}, {})
    # Groups that leave no parameter outside them.
    with (project.path / "recipe.toml").open("a") as recipe:
        recipe.write('optimizer.groups = [{ match = ["bad"] }, { match = ["good"] }]')
    with simulated():
        stderr = job.run(target, status=1).stderr
    assert "'bad': a factor or its decomposition holds a NaN or an infinity" in stderr


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"betas": [1.0, 1.0]}, "betas.0"),
        ({"betas": [0.9, 1.5]}, "betas.1"),
        ({"beta3": 1.0}, "beta3"),
        ({"beta3": "high"}, "beta3"),
        ({"eps": 0.0}, "eps"),
        ({"nesterov": True}, "momentum"),
        ({"max_preconditioner_dim": 0}, "max_preconditioner_dim"),
        ({"precondition_frequency": 0}, "precondition_frequency"),
        ({"precondition_frequency": 5, "start_preconditioning_step": 4}, "start_preconditioning"),
        ({"inv_root_override": -1}, "inv_root_override"),
        ({"preconditioner_computation_type": "svd"}, "preconditioner_computation_type"),
        ({"preconditioner_dtype": "i8"}, "preconditioner_dtype"),
        ({"grafting_type": "lion"}, "grafting_type"),
        ({"grafting_beta2": 1.1}, "grafting_beta2"),
        (
            {
                "preconditioner_computation_type": "coupled_newton_root_inv",
                "exponent_multiplier": 2,
            },
            "exponent_multiplier",
        ),
    ],
)
def test_a_value_out_of_range_names_its_key(project, settings, key):
    Job(project, {"w": [[1, 2]]}, settings)
    assert f"optimizer.{key}" in project.error("dtc", "compile", "recipe.toml", "-o", "plan")


OWN_OPTIMIZER = """
    from owners import deal

    optimizer own(weights, gradients, lr=1.0):
        names = list(weights.keys())
        for stack in deal(names, [0] * len(names), [1] * len(names), copies=2):
            members = [names[item] for item in stack.items]
            total = stack.recall("total", zeros(2)) + stack.pack([gradients[n] for n in members])
            stack.keep("total", total)
            # Both the running sum and the sum mix the entries, and must count each once.
            steps = stack.unpack(graph.cumsum(total, 0) + total.sum())
            for name, p in zip(members, steps):
                weights[name] = weights[name] - lr * p / ranks
"""


@pytest.mark.parametrize("ranks", [1, 4])
def test_an_optimizer_of_your_own_may_mix_the_entries_of_a_stack(project, ranks):
    gradients = {"a": [[1, 2], [1, 0]], "b": [[3, 4], [0, 1]], "c": [[5, 6], [2, 2]]}
    Job(project, gradients, {})
    project.write("own.dt", OWN_OPTIMIZER)
    own = {"optimizer.name": "own", "optimizer.source": "own.dt"}
    weights = project.train(layout(ranks) | own).weights()
    totals = np.cumsum(list(gradients.values()), 1)
    steps = (np.cumsum(totals, 0) + totals.sum((0, 2), keepdims=True)).sum(1)
    np.testing.assert_allclose([weights[name] for name in gradients], 0.5 - steps / ranks)
