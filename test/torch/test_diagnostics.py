"""An archive that cannot be trained gets one message with the cause and the way out."""

import inspect
import json
import random
import subprocess
import zipfile

import pytest
import torch
from harness import BIN, set_flags
from reference import check, export, prepare
from test_models import EVALUATION, Custom, Regression, batch
from torch import nn
from torch.utils.checkpoint import checkpoint

COMPILE = ("dtc", "compile", "recipe.toml", "-o", "plan.dtc")


def refusal(project, settings=None):
    message = project.error(*COMPILE, *set_flags(settings))
    assert ".pt2" in message
    return message


def warnings_of(project, settings=None):
    stderr = project.run(*COMPILE, *set_flags(settings)).stderr
    return [line for line in stderr.splitlines() if "warning:" in line]


@pytest.fixture
def archive(project):
    prepare(project, Regression(nn.Linear(4, 3)), batch())
    return project.path / "model.pt2"


def repack(archive, changes, compression=zipfile.ZIP_STORED):
    """`changes` maps an entry to a function of its contents; a result of None removes it."""
    with zipfile.ZipFile(archive) as old:
        entries = {name.split("/", 1)[1]: old.read(name) for name in old.namelist()}
    entries |= {name: change(entries.get(name)) for name, change in changes.items()}
    with zipfile.ZipFile(archive, "w", compression) as new:
        for name, contents in entries.items():
            if contents is not None:
                new.writestr(f"saved-as/{name}", contents)


def replacing(old, new):
    return lambda contents: contents.replace(old, new)


def test_every_missing_op_is_listed_with_its_module_and_line(project):
    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.linalg.svdvals(x.view(-1, 2, 2))

    def forward(self, x):
        y = self.spectrum(self.fc(x))
        return torch.linalg.det(y[:, :2, None] * y[:, None, :2]).mean()

    prepare(project, Custom(forward, spectrum=Spectrum()), batch())
    message = refusal(project)
    place = f"{__file__}:{inspect.getsourcelines(Spectrum)[1] + 2}"
    assert f"aten.linalg_svdvals at {place}, in module 'spectrum' (Spectrum)" in message
    assert "aten.linalg_det at " in message
    assert "in the model (Custom)" in message
    assert "docs/pytorch-ops.md" in message


@pytest.mark.parametrize(
    ("select", "op"),
    [
        (lambda y: y[y > 0], "aten.index.Tensor"),
        (lambda y: y.masked_select(y > 0), "aten.masked_select"),
        (lambda y: y.flatten()[(y.flatten() > 0).nonzero()], "aten.nonzero"),
        (lambda y: y[:, : (y[0] > 0).sum().item()], "aten.slice.Tensor"),
    ],
)
def test_data_dependent_shapes(project, select, op):
    prepare(project, Custom(lambda self, x: select(self.fc(x)).sin().sum()), batch())
    message = refusal(project)
    assert "data-dependent shapes" in message
    assert "torch.where" in message
    assert [line.split()[0] for line in message.splitlines()[1:]] == [op]


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_truncated_archive(project, archive, share):
    contents = archive.read_bytes()
    archive.write_bytes(contents[: int(len(contents) * share)])
    assert "is truncated" in refusal(project)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle(project, archive, zipped):
    torch.save({"weight": torch.ones(2)}, archive, _use_new_zipfile_serialization=zipped)
    message = refusal(project)
    assert "a pickle" in message
    assert "torch.export.save" in message


WEIGHTS = "data/weights/model_weights_config.json"
GRAPH = "models/model.json"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data/weights/model.pt": lambda _: b"\x80"}, "old layout with pickled weights"),
        ({"serialized_exported_program.json": lambda _: b"{}"}, "PyTorch 2.13 or later"),
        ({"archive_format": lambda _: None}, "not a .pt2 archive"),
        ({"archive_version": lambda _: b"1"}, "newer than dtc"),
        ({"byteorder": lambda _: b"big"}, "big-endian"),
        ({GRAPH: lambda _: None}, "no exported program"),
        ({GRAPH: lambda text: text[:-9]}, "not what torch.export.save writes"),
        ({GRAPH: replacing(b'"major": 8', b'"major": 9')}, "schema version 9"),
        ({GRAPH: replacing(b"as_float", b"as_novelty")}, "of kind as_novelty"),
        ({WEIGHTS: replacing(b'"use_pickle": false', b'"use_pickle": true')}, "is pickled"),
        ({WEIGHTS: replacing(b"net.0.bias", b"other")}, "no tensor 'net.0.bias'"),
        ({"data/weights/weight_0": lambda _: None}, "lacks 'data/weights/weight_0'"),
        ({"data/weights/weight_0": lambda data: data[:-4]}, "does not fit the 44 bytes"),
    ],
)
def test_an_old_or_altered_archive(project, archive, changes, cause):
    repack(archive, changes)
    assert cause in refusal(project)


