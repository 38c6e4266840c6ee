"""What torch.export loses, dtc_torch.export keeps or refuses."""

import copy
import functools
import inspect
import random
import struct
import sys

import numpy as np
import pytest
import torch
from harness import ROOT, layout
from test_helper import SGD, Net, Reversal, assert_trains_like, loss
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

sys.path.append(str(ROOT / "tools" / "python"))

import dtc_torch

EVALUATION = {"data.test": "examples.safetensors", "eval.batch_size": 5}


@pytest.fixture
def examples():
    torch.manual_seed(0)
    return {"x": torch.randn(12, 4), "y": torch.randint(3, (12,))}


class Layer(nn.Module):
    """Holds the given attributes, and runs `function(self, x)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


def around(function, **attributes):
    return nn.Sequential(nn.Linear(4, 4), Layer(function, **attributes), nn.Linear(4, 3))


def test_the_archive_holds_no_examples(project, examples):
    model = around(lambda self, x: x + self.first, first=nn.Buffer(examples["x"][0]))
    dtc_torch.export(model, examples, project.path, loss=loss)
    contents = (project.path / "model.pt2").read_bytes()
    found = [struct.pack("<4f", *row) in contents for row in examples["x"].tolist()]
    assert found == [True] + [False] * 11
    loaded = torch.export.load(project.path / "model.pt2").module()
    assert loaded(examples)["loss"].item() == pytest.approx(loss(model, **examples)["loss"].item())


def keeps_state(self, x):
    y = x * self.scale + self.before + self.teacher(x).detach()
    self.scale, self.before = 0.5 * self.scale + x.detach().abs().mean(0), self.scale
    self.teacher.weight.data = 0.5 * self.teacher.weight.data + 0.5 * self.student.weight.data
    self.steps.data.add_(1)
    return self.student(y) * self.steps


def test_assignments_to_state_are_kept(project, examples):
    buffers = {name: nn.Buffer(torch.ones(4)) for name in ("scale", "before", "steps")}
    teacher = nn.Linear(4, 4).requires_grad_(False)
    model = around(keeps_state, teacher=teacher, student=nn.Linear(4, 4), **buffers)
    before = copy.deepcopy(model.state_dict())
    dtc_torch.export(model, examples, project.path, loss=loss, batch_size=6)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert_trains_like(model, project, examples, layout(2, zero=3))


@pytest.mark.parametrize("how", ["requires_grad", "no_grad"])
def test_a_frozen_teacher_stays_in_eval_mode(project, examples, how):
    def forward(self, x):
        with torch.set_grad_enabled(how != "no_grad"):
            target = self.teacher(x)
        return self.norm(x) + target

    teacher = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    teacher.requires_grad_(how != "requires_grad")
    model = around(forward, teacher=teacher, norm=nn.BatchNorm1d(4)).eval()
    dtc_torch.export(model, examples, project.path, loss=loss)
    assert not any(module.training for module in model.modules())
    teacher.train = lambda mode: teacher
    assert_trains_like(model, project, examples, {})


def test_evaluation_takes_the_other_branch_and_sees_the_trained_state(project, examples):
    def forward(self, x):
        if not self.training:
            return x * torch.tensor([1.0, 2, 3, 4]) + self.seen + self.shift
        self.seen.add_(1)
        return x * torch.tensor([4.0, 3, 2, 1]) + self.seen

    model = around(forward, seen=torch.zeros(4), shift=torch.rand(4))
    dtc_torch.export(model, examples, project.path, loss=loss)
    run = project.train(SGD | EVALUATION | {"optimizer.lr": 0, "train.epochs": 2})
    model[1].seen += 2
    expected = loss(model.eval(), **examples)["loss"].item()
    assert run.lines("test")[0]["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("in_evaluation", "cause"),
    [(lambda x: x.no_such_method(), "no_such_method"), (lambda x: x[x > 0].sum() + x, "data-dep")],
)
@pytest.mark.filterwarnings("ignore:dtc can train this model but not evaluate it")
def test_a_model_that_cannot_be_evaluated_still_trains(project, examples, in_evaluation, cause):
    model = around(lambda self, x: x if self.training else in_evaluation(x))
    dtc_torch.export(model, examples, project.path, loss=loss)
    assert_trains_like(model, project, examples, {})
    flags = "--set", "data.test=examples.safetensors"
    assert cause in project.error("dtc", "compile", "recipe.toml", "-o", "plan", *flags)


def counts(effect):
    def forward(self, x):
        self.calls += 1
        return effect(self.calls, x)

    return around(forward, calls=0)


def remembers(self, x):
    y, self.last = x + self.last, x.detach().mean(0)
    return y


def writes_unseen(self, x):
    self._buffers["total"] = self.total + x.detach().mean(0)
    return x


def grows(self, x):
    self.total = self.total + x.detach().mean(0)
    return x


def with_view():
    model = around(lambda self, x: x @ self.transposed)
    model[1].transposed = model[0].weight.detach().T
    return model


def hidden_by_zeros():
    model = around(lambda self, x: Reversal.apply(x))
    nn.init.zeros_(model[2].weight)
    return model


def differs_in_eval(self, x):
    return x if self.training or torch.compiler.is_exporting() else 2 * x


GENERATOR = np.random.default_rng(0)
UNFAITHFUL = {
    "rare draw": (lambda: around(lambda _, x: -x if random.random() < 1e-6 else x), "from random"),
    "own generator": (lambda: around(lambda _, x: x * (GENERATOR.random() < 2)), "numpy.random"),
    "warm-up": (lambda: counts(lambda n, x: x if n < 5000 else -x), "in a later step"),
    "period": (lambda: counts(lambda n, x: x if n % 100 else -x), "in a later step"),
    "attribute": (lambda: around(remembers, last=torch.zeros(4)), "Keep counters and other state"),
    "unseen write": (lambda: around(writes_unseen, total=nn.Buffer(torch.zeros(4))), r"1\.total"),
    "growing buffer": (lambda: around(grows, total=nn.Buffer(torch.zeros(1))), "keeps its shape"),
    "view": (with_view, "shares memory with the parameter '0.weight'"),
    "behind zeros": (hidden_by_zeros, "in a later step, the archive gives other gradients"),
    "evaluation": (lambda: around(differs_in_eval), "in evaluation, the archive's loss"),
}


@pytest.mark.parametrize("name", UNFAITHFUL)
@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_what_cannot_be_kept_is_refused(tmp_path, examples, name):
    make, cause = UNFAITHFUL[name]
    with pytest.raises(dtc_torch.Error, match=cause):
        dtc_torch.export(make(), examples, tmp_path, loss=loss, batch_size=6)
    assert not list(tmp_path.iterdir())


def test_what_has_no_effect_passes_and_is_undone(tmp_path, examples):
    def forward(self, x):
        self.calls += 1
        self.log.append(self.calls)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x])

    model = around(forward, calls=0, log=[])
    assert dtc_torch.export(model, examples, tmp_path, loss=loss).exists()
    assert (model[1].calls, model[1].log) == (0, [])


def test_without_weights_a_custom_backward_is_refused(tmp_path, examples):
    with dtc_torch.without_weights():
        model = around(lambda self, x: Reversal.apply(x))
    with pytest.raises(dtc_torch.GradientError, match=r"backward pass of Reversal.*check=False"):
        dtc_torch.export(model, examples, tmp_path, loss=loss)


def test_a_16_bit_model_is_checked_with_products_in_f32(tmp_path, examples):
    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.name().endswith("mm") and type(args[0]) is torch.Tensor:
                types_seen.add(args[0].dtype)
            return func(*args, **kwargs or {})

    types_seen, examples = set(), examples | {"x": examples["x"].bfloat16()}
    with pytest.raises(dtc_torch.GradientError, match=r"0\.weight"):
        model = around(lambda self, x: Reversal.apply(x)).bfloat16()
        dtc_torch.export(model, examples, tmp_path, loss=loss)
    with Products(), dtc_torch.widening.wide_products(model.parameters()):
        loss(model, **examples)["loss"].backward()
    assert types_seen == {torch.float32} and model[0].weight.grad.dtype == torch.bfloat16
    assert dtc_torch.export(around(lambda _, x: x).bfloat16(), examples, tmp_path, loss=loss)


class Spectral:
    def __call__(self, model, x, y, power=1):
        return torch.linalg.svdvals(model(x)).sum() ** power


@pytest.mark.parametrize(
    "objective",
    [Spectral(), Spectral().__call__, functools.partial(Spectral.__call__, None, power=2)],
    ids=["object", "method", "partial"],
)
def test_messages_name_the_line_in_the_loss(project, examples, objective):
    dtc_torch.export(nn.Linear(4, 3), examples, project.path, loss=objective, check=False)
    line = inspect.getsourcelines(Spectral)[1] + 2
    message = project.error("dtc", "compile", "recipe.toml", "-o", "plan")
    assert f"aten.linalg_svdvals at {__file__}:{line}," in message


def test_a_run_outlives_an_export_with_other_adapters(project, examples):
    base = nn.Linear(200, 200).requires_grad_(False)

    def export(rank):
        model = nn.Sequential(nn.Linear(4, rank), nn.Linear(rank, 200), base)
        dtc_torch.export(model, examples, project.path, loss=loss)

    export(2)
    run = project.train()
    export(50)
    np.testing.assert_array_equal(run.weights()["2.weight"], base.weight)


class WithExtraState(nn.Linear):
    def get_extra_state(self):
        return {"largest": torch.ones(1)}

    def set_extra_state(self, state):
        pass


def test_extra_state_is_no_weight(project, examples):
    model = nn.Sequential(WithExtraState(4, 4), WithExtraState(4, 3))
    torch.save(model.state_dict(), project.path / "model.pth")
    assert dtc_torch.convert(project.path / "model.pth", project.path / "w.safetensors") == 4
    dtc_torch.export(model, examples, project.path, loss=loss)
    run = project.train({"model.weights": "w.safetensors"})
    assert run.losses() == pytest.approx([loss(model, **examples)["loss"].item()], rel=1e-5)


def test_weights_beside_another_state_dict_are_not_passed_over(tmp_path):
    state = Net().state_dict()
    torch.save(state | {"ema": state}, tmp_path / "in.pth")
    with pytest.raises(dtc_torch.Error, match="one of: '', 'ema'"):
        dtc_torch.convert(tmp_path / "in.pth", tmp_path / "out")
