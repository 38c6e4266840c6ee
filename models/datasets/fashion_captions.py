"""Fashion-MNIST as WebDataset files, with captions generated from its class names."""

import random
import tarfile
from pathlib import Path

import _fashion_mnist as fashion

PACKAGES = [fashion.PACKAGE]
# Half of the training images are enough, and a tar file spends 3.5 KB on each.
COUNTS = {"train": 30_000, "test": 10_000}
TEMPLATES = (
    "the {}",
    "a photo of the {}",
    "one {} for sale",
    "a small grey picture of this {}",
    "this {} is in the catalogue",
    "new {} on a black background",
)


def member(name: str, content: bytes) -> bytes:
    header = tarfile.TarInfo(name)
    header.size = len(content)
    return header.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def prepare(folder: Path) -> None:
    chance = random.Random(0)
    for split, count in COUNTS.items():
        with (folder / f"{split}.tar").open("wb") as file:
            for number, (pixels, label) in enumerate(fashion.examples(split)[:count]):
                caption = chance.choice(TEMPLATES).format(fashion.CLASSES[label])
                file.write(member(f"{number:05}.png", fashion.png(pixels)))
                file.write(member(f"{number:05}.txt", caption.encode()))
                file.write(member(f"{number:05}.cls", str(label).encode()))
            file.write(bytes(2 * tarfile.BLOCKSIZE))
