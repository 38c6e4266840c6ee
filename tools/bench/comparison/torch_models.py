"""The PyTorch models. Each maps named inputs to a loss, and comes with `rows` random examples."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Batch = dict[str, Tensor]
Size = dict[str, int]
Built = tuple[nn.Module, Batch]


class Classifier(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.net(x), labels)


class MaskedLM(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        loss: Tensor = self.net(input_ids=tokens, labels=labels).loss
        return loss


class CausalLM(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(
            self.net(input_ids=tokens).logits.flatten(0, 1), labels.flatten()
        )


class Contrastive(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor, tokens: Tensor) -> Tensor:
        loss: Tensor = self.net(input_ids=tokens, pixel_values=x, return_loss=True).loss
        return loss


class WordLM(nn.Module):
    def __init__(self, vocab: int, width: int, depth: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab, width)
        self.lstm = nn.LSTM(width, width, depth, batch_first=True)
        self.decoder = nn.Linear(width, vocab)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(tokens))
        return functional.cross_entropy(self.decoder(states).flatten(0, 1), labels.flatten())


def _labelled(rows: int, shape: tuple[int, ...], classes: int) -> Batch:
    return {"x": torch.randn(rows, *shape), "labels": torch.randint(classes, (rows,))}


def _next_tokens(size: Size, rows: int) -> Batch:
    text = torch.randint(size["vocab"], (rows, size["tokens"] + 1))
    return {"tokens": text[:, :-1].contiguous(), "labels": text[:, 1:].contiguous()}


def _encoder(size: Size) -> Size:
    return {
        "hidden_size": size["width"],
        "intermediate_size": 4 * size["width"],
        "num_attention_heads": size["heads"],
        "num_hidden_layers": size["depth"],
    }


def mlp(size: Size, rows: int) -> Built:
    net = nn.Sequential(
        nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 10)
    )
    return Classifier(net), _labelled(rows, (784,), 10)


def convnet(size: Size, rows: int) -> Built:
    net = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 128, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(128, 128, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(2048, 256), nn.ReLU(), nn.Linear(256, 10)),
    )
    for name, weight in net.named_parameters():
        if name.endswith("weight"):
            nn.init.kaiming_normal_(weight)
    return Classifier(net), _labelled(rows, (3, 32, 32), 10)


# Each library is imported where it is used, since that counts towards the first step.


def vit(size: Size, rows: int) -> Built:
    from torchvision.models import VisionTransformer

    pixels, width, classes = size["pixels"], size["width"], size["classes"]
    net = VisionTransformer(
        pixels, size["patch"], size["depth"], size["heads"], width, 4 * width, num_classes=classes
    )
    nn.init.normal_(net.heads.head.weight, std=0.02)  # zeros would hide the body from the loss
    return Classifier(net), _labelled(rows, (3, pixels, pixels), classes)


def resnet(size: Size, rows: int) -> Built:
    from torchvision.models.resnet import Bottleneck, ResNet

    net = ResNet(Bottleneck, [1, 1, 2, 1], num_classes=size["classes"])
    return Classifier(net), _labelled(rows, (3, size["pixels"], size["pixels"]), size["classes"])


def bert(size: Size, rows: int) -> Built:
    from transformers import BertConfig, BertForMaskedLM

    length, mask_token = size["tokens"], 1
    config = {
        **_encoder(size),
        "vocab_size": size["vocab"],
        "max_position_embeddings": length,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    }
    text = torch.randint(mask_token + 1, size["vocab"], (rows, length))
    # As many in every row, so that the mean of the ranks' losses is the whole batch's.
    masked = torch.rand(rows, length).argsort() < round(0.15 * length)
    data = {
        "tokens": text.masked_fill(masked, mask_token),
        "labels": text.masked_fill(~masked, -100),
    }
    return MaskedLM(BertForMaskedLM(BertConfig.from_dict(config))), data


def gpt(size: Size, rows: int) -> Built:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = {
        "vocab_size": size["vocab"],
        "n_positions": size["tokens"],
        "n_embd": size["width"],
        "n_head": size["heads"],
        "n_layer": size["depth"],
        "activation_function": "gelu_pytorch_tanh",  # the default's mathematics, in one kernel
        "use_cache": False,
        **dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0),
        **dict.fromkeys(["bos_token_id", "eos_token_id"], 0),
    }
    return CausalLM(GPT2LMHeadModel(GPT2Config.from_dict(config))), _next_tokens(size, rows)


def lstm(size: Size, rows: int) -> Built:
    return WordLM(size["vocab"], size["width"], size["depth"]), _next_tokens(size, rows)


def clip(size: Size, rows: int) -> Built:
    from transformers import CLIPConfig, CLIPModel

    pixels, end_token = size["pixels"], size["vocab"] - 1
    text = {"vocab_size": size["vocab"], "max_position_embeddings": size["tokens"]}
    config = {
        "text_config": {**_encoder(size), **text, "bos_token_id": 0, "eos_token_id": end_token},
        "vision_config": {**_encoder(size), "image_size": pixels, "patch_size": size["patch"]},
        "projection_dim": 128,
    }
    tokens = torch.randint(end_token, (rows, size["tokens"]))
    tokens[:, -1] = end_token
    data = {"x": torch.randn(rows, 3, pixels, pixels), "tokens": tokens}
    return Contrastive(CLIPModel(CLIPConfig.from_dict(config))), data


FAMILIES: dict[str, Callable[[Size, int], Built]] = {
    build.__name__: build for build in (mlp, convnet, vit, resnet, bert, gpt, lstm, clip)
}
