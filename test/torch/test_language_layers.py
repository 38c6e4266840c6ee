"""The modules of the language's `nn` against torch.nn's, made and called by the same text."""

import math

import numpy as np
import pytest
import torch

# A constructor, and then the arguments. `t(2, 3)` is a fixed tensor of that shape, in (-1, 1).
IMAGE, PAIR = "t(2, 4, 6, 6)", "t(3, 4), t(3, 4).flip(1)"
SIGNS = "sign(t(3))"
ACTIVATIONS = """Identity() ReLU() ReLU6() LeakyReLU(0.2) PReLU(4) ELU(0.5) CELU(0.5) SELU() GELU()
    GELU('tanh') SiLU() Mish() GLU(1) Sigmoid() LogSigmoid() Tanh() Softplus(2,3) Softmax(1)
    LogSoftmax(dim=0) Hardtanh(-2,1) Hardsigmoid() Hardswish() Hardshrink() Softshrink(0.3)
    Threshold(0.1,2) Dropout(0) Dropout1d(0) AlphaDropout(0) Flatten() Unflatten(1,(2,2))"""
IMAGE_LAYERS = """MaxPool2d(3,2,1,ceil_mode=True) AvgPool2d(3,2,1,count_include_pad=False)
    AdaptiveAvgPool2d((4,1)) AdaptiveMaxPool2d(4) ZeroPad2d(1) ReflectionPad2d(2)
    ConstantPad2d((1,0,2,1),3.0) ReplicationPad2d((0,1,2,0)) CircularPad2d(1)
    Upsample(scale_factor=2) Upsample((4,9),mode='nearest-exact')
    Upsample(scale_factor=1.5,mode='bilinear') PixelShuffle(2) PixelUnshuffle(2)
    Upsample(8,mode='bicubic',align_corners=True) ChannelShuffle(2)"""
PAIR_LOSSES = """MSELoss() L1Loss(reduction='sum') SmoothL1Loss(beta=0.5) HuberLoss(delta=0.5)
    PoissonNLLLoss() CosineSimilarity() PairwiseDistance()"""
