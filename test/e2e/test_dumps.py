"""Dumps of the IR go back into `dtc-opt`, and onward to the same plan."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import classifier
import pytest
from harness import ROOT, set_flags
from simulator import needs_simulator

SETTINGS = {
    "parallel.data": 2,
    "parallel.zero": 3,
    "parallel.gradient_predivide_factor": 1 / 3,
    "train.accumulate": 2,
    "train.precision": "bf16",
    "memory.recompute": "all",
    "memory.offload": ["optimizer"],
    "data.validation": 0.3,
}
NO_LOCATIONS = "--mlir-print-debuginfo=false"


@pytest.fixture(scope="module")
def job(shared_project):
    classifier.set_up(shared_project)
    shared_project.plan = shared_project.compile(SETTINGS, "--dump-ir", "ir")
    shared_project.dumps = sorted((shared_project.path / "ir").iterdir())
    return shared_project


def dump_of(job, name):
    return next(dump for dump in job.dumps if dump.stem[3:] == name)


def through_opt(job, dump, *flags):
    copy = job.fresh("opt", ".mlir")
    job.run("dtc-opt", dump, "-o", copy, *flags)
    return copy


def edited(job, dump, old, new):
    text = dump.read_text()
    assert old in text
    return job.write(job.fresh("edited", ".mlir"), text.replace(old, new))


def trained(job, plan):
    run = classifier.run_plan(job, plan)
    return classifier.history(run), {name: w.tobytes() for name, w in run.weights().items()}


def test_every_dump_leads_to_the_same_commands(job):
    def finish(dump):
        flags = "--emit", "buffers"
        return job.run("dtc", "compile", through_opt(job, dump), *flags).stdout

    with ThreadPoolExecutor(2) as threads:
        results = dict(zip(job.dumps, threads.map(finish, job.dumps[:-1]), strict=False))
    expected = job.dumps[-2].read_text()
    assert len(results) > 30
    assert [dump.name for dump, text in results.items() if text != expected] == []


def test_a_dump_compiles_to_the_same_plan(job):
    emitted = job.run("dtc", "compile", "recipe.toml", *set_flags(SETTINGS), "--emit", "autodiff")
    for dump in job.dumps[0], job.write("emitted.mlir", emitted.stdout), job.dumps[-1]:
        plan = job.compile(recipe=through_opt(job, dump))
        assert plan.read_bytes() == job.plan.read_bytes(), dump.name
    assert trained(job, plan) == trained(job, job.plan)


SHARDED = {"parallel.data": 2, "parallel.zero": 3, "memory.recompute": "all"}
WITHOUT_LOCATIONS = {
    "model-gpt2": SHARDED | {"train.precision": "bf16", "target": "cuda"},
    "model-llama": {"parallel.tensor": 2, "memory.chunk_rows": 8, "memory.offload": ["optimizer"]},
    "model-resnet": {"train.precision": "f16", "train.accumulate": 2},
    "model-mlp": {"parallel.data": 2, "parallel.zero": 2, "train.accumulate": 2, "target": "cuda"},
    "optim-kfac": {"parallel.data": 2, "parallel.gradient_compression": "bf16"},
}


@pytest.mark.parametrize("case", WITHOUT_LOCATIONS)
def test_a_dump_without_locations_gives_the_same_commands_and_offsets(project, case):
    def commands(dump):
        lowered = project.run("dtc", "compile", dump, "--emit", "buffers").stdout
        bare = through_opt(project, project.write("lowered.mlir", lowered), NO_LOCATIONS)
        # The module's own attributes quote the model's lines, for the report of slow paths.
        return [line for line in bare.read_text().splitlines() if not line.startswith("module ")]

    recipe = ROOT / "test/conformance/cases" / case / "recipe.toml"
    flags = set_flags(WITHOUT_LOCATIONS[case])
    imported = project.run("dtc", "compile", recipe, *flags, "--emit", "import").stdout
    dump = project.write("import.mlir", imported)
    stripped = through_opt(project, dump, NO_LOCATIONS)
    assert "loc(" in imported
    assert "loc(" not in stripped.read_text()

    expected = commands(dump)
    assert any("plan.launch" in line for line in expected)
    assert commands(stripped) == expected


def test_dtc_opt_takes_the_next_pass_off_the_list(job):
    after = dump_of(job, "accumulate")
    before = job.dumps[job.dumps.index(after) - 1]
    pending = json.loads(re.search(r"dtc.pending = (\[.*?\])", before.read_text())[1])
    stepped = through_opt(job, before, f"--pass-pipeline=builtin.module({pending[0]})")
    assert stepped.read_text() == through_opt(job, after).read_text()

    job.run("dtc", "compile", stepped, "--dump-ir", "rest")
    later = job.dumps[job.dumps.index(after) + 1 :]
    assert sorted(path.name for path in (job.path / "rest").iterdir()) == [d.name for d in later]


def test_an_edit_of_the_code_reaches_the_plan(job):
    dump = edited(job, job.dumps[-1], "math.sqrt", "math.absf")
    assert trained(job, job.compile(recipe=dump)) != trained(job, job.plan)


@needs_simulator
def test_a_dump_for_a_gpu_compiles_to_the_same_plan(job):
    plan = job.compile(SETTINGS, "--target", "cuda", "--dump-ir", "gpu")
    dumps = sorted((job.path / "gpu").iterdir())
    for dump in dumps[len(dumps) // 2], dumps[-1]:
        assert job.compile(recipe=through_opt(job, dump)).read_bytes() == plan.read_bytes()


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("import", "graph.dot", "graph.dolt", r"\.mlir:\d+:\d+: .*graph.dolt"),
        ("import", "micro-batches=2", "micro-batches=3", "where the dump's recipe calls for"),
        ("import", " {graph.origin = #update}", "", "has no phase"),
        ("import", "dtc.recipe", "dtc.other", "not a whole dump"),
        ("assign-streams", "dtc.hyperparameters", "dtc.other", "dtc.hyperparameters is damaged"),
        ("codegen", "llvm.func @dtc_", "llvm.func @other_", "code lacks the function @dtc_"),
    ],
)
def test_a_damaged_dump_is_refused(job, name, old, new, expected):
    dump = edited(job, dump_of(job, name), old, new)
    message = job.error("dtc", "compile", dump, "-o", "refused.plan")
    assert dump.name in message
    assert re.search(expected, message)


def test_what_a_dump_cannot_do_is_refused(job):
    dump = dump_of(job, "partition")
    assert "past the stage 'autodiff'" in job.error("dtc", "compile", dump, "--emit", "autodiff")
    assert "--set" in job.error("dtc", "compile", dump, "--emit", "fusion", "--set", "seed=1")
    assert "a dump is no recipe" in job.error("dtc", "train", dump, "--out", "refused")