def test_a_repacked_archive_loads_unless_it_is_compressed(project, archive, monkeypatch):
    loss = project.train().losses()
    # This makes Python write the records that an archive of over 4 GB has.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    repack(archive, {})
    assert project.train().losses() == loss
    monkeypatch.undo()
    repack(archive, {}, zipfile.ZIP_DEFLATED)
    assert "is compressed" in refusal(project)


def test_a_damaged_graph_fails_its_checksum(project, archive):
    archive.write_bytes(archive.read_bytes().replace(b'"as_float": 0.5', b'"as_float": 0.7'))
    assert "checksum" in refusal(project)


def test_no_change_to_the_graph_crashes_the_compiler(project, archive):
    def paths(tree):
        items = tree.items() if isinstance(tree, dict) else enumerate(tree)
        for key, child in items:
            yield tree, key
            if isinstance(child, dict | list):
                yield from paths(child)

    def mutate(contents):
        tree = json.loads(contents)
        parent, key = choices.choice(list(paths(tree)))
        parent[key] = choices.choice([None, [], {}, -1, 0, 2**62, "x", {"as_int": 0}])
        return json.dumps(tree)

    choices, original = random.Random(0), archive.read_bytes()
    for entry in [GRAPH] * 60 + [WEIGHTS] * 20:
        archive.write_bytes(original)
        repack(archive, {entry: mutate})
        command = [BIN / "dtc", "compile", project.path / "recipe.toml", "--emit", "import"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode in (0, 2), result.stderr


def test_an_export_without_values(project):
    with torch.device("meta"):
        program = export(Regression(nn.Linear(4, 3)), batch())
    prepare(project, None, batch(), program)
    assert "meta device; set model.weights" in refusal(project)


def test_a_batch_that_the_export_does_not_allow(project):
    model, data = Regression(nn.Linear(4, 3)), batch()
    prepare(project, model, data, export(model, data, dynamic=False))
    assert "fixed batch of 6, but data.batch_size is 3" in refusal(project, {"data.batch_size": 3})
    assert "fixed batch of 6, but eval.batch_size is 4" in refusal(project, EVALUATION)
    shapes = {"x": {0: torch.export.Dim("rows", min=4)}}
    prepare(project, model, data, torch.export.export(model, (), data, dynamic_shapes=shapes))
    assert "is 3, but the export allows at least 4" in refusal(project, {"data.batch_size": 3})


def test_an_eval_source_of_another_model(project, archive):
    torch.export.save(export(Regression(nn.Linear(4, 5)), batch()), project.path / "eval.pt2")
    assert "'net.0.weight' is f32[5,4]" in refusal(project, {"model.eval_source": "eval.pt2"})


def clamps_a_parameter(self, x):
    with torch.no_grad():
        self.fc.bias.clamp_(0, 1)
    return self.fc(x).mean()


def writes_through_windows(self, x):
    x.unfold(1, 2, 1).zero_()
    return self.fc(x).mean()


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda self, x: self.fc(x), "returns f32[6,4], but must return a float scalar"),
        (lambda self, x: {"logits": self.fc(x)}, "returns 'logits'"),
        (lambda self, x: checkpoint(self.fc, x, use_reentrant=True).mean(), "use_reentrant=True"),
        (lambda self, x: self.fc(x).mean() * x.view(torch.int32).max(), "cannot read the bits"),
        (lambda self, x: self.fc(x)[:, :0].sum(), "the result of aten.slice.Tensor at"),
        (clamps_a_parameter, "changes the parameter 'fc.bias' in place"),
        (writes_through_windows, "elements may overlap"),
    ],
)
def test_a_model_that_cannot_train(project, forward, cause):
    prepare(project, Custom(forward), batch())
    assert cause in refusal(project)


