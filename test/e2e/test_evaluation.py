"""The metrics of [eval], `dtc evaluate` and `dtc predict`."""

import contextlib
import json

import numpy as np
import pytest
from harness import layout, read_safetensors, set_flags
from simulator import CUDA, needs_simulator, simulated

ROWS, TOKENS, CLASSES = 75, 3, 6
MODEL = """
    from nn import cross_entropy

    module Net():
        w = Parameter(zeros(6))

        def forward(scores, labels, text, image):
            logits = scores + w
            loss = cross_entropy(logits.reshape(-1, 6), labels.reshape(-1))
            guess = logits.argmax(2)
            return {"loss": loss, "logits": logits, "guess": guess, "a": text, "b": image,
                    "kind": (2 * text[:, 0]).floor().long()}
    """
RECIPE = """
    model.source = "model.dt"
    data = { train = "train.safetensors", validation = "train.safetensors", batch_size = 6 }
    train.steps = 2
    optimizer.lr = 0
    eval.metrics = [
      { name = "top_k", labels = "labels", k = [1, 3] },
      { name = "perplexity" },
      { name = "retrieval", queries = "a", keys = "b", k = [1, 20] },
      { name = "retrieval", queries = "b", keys = "a", k = 5, normalize = false, prefix = "back_" },
      { name = "retrieval", queries = "a", keys = "b", labels = "kind", k = 2, prefix = "kind_" },
    ]
    """


def make_data():
    """With ties between classes and between keys, and fewer labels in the later rows."""
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=(ROWS, TOKENS))
    labels[random.random(labels.shape) < np.linspace(0, 1, ROWS)[:, None]] = -100
    text = random.normal(size=(ROWS, 5))
    image = text + random.normal(size=text.shape)
    image[40:50] = image[10:20]
    scores = random.integers(4, size=(ROWS, TOKENS, CLASSES)) * 1.0
    return {"scores": scores, "labels": labels, "text": text, "image": image}


DATA = make_data()


def places(scores, wanted):
    """Where `wanted` comes in each row when that is sorted, from 1."""
    return (np.argsort(-scores, kind="stable") == wanted[:, None]).argmax(1) + 1


def expected_metrics():
    valid = DATA["labels"] >= 0
    scores, labels = DATA["scores"][valid], DATA["labels"][valid]
    loss = np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(labels)), labels])
    text, image = DATA["text"], DATA["image"]
    cosines = (text[:, None] * image).sum(2) / np.linalg.norm(image, axis=1)
    forth, back = places(cosines, np.arange(ROWS)), places(image @ text.T, np.arange(ROWS))
    kinds = np.floor(2 * text[:, 0])
    alike = (kinds[np.argsort(-cosines, kind="stable")] == kinds[:, None]).argmax(1) + 1
    return {
        "loss": loss,
        "perplexity": np.exp(loss),
        **{f"top_{k}": np.mean(places(scores, labels) <= k) for k in (1, 3)},
        **{f"retrieval_at_{k}": np.mean(forth <= k) for k in (1, 20)},
        "mean_rank": forth.mean(),
        "median_rank": np.median(forth),
        "back_retrieval_at_5": np.mean(back <= 5),
        "back_mean_rank": back.mean(),
        "back_median_rank": np.median(back),
        "kind_retrieval_at_2": np.mean(alike <= 2),
        "kind_mean_rank": alike.mean(),
    }


@pytest.fixture(scope="module")
def job(shared_project):
    shared_project.write("model.dt", MODEL)
    shared_project.write("recipe.toml", RECIPE)
    shared_project.arrays(**DATA)
    return shared_project


@pytest.fixture(scope="module")
def run(job):
    settings = {"optimizer.lr": 0.5, "eval.every": 1, "save.every": 1, **layout(2, zero=3)}
    return job.train({**settings, "save.best.metric": "retrieval_at_20", "save.best.mode": "max"})


def evaluation(job, *arguments):
    return [json.loads(line) for line in job.run("dtc", "evaluate", *arguments).stdout.splitlines()]


