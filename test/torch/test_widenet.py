"""models/widenet.dt against a plain reference, which routes one token at a time."""

import pytest
import torch
import torch.nn.functional as F
from harness import layout
from shipped import compare, images
from torch import nn

WIDTH, HIDDEN, DEPTH, CLASSES = 8, 10, 4, 7
SIZES = {"image_size": 8, "patch": 4, "width": WIDTH, "depth": DEPTH, "heads": 2}
SIZES |= {"mlp_width": HIDDEN, "classes": CLASSES, "router_noise": 0, "balance_weight": 0.3}


def stacked(experts, inputs, outputs):
    weight = torch.randn(experts, outputs, inputs) / inputs**0.5
    return nn.ParameterDict({"weight": weight, "bias": torch.zeros(experts, outputs)})


class Mixture(nn.Module):
    def __init__(self, experts, top_k=1, capacity_factor=1.0, group_size=1):
        super().__init__()
        self.router = nn.ModuleDict({"gate": nn.Linear(WIDTH, experts, bias=False)})
        up, down = stacked(experts, WIDTH, HIDDEN), stacked(experts, HIDDEN, WIDTH)
        self.experts = nn.ModuleDict({"up": up, "down": down})
        self.count, self.top_k = experts, top_k
        self.capacity_factor, self.group_size = capacity_factor, group_size

    def route(self, x):
        """The (token, expert, gate) of each choice that finds a slot, and the balance loss."""
        served, losses = [], []
        groups = self.router.gate(x).softmax(-1).reshape(len(x) // self.group_size, -1, self.count)
        for number, group in enumerate(groups):
            capacity = len(group) * self.capacity_factor * self.top_k / self.count
            asked = [0] * self.count
            for token, gates in enumerate(group, number * len(group)):
                for expert in gates.topk(self.top_k).indices.tolist():
                    asked[expert] += 1
                    if asked[expert] <= capacity:
                        served.append((token, expert, gates[expert]))
            shares = torch.tensor(asked, dtype=x.dtype) / sum(asked)
            losses.append(self.count * shares @ group.mean(0))
        return served, torch.stack(losses).mean()

    def forward(self, x, served):
        tokens, up, down = x.flatten(0, 1), self.experts.up, self.experts.down
        results = list(torch.zeros_like(tokens))
        for token, e, gate in served:
            hidden = F.gelu(up.weight[e] @ tokens[token] + up.bias[e])
            results[token] = results[token] + gate * (down.weight[e] @ hidden + down.bias[e])
        return torch.stack(results).view_as(x)


class WideNet(nn.Module):
    """Each list has an entry for each block: its attention, its experts, and whether it routes."""

    def __init__(self, attention_of, mixture_of, decides, routing):
        super().__init__()
        self.plan = list(zip(attention_of, mixture_of, decides, strict=True))
        self.conv_proj = nn.Conv2d(3, WIDTH, 4, stride=4)
        self.class_token = nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.pos_embedding = nn.Parameter(torch.zeros(1, 5, WIDTH))
        self.attentions = nn.ModuleList(
            nn.MultiheadAttention(WIDTH, 2, batch_first=True) for _ in set(attention_of)
        )
        self.mlps = nn.ModuleList(Mixture(**routing) for _ in set(mixture_of))
        self.blocks = nn.ModuleList(
            nn.ModuleDict({name: nn.LayerNorm(WIDTH, 1e-6) for name in ("ln_1", "ln_2")})
            for _ in range(DEPTH)
        )
        self.ln = nn.LayerNorm(WIDTH, 1e-6)
        self.heads = nn.ModuleDict({"head": nn.Linear(WIDTH, CLASSES)})

    def forward(self, image, label):
        patches = self.conv_proj(image).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(len(image), 1, -1), patches], 1) + self.pos_embedding
        balance, loads = 0, [[] for _ in self.mlps]
        for block, (attention, number, decides) in zip(self.blocks, self.plan, strict=True):
            h, mixture = block.ln_1(x), self.mlps[number]
            x = x + self.attentions[attention](h, h, h, need_weights=False)[0]
            h = block.ln_2(x)
            if decides:
                served, loss = mixture.route(h)
                balance = balance + loss
                counts = torch.tensor([e for _, e, _ in served]).bincount(minlength=mixture.count)
                loads[number].append(counts.to(x.dtype) / (x[..., 0].numel() * mixture.top_k))
            x = x + mixture(h, served)
        dropped = 1 - torch.stack([load.sum() for own in loads for load in own]).mean()
        assert dropped > 0.05
        least = min(torch.stack(own).mean(0).min() for own in loads)
        return {
            "loss": F.cross_entropy(self.heads.head(self.ln(x)[:, 0]), label) + 0.3 * balance,
            "balance_loss": balance,
            "dropped": dropped,
            "least_expert_share": least * mixture.count,
        }


@pytest.mark.parametrize(
    ("sharing", "blocks", "routing", "settings"),
    [
        ({}, ([0] * 4, [0] * 4, [1] * 4), {"experts": 4}, {}),
        (
            {"blocks_per_set": 3, "blocks_per_routing": 2, "share_attention": False},
            ([0, 1, 2, 3], [0, 0, 0, 1], [1, 0, 1, 1]),
            {"experts": 3, "top_k": 2, "capacity_factor": 0.9, "group_size": 2},
            {**layout(2), "parallel.expert": 2, "eval.batch_size": 4},
        ),
        (
            {"blocks_per_set": 2, "share_feed_forward": False},
            ([0, 0, 1, 1], [0, 1, 2, 3], [1] * 4),
            {"experts": 2, "capacity_factor": 0.8, "group_size": 6},
            {},
        ),
    ],
)
def test_widenet_is_the_references(project, sharing, blocks, routing, settings):
    torch.manual_seed(0)
    args, model = SIZES | sharing | routing, WideNet(*blocks, routing)
    compare(project, "widenet", args, model, images(8, CLASSES), settings=settings)
