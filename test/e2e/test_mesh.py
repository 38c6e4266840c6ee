"""Tensor, expert and hybrid parallelism: what is split, what travels, and the same mathematics."""

import re

import numpy as np
import pytest
from harness import MODELS, set_flags
from simulator import CUDA, needs_simulator, simulated

RECIPE = """
    [model]
    source = "model.dt"
    [data]
    train = "train.safetensors"
    batch_size = 4
    shuffle = false
    [train]
    steps = 1
    [optimizer]
    name = "sgd"
    lr = 1.0
"""
GPT2 = {"vocabulary": 37, "context": 7, "width": 12, "depth": 2, "heads": 3}
LLAMA = {"vocabulary": 37, "width": 16, "depth": 2, "heads": 4, "kv_heads": 2, "mlp_width": 22}
KINDS = ["reduce_scatter", "all_gather", "all_reduce", "all_to_all"]
RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.integers(0, 37, size=(15, 7))

# Each token goes to its likeliest expert, whose queue has a slot for each token of an example.
MIXTURE = """
    from nn import Linear
    from ops import einsum

    module Model(experts=2, favourite=None):
        stem, router = Linear(3, 4), Linear(4, experts)
        up, down = Parameter(randn(experts, 4, 5)), Parameter(randn(experts, 5, 4))

        def forward(x):
            x = stem(x)
            gates = softmax(router(x), -1)
            choice = gates.argmax(-1) if favourite is None else full(x.shape[:2], favourite)
            slots = float(one_hot(choice, experts))[..., None] * eye(x.shape[1])[:, None]
            queues = einsum("btec,btw->ebcw", slots, x)
            results = (tanh(queues.flatten(1, 2) @ up) @ down).view(queues.shape)
            return square(einsum("btec,ebcw->btw", slots * gates[..., None], results) - 1).mean()
"""


def mesh(**keys):
    return {f"parallel.{key}": value for key, value in keys.items()}


def rules(*tables):
    """Flags, since JSON is no way to write TOML's tables."""
    return "--set", f"parallel.split=[{', '.join('{' + table + '}' for table in tables)}]"


def prepare(project, model, **arrays):
    project.write("recipe.toml", RECIPE)
    project.write("model.dt", model)
    project.arrays(**(arrays or {"x": np.ones((4, 1))}))


def language_model(project, name, args):
    prepare(project, "", input_ids=TOKENS)
    return {
        "model.source": str(MODELS / f"{name}.dt"),
        **{f"model.args.{key}": value for key, value in args.items()},
    }


def sharded(project, settings, *flags):
    """The IR after sharding, as `stdout`."""
    flags = [*set_flags(settings), *flags]
    return project.run("dtc", "compile", "recipe.toml", "--emit", "sharding", *flags)


def local_shapes(project, settings, *flags):
    states = re.findall(
        r'graph.state @"?([^\s"]+).*? : tensor<((?:\d+x)*)',
        sharded(project, settings, *flags).stdout,
    )
    return {name: [int(size) for size in sizes.split("x")[:-1]] for name, sizes in states}


def assert_same_run(run, reference):
    assert run.losses() == pytest.approx(reference.losses(), rel=1e-5)
    expected = reference.weights()
    for name, value in run.weights().items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-4, atol=1e-6, err_msg=name)


# What is split


def test_gpt2_is_split_by_heads_hidden_units_and_words(project):
    shapes = local_shapes(project, language_model(project, "gpt2", GPT2) | mesh(tensor=2))
    block = {k.removeprefix("transformer.h.1."): v for k, v in shapes.items()}
    # Two of the three heads, for each of query, key and value.
    assert block["attn.c_attn.weight"] == [12, 3 * 2 * 4]
    assert block["attn.c_proj.weight"] == [2 * 4, 12]
    assert (block["mlp.c_fc.weight"], block["mlp.c_fc.bias"]) == ([12, 24], [24])
    assert (block["mlp.c_proj.weight"], block["mlp.c_proj.bias"]) == ([24, 12], [12])
    assert shapes["transformer.wte.weight"] == [19, 12]
    assert shapes["transformer.wpe.weight"] == [7, 12]


