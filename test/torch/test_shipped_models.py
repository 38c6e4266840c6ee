"""The models of models/ against their PyTorch counterparts, at a tiny size and equal weights."""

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


@pytest.fixture(params=["gpt2", "llama", "bert", "vit", "resnet"])
def benchmark(monkeypatch, request):
    """One of the GPU check's, at its small size."""
    monkeypatch.syspath_prepend(GPU_CHECK)
    from make_bundle import Planner

    return next(b for b in Planner(ROOT, small=True).benchmarks() if b.job.name == request.param)


def test_the_benchmark_gives_pytorch_the_same_model(project, benchmark):
    from gpu_check.torch_models import MODELS
    from gpu_check.torch_worker import batch_of

    name, args = benchmark.recipe["model"], benchmark.recipe["args"]
    args |= {"dropout": 0.0} if "dropout" in args else {}
    batch = images(33, args["classes"]) if name == "resnet" else batch_of(benchmark.job)
    compare(project, name, args, MODELS[name](**args), batch, evaluate=False)


def test_the_benchmark_trains_pytorchs_model(benchmark):
    from gpu_check import torch_worker

    steps = []
    with register_optimizer_step_post_hook(lambda optimizer, *_: steps.append(optimizer)):
        torch_worker.step_milliseconds(
            asdict(benchmark), "cpu", "eager", wait_for_turn=lambda: None
        )
    assert len(steps) == benchmark.recipe["steps"]
    assert steps[0].defaults["lr"] == benchmark.recipe["optimizer"]["lr"]
    assert all(parameter.grad.any() for parameter in steps[0].param_groups[0]["params"])
