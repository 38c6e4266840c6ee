"""Rounding to the 16-bit floats, for tests that work out what mixed precision must give."""

import numpy as np

HALVES = ["bf16", "f16"]
# The distance from 1 to the next number.
EPSILON = {"bf16": 2.0**-7, "f16": 2.0**-10}


def rounded(values, half):
    """To the nearest, ties to even. The result is f64."""
    values = np.asarray(values, np.float32)
    if half == "f16":
        return values.astype(np.float16).astype(float)
    bits = values.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(float)


def mixed(half, scale=1):
    """The settings. The default loss scale would spend a short run's steps on backing off."""
    scaling = {"train.loss_scale.init_scale": scale} if half == "f16" else {}
    return {"train.precision": half, **scaling}
