"""The layers of published models are compiled once, and still train as they do in PyTorch."""

import pytest
import torch
import transformers as hf
from architectures import DECODER, ENCODER, TOKENS, WORDS, build_hf, text, translation
from harness import layout
from reference import differences, prepare

DEEP = {"num_hidden_layers": 9}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2, "feed_forward_proj": "gated-gelu"}


def llama_with_frozen_layers():
    model = build_hf(hf.LlamaForCausalLM, **DECODER | DEEP)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("q_proj" in name or "v_proj" in name)
    return model, text()


def bert():
    return build_hf(hf.BertForMaskedLM, **ENCODER | TOKENS | DEEP), text()


def t5_encoder():
    """Each layer reads the first layer's position bias."""
    settings = {"vocab_size": WORDS, "num_layers": 9, "num_decoder_layers": 1}
    model = build_hf(hf.T5ForConditionalGeneration, **T5 | settings, decoder_start_token_id=1)
    return model, translation()


@pytest.mark.parametrize("build", [llama_with_frozen_layers, bert, t5_encoder])
def test_a_deep_model(project, build):
    torch.manual_seed(0)
    model, batch = build()
    prepare(project, model.train(), batch)
    assert "graph.func" in project.run("dtc", "compile", "recipe.toml", "--emit", "autodiff").stdout
    evaluation = {"data.test": "train.safetensors", "eval.batch_size": 4}
    assert not differences(project, model, batch, evaluation)
    assert not differences(project, model, batch, layout(2, zero=3, recompute="all"))
