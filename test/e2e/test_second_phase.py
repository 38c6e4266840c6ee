"""BERT's second phase starts from the first, with the shipped recipes and a few steps of each."""

import json

import numpy as np
from harness import MODELS, read_safetensors

FIRST, SECOND = 6, 8
LAYER = "bert.encoder.layer.1.intermediate.dense.weight"


def train(project, name, rows, length, settings, *flags):
    rng = np.random.default_rng(length)
    file = project.arrays(
        f"{name}.safetensors",
        input_ids=rng.integers(5, 2000, (rows, length)),
        next_sentence_label=rng.integers(2, size=rows),
    )
    data = {"data.train": str(file), "data.test": str(file), "data.batch_size": rows}
    # The scale doubles every four steps, and the decompositions are those of steps 1, 6 and 11.
    often = {"train.loss_scale.growth_interval": 4, "preconditioner.inv_update_freq": 5}
    recipe = MODELS / "recipes" / f"{name}.toml"
    return project.train(data | often | settings, *flags, recipe=recipe)


def checkpoint(run, step):
    """Each tensor whole, by name."""
    folder = run.path / "checkpoints" / f"step-{step:08}"
    manifest = json.loads((folder / "manifest.json").read_text())
    files = {name: read_safetensors(folder / name) for name in manifest["files"]}
    tensors = {}
    for name, entry in manifest["tensors"].items():
        tensors[name] = np.full(entry["shape"], np.nan)
        for part in entry["parts"]:
            places = [np.r_[*(slice(a, a + n) for a, n in ranges)] for ranges in part["ranges"]]
            tensors[name][np.ix_(*places)] = files[part["file"]][name]
    return tensors


def test_the_second_phase_goes_on_from_all_the_state_of_the_first(project):
    one = {"train.steps": FIRST, "train.loss_scale.init_scale": 64}
    first = train(project, "bert-small", 16, 16, one)
    two = {"train.steps": FIRST + SECOND, "schedule.restart_after": FIRST, "schedule.warmup": 0.5}
    two |= {"optimizer.lr": 0.004, "save.every": 1, "save.keep": 20}
    second = train(project, "bert-phase2-small", 12, 48, two, "--from", first.path)

    lines = second.lines()
    assert [line["step"] for line in lines] == list(range(FIRST + 1, FIRST + SECOND + 1))
    done = np.arange(1, SECOND + 1) / SECOND
    rates = 0.004 * np.where(done < 0.5, done / 0.5, np.sqrt(1 - done))
    np.testing.assert_allclose([line["lr"] for line in lines], rates, rtol=1e-6)
    # Both the scale and its count of good steps go on.
    assert [line["loss_scale"] for line in lines] == [128] * 2 + [256] * 4 + [512] * 2

    old, taken = checkpoint(first, FIRST), checkpoint(second, FIRST)
    assert old.keys() == taken.keys()
    for name in old:
        assert np.array_equal(old[name], taken[name]), name

    # The first step follows LAMB's rule from the old weight and moments, with n = 1.
    new = checkpoint(second, FIRST + 1)
    (m0, m1), (v0, v1) = [[s[f"optimizer/{LAYER}/{slot}"] for s in (old, new)] for slot in "mv"]
    g = (m1 - 0.9 * m0) / 0.1
    assert m0.any() and g.any()
    np.testing.assert_allclose(v1, 0.999 * v0 + 0.001 * g**2, rtol=1e-4)
    w = old[LAYER]
    u = (m1 / 0.1) / (np.sqrt(v1 / 0.001) + 1e-6) + 0.01 * w
    step = rates[0] * np.linalg.norm(w) / np.linalg.norm(u) * u
    np.testing.assert_allclose(w - new[LAYER], step, atol=1e-8)

    # K-FAC keeps the old decomposition until the next is due, and adds to the old factor.
    vectors, factor = [f"optimizer/{LAYER}/inputs/{slot}" for slot in ("vectors", "factor")]
    assert not np.allclose(old[vectors], np.eye(65))
    assert np.array_equal(checkpoint(second, 10)[vectors], old[vectors])
    assert not np.array_equal(checkpoint(second, 11)[vectors], old[vectors])
    # The layer's inputs, from a layer norm, add up to about 0. So the statistics add nothing along
    # that direction, where the first identity matrix goes on decaying.
    along = np.r_[np.ones(64), 0] / 8
    np.testing.assert_allclose(along @ new[factor] @ along, 0.95 ** (FIRST + 1), rtol=1e-2)
