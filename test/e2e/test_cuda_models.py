"""The main models train in bf16 on real data through cuDNN and cuBLASLt, and agree with the CPU.

test/torch/test_cuda_llama.py does the same for a Llama of Hugging Face's.
"""

from harness import MODELS
from simulator import needs_simulator
from tuned_path import assert_trains_like_the_cpu, kjv, kjv_text

pytestmark = needs_simulator

FASHION_MNIST = "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz"
DEPTH = 2


def arguments(**values):
    return {f"model.args.{key}": value for key, value in values.items()}


def test_gpt2_with_dropout_and_an_odd_vocabulary(project):
    settings = arguments(vocabulary=301, context=32, width=32, depth=DEPTH, heads=2, dropout=0.1)
    settings |= kjv_text(vocabulary=301, length=32, rows=4) | {"memory.chunk_rows": 64}
    assert_trains_like_the_cpu(project, MODELS / "gpt2.dt", settings, cudnn_calls=2 * DEPTH)


def test_bert_with_padding_and_dropout(project):
    recipe = project.write(
        "recipe.toml",
        f"""
        [model]
        source = "{MODELS / "bert.dt"}"
        args = {{ vocabulary = 2000, context = 48, width = 32, depth = {DEPTH}, heads = 2 }}

        [data]
        train = "{kjv("test-pairs-48.safetensors")}"
        batch_size = 8

        [[data.transforms]]
        name = "mask_tokens"
        mask_id = 4
        vocabulary_size = 2000
        special = [0, 2, 3]
        max_predictions = 7
        """,
    )
    assert_trains_like_the_cpu(project, recipe, {}, cudnn_calls=2 * DEPTH)


def test_resnet_with_bottlenecks(project):
    settings = arguments(variant="resnet50", depths=[1, 1], width=8, channels=1, classes=10)
    settings |= {"data.format": "idx", "data.train": FASHION_MNIST, "data.batch_size": 32}
    settings |= {"train.steps": 12, "optimizer.lr": 0.1, "optimizer.momentum": 0.9}
    # The stem, and the 3 by 3 convolution of each block, forward and for the weights' gradients.
    calls = 2 * (1 + 2)
    assert_trains_like_the_cpu(project, MODELS / "resnet.dt", settings, calls, is_smooth=False)
