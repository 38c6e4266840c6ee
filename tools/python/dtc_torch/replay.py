"""Runs a model, or its exported graphs, for two steps and an evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from dtc_torch.archive import memory_of, place_of
from dtc_torch.errors import GradientError
from dtc_torch.model_state import named_state
from dtc_torch.objective import Batch, Objective

Tensors = dict[str, Tensor]

# The second step stands for a late one. Every small period divides this number.
LATE_STEP = 72_072_000
STATE_ADVICE = (
    "An export fixes whatever Python decides, and forgets what forward assigns to plain "
    "attributes. Keep counters and other state in buffers, and choose with torch.where."
)


@dataclass
class Outcome:
    """What one step, or the evaluation, gave."""

    when: str
    scalars: Tensors
    gradients: Tensors
    # The buffers and frozen parameters that no longer have their first values.
    written: Tensors


class Eager:
    """The user's model itself."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.counters: list[str] = []

    def state(self) -> Tensors:
        return named_state(self.objective.model)

    def train(self, batch: Batch) -> Tensors:
        integers = [
            (vars(module), path, name, value)
            for path, module in self.objective.model.named_modules()
            for name, value in vars(module).items()
            if type(value) is int
        ]
        try:
            outputs = self.objective.run(batch)
        except IndexError as error:
            if not self.counters:
                raise
            message = f"the model counts its steps in {', '.join(self.counters)}. {STATE_ADVICE}"
            raise GradientError(message, []) from error
        # A warm-up or a period may first show after many steps, so counters leap ahead.
        for table, path, name, old in integers:
            if type(table.get(name)) is int and table[name] == old + 1:
                table[name] = old + LATE_STEP - 1
                self.counters.append(f"{path}.{name}".removeprefix("."))
        return outputs

    def evaluate(self, batch: Batch) -> Tensors:
        self.objective.model.eval()
        return self.objective.run(batch)


class Exported:
    """The graphs, over copies of the model's tensors. `written` names those that will change."""

    def __init__(
        self,
        model: nn.Module,
        training: ExportedProgram,
        evaluation: ExportedProgram | None,
        written: Iterable[str],
    ) -> None:
        self.training, self.evaluation = training, evaluation
        originals = named_state(model)
        self.copies: dict[object, Tensor] = {}
        self.tensors = {name: self._copy(x, id(x)) for name, x in originals.items()}
        self.written = [*written, *dict(model.named_buffers())]

    def state(self) -> Tensors:
        return self.tensors

    def train(self, batch: Batch) -> Tensors:
        # The graph writes in place where the module assigned, so its backward pass needs copies.
        changing = {memory_of(self.tensors[name]) for name in self.written}

        def keep(x: Tensor) -> Tensor:
            return x.detach().clone() if memory_of(x) in changing else x.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda x: x):
            return self._run(self.training, batch)

    def evaluate(self, batch: Batch) -> Tensors:
        assert self.evaluation is not None
        return self._run(self.evaluation, batch)

    def _copy(self, tensor: Tensor, key: object) -> Tensor:
        if key not in self.copies:
            self.copies[key] = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return self.copies[key]

    def _run(self, program: ExportedProgram, batch: Batch) -> Tensors:
        data, inputs = iter(batch.values()), []
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                inputs.append(next(data))
            elif spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
                inputs.append(self.tensors[str(spec.target)])
            else:
                constant = program.constants[str(spec.target)]
                inputs.append(self._copy(constant, place_of(constant)))
        results = program.graph_module(*inputs)
        return dict(pytree.tree_unflatten(results, program.call_spec.out_spec))


def replay(
    side: Eager | Exported,
    batches: Sequence[Batch],
    trained: Sequence[str],
    untrained: Tensors,
    evaluates: bool,
) -> Iterator[Outcome]:
    """`trained` names the parameters with gradients, and `untrained` has the first values of the
    rest of the state dict."""
    for when, batch in zip(("in the first step", "in a later step"), batches, strict=True):
        state = side.state()
        parameters = {name: state[name] for name in trained}
        outputs = side.train(_fresh(batch))
        if outputs["loss"].requires_grad:
            outputs["loss"].backward()
        gradients = {name: x.grad for name, x in parameters.items() if x.grad is not None}
        written = {
            name: x.detach().clone()
            for name, x in side.state().items()
            if name in untrained and not torch.equal(x, untrained[name])
        }
        yield Outcome(when, _scalars(outputs), gradients, written)
        _move(parameters.values())
    if evaluates:
        yield Outcome("in evaluation", _scalars(side.evaluate(_fresh(batches[0]))), {}, {})


def _fresh(batch: Batch) -> Batch:
    """A copy for the model to change, and the same random numbers on both sides."""
    torch.manual_seed(0)
    return {name: value.clone() for name, value in batch.items()}


def _scalars(outputs: Tensors) -> Tensors:
    return {name: x.detach().clone() for name, x in outputs.items() if x.dim() == 0}


@torch.no_grad()
def _move(parameters: Iterable[Tensor]) -> None:
    """Stands in for the optimizer, and is exactly the same on both sides.

    A layer that starts at zero hides the gradients of those before it, and a teacher that starts
    as a copy of its student hides its own updates.
    """
    torch.manual_seed(0)
    for parameter in parameters:
        parameter.grad = None
        noise = torch.randn_like(parameter) / 32
        parameter.add_(noise * parameter if parameter.any() else noise)
