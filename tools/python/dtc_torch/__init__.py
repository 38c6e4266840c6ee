"""Prepares PyTorch models for dtc. docs/pytorch.md in dtc's repository is the manual."""

from dtc_torch.errors import Error, GradientError
from dtc_torch.exporting import export
from dtc_torch.forwarding import forward_to_wandb
from dtc_torch.meta import without_weights
from dtc_torch.state_dicts import convert

__all__ = ["Error", "GradientError", "convert", "export", "forward_to_wandb", "without_weights"]
