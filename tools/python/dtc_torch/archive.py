"""Writes a .pt2 archive, with what dtc reads beyond PyTorch's own entries.

| In extra/ | Holds |
|---|---|
| dtc_ties.json | The groups of names that stand for one tensor |
| dtc_evaluation.json | The graph of `model.eval()`, over the same tensors as the main one |
| dtc_no_evaluation.txt | Otherwise, why there is no such graph |
"""

import io
import json
import zipfile
from collections import Counter
from collections.abc import Hashable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from dtc_torch import meta


def save(program: ExportedProgram, model: nn.Module, path: Path, extras: dict[str, str]) -> None:
    # PyTorch would store the example batch, and whoever got the model would get those rows.
    program.example_inputs = None
    _drop_unseen_memory(program)
    # Checkpoints refer to frozen weights by their place in the file. Written first, they keep it
    # when the model is exported again with other trained layers.
    for name in [name for name, x in program.state_dict.items() if not _is_frozen(x)]:
        program.state_dict[name] = program.state_dict.pop(name)
    ties = {"dtc_ties.json": json.dumps(meta.tied_names(model))}
    torch.export.save(program, path, extra_files=ties | extras)


def embed_evaluation(evaluation: ExportedProgram | str, program: ExportedProgram) -> dict[str, str]:
    """The entry for a graph of evaluation, or for the reason that there is none.

    `program` gains the constants that only evaluation uses, and `evaluation` loses its weights.
    """
    if isinstance(evaluation, str):
        return {"dtc_no_evaluation.txt": evaluation}
    # The tracer numbers constants as it meets them, so the two graphs name them differently.
    names = {place_of(tensor): name for name, tensor in program.constants.items()}
    renamed = {}
    for spec in evaluation.graph_signature.input_specs:
        if spec.target and (tensor := evaluation.constants.get(spec.target)) is not None:
            if spec.kind == InputKind.CONSTANT_TENSOR:
                spec.target = names.get(place_of(tensor), f"{spec.target} in evaluation")
            program.constants.setdefault(spec.target, tensor)
            renamed[spec.target] = tensor.to("meta")
    evaluation.constants.clear()
    evaluation.constants.update(renamed)
    meta.leave_out_weights(evaluation)
    evaluation.example_inputs = None

    buffer = io.BytesIO()
    torch.export.save(evaluation, buffer)
    with zipfile.ZipFile(buffer) as entries:
        (graph,) = (name for name in entries.namelist() if name.endswith("/models/model.json"))
        return {"dtc_evaluation.json": entries.read(graph).decode()}


def place_of(tensor: Tensor) -> Hashable:
    """Equal for tensors that are the same elements of the same memory."""
    if not _is_plain(tensor):
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def memory_of(tensor: Tensor) -> int:
    """Equal for tensors that are views of the same memory."""
    return (
        tensor.untyped_storage().data_ptr() if _is_plain(tensor) and tensor.numel() else id(tensor)
    )


def _is_frozen(tensor: Tensor) -> bool:
    return isinstance(tensor, nn.Parameter) and not tensor.requires_grad


def _is_plain(tensor: Tensor) -> bool:
    is_tensor = type(tensor) in (Tensor, nn.Parameter)
    return is_tensor and tensor.layout == torch.strided and not tensor.is_meta


def _drop_unseen_memory(program: ExportedProgram) -> None:
    """PyTorch saves all the memory under a view, so `data[:10]` in a buffer would bring `data`."""
    tables = program.state_dict, program.constants
    entries = [(t, name, x) for t in tables for name, x in t.items() if _is_plain(x)]
    users = Counter(memory_of(tensor) for *_, tensor in entries)
    for table, name, tensor in entries:
        if users[memory_of(tensor)] == 1 and tensor.nbytes < tensor.untyped_storage().nbytes():
            copy = tensor.detach().clone()
            is_parameter = isinstance(tensor, nn.Parameter)
            table[name] = nn.Parameter(copy, tensor.requires_grad) if is_parameter else copy
