"""What sharding and recomputation do to a plan, seen without running it."""

import re

import pytest
from harness import MODELS, layout, set_flags

# 25.3 million parameters, or 101 MB.
LARGE = "{ width = 512, depth = 8, heads = 8, mlp_width = 2048 }"


def write_recipe(project, args):
    project.write(
        "recipe.toml",
        f"""
        model = {{ source = "{MODELS / "simple_vit.dt"}", args = {args} }}
        data = {{ batch_size = 64, shapes = {{ image = "f32[1,28,28]", label = "i64[]" }} }}
        train.steps = 10
        """,
    )


@pytest.mark.parametrize("ranks", [3, 4])
def test_memory_falls_with_each_stage_and_with_recomputation(project, ranks):
    write_recipe(project, LARGE)
    stages = [project.inspect(project.compile(layout(ranks, zero))) for zero in range(4)]
    recomputed = project.inspect(project.compile(layout(ranks, 3, ["Block"])))
    planned = [max(report["planned_bytes"]) for report in (*stages, recomputed)]

    weights = 4 * stages[0]["parameters"]
    assert weights > 100e6
    assert planned[0] > planned[1] >= planned[2] > planned[3] > planned[4]
    # Weights, gradients and Adam's two moments are shared out. Beyond them a rank holds the
    # activations of one block of the eight, and no more than that block's weights.
    activations = (planned[3] - 3 * weights / ranks) / 8
    assert planned[4] < 4 * weights / ranks + activations + weights / 8
    assert max(stages[3]["parameter_bytes"]) < 1.05 * weights / ranks
    assert stages[3]["recomputed_flops"] == 0 < recomputed["recomputed_flops"]


@pytest.mark.parametrize(
    ("model", "args", "shapes"),
    [
        ("gpt2", {"depth": 4}, {"input_ids": "i64[256]"}),
        ("vit", {"depth": 4}, {"image": "f32[3,224,224]", "label": "i64[]"}),
        ("resnet", {"depths": [1, 1, 1, 1]}, {"image": "f32[3,64,64]", "label": "i64[]"}),
    ],
)
@pytest.mark.parametrize(
    "settings",
    [
        {"train.accumulate": 2, "memory.recompute": "auto"},
        layout(4, 3, "all"),
        {
            **layout(2, 3, "all"),
            "parallel.tensor": 2,
            "memory.offload": ["optimizer", "parameters"],
        },
    ],
    ids=["accumulate", "zero3", "everything"],
)
def test_the_arena_is_hardly_larger_than_what_is_live(project, model, args, shapes, settings):
    keys = {f"model.args.{k}": v for k, v in args.items()}
    keys |= {f"data.shapes.{k}": v for k, v in shapes.items()}
    flags = [*set_flags(keys | settings), "--emit", "buffers"]
    ir = project.run("dtc", "compile", MODELS / f"{model}.dt", *flags).stdout
    arena, live = (int(re.search(rf"plan.{k}_bytes = (\d+)", ir)[1]) for k in ("arena", "live"))
    assert live <= arena <= 1.05 * live


# From eight blocks on they are a function, which has kernels of its own for the update's scalars.
@pytest.mark.parametrize("depths", [(3, 7), (8, 32)], ids=["flat", "function"])
def test_kernels_do_not_grow_with_depth(project, depths):
    def kernels(depth):
        write_recipe(project, f"{{ depth = {depth} }}")
        return project.inspect(project.compile())["kernels"]

    assert kernels(depths[1]) == kernels(depths[0])


def test_dumps_show_where_each_technique_comes_in(project):
    write_recipe(project, "{ depth = 2 }")
    project.compile(layout(2, 3, ["Block"]), "--dump-ir", "ir")
    files = sorted((project.path / "ir").iterdir())

    def first_with(pattern):
        return next(file.stem[3:] for file in files if re.search(pattern, file.read_text()))

    assert first_with(r"(?s)\A(?!.*graph\.gradient)") == "autodiff"
    assert first_with("origin<recompute") == "recompute"
    assert first_with("dist.reshard") == "propagate-placements"
    assert first_with("dist.collective reduce_scatter") == "partition"
    assert first_with(r"kernel.call .* extents \[\d+(, \d+){20}") == "batch-calls"
    assert first_with("plan.launch") == "assign-buffers"

    for file in files[:-1]:
        project.run("dtc-opt", file)


def test_emit_prints_one_stage(project):
    write_recipe(project, "{ depth = 1 }")
    flags = ["compile", "recipe.toml", *set_flags(layout(2)), "--emit"]
    assert "dist.collective all_reduce" in project.run("dtc", *flags, "sharding").stdout
    assert "the stages are import, " in project.error("dtc", *flags, "shard")


def test_a_module_to_recompute_must_exist(project):
    write_recipe(project, "{ depth = 1 }")
    with (project.path / "recipe.toml").open("a") as recipe:
        recipe.write('memory.recompute = ["Blok"]\n')
    message = project.error("dtc", "compile", "recipe.toml", "-o", "plan.dtc")
    assert re.search(r"recipe.toml:4:\d+: memory.recompute: 'Blok' .* mean 'Block'", message)
