"""The image classifiers of models/: their published sizes, and batch norm in groups."""

import math
import re

import numpy as np
import pytest
from harness import MODELS, layout, set_flags
from simulator import CUDA, needs_simulator, simulated

IMAGES = {"data.shapes.image": "f32[3,224,224]", "data.shapes.label": "i64[]"}
KFAC = {"preconditioner.name": "kfac", "preconditioner.factor_scaling": "fisher"}
KFAC |= {"preconditioner.damping": 0.1}


# As torchvision counts them, and timm the hybrid.
@pytest.mark.parametrize(
    ("name", "args", "parameters"),
    [
        ("resnet", {"variant": "resnet18"}, 11_689_512),
        ("resnet", {"variant": "resnet34"}, 21_797_672),
        ("resnet", {"variant": "resnet50"}, 25_557_032),
        ("resnet", {"variant": "resnet101"}, 44_549_160),
        ("resnet", {"variant": "resnet152"}, 60_192_808),
        ("resnet", {"variant": "resnext50_32x4d"}, 25_028_904),
        ("resnet", {"variant": "resnext101_32x8d"}, 88_791_336),
        ("vit", {"size": "B", "patch": 32}, 88_224_232),
        ("vit", {"size": "L", "patch": 32}, 306_535_400),
        ("vit", {"size": "H"}, 632_045_800),
        ("vit", {"size": "XH"}, 909_449_704),
        ("vit", {"stem_depths": [3, 4, 9]}, 98_659_112),
    ],
    ids=lambda value: "-".join(map(str, value.values())) if isinstance(value, dict) else "",
)
def test_the_published_sizes(project, name, args, parameters):
    settings = {f"model.args.{key}": value for key, value in args.items()}
    flags = set_flags(IMAGES | settings | {"optimizer.name": "sgd"})
    text = project.run("dtc", "compile", MODELS / f"{name}.dt", "--emit", "import", *flags).stdout
    shapes = re.findall(r"graph\.state \S+ parameter trainable : tensor<([\dx]+)xf32>", text)
    assert sum(math.prod(map(int, shape.split("x"))) for shape in shapes) == parameters


@pytest.fixture(scope="module")
def resnet(shared_project):
    random = np.random.default_rng(0)
    shared_project.arrays(
        image=random.normal(size=(24, 3, 6, 6)), label=random.integers(5, size=24)
    )
    shared_project.write(
        "recipe.toml",
        f"""
        data = {{ train = "train.safetensors", test = "train.safetensors", batch_size = 12 }}
        train.steps = 2
        optimizer = {{ name = "sgd", lr = 0.05 }}
        [model]
        source = "{MODELS / "resnet.dt"}"
        args = {{ depths = [1], width = 2, classes = 5, small_images = true, norm_group_size = 3 }}
        """,
    )
    return shared_project


@pytest.fixture(scope="module")
def one_device(resnet):
    return resnet.train(KFAC)


def assert_alike(run, reference):
    assert run.losses() == pytest.approx(reference.losses(), abs=1e-5)
    assert run.lines("test")[0]["loss"] == pytest.approx(reference.lines("test")[0]["loss"], 1e-5)
    weights = reference.weights()
    for name, value in run.weights().items():
        np.testing.assert_allclose(value, weights[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    "settings",
    [layout(3, zero=3, recompute="all"), layout(2) | {"train.accumulate": 2}],
    ids=["groups across ranks", "micro-batches"],
)
def test_groups_do_not_depend_on_the_layout(resnet, one_device, settings):
    assert_alike(resnet.train(KFAC | settings), one_device)


@needs_simulator
def test_groups_on_gpus(resnet, one_device):
    with simulated():
        assert_alike(resnet.train(KFAC | layout(2) | CUDA), one_device)


def test_a_layer_with_whole_groups_waits_for_no_other_rank(resnet):
    def calls(depth):
        settings = layout(2) | {"model.args.depths": [depth]}
        return resnet.inspect(resnet.compile(settings))["collectives"]

    # All running statistics share a bucket, and so do these small gradients.
    assert calls(3) == calls(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.args.norm_group_size": 5}, "groups of 5 do not divide a batch of 12"),
        ({"model.args.norm_group_size": 0}, "from 1 up, not 0"),
        (
            {"model.args.variant": "resnet35"},
            "there is no variant 'resnet35'; choose from resnet18",
        ),
    ],
)
def test_wrong_arguments(resnet, settings, message):
    assert message in resnet.error("dtc", "compile", "recipe.toml", "-o", "p", *set_flags(settings))
