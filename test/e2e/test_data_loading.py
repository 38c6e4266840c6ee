"""Order, splits, damage and names: what holds for data of any format, on any layout."""

import json

import numpy as np
import pytest
from data_files import encoded, load, load_all, pixels, recipe, refusal, save, save_tar
from harness import Run, layout
from numpy.testing import assert_allclose, assert_array_equal
from simulator import CUDA, needs_simulator, simulated

CLASSIFIER = """
    from nn import Linear
    from nn.functional import cross_entropy

    module Model(classes):
        head = Linear(3 * 4 * 4, classes)

        def forward(image, label, mix_label, mix_weight):
            logits = head(image.flatten(1))
            own, other = [cross_entropy(logits, y, reduction="none") for y in (label, mix_label)]
            loss = (mix_weight * own + (1 - mix_weight) * other).mean()
            return {"loss": loss, "labels": label.float().sum()}
    """
TRAINING = (
    'model.args.classes = "data.classes"\ntrain.steps = 6\noptimizer = {name = "sgd", lr = 0.1}'
)
AUGMENTATION = [
    {"name": "random_resized_crop", "size": 4},
    {"name": "flip"},
    {"name": "rand_augment"},
    {"name": "normalize", "mean": 0.5, "std": 0.25},
    {"name": "mixup", "alpha": 0.5},
]
FOLDERS = {"format": "image_folder", "train": "images", "batch_size": 7, "transforms": AUGMENTATION}


@pytest.fixture
def folders(project):
    """Three classes of seven images of many sizes."""
    project.write("model.dt", CLASSIFIER)
    for n in range(21):
        save(project, f"images/{'abc'[n % 3]}/{n}.jpg", encoded(pixels(n, 9 + n, 30 - n), "JPEG"))
    return project


def damage(project):
    """Spoils one image of class 1 and two of class 2."""
    save(project, "images/b/1.jpg", (project.path / "images/b/1.jpg").read_bytes()[:-20])
    save(project, "images/c/2.jpg", b"")
    save(project, "images/c/5.jpg", encoded(pixels(0))[:-30])


def test_batches_depend_on_seed_and_position_alone(folders):
    whole = load(folders, "--batches", 6, workers=1, **FOLDERS)
    late = load(folders, "--step", 3, "--batches", 4, workers=5, prefetch=3, **FOLDERS)
    for field in whole:
        assert_array_equal(late[field], whole[field][14:])
    reseeded = load(folders, "--batches", 6, rest="seed = 1", shuffle=False, **FOLDERS)["image"]
    in_order = load(folders, "--batches", 6, shuffle=False, **FOLDERS)["image"]
    assert not np.array_equal(reseeded, in_order)
    assert not np.array_equal(in_order[:21], in_order[21:])


def test_skipping_and_augmenting_give_the_same_run_on_any_layout(folders):
    damage(folders)
    recipe(folders, TRAINING, test="images", on_damage="skip", **FOLDERS)
    alone = folders.train()
    plan = folders.compile({**layout(3), "train.accumulate": 2})
    folders.run("dtc-run", plan, "--out", "spread", "--stop-after", 2)
    result = folders.run("dtc-run", plan, "--out", "spread", "--resume")
    spread = Run(folders, folders.path / "spread")
    assert_allclose(spread.losses(), alone.losses(), rtol=1e-5)
    for run in (alone, spread):
        (line,) = run.lines("test")
        assert line["labels"] == 6 * 1 + 5 * 2
        assert line["loss"] == pytest.approx(alone.lines("test")[0]["loss"], rel=1e-5)
    for name in ("b/1.jpg: the JPEG image is truncated", "c/2.jpg: the image is empty", "c/5.jpg"):
        assert name in result.stderr
    assert (alone.path / "classes.txt").read_text() == "a\nb\nc\n"


@needs_simulator
def test_gpus_get_the_same_batches(folders):
    recipe(folders, TRAINING, validation=0.25, **FOLDERS)
    expected = folders.train()
    with simulated():
        run = folders.train({**CUDA, **layout(2)})
    for split in ("train", "validation"):
        losses = [[line["loss"] for line in one.lines(split)] for one in (run, expected)]
        assert_allclose(*losses, rtol=1e-5)


def test_damage_stops_the_run_at_its_batch(folders):
    damage(folders)
    recipe(folders, TRAINING, shuffle=False, **FOLDERS)
    message = folders.error("dtc", "train", "recipe.toml", "--out", "run")
    assert message.startswith(f"error: {folders.path}/images/b/1.jpg: the JPEG image is truncated")
    assert (folders.path / "run/metrics.jsonl").read_text().count('"train"') == 1


def test_a_recipe_compiles_without_its_data(project):
    project.write("model.dt", CLASSIFIER)
    recipe(project, TRAINING, classes=10, validation=0.1, **FOLDERS)
    assert project.inspect(project.compile())["parameters"] == 48 * 10 + 10


