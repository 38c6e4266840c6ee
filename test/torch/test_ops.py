"""Each family of ops gives eager PyTorch's values and gradients, and shards along the batch."""

import functools
import re

import pytest
import torch
from harness import layout, set_flags
from op_cases import FAMILIES
from ops_page import functions_by_file
from reference import differences, export, prepare
from torch import nn
from torch.utils._pytree import tree_leaves

# Two ranks get unequal shares.
ROWS = 5
NAMES = {"torch": torch, "F": nn.functional, "aten": torch.ops.aten, "inf": torch.inf}


def make_batch():
    shape = (ROWS, 4, 5)
    return {
        "x": torch.randn(shape),
        "y": torch.randn(shape),
        "p": 0.1 + 0.8 * torch.rand(shape),
        "m": torch.rand(shape) < 0.5,
        "img": torch.randn(ROWS, 4, 7, 6),
        "vol": torch.randn(ROWS, 2, 4, 5, 4),
        "seq": torch.randn(ROWS, 2, 23),
        "n": torch.randint(-9, 10, shape),
        "k": torch.randint(-9, 10, shape),
        "i": torch.randint(4, shape),
        "c": torch.randint(4, (ROWS,)),
    }


def score(result, dtype):
    """A sum in which every element has its own weight."""
    if result.is_complex():
        result = torch.view_as_real(result.resolve_conj())
    weights = torch.arange(result.numel()).view(result.shape).to(dtype).sin() + 0.3
    return (result.to(dtype) * weights).sum()


class Line(nn.Module):
    """Each float input is scaled by a parameter of ones, which gives the line its own gradient."""

    def __init__(self, text, batch):
        super().__init__()
        self.text = text
        used = [name for name in batch if re.search(rf"\b{name}\b", text)]
        floats = [name for name in used if batch[name].is_floating_point()]
        self.gains = nn.ParameterDict({name: torch.ones(batch[name].shape[1:]) for name in floats})
        self.weights = nn.ParameterList()
        self(batch)

    def forward(self, batch):
        taken = []

        def w(*shape):
            if len(taken) == len(self.weights):
                self.weights.append(torch.randn(shape))
            taken.append(self.weights[len(taken)])
            return taken[-1]

        names = NAMES | batch | {name: batch[name] * gain for name, gain in self.gains.items()}
        *statements, result = self.text.split("; ")
        exec("\n".join([*statements, f"result = {result}"]), names := names | {"w": w})
        return sum(score(leaf, batch["x"].dtype) for leaf in tree_leaves(names["result"]))


class Family(nn.Module):
    def __init__(self, texts, batch):
        super().__init__()
        self.lines = nn.ModuleList(Line(text, batch) for text in texts)

    def forward(self, x, y, p, m, img, vol, seq, n, k, i, c):
        batch = {"x": x, "y": y, "p": p, "m": m, "img": img, "vol": vol, "seq": seq}
        batch |= {"n": n, "k": k, "i": i, "c": c}
        scores = {f"lines.{index}": line(batch) for index, line in enumerate(self.lines)}
        return scores | {"loss": sum(scores.values())}


@functools.cache
def exported(family):
    torch.manual_seed(0)
    batch = make_batch()
    model = Family([line.strip() for line in FAMILIES[family].strip().splitlines()], batch)
    return model, batch, export(model, batch)


@pytest.mark.parametrize("family", FAMILIES)
def test_family(project, family):
    model, batch, program = exported(family)
    prepare(project, model, batch, program)
    found = differences(project, model, batch, layout(2))
    text = {f"lines.{index}": line.text for index, line in enumerate(model.lines)}
    report = [f"{text.get('.'.join(name.split('.')[:2]))}: {name} {found[name]}" for name in found]
    assert not found, "\n".join(report)
    if family != "whole batch":
        flags = "--emit", "sharding", *set_flags(layout(2))
        assert "all_gather" not in project.run("dtc", "compile", "recipe.toml", *flags).stdout


def table_name(target):
    if hasattr(target, "overloadpacket"):
        return target.overloadpacket.__name__.strip("_")
    return "sym_" + target.__name__.strip("_").removeprefix("sym_")


def test_every_op_of_the_table_has_a_line():
    nodes = [node for family in FAMILIES for node in exported(family)[2].graph.nodes]
    used = {table_name(node.target) for node in nodes if node.op == "call_function"}
    # test_models.py and test_architectures.py try these, which need state or are random.
    elsewhere = {"dropout.dt", "random.dt", "recurrent.dt"}
    stateful = {"native_batch_norm_legit_functional", "native_batch_norm_legit_no_training"}
    experts = {"grouped_mm", "transformers_grouped_mm_fallback"}
    # These only hand on their argument, or export rewrites them.
    trivial = {"lift_fresh", "requires_grad", "sym_pos", "sym_int", "sym_lshift", "sym_stride"}
    files = functions_by_file().items()
    listed = {name for file, names in files if file.name not in elsewhere for name in names}
    assert listed - used - stateful - experts - trivial == set()


def test_the_table_covers_core_aten():
    core = set()
    for schema in torch._C._jit_get_all_schemas():
        library, name = schema.name.split("::")
        if library == "aten" and not name.endswith("_backward"):
            op = getattr(getattr(torch.ops.aten, name), schema.overload_name or "default")
            core |= {name.strip("_")} if torch.Tag.core in op.tags else set()
    missing = core.difference(*functions_by_file().values())
    assert missing == {"nonzero", "resize", "sym_is_contiguous", "sym_storage_offset"}
