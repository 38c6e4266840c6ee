"""The Python package in tools/python, and the way from PyTorch through dtc and back."""

import copy
import pickle
import subprocess
import sys
import tomllib

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from harness import ROOT, layout
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.checkpoint import checkpoint

sys.path.append(str(ROOT / "tools" / "python"))

import dtc_torch

SGD = {"optimizer.name": "sgd", "optimizer.lr": 0.1, "data.shuffle": False}


class Net(nn.Module):
    """Has a tie, a buffer and each kind of constant."""

    def __init__(self, middle=torch.tanh):
        super().__init__()
        self.middle = middle
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.norm = nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 3)
        self.register_buffer("scale", torch.arange(1.0, 5.0), persistent=False)
        self.shift = torch.linspace(0, 1, 4)

    def forward(self, x):
        x = self.middle(self.first(x * self.scale + self.shift))
        return self.head(self.norm(self.second(x))) * torch.tensor([1.0, 2.0, 0.5])


def loss(model, x, y):
    logits = model(x)
    accuracy = (logits.argmax(1) == y).float().mean()
    return {"loss": F.cross_entropy(logits, y), "accuracy": accuracy}


@pytest.fixture
def examples():
    torch.manual_seed(0)
    return {"x": torch.randn(12, 4), "y": torch.randint(3, (12,))}


def assert_trains_like(model, project, examples, settings, objective=loss):
    """Two steps, whose weights load back strictly."""
    run = project.train(SGD | {"data.batch_size": 6} | settings)
    project.run("dtc", "weights", run.path, "-o", "trained.safetensors")
    trained = copy.deepcopy(model)
    trained.load_state_dict(load_file(project.path / "trained.safetensors"), strict=True)

    optimizer, losses = torch.optim.SGD(model.train().parameters(), lr=0.1), []
    for rows in (slice(0, 6), slice(6, 12)):
        optimizer.zero_grad()
        losses.append(objective(model, **{k: v[rows] for k, v in examples.items()})["loss"])
        losses[-1].backward()
        optimizer.step()
    assert run.losses() == pytest.approx([value.item() for value in losses], rel=1e-5)
    torch.testing.assert_close(trained.state_dict(), model.state_dict(), rtol=1e-4, atol=1e-5)
    return run


def test_an_export_trains_under_the_models_own_names(project, examples):
    model = Net().eval()
    model.head.bias.requires_grad_(False)
    before = copy.deepcopy(model.state_dict())
    recipe = dtc_torch.export(model, examples, project.path, loss=loss, batch_size=4)
    assert not model.norm.training and model.first.weight.grad is None
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    assert len(project.train(recipe=recipe).lines()) == 3
    settings = layout(2, zero=3, recompute=["first", "BatchNorm1d"])
    assert "accuracy" in assert_trains_like(model, project, examples, settings).lines()[0]


def test_a_second_export_keeps_the_users_recipe(project, examples):
    project.write("recipe.toml", "# mine")
    assert dtc_torch.export(Net(), examples, project.path, loss=loss).read_text() == "# mine"


def test_an_export_without_weights_keeps_ties_and_constants(project, examples):
    model = Net()
    with dtc_torch.without_weights():
        empty = Net()
    empty.head = model.head
    with pytest.warns(UserWarning, match="cannot be checked"):
        dtc_torch.export(empty, examples, project.path, loss=loss)
    assert empty.first.weight.is_meta and empty.second.weight is empty.first.weight
    assert not nn.Linear(1, 1).weight.is_meta
    weights = {k: v for k, v in model.state_dict().items() if k.split(".")[0] != "head"}
    del weights["second.weight"]
    save_file(weights, project.path / "model.safetensors")

    assert_trains_like(model, project, examples, layout(2, zero=3) | {"model.fresh": ["head.*"]})
    flags = ("--set", 'model.fresh=["first.bias"]')
    assert "no values of its own" in project.error(
        "dtc", "compile", "recipe.toml", "-o", "p", *flags
    )


