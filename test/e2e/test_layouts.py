"""The layout changes speed and memory, never the mathematics."""

import numpy as np
import pytest
from harness import MODELS, Run, layout

OPTIMIZERS = {"adamw": 2e-3, "sgd": 0.05}
# Every stage on every number of ranks, and each of both with and without recomputation.
LAYOUTS = [(1, 0, True)] + [(r, z, (r + z) % 2 == 0) for r in (2, 3, 4) for z in range(4)]


def settings_for(optimizer, ranks=1, zero=0, recompute=False):
    return {
        **layout(ranks, zero, ["Block"] if recompute else "none"),
        "optimizer.name": optimizer,
        "optimizer.lr": OPTIMIZERS[optimizer],
    }


@pytest.fixture(scope="module")
def vit(shared_project):
    random = np.random.default_rng(0)
    shared_project.arrays(
        image=random.normal(size=(110, 1, 8, 8)), label=random.integers(0, 10, size=110)
    )
    shared_project.write(
        "recipe.toml",
        f"""
        [model]
        source = "{MODELS / "simple_vit.dt"}"
        args = {{ image_size = 8, patch = 4, width = 10, depth = 2, heads = 2, dropout = 0.1 }}
        [data]
        train = "train.safetensors"
        batch_size = 14
        [train]
        steps = 20
        clip_grad_norm = 1.0
        """,
    )
    return shared_project


@pytest.fixture(scope="module", params=OPTIMIZERS)
def one_device(vit, request):
    run = vit.train(settings_for(request.param))
    return request.param, run.losses(), run.weights()


@pytest.mark.parametrize(("ranks", "zero", "recompute"), LAYOUTS)
def test_every_layout_trains_like_one_device(vit, one_device, ranks, zero, recompute):
    optimizer, losses, weights = one_device
    run = vit.train(settings_for(optimizer, ranks, zero, recompute))
    assert len(losses) == 20
    assert run.losses() == pytest.approx(losses, abs=1e-4)
    # Adam turns the rounding noise of a gradient that should be zero into steps of full size.
    if optimizer == "sgd":
        for name, value in run.weights().items():
            np.testing.assert_allclose(value, weights[name], atol=1e-5, err_msg=name)


def test_a_rerun_and_a_resumed_run_have_the_same_bits(vit):
    plan = vit.compile(settings_for("adamw", ranks=3, zero=3, recompute=True))
    first, again, resumed = (Run(vit, vit.fresh("run")) for _ in range(3))
    vit.run("dtc-run", plan, "--out", first.path)
    vit.run("dtc-run", plan, "--out", again.path)
    vit.run("dtc-run", plan, "--out", resumed.path, "--stop-after", 9)
    vit.run("dtc-run", plan, "--out", resumed.path, "--resume")

    weights = {name: value.tobytes() for name, value in first.weights().items()}
    for run in (again, resumed):
        assert run.losses() == first.losses()
        assert {name: value.tobytes() for name, value in run.weights().items()} == weights


def test_compiling_twice_gives_the_same_plan(vit):
    settings = settings_for("adamw", ranks=3, zero=2, recompute=True)
    assert vit.compile(settings).read_bytes() == vit.compile(settings).read_bytes()


def test_only_parameters_gradients_and_scalars_travel(vit):
    def collectives(zero):
        return vit.inspect(vit.compile(settings_for("adamw", 2, zero)))["collectives"]

    def kinds(zero):
        return {kind for kind, calls in collectives(zero).items() if calls}

    assert kinds(0) == {"all_reduce"}
    assert kinds(1) == kinds(3) == {"all_reduce", "all_gather", "reduce_scatter"}
