"""Published checkpoints, each with a task to fine-tune it on and the rules that load its file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dtc_torch
import timm
import torch
import transformers as hf
from torch import Tensor, nn

BATCH_SIZE, ROWS, TOKENS = 4, 8, 32


@dataclass(frozen=True)
class Task:
    # As its own library loads it.
    pretrained: nn.Module
    # The same, without the weights that the published file holds.
    empty: nn.Module
    examples: dict[str, Tensor]
    # The recipe's lines for loading that file.
    rules: str = ""
    loss: Callable[..., Tensor] | None = None
    sgd_rate: float = 5e-4


def load_twice(kind: Any, name: str, **config: Any) -> tuple[Any, Any]:
    pretrained = kind.from_pretrained(name, ignore_mismatched_sizes=True, **config)
    with dtc_torch.without_weights():
        return pretrained, kind.from_config(pretrained.config)


def gpt2(name: str) -> Task:
    dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    pretrained, empty = load_twice(hf.AutoModelForCausalLM, name, use_cache=False, **dropout)
    tokens = torch.randint(pretrained.config.vocab_size, (ROWS, TOKENS))
    rules = """
weight_rules = [
  { from = "h.*.attn.bias", drop = true },
  { from = "*", to = "transformer.*" },
]"""
    return Task(pretrained, empty, {"input_ids": tokens, "labels": tokens}, rules)


def bert(name: str) -> Task:
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    pretrained, empty = load_twice(
        hf.AutoModelForSequenceClassification, name, num_labels=3, **dropout
    )
    empty.classifier = pretrained.classifier
    mask = torch.arange(TOKENS) < torch.randint(8, TOKENS + 1, (ROWS, 1))
    examples = {
        "input_ids": torch.randint(1000, pretrained.config.vocab_size, mask.shape) * mask,
        "attention_mask": mask.long(),
        "labels": torch.randint(3, (ROWS,)),
    }
    rules = """
fresh = ["classifier.*"]
weight_rules = [
  { from = "cls.*", drop = true },
  { from = "*.gamma", to = "*.weight" },
  { from = "*.beta", to = "*.bias" },
]"""
    return Task(pretrained, empty, examples, rules)


def images(classes: int) -> dict[str, Tensor]:
    """Noise with detail at every scale, as photographs have.

    On smooth images, batch norm blows up what little the edge filters find, and PyTorch's own f32
    and f64 losses then part by 0.1 within five steps.
    """
    scales = [torch.randn(ROWS, 3, size, size) for size in (7, 14, 28, 56, 112, 224)]
    pixels = torch.stack([nn.functional.interpolate(x, size=224) for x in scales]).sum(0) / 2.5
    return {"pixel_values": pixels, "labels": torch.randint(classes, (ROWS,))}


def vit(name: str) -> Task:
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    pretrained, empty = load_twice(
        hf.AutoModelForImageClassification, name, num_labels=10, **dropout
    )
    empty.classifier = pretrained.classifier
    rules = """
fresh = ["classifier.*"]
weight_rules = [
  { from = "vit.encoder.layer.*", to = "vit.layers.*" },
  { from = "*.attention.query.*", to = "*.q_proj.*" },
  { from = "*.attention.key.*", to = "*.k_proj.*" },
  { from = "*.attention.value.*", to = "*.v_proj.*" },
  { from = "*.attention.output.dense.*", to = "*.attention.o_proj.*" },
  { from = "*.intermediate.dense.*", to = "*.mlp.fc1.*" },
  { from = "*.output.dense.*", to = "*.mlp.fc2.*" },
]"""
    return Task(pretrained, empty, images(10), rules)


def resnet(name: str) -> Task:
    def loss(model: nn.Module, pixel_values: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(model(pixel_values), labels)

    pretrained = timm.create_model(f"hf_hub:{name}", pretrained=True)
    with dtc_torch.without_weights():
        empty = timm.create_model(f"hf_hub:{name}")
    # Rounding flips ReLUs. From 1e-4 up, that parts PyTorch's own f32 and f64 losses by over 1e-3.
    return Task(pretrained, empty, images(1000), loss=loss, sgd_rate=2e-5)


CHECKPOINTS: dict[str, tuple[str, Callable[[str], Task]]] = {
    "gpt2": ("openai-community/gpt2", gpt2),
    "bert": ("google-bert/bert-base-uncased", bert),
    "vit": ("google/vit-base-patch16-224", vit),
    "resnet": ("timm/resnet18.a1_in1k", resnet),
}
