"""Published architectures train and evaluate as they do in PyTorch."""

import copy

import pytest
import torch
from architectures import ARCHITECTURES
from harness import Project, layout
from real_cudnn import GPUS, assert_on_tensor_cores, kernels_of_cudnn, needs_cudnn
from reference import converted, differences, prepare, scalars


@torch.no_grad()
def randomize(model):
    """Zero biases, unit gains and tiny projections would hide wrong gradients."""
    for parameter in model.parameters():
        if parameter.squeeze().dim() > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.add_(0.1 * torch.randn_like(parameter))


def gradient(model, batch, nudge):
    """In f64, with each weight moved by about `nudge` of itself, always in the same direction."""
    model, generator = copy.deepcopy(model).double(), torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.data *= 1 + nudge * torch.randn(parameter.shape, generator=generator).double()
    scalars(model, converted(batch, torch.float64))["loss"].backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


def without_near_ties(build):
    """The first draw in which no ReLU or maximum is so close that rounding could decide it."""
    for seed in range(30):
        torch.manual_seed(seed)
        model, batch = build()
        randomize(model.train())
        below, at, above = (gradient(model, batch, nudge) for nudge in (-1e-6, 0, 1e-6))
        if (below + above - 2 * at).norm() < 1e-5 * at.norm():
            return model, batch
    raise AssertionError("every draw has a near tie; make the model smaller")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def exported(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp(request.param))
    model, batch = without_near_ties(ARCHITECTURES[request.param])
    prepare(project, model, batch)
    return project, model, batch


def test_architecture(exported):
    # The last batch of the evaluation is not full.
    evaluation = {"data.test": "train.safetensors", "eval.batch_size": 4}
    assert not differences(*exported, layout(2, zero=3) | evaluation)


@needs_cudnn
def test_architecture_takes_the_fast_paths_of_a_gpu(exported):
    project = exported[0]
    plan = project.compile({"target": "cuda", "train.precision": "bf16"})
    assert_on_tensor_cores(project.inspect(plan))
    for gpu in GPUS:
        kernels_of_cudnn(gpu, plan)
