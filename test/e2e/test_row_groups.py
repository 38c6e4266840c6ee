"""Models that reshape their rows into groups of a fixed size: routing, and grouped negatives."""

import contextlib
import math
import re

import numpy as np
import pytest
from harness import MODELS, layout, set_flags
from simulator import CUDA, needs_simulator, simulated

RECIPE = f"""
    [model]
    source = "{MODELS}/widenet.dt"
    [model.args]
    image_size = 4
    channels = 1
    classes = 3
    patch = 2
    width = 8
    depth = 2
    heads = 2
    mlp_width = 12
    experts = 4
    top_k = 2
    capacity_factor = 0.8
    group_size = 3
    dropout = 0.1
    [data]
    train = "train.safetensors"
    test = "train.safetensors"
    batch_size = 18
    [train]
    steps = 3
    [optimizer]
    name = "sgd"
    lr = 0.5
    """
METRICS = ["loss", "accuracy", "balance_loss", "dropped"]
RANDOM = np.random.default_rng(0)


def experts(ranks, expert, zero=0):
    return {**layout(ranks, zero), "parallel.expert": expert}


@pytest.fixture(scope="module")
def job(shared_project):
    shared_project.write("recipe.toml", RECIPE)
    # The last group of evaluation has two examples and one that fills it up.
    shared_project.arrays(
        image=RANDOM.normal(size=(23, 1, 4, 4)), label=RANDOM.integers(3, size=23)
    )
    return shared_project


@pytest.fixture(scope="module")
def alone(job):
    return job.train()


def sharded(job, settings):
    return job.run("dtc", "compile", "recipe.toml", "--emit", "sharding", *set_flags(settings))


@pytest.mark.parametrize(
    "settings",
    [
        # Six groups for four ranks, and then three groups of a micro-batch for two.
        experts(4, 2, zero=3) | {"eval.batch_size": 6},
        experts(2, 2) | {"train.accumulate": 2, "parallel.tensor": 2, "memory.recompute": "all"},
        pytest.param(experts(3, 3, zero=1) | CUDA, marks=needs_simulator),
    ],
)
def test_no_layout_changes_the_routing(job, alone, settings):
    with simulated() if "target" in settings else contextlib.nullcontext():
        run = job.train(settings)
    for split in ("train", "test"):
        for line, expected in zip(run.lines(split), alone.lines(split), strict=True):
            assert [line[k] for k in METRICS] == pytest.approx([expected[k] for k in METRICS], 1e-4)
            assert line["dropped"] > 0.2
    weights = alone.weights()
    for name, value in run.weights().items():
        np.testing.assert_allclose(value, weights[name], rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("batch", [18, 15])
def test_tokens_travel_by_all_to_all_and_nothing_is_gathered(job, batch):
    result = sharded(job, experts(2, 2) | {"data.batch_size": batch})
    # For each of two blocks there and back, in both passes of training and in evaluation.
    assert result.stdout.count("collective all_to_all") == 12
    assert "all_gather" not in result.stdout
    assert result.stderr == ""


def test_no_tensor_has_a_place_for_each_token_in_each_queue(job):
    tokens, queues, capacity = 1000 * 5, 4, 2000
    text = sharded(job, {"model.args.group_size": 1000, "data.batch_size": 1000}).stdout
    sizes = [math.prod(map(int, s.split("x"))) for s in re.findall(r"tensor<([\dx]+)x[a-z]", text)]
    assert tokens * 8 <= max(sizes) < tokens * queues * capacity / 100


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"group_size": 4}, "routing groups of 4 examples do not divide a batch of 18"),
        ({"top_k": 5}, "cannot go to 5 of 4 experts"),
        ({"capacity_factor": 0.1}, "no slot each"),
        ({"blocks_per_routing": 2, "share_feed_forward": False}, "blocks that share their experts"),
        ({"experts": 0}, "without experts there is no routing"),
    ],
)
def test_a_routing_that_cannot_be_is_refused(job, args, message):
    flags = set_flags({f"model.args.{key}": value for key, value in args.items()})
    assert message in job.error("dtc", "compile", "recipe.toml", "-o", "unused", *flags)


GROUPED = """
    module Model(careless=False):
        w = Parameter(ones(()))

        def forward(x):
            groups = (w * x).reshape(-1, 4, 2)
            top = groups.amax([1, 2])
            centre = groups.mean(1) if careless else groups.sum(1)
            return {"loss": square(groups - centre[:, None]).mean(), "top": top.mean()}
    """


def grouped(project, x):
    project.write("model.dt", GROUPED)
    project.arrays(x=x)
    files = dict.fromkeys(["data.train", "data.test"], "train.safetensors")
    return files | {"data.batch_size": 8, "data.shuffle": False, "train.steps": 1}


# Four ranks are too many for two groups, and so share each.
@pytest.mark.parametrize("ranks", [1, 4])
def test_evaluation_masks_the_rows_that_fill_up_a_group(project, ranks):
    x = RANDOM.normal(size=(18, 2))
    # Filler repeats a row, and this one would be the greatest.
    x[0] = x[16] = 5
    settings = grouped(project, x) | layout(ranks) | {"optimizer.lr": 0}
    (line,) = project.train(settings, recipe="model.dt").lines("test")
    groups = np.split(x, [4, 8, 12, 16])
    loss = np.mean(np.concatenate([(group - group.sum(0)) ** 2 for group in groups]))
    top = np.mean([group.max() for group in groups])
    assert (line["loss"], line["top"]) == pytest.approx((loss, top), rel=1e-5)
    flags = ["--emit", "sharding", *set_flags(settings)]
    assert "all_gather" not in project.run("dtc", "compile", "model.dt", *flags).stdout


def test_a_mean_within_groups_is_refused_only_if_the_last_group_is_not_whole(project):
    x = RANDOM.normal(size=(12, 2))
    settings = grouped(project, x) | {"model.args.careless": True, "optimizer.lr": 0}
    (line,) = project.train(settings, recipe="model.dt").lines("test")
    assert line["loss"] == pytest.approx(x.reshape(3, 4, 2).var(1).mean(), rel=1e-5)
    grouped(project, x[:10])
    message = project.error("dtc", "evaluate", "model.dt", *set_flags(settings))
    assert re.search(r"model.dt:7:\d+: this mixes the rows of a batch", message)
