"""Compares an export with the module that it came from.

torch.export keeps only the forward ops of a custom autograd.Function, drops gradient hooks, and
fixes whatever Python decides. Little of that shows in the graph, so both are run.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.export import ExportedProgram

from dtc_torch.archive import memory_of
from dtc_torch.errors import GradientError
from dtc_torch.model_state import attributes_kept, named_state, values_kept
from dtc_torch.objective import Batch, Objective
from dtc_torch.replay import STATE_ADVICE, Eager, Exported, Outcome, Tensors, replay
from dtc_torch.widening import wide_products

TOLERANCE = 1e-3
NAMES_SHOWN = 8
BACKWARD_ADVICE = (
    "An export loses the backward of an autograd.Function, gradient hooks, and gradients "
    "through checkpoint(use_reentrant=True). Write the rule with detach, as in "
    "`x + (x.round() - x).detach()`, and use memory.recompute in place of checkpoint."
)


def check_hazards(objective: Objective, program: ExportedProgram, has_weights: bool) -> None:
    """Raises a GradientError for what tracing has shown and `check_export` would not."""
    if draws := objective.hazards.draws:
        raise GradientError(
            f"the model draws from {' and '.join(sorted(draws))}, and an export would repeat that "
            "one draw in every step; draw with torch.rand and choose with torch.where, or pass "
            "check=False if the draw has no effect",
            [],
        )
    # An archive stores constants apart from parameters, so it cannot say that they share memory.
    trained = {memory_of(x): name for name, x in program.state_dict.items() if x.requires_grad}
    for name, constant in program.constants.items():
        if isinstance(constant, Tensor) and (parameter := trained.get(memory_of(constant))):
            raise GradientError(
                f"'{name}' shares memory with the parameter '{parameter}', but the archive would "
                "keep its first values; take the view of the parameter in forward",
                [parameter],
            )
    hooked = [name for name, x in objective.model.named_parameters() if x._backward_hooks]
    rules = sorted(objective.hazards.functions) + [f"the hook on {name}" for name in hooked]
    if rules and not has_weights:
        raise GradientError(
            f"an export loses the backward pass of {', '.join(rules[:NAMES_SHOWN])}, and without "
            "weights it cannot tell whether that matters; export a small configuration with "
            "weights, and if that passes, this one with check=False",
            hooked,
        )


def check_export(
    objective: Objective,
    training: ExportedProgram,
    evaluation: ExportedProgram | None,
    batches: Sequence[Batch],
) -> None:
    """Raises a GradientError unless metrics, gradients and state agree. Changes no state."""
    model = objective.model
    state = named_state(model)
    trained = [name for name, x in model.named_parameters() if x.requires_grad]
    saved = state.keys() & model.state_dict(keep_vars=True).keys()
    untrained = {n: x.detach() for n, x in state.items() if n in saved and not x.requires_grad}
    attributes = [x for module in model.modules() for x in vars(module).values()]
    constants = [x for x in (*attributes, *training.constants.values()) if isinstance(x, Tensor)]
    tensors = [*state.values(), *batches[0].values()]
    types = {x.dtype for x in tensors if x.is_floating_point()} | {torch.float32}
    rounding = 8 * max(torch.finfo(dtype).eps for dtype in types)
    plan = batches, trained, untrained, evaluation is not None

    with torch.random.fork_rng(), wide_products(tensors):
        with attributes_kept(model), values_kept([*state.values(), *constants]):
            expected = list(replay(Eager(objective), *plan))
        if not math.isfinite(float(expected[0].scalars["loss"]) + _norm(expected[0].gradients)):
            message = (
                "the module's own loss or gradients are not finite on this batch; give another"
            )
            raise GradientError(message, [])
        written = {name for outcome in expected for name in outcome.written}
        actual = replay(Exported(model, training, evaluation, written), *plan)
        for own, exported in zip(expected, actual, strict=True):
            _compare_scalars(own, exported, rounding)
            _compare_state(own, exported, untrained, rounding)
            _compare_gradients(own, exported, trained, rounding)


def _compare_scalars(own: Outcome, exported: Outcome, rounding: float) -> None:
    # Rounding can flip a metric such as accuracy, so those count only where there was none.
    is_exact = torch.equal(own.scalars["loss"], exported.scalars["loss"])
    for name in own.scalars if is_exact else ["loss"]:
        expected, actual = (x.scalars.get(name, torch.tensor(math.nan)) for x in (own, exported))
        a, b = (torch.real(x).double().nan_to_num().item() for x in (expected, actual))
        if not math.isclose(a, b, rel_tol=max(TOLERANCE, rounding), abs_tol=1e-6):
            raise GradientError(
                f"{own.when}, the archive's {name} is {actual.item():.6g}, but the module's is "
                f"{expected.item():.6g}. {STATE_ADVICE}",
                [],
            )


def _compare_state(own: Outcome, exported: Outcome, first: Tensors, rounding: float) -> None:
    errors = {}
    for name in (name for name in first if name in own.written or name in exported.written):
        expected, actual = (x.written.get(name, first[name]) for x in (own, exported))
        error, change = _distance(actual, expected), _distance(expected, first[name])
        if error > max(TOLERANCE, rounding) * change:
            errors[name] = f"off by {error:.2g}, of a change by {change:.2g}"
    if errors:
        heading = f"{own.when}, the archive leaves other values than the module in"
        raise _refusal(heading, errors, STATE_ADVICE)


def _compare_gradients(
    own: Outcome, exported: Outcome, trained: Sequence[str], rounding: float
) -> None:
    # A gradient that is zero in theory is made of the others' rounding errors.
    floor = min(rounding, TOLERANCE) * _norm(own.gradients)
    errors = {}
    for name in trained if math.isfinite(floor) else []:
        expected, actual = (x.gradients.get(name, torch.zeros(())) for x in (own, exported))
        error, size = _distance(actual, expected), _norm({name: expected})
        if error > max(max(TOLERANCE, rounding) * size, floor):
            errors[name] = f"off by {error:.2g}, of {size:.2g}"
    if errors:
        heading = (
            f"{own.when}, the archive gives other gradients than the module for {len(errors)} of "
            f"{len(trained)} parameters, last first"
        )
        raise _refusal(heading, errors, BACKWARD_ADVICE)


def _flat(tensor: Tensor) -> Tensor:
    is_wide = tensor.dtype in (torch.float64, torch.int64)
    dense = tensor.to_dense().flatten()
    return dense if dense.is_complex() else dense.double() if is_wide else dense.float()


def _norm(tensors: Tensors) -> float:
    return math.hypot(*(float(_flat(tensor).norm()) for tensor in tensors.values()))


def _distance(a: Tensor, b: Tensor) -> float:
    """Equal infinities, and NaNs in the same places, are no distance apart."""
    a, b = _flat(a), _flat(b)
    gaps = (a - b).abs().masked_fill((a == b) | (a.isnan() & b.isnan()), 0)
    return float(gaps.norm().nan_to_num(math.inf, math.inf))


def _refusal(heading: str, errors: dict[str, str], advice: str) -> GradientError:
    # The last layers to differ are nearest the cause.
    lines = [f"  {name}: {error}" for name, error in reversed(errors.items())]
    shown = lines[:NAMES_SHOWN] + ["  ..."] * (len(lines) > NAMES_SHOWN)
    return GradientError("\n".join([f"{heading}:", *shown, advice]), list(errors))
