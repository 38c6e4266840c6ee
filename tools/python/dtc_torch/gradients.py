"""Compares an archive with the module that it came from.

torch.export keeps only the forward ops of a custom autograd.Function, and drops gradient hooks.
Nothing in the archive shows that, so only a backward pass through both can tell.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from dtc_torch.errors import GradientError
from dtc_torch.objective import Batch, Objective

TOLERANCE = 1e-3
NAMES_SHOWN = 8


def check_gradients(objective: Objective, archive: Path, batch: Batch) -> None:
    """Raises a GradientError unless the loss and every gradient agree. Changes no state."""
    loaded = torch.export.load(archive).module()
    loss = _backward(loaded, batch)
    # The graph uses only one of a tied parameter's names.
    own = dict(objective.model.named_parameters(remove_duplicate=False))
    actual = {id(parameter): torch.zeros(()) for parameter in own.values()}
    for name, parameter in loaded.named_parameters():
        actual[id(own[name])] = actual[id(own[name])] + _gradient(parameter)

    with _state_kept(objective.model):
        eager_loss = _backward(objective, batch)
        trained = {n: p for n, p in objective.model.named_parameters() if p.requires_grad}
        expected = {name: _gradient(parameter) for name, parameter in trained.items()}

    total = math.hypot(*(float(gradient.norm()) for gradient in expected.values()))
    if not math.isfinite(eager_loss + total):
        message = "the module's own loss or gradients are not finite on this batch; give another"
        raise GradientError(message, [])
    errors = {}
    tolerance = TOLERANCE
    for name, parameter in trained.items():
        # A gradient that is zero in theory is made of the others' rounding errors.
        rounding = 8 * torch.finfo(parameter.dtype).eps
        tolerance = max(tolerance, rounding)
        size = float(expected[name].norm())
        error = float((actual[id(parameter)] - expected[name]).norm())
        if not error <= max(tolerance * size, rounding * total):
            errors[name] = f"off by {error:.2g}, of {size:.2g}"
    if not math.isclose(loss, eager_loss, rel_tol=tolerance, abs_tol=1e-6):
        raise GradientError(
            f"the archive's loss is {loss:.6g}, but the module's is {eager_loss:.6g}. An export "
            "fixes whatever Python decides, such as a counter or a draw from `random`; compute "
            "that with tensors",
            list(errors),
        )
    if errors:
        raise GradientError(_describe(errors, len(trained)), list(errors))


def _describe(errors: dict[str, str], count: int) -> str:
    # The last layers to differ are nearest the cause.
    lines = [f"  {name}: {error}" for name, error in reversed(errors.items())]
    return "\n".join(
        [
            f"the archive gives other gradients than the module for {len(errors)} of {count} "
            "parameters, last first:",
            *lines[:NAMES_SHOWN],
            *["  ..."] * (len(lines) > NAMES_SHOWN),
            "An export loses the backward of an autograd.Function, gradient hooks, and gradients "
            "through checkpoint(use_reentrant=True). Write the rule with detach, as in "
            "`x + (x.round() - x).detach()`, and use memory.recompute in place of checkpoint.",
        ]
    )


def _backward(module: nn.Module, batch: Batch) -> float:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        loss = module({name: value.clone() for name, value in batch.items()})["loss"]
        if loss.requires_grad:
            loss.backward()
    return float(loss.detach())


def _gradient(parameter: Tensor) -> Tensor:
    return torch.zeros(()) if parameter.grad is None else parameter.grad.to_dense().float()


@contextmanager
def _state_kept(model: nn.Module) -> Iterator[None]:
    """Lends the model without gradients. A copy would not do, as it has no hooks on tensors."""
    gradients = [(parameter, parameter.grad) for parameter in model.parameters()]
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    model.zero_grad(set_to_none=True)
    try:
        yield
    finally:
        for parameter, gradient in gradients:
            parameter.grad = gradient
        for name, value in buffers.items():
            model.get_buffer(name).detach().copy_(value)
