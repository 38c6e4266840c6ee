"""The benchmark's models in plain PyTorch, with the arguments and parameter names of models/.

Each takes the recipe's inputs by name and returns the loss.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def attend(projected: Tensor, heads: int, dropout: float, is_causal: bool) -> Tensor:
    query, key, value = projected.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(query, key, value, None, dropout, is_causal)
    return mixed.transpose(1, 2).flatten(2)


class Projection(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.02 * torch.randn(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.T, self.bias)


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.drop = heads, nn.Dropout(dropout)
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": Projection(width, 3 * width), "c_proj": Projection(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": Projection(width, 4 * width), "c_proj": Projection(4 * width, width)}
        )

    def forward(self, x: Tensor) -> Tensor:
        mixed = attend(self.attn.c_attn(self.ln_1(x)), self.heads, self.drop.p, is_causal=True)
        x = x + self.drop(self.attn.c_proj(mixed))
        hidden = functional.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh")
        return x + self.drop(self.mlp.c_proj(hidden))


class GPT2(nn.Module):
    def __init__(
        self, vocabulary: int, context: int, width: int, depth: int, heads: int, dropout: float
    ) -> None:
        super().__init__()
        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding.from_pretrained(0.02 * torch.randn(vocabulary, width), False),
                "wpe": nn.Embedding.from_pretrained(0.02 * torch.randn(context, width), False),
                "drop": nn.Dropout(dropout),
                "h": nn.Sequential(*(DecoderBlock(width, heads, dropout) for _ in range(depth))),
                "ln_f": nn.LayerNorm(width),
            }
        )

    def forward(self, input_ids: Tensor) -> Tensor:
        parts = self.transformer
        x = parts.drop(parts.wte(input_ids) + parts.wpe.weight[: input_ids.shape[1]])
        logits = functional.linear(parts.ln_f(parts.h(x)), parts.wte.weight)
        targets = functional.pad(input_ids[:, 1:], (0, 1), value=-100)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, mlp_width: int) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.self_attention = nn.MultiheadAttention(width, heads)
        self.mlp = nn.Sequential(
            nn.Linear(width, mlp_width), nn.GELU(), nn.Identity(), nn.Linear(mlp_width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        # The module's own forward copies its input into another order, which would slow PyTorch.
        layer = self.self_attention
        projected = functional.linear(self.ln_1(x), layer.in_proj_weight, layer.in_proj_bias)
        x = x + layer.out_proj(attend(projected, layer.num_heads, 0.0, is_causal=False))
        return x + self.mlp(self.ln_2(x))


class Encoder(nn.Module):
    def __init__(self, length: int, width: int, depth: int, heads: int, mlp_width: int) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(0.02 * torch.randn(1, length, width))
        self.layers = nn.Sequential()
        for i in range(depth):
            self.layers.add_module(f"encoder_layer_{i}", EncoderBlock(width, heads, mlp_width))
        self.ln = nn.LayerNorm(width, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return self.ln(self.layers(x + self.pos_embedding))


class ViT(nn.Module):
    def __init__(
        self,
        image_size: int,
        classes: int,
        patch: int,
        width: int,
        depth: int,
        heads: int,
        mlp_width: int,
    ) -> None:
        super().__init__()
        self.conv_proj = nn.Conv2d(3, width, patch, stride=patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.encoder = Encoder(1 + (image_size // patch) ** 2, width, depth, heads, mlp_width)
        self.heads = nn.ModuleDict({"head": nn.Linear(width, classes)})

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        tokens = self.conv_proj(image).flatten(2).transpose(1, 2)
        x = self.encoder(torch.cat([self.class_token.expand(len(image), 1, -1), tokens], 1))
        return functional.cross_entropy(self.heads.head(x[:, 0]), label)


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        outputs = 4 * width
        self.conv1, self.bn1 = convolution(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = convolution(width, outputs, 1), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride != 1 or inputs != outputs:
            shortcut = convolution(inputs, outputs, 1, stride)
            self.downsample.extend([shortcut, nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


def stage(inputs: int, width: int, depth: int, stride: int) -> nn.Module:
    others = (Bottleneck(4 * width, width) for _ in range(depth - 1))
    return nn.Sequential(Bottleneck(inputs, width, stride), *others)


class ResNet(nn.Module):
    def __init__(self, depths: list[int], width: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, width, 7, stride=2), nn.BatchNorm2d(width)
        self.layer1 = stage(width, width, depths[0], stride=1)
        self.layer2 = stage(4 * width, 2 * width, depths[1], stride=2)
        self.layer3 = stage(8 * width, 4 * width, depths[2], stride=2)
        self.layer4 = stage(16 * width, 8 * width, depths[3], stride=2)
        self.fc = nn.Linear(32 * width, classes)

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(image)).relu_(), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return functional.cross_entropy(self.fc(x.mean((2, 3))), label)


MODELS = {"gpt2": GPT2, "vit": ViT, "resnet": ResNet}
