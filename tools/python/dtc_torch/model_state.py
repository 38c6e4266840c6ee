"""Lets an export run the user's model, and leaves the model as it was."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor, nn

Modes = dict[nn.Module, bool]

DICTS = (dict, OrderedDict, defaultdict)


def named_state(model: nn.Module) -> dict[str, Tensor]:
    """Parameters and buffers, a tied one under each of its names."""
    state: dict[str, Tensor] = dict(model.named_parameters(remove_duplicate=False))
    return state | dict(model.named_buffers(remove_duplicate=False))


def modes_of(model: nn.Module) -> Modes:
    return {module: module.training for module in model.modules()}


def set_modes(modes: Modes) -> None:
    for module, training in modes.items():
        module.training = training


def train_all_but_frozen(model: nn.Module, modes: Modes, frozen: Collection[int]) -> None:
    """As `model.train()`, but a module with only frozen parameters gets its `modes` back.

    A teacher thus stays without dropout, and keeps its statistics. `frozen` holds `id`s.
    """
    model.train()
    for module in model.modules():
        verdicts = {id(parameter) in frozen for parameter in module.parameters()}
        if verdicts == {True}:
            set_modes({part: modes[part] for part in module.modules()})


@contextmanager
def attributes_kept(model: nn.Module) -> Iterator[None]:
    """Undoes assignments to the modules' attributes, and changes to their lists and dicts."""
    tables = [vars(module) for module in model.modules()]
    parts = [item for table in tables for item in table.values()]
    dicts = [(table, dict(table)) for table in tables + parts if type(table) in DICTS]
    lists = [(items, list(items)) for items in parts if type(items) is list]
    try:
        yield
    finally:
        for table, entries in dicts:
            table.clear()
            table.update(entries)
        for items, values in lists:
            items[:] = values


@contextmanager
def values_kept(tensors: Iterable[Tensor]) -> Iterator[None]:
    """Gives each tensor a copy of its values to change, and no gradient.

    A copy of the whole model would not do, as it lacks the hooks on its tensors.
    """
    leaves = {id(tensor): tensor for tensor in tensors if tensor.is_leaf}
    saved = [(tensor, tensor.data, tensor.grad) for tensor in leaves.values()]
    try:
        for tensor, values, _ in saved:
            tensor.data, tensor.grad = values.clone(), None
        yield
    finally:
        for tensor, values, gradient in saved:
            tensor.data = values
            tensor.grad = gradient
