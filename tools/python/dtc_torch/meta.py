"""Exports of models whose weights are on the meta device, and so take no memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from dtc_torch.errors import Error
from dtc_torch.model_state import named_state


@contextmanager
def without_weights() -> Iterator[None]:
    """Modules made in this block get parameters on the meta device, but real buffers.

    `torch.device("meta")` would also lose the constants that no file of weights holds.
    """

    def to_meta(module: nn.Module, name: str, parameter: nn.Parameter | None) -> Tensor | None:
        return None if parameter is None or parameter.is_meta else _empty(parameter, "meta")

    with nn.modules.module.register_module_parameter_registration_hook(to_meta):
        yield


def tied_names(model: nn.Module) -> list[list[str]]:
    """The groups of names in the state dict that stand for one tensor."""
    groups: dict[int, list[str]] = {}
    saved = model.state_dict(keep_vars=True)
    for name, tensor in named_state(model).items():
        if name in saved:
            groups.setdefault(id(tensor), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


@contextmanager
def stand_ins(model: nn.Module) -> Iterator[set[str]]:
    """Puts a CPU tensor in the place of each meta one, and yields their names.

    The model then traces as it would with its weights. Nothing writes to a stand-in, so the
    operating system never backs it with memory.
    """
    places = [
        (f"{path}.{key}".removeprefix("."), table, key, value)
        for path, module in model.named_modules(remove_duplicate=False)
        for table in (module._parameters, module._buffers, vars(module))
        for key, value in table.items()
        if isinstance(value, Tensor) and value.is_meta
    ]
    replacements = {id(value): _empty(value, "cpu") for *_, value in places}
    try:
        for _, table, key, value in places:
            table[key] = replacements[id(value)]
        yield {name for name, *_ in places}
    finally:
        for _, table, key, value in places:
            table[key] = value


def leave_out(program: torch.export.ExportedProgram, names: set[str]) -> None:
    """Makes the archive hold no values for the named weights."""
    if lost := sorted(names & program.constants.keys()):
        raise Error(
            f"{', '.join(lost)}: on the meta device, and no file of weights holds such constants; "
            "make the model in `with dtc_torch.without_weights():`, which keeps them"
        )
    for name in names & program.state_dict.keys():
        program.state_dict[name] = _empty(program.state_dict[name], "meta")


def leave_out_weights(program: torch.export.ExportedProgram) -> None:
    leave_out(program, set(program.state_dict))


def _empty(like: Tensor, device: str) -> Tensor:
    empty = torch.empty_like(like, device=device)
    return nn.Parameter(empty, like.requires_grad) if isinstance(like, nn.Parameter) else empty
