"""What each way of choosing activations to recompute keeps, costs and leaves the same."""

import re

import numpy as np
import pytest
from harness import Run, set_flags

MODEL = """
    from nn import LayerNorm, Linear, Sequential, dropout, gelu

    module Block(width):
        norm, up, down = LayerNorm(width), Linear(width, 4 * width), Linear(4 * width, width)

        def forward(x):
            return x + dropout(down(gelu(up(norm(x)))), 0.1)

    module Tower(width, depth):
        layers = [Block(width) for _ in range(depth)]

        def forward(x):
            for layer in layers:
                x = layer(x)
            return x

    module Model(width=8, depth=16):
        left, right = Tower(width, depth), Tower(width, depth)

        def forward(x):
            return square(right(left(x))).mean()
"""


@pytest.fixture(scope="module")
def towers(shared_project):
    shared_project.write("model.dt", MODEL)
    shared_project.arrays(x=np.random.default_rng(0).normal(size=(4096, 8)))
    shared_project.write(
        "recipe.toml",
        """
        model.source = "model.dt"
        data = { train = "train.safetensors", batch_size = 4096 }
        train.steps = 2
        optimizer = { name = "sgd", lr = 0.01 }
        """,
    )
    return shared_project


def flags(policy, *more):
    return ["--set", f"memory.recompute={policy}", *more]


def report(project, policy, *more):
    return project.inspect(project.compile({}, *flags(policy, *more)))


def stretches(project, policy):
    ir = project.run("dtc", "compile", "recipe.toml", "--emit", "recompute", *flags(policy)).stdout
    function = re.compile(r"^    (%\w+) = graph.func (.*?)^    }", re.MULTILINE | re.DOTALL)

    def count(code):
        return len(set(re.findall(r"graph.barrier %\w+ tag (\d+)", code)))

    step = ir[ir.index('graph.program "train"') :]
    in_calls = [count(body) * step.count(f"graph.call {f} ") for f, body in function.findall(step)]
    return count(function.sub("", step)) + sum(in_calls)


@pytest.mark.parametrize(
    ("policy", "count"),
    [
        ('["Block"]', 32),
        ('["left.layers.1*"]', 7),
        ('["left.layers"]', 16),
        ('[{ match = "Block", chunks = 2 }]', 4),
        ('[{ match = "Tower", chunks = 3 }]', 6),
        ('[{ match = "left.layers", chunks = 4 }, "right.layers.0"]', 5),
        ('{ match = "left.layers.0", chunks = 2 }', 2),
        ('[{ match = "left.layers.*", chunks = 100 }]', 16),
    ],
)
def test_a_policy_cuts_the_model_into_stretches(towers, policy, count):
    assert stretches(towers, policy) == count


def test_a_higher_level_trades_more_work_for_memory(towers):
    levels = [
        report(towers, "auto", *set_flags({"memory.recompute_level": level}))
        for level in (0, 0.5, 0.8, 1)
    ]
    reports = [report(towers, "none"), *levels]
    planned = [each["planned_bytes"][0] for each in reports]
    flops = [each["recomputed_flops"] for each in reports]
    assert planned == sorted(planned, reverse=True)
    assert flops == sorted(flops)
    assert planned[0] > 1.3 * planned[1] > 2 * planned[-1]
    assert levels[0] == report(towers, "auto")
    assert levels[-1] == report(towers, "all")


@pytest.mark.parametrize("policy", ["auto", '[{ match = "Tower", chunks = 2 }]'])
def test_the_results_stay_the_same(towers, policy):
    small = {"model.args.depth": 4, "data.batch_size": 16}
    wanted = towers.train(small).weights()
    for name, value in towers.train(small, *flags(policy)).weights().items():
        np.testing.assert_allclose(value, wanted[name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("policy", ["all", "auto"])
def test_a_model_with_nothing_to_recompute_runs_with_a_warning(project, policy):
    project.write(
        "model.dt",
        """
        module Model():
            w = Parameter(ones(2))

            def forward(x):
                return (x * w).sum()
        """,
    )
    project.arrays(x=np.ones((32, 2)))
    settings = set_flags({"data.train": "train.safetensors", "train.steps": 1})
    result = project.run("dtc", "train", "model.dt", "--out", "run", *flags(policy, *settings))
    assert "warning: memory.recompute saves nothing" in result.stderr
    assert Run(project, project.path / "run").losses() == [64]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('recompute=[{ match = "Towr", chunks = 2 }]', "memory.recompute: 'Towr' .* mean 'Tower'"),
        ('recompute=[{ match = "Tower", chunks = 0 }]', "memory.recompute.0.chunks: expected a"),
        ('recompute=[{ match = "Tower", chunk = 2 }]', "memory.recompute.0.chunk: .*'chunks'"),
        ("recompute=[{ chunks = 2 }]", "memory.recompute.0.match: "),
        ("recompute=[2]", "memory.recompute: expected"),
        ("recompute_level=0.5", 'memory.recompute_level: needs memory.recompute = "auto"'),
        ("recompute_level=2", "memory.recompute_level: expected a number from 0 to 1"),
    ],
)
def test_a_wrong_policy_is_refused(towers, setting, message):
    arguments = ["compile", "recipe.toml", "-o", "plan", "--set", f"memory.{setting}"]
    assert re.search(message, towers.error("dtc", *arguments))
