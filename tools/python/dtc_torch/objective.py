"""A model together with its loss, as one module that torch.export can trace."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

from dtc_torch.assignments import assignments_as_writes
from dtc_torch.errors import Error
from dtc_torch.hazards import Hazards

Batch = dict[str, Tensor]
Loss = Callable[..., Tensor | Mapping[str, Tensor]]

PREFIX = "model."


class Objective(nn.Module):
    def __init__(self, model: nn.Module, loss: Loss | None) -> None:
        super().__init__()
        if isinstance(loss, nn.Module):
            raise Error(
                "loss must be a function that runs the model, such as "
                "`lambda model, x, y: criterion(model(x), y)`"
            )
        self.model = model
        self.loss = _named_forward(loss) if loss else None
        self.hazards = Hazards()

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """What torch.export traces."""
        with self.hazards.watching_generators(), assignments_as_writes():
            outputs = self.run(batch)
        self.hazards.find_functions(outputs["loss"])
        return outputs

    def run(self, batch: Batch) -> dict[str, Tensor]:
        """The user's code, as PyTorch runs it."""
        result = self.loss(self.model, **batch) if self.loss else self.model(**batch)
        if isinstance(result, tuple | list):
            result = next(iter(result), None)
        named = result if isinstance(result, Mapping) else {"loss": result}
        # Caches and other objects cannot be saved, and training has no use for them.
        outputs = {name: value for name, value in named.items() if isinstance(value, Tensor)}
        if "loss" not in outputs or outputs["loss"].dim() > 0:
            found = {name: list(value.shape) for name, value in outputs.items()}
            raise Error(
                f"expected a scalar loss, or a dict with one under 'loss', but found the shapes "
                f"{found}; give the model its labels, or pass loss="
            )
        return outputs


def _named_forward(loss: Callable[..., Any]) -> Callable[..., Any]:
    """The same function under the name `forward`.

    An archive records source lines only from functions of that name, and dtc's messages cite them.
    """
    if isinstance(loss, functools.partial):
        return functools.partial(_named_forward(loss.func), *loss.args, **loss.keywords)
    if isinstance(loss, MethodType):
        return MethodType(_named_forward(loss.__func__), loss.__self__)
    if not isinstance(loss, FunctionType):
        call = inspect.getattr_static(type(loss), "__call__", None)
        return MethodType(_named_forward(call), loss) if isinstance(call, FunctionType) else loss
    code = loss.__code__.replace(co_name="forward")
    renamed = FunctionType(code, loss.__globals__, None, loss.__defaults__, loss.__closure__)
    renamed.__kwdefaults__ = loss.__kwdefaults__
    return renamed


def restore_names(program: torch.export.ExportedProgram, model: nn.Module) -> None:
    """Takes the Objective out of every name, so that weights and globs use the model's own."""
    for spec in program.graph_signature.input_specs:
        if spec.target:
            spec.target = spec.target.removeprefix(PREFIX)
    for tensors in (program.state_dict, program.constants):
        renamed = {name.removeprefix(PREFIX): tensor for name, tensor in tensors.items()}
        tensors.clear()
        tensors.update(renamed)
    calls = program.module_call_graph
    calls[:] = [call for call in calls if call.fqn + "." != PREFIX]
    for call in calls:
        call.fqn = call.fqn.removeprefix(PREFIX)

    model_class = f"{type(model).__module__}.{type(model).__qualname__}"
    graphs = (m.graph for m in program.graph_module.modules() if hasattr(m, "graph"))
    for node in (node for graph in graphs for node in graph.nodes):
        if stack := node.meta.get("nn_module_stack"):
            node.meta["nn_module_stack"] = {
                key: (path.removeprefix(PREFIX), kind if path else model_class)
                for key, (path, kind) in stack.items()
                if path + "." != PREFIX
            }
