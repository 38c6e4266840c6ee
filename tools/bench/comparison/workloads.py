"""What is trained: sizes and optimizer settings, as plain data that every contender reads."""

from dataclasses import dataclass
from typing import Any

# So few batches that the checked steps meet one again, and a wrong update shows in the loss.
BATCHES = 3


@dataclass(frozen=True)
class Workload:
    family: str  # a key of torch_models.FAMILIES
    size: dict[str, int]
    batch: int  # examples per step, over all ranks
    optimizer: dict[str, Any]  # the recipe's [optimizer] table; the keys are PyTorch's
    block: str  # the module class that is sharded, and recomputed, as a unit
    clip_grad_norm: float | None = None
    recompute: bool = False
    couples_examples: bool = False  # batch norm or a contrastive loss
    checked_steps: int = 5
    loss_tolerance: float = 1e-3  # relative, in f32


ADAM = {"name": "adam", "lr": 3e-4, "betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0}
ADAMW = {**ADAM, "name": "adamw", "weight_decay": 0.01}
MOMENTUM = {"name": "sgd", "lr": 0.01, "momentum": 0.9, "weight_decay": 1e-4}
SGD = {"name": "sgd", "lr": 20.0, "momentum": 0.0, "weight_decay": 0.0}

VIT = {"pixels": 32, "patch": 4, "classes": 10}
TEXT = {"vocab": 8192, "tokens": 128, "width": 256, "heads": 4, "depth": 4}

STANDARD = {
    "mlp": Workload("mlp", {}, 128, ADAM, "Linear"),
    "convnet": Workload("convnet", {}, 64, MOMENTUM, "Conv2d"),
    "vit": Workload("vit", {**VIT, "width": 192, "heads": 3, "depth": 4}, 32, ADAM, "EncoderBlock"),
    "resnet": Workload(
        "resnet",
        {"pixels": 96, "classes": 100},
        16,
        {**MOMENTUM, "lr": 0.001},
        "Bottleneck",
        couples_examples=True,
        loss_tolerance=5e-3,  # PyTorch's own kernels differ by 2e-4 here
    ),
    "bert": Workload("bert", TEXT, 8, ADAMW, "BertLayer"),
    "gpt": Workload("gpt", TEXT, 8, ADAMW, "GPT2Block"),
    "lstm": Workload(
        "lstm",
        {"vocab": 8192, "tokens": 35, "width": 384, "depth": 2},
        20,
        SGD,
        "LSTM",
        clip_grad_norm=0.25,
    ),
    "clip": Workload(
        "clip",
        {
            "pixels": 64,
            "patch": 8,
            "vocab": 8192,
            "tokens": 32,
            "width": 192,
            "heads": 3,
            "depth": 2,
        },
        32,
        {**ADAM, "lr": 5e-5},
        "CLIPEncoderLayer",
        couples_examples=True,
    ),
}

# Run only when named. vit85m is for memory: --ranks 2 --rounds 0.
WORKLOADS = STANDARD | {
    "vit85m": Workload(
        "vit",
        {**VIT, "width": 768, "heads": 12, "depth": 12},
        16,
        {**ADAM, "lr": 1e-5},
        "EncoderBlock",
        recompute=True,
        checked_steps=2,
    ),
}
