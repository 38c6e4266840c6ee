"""Runs the ViT-L/16 job at ViT-B's size on four CPU ranks, from Hugging Face's published weights.

Exits 0 if the weights give Hugging Face's logits, and if the loss of a new head then falls, also on
images that training did not see. Needs transformers, and downloads 350 MB to Hugging Face's cache.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import mean

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from vit_job import Job, parser_for, verdict

NAME = "google/vit-base-patch16-224"
STEPS, BATCH_SIZE = 12, 8
# From Hugging Face's names to torchvision's.
RULES = """[
  { from = "classifier.*", to = "heads.head.*" },
  { from = "vit.embeddings.cls_token", to = "class_token" },
  { from = "vit.embeddings.position_embeddings", to = "encoder.pos_embedding" },
  { from = "vit.embeddings.patch_embeddings.projection.*", to = "conv_proj.*" },
  { from = "vit.layernorm.*", to = "encoder.ln.*" },
  { from = "vit.encoder.layer.*", to = "encoder.layers.encoder_layer_*" },
  { from = "*.layernorm_before.*", to = "*.ln_1.*" },
  { from = "*.layernorm_after.*", to = "*.ln_2.*" },
  { from = "*.attention.attention.*", to = "*.self_attention.*" },
  { from = ["*.query.*", "*.key.*", "*.value.*"], to = "*.in_proj_*", concat = 0 },
  { from = "*.attention.output.dense.*", to = "*.self_attention.out_proj.*" },
  { from = "*.intermediate.dense.*", to = "*.mlp.0.*" },
  { from = "*.output.dense.*", to = "*.mlp.3.*" },
]"""


def error_of_logits(job: Job) -> float:
    """The largest difference from Hugging Face's, with the published head."""
    torch.manual_seed(0)
    images = torch.rand(4, 3, 224, 224)
    data, out = job.folder / "images.safetensors", job.folder / "logits.safetensors"
    save_file({"image": images}, data)
    whole = {"model.args.classes": "1000", "model.fresh": "[]", "data.batch_size": "4"}
    whole |= {"data.format": "arrays", "data.transforms": "[]"}
    flags: list[str | Path] = ["--data", data, "--outputs", "logits", "-o", out]
    replace(job, settings=job.settings | whole).on_recipe("predict", *flags)
    # The weights were trained with this epsilon, which Hugging Face's configuration lacks.
    model = transformers.ViTForImageClassification.from_pretrained(NAME, layer_norm_eps=1e-6)
    with torch.no_grad():
        return float((load_file(out)["logits"] - model(images).logits).abs().max())


def check(programs: Path, folder: Path) -> int:
    weights = Path(hf_hub_download(NAME, "model.safetensors"))
    # A tenth is held out, and the rest is just one epoch.
    job = Job.of(programs, folder, weights, train=STEPS * BATCH_SIZE * 10 // 9 + 1, test=32)
    job.settings |= {
        "model.args.size": "B",
        "model.weight_rules": RULES,
        "data.batch_size": str(BATCH_SIZE),
    }
    error = error_of_logits(job)
    print(f"The logits differ from Hugging Face's by {error:.1e}", flush=True)

    seconds = job.train()["seconds"]
    losses, (test,) = [line["loss"] for line in job.lines("train")], job.lines("test")
    print(f"Losses, in {seconds:.0f} s:", *(f"{loss:.3f}" for loss in losses))
    print(
        f"On the test images: a loss of {test['loss']:.3f}, an accuracy of {test['accuracy']:.2f}"
    )
    third = len(losses) // 3
    return verdict(
        {
            "the logits agree": error <= 1e-3,
            "the training loss fell": mean(losses[-third:]) < mean(losses[:third]),
            # A head of zeros has the same loss on any data.
            "the test loss fell": test["loss"] < losses[0],
        }
    )


def main() -> int:
    args = parser_for(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return check(args.bin, Path(folder))


if __name__ == "__main__":
    sys.exit(main())
