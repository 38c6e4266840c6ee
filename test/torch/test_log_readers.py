"""A run's logs as TensorBoard reads them, and as Weights & Biases gets them while offline."""

import json
import os
import shutil
import struct
import subprocess
import sys

import numpy as np
from classifier import history, run_plan, set_up, wait_for
from harness import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb.proto.wandb_internal_pb2 import Record

EVALUATION = {"data.validation": "train.safetensors", "data.test": "train.safetensors"}


def scalars_of(run):
    """By tag and step."""
    return {
        (f"{line['split']}/{name}", line["step"]): value
        for line in history(run)
        for name, value in line.items()
        if name not in ("split", "step")
    }


def test_tensorboard_reads_each_value_once_though_steps_were_done_again(project):
    plan = set_up(project).compile({**EVALUATION, "save.every": 2})
    run = run_plan(project, plan, None, "--stop-after", 4)
    shutil.rmtree(run.path / "checkpoints" / "step-00000004")
    run_plan(project, plan, {"optimizer.lr": 0.5}, "--resume", out=run.path)

    logs = EventAccumulator(str(run.path / "tensorboard")).Reload()
    tags = [tag for tag in logs.Tags()["scalars"] if not tag.endswith("_ms")]
    found = [((tag, event.step), event.value) for tag in tags for event in logs.Scalars(tag)]
    assert sorted(found) == sorted((key, np.float32(v)) for key, v in scalars_of(run).items())
    assert logs.SummaryMetadata("recipe").plugin_data.plugin_name == "text"
    assert b"lr = 0.5" in logs.Tensors("recipe")[-1].tensor_proto.string_val[0]
    assert not (run_plan(project, plan, {"log.tensorboard": False}).path / "tensorboard").exists()


def records_in(file):
    """An offline run is a LevelDB log: blocks of 32 KiB, with records cut into chunks."""
    data, at, record = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (room := -at % 32768) and room < 7:
            at += room
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""


def values_in(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_forwarder(project, run, **variables):
    """The command and its environment."""
    home = {f"WANDB_{name}_DIR": str(project.path) for name in ("CONFIG", "CACHE", "DATA")}
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **home}
    path = os.pathsep.join([str(ROOT / "tools" / "python"), *sys.path])
    main = "import sys; from dtc_torch.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", main, "wandb", run.path, "--project", "tests"]
    return command, {**os.environ, **offline, **variables, "PYTHONPATH": path}


def test_a_second_forwarder_goes_on_from_the_first_and_both_heed_the_variables(project):
    plan = set_up(project).compile()
    run = run_plan(project, plan, None, "--stop-after", 2)
    steps = []
    for folder in (project.path / "first", project.path / "second"):
        folder.mkdir()
        variables = {"WANDB_DIR": str(folder), "WANDB_NAME": "mine", "WANDB_RUN_ID": "given"}
        command, environment = offline_forwarder(project, run, **variables)
        subprocess.run([*command, "--patience", "0"], env=environment, check=True, timeout=120)
        (file,) = folder.glob("wandb/offline-run-*/*.wandb")
        records = list(records_in(file))
        start = next(record.run for record in records if record.HasField("run"))
        assert (start.display_name, start.run_id) == ("mine", "given")
        steps += [values_in(r.history.item)["_step"] for r in records if r.HasField("history")]
        if folder.name == "first":
            run_plan(project, plan, None, "--resume", out=run.path)
    assert steps == [line["step"] for line in run.lines()]


def test_a_live_run_is_forwarded_with_its_recipe_across_a_resume(project):
    plan = set_up(project).compile({**EVALUATION, "save.every": 2})
    run = run_plan(project, plan, None, "--stop-after", 4)
    command, environment = offline_forwarder(project, run)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: process.poll() is not None or any(run.path.glob("wandb/*/*.wandb")))
            shutil.rmtree(run.path / "checkpoints" / "step-00000004")
            run_plan(project, plan, None, "--resume", out=run.path)
            assert process.wait(120) == 0
        finally:
            process.kill()
        assert f"Forwarded {len(history(run))} lines" in process.stdout.read()

    (file,) = run.path.glob("wandb/offline-run-*/*.wandb")
    records = list(records_in(file))
    start = next(record.run for record in records if record.HasField("run"))
    assert (start.project, start.display_name) == ("tests", run.path.name)
    assert values_in(start.config.update)["optimizer"] == {"name": "adam", "lr": 0.05}
    rows = [values_in(record.history.item) for record in records if record.HasField("history")]
    sent = {(tag, row["_step"]): v for row in rows for tag, v in row.items() if "/" in tag}
    assert {key: v for key, v in sent.items() if not key[0].endswith("_ms")} == scalars_of(run)
