"""model.weights: files, rules, messages, and the way back in for `dtc weights`."""

import json
import shutil

import numpy as np
import pytest
from harness import ROOT, layout, read_safetensors, set_flags, write_safetensors

RANDOM = np.random.default_rng(0)
CASES = ROOT / "test" / "conformance" / "cases"
SHAPES = {"a.weight": (5, 3), "a.bias": (5,), "head.weight": (2, 5), "head.bias": (2,)}


def values(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def tensors(shapes=SHAPES):
    return {name: values(*shape) for name, shape in shapes.items()}


def prepare(project, shapes, file, keys="", body=""):
    """A model with the given parameters, which training at a rate of 0 leaves as loaded."""
    named = ", ".join(
        f'"{name}": Parameter(randn({list(shape)}))' for name, shape in shapes.items()
    )
    project.write(
        "net.dt",
        f"""
        module Net(**parameters):
            {body or "pass"}
            def forward(x):
                return x.mean() * sum([p.square().sum() for p in parameters.values()])

        def Model():
            return Net(**{{{named}}})
        """,
    )
    project.arrays(x=np.ones((6, 1)))
    write_safetensors(project.path / "w.safetensors", file)
    project.write(
        "recipe.toml",
        f"""
        data = {{ train = "train.safetensors", batch_size = 6 }}
        train.steps = 1
        optimizer = {{ name = "sgd", lr = 0.0 }}
        [model]
        source = "net.dt"
        weights = "w.safetensors"
        {keys}
        """,
    )


def rules(*items):
    return f"weight_rules = [{', '.join('{ ' + item + ' }' for item in items)}]"


def assert_equal(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, err_msg=name)


def refusal(project, settings=None):
    return project.error("dtc", "compile", "recipe.toml", "-o", "plan", *set_flags(settings))


def write_shards(folder, file, index="model.safetensors.index.json"):
    folder.mkdir()
    places = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(file)}
    for shard in set(places.values()):
        write_safetensors(folder / shard, {k: v for k, v in file.items() if places[k] == shard})
    (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": places}))


@pytest.mark.parametrize("settings", [layout(1), layout(3, zero=3)], ids=["single", "zero3"])
def test_the_first_step_sees_the_file(project, settings):
    file = tensors()
    prepare(project, SHAPES, file)
    run = project.train(settings)
    assert_equal(run.weights(), file)
    assert run.losses() == pytest.approx([sum((x**2).sum() for x in file.values())], rel=1e-6)


def test_init_does_not_compute_what_is_loaded(project):
    prepare(project, SHAPES, tensors(), 'fresh = ["head.bias"]')
    text = project.run("dtc", "compile", "recipe.toml", "--emit", "import").stdout
    init = text[text.index('program "init"') : text.index('program "train"')]
    assert [name for name in SHAPES if name in init] == ["head.bias"]


def test_narrow_floats_are_widened_exactly(project):
    half, wide = values(4, 3).astype(np.float16), values(7)
    brain = (wide.view(np.uint32) >> 16).astype(np.uint16).view(np.int16)
    prepare(project, {"h": (4, 3), "b": (7,)}, {"h": half, "b": brain})
    path = project.path / "w.safetensors"
    path.write_bytes(path.read_bytes().replace(b'"dtype": "I16"', b'"dtype":"BF16"'))
    expected = {"h": half, "b": (wide.view(np.uint32) & 0xFFFF0000).view(np.float32)}
    assert_equal(project.train(layout(2, zero=3)).weights(), expected)


@pytest.mark.parametrize(
    ("index", "path"),
    [
        ("model.safetensors.index.json", "hub/model.safetensors.index.json"),
        ("model.safetensors.index.json", "hub"),
        ("INDEX.JSON", "hub/INDEX.JSON"),
        ("unet.safetensors.index.json", "hub/"),
    ],
)
def test_shards_load_through_their_index(project, index, path):
    file = tensors()
    prepare(project, SHAPES, {})
    write_shards(project.path / "hub", file, index)
    assert_equal(project.train({"model.weights": path}).weights(), file)


def test_a_folder_of_links_loads_like_a_model_hubs_cache(project):
    file = tensors()
    prepare(project, SHAPES, file)
    (project.path / "hub").mkdir()
    (project.path / "w.safetensors").rename(project.path / "blob")
    (project.path / "hub" / "any.safetensors").symlink_to("../blob")
    assert_equal(project.train({"model.weights": "hub"}).weights(), file)


@pytest.mark.parametrize("settings", [layout(1), layout(4, zero=3)], ids=["single", "zero3"])
def test_rules_rename_join_split_and_transpose_in_order(project, settings):
    file = tensors(
        {f"old.{i}.{part}.weight": (3, size) for i in (0, 1) for part, size in (("q", 4), ("k", 2))}
        | {f"old.{i}.{part}.bias": (size,) for i in (0, 1) for part, size in (("q", 4), ("k", 2))}
        | {"fused": (7, 3), "pair": (2, 3, 6), "junk.mask": (2,)}
    )
    expected = {
        f"blocks.{i}.qk.{kind}": np.concatenate([file[f"old.{i}.{p}.{kind}"].T for p in "qk"])
        for i in (0, 1)
        for kind in ("weight", "bias")
    }
    expected |= {"big": file["fused"][:5], "small": file["fused"][5:]}
    left, right = np.split(file["pair"], 2, axis=-1)
    expected |= {"stacked": np.concatenate([right, left], axis=1).swapaxes(1, 2)}
    keys = rules(
        'from = "junk.*", drop = true',
        'from = "old.*", to = "blocks.*"',
        'from = ["*.q.*", "*.k.*"], to = "*.qk.*", concat = 0, transpose = true',
        'from = "fused", to = ["big", "small"], split = 0',
        'from = "pair", to = ["left", "right"], split = -1',
        'from = ["right", "left"], to = "stacked", concat = 1',
        'from = "stacked", to = "stacked", transpose = true',
    )
    prepare(project, {name: x.shape for name, x in expected.items()}, file, keys)
    assert_equal(project.train(settings).weights(), expected)


def test_a_split_cuts_across_what_a_concat_joined(project):
    file = {"a": values(3, 2), "b": values(5, 2).astype(np.float16)}
    keys = rules(
        'from = ["a", "b"], to = "ab", concat = 0',
        'from = "ab", to = ["x", "y"], split = 1, transpose = true',
    )
    prepare(project, {"x": (2, 4), "y": (2, 4)}, file, keys)
    x, y = np.split(np.concatenate([file["a"], file["b"]]).T, 2, axis=1)
    assert_equal(project.train(layout(3, zero=3)).weights(), {"x": x, "y": y})


def test_fresh_tensors_keep_the_models_own_values(project):
    file = tensors(SHAPES | {"head.weight": (9, 5), "head.extra": (1,)})
    del file["head.bias"]
    prepare(project, SHAPES, file, 'fresh = ["head.*"]')
    own = project.train({"model.weights": "", "model.fresh": []}).weights()
    assert_equal(project.train().weights(), own | {k: file[k] for k in ("a.weight", "a.bias")})


def test_optimizer_state_starts_from_the_loaded_weights(project):
    file = tensors()
    prepare(project, SHAPES, file)
    project.write(
        "double.dt",
        """
        optimizer double(w, g, lr=0.0):
            state first = w
            w = w + first - lr * g
        """,
    )
    settings = layout(2, zero=3) | {"optimizer.name": "double", "optimizer.source": "double.dt"}
    assert_equal(project.train(settings).weights(), {k: 2 * x for k, x in file.items()})


TIED = 'twin = parameters["table"]'


@pytest.mark.parametrize("names", [["table"], ["twin"], ["table", "twin"]])
def test_any_name_loads_a_tied_tensor(project, names):
    table = values(4, 3)
    prepare(project, {"table": (4, 3)}, dict.fromkeys(names, table), body=TIED)
    assert_equal(project.train().weights(), {"table": table, "twin": table})


@pytest.mark.parametrize("shape", [(4, 3), (700, 300)])
def test_tied_names_must_not_differ_in_the_file(project, shape):
    file = {"table": values(*shape)}
    file["twin"] = file["table"].copy()
    file["twin"][shape[0] // 2, -1] += 1
    prepare(project, {"table": shape}, file, body=TIED)
    message = refusal(project)
    assert "tied in the model, but not in the file" in message
    assert "table" in message and "twin" in message


def test_one_error_names_all_that_does_not_fit(project):
    file = {
        "a.weight": values(3, 5),
        "a.bias": np.zeros(5, np.int8),
        "head.weight": values(9, 5),
        "fc.bias": values(2),
    }
    prepare(project, SHAPES, file)
    first, *lines = refusal(project).splitlines()
    assert "recipe.toml:6:" in first and first.endswith("w.safetensors does not fit the model")
    assert [line.strip() for line in lines] == [
        "missing from the file:",
        "head.bias: f32[2]",
        "unexpected in the file:",
        "fc.bias: f32[2]",
        "of another shape or type:",
        "a.weight: f32[3,5], but the model has f32[5,3]",
        "a.bias: i8[5], but the model has f32[5]",
        "head.weight: f32[9,5], but the model has f32[2,5]",
        'hint: to rename, add { from = "fc.*", to = "head.*" } to model.weight_rules',
        'hint: to transpose, add { from = "a.weight", to = "a.weight", transpose = true } to '
        "model.weight_rules",
        'hint: to leave a tensor of the file out, add { from = "fc.bias", drop = true } to '
        "model.weight_rules",
        "hint: to start a tensor from the model's own values, as for a new head, name it in "
        "model.fresh",
    ]


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: f"module.{name}",
        lambda name: name.removeprefix("net."),
        lambda name: name.replace("norm.weight", "norm.gamma"),
        lambda name: name.replace("net.blocks", "encoder.layer"),
    ],
    ids=["prefixed", "unprefixed", "suffix", "other-prefix"],
)
def test_the_suggested_rule_makes_the_file_fit(project, rename):
    shapes = {f"net.blocks.{i}.{part}.weight": (2,) for i in range(13) for part in ("norm", "fc")}
    prepare(project, shapes, {rename(name): x for name, x in tensors(shapes).items()})
    message = refusal(project)
    assert len(message.splitlines()) < 35
    rule = message[message.index("to rename, add {") :].splitlines()[0]
    rule = rule[rule.index("{") : rule.index("}") + 1]
    project.compile(None, "--set", f"model.weight_rules=[{rule}]")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (rules('from = "b.*", to = "c.*"'), "weight_rules.0.from: 'b.*' matches no tensor of"),
        (rules('from = "a.*", to = "head.*"'), "'a.bias' and 'head.bias' would both be"),
        (rules('from = ["a.*", "b.*"], to = "c.*", concat = 0'), "has no 'b.bias'"),
        (rules('from = ["a.*", "head.*"], to = "c.*", concat = 0'), "cannot join 'a.weight'"),
        (rules('from = ["a.*", "head.*"], to = "c.*", concat = 1'), "has no dimension 1"),
        (rules('from = "a.bias", to = ["x", "y"], split = 0'), "neither 2 equal parts nor"),
        (rules('from = "a.*", to = "b.*", drop = true'), "takes only 'from'"),
        (rules('from = "a.*"'), "weight_rules.0.to"),
        ('fresh = ["head"]', "model.fresh: 'head' matches no parameter or buffer; a glob"),
    ],
)
def test_a_bad_rule_is_named(project, keys, cause):
    prepare(project, SHAPES, tensors(), keys)
    message = refusal(project)
    assert "recipe.toml:7:" in message and cause in message


