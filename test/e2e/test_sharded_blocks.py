"""Blocks that are sharded as one function get the collectives and the results of flat code."""

import numpy as np
import pytest
from harness import layout, set_flags

DEPTH = 8

BLOCKS = {
    # Without a residual, a partial sum is what one block hands to the next.
    "plain": """
        up, down = Linear(8, 24), Linear(24, 8, bias=False)

        def forward(x, memory):
            return down(tanh(up(x)))
    """,
    # All blocks read one tensor, whose gradient is a sum over them. The wide layer makes that sum
    # so small a part of the step that the blocks become a function.
    "cross": """
        norm, query, pair, out = LayerNorm(8), Linear(8, 8), Linear(8, 16), Linear(8, 8)
        up, down = Linear(8, 512), Linear(512, 8)

        def forward(x, memory):
            q = query(norm(x)).unflatten(-1, [2, -1]).transpose(1, 2)
            k, v = pair(memory).unflatten(-1, [4, -1]).transpose(1, 2).chunk(2, 1)
            x = x + out(scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
            return x + down(tanh(up(x)))
    """,
    "experts": """
        norm, mixture = LayerNorm(8), MixtureOfExperts(8, 12, 4, capacity_factor=2.0)

        def forward(x, memory):
            return x + mixture(norm(x))[0]
    """,
}

MODEL = """
from moe import MixtureOfExperts
from nn import LayerNorm, Linear, gelu, scaled_dot_product_attention
{classes}
module Model():
    stem, up, down, head = Linear(3, 8), Linear(8, 32), Linear(32, 8), Linear(8, 1)
    blocks = [{blocks}]

    def forward(x, y):
        x = stem(x)
        memory = tanh(x + down(gelu(up(x))))
        for block in blocks:
            x = block(x, memory)
        return square(head(x)[..., 0] - y).mean() + square(memory).mean()
"""

RECIPE = """
data = { train = "train.safetensors", validation = "train.safetensors", batch_size = 8 }
train = { steps = 2, clip_grad_norm = 0.5 }
optimizer = { name = "sgd", lr = 0.1, momentum = 0.9 }
"""


def write_model(project, block, classes):
    text = MODEL.format(
        classes="".join(f"\nmodule {name}():{block}" for name in dict.fromkeys(classes)),
        blocks=", ".join(f"{name}()" for name in classes),
    )
    project.write(f"{classes[-1]}.dt", text)
    return {"model.source": f"{classes[-1]}.dt"}


TENSOR = {"parallel.tensor": 2}
ACTIVATION_BYTES = 8 * 6 * 8 * 4


@pytest.mark.parametrize(
    ("block", "settings", "odd_borders"),
    [
        # The last block of a pass all-reduces like the others, where flat code can reduce-scatter.
        ("plain", layout(1) | TENSOR, 2),
        ("plain", layout(3, zero=1) | {"parallel.gradient_compression": "f16"}, 0),
        ("plain", layout(2, zero=2) | {"train.accumulate": 2}, 0),
        ("cross", layout(2, zero=3) | TENSOR, 0),
        ("experts", layout(2, zero=3) | {"parallel.expert": 2}, 0),
    ],
    ids=["tensor", "compressed", "accumulated", "shared", "experts"],
)
def test_a_function_is_sharded_as_its_copies_would_be(project, block, settings, odd_borders):
    random = np.random.default_rng(0)
    project.arrays(
        x=random.normal(size=(12, 6, 3)).astype(np.float32),
        y=random.normal(size=(12, 6)).astype(np.float32),
    )
    project.write("recipe.toml", RECIPE)
    # Blocks of different classes are never outlined.
    flat = settings | write_model(project, BLOCKS[block], [f"Block{i}" for i in range(DEPTH)])
    called = settings | write_model(project, BLOCKS[block], ["Block"] * DEPTH)
    ir = project.run("dtc", "compile", "recipe.toml", "--emit", "sharding", *set_flags(called))
    assert ir.stdout.count("graph.func ") == 3

    expected, found = (project.inspect(project.compile(each)) for each in (flat, called))
    for kind, size in found["collective_bytes"].items():
        difference = abs(size - expected["collective_bytes"][kind])
        assert difference <= odd_borders * ACTIVATION_BYTES, kind

    expected, found = (project.train(each) for each in (flat, called))
    np.testing.assert_allclose(found.losses(), expected.losses(), rtol=1e-5)
    assert found.lines("validation")[-1]["loss"] == pytest.approx(
        expected.lines("validation")[-1]["loss"], 1e-5
    )
