"""Writes a folder that `dtc train` can run."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from dtc_torch import archive, meta
from dtc_torch.checking import check_export, check_hazards
from dtc_torch.errors import Error
from dtc_torch.model_state import attributes_kept
from dtc_torch.objective import Batch, Loss, Objective
from dtc_torch.starter import ARCHIVE, EVAL_ARCHIVE, EXAMPLES, starter_recipe
from dtc_torch.state_dicts import save_tensors
from dtc_torch.tracing import trace_evaluation, trace_training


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

    The archive has a graph for training and one for `model.eval()`, and none of the examples.
    A recipe that is already there stays, and the model is left as it was.

    Args:
        model: In eval mode, it is exported as `model.train()`, but for its frozen modules.
            Otherwise each layer keeps its mode. Weights on the meta device are left out.
        examples: A tensor for each input, with one example in each row.
        loss: Called as `loss(model, **batch)`, in place of `model(**batch)`. Either returns the
            loss, or a dict with "loss" and metrics.
        batch_size: By default, all the examples.
        eval_graph: Whether `model.eval()` also gets a file of its own, for `model.eval_source`.
        check: Whether to compare the graphs with the model, over two steps and an evaluation.

    Raises:
        GradientError: If they differ. No file is written then.
    """
    batches = _two_batches(examples, batch_size)
    objective = Objective(model, loss)
    with torch.inference_mode(False), torch.enable_grad(), attributes_kept(model):
        program = trace_training(objective, batches[0])
        try:
            evaluation, obstacle = trace_evaluation(objective, batches[0]), ""
        # Many a model returns no loss in eval mode, and can still be trained.
        except Exception as error:
            if eval_graph:
                raise
            evaluation, obstacle = None, f"{type(error).__name__}: {error}".splitlines()[0]
            message = f"dtc can train this model but not evaluate it; in eval mode: {obstacle}"
            warnings.warn(message, stacklevel=2)
        has_weights = not any(tensor.is_meta for tensor in program.state_dict.values())
        if check:
            check_hazards(objective, program, has_weights)
        if check and has_weights:
            check_export(objective, program, evaluation, batches)
        elif check:
            message = "without weights, gradients cannot be checked; export a small copy for that"
            warnings.warn(message, stacklevel=2)

    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        if evaluation and eval_graph:
            meta.leave_out_weights(evaluation)
            archive.save(evaluation, model, Path(scratch, EVAL_ARCHIVE), {})
        extras = archive.embed_evaluation(evaluation or obstacle, program)
        archive.save(program, model, Path(scratch, ARCHIVE), extras)
        save_tensors(examples, Path(scratch, EXAMPLES))
        for file in Path(scratch).iterdir():
            file.replace(folder / file.name)

    recipe = folder / "recipe.toml"
    if not recipe.exists():
        text = starter_recipe(
            inputs=list(examples),
            batch_size=len(next(iter(batches[0].values()))),
            is_fixed=not program.range_constraints,
            has_weights=has_weights,
            has_eval=eval_graph,
        )
        recipe.write_text(text, encoding="utf-8")
    return recipe


def _two_batches(examples: Mapping[str, Tensor], batch_size: int | None) -> list[Batch]:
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
    # The second wraps around, and where one batch is all, has the same rows in another order.
    starts = 0, size if size < count else 1
    # Indexing copies, which matters because one tensor under two names would become one input.
    return [
        {name: x.detach()[rows].contiguous() for name, x in examples.items()}
        for rows in ((start + torch.arange(size)) % count for start in starts)
    ]
