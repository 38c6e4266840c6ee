"""The transforms against torchvision's on Pillow's images. docs/images.md states the tolerances."""

import io

import numpy as np
import pytest
import torch
from data_files import as_bytes, encoded, load, load_all, pixels, save
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torchvision import transforms as T
from torchvision.transforms import autoaugment
from torchvision.transforms import functional as F

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def photograph(height, width):
    """Broad shapes, edges and some noise, short of the whole range."""
    broad = Image.fromarray(pixels(0, 5, 7)).resize((width, height), Image.BICUBIC)
    edges = Image.fromarray(pixels(1, 9, 8)).resize((width, height), Image.NEAREST)
    mixed = 0.5 * np.asarray(broad) + 0.3 * np.asarray(edges) + 0.1 * pixels(2, height, width)
    return Image.fromarray((10 + mixed).astype(np.uint8))


def draws(project, contents, transforms, count=1, **keys):
    """The image under the transforms of `count` epochs."""
    save(project, "images/class/image.jpg", contents)
    keys |= {"format": "image_folder", "train": "images", "batch_size": 1}
    return load(project, "--batches", count, transforms=transforms, **keys)["image"]


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("size", [17, 150, [53, 9], [1, 200]])
def test_resize(project, size, interpolation):
    image = Image.fromarray(pixels(0, 53, 71))
    step = {"name": "resize", "size": size, "interpolation": interpolation}
    (ours,) = as_bytes(draws(project, encoded(image), [step]))
    mode = T.InterpolationMode(interpolation)
    width, height = F.resize(image, size).size
    # Pillow rounds between its two passes, and from version 13 on it may swap them.
    expected = np.asarray(F.resize(F.resize(image, [53, width], mode), [height, width], mode))
    assert np.abs(ours - expected).max() <= (0 if interpolation == "nearest" else 2)
    assert np.abs(ours - expected).mean() < 0.02


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("size", [[40, 37], [1, 2], [100, 150], [120, 20]])
def test_a_partly_decoded_jpeg_has_the_pixels_of_the_whole(project, size, subsampling):
    contents = encoded(pixels(0, 101, 151), "JPEG", subsampling=subsampling)
    (ours,) = as_bytes(draws(project, contents, [{"name": "center_crop", "size": size}]))
    assert_array_equal(ours, F.center_crop(Image.open(io.BytesIO(contents)), size))


@pytest.mark.parametrize("side", [100, 30, 16, 7])
def test_a_jpeg_that_shrinks_while_it_is_decoded(project, side):
    contents = encoded(photograph(203, 301), "JPEG", quality=90)
    steps = [{"name": "center_crop", "size": [171, 233]}, {"name": "resize", "size": side}]
    (ours,) = as_bytes(draws(project, contents, steps))
    expected = F.resize(F.center_crop(Image.open(io.BytesIO(contents)), [171, 233]), side)
    assert np.abs(ours - expected).mean() < (0.02 if side == 100 else 1)


def test_evaluation_leaves_out_what_is_random(project):
    image = photograph(60, 90)
    save(project, "images/class/image.png", encoded(image))
    steps = [
        {"name": "random_resized_crop", "size": 28},
        {"name": "flip", "probability": 1},
        {"name": "rand_augment"},
        {"name": "normalize", "mean": MEAN, "std": STD},
    ]
    (ours,) = load_all(project, "images", format="image_folder", transforms=steps)["image"]
    usual = T.Compose([T.Resize(32), T.CenterCrop(28), T.ToTensor(), T.Normalize(MEAN, STD)])
    assert_allclose(ours, usual(image), atol=2.01 / 255 / min(STD))


def test_normalize_and_flip_are_exact_for_bytes_and_floats(project):
    images = np.stack([pixels(n) for n in range(3)])
    planes = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    steps = [{"name": "normalize", "mean": MEAN, "std": STD}, {"name": "flip", "probability": 1}]
    for stored in (images, np.ascontiguousarray(planes)):
        project.arrays(x=stored)
        for order in (steps, steps[::-1]):
            ours = load_all(project, "train.safetensors", eval_transforms=order)["x"]
            assert_array_equal(ours, F.hflip(F.normalize(planes, MEAN, STD)))
    ours = load_all(project, "train.safetensors", transforms=[{"name": "resize", "size": [4, 11]}])
    assert_allclose(ours["x"], F.resize(planes, [4, 11]), atol=1e-6)


def test_a_padded_crop_reaches_every_place(project):
    image = pixels(0, 6, 6)
    steps = [{"name": "random_crop", "size": 6, "padding": 2}, {"name": "flip"}]
    ours = {
        crop.astype("u1").tobytes() for crop in as_bytes(draws(project, encoded(image), steps, 800))
    }
    padded = F.pad(Image.fromarray(image), 2)
    crops = [F.crop(padded, top, left, 6, 6) for top in range(5) for left in range(5)]
    assert ours == {crop.tobytes() for crop in crops + list(map(F.hflip, crops))}


@pytest.mark.parametrize(("height", "width"), [(90, 120), (8, 250)])
def test_inception_crops_have_torchvisions_distribution(project, height, width):
    places = np.stack([*np.mgrid[:height, :width], np.zeros((height, width))], -1).astype(np.uint8)
    # At this size the corners of the result are those of the crop.
    step = {"name": "random_resized_crop", "size": [50, 64], "interpolation": "nearest"}
    crops = as_bytes(draws(project, encoded(places), [step], 1000))
    ours = np.c_[crops[:, 0, 0, :2], crops[:, -1, -1, :2] - crops[:, 0, 0, :2] + 1]
    torch.manual_seed(0)
    image, ranges = Image.fromarray(places), ((0.08, 1), (3 / 4, 4 / 3))
    theirs = [T.RandomResizedCrop.get_params(image, *ranges) for _ in range(1000)]
    quantiles = [0.1, 0.5, 0.9]
    assert_allclose(np.quantile(ours, quantiles, 0), np.quantile(theirs, quantiles, 0), atol=5)


SPACE = T.RandAugment()._augmentation_space(31, (45, 67))


@pytest.mark.parametrize("name", SPACE)
@pytest.mark.parametrize(("magnitude", "mode"), [(9, "RGB"), (26, "RGB"), (15, "L")])
def test_rand_augment(project, name, magnitude, mode):
    image = photograph(45, 67).convert(mode)
    op = "".join(f"_{c}" if c.isupper() else c for c in name).lower().lstrip("_")
    step = {"name": "rand_augment", "layers": 1, "magnitude": magnitude, "ops": [op]}
    ours = as_bytes(draws(project, encoded(image), [step], 12, channels=len(mode)))
    magnitudes, is_signed = SPACE[name]
    level = float(magnitudes[magnitude]) if magnitudes.ndim else 0.0
    expected = [
        np.atleast_3d(autoaugment._apply_op(image, name, signed, T.InterpolationMode.NEAREST, None))
        for signed in ([level, -level] if is_signed else [level])
    ]
    matches = np.array([[np.abs(a - b).max() <= 1 for b in expected] for a in ours])
    assert matches.any(1).all() and matches.any(0).all()
