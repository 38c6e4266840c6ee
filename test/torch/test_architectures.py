"""Published architectures train and evaluate as they do in PyTorch."""

import pytest
import torch
from architectures import ARCHITECTURES
from harness import layout
from reference import check


@torch.no_grad()
def randomize(model):
    """Zero biases, unit gains and tiny projections would hide wrong gradients."""
    for parameter in model.parameters():
        if parameter.squeeze().dim() > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.add_(0.1 * torch.randn_like(parameter))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(project, name):
    torch.manual_seed(0)
    model, batch = ARCHITECTURES[name]()
    randomize(model.train())
    # The last batch of the evaluation is not full.
    evaluation = {"data.test": "train.safetensors", "eval.batch_size": 4}
    check(project, model, batch, layout(2, zero=3) | evaluation)
