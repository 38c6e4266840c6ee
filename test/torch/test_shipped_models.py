"""The models of models/ against their PyTorch counterparts, at a tiny size and equal weights."""

import runpy
import tomllib
from dataclasses import asdict

import pytest
import reference
import torch
import torchvision
import transformers
from harness import MODELS, ROOT, write_safetensors
from torch.optim.optimizer import register_optimizer_step_post_hook

GPU_CHECK = ROOT / "tools" / "gpu-check"


class Classifier:
    def forward(self, image, label):
        return torch.nn.functional.cross_entropy(super().forward(image), label)


class ViT(Classifier, torchvision.models.VisionTransformer):
    pass


class ResNet(Classifier, torchvision.models.ResNet):
    pass


def images(size, classes):
    return {"image": torch.randn(6, 3, size, size), "label": torch.randint(classes, (6,))}


def compare(project, name, args, model, batch, evaluate=True):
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
    }
    assert reference.differences(project, model, batch, settings) == {}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_gpt2_is_hugging_faces(project):
    sizes = {"vocab_size": 37, "n_positions": 9, "n_embd": 12, "n_layer": 2, "n_head": 3}
    dropouts = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(**sizes, **dropouts, bos_token_id=0, eos_token_id=0)
    tokens = torch.randint(37, (5, 7))
    labels = tokens.clone()
    labels[1, 4:] = -100
    args = {"vocabulary": 37, "context": 9, "width": 12, "depth": 2, "heads": 3, "dropout": 0}
    batch = {"input_ids": tokens, "labels": labels}
    compare(project, "gpt2", args, transformers.GPT2LMHeadModel(config), batch)


@pytest.mark.parametrize("tied", [False, True])
def test_llama_is_hugging_faces(project, tied):
    config = transformers.LlamaConfig(
        vocab_size=37,
        hidden_size=24,
        intermediate_size=22,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        rms_norm_eps=1e-5,
        rope_theta=100.0,
        tie_word_embeddings=tied,
    )
    tokens = torch.randint(37, (5, 7))
    labels = tokens.clone()
    labels[1, 4:] = -100
    args = {"vocabulary": 37, "width": 24, "mlp_width": 22, "depth": 2, "heads": 4, "kv_heads": 2}
    args |= {"rope_theta": 100.0, "tied": tied}
    batch = {"input_ids": tokens, "labels": labels}
    compare(project, "llama", args, transformers.LlamaForCausalLM(config), batch)


def test_vit_is_torchvisions(project):
    model = ViT(12, 4, num_layers=2, num_heads=2, hidden_dim=10, mlp_dim=14, num_classes=7)
    args = {"image_size": 12, "patch": 4, "depth": 2, "heads": 2, "width": 10, "mlp_width": 14}
    compare(project, "vit", {**args, "classes": 7}, model, images(12, 7))


def test_resnet_is_torchvisions(project):
    # torchvision's stages have fixed widths.
    model = ResNet(torchvision.models.resnet.Bottleneck, [2, 1, 1, 1], num_classes=7)
    compare(project, "resnet", {"depths": [2, 1, 1, 1], "classes": 7}, model, images(33, 7))


@pytest.mark.parametrize("name", ["gpt2", "vit", "resnet"])
def test_the_benchmark_gives_pytorch_the_same_model(project, name):
    recipe = tomllib.loads((GPU_CHECK / "recipes" / "small" / f"{name}.toml").read_text())
    args = recipe["model"]["args"] | ({"dropout": 0.0} if name == "gpt2" else {})
    model = runpy.run_path(GPU_CHECK / "gpu_check" / "torch_models.py")["MODELS"][name](**args)
    if name == "gpt2":
        batch = {"input_ids": torch.randint(args["vocabulary"], (6, args["context"]))}
    else:
        batch = images(args.get("image_size", 33), args["classes"])
    compare(project, name, args, model, batch, evaluate=False)


@pytest.mark.parametrize("name", ["gpt2", "vit", "resnet"])
def test_the_benchmark_trains_pytorchs_model(monkeypatch, name):
    monkeypatch.syspath_prepend(GPU_CHECK)
    from gpu_check import torch_worker
    from make_bundle import Planner

    (benchmark,) = [b for b in Planner(ROOT, small=True).benchmarks() if b.recipe["model"] == name]
    steps = []
    with register_optimizer_step_post_hook(lambda optimizer, *_: steps.append(optimizer)):
        torch_worker.step_milliseconds(asdict(benchmark), "cpu", "eager")
    assert len(steps) == benchmark.recipe["steps"]
    assert steps[0].defaults["lr"] == benchmark.recipe["optimizer"]["lr"]
    assert all(parameter.grad.any() for parameter in steps[0].param_groups[0]["params"])