@pytest.mark.parametrize(
    "settings",
    [
        {"eval.batch_size": 100},
        {"eval.batch_size": 7, **layout(3, zero=3)},
        pytest.param({"eval.batch_size": 32, **layout(2), **CUDA}, marks=needs_simulator),
    ],
)
def test_metrics_are_those_of_the_whole_set_on_any_layout(job, settings):
    with simulated() if "target" in settings else contextlib.nullcontext():
        (line,) = job.train(settings).lines("validation")
    expected = expected_metrics()
    assert {name: line[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_a_checkpoint_is_evaluated_as_it_was_in_training(job, run):
    logged = [{k: v for k, v in line.items() if k != "epoch"} for line in run.lines("validation")]
    assert evaluation(job, run.path) == logged[1:]
    other = set_flags({**layout(1), "optimizer.name": "sgd"})
    (line,) = evaluation(job, f"{run.path}:best", "--data", "train.safetensors", *other)
    assert line == pytest.approx({**logged[0], "split": "test"}, rel=1e-5)
    (line,) = evaluation(job, "recipe.toml")
    assert (line["step"], line["loss"]) == (0, pytest.approx(expected_metrics()["loss"], rel=1e-5))


def test_outputs_are_written_in_the_order_of_the_data_which_needs_no_labels(job, run):
    job.arrays("unlabelled.safetensors", scores=DATA["scores"][:17])
    flags = ["--data", "unlabelled.safetensors", "--outputs", "logits,guess"]
    job.run("dtc", "predict", run.path, *flags, "-o", "out.safetensors")
    logits = DATA["scores"][:17].astype(np.float32) + run.weights()["w"]
    written = read_safetensors(job.path / "out.safetensors")
    np.testing.assert_equal(written, {"logits": logits, "guess": logits.argmax(2)})
    assert (written["logits"].dtype, written["guess"].dtype) == (np.float32, np.int64)


def test_an_output_never_replaces_what_it_is_made_from(job, run):
    data = job.arrays("precious.safetensors", scores=DATA["scores"])
    shard = max(run.path.glob("checkpoints/*/rank-*"))
    before = data.read_bytes(), shard.read_bytes()
    flags = ["--data", data, "--outputs", "logits", "-o", data.name]
    assert "would be lost" in job.error("dtc", "predict", run.path, *flags)
    assert "a part of the checkpoint" in job.error("dtc", "weights", run.path, "-o", shard)
    assert (data.read_bytes(), shard.read_bytes()) == before


def test_a_budget_leaves_the_output_of_evaluate_json(job, run):
    assert evaluation(job, run.path, "--set", "memory.budget=1GiB") == evaluation(job, run.path)


def test_what_the_model_does_not_have_is_named(job, run):
    for metric, words in {
        '{name = "top_k", labels = "label"}': "did you mean 'labels'",
        '{name = "top_k", labels = "text"}': "top-k needs an integer for each row",
        '{name = "perplexity", loss = "logits"}': "needs the mean loss of a token",
        '{name = "retrieval", queries = "a", keys = "logits"}': "the keys are f32[6,3,6]",
        '{name = "retrieval", queries = "loss", keys = "a"}': "needs a row for each",
        '{name = "retrieval", queries = "a", keys = "b", labels = "guess"}': "one integer for each",
        '{name = "retrieval", keys = "a"}': "queries: expected the name",
        '{name = "perplexity"}, {name = "perplexity"}': "would be reported twice",
        '{name = "bleu"}': 'expected "top_k"',
    }.items():
        flags = ["--set", f"eval.metrics=[{metric}]", "-o", "unused"]
        message = job.error("dtc", "compile", "recipe.toml", *flags)
        assert "eval.metrics." in message
        assert words in message
    assert "--outputs" in job.error("dtc", "predict", run.path, "-o", "unused")
    assert "data.test: missing" in job.error("dtc", "evaluate", run.path, "--split", "test")
    assert "excludes" in job.error("dtc-run", "plan", "--evaluate", "--resume")
