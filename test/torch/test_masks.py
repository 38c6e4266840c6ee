"""The masks that transformers builds are taken apart, and no tensor of their size is made."""

import re

import pytest
import torch
import transformers
from architectures import BATCH, DECODER, ENCODER, TOKENS, WORDS, build_hf, text
from reference import check, export, prepare
from simulator import needs_simulator

LENGTH = 11


def tokens():
    ids = torch.randint(4, WORDS, (BATCH, LENGTH))
    return {"input_ids": ids, "labels": ids.clone()}


def padded_on_the_left():
    return {name: x.flip(1) for name, x in text(LENGTH).items()}


def documents():
    starts = torch.randint(2, LENGTH - 2, (BATCH, 1))
    counting = torch.arange(LENGTH)
    return tokens() | {"position_ids": counting.where(counting < starts, counting - starts)}


LLAMA = transformers.LlamaForCausalLM, DECODER
MISTRAL = transformers.MistralForCausalLM, DECODER | {"sliding_window": 4}
BERT = transformers.BertForMaskedLM, ENCODER | TOKENS
# The model, its batch, and the words that the attention op is left with.
CASES = {
    "causal": (LLAMA, tokens, "right 0"),
    "left-padding": (LLAMA, padded_on_the_left, "mask right 0"),
    "packed": (LLAMA, documents, "segments right 0"),
    "window": (MISTRAL, tokens, "left 3 right 0"),
    "padded-window": (MISTRAL, lambda: text(LENGTH), "mask left 3 right 0"),
    "packed-window": (MISTRAL, documents, "segments left 3 right 0"),
    "encoder": (BERT, lambda: text(LENGTH), "mask"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_mask_of_transformers(project, case):
    (model_class, settings), make_batch, expected = CASES[case]
    torch.manual_seed(0)
    model = build_hf(model_class, **settings | {"num_hidden_layers": 1, "initializer_range": 0.3})
    check(project, model, make_batch(), {"parallel.data": 2})

    ir = project.run("dtc", "compile", "recipe.toml", "--emit", "rows").stdout
    (op,) = re.findall(r"graph.attention ([^:]*)", ir.partition('program "evaluate"')[0])
    assert " ".join(re.findall(r"mask|positions|segments|left \d+|right \d+", op)) == expected
    assert not re.search(rf"graph.map .*{LENGTH}x{LENGTH}x", ir)


@needs_simulator
def test_a_padded_decoder_layer_of_65536_tokens_plans_under_8_gib(project):
    settings = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8}
    model = build_hf(transformers.LlamaForCausalLM, **TOKENS, **settings, num_hidden_layers=1)
    ids = torch.ones(2, 65536, dtype=torch.long)
    batch = {"input_ids": ids, "attention_mask": ids, "labels": ids}
    prepare(project, model, batch, export(model, batch, dynamic=False))
    report = project.inspect(project.compile({"target": "cuda:sm_90", "train.precision": "bf16"}))
    assert report["planned_bytes"][0] < 8 << 30
    assert report["slow_paths"] == []
