"""Compares a model of models/ with its counterpart in PyTorch."""

import reference
import torch
from harness import MODELS, write_safetensors


def images(size, classes):
    return {"image": torch.randn(6, 3, size, size), "label": torch.randint(classes, (6,))}


def compare(project, name, args, model, batch, evaluate=True, settings=None):
    """One step from the same weights: the loss, each tensor's change, and the loss after it."""
    with torch.no_grad():
        # First values of 0 and 1 would hide swapped tensors, and stop ViT's gradients at its head.
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    weights = {key: value.numpy() for key, value in model.state_dict().items()}
    write_safetensors(project.path / "weights.safetensors", weights)
    project.arrays(**{key: value.numpy() for key, value in batch.items()})
    rows = len(next(iter(batch.values())))
    project.write("recipe.toml", reference.RECIPE.format(rows=rows, rate=reference.RATE))
    settings = {
        "model.source": str(MODELS / f"{name}.dt"),
        "model.weights": "weights.safetensors",
        **{f"model.args.{key}": value for key, value in args.items()},
        **({"data.test": "train.safetensors"} if evaluate else {}),
        **(settings or {}),
    }
    assert reference.differences(project, model, batch, settings) == {}