class Straight(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, function):
        return function(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient, None


def through_a_helper(x, function):
    return Straight.apply(x, function)


def with_backward_hook():
    layer = nn.Linear(4, 4)
    layer.register_full_backward_hook(lambda module, inputs, outputs: (2 * inputs[0],))
    return Regression(nn.Linear(4, 4), layer)


class Applies(nn.Module):
    def forward(self, x):
        return Straight.apply(x, torch.exp)


def checkpoints_a_branch(self, x):
    y = checkpoint(torch.sin, self.fc(x), use_reentrant=True)
    with torch.enable_grad():
        return (y + self.fc(x)).mean()


@pytest.mark.parametrize(
    "model",
    [
        Regression(nn.Linear(4, 4), Applies()),
        Custom(lambda self, x: through_a_helper(self.fc(x), lambda x: x).mean()),
        Custom(lambda self, x: (through_a_helper(self.fc(x), torch.sign) * self.fc.bias).mean()),
        with_backward_hook(),
        Custom(checkpoints_a_branch),
    ],
    ids=["apply", "identity", "step", "hook", "checkpoint"],
)
def test_a_trace_of_a_lost_backward_pass(project, model):
    prepare(project, model, batch())
    assert "whose backward pass torch.export loses; export with dtc_torch" in refusal(project)


class Derived(nn.Linear):
    def forward(self, x):
        return super().forward(x).round() + x


def test_what_only_looks_like_such_a_trace_trains(project):
    def forward(self, x):
        y = self.derived(self.fc(self.applies(x)))
        return nn.MSELoss()(checkpoint(torch.clone, y, use_reentrant=False), x)

    check(project, Custom(forward, applies=Applies(), derived=Derived(4, 4)), batch())


@pytest.mark.parametrize("tracks", [True, False])
def test_a_dropped_assignment_to_a_buffer(project, tracks):
    def forward(self, x):
        y = x - self.centre
        with torch.set_grad_enabled(tracks):
            self.centre = 0.9 * self.centre + 0.1 * x.detach().mean(0)
        return y

    inner = Custom(forward, centre=nn.Buffer(torch.zeros(4)))
    prepare(project, Regression(nn.Linear(4, 4), inner), batch())
    assert "new value for the buffer 'net.1.centre'" in refusal(project)


@pytest.mark.parametrize("view", [lambda w: w.T, lambda w: w[1:], lambda w: w[:, ::2]])
@pytest.mark.parametrize("kind", [nn.Parameter, nn.Buffer])
def test_tensors_that_share_part_of_their_memory(project, view, kind):
    model, data = Custom(lambda self, x: self.fc(x).mean() + self.part.sum()), batch()
    model.part = kind(view(model.fc.weight.data))
    prepare(project, model, data, torch.export.export(model, (), data))
    assert "share memory, but are laid out differently" in refusal(project)


def test_a_plain_archive_that_shows_a_choice_by_mode_trains_but_is_not_evaluated(project):
    def forward(self, x):
        return self.fc(x).mean() - (0.5 if self.training else 0)

    prepare(project, Custom(forward), batch())
    assert not warnings_of(project)
    assert "this depends on self.training" in refusal(project, EVALUATION)


def test_an_index_out_of_range_ends_the_run_at_its_line(project):
    model = Custom(lambda self, x: self.table(x).mean(), table=nn.Embedding(3, 2))
    prepare(project, model, {"x": torch.tensor([0, 1, 2, 7])})
    message = project.error("dtc", "train", "recipe.toml", "--out", "run")
    assert "index 7 is outside 0..2" in message


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Regression(nn.Linear(4, 3), nn.Dropout()).eval(), "exported in eval mode"),
        (Custom(lambda self, x: self.fc(x).round().mean()), None),
        (Custom(lambda self, x: self.fc(x + torch.rand(4)).mean()), "model.eval_source"),
        (Custom(lambda self, x: self.fc(x.round()).mean()), None),
        (Regression(nn.Linear(4, 3), nn.Dropout()), None),
    ],
)
def test_warnings(project, model, cause):
    prepare(project, model, batch())
    assert [cause in line for line in warnings_of(project, EVALUATION)] == ([True] if cause else [])
