"""models/word_lm.dt against PyTorch's modules, over steps that hand their hidden state on."""

import numpy as np
import pytest
import torch
from harness import MODELS, write_safetensors
from torch import nn

VOCABULARY, WIDTH, DEPTH = 11, 6, 2
ROWS, TIME, BATCHES, STEPS, RATE = 4, 5, 3, 5, 0.5
RECIPE = f"""
[model]
source = "{MODELS / "word_lm.dt"}"
weights = "weights.safetensors"
args = {{ vocabulary = {VOCABULARY}, embedding = {WIDTH}, width = {WIDTH}, dropout = 0 }}
[data]
format = "tokens"
train = "tokens.npy"
test = "tokens.npy"
sequence_length = {TIME}
contiguous = true
batch_size = {ROWS}
[train]
steps = {STEPS}
[optimizer]
name = "sgd"
lr = {RATE}
[eval]
batch_size = 1
metrics = [{{ name = "perplexity" }}]
"""


class WordModel(nn.Module):
    def __init__(self, cell, tied):
        super().__init__()
        kind, *nonlinearity = cell.split("_")
        self.encoder = nn.Embedding(VOCABULARY, WIDTH)
        self.rnn = getattr(nn, kind.upper())(WIDTH, WIDTH, DEPTH, *nonlinearity, batch_first=True)
        self.decoder = nn.Linear(WIDTH, VOCABULARY)
        if tied:
            self.decoder.weight = self.encoder.weight

    def forward(self, words, targets, hidden):
        outputs, hidden = self.rnn(self.encoder(words), hidden)
        loss = nn.functional.cross_entropy(self.decoder(outputs).flatten(0, 1), targets.flatten())
        return loss, [h.detach() for h in hidden] if isinstance(hidden, tuple) else hidden.detach()


@pytest.mark.parametrize(
    ("cell", "tied"), [("lstm", False), ("gru", True), ("rnn_tanh", False), ("rnn_relu", True)]
)
def test_losses_and_weights_across_an_epochs_end(project, cell, tied):
    torch.manual_seed(0)
    model, tokens = WordModel(cell, tied), torch.randint(VOCABULARY, (ROWS * BATCHES * TIME + 1,))
    first = {name: x.numpy().copy() for name, x in model.state_dict().items()}
    write_safetensors(project.path / "weights.safetensors", first)
    np.save(project.path / "tokens.npy", tokens.numpy())
    project.write("recipe.toml", RECIPE)
    run = project.train({"model.args.cell": cell, "model.args.tied": tied})

    words, targets = (part.view(ROWS, BATCHES, TIME) for part in (tokens[:-1], tokens[1:]))
    optimizer, losses, hidden = torch.optim.SGD(model.double().parameters(), RATE), [], None
    for step in range(STEPS):
        batch = step % BATCHES
        loss, hidden = model(words[:, batch], targets[:, batch], hidden if batch else None)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

    assert run.losses() == pytest.approx(losses, rel=1e-5)
    weights = run.weights()
    assert weights.keys() == first.keys()
    for name, x in model.state_dict().items():
        np.testing.assert_allclose(weights[name], x.numpy(), atol=2e-6, err_msg=name)
    # One stream of evaluation reads the whole text as one sequence.
    whole, _ = model(tokens[None, :-1], tokens[None, 1:], None)
    assert run.lines("test")[0]["perplexity"] == pytest.approx(whole.exp().item(), rel=1e-5)
