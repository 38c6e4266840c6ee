"""Fine-tunes a Hugging Face language model with LoRA, and writes an adapter that PEFT loads.

Flags that are not listed here go to `dtc train`: --set KEY=VALUE, --target cuda, --resume.
docs/lora.md is the manual.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import dtc_torch
import peft
import torch
import transformers
from dtc_torch.tokenizing.chat import tokenize_chat
from dtc_torch.tokenizing.tokenizer import load_tokenizer
from safetensors import safe_open
from safetensors.torch import load_file

RECIPE = """\
[model]
source = "model.pt2"

[data]
train = "train.safetensors"
{validation}batch_size = 8

[train]
epochs = 1
clip_grad_norm = 1.0

[optimizer]
name = "adamw"
lr = 2e-4
weight_decay = 0.0

[schedule]
name = "warmup_linear"

[parallel]
data = 2
zero = 3
"""


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", help="a causal language model on Hugging Face, or its folder")
    parser.add_argument("train", help="JSONL with `messages`, or with `prompt` and `completion`")
    parser.add_argument("--out", required=True, type=Path, help="the job's folder")
    parser.add_argument("--validation", help="JSONL that is held out")
    parser.add_argument("--length", type=int, default=512, help="tokens in an example (512)")
    parser.add_argument("--lora-rank", type=int, default=8, help="PEFT's r (8)")
    parser.add_argument("--lora-alpha", type=int, default=16, help="PEFT's lora_alpha (16)")
    parser.add_argument("--lora-dropout", type=float, default=0, help="PEFT's lora_dropout (0)")
    parser.add_argument(
        "--lora-modules", nargs="+", help="PEFT's target_modules (all linear layers but the head)"
    )
    return parser.parse_known_args()


def adapted_model(arguments: argparse.Namespace) -> Any:
    """The published model, frozen, with fresh adapters."""
    torch.manual_seed(0)
    try:
        base = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
        config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=arguments.lora_rank,
            lora_alpha=arguments.lora_alpha,
            lora_dropout=arguments.lora_dropout,
            target_modules=arguments.lora_modules or "all-linear",
        )
        # Each new layer starts in training mode, and the published ones are to be in it too.
        return peft.get_peft_model(base, config).train()
    except (OSError, ValueError) as error:
        raise dtc_torch.Error(f"{arguments.model}: {error}") from None


def loss(model: Any, input_ids: torch.Tensor, labels: torch.Tensor) -> Any:
    """Padding comes last, where no earlier token sees it, so attention needs no mask for it."""
    return model(input_ids=input_ids, labels=labels, use_cache=False).loss


def prepare(arguments: argparse.Namespace) -> Any:
    """Writes the tokens, the archive and a recipe, and returns the model."""
    out, tokenizer = arguments.out, load_tokenizer(arguments.model)
    out.mkdir(parents=True, exist_ok=True)
    for split in ("train", "validation"):
        if source := vars(arguments)[split]:
            tokenize_chat([source], f"{out}/{split}.safetensors", tokenizer, arguments.length)
    validation = 'validation = "validation.safetensors"\n' if arguments.validation else ""
    (out / "recipe.toml").write_text(RECIPE.format(validation=validation), encoding="utf-8")

    model = adapted_model(arguments)
    with safe_open(out / "train.safetensors", "pt") as file:
        # Two rows are the fewest with which the archive takes any batch size.
        examples = {name: file.get_slice(name)[:2] for name in ("input_ids", "labels")}
    dtc_torch.export(model, examples, out, loss=loss)
    return model


def dtc(*arguments: str | Path) -> None:
    if status := subprocess.run(["dtc", *arguments]).returncode:
        sys.exit(status)


def fine_tune(arguments: argparse.Namespace, train_flags: list[str]) -> None:
    out = arguments.out
    run, trained = out / "run", out / "trained.safetensors"
    if not shutil.which("dtc"):
        raise dtc_torch.Error("dtc is not on the PATH")
    # The checkpoints refer to the frozen weights in the archive, which is about to be replaced.
    if any(run.glob("checkpoints/*")) and "--resume" not in train_flags:
        raise dtc_torch.Error(f"{run} holds a run; add --resume, or name another --out")

    model = prepare(arguments)
    dtc("train", out / "recipe.toml", "--out", run, *train_flags)
    dtc("weights", run, "--trainable", "-o", trained)
    for name, value in load_file(trained).items():
        model.get_parameter(name).data.copy_(value)
    model.save_pretrained(out / "adapter")
    print(f"Wrote the adapter to {out / 'adapter'}")


def main() -> int:
    try:
        fine_tune(*parse_arguments())
    except (dtc_torch.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
