"""The real cuDNN has kernels for convolutions of real sizes, within the planned workspace."""

import pytest
from harness import ROOT
from real_cudnn import GPUS, kernels_of_cudnn, needs_cudnn

pytestmark = needs_cudnn

# With two blocks in each stage, it has all the shapes of ResNet-50.
RESNET = f"""
    model = {{ source = "{ROOT}/models/resnet.dt", args.depths = [2, 2, 2, 2] }}
    data = {{ batch_size = 256, shapes = {{ image = "f32[3,224,224]", label = "i64[]" }} }}
"""
ODD_MODEL = """
    from nn import Conv1d, Conv2d, Conv3d, ConvTranspose2d, Sequential

    module Model():
        images = Sequential(
            Conv2d(3, 58, 3, stride=2, padding=1),
            Conv2d(58, 58, 5, padding=2, groups=58),
            Conv2d(58, 58, 3, padding=4, dilation=4, groups=58),
            Conv2d(58, 116, 3, padding=1, groups=58),
            Conv2d(116, 96, 3, padding=12, dilation=12),
            Conv2d(96, 96, 3, padding=1, groups=24),
            Conv2d(96, 96, 3, stride=2, padding=1, groups=4),
            Conv2d(96, 96, 3, padding=1, groups=2),
            ConvTranspose2d(96, 3, 4, stride=2, padding=1),
            Conv2d(3, 192, 16, stride=16),
        )
        sounds = Sequential(Conv1d(1, 64, 10, stride=5), Conv1d(64, 128, 16, stride=8))
        volumes = Sequential(Conv3d(2, 24, 3, stride=2), Conv3d(24, 24, 3, groups=24))

        def forward(image, sound, volume):
            return images(image).mean() + sounds(sound).mean() + volumes(volume).mean()
"""
ODD = """
    model.source = "model.dt"
    data.batch_size = 64
    data.shapes = { image = "f32[3,224,224]", sound = "f32[1,16000]", volume = "f32[2,32,64,64]" }
"""
TRAINING = """
    train.steps = 1
    optimizer = { name = "sgd", lr = 0.1 }
"""


@pytest.mark.parametrize("precision", ["f32", "tf32", "bf16", "f16"])
def test_cudnn_takes_every_convolution_on_tensor_cores_where_allowed(project, precision):
    project.write("model.dt", ODD_MODEL)
    plans = []
    for recipe in (RESNET, ODD):
        project.write("recipe.toml", recipe + TRAINING)
        plans.append(project.compile({"target": "cuda", "train.precision": precision}))
    for gpu in GPUS:
        kernels_of_cudnn(gpu, *plans)
