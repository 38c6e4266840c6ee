"""What the importer makes of a module's state, modes, regions, inputs and outputs."""

import collections
import copy
import dataclasses
import json
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from harness import layout
from reference import check, export, prepare
from torch import nn

ROWS = 6
EVALUATION = {"data.test": "train.safetensors", "eval.batch_size": 4}


class Regression(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.net = nn.Sequential(*layers)

    def forward(self, x):
        return (self.net(x) - 0.5).square().mean()


class Custom(nn.Module):
    """Holds a linear layer and the given attributes, and runs `function(self, x)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function, self.fc = function, nn.Linear(4, 4)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def batch(*shape):
    return {"x": torch.randn(ROWS, *(shape or [4]))}


def imported(project, *flags):
    return project.run("dtc", "compile", "recipe.toml", "--emit", "import", *flags).stdout


def test_tied_frozen_unused_and_strided_parameters(project):
    def forward(self, x):
        return (self.other(self.frozen(self.fc(x))) @ self.strided * self.gain).square().mean()

    model = Custom(forward, other=nn.Linear(4, 4), unused=nn.Linear(2, 2), gain=torch.rand(3))
    model.frozen = nn.Linear(4, 4).requires_grad_(False)
    model.other.weight = model.fc.weight
    model.strided = nn.Parameter(torch.randn(5, 4)[2:].T)
    data = batch()
    shapes = {"x": {0: torch.export.Dim.DYNAMIC}}
    # Exporting the module itself keeps its strides, which a copy would not.
    check(project, model, data, program=torch.export.export(model, (), data, dynamic_shapes=shapes))
    assert project.inspect(project.compile())["parameters"] == 16 + 4 + 4 + 6 + 20 + 12
    # A glob over the second name of a tied parameter reaches it.
    weights = project.train({"model.frozen": ["other.weight"]}).weights()
    np.testing.assert_array_equal(weights["fc.weight"], model.fc.weight.detach())
    assert "gain" not in weights


@pytest.mark.parametrize("frozen", [None, "fc", "other"])
def test_parameters_over_one_storage_are_one_tensor(project, frozen):
    def forward(self, x):
        return (self.fc(x).sin() + self.other(x.flip(1)) * self.left.sum() * self.right).mean()

    halves = dict(zip(("left", "right"), map(nn.Parameter, torch.randn(4, 2).T), strict=True))
    model, data = Custom(forward, other=nn.Linear(4, 4), **halves), batch()
    model.other.weight.data = model.fc.weight.data
    if frozen:
        getattr(model, frozen).weight.requires_grad_(False)
    prepare(project, model, data, torch.export.export(model, (), data))
    weights = project.train(layout(2, zero=3) | {"train.steps": 2, "optimizer.lr": 1}).weights()
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    for _ in range(2):
        optimizer.zero_grad()
        model(**data).backward()
        optimizer.step()
    for name, expected in model.state_dict().items():
        np.testing.assert_allclose(weights[name], expected, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("decompose", [None, {}, "all"], ids=["plain", "functional", "core"])
def test_running_statistics_are_updated_and_then_used(project, decompose):
    layers = nn.BatchNorm1d(4), nn.Linear(5, 3), nn.BatchNorm1d(4, momentum=0.3).eval()
    model, data = Regression(*layers), batch(4, 5)
    program = export(model, data)
    if decompose is not None:
        program = program.run_decompositions(None if decompose == "all" else decompose)
    check(project, model, data, layout(2) | EVALUATION, program)


def test_instance_norm_with_running_statistics(project):
    model = Regression(nn.Linear(5, 5), nn.InstanceNorm1d(4, affine=True, track_running_stats=True))
    check(project, model, batch(4, 5), layout(2) | EVALUATION)


def test_writes_that_autograd_does_not_see(project):
    def forward(self, x):
        y = self.fc(x) * 2
        with torch.no_grad():
            self.teacher.weight.lerp_(self.fc.weight, 0.25)
            self.centre[1:] += y.mean(0)[1:]
            target = self.teacher(x) + self.fc(x)
            y[:, :2] += 1
            with torch.enable_grad():
                extra = self.fc.bias.square().sum()
        return F.mse_loss(y - self.centre, target) + extra

    model = Custom(forward, teacher=nn.Linear(4, 4).requires_grad_(False))
    model.register_buffer("centre", torch.zeros(4))
    check(project, model, batch(), layout(2, zero=3))


def test_a_buffer_that_is_not_persistent_lasts_from_step_to_step(project):
    model = Custom(lambda self, x: self.fc(x).mean() * 0 + self.steps.add_(1))
    model.register_buffer("steps", torch.zeros(()), persistent=False)
    prepare(project, model, batch())
    assert project.train({"train.steps": 3}).losses() == [1, 2, 3]


@pytest.mark.parametrize("sign", [1, -1])
def test_cond_takes_one_branch(project, sign):
    def forward(self, x):
        y = self.fc(x).square() * sign
        return torch.cond(y.sum() > 0, lambda y: y.sqrt(), lambda y: y.sin(), [y]).mean()

    check(project, Custom(forward), batch())


def test_autocast_that_is_switched_off(project):
    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            y = self.fc(x).sin()
        return y.mean()

    check(project, Custom(forward), batch())


def test_16_bit_weights_train_in_f32(project):
    model, data = Regression(nn.Linear(4, 3)).bfloat16(), batch()
    data = {"x": data["x"].bfloat16().float()}
    program = export(model, {"x": data["x"].bfloat16()})
    check(project, model.float(), data, program=program)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True, "proj_size": 2}),
        (nn.LSTM, {"bias": False, "batch_first": True}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True, "batch_first": True}),
        (nn.RNN, {"num_layers": 2}),
        (nn.RNN, {"nonlinearity": "relu", "batch_first": True}),
    ],
)
def test_recurrent_layers(project, kind, options):
    def forward(self, x):
        outputs, state = self.rnn(x if self.rnn.batch_first else x.transpose(0, 1))
        parts = state if isinstance(state, tuple) else [state]
        scales = 1 + torch.arange(len(parts[0]))[:, None, None]
        return outputs.sin().mean() + sum((part * scales).mean() for part in parts)

    check(project, Custom(forward, rnn=kind(4, 3, **options)), batch(3, 4), layout(2))


def test_evaluation_turns_every_kind_of_dropout_off(project):
    def forward(self, x):
        x = self.attention(x, x, x, need_weights=False)[0]
        return self.net(self.rnn(x)[0]).square().mean()

    drops = nn.Dropout(), nn.Dropout1d(), nn.AlphaDropout(), nn.FeatureAlphaDropout(), nn.RReLU()
    net = nn.Sequential(*drops, torchvision.ops.StochasticDepth(0.3, "row"))
    attention = nn.MultiheadAttention(4, 2, dropout=0.5, batch_first=True)
    rnn = nn.GRU(4, 4, 2, batch_first=True, dropout=0.5)
    model, data = Custom(forward, net=net, attention=attention, rnn=rnn), batch(3, 4)
    prepare(project, model, data)
    run = project.train({"optimizer.lr": 0, "train.steps": 2} | EVALUATION)
    expected = model.eval()(**data).item()
    assert run.lines("test")[0]["loss"] == pytest.approx(expected, rel=1e-5)
    assert len({round(loss, 5) for loss in [*run.losses(), expected]}) == 3


def test_eval_source_has_its_own_graph_and_constants(project):
    def forward(self, x):
        scale = torch.tensor([1.0, 2, 3, 4] if self.training else [4.0, 1, 1, 2])
        y = self.norm(self.fc(x)) * scale
        return y.square().mean() if self.training else y.abs().mean()

    model, data = Custom(forward, norm=nn.BatchNorm1d(4)), batch()
    torch.export.save(export(copy.deepcopy(model).eval(), data), project.path / "eval.pt2")
    check(project, model, data, {"model.eval_source": "eval.pt2"} | EVALUATION)


def test_a_mean_written_out_by_hand_counts_each_example_once(project):
    model = Custom(lambda self, x: self.fc(x).square().sum() / (x.size(0) * 4))
    check(project, model, batch(), layout(2) | EVALUATION)


def test_the_recipe_sets_dynamic_sizes(project):
    model = Regression(nn.Linear(4, 3))
    shapes = {"x": {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(model, (torch.randn(3, 2, 4),), dynamic_shapes=shapes)
    check(project, model, batch(7, 4), program=program)


def test_a_fixed_batch_still_shards(project):
    model = Custom(lambda self, x: self.fc(x.transpose(0, 1).reshape(-1, 4)).square().mean())
    data = batch(ROWS, 4)
    check(project, model, data, layout(3), export(model, data, dynamic=False))
    assert not project.inspect(project.compile(layout(3)))["collectives"].get("all_gather")


Pair = collections.namedtuple("Pair", ["size", "loss"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test.Pair")


@dataclasses.dataclass
class Result:
    nothing: None
    size: torch.Tensor
    loss: torch.Tensor


torch.export.register_dataclass(Result, serialized_type_name="test.Result")


@pytest.mark.parametrize(
    ("pack", "metric"),
    [
        (lambda loss, size: {"scores": size[None], "size": size, "loss": loss[None]}, "size"),
        (lambda loss, size: {"part": {"loss": size}, "loss": loss}, "part.loss"),
        (lambda loss, size: (size.expand(2), loss, size), "output_2"),
        (lambda loss, size: Pair(size, loss), "size"),
        (lambda loss, size: Result(None, size, loss), "size"),
    ],
    ids=["dict", "nested", "tuple", "namedtuple", "dataclass"],
)
def test_inputs_and_outputs_are_named_as_in_python(project, pack, metric):
    class Model(nn.Linear):
        def forward(self, X, power, fields, *, unused=None, shift):
            y = super().forward(X + fields["Extra"] + shift)
            return pack(y.pow(power).mean(), y.abs().max())

    model, data = Model(4, 2), {name: torch.randn(ROWS, 4) for name in ("X", "Extra", "shift")}
    arguments = (data["X"], 2, {"Extra": data["Extra"]}), {"unused": None, "shift": data["shift"]}
    prepare(project, model, data, torch.export.export(model, *arguments))
    y = F.linear(sum(data.values()), model.weight, model.bias)
    line = project.train().lines()[0]
    assert line["loss"] == pytest.approx(y.square().mean().item(), rel=1e-5)
    assert line[metric] == pytest.approx(y.abs().max().item(), rel=1e-5)
    assert "scores" not in line


def test_modules_become_scopes_and_layers_are_marked(project):
    def forward(self, x):
        return self.fc(self.blocks[:2](self.fc(x))).square().mean()

    blocks = nn.Sequential(nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 4)), nn.Tanh())
    model, data = Custom(forward, blocks=blocks), batch()
    check(project, model, data, {"memory.recompute": ["Sequential"]})
    for pattern in ("Sequential", "blocks.0"):
        assert project.inspect(project.compile({"memory.recompute": [pattern]}))["recomputed_flops"]
    assert len(re.findall(r"bias = @fc.bias, .*weight = @fc.weight", imported(project))) == 2


def test_random_ops_follow_their_distributions(project):
    shares = torch.tensor([0.1, 0.2, 0.7])
    draws = {
        "rand": (lambda x: torch.rand(x.shape), 0.5, 1 / 12),
        "rand_like": (torch.rand_like, 0.5, 1 / 12),
        "randn": (lambda x: torch.randn(x.shape), 0, 1),
        "randn_like": (torch.randn_like, 0, 1),
        "randint": (lambda x: torch.randint(2, 5, x.shape), 3, 2 / 3),
        "randint_like": (lambda x: torch.randint_like(x, 2), 0.5, 0.25),
        "random": (lambda x: torch.empty_like(x).random_(2), 0.5, 0.25),
        "randperm": (lambda x: torch.randperm(4096)[:2048] / 4096, 0.5, 1 / 12),
        "uniform": (lambda x: torch.empty_like(x).uniform_(-1, 3), 1, 4 / 3),
        "normal": (lambda x: torch.normal(x * 0 + 2, 0.5), 2, 0.25),
        "normal_": (lambda x: torch.empty_like(x).normal_(1, 2), 1, 4),
        "bernoulli": (lambda x: torch.bernoulli(x * 0 + 0.3), 0.3, 0.21),
        "bernoulli_": (lambda x: torch.empty_like(x).bernoulli_(0.8), 0.8, 0.16),
        "exponential": (lambda x: torch.empty_like(x).exponential_(2), 0.5, 0.25),
        "multinomial": (lambda x: torch.multinomial(shares, 4096, True), 1.6, 0.44),
        "without replacement": (lambda x: shares.expand(4096, 3).multinomial(2)[:, 0], 1.6, 0.44),
        "dropout": (lambda x: F.dropout(x * 0 + 1, 0.2), 1, 0.25),
        "native_dropout": (lambda x: torch.native_dropout(x * 0 + 1, 0.5, True)[0], 1, 1),
        "feature_dropout": (lambda x: F.dropout1d(x * 0 + 1, 0.5), 1, 1),
        "alpha_dropout": (lambda x: F.alpha_dropout(x, 0.3, True), 0, 1),
    }

    def forward(self, x):
        samples = {name: draw(x).float() for name, (draw, _, _) in draws.items()}
        means = {f"mean of {name}": y.mean() for name, y in samples.items()}
        variances = {f"variance of {name}": y.var() for name, y in samples.items()}
        return means | variances | {"loss": self.fc(x).mean()}

    prepare(project, Custom(forward), batch(1024, 4))
    line, sharded = (project.train(layout(ranks)).lines()[0] for ranks in (1, 2))
    for name, (_, mean, variance) in draws.items():
        assert line[f"mean of {name}"] == pytest.approx(mean, abs=0.06 * variance**0.5), name
        assert line[f"variance of {name}"] == pytest.approx(variance, rel=0.08), name
        assert sharded[f"mean of {name}"] == pytest.approx(line[f"mean of {name}"], abs=1e-5), name


def test_a_loop_over_the_examples_of_a_fixed_batch_evaluates_a_short_last_one(project):
    def forward(self, x):
        return (torch.stack([self.fc(row) for row in x.unbind()]) - x).square().mean()

    model, data = Custom(forward), batch()
    prepare(project, model, data, export(model, data, dynamic=False))
    x = torch.randn(ROWS + 2, 4)
    project.arrays("other.safetensors", x=x.numpy())
    stdout = project.run("dtc", "evaluate", "recipe.toml", "--data", "other.safetensors").stdout
    assert json.loads(stdout)["loss"] == pytest.approx(model(x).item(), rel=1e-5)
