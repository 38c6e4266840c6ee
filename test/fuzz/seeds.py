"""Good inputs for each fuzz target to start from, written by dtc and by the formats' own tools."""

import gzip
import io
import pickle
import struct
import tarfile
import textwrap
import zipfile

import numpy as np
from data_files import encoded, pixels, save_tar
from harness import MODELS, ROOT, layout, write_safetensors
from PIL import Image

SEPARATOR = b"\n--8<--\n"
CASES = ROOT / "test" / "conformance" / "cases"
MODEL = """
    from nn import Linear, cross_entropy

    module Net(width=4):
        first, head = Linear(32, width), Linear(width, 3)

        def forward(x, y):
            return cross_entropy(head(tanh(first(x.flatten(1)))), y)
    """
RECIPE = """
    model.source = "model.dt"
    data = { train = "train.safetensors", batch_size = 4, validation = 0.5 }
    train.steps = 2
    """
# Each is the body of a `forward` without the library, which would take most of a run's time.
BODIES = [
    "a = [i * 2 for i in range(3) if i != 1]\nb = {'k': (1, 2.5, None)}\nh = x * a[-1] + b['k'][1]",
    "h = x\nfor i, n in enumerate(zip([1, 2], (3, 4))):\n    h = h + i if n[0] < 2 else h ** 2 % 3",
    "n = 0\nwhile n < 3:\n    n += 1\n    if not n // 2:\n        continue\n    break\nh = x / n",
    "assert len(f'{x.shape!r} {1.5:.2f}') > 1, 'a' + 'b' * 2\nh = -abs(x)",
    "def twice(f, *rest, k=1):\n    return f(f(rest[0])) * k\nh = twice(lambda t: exp(t), x, k=2)",
    "h = x.reshape(4, -1).transpose(0, 1)[1:7:2, None, ...].sum(0, keepdim=True)",
    "h = where(x > 0, x @ x, arange(4)).permute(0, 2, 1, 3).max(1)",
    "h = graph.gather(x.flatten(1), y[:, None], 1) + graph.cumsum(x, 1).argmax(2).sum()",
    "h = cat([x, zeros(4, 1, 4, 4)], 1) * stack([y, y], 1).mean() + to(x, i32).sum()",
    "h = x[y] + randn_like(x) + tensor([[1.0, 2, 3, 4]]) * sqrt(2) * min(1, 2)",
]


def joined(*parts):
    return SEPARATOR.join(part.encode() if isinstance(part, str) else part for part in parts)


def language(project):
    yield textwrap.dedent(MODEL).encode()
    head = "module Net(k=2):\n    w = Parameter(ones(4) * k)\n\n    def forward(x, y):\n"
    for body in BODIES:
        yield (head + textwrap.indent(f"{body}\nreturn h.mean() * w.sum()\n", " " * 8)).encode()


def archive(project):
    for name in ("model-mlp", "model-gru", "optim-kfac-shared", "model-fixed-batch"):
        path = CASES / name / "model.pt2"
        with zipfile.ZipFile(path) as packed:
            names = [entry for entry in packed.namelist() if "sample_inputs" not in entry]
            yield joined(*(part for entry in names for part in (entry, packed.read(entry))))
    yield (CASES / "schedule-warmup-cosine" / "model.pt2").read_bytes()


def recipe(project):
    return [path.read_bytes() for path in sorted((MODELS / "recipes").glob("*.toml"))]


def set_up(project):
    project.write("model.dt", MODEL)
    project.write("recipe.toml", RECIPE)
    project.arrays(x=np.ones((16, 2, 4, 4)), y=np.arange(16) % 3)


def plan(project):
    set_up(project)
    loops = {"train.accumulate": 2, "memory.offload": ["optimizer"], "optimizer.name": "shampoo"}
    for settings in {}, layout(2, 3), loops:
        yield project.compile(settings).read_bytes()
    # A scan calls a procedure with strides. Of an older version, only the recipe is read.
    yield project.compile(recipe=CASES / "model-gru" / "recipe.toml").read_bytes()
    yield (CASES.parents[1] / "compatibility" / "0.1" / "job.plan").read_bytes()


def checkpoint(project):
    set_up(project)
    write_safetensors(project.path / "frozen.safetensors", project.train().weights())
    frozen = {"model.weights": "frozen.safetensors", "model.frozen": ["first.*"]}
    for settings in {}, frozen:
        (folder,) = project.train(layout(2, 3) | settings).path.glob("checkpoints/step-*")
        files = [folder / "manifest.json", *sorted(folder.glob("rank-*"))]
        yield joined(*(file.read_bytes() for file in [*files, project.path / "frozen.safetensors"]))


def written(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def example(image):
    """A tf.train.Example."""

    def field(number, contents):
        size = len(contents)
        length = bytes([size] if size < 128 else [size % 128 + 128, size // 128])
        return bytes([number << 3 | 2]) + length + contents

    features = {b"image": field(1, field(1, image)), b"label": field(3, field(1, b"\2"))}
    return field(1, b"".join(field(1, field(1, k) + field(2, v)) for k, v in features.items()))


def with_checksum(contents):
    crc = 0xFFFFFFFF
    for byte in contents:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return contents + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def data(project):
    x, png = np.arange(12, dtype=np.float32).reshape(3, 4), encoded(pixels(0))
    yield joined("safetensors", project.arrays(x=x, y=np.arange(3)).read_bytes())
    yield joined("npy", written(np.save, x))
    for save in np.savez, np.savez_compressed:
        yield joined("npz", written(save, x=x, y=np.arange(3)))
    idx = [struct.pack(">4I", 0x803, 2, 2, 2) + bytes(8), struct.pack(">2I", 0x801, 2) + bytes(2)]
    yield joined("idx", *idx)
    yield joined("idx", *map(gzip.compress, idx))
    for protocol in 2, 4:
        batch = {b"data": np.zeros((1, 3072), np.uint8), b"labels": [3], b"filenames": [b"a"]}
        yield joined("cifar", pickle.dumps(batch, protocol))
    image = Image.fromarray(pixels(1, 16, 24))
    for mode in "RGB", "L", "CMYK":
        yield joined("image", encoded(image.convert(mode), "JPEG", progressive=mode == "L"))
    for mode in "RGBA", "P", "1":
        yield joined("image", encoded(image.convert(mode)))
    for kind in "WEBP", "BMP", "GIF", "TIFF":
        yield joined("image", encoded(image, kind))
    record = with_checksum(struct.pack("<Q", len(example(png)))) + with_checksum(example(png))
    yield joined("tfrecord", record, f"0 {len(record)}\n")
    yield joined("example", example(png))
    members = {
        "n" * 120 + suffix: v for suffix, v in {".png": png, ".txt": b"a", ".cls": b"1"}.items()
    }
    for form in tarfile.PAX_FORMAT, tarfile.GNU_FORMAT:
        yield joined("tar", save_tar(project, "a.tar", members, form).read_bytes())
    yield joined("table", '\ufeffpairs\r\nfilepath;caption\r\n0.png;"a ""b""\nc"\r\n', png)
    yield joined("tokens", written(np.save, np.arange(9, dtype=np.uint16)))
    for encoding in "utf-8-sig", "utf-16":
        yield joined("text", "a b é\r\n\r\nb a c d\n".encode(encoding))


TARGETS = {make.__name__: make for make in (language, archive, recipe, plan, checkpoint, data)}