def test_constants_on_the_meta_device_are_named(project, examples):
    with torch.device("meta"):
        empty = Net()
    with pytest.raises(dtc_torch.Error, match=r"scale, shift: .*without_weights"):
        dtc_torch.export(empty, examples, project.path, loss=loss)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_published_model_loads_from_its_shards(project, kind):
    torch.manual_seed(0)
    sizes = {"vocab_size": 31, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    others = {"intermediate_size": 24, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = hf.AutoConfig.for_model(kind, **sizes, **others, tie_word_embeddings=True)
    published = hf.AutoModelForCausalLM.from_config(config).bfloat16()
    published.save_pretrained(project.path / "hub", max_shard_size="3KB")
    assert (project.path / "hub" / "model.safetensors.index.json").exists()
    model = hf.AutoModelForCausalLM.from_pretrained(project.path / "hub", dtype=torch.float32)
    with dtc_torch.without_weights():
        empty = hf.AutoModelForCausalLM.from_config(model.config)
    examples = dict.fromkeys(("input_ids", "labels"), torch.randint(31, (12, 7)))
    dtc_torch.export(empty, examples, project.path, check=False)
    settings = layout(2, zero=3) | {"model.weights": "hub"}
    assert_trains_like(model, project, examples, settings, lambda model, **batch: model(**batch))


@pytest.mark.parametrize("kind", ["mixtral", "qwen3_moe"])
def test_published_experts_load_into_their_stack(project, kind):
    torch.manual_seed(0)
    sizes = {"vocab_size": 31, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    experts = {"num_local_experts": 3, "num_experts_per_tok": 2, "initializer_range": 0.3}
    widths = {"intermediate_size": 12, "moe_intermediate_size": 12, "num_key_value_heads": 2}
    config = hf.AutoConfig.for_model(kind, **sizes, **experts, **widths, use_cache=False)
    model = hf.AutoModelForCausalLM.from_config(config)
    model.save_pretrained(project.path / "hub")
    assert any(".experts.2." in name for name in load_file(project.path / "hub/model.safetensors"))
    with dtc_torch.without_weights():
        empty = hf.AutoModelForCausalLM.from_config(config)
    examples = dict.fromkeys(("input_ids", "labels"), torch.randint(31, (12, 7)))
    with pytest.warns(UserWarning, match="cannot be checked"):
        dtc_torch.export(empty, examples, project.path)
    settings = layout(2, zero=3) | {"model.weights": "hub"}
    assert_trains_like(model, project, examples, settings, lambda model, **batch: model(**batch))


def test_the_eval_graph_is_exported_on_request(project, examples):
    class Moody(Net):
        def forward(self, x):
            return super().forward(x) * (1 if self.training else 3)

    model = Moody()
    dtc_torch.export(model, examples, project.path, loss=loss, eval_graph=True)
    run = assert_trains_like(model, project, examples, {"data.test": "examples.safetensors"})
    expected = loss(model.eval(), **examples)["loss"].item()
    assert run.lines("test")[0]["loss"] == pytest.approx(expected, rel=1e-4)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def with_hook():
    model = Net()
    model.head.weight.register_hook(lambda gradient: gradient / 2)
    return model


@pytest.mark.parametrize(
    ("make", "names"),
    [
        (lambda: Net(lambda x: Reversal.apply(x).tanh()), {"first.weight", "first.bias"}),
        (with_hook, {"head.weight"}),
        (lambda: Net(lambda x: checkpoint(torch.sin, x, use_reentrant=True)), {"first.weight"}),
    ],
    ids=["function", "hook", "reentrant"],
)
def test_gradients_that_the_export_changes_are_named(project, examples, make, names):
    with pytest.raises(dtc_torch.GradientError) as caught:
        dtc_torch.export(make(), examples, project.path, loss=loss)
    assert names <= set(caught.value.names) and all(name in str(caught.value) for name in names)
    assert not list(project.path.iterdir())


@pytest.mark.parametrize(
    "middle",
    [
        nn.Dropout(0.5),
        lambda x: x + (x.round() - x).detach(),
        lambda x: checkpoint(torch.sin, x, use_reentrant=False),
        lambda x: x * torch.no_grad()(torch.cos)(x),
    ],
    ids=["dropout", "straight-through", "checkpoint", "no-grad"],
)
def test_what_exports_faithfully_passes_even_under_no_grad(project, examples, middle):
    model = Net(middle)
    with torch.no_grad():
        recipe = dtc_torch.export(model, examples, project.path, loss=loss)
    assert tomllib.loads(recipe.read_text())["data"]["batch_size"] == 12


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"loss": lambda model, x, y: model(x)}, "expected a scalar loss"),
        ({"loss": nn.CrossEntropyLoss()}, "a function that runs the model"),
        ({"batch_size": 13}, "12 examples"),
        ({"examples": {"x": torch.ones(3, 4), "y": torch.ones(2)}}, "equally many"),
        ({"examples": (torch.ones(3, 4),)}, "must be a dict"),
    ],
)
def test_bad_arguments_are_explained(project, examples, changes, cause):
    arguments = {"examples": examples, "folder": project.path, "loss": loss} | changes
    with pytest.raises(dtc_torch.Error, match=cause):
        dtc_torch.export(Net(), **arguments)


def test_a_state_dict_is_found_in_a_training_checkpoint(tmp_path, examples):
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    loss(model, **examples)["loss"].backward()
    optimizer.step()
    state = model.state_dict() | {"view": model.head.weight.detach().T}
    saved = {"epoch": 3, "loss": torch.ones(()), "model": state, "adam": optimizer.state_dict()}
    torch.save(saved, tmp_path / "in.pth")
    assert dtc_torch.convert(tmp_path / "in.pth", tmp_path / "out") == len(state)
    torch.testing.assert_close(load_file(tmp_path / "out"), state, rtol=0, atol=0)


def test_the_old_format_converts_only_where_pytorch_loads_it_safely(tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    try:
        expected = torch.load(tmp_path / "old.pth", weights_only=True)
    except pickle.UnpicklingError:
        with pytest.raises(dtc_torch.Error, match=r"before PyTorch 1\.6"):
            dtc_torch.convert(tmp_path / "old.pth", tmp_path / "out")
    else:
        dtc_torch.convert(tmp_path / "old.pth", tmp_path / "out")
        assert load_file(tmp_path / "out") == expected


def test_the_command_asks_which_of_several_state_dicts(tmp_path):
    def command(*flags):
        code = "import sys, dtc_torch.cli; sys.exit(dtc_torch.cli.main())"
        words = [sys.executable, "-c", code, "convert", tmp_path / "in.pth", "-o", tmp_path / "out"]
        return subprocess.run(
            [*words, *flags], cwd=ROOT / "tools" / "python", capture_output=True, text=True
        )

    torch.save({"model": {"w": torch.zeros(1)}, "ema": {"w": torch.ones(1)}}, tmp_path / "in.pth")
    refused = command()
    assert refused.returncode == 2 and "one of: 'model', 'ema'" in refused.stderr
    assert command("--key", "ema").returncode == 0
    assert load_file(tmp_path / "out") == {"w": 1}


def test_pickled_objects_and_damaged_files_are_refused(tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "module.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "module.pth").read_bytes()[:500])
    for name, cause in (("module", "could run code"), ("cut", "truncated"), ("no", "cannot read")):
        with pytest.raises(dtc_torch.Error, match=f"{name}.pth: .*{cause}"):
            dtc_torch.convert(tmp_path / f"{name}.pth", tmp_path / "out")
