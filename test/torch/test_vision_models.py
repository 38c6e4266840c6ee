"""The image classifiers of models/ against torchvision and timm, at a tiny size."""

import pytest
import torch
from harness import layout
from shipped import compare, images
from timm.models.vision_transformer_hybrid import _resnetv2
from torch import nn
from torch.nn import functional
from torchvision.models import ResNet, VisionTransformer
from torchvision.models.resnet import BasicBlock, Bottleneck

VIT = {"image_size": 16, "depth": 2, "heads": 2, "width": 10, "mlp_width": 14, "classes": 7}


def with_loss(kind, smoothing=0.0):
    class Classifier(kind):
        def forward(self, image, label, mix_label=None, mix_weight=None):
            logits = super().forward(image)
            target = functional.one_hot(label, 7).to(logits.dtype)
            if mix_label is not None:
                share = mix_weight[:, None]
                target = share * target + (1 - share) * functional.one_hot(mix_label, 7)
            return functional.cross_entropy(logits, target, label_smoothing=smoothing)

    return Classifier


def vit(patch, smoothing=0.0, kind=VisionTransformer, **options):
    sizes = {"num_layers": 2, "num_heads": 2, "hidden_dim": 10, "mlp_dim": 14, "num_classes": 7}
    return with_loss(kind, smoothing)(16, patch, **sizes, **options)


class NormOnEachDevice(nn.BatchNorm2d):
    """Two devices with three examples each, whose buffers are averaged after the step."""

    def forward(self, x):
        if not self.training:
            return super().forward(x)
        means, variances = self.running_mean.repeat(2, 1), self.running_var.repeat(2, 1)
        results = [
            functional.batch_norm(rows, mean, variance, self.weight, self.bias, training=True)
            for rows, mean, variance in zip(x.split(3), means, variances, strict=True)
        ]
        self.running_mean, self.running_var = means.mean(0), variances.mean(0)
        self.num_batches_tracked += 1
        return torch.cat(results)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_vit(project):
    compare(project, "vit", {**VIT, "patch": 4}, vit(4), images(16, 7))


def test_vit_with_a_representation_layer_and_mixup(project):
    args = {**VIT, "patch": 4, "representation": 9, "label_smoothing": 0.1}
    batch = images(16, 7) | {"mix_label": torch.randint(7, (6,)), "mix_weight": torch.rand(6)}
    compare(project, "vit", args, vit(4, 0.1, representation_size=9), batch)


def test_vit_on_a_resnet_stem(project):
    class Hybrid(VisionTransformer):
        def _process_input(self, x):
            return self.conv_proj(self.backbone(x)).flatten(2).transpose(1, 2)

    model = vit(8, kind=Hybrid)
    model.backbone, model.conv_proj = _resnetv2((2, 1)), nn.Conv2d(512, 10, 1)
    compare(project, "vit", {**VIT, "patch": 8, "stem_depths": [2, 1]}, model, images(16, 7))


# torchvision's stages have fixed widths.
def test_resnet(project):
    model = with_loss(ResNet)(Bottleneck, [2, 1, 1, 1], num_classes=7)
    compare(project, "resnet", {"depths": [2, 1, 1, 1], "classes": 7}, model, images(33, 7))


def test_resnext(project):
    model = with_loss(ResNet)(Bottleneck, [1] * 4, num_classes=7, groups=32, width_per_group=4)
    args = {"variant": "resnext50_32x4d", "depths": [1] * 4, "classes": 7}
    compare(project, "resnet", args, model, images(33, 7))


def test_basic_blocks_with_batch_norm_in_groups(project):
    model = with_loss(ResNet, 0.1)(BasicBlock, [1] * 4, num_classes=7, norm_layer=NormOnEachDevice)
    model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
    args = {"variant": "resnet34", "depths": [1] * 4, "classes": 7, "small_images": True}
    args |= {"norm_group_size": 3, "label_smoothing": 0.1}
    compare(project, "resnet", args, model, images(9, 7), settings=layout(2))


def test_convnet(project):
    model = with_loss(nn.Sequential)()
    model.conv = nn.Conv2d(3, 4, 3, padding=1, bias=False)
    model.relu, model.flatten, model.linear = nn.ReLU(), nn.Flatten(), nn.Linear(4 * 25, 7)
    compare(project, "convnet", {"image_size": 5, "filters": 4, "classes": 7}, model, images(5, 7))