@pytest.mark.parametrize("ranks", [2, 4])
def test_grouped_heads_and_gated_layers_are_split(project, ranks):
    settings = language_model(project, "llama", LLAMA) | mesh(tensor=ranks)
    shapes = local_shapes(project, settings | {"optimizer.momentum": 0.9})
    layer = {k.removeprefix("model.layers.0."): v for k, v in shapes.items()}
    hidden, words = -(-22 // ranks), -(-37 // ranks)
    # One key-value head and its two heads of queries, even if that leaves ranks without any.
    assert layer["self_attn.q_proj.weight"] == layer["self_attn.o_proj.weight"][::-1] == [8, 16]
    assert layer["self_attn.k_proj.weight"] == layer["self_attn.v_proj.weight"] == [4, 16]
    assert layer["mlp.gate_proj.weight"] == layer["mlp.up_proj.weight"] == [hidden, 16]
    assert layer["mlp.down_proj.weight"] == [16, hidden]
    assert shapes["lm_head.weight"] == shapes["model.embed_tokens.weight"] == [words, 16]
    for name, shape in shapes.items():
        if name.startswith("optimizer/") and shape:
            assert shape == shapes[name.split("/")[1]], name


@pytest.mark.parametrize("kv_heads", [1, 2])
def test_fused_projections_are_split(project, kv_heads):
    prepare(
        project,
        f"""
        from nn import Linear, scaled_dot_product_attention, silu

        module Model():
            qkv, out = Linear(16, 16 + {kv_heads} * 8), Linear(16, 16)
            gate_up, down = Linear(16, 2 * 5), Linear(5, 16)

            def forward(x):
                parts = qkv(x).split([16, {kv_heads} * 4, {kv_heads} * 4], -1)
                heads = [part.unflatten(-1, [-1, 4]).transpose(1, 2) for part in parts]
                mixed = scaled_dot_product_attention(*heads, enable_gqa=True)
                x = x + out(mixed.transpose(1, 2).flatten(2))
                gate, up = gate_up(x).chunk(2, -1)
                return square(x + down(silu(gate) * up)).mean()
        """,
        x=RANDOM.normal(size=(4, 6, 16)),
    )
    shapes = local_shapes(project, mesh(tensor=2))
    assert (shapes["qkv.weight"], shapes["out.weight"]) == ([8 + kv_heads * 4, 16], [16, 8])
    assert (shapes["gate_up.weight"], shapes["down.weight"]) == ([2 * 3, 16], [16, 3])
    assert_same_run(project.train(mesh(tensor=2)), project.train())


def test_a_block_scatters_and_gathers_its_sequence_twice_in_each_direction(project):
    def exchanges(depth):
        settings = language_model(project, "llama", LLAMA | {"depth": depth}) | mesh(tensor=2)
        result = sharded(project, settings)
        assert result.stderr == ""
        return np.array([result.stdout.count(f"collective {kind}") for kind in KINDS])

    # The backward pass gathers two inputs again. Each norm's weight has a gradient to sum.
    assert dict(zip(KINDS, exchanges(3) - exchanges(2), strict=True)) == {
        "reduce_scatter": 4,
        "all_gather": 6,
        "all_reduce": 2,
        "all_to_all": 0,
    }


def test_two_ranks_each_have_little_more_than_half_of_gpt2(project):
    def per_rank(tensor):
        settings = {"data.shapes.input_ids": "i64[1024]", "data.batch_size": 8} | mesh(
            tensor=tensor
        )
        facts = project.inspect(project.compile(settings, recipe=MODELS / "gpt2.dt"))
        return np.array([facts["planned_bytes"][0], facts["flops_per_step"] / tensor])

    assert all(per_rank(2) <= 0.6 * per_rank(1))


def test_only_shards_cross_between_replicas(project):
    prepare(project, MIXTURE, x=np.ones((4, 2, 3)))
    text = sharded(project, mesh(data=4, shard_ranks=2, zero=3)).stdout
    crossing = re.findall(r'collective (\w+) [^(]*"replica".*-> tensor<([^>]*)>', text)
    assert {kind for kind, _ in crossing} == {"all_reduce"}
    assert ("all_reduce", "1x4x5xf32") in crossing
    assert ("all_reduce", "2x4x5xf32") not in crossing


def test_experts_stay_and_tokens_travel(project):
    prepare(project, MIXTURE, x=np.ones((4, 2, 3)))
    settings = mesh(data=2, expert=2) | {"model.args.experts": 4}
    shapes = local_shapes(project, settings)
    assert (shapes["up"], shapes["down"], shapes["router.weight"]) == ([2, 4, 5], [2, 5, 4], [4, 4])
    text = sharded(project, settings).stdout
    # There and back, in the forward and in the backward pass.
    assert text.count("collective all_to_all") == 4
    assert "all_gather" not in text
    assert not re.search(r"all_reduce.*x(4x5|5x4)xf32", text)


def test_rules_pin_some_splits_and_the_compiler_picks_the_rest(project):
    settings = language_model(project, "gpt2", GPT2)
    flags = rules(
        'match = "*.h.0.mlp.c_fc.weight", dim = 0',
        'match = "*.c_attn.weight", dim = -1, axis = "tensor"',
        'match = ["lm_head.*", "*.h.1.mlp.*"], dim = "none"',
        'match = "*.h.1.mlp.c_fc.weight", dim = 1, axis = "data"',
    )
    layout = settings | mesh(tensor=2, data=2)
    shapes = local_shapes(project, layout, *flags)
    assert shapes["transformer.h.0.mlp.c_fc.weight"] == [6, 48]
    assert shapes["transformer.h.0.attn.c_attn.weight"] == [12, 24]
    assert shapes["transformer.h.0.attn.c_proj.weight"] == [8, 12]
    assert shapes["transformer.h.1.mlp.c_fc.weight"] == [12, 24]
    assert shapes["transformer.wte.weight"] == [37, 12]
    assert shapes["transformer.h.1.mlp.c_proj.weight"] == [48, 12]
    assert_same_run(project.train(layout, *flags), project.train(settings))


# The same mathematics


@pytest.mark.parametrize(("name", "args"), [("gpt2", GPT2), ("llama", LLAMA)])
def test_a_run_moves_between_meshes_and_evaluates_like_one_device(project, name, args):
    settings = language_model(project, name, args) | {
        "data.batch_size": 5,
        "data.test": "train.safetensors",
        "eval.batch_size": 4,
        "train.steps": 3,
        "train.clip_grad_norm": 0.5,
        "optimizer.lr": 0.1,
        "optimizer.momentum": 0.9,
    }
    first = mesh(data=4, shard_ranks=2, zero=3, tensor=2) | {"memory.recompute": "all"}
    run = project.train(settings | first, "--stop-after", 1)
    project.train(settings | mesh(data=2, zero=1, tensor=3), "--resume", out=run.path)
    reference = project.train(settings)
    assert_same_run(run, reference)
    assert run.lines("test")[0]["loss"] == pytest.approx(reference.lines("test")[0]["loss"], 1e-5)


@pytest.mark.parametrize(
    "layout",
    [
        mesh(data=2, expert=2),
        mesh(data=4, expert=2, zero=2),
        mesh(data=4, expert=4, shard_ranks=2, zero=3),
        mesh(data=2, expert=2, tensor=2, zero=3),
    ],
)
def test_the_gradients_of_experts_do_not_grow_with_the_ranks(project, layout):
    prepare(project, MIXTURE, x=RANDOM.normal(size=(4, 3, 3)))
    settings = {"model.args.experts": 3}
    assert_same_run(project.train(settings | layout), project.train(settings))


def test_an_expert_without_tokens_has_a_gradient_of_exactly_zero(project):
    prepare(project, MIXTURE, x=RANDOM.normal(size=(4, 3, 3)))
    # Three rows leave one of the ranks' rows to padding, which holds NaN.
    settings = {"model.args.favourite": 0, "data.batch_size": 3, "train.steps": 2, "save.every": 1}
    run = project.train(settings | mesh(data=2, expert=2) | {"optimizer.lr": 0.1})
    start = project.train(settings | {"optimizer.lr": 0.0}).weights()
    end = run.weights()
    assert all(np.isfinite(value).all() for value in end.values())
    for name in ("up", "down"):
        assert end[name][1].tobytes() == start[name][1].tobytes()
        assert (end[name][0] != start[name][0]).all()


@pytest.mark.parametrize(
    "layout", [mesh(tensor=2), mesh(data=4, shard_ranks=2, zero=3), mesh(data=2, tensor=2, zero=2)]
)
def test_copies_count_once_in_the_gradients_norm(project, layout):
    prepare(
        project,
        """
        module Model():
            split, copied = Parameter(zeros(2)), Parameter(zeros(()))

            def forward(x):
                return x.mean() * ((split * tensor([3.0, 0.0])).sum() + 4 * copied)
        """,
    )
    flags = rules('match = "split", dim = 0')
    weights = project.train(layout | {"train.clip_grad_norm": 1.0}, *flags).weights()
    assert weights["split"] == pytest.approx([-3 / 5, 0], rel=1e-5)
    assert weights["copied"] == pytest.approx(-4 / 5, rel=1e-5)


def test_the_copies_of_a_norms_weights_stay_equal(project):
    # A checkpoint holds one rank's copy. But `seen` is split, so each rank records its own there.
    prepare(
        project,
        """
        from nn import LayerNorm, Linear, gelu

        module Model():
            norm, up, down = LayerNorm(4), Linear(4, 8), Linear(8, 4)
            seen = Parameter(zeros(2, 8))

            def forward(x):
                for _ in range(2):
                    x = x + down(gelu(up(norm(x))))
                probe = (seen * detach(cat([norm.weight, norm.bias]))).sum()
                return square(x).mean() + probe - detach(probe)
        """,
        x=RANDOM.normal(size=(4, 6, 4)),
    )
    settings = {"train.steps": 3, "optimizer.lr": 0.125}
    flags = rules('match = "seen", dim = 0')
    assert "reduce_scatter" in sharded(project, mesh(tensor=2), *flags).stdout
    run = project.train(settings | mesh(tensor=2), *flags)
    assert_same_run(run, project.train(settings))
    first, second = run.weights()["seen"]
    assert first.all()
    assert first.tobytes() == second.tobytes()


def test_one_seed_gives_the_same_weights_and_masks_by_rows_and_by_columns(project):
    prepare(
        project,
        """
        from nn import dropout

        module Model():
            w = Parameter(randn(6, 10))

            def forward(x):
                return x.mean() * dropout(w, 0.5).sum()
        """,
    )
    expected = project.train().weights()["w"]
    assert 10 < (expected < -1).sum() < 50
    for layout, dim in [(mesh(tensor=2), 1), (mesh(tensor=4), 0), (mesh(tensor=4), 1)]:
        weights = project.train(layout, *rules(f'match = "w", dim = {dim}')).weights()
        assert weights["w"].tobytes() == expected.tobytes()


@needs_simulator
def test_gpus_talk_along_every_axis(project):
    prepare(project, MIXTURE, x=RANDOM.normal(size=(4, 3, 3)))
    layout = mesh(data=4, expert=2, shard_ranks=2, tensor=2, zero=3)
    with simulated():
        run = project.train(CUDA | layout)
    assert_same_run(run, project.train())


# Copies, and what else the user is told


def test_a_change_of_layout_makes_no_whole_copy(project):
    prepare(
        project,
        """
        module Model():
            a, b = Parameter(randn(16, 16, 16)), Parameter(randn(16, 16, 16))

            def forward(x):
                return x.mean() * (tanh(a) * tanh(b)).sum()
        """,
    )
    flags = rules(
        'match = "a", dim = 0, axis = "tensor"',
        'match = "a", dim = 2, axis = "data"',
        'match = "b", dim = 1, axis = "tensor"',
        'match = "b", dim = 1, axis = "data"',
    )
    result = sharded(project, mesh(data=4, tensor=2), *flags)
    shapes = re.findall(r"(?<!whole = )tensor<((?:\d+x)+)f32>", result.stdout)
    assert max(np.prod([int(n) for n in shape.split("x")[:-1]]) for shape in shapes) == 16**3 // 2
    assert result.stderr == ""
    assert_same_run(project.train(mesh(data=4, tensor=2), *flags), project.train())


@pytest.mark.parametrize(("axis", "line"), [("data", 7), ("tensor", 8)])
def test_a_forced_copy_is_reported_once_with_its_line_and_bytes(project, axis, line):
    prepare(
        project,
        """
        from ops import cumsum

        module Model():
            w = Parameter(ones(16, 16, 16))

            def forward(x):
                x = cumsum(x * w[0], 0)
                return x.mean() * cumsum(w, 2).sum()
        """,
        x=np.ones((16, 16, 16)),
    )
    settings = {"data.batch_size": 16, f"parallel.{axis}": 2}
    (warning,) = sharded(project, settings, *rules('match = "w", dim = 2')).stderr.splitlines()
    assert f"model.dt:{line}:" in warning
    assert f"along the {axis} axis" in warning
    assert "16384 bytes" in warning


@pytest.mark.parametrize("layout", [mesh(tensor=2), mesh(data=2, expert=2)])
def test_a_model_with_nothing_to_split_runs_with_a_warning(project, layout):
    prepare(
        project,
        """
        module Model():
            w = Parameter(ones(()))

            def forward(x):
                return (w * x).mean()
        """,
    )
    assert f"warning: {list(layout)[-1]} splits nothing" in sharded(project, layout).stderr
    assert project.train(layout).weights()["w"] == 0


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tensor=0", "parallel.tensor: expected"),
        ("shard_ranks=3", "parallel.shard_ranks: expected a divisor of parallel.data, which is 4"),
        ("expert=8", "parallel.expert: expected a divisor of parallel.data, which is 4"),
        ('split=[{match="upp", dim=0}]', "split.0.match: 'upp' matches no parameter; did you mean"),
        (
            'split=[{match="up", dim=3}]',
            "split.0.dim: 'up' is f32[2,4,5], which has no dimension 3",
        ),
        ('split=[{match="up"}]', "parallel.split.0.dim: "),
        ('split=[{match="up", dim="rows"}]', "parallel.split.0.dim: expected the number of a"),
        ("split=[{dim=0}]", "parallel.split.0.match: "),
        ('split=[{match="up", dim=0, axis="model"}]', 'parallel.split.0.axis: expected "tensor"'),
    ],
)
def test_a_bad_layout_is_refused_by_its_key(project, setting, message):
    prepare(project, MIXTURE, x=np.ones((4, 2, 3)))
    flags = ["--set", "parallel.data=4", "--set", f"parallel.{setting}"]
    assert message in project.error("dtc", "compile", "recipe.toml", "-o", "plan", *flags)


# The compiler's own work


def test_the_compilers_work_grows_with_neither_depth_nor_ranks(project):
    def size(depth, data):
        args = LLAMA | {"depth": depth, "width": 64, "mlp_width": 128, "vocabulary": 256}
        settings = language_model(project, "llama", args) | mesh(data=data, tensor=2, zero=3)
        settings |= {"data.batch_size": 2 * data, "memory.recompute": ["Block"]}
        ops = len(re.findall(r"^ +%", sharded(project, settings).stdout, re.MULTILINE))
        return ops, project.inspect(project.compile(settings))["kernels"]

    (eight, kernels), (thirty_two, more) = (size(depth, 2) for depth in (8, 32))
    # A further block adds only its calls, and the sums of its terms of the gradient's norm.
    assert thirty_two - eight <= 24 * 16
    assert kernels == more
    assert size(8, 16)[0] == pytest.approx(eight, rel=0.01)