@pytest.mark.parametrize("keys", ['fresh = ["a.*"]', rules('from = "a", to = "b"')])
def test_rules_without_weights_are_refused(project, keys):
    prepare(project, SHAPES, tensors(), keys)
    assert "model.weights, which is not set" in refusal(project, {"model.weights": ""})


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("model.safetensors.index.json", None, "holds part-0.safetensors, part-1.safetensors"),
        ("model.safetensors.index.json", b'{"weight_map": {', "index.json: not valid JSON"),
        ("model.safetensors.index.json", b"[]", "not an index of shards"),
        ("model.safetensors.index.json", b'{"weight_map": {"x": 1}}', "the name of a file"),
        (
            "model.safetensors.index.json",
            b'{"weight_map": {"x": "part-0.safetensors"}}',
            "'x': part-0.safetensors has no such tensor",
        ),
        ("part-1.safetensors", None, "part-1.safetensors: "),
        ("part-1.safetensors", b"version https://git-lfs", "Git LFS pointer"),
        ("part-1.safetensors", b"", "the file is empty"),
    ],
)
def test_a_damaged_download_is_named(project, name, contents, cause):
    prepare(project, SHAPES, {})
    write_shards(project.path / "hub", tensors())
    (project.path / "hub" / name).unlink()
    if contents is not None:
        (project.path / "hub" / name).write_bytes(contents)
    assert cause in refusal(project, {"model.weights": "hub"})