def test_the_loaders_memory_is_planned(folders):
    folders.write(
        "model.dt",
        """
        from nn import Linear

        module Model(classes):
            head = Linear(3, classes)

            def forward(image):
                return head(image.mean((2, 3))).mean()
        """,
    )
    keys = FOLDERS | {"transforms": [{"name": "resize", "size": [500, 500]}], "prefetch": 6}
    recipe(folders, TRAINING, **keys)
    plan = folders.compile({"memory.budget": "1GiB"})
    folders.run("dtc-run", plan, "--out", "run")
    costs, (peak,) = (
        folders.inspect(plan),
        Run(folders, folders.path / "run").summary()["peak_bytes"],
    )
    assert 6 * 7 * 3_000_000 < peak - costs["planned_bytes"][0] < costs["overhead_bytes"][0]
    budget = f"memory.budget={peak - 1}"
    assert "memory.budget" in folders.error(
        "dtc", "compile", "recipe.toml", "-o", plan, "--set", budget
    )


def test_a_run_is_evaluated_on_some_classes_without_its_training_data(folders):
    recipe(folders, TRAINING, validation=0.2, **FOLDERS)
    run = folders.train()
    (folders.path / "images").rename(folders.path / "new")
    (folders.path / "new/a").rename(folders.path / "unused")
    line = json.loads(folders.run("dtc", "evaluate", run.path, "--data", "new").stdout)
    assert (line["examples"], line["labels"]) == (14, 7 * 1 + 7 * 2)


def test_a_cut_archive_is_reported_or_read_as_far_as_it_goes(project):
    members = {f"{n}.png": encoded(pixels(n)) for n in range(4)}
    whole = save_tar(project, "a.tar", members).read_bytes()
    save(project, "b.tar", whole[:2600])
    message = refusal(project, "*.tar", format="image_text")
    assert message.startswith("b.tar: byte 2600: the archive is truncated inside '2.png'")
    assert len(load_all(project, "*.tar", format="image_text", on_damage="skip")["image"]) == 6
    message = refusal(project, "a.tar", format="image_text", sequence_length=4)
    assert message.startswith("a.tar: sample '0' at byte 0: it has no txt file")