FAMILIES = {
    "activations": [(layer, "7 * t(3, 4, 2)") for layer in ACTIVATIONS.split()],
    "dense": [
        ("Sequential(Linear(4, 3), Tanh(), Linear(3, 2, bias=False))", "t(3, 4)"),
        ("Bilinear(4, 4, 2)", PAIR),
        ("Embedding(5, 3, padding_idx=-1)", "tensor([[4, 0], [2, 2]])"),
        ("LayerNorm([6, 6], bias=False)", IMAGE),
        ("RMSNorm(6)", IMAGE),
        ("GroupNorm(2, 4)", IMAGE),
        ("BatchNorm1d(4, momentum=None)", "t(3, 4)"),
        ("BatchNorm2d(4, 1e-3, 0.3)", IMAGE),
        ("BatchNorm3d(2, affine=False, track_running_stats=False)", "t(2, 2, 2, 3, 2)"),
        ("InstanceNorm1d(4)", "t(2, 4, 5)"),
        ("InstanceNorm2d(4, affine=True, track_running_stats=True)", IMAGE),
    ],
    "convolution": [
        ("Conv1d(4, 6, 3, 2, 1, groups=2)", "t(2, 4, 7)"),
        ("Conv2d(4, 3, (2, 3), padding='same', dilation=(1, 2), bias=False)", IMAGE),
        ("Conv2d(4, 3, (2, 3), padding='same', padding_mode='reflect')", IMAGE),
        ("Conv2d(4, 3, 3, padding=(1, 2), padding_mode='circular')", IMAGE),
        ("Conv3d(2, 3, 2)", "t(1, 2, 3, 4, 3)"),
        ("ConvTranspose1d(4, 2, 3)", "t(2, 4, 3)"),
        ("ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)", IMAGE),
        ("Unfold(2, stride=2)", IMAGE),
        ("Fold((3, 4), 2)", "t(2, 8, 6)"),
    ],
    "images": [
        ("MaxPool1d(2)", "t(2, 4, 7)"),
        *[(layer, IMAGE) for layer in IMAGE_LAYERS.split()],
    ],
    "recurrent": [
        ("LSTM(3, 4, 2, bidirectional=True, batch_first=True, proj_size=2)", "t(2, 2, 3)"),
        ("LSTM(3, 4)", "t(3, 2, 3), (t(1, 2, 4), -t(1, 2, 4))"),
        ("GRU(3, 4, bias=False)", "t(3, 2, 3), t(1, 2, 4)"),
        ("RNN(3, 4, nonlinearity='relu')", "t(3, 2, 3)"),
        ("LSTMCell(4, 2)", "t(3, 4)"),
        ("GRUCell(4, 4)", PAIR),
        ("RNNCell(4, 2, False)", "t(3, 4)"),
    ],
    "losses": [
        ("CrossEntropyLoss(weight=t(4) + 2, label_smoothing=0.1)", "t(3, 4), tensor([3, -100, 0])"),
        ("NLLLoss(reduction='none')", "t(3, 4), tensor([3, 1, 0])"),
        ("MultiMarginLoss(p=2)", "t(3, 4), tensor([3, 1, 0])"),
        *[(layer, PAIR) for layer in PAIR_LOSSES.split()],
        ("BCELoss()", "abs(t(3, 4)), abs(t(3, 4).flip(0))"),
        ("BCEWithLogitsLoss(pos_weight=t(4) + 2)", "t(3, 4), abs(t(3, 4))"),
        ("KLDivLoss(reduction='batchmean')", "t(3, 4), abs(t(3, 4))"),
        ("SoftMarginLoss()", f"t(3).flip(0), {SIGNS}"),
        ("HingeEmbeddingLoss(0.5)", f"t(3).flip(0), {SIGNS}"),
        ("MarginRankingLoss(0.5)", f"t(3), t(3).flip(0), {SIGNS}"),
        ("CosineEmbeddingLoss(0.1)", f"{PAIR}, {SIGNS}"),
        ("TripletMarginLoss(swap=True)", f"{PAIR}, t(3, 4).flip(0)"),
    ],
}
# Calls of the language's `ops` and `nn.functional`, which torch and torch.nn.functional also have.
FUNCTIONS = [
    "einsum('ij,kj->ki', t(3, 4), t(2, 4))",
    "meshgrid(t(2), t(3), indexing='xy')",
    "topk(t(3, 4), 2, largest=False)",
    "sort(t(3, 4), 0, descending=True)",
    "cumsum(t(3, 4), dim=1)",
    "roll(t(3, 4), shifts=1, dims=0)",
    "repeat_interleave(t(3, 4), 2, dim=1)",
    "scatter_add(t(3, 4), 1, tensor([[0, 0], [3, 1]]), t(2, 2))",
    "linspace(-1, 2, steps=5)",
    "normalize(t(3, 4), p=1, dim=0)",
    "interpolate(t(1, 2, 6, 6), 4, mode='bilinear', antialias=True)",
    "grid_sample(t(1, 2, 4, 5), affine_grid(t(1, 2, 3), [1, 2, 3, 3]), padding_mode='border')",
    "scaled_dot_product_attention(t(1, 4, 3, 2), t(1, 2, 5, 2), -t(1, 2, 5, 2), enable_gqa=True)",
]
# Both sides run this. A fingerprint depends on each element, its position and the shape.
HELPERS = """
def t(*shape):
    return sin(arange(prod(shape)) * 1.7 + 0.9).reshape(shape)

def fingerprint(y):
    if isinstance(y, (list, tuple)):
        return sum([(i + 1) * fingerprint(part) for i, part in enumerate(y)])
    return (y * t(*y.shape)).sum() + sum([i * size for i, size in enumerate(y.shape)])
"""
TORCH = {
    **vars(torch),
    **vars(torch.nn.functional),
    **vars(torch.nn),
    "prod": math.prod,
    "sum": sum,
}
exec(HELPERS, TORCH)


