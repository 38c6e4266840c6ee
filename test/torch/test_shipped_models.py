"""The models of models/ against their PyTorch counterparts, at a tiny size and equal weights."""

import runpy
import tomllib
from dataclasses import asdict

import pytest
import torch
import transformers
from harness import ROOT
from shipped import compare, images
from torch.optim.optimizer import register_optimizer_step_post_hook

GPU_CHECK = ROOT / "tools" / "gpu-check"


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
