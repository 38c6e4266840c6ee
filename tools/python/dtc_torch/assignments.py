"""Turns assignments to a model's state into in-place writes, which torch.export records.

It drops `self.centre = ...` in any module but the outermost, and cannot trace `.data`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor

from dtc_torch.errors import Error


@contextmanager
def assignments_as_writes() -> Iterator[None]:
    """When the block ends, each buffer that it replaced is back, and holds the new values."""
    replaced: dict[tuple[int, str], tuple[nn.Module, str, Tensor | None]] = {}

    def remember(module: nn.Module, name: str, value: Tensor | None) -> None:
        buffers = module._buffers
        replaced.setdefault((id(buffers), name), (module, name, buffers.get(name)))

    with (
        nn.modules.module.register_module_buffer_registration_hook(remember),
        mock.patch.object(FakeTensor, "data", property(lambda x: x.detach(), _set_data)),
    ):
        yield

    writes = []
    for module, name, old in replaced.values():
        new = module._buffers.get(name)
        if old is None or new is old:
            continue
        module._buffers[name] = old
        if new is not None and _fits(new, old):
            # A copy, because the new value may be another buffer that is about to change.
            writes.append((old, new.detach().reshape(old.shape).clone()))
        elif name not in module._non_persistent_buffers_set:
            raise _misfit(f"the buffer '{name}' of {type(module).__name__}", old, new)
    for old, new in writes:
        old.detach().copy_(new)


def _set_data(tensor: Tensor, value: Tensor) -> None:
    if not _fits(value, tensor):
        raise _misfit("the .data of a tensor", tensor, value)
    tensor.detach().copy_(value.detach().reshape(tensor.shape))


def _fits(new: Tensor, old: Tensor) -> bool:
    return bool(new.numel() == old.numel()) and torch.can_cast(new.dtype, old.dtype)


def _misfit(what: str, old: Tensor, new: Tensor | None) -> Error:
    before, after = (x if x is None else f"{x.dtype}{list(x.shape)}" for x in (old, new))
    return Error(
        f"forward replaces {what}, which is {before}, with {after}; state keeps its shape and "
        "type in dtc, so give it its final ones from the start"
    )