def run_layers(project, cases):
    """One step that leaves the parameters as they are, and then an evaluation."""
    lines = [
        f"from nn import *\nfrom ops import *\n{HELPERS}\nmodule Net():",
        "    w = Parameter(1.0)",
    ]
    lines += [f"    layers = [{', '.join(layer for layer, _ in cases)}]", "    def forward(x):"]
    results = [f"'{i}': fingerprint(layers[{i}]({x}))" for i, (_, x) in enumerate(cases)]
    lines += [f"        return {{'loss': w * x.mean(), {', '.join(results)}}}"]
    project.write("model.dt", "\n".join(lines))
    project.arrays(x=np.zeros(1))
    data = {"data.train": "train.safetensors", "data.test": "train.safetensors"}
    return project.train({**data, "data.batch_size": 1, "train.steps": 1}, recipe="model.dt")


def weights_under(weights, prefix):
    return {
        k.removeprefix(prefix): torch.tensor(v) for k, v in weights.items() if k.startswith(prefix)
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_modules_match_pytorch(project, family):
    run = run_layers(project, FAMILIES[family])
    weights = run.weights()
    for i, (constructor, arguments) in enumerate(FAMILIES[family]):
        layer, ours = eval(constructor, TORCH), weights_under(weights, f"layers.{i}.")
        layer.load_state_dict({name: ours[name] for name, _ in layer.named_parameters()}, False)
        for split in ("train", "test"):
            y = layer.train(split == "train")(*eval(f"[{arguments}]", TORCH))
            expected = pytest.approx(TORCH["fingerprint"](y).item(), rel=1e-5, abs=1e-4)
            assert run.lines(split)[0][str(i)] == expected, f"{constructor} in {split}"
        if family != "losses":  # Their weights are constants here, and buffers there.
            torch.testing.assert_close(ours, layer.state_dict(), check_dtype=False, msg=constructor)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_functions_match_pytorch(project):
    (line,) = run_layers(project, [("Identity()", call) for call in FUNCTIONS]).lines()
    for i, call in enumerate(FUNCTIONS):
        expected = eval(f"fingerprint({call})", TORCH).item()
        assert line[str(i)] == pytest.approx(expected, rel=1e-5, abs=1e-4), call


def test_first_values_are_spread_as_in_pytorch(project):
    cases = [
        ("Linear(50, 2000)", "t(50)"),
        ("Bilinear(2, 8, 2000)", "t(2), t(8)"),
        ("Embedding(100, 20)", "tensor([0])"),
        ("Conv2d(6, 2000, 3, groups=2)", "t(1, 6, 3, 3)"),
        ("ConvTranspose1d(2, 2000, 3)", "t(1, 2, 1)"),
        ("GRUCell(3, 700)", "t(1, 3)"),
    ]
    weights = run_layers(project, cases).weights()
    torch.manual_seed(0)
    for i, (constructor, _) in enumerate(cases):
        for name, theirs in eval(constructor, TORCH).state_dict().items():
            spread = weights[f"layers.{i}.{name}"].std()
            assert spread == pytest.approx(theirs.std().item(), rel=0.06), f"{constructor} {name}"


def test_self_attention_is_multihead_attention(project):
    run = run_layers(project, [("SelfAttention(6, 2)", "t(2, 5, 6), is_causal=True")])
    layer, x = torch.nn.MultiheadAttention(6, 2, batch_first=True), TORCH["t"](2, 5, 6)
    layer.load_state_dict(weights_under(run.weights(), "layers.0."))
    y, _ = layer(x, x, x, attn_mask=torch.ones(5, 5, dtype=torch.bool).triu(1))
    assert run.lines()[0]["0"] == pytest.approx(TORCH["fingerprint"](y).item(), rel=1e-5)
