"""The checks and the benchmarks of a bundle, each as a recipe and its settings."""

from dataclasses import dataclass, field, replace
from typing import Any

Settings = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """Something to train on both targets, and how far apart the results may be."""

    recipe: str
    """The name of a file in recipes/check, or in recipes/small."""
    settings: Settings = field(default_factory=dict)
    loss_tolerance: float = 1e-4
    state_tolerance: float = 1e-3
    repeats: bool = False
    like: str = ""
    """Another check whose result on the CPU serves for this one too."""

    def plus(self, settings: Settings) -> "Case":
        return replace(self, settings=self.settings | settings)


def in_bf16(recipe: str, repeats: bool = False) -> Case:
    return Case(recipe, {"train.precision": "bf16"}, 5e-3, 5e-2, repeats)


def in_f16(recipe: str) -> Case:
    """The first step overflows for certain and is dropped. The others have a scale of 256."""
    scale = {"train.loss_scale.init_scale": 2.0**40, "train.loss_scale.backoff_factor": 2.0**-32}
    return Case(recipe, {"train.precision": "f16", **scale}, 1e-3, 2e-2)


# With a large eps, the roots do not blow up the rounding errors of small eigenvalues.
SHAMPOO = {
    "model.args.vocabulary": 257,
    "model.args.depth": 1,
    "optimizer.name": "shampoo",
    "optimizer.eps": 1e-2,
    "optimizer.lr": 1e-3,
    # No block may hold only the bias of the keys, whose gradient is rounding error.
    "optimizer.max_preconditioner_dim": 48,
}

OFFLOADED = ["optimizer", "parameters", "activations"]

CHECKS = {
    "gpt2": Case("gpt2"),
    "vit": Case("vit"),
    # Rounding can move an input of a ReLU across zero, and then that element's gradient differs.
    "resnet": Case("resnet", state_tolerance=2e-2),
    # TF32 keeps 10 bits of each factor. ViT has both products and a convolution, and no ReLU.
    "vit-tf32": Case("vit", {"train.precision": "tf32"}, 5e-3, 5e-2, like="vit"),
    "gpt2-offload": Case("gpt2", {"memory.offload": OFFLOADED}, like="gpt2"),
    "gpt2-shampoo": Case("gpt2", SHAMPOO),
    "llama-bf16": in_bf16("llama", repeats=True),
    "bert-f16": in_f16("bert"),
}
# These would only slow the simulator down.
FULL_SIZE_CHECKS = {
    "bert-bf16": in_bf16("bert", repeats=True),
    "gpt2-1024-bf16": in_bf16("gpt2-1024"),
    "gpt2-1024-f16": in_f16("gpt2-1024"),
    # On the CPU, bf16 changes the class token's gradient by 3%, and the other models' by under 1%.
    "vit-197-bf16": replace(in_bf16("vit-197"), state_tolerance=0.15),
    "convnet-bf16": in_bf16("convnet", repeats=True),
    "convnet-f16": in_f16("convnet"),
}

# A check, a ZeRO stage, and the class to recompute. The first four have every stage and model.
LAYOUTS = (
    ("resnet", 0, None),
    ("vit", 1, "EncoderBlock"),
    ("vit", 2, None),
    ("gpt2", 3, "Block"),
    ("gpt2", 0, "Block"),
    ("gpt2", 1, None),
    ("resnet", 2, "Bottleneck"),
    ("vit", 3, None),
)


@dataclass(frozen=True)
class Timing:
    recipe: str
    """The name of a file in recipes/benchmark, or in recipes/small."""
    settings: Settings = field(default_factory=dict)
    """A timing that has some is a variant, which shows what one choice costs."""
    in_torch: bool = True


# The compiler cannot travel with the bundle, so each variant needs a plan of its own. The model
# that needs the most memory is last.
TIMINGS = {
    "gpt2": Timing("gpt2"),
    "gpt2-vocabulary-50304": Timing("gpt2", {"model.args.vocabulary": 50304}),
    "gpt2-nondeterministic": Timing("gpt2", {"train.deterministic": False}, in_torch=False),
    "gpt2-unfused-attention": Timing("gpt2", {"train.fused_attention": False}, in_torch=False),
    "gpt2-dropout": Timing("gpt2-dropout"),
    "bert": Timing("bert"),
    "resnet": Timing("resnet"),
    "vit": Timing("vit"),
    "vit-batch-60": Timing("vit", {"data.batch_size": 60}, in_torch=False),
    "llama": Timing("llama"),
    "llama-nondeterministic": Timing("llama", {"train.deterministic": False}, in_torch=False),
}
SMALL_TIMINGS = ("gpt2", "gpt2-unfused-attention", "bert", "resnet", "vit", "llama")
