"""Drives the built commands as a user would."""

import itertools
import json
import os
import struct
import subprocess
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"
MODELS = ROOT / "models"
# Reading memory that nothing wrote then shows as NaN.
ENVIRONMENT = {**os.environ, "DTC_POISON_ARENA": "1"}
DTYPES = {
    "BOOL": "?",
    "U8": "u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
    "I8": "i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}


def read_safetensors(path):
    raw = Path(path).read_bytes()
    (size,) = struct.unpack_from("<Q", raw)
    header, data = json.loads(raw[8 : 8 + size]), raw[8 + size :]
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[slice(*e["data_offsets"])], DTYPES[e["dtype"]]).reshape(e["shape"])
        for name, e in header.items()
    }


def write_safetensors(path, arrays):
    names = {np.dtype(code): name for name, code in DTYPES.items()}
    header, data = {}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": names[array.dtype], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def set_flags(settings):
    """Turns {"parallel.data": 2} into ["--set", "parallel.data=2"]."""
    pairs = (settings or {}).items()
    return [word for key, value in pairs for word in ("--set", f"{key}={json.dumps(value)}")]


def layout(ranks, zero=0, recompute=None):
    settings = {"parallel.data": ranks, "parallel.zero": zero}
    return settings if recompute is None else {**settings, "memory.recompute": recompute}


class Run:
    """A run's folder."""

    def __init__(self, project, path):
        self.project, self.path = project, path

    def lines(self, split="train"):
        lines = map(json.loads, (self.path / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if line["split"] == split]

    def losses(self):
        return [line["loss"] for line in self.lines()]

    def summary(self):
        return json.loads((self.path / "summary.json").read_text())

    def checkpoint_shapes(self):
        manifest = max(self.path.glob("checkpoints/*/manifest.json"))
        return {
            k: entry["shape"] for k, entry in json.loads(manifest.read_text())["tensors"].items()
        }

    def weights(self, *flags, step=None):
        file = self.project.fresh("weights", ".safetensors")
        source = self.path if step is None else f"{self.path}:{step}"
        self.project.run("dtc", "weights", source, "-o", file, *flags)
        return read_safetensors(file)


class Project:
    """A user's folder, in which the commands run."""

    def __init__(self, path):
        self.path = path
        self._numbers = itertools.count()

    def fresh(self, stem, suffix=""):
        return self.path / f"{stem}-{next(self._numbers)}{suffix}"

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def arrays(self, name="train.safetensors", **arrays):
        """Writes a data file. Floats become f32."""
        arrays = {key: np.asarray(value) for key, value in arrays.items()}
        narrowed = {k: a.astype(np.float32) if a.dtype == float else a for k, a in arrays.items()}
        write_safetensors(self.path / name, narrowed)
        return self.path / name

    def run(self, program, *arguments, status=0):
        command = [BIN / program, *map(str, arguments)]
        result = subprocess.run(
            command, cwd=self.path, env=ENVIRONMENT, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == status, f"{command}\n{result.stdout}{result.stderr}"
        return result

    def error(self, program, *arguments, status=2):
        """The one message of a command that must fail."""
        stderr = self.run(program, *arguments, status=status).stderr
        assert stderr.count("error:") == 1, stderr
        return stderr[stderr.index("error:") :]

    def compile(self, settings=None, *flags, recipe="recipe.toml"):
        plan = self.fresh("plan", ".dtc")
        self.run("dtc", "compile", recipe, "-o", plan, *set_flags(settings), *flags)
        return plan

    def inspect(self, plan):
        return json.loads(self.run("dtc", "inspect", plan, "--json").stdout)

    def train(self, settings=None, *flags, recipe="recipe.toml", out=None):
        out = out or self.fresh("run")
        self.run("dtc", "train", recipe, "--out", out, *set_flags(settings), *flags)
        return Run(self, self.path / out)
