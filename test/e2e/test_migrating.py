"""The settings that docs/migrating.md recommends are ones that the compiler takes."""

import re

import pytest
from harness import ROOT

PAGE = (ROOT / "docs" / "migrating.md").read_text()
SECTIONS = {text.split("\n")[0]: text for text in PAGE.split("\n## ")[1:]}
SETTING = re.compile(r"`([a-z_.\d]+) = ([^`]+)`")
# What rows take for granted.
BASE = {
    "data.shapes": '{ x = "f32[1,4,4]", y = "i64[]" }',
    "data.validation": "0.1",
    "parallel.data": "8",
    "train.epochs": "10",
}
MODEL = """
    from nn import Conv2d, LayerNorm, Linear, cross_entropy

    module Block():
        norm, up, down = LayerNorm(8), Linear(8, 16), Linear(16, 8)

        def forward(x):
            return x + down(relu(up(norm(x))))

    module Net():
        stem, blocks, head = Conv2d(1, 2, 3), [Block()], Linear(8, 3)

        def forward(x, y):
            logits = head(blocks[0](stem(x).flatten(1)))
            return {"loss": cross_entropy(logits, y), "accuracy": (logits.argmax(1) == y).mean()}
"""


def recipes_in(section):
    """Each row's settings. Rows that do not contradict each other share a recipe."""
    introduction, _, table = section.partition("\n|")
    recipes = []
    for row in table.splitlines():
        settings = dict(SETTING.findall(introduction + row))
        for recipe in recipes:
            if all(recipe.get(key, value) == value for key, value in settings.items()):
                recipe.update(settings)
                break
        else:
            recipes.append(settings)
    return recipes


@pytest.mark.parametrize("name", SECTIONS)
def test_each_setting_is_accepted(project, name):
    project.write("net.dt", MODEL)
    for recipe in recipes_in(SECTIONS[name]):
        assert recipe
        flags = [f"--set={key}={value}" for key, value in (BASE | recipe).items()]
        project.run("dtc", "compile", "net.dt", "--emit", "import", *flags)


def test_each_key_without_a_value_is_in_the_reference():
    reference = (ROOT / "docs" / "recipe.md").read_text()
    tables = dict(re.findall(r"\*\*`\[(\w+)\]`\*\*(.*?)(?=\*\*|\Z)", reference, re.DOTALL))
    keys = re.findall(rf"`({'|'.join(tables)})\.(\w+)`", PAGE)
    assert keys
    assert [key for key in keys if f"`{key[1]}`" not in tables[key[0]]] == []
