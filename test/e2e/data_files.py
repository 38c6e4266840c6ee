"""Writes data as its own tools do, and shows what the loader makes of it."""

import io
import json
import tarfile

import numpy as np
from harness import read_safetensors
from PIL import Image


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value)


def recipe(project, rest="", **data):
    """Writes recipe.toml, with `data` as its [data] table."""
    keys = "".join(f"{key} = {toml(value)}\n" for key, value in data.items())
    return project.write("recipe.toml", f'model.source = "model.dt"\n{rest}\n[data]\n{keys}')


def load(project, *flags, rest="", **data):
    """The fields of the batches that `dtc data` writes."""
    file = project.fresh("batches", ".safetensors")
    project.run("dtc", "data", recipe(project, rest, **data), "-o", file, *flags)
    return read_safetensors(file)


def load_all(project, path, **data):
    """Every example of `path` in order, as evaluation sees it."""
    return load(project, "--split", "test", "--batches", 1000, test=path, **data)


def refusal(project, path, **data):
    """The message of loading all of `path`, without the project's folder."""
    file = recipe(project, test=path, **data)
    message = project.error("dtc", "data", file, "--split", "test", "--batches", 1000)
    return message.replace(f"{project.path}/", "").removeprefix("error: ")


def pixels(seed, height=6, width=8, channels=3):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def save(project, name, contents):
    path = project.path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def save_tar(project, name, members, format=tarfile.PAX_FORMAT):
    with tarfile.open(project.path / name, "w", format=format) as archive:
        for member, contents in members.items():
            info = tarfile.TarInfo(member)
            info.size = len(contents)
            archive.addfile(info, io.BytesIO(contents))
    return project.path / name


def as_bytes(images):
    """From the loader's planes of 0 to 1 back to Pillow's layout."""
    return np.rint(np.moveaxis(images, -3, -1) * 255).astype(int)
