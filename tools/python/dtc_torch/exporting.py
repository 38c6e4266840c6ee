"""Writes a folder that `dtc train` can run."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from dtc_torch import meta
from dtc_torch.errors import Error
from dtc_torch.gradients import check_gradients
from dtc_torch.objective import Batch, Loss, Objective, restore_names
from dtc_torch.starter import ARCHIVE, EVAL_ARCHIVE, EXAMPLES, starter_recipe
from dtc_torch.state_dicts import save_tensors


def export(
    model: nn.Module,
    examples: Mapping[str, Tensor],
    folder: str | Path,
    *,
    loss: Loss | None = None,
    batch_size: int | None = None,
    eval_graph: bool = False,
    check: bool = True,
) -> Path:
    """Writes the model's archive, the examples and a recipe, and returns the recipe's path.

    A recipe that is already there stays, and the model is left as it was.

    Args:
        model: In eval mode, it is exported as `model.train()`. Otherwise each of its layers keeps
            the mode that it has. Weights on the meta device are left out of the archive.
        examples: A tensor for each input, with one example in each row.
        loss: Called as `loss(model, **batch)`, in place of `model(**batch)`. Either returns the
            loss, or a dict with "loss" and metrics.
        batch_size: By default, all the examples.
        eval_graph: Whether to export `model.eval()` too, for a model with `if self.training`.
        check: Whether to compare the archive's gradients with the model's.

    Raises:
        GradientError: If they differ. No file is written then.
    """
    batch = _first_batch(examples, batch_size)
    objective = Objective(model, loss)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        torch.inference_mode(False),
        torch.enable_grad(),
        _modes_kept(model),
    ):
        if not model.training:
            model.train()
        program = _save(objective, batch, Path(scratch, ARCHIVE))
        has_weights = not any(tensor.is_meta for tensor in program.state_dict.values())
        if check and has_weights:
            check_gradients(objective, Path(scratch, ARCHIVE), batch)
        elif check:
            message = "without weights, gradients cannot be checked; export a small copy for that"
            warnings.warn(message, stacklevel=2)
        if eval_graph:
            model.eval()
            _save(objective, batch, Path(scratch, EVAL_ARCHIVE), with_weights=False)
        save_tensors(examples, Path(scratch, EXAMPLES))
        for file in Path(scratch).iterdir():
            file.replace(folder / file.name)

    recipe = folder / "recipe.toml"
    if not recipe.exists():
        text = starter_recipe(
            inputs=list(batch),
            batch_size=len(next(iter(batch.values()))),
            is_fixed=not program.range_constraints,
            has_weights=has_weights,
            has_eval=eval_graph,
        )
        recipe.write_text(text, encoding="utf-8")
    return recipe


def _first_batch(examples: Mapping[str, Tensor], batch_size: int | None) -> Batch:
    if not isinstance(examples, Mapping) or not examples:
        raise Error("examples must be a dict with a tensor for each of the model's inputs")
    for name, value in examples.items():
        if not isinstance(value, Tensor) or value.dim() == 0 or value.is_meta:
            raise Error(f"examples['{name}'] must be a real tensor with one example in each row")
    rows = {name: len(value) for name, value in examples.items()}
    count = min(rows.values())
    if count != max(rows.values()):
        raise Error(f"the inputs must have equally many examples, but have {rows}")
    size = count if batch_size is None else batch_size
    if not 1 <= size <= count:
        raise Error(f"there are {count} examples, which give no batch of {size}")
    # Copies, because one tensor under two names would become one input.
    return {name: value[:size].detach().contiguous().clone() for name, value in examples.items()}


def _save(
    objective: Objective, batch: Batch, path: Path, with_weights: bool = True
) -> torch.export.ExportedProgram:
    # AUTO lets a model fix the batch size, where DYNAMIC would refuse it.
    shapes = {name: {0: torch.export.Dim.AUTO} for name in batch}
    with meta.stand_ins(objective.model) as empty:
        program = torch.export.export(objective, (batch,), dynamic_shapes=(shapes,))
    restore_names(program, objective.model)
    meta.leave_out(program, empty if with_weights else empty | program.state_dict.keys())
    ties = json.dumps(meta.tied_names(objective.model))
    torch.export.save(program, path, extra_files={"dtc_ties.json": ties})
    return program


@contextmanager
def _modes_kept(model: nn.Module) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
