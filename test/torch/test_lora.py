"""tools/examples/lora.py, on a tiny model."""

import json
import os
import runpy
import sys

import pytest
import tokenizers
import torch
import transformers as hf
from harness import BIN, ROOT, Run
from safetensors.torch import load_file

sys.path.append(str(ROOT / "tools" / "python"))

peft = pytest.importorskip("peft")

WORDS = ["[UNK]", "[EOS]", "say", ":", *"abcdefgh"]


def publish(folder):
    core = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]")
    )
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    hf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="[EOS]").save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = hf.LlamaConfig(vocab_size=len(WORDS), initializer_range=0.3, **sizes, **heads)
    torch.manual_seed(0)
    hf.LlamaForCausalLM(config).save_pretrained(folder)


def write_jsonl(project, name, letters):
    answers = [f" {letter}" * (1 + n % 3) for n, letter in enumerate(letters)]
    records = ({"prompt": f"say{answer} :", "completion": answer} for answer in answers)
    project.write(name, "\n".join(map(json.dumps, records)))


@pytest.fixture
def lora(project, monkeypatch):
    publish(project.path / "base")
    write_jsonl(project, "train.jsonl", "abcdefgh" * 6)
    write_jsonl(project, "held_out.jsonl", "hgfedcbaabc")
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    main = runpy.run_path(ROOT / "tools" / "examples" / "lora.py")["main"]

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["lora.py", *arguments.split()])
        return main()

    return run


def test_peft_loads_the_adapter_and_has_the_same_loss(project, lora, capsys):
    command = "base train.jsonl --validation held_out.jsonl --out job --length 12 --lora-rank 3"
    assert lora(f"{command} --set optimizer.lr=0.02") == 0
    run = Run(project, project.path / "job" / "run")
    assert run.summary()["ranks"] == 2

    batch = load_file("job/validation.safetensors")
    base = hf.AutoModelForCausalLM.from_pretrained("base")
    before = base(**batch).loss.item()
    after = peft.PeftModel.from_pretrained(base, "job/adapter")(**batch).loss.item()
    assert after == pytest.approx(run.lines("validation")[-1]["loss"], rel=1e-5)
    assert after < 0.8 * before

    assert lora(command) == 2
    assert "job/run holds a run; add --resume" in capsys.readouterr().err


def test_bad_input_is_named(project, lora, capsys):
    project.write("bad.jsonl", '{"prompt": "say a :"}')
    assert lora("base bad.jsonl --out job") == 2
    assert "error: bad.jsonl:1: expected 'messages'" in capsys.readouterr().err
    assert lora("base train.jsonl --out job --lora-modules nowhere") == 2
    assert "nowhere" in capsys.readouterr().err
