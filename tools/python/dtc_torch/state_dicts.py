"""Turns what torch.save wrote into safetensors, without running any code from the file."""

import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from dtc_torch.errors import Error

WEIGHT_NAME = re.compile(r"\.|^(weight|bias)(_|$)")


def convert(source: str | Path, target: str | Path, key: str | None = None) -> int:
    """Writes the state dict in `source` as safetensors, and returns its number of tensors.

    In a training checkpoint that holds several state dicts, `key` picks one: "state.ema".
    """
    if Path(source).resolve() == Path(target).resolve():
        raise Error(f"{target}: this would overwrite the file that is converted")
    found = dict(_state_dicts(_load(Path(source)), ""))
    if not found:
        raise Error(f"{source}: the file holds no state dict; save `model.state_dict()`")
    if key is None and len(found) == 1:
        key = next(iter(found))
    if key is None or key not in found:
        cause = "the file holds several state dicts" if key is None else f"there is no '{key}'"
        raise Error(f"{source}: {cause}; give as the key one of: {', '.join(map(repr, found))}")
    save_tensors(found[key], Path(target))
    return len(found[key])


def save_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Safetensors has no views, so each name of a shared tensor gets a copy."""
    storages: set[int] = set()
    dense = {}
    for name, tensor in tensors.items():
        if tensor.is_meta or tensor.is_quantized or tensor.layout != torch.strided:
            raise Error(f"'{name}' is sparse, quantised or without values; dtc takes dense tensors")
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        dense[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    try:
        save_file(dense, path, metadata={"format": "pt"})
    except (OSError, SafetensorError) as error:
        raise Error(f"{path}: cannot write: {error}") from error


def _load(source: Path) -> object:
    try:
        with source.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except OSError as error:
        raise Error(f"{source}: cannot read: {error.strerror or error}") from error
    except pickle.UnpicklingError as error:
        cause = (
            "holds objects whose loading could run code"
            if zipfile.is_zipfile(source)
            else "is in the format from before PyTorch 1.6, and this PyTorch cannot load it safely"
        )
        raise Error(
            f"{source}: the file is damaged, or {cause}; if you trust it, load it in PyTorch and "
            "save its state dict alone"
        ) from error
    # A damaged pickle fails in any way.
    except Exception as error:
        raise Error(f"{source}: the file is truncated, or torch.save did not write it") from error


def _state_dicts(value: object, key: str) -> Iterator[tuple[str, Mapping[str, Tensor]]]:
    """Each dict of named tensors, with its dotted key. An optimizer numbers its own."""
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        return
    tensors = {name: item for name, item in value.items() if isinstance(item, Tensor)}
    nested = [
        pair
        for name, item in value.items()
        # What a module's get_extra_state() gives is part of this dict, and holds no weights.
        if not name.endswith("_extra_state")
        for pair in _state_dicts(item, f"{key}.{name}" if key else name)
    ]
    # Beside a state dict, loose tensors are the likes of a loss and a random state, unless they
    # are named as a module's weights are.
    if tensors and (not nested or any(map(WEIGHT_NAME.search, tensors))):
        yield key, tensors
    yield from nested
