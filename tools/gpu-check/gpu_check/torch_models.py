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


def table(rows: int, width: int, padding_idx: int | None = None) -> nn.Module:
    return nn.Embedding.from_pretrained(0.02 * torch.randn(rows, width), False, padding_idx)


def next_token_loss(x: Tensor, weight: Tensor, tokens: Tensor) -> Tensor:
    targets = functional.pad(tokens[:, 1:], (0, 1), value=-100)
    return functional.cross_entropy(functional.linear(x, weight).flatten(0, 1), targets.flatten())


def group(**children: nn.Module) -> nn.Module:
    """A module that only gives its children their names."""
    return nn.ModuleDict(children)


def split_heads(x: Tensor, features: int) -> Tensor:
    return x.unflatten(-1, (-1, features)).transpose(1, 2)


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
                "wte": table(vocabulary, width),
                "wpe": table(context, width),
                "drop": nn.Dropout(dropout),
                "h": nn.Sequential(*(DecoderBlock(width, heads, dropout) for _ in range(depth))),
                "ln_f": nn.LayerNorm(width),
            }
        )

    def forward(self, input_ids: Tensor) -> Tensor:
        parts = self.transformer
        x = parts.drop(parts.wte(input_ids) + parts.wpe.weight[: input_ids.shape[1]])
        return next_token_loss(parts.ln_f(parts.h(x)), parts.wte.weight, input_ids)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, heads: int, kv_heads: int, mlp_width: int) -> None:
        super().__init__()
        self.features = width // heads
        self.self_attn = group(
            q_proj=nn.Linear(width, width, bias=False),
            k_proj=nn.Linear(width, kv_heads * self.features, bias=False),
            v_proj=nn.Linear(width, kv_heads * self.features, bias=False),
            o_proj=nn.Linear(width, width, bias=False),
        )
        self.mlp = group(
            gate_proj=nn.Linear(width, mlp_width, bias=False),
            up_proj=nn.Linear(width, mlp_width, bias=False),
            down_proj=nn.Linear(mlp_width, width, bias=False),
        )
        self.input_layernorm = nn.RMSNorm(width, 1e-5)
        self.post_attention_layernorm = nn.RMSNorm(width, 1e-5)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(heads: Tensor) -> Tensor:
            a, b = heads.chunk(2, -1)
            return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(heads.dtype)

        attention, mlp, y = self.self_attn, self.mlp, self.input_layernorm(x)
        query, key, value = (
            split_heads(layer(y), self.features)
            for layer in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        mixed = functional.scaled_dot_product_attention(
            rotate(query), rotate(key), value, is_causal=True, enable_gqa=True
        )
        x = x + attention.o_proj(mixed.transpose(1, 2).flatten(2))
        y = self.post_attention_layernorm(x)
        return x + mlp.down_proj(functional.silu(mlp.gate_proj(y)) * mlp.up_proj(y))


class Llama(nn.Module):
    def __init__(self, vocabulary: int, width: int, depth: int, tied: bool, **sizes: int) -> None:
        super().__init__()
        layers = nn.ModuleList(LlamaBlock(width, **sizes) for _ in range(depth))
        norm = nn.RMSNorm(width, 1e-5)
        self.model = group(embed_tokens=table(vocabulary, width), layers=layers, norm=norm)
        self.lm_head = nn.Linear(width, vocabulary, bias=False)
        if tied:
            self.lm_head.weight = self.model.embed_tokens.weight
        pairs = width // sizes["heads"] // 2
        self.register_buffer("rates", 500000.0 ** (-torch.arange(pairs) / pairs), persistent=False)

    def forward(self, input_ids: Tensor) -> Tensor:
        x = self.model.embed_tokens(input_ids)
        angles = torch.arange(input_ids.shape[1], device=x.device)[:, None] * self.rates
        cos, sin = angles.cos(), angles.sin()
        for layer in self.model.layers:
            x = layer(x, cos, sin)
        return next_token_loss(self.model.norm(x), self.lm_head.weight, input_ids)


def dense_and_norm(inputs: int, width: int) -> nn.Module:
    return group(dense=nn.Linear(inputs, width), LayerNorm=nn.LayerNorm(width, 1e-12))


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.features, self.drop = width // heads, nn.Dropout(dropout)
        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value")}
        self.attention = group(output=dense_and_norm(width, width), self=group(**projections))
        self.intermediate = group(dense=nn.Linear(width, 4 * width))
        self.output = dense_and_norm(4 * width, width)

    def forward(self, x: Tensor, allowed: Tensor) -> Tensor:
        def add(output: nn.Module, branch: Tensor, stream: Tensor) -> Tensor:
            return output.LayerNorm(stream + self.drop(output.dense(branch)))

        parts = [split_heads(layer(x), self.features) for layer in self.attention.self.values()]
        mixed = functional.scaled_dot_product_attention(*parts, allowed, self.drop.p)
        x = add(self.attention.output, mixed.transpose(1, 2).flatten(2), x)
        return add(self.output, functional.gelu(self.intermediate.dense(x)), x)


class BERT(nn.Module):
    def __init__(
        self, vocabulary: int, context: int, width: int, depth: int, heads: int, dropout: float
    ) -> None:
        super().__init__()
        embeddings = group(
            word_embeddings=table(vocabulary, width, padding_idx=0),
            position_embeddings=table(context, width),
            token_type_embeddings=table(2, width),
            LayerNorm=nn.LayerNorm(width, 1e-12),
            drop=nn.Dropout(dropout),
        )
        layers = nn.ModuleList(BertLayer(width, heads, dropout) for _ in range(depth))
        pooler = group(dense=nn.Linear(width, width))
        self.bert = group(embeddings=embeddings, encoder=group(layer=layers), pooler=pooler)
        head = group(transform=dense_and_norm(width, width), decoder=nn.Linear(width, vocabulary))
        head.decoder.weight, head.bias = embeddings.word_embeddings.weight, head.decoder.bias
        self.cls = group(predictions=head, seq_relationship=nn.Linear(width, 2))

    def forward(
        self,
        input_ids: Tensor,
        token_type_ids: Tensor,
        attention_mask: Tensor,
        masked_positions: Tensor,
        masked_labels: Tensor,
        next_sentence_label: Tensor,
    ) -> Tensor:
        tables, head = self.bert.embeddings, self.cls.predictions
        positions = tables.position_embeddings.weight[: input_ids.shape[1]]
        x = tables.word_embeddings(input_ids) + positions
        x = tables.drop(tables.LayerNorm(x + tables.token_type_embeddings(token_type_ids)))
        allowed = attention_mask[:, None, None] != 0
        for layer in self.bert.encoder.layer:
            x = layer(x, allowed)
        masked = x.take_along_dim(masked_positions[..., None], 1).flatten(0, 1)
        words = head.decoder(
            head.transform.LayerNorm(functional.gelu(head.transform.dense(masked)))
        )
        follows = self.cls.seq_relationship(self.bert.pooler.dense(x[:, 0]).tanh())
        token_loss = functional.cross_entropy(words, masked_labels.flatten())
        return token_loss + functional.cross_entropy(follows, next_sentence_label)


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


MODELS = {"gpt2": GPT2, "llama": Llama, "bert": BERT, "vit": ViT, "resnet": ResNet}
