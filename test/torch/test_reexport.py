"""A run outlives another export of its model, and notices one of another model."""

import numpy as np
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self, rank, bend, scale):
        super().__init__()
        self.down, self.up, self.bend = nn.Linear(200, rank), nn.Linear(rank, 200), bend
        torch.manual_seed(0)
        self.base = nn.Linear(200, 200).requires_grad_(False)
        self.register_buffer("scale", torch.full((200,), scale), persistent=False)

    def forward(self, x):
        return (self.base(self.up(self.bend(self.down(x)))) * self.scale).square().mean()


def export(project, rank=4, bend=torch.tanh, scale=1.0):
    program = torch.export.export(Net(rank, bend, scale), (), {"x": torch.ones(4, 200)})
    torch.export.save(program, project.path / "model.pt2")


def test_an_archive_is_known_by_its_graph_its_constants_and_its_frozen_weights(project):
    project.arrays(x=np.ones((4, 200)))
    settings = {"data.train": "train.safetensors", "data.batch_size": 4, "train.steps": 3}
    export(project)
    run = project.train(settings, "--stop-after", 1, recipe="model.pt2")
    resume = ["dtc", "train", "model.pt2", "--out", run.path, "--resume"]
    for change in ({"bend": torch.sin}, {"scale": 2.0}):
        export(project, **change)
        assert "model.pt2: model.source has changed" in project.error(*resume)
    export(project)
    assert project.run(*resume).stderr == ""

    trained = run.weights()
    export(project, rank=16)
    np.testing.assert_equal(run.weights(), trained)
