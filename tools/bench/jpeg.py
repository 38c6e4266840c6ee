"""Times JPEG decoding with an Inception-style crop on one core, in dtc and in torchvision.

Both read the same files and make the same normalized f32 batches. Name a folder of classes to use
its images; without one, images of ImageNet's usual sizes and bytes are made up.
"""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL
import torch
import torchvision
from PIL import Image
from torchvision import transforms

DTC = Path(__file__).resolve().parents[2] / "build" / "bin" / "dtc"
SIDE, BATCH, BATCHES, ROUNDS = 224, 32, 30, 5
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SIZES = [(375, 500), (333, 500), (500, 375), (375, 500), (500, 333)]


def make_up_image(rng: np.random.Generator, height: int, width: int, subsampling: int) -> bytes:
    """Noise with the falling spectrum of photographs, which is what decides the decoder's work."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 0.005
    spectra = np.fft.rfft2(rng.normal(size=(4, height, width))) / frequency**1.2
    planes = np.fft.irfft2(spectra, (height, width))
    pixels = 128 + 50 * (planes[:1] + 0.3 * planes[1:]) / planes.std()
    file = io.BytesIO()
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8).transpose(1, 2, 0))
    image.save(file, "JPEG", quality=85, subsampling=subsampling)
    return file.getvalue()


def make_up_folder(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    (folder / "class").mkdir(parents=True)
    for number in range(2 * BATCH):
        # Most of ImageNet's files keep colour at full resolution.
        subsampling = 2 if number % 4 == 0 else 0
        image = make_up_image(rng, *SIZES[number % len(SIZES)], subsampling)
        (folder / "class" / f"{number}.jpg").write_bytes(image)
    return folder


def rate_of_dtc(images: Path, scratch: Path) -> float:
    recipe = scratch / "recipe.toml"
    recipe.write_text(f"""
        model.source = "unused.dt"
        [data]
        format = "image_folder"
        batch_size = {BATCH}
        workers = 1
        transforms = [
          {{ name = "random_resized_crop", size = {SIDE} }},
          {{ name = "flip" }},
          {{ name = "normalize", mean = {MEAN}, std = {STD} }},
        ]""")
    command = [DTC, "data", recipe, "--set", f"data.train={images}", "--batches", BATCHES]
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    return float(output.stdout.split(" at ")[1].split()[0])


def rate_of_torchvision(images: Path) -> float:
    steps = [
        transforms.RandomResizedCrop(SIDE),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    dataset = torchvision.datasets.ImageFolder(images, transforms.Compose(steps))
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=BATCH * BATCHES)
    start = time.perf_counter()
    for _ in torch.utils.data.DataLoader(dataset, BATCH, sampler=sampler):
        pass
    return BATCH * BATCHES / (time.perf_counter() - start)


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        images = Path(sys.argv[1]).resolve() if sys.argv[1:] else make_up_folder(scratch / "images")
        sizes = [file.stat().st_size for file in images.glob("*/*")]
        rounds = [
            (rate_of_dtc(images, scratch), rate_of_torchvision(images)) for _ in range(ROUNDS)
        ]
    ours, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    print(f"{len(sizes)} files of {statistics.mean(sizes) / 1000:.0f} kB on average, on one core")
    print(f"dtc: {ours:.0f} images a second")
    print(f"torchvision {torchvision.__version__}, Pillow {PIL.__version__}: {theirs:.0f}")
    print(f"dtc is {ours / theirs:.2f} times as fast")


if __name__ == "__main__":
    main()
