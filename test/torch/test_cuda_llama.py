"""A Llama of Hugging Face's trains in bf16 through cuDNN and cuBLASLt, and agrees with the CPU."""

import sys

import torch
import transformers
from harness import ROOT
from simulator import needs_simulator
from tuned_path import assert_trains_like_the_cpu, kjv_text

sys.path.append(str(ROOT / "tools" / "python"))

import dtc_torch

pytestmark = needs_simulator

VOCABULARY, LENGTH, ROWS, DEPTH = 301, 32, 4, 2


def test_llama_with_grouped_heads(project):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=DEPTH,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    tokens = torch.randint(VOCABULARY, (ROWS, LENGTH))
    example = {"input_ids": tokens, "labels": tokens.clone()}
    dtc_torch.export(transformers.LlamaForCausalLM(config), example, project.path, check=False)
    settings = kjv_text(VOCABULARY, LENGTH, ROWS) | {"data.inputs.labels": "input_ids"}
    assert_trains_like_the_cpu(project, "model.pt2", settings, cudnn_calls=2 * DEPTH)