def test_a_validation_fraction_is_spread_over_the_file(project):
    project.arrays(y=np.arange(100))
    keys = {"train": "train.safetensors", "validation": 0.1, "batch_size": 90}
    held = load(project, "--split", "validation", **keys)["y"]
    assert list(held // 10) == list(range(10))
    assert sorted([*held, *load(project, rest="seed = 5", **keys)["y"]]) == list(range(100))


def test_each_row_of_contiguous_streams_continues_in_the_next_batch(project):
    np.save(project.path / "tokens.npy", np.arange(41))
    keys = {"format": "tokens", "train": "tokens.npy", "sequence_length": 2, "batch_size": 3}
    keys |= {"contiguous": True, "validation": 0.35}
    starts = load(project, "--batches", 5, **keys)["input_ids"][:, 0].reshape(5, 3)
    assert starts.tolist() == [[0, 8, 16], [2, 10, 18], [4, 12, 20], [6, 14, 22], [0, 8, 16]]
    held = load(project, "--split", "validation", "--batches", 5, **keys)["input_ids"][:, 0]
    assert held.tolist() == [26, 32, 36, 28, 34, 38, 30]


def test_a_run_keeps_its_vocabulary_and_a_later_one_uses_it(project):
    project.write(
        "model.dt",
        """
        from nn import Embedding

        module Model(words):
            table = Embedding(words, 1)

            def forward(input_ids):
                return {"loss": table(input_ids).mean(), "token": input_ids.float().sum()}
        """,
    )
    project.write("first.txt", "b b b a a c")
    project.write("second.txt", "c d b a")
    rest = 'model.args.words = "data.vocabulary_size"\ntrain.steps = 2'
    keys = {"format": "text", "sequence_length": 1, "batch_size": 1, "shuffle": False}
    recipe(project, rest, train="first.txt", **keys)
    plan = project.compile()
    project.run("dtc-run", plan, "--out", "first")
    assert (project.path / "first/vocabulary.txt").read_text() == "<unk>\n<eos>\nb\na\nc\n"
    later = ["--from", "first", "--set", "data.train=second.txt", "--set", "train.steps=4"]
    project.run("dtc-run", plan, "--out", "second", *later)
    lines = (project.path / "second/metrics.jsonl").read_text().splitlines()
    assert '"token": 4' in lines[0] and '"token": 0' in lines[1]


def test_masking_is_berts_and_is_drawn_afresh_each_epoch(project):
    tokens = np.random.default_rng(0).integers(5, 1000, (200, 50), np.int32)
    tokens[:, 0], tokens[:, 41:] = 1, 0
    project.arrays(input_ids=tokens)
    mask = {"name": "mask_tokens", "mask_id": 4, "vocabulary_size": 1000, "special": [0, 1]}
    keys = {"train": "train.safetensors", "batch_size": 200, "shuffle": False}
    batch = load(project, "--batches", 2, transforms=[mask | {"max_predictions": 8}], **keys)
    original, chosen = np.tile(tokens, (2, 1)), batch["labels"] != -100
    assert (chosen.sum(1) == 6).all() and not chosen[original < 2].any()
    assert_array_equal(np.where(chosen, batch["labels"], batch["input_ids"]), original)
    assert (batch["input_ids"][chosen] == 4).mean() == pytest.approx(0.8, abs=0.03)
    assert (batch["input_ids"] == original)[chosen].mean() == pytest.approx(0.1, abs=0.02)
    assert (chosen[:200] & chosen[200:]).sum() < 0.2 * chosen[:200].sum()
    assert_array_equal(batch["masked_positions"][:, :6].ravel(), chosen.nonzero()[1])
    assert_array_equal(batch["masked_labels"][:, :6].ravel(), original[chosen])
    assert (batch["masked_labels"][:, 6:] == -100).all()


MASK = {"name": "mask_tokens", "mask_id": 1, "vocabulary_size": 9, "probability": 0.5}


def test_masking_leaves_alone_what_the_data_marks_as_padding_or_special(project):
    places = np.tile(np.arange(12), (50, 1))
    project.arrays(input_ids=places, real=places < 7, special_tokens_mask=np.int32(places == 0))
    keys = {"train": "train.safetensors", "batch_size": 50, "inputs": {"attention_mask": "real"}}
    chosen = load(project, "--fields", "labels", transforms=[MASK], **keys)["labels"] != -100
    assert (chosen.sum(1) == 3).all() and set(places[chosen]) == set(range(1, 7))


@pytest.mark.parametrize(
    ("inputs", "transform", "missing"),
    [
        ("image, label", {"name": "mixup", "alpha": 1}, "without 'mix_label'"),
        ("image, label, mix_label", {"name": "mixup", "alpha": 1}, "without 'mix_weight'"),
        ("input_ids", MASK, "does not use 'labels'"),
    ],
)
def test_a_model_must_take_the_targets_that_a_transform_makes(project, inputs, transform, missing):
    project.arrays(image=np.ones((2, 5, 5)), label=np.arange(2), input_ids=np.ones((2, 3), int))
    project.write(
        "model.dt",
        f"""
        module Model():
            w = Parameter(ones(1))

            def forward({inputs}):
                return sum([(w * float(x)).mean() for x in [{inputs}]])
        """,
    )
    keys = {"train": "train.safetensors", "batch_size": 2, "transforms": [transform]}
    file = recipe(project, "train.steps = 1", **keys)
    assert missing in project.error("dtc", "train", file, "--out", "run")


def test_channels_that_could_come_first_or_last_must_be_stated(project):
    bands = np.random.default_rng(0).normal(size=(1, 8, 8, 6)).astype(np.float32)
    project.arrays(x=bands)
    keys = {"transforms": [{"name": "flip"}, {"name": "center_crop", "size": 6}]}
    assert "data.channels" in refusal(project, "train.safetensors", **keys)
    last = load_all(project, "train.safetensors", channels=6, **keys)["x"]
    assert_array_equal(last, np.moveaxis(bands, 3, 1)[..., 1:7, 1:7])
    first = load_all(project, "train.safetensors", channels=8, **keys)["x"]
    assert_array_equal(first, bands[:, :, 1:7])


def test_mixup_blends_two_examples_by_a_beta_weight(project):
    project.arrays(x=np.arange(5.0).reshape(5, 1, 1), y=np.arange(5))
    mixup = [{"name": "mixup", "alpha": 0.5}]
    keys = {"train": "train.safetensors", "batch_size": 5, "transforms": mixup}
    batch = load(project, "--batches", 2000, **keys)
    weight = batch["mix_weight"]
    expected = weight * batch["y"] + (1 - weight) * batch["mix_label"]
    assert_allclose(batch["x"].ravel(), expected, atol=1e-6)
    assert ((batch["y"] != batch["mix_label"]) | (weight == 1)).all()
    # Beta(1/2, 1/2) is the arcsine distribution.
    quantiles = np.linspace(0.1, 0.9, 9)
    assert_allclose(np.quantile(weight, quantiles), np.sin(quantiles * np.pi / 2) ** 2, atol=0.04)
    plain = load_all(project, "train.safetensors", **keys)
    assert (plain["mix_weight"] == 1).all() and (plain["mix_label"] == plain["y"]).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"transforms": [{"name": "flipp"}]}, "did you mean 'flip'?"),
        ({"transforms": [{"name": "resize"}]}, "data.transforms.0.size: missing"),
        ({"transforms": [{"name": "flip", "p": 1}]}, "data.transforms.0.p: unknown key"),
        ({"transforms": AUGMENTATION[::-1]}, "mixup must be the last"),
        ({"transforms": [{"name": "flip"}]}, "they need images of bytes or floats"),
        ({"sequence_length": 8}, 'the format "arrays" has no use for this key'),
        ({"fields": {"label": "y"}}, "data.fields.label: it has no effect without mixup"),
        ({"on_damage": "skip"}, "data.on_damage: it has no effect without a format"),
        ({"validation": 1.5}, "expected a path, or a fraction"),
        ({"validation": 0.01}, "leaves none for validation"),
    ],
)
def test_keys_that_cannot_be_honoured_are_refused(project, keys, message):
    project.arrays(y=np.arange(10))
    file = recipe(project, train="train.safetensors", **keys)
    assert message in project.error("dtc", "data", file)