@pytest.mark.parametrize("path", ["hub", "hub/pytorch_model.bin"])
def test_a_pickle_is_refused_with_the_way_out(project, path):
    prepare(project, SHAPES, {})
    project.write("hub/pytorch_model.bin", "PK and so on")
    assert "dtc-torch convert" in refusal(project, {"model.weights": path})


def test_a_plan_compiles_without_its_weights_and_takes_others(project):
    file, other = tensors(), tensors()
    prepare(project, SHAPES, file, 'fresh = ["a.bias"]')
    write_safetensors(project.path / "other.safetensors", other)
    settings = layout(2, zero=3) | {"data.shapes.x": "f32[1]"}
    early = project.compile(settings | {"model.weights": "later.safetensors"})
    assert "later.safetensors" in project.error("dtc-run", early, "--out", "run")
    shutil.copy(project.path / "w.safetensors", project.path / "later.safetensors")
    project.run("dtc-run", early, "--out", "early")
    swap = set_flags({"model.weights": "other.safetensors"})
    project.run("dtc-run", project.compile(settings), "--out", "swapped", *swap)
    for run, expected in (("early", file), ("swapped", other)):
        project.run("dtc", "weights", run, "-o", "out.safetensors")
        actual = read_safetensors(project.path / "out.safetensors")
        assert not np.array_equal(actual.pop("a.bias"), expected.pop("a.bias"))
        assert_equal(actual, expected)
    plain = project.compile({"model.weights": "", "model.fresh": []})
    assert "recompile" in project.error("dtc-run", plain, "--out", "plain", *swap)


