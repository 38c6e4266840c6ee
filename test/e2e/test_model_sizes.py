"""The models of models/ at their published sizes, compiled and not run."""

import pytest
from harness import MODELS
from simulator import needs_simulator

IMAGES = {"data.shapes.image": "f32[3,224,224]", "data.shapes.label": "i64[]"}


@pytest.mark.parametrize(
    ("name", "shapes", "parameters"),
    [
        ("gpt2", {"data.shapes.input_ids": "i64[1024]"}, 124_439_808),
        ("vit", IMAGES, 86_567_656),
        ("resnet", IMAGES, 25_557_032),
    ],
)
def test_the_defaults_are_the_published_size(project, name, shapes, parameters):
    plan = project.compile({**shapes, "data.batch_size": 2}, recipe=MODELS / f"{name}.dt")
    assert project.inspect(plan)["parameters"] == parameters


@needs_simulator
def test_llama_8b_compiles_for_1024_gpus(project):
    facts = project.inspect(project.compile(recipe=MODELS / "recipes" / "llama-8b.toml"))
    assert (facts["parameters"], facts["ranks"]) == (8_030_261_248, 1024)
    assert facts["planned_bytes"][0] + facts["overhead_bytes"][0] < 80 * 10**9
