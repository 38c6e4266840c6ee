"""Exports a model for dtc, and compares one step of training with eager PyTorch's."""

import copy

import numpy as np
import torch

torch.set_num_threads(1)

RECIPE = """
[model]
source = "model.pt2"
[data]
train = "train.safetensors"
batch_size = {rows}
shuffle = false
[train]
steps = 1
[optimizer]
name = "sgd"
lr = {rate}
"""
RATE = 1 / 64
# dtc may be this many times further from f64 than PyTorch's own f32 is, or this close.
SLACK, FLOOR = 20, 1e-4


def export(model, batch, dynamic=True):
    shapes = {name: {0: torch.export.Dim.AUTO} for name in batch} if dynamic else None
    example = {name: x.clone() for name, x in batch.items()}
    return torch.export.export(copy.deepcopy(model), (), example, dynamic_shapes=shapes)


def prepare(project, model, batch, program=None):
    """Writes the archive, the data and a recipe for one step of plain SGD."""
    torch.export.save(program or export(model, batch), project.path / "model.pt2")
    project.arrays(**{name: x.contiguous().numpy() for name, x in batch.items()})
    project.write("recipe.toml", RECIPE.format(rows=len(next(iter(batch.values()))), rate=RATE))


def scalars(model, batch):
    outputs = model(**{name: x.clone() for name, x in batch.items()})
    named = {"loss": outputs} if isinstance(outputs, torch.Tensor) else outputs
    return {name: x for name, x in named.items() if isinstance(x, torch.Tensor) and x.dim() == 0}


def converted(batch, dtype):
    return {name: x.to(dtype) if x.is_floating_point() else x for name, x in batch.items()}


def as_array(tensor):
    return tensor.detach().double().numpy().copy()


def eager_step(model, batch, dtype, evaluate):
    """The step's metrics, what it added to each tensor of the state, and the loss after it."""
    model = copy.deepcopy(model).to(dtype)
    batch = converted(batch, dtype)
    before = {name: as_array(x) for name, x in model.state_dict().items()}
    metrics = scalars(model, batch)
    metrics["loss"].backward()
    torch.optim.SGD(model.parameters(), lr=RATE).step()
    results = {name: as_array(x) for name, x in metrics.items()}
    results |= {name: as_array(x) - before[name] for name, x in model.state_dict().items()}
    if evaluate:
        results["test loss"] = as_array(scalars(model.eval(), batch)["loss"])
    return results


def dtc_step(run, model, evaluate):
    state, weights = model.state_dict(keep_vars=True), run.weights()
    # A tied tensor needs only one of its names.
    by_tensor = {id(x): weights[name] for name, x in state.items() if name in weights}
    results = {name: by_tensor[id(x)] - as_array(x) for name, x in state.items() if x.numel()}
    if evaluate:
        results["test loss"] = run.lines("test")[0]["loss"]
    return run.lines()[0] | results


def differences(project, model, batch, settings=None):
    """Trains the prepared project, and describes each result that is not PyTorch's, by name."""
    evaluate = "data.test" in (settings or {})
    exact = eager_step(model, batch, torch.float64, evaluate)
    rounded = eager_step(model, batch, torch.float32, evaluate)
    actual = dtc_step(project.train(settings), model, evaluate)
    state, found = model.state_dict(), {}
    for name, expected in exact.items():
        if not expected.size:
            continue
        size, noise = np.linalg.norm(expected), np.linalg.norm(rounded[name] - expected)
        # A change is known no better than the f32 value that it was added to.
        rounding = 2e-7 * (np.linalg.norm(as_array(state[name])) if name in state else 10)
        error = np.linalg.norm(actual[name] - expected)
        if not error <= max(FLOOR * size, SLACK * noise, rounding, 1e-7):
            found[name] = f"off by {error:.2e} of {size:.2e}"
    return found


def check(project, model, batch, settings=None, program=None):
    prepare(project, model, batch, program)
    found = differences(project, model, batch, settings)
    assert not found, found