def test_a_resumed_run_no_longer_needs_the_file(project):
    prepare(project, SHAPES, tensors())
    settings = {"train.steps": 4, "optimizer.lr": 0.1}
    expected, plan = project.train(settings).weights(), project.compile(settings)
    project.run("dtc-run", plan, "--out", "run", "--stop-after", 2)
    (project.path / "w.safetensors").unlink()
    project.run("dtc-run", plan, "--out", "run", "--resume")
    project.run("dtc", "weights", "run", "-o", "out.safetensors")
    assert_equal(read_safetensors(project.path / "out.safetensors"), expected)


@pytest.mark.parametrize("case", ["model-gpt2", "model-frozen"])
def test_an_archive_starts_from_what_dtc_weights_wrote(project, case):
    recipe = CASES / case / "recipe.toml"
    plain = {"optimizer.momentum": 0.0, "train.steps": 4}
    whole = project.train(plain | {"save.every": 2}, recipe=recipe)
    project.run("dtc", "weights", f"{whole.path}:2", "-o", "half.safetensors")
    settings = plain | layout(2, zero=3) | {"model.weights": "half.safetensors", "train.steps": 2}
    assert project.train(settings, recipe=recipe).losses() == pytest.approx(
        whole.losses()[2:], rel=1e-5
    )
