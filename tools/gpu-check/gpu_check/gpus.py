"""Asks NVIDIA's driver for the GPUs, in another process, since a sick driver can hang."""

from __future__ import annotations

import ctypes
import json
import sys
from dataclasses import dataclass

from gpu_check.errors import FailedError, UnusableError
from gpu_check.processes import module_command, run

_SIMULATOR = "Simulated GPU"


@dataclass(frozen=True)
class Gpus:
    names: list[str]
    cuda: str
    """The newest version that the driver supports."""

    @property
    def are_simulated(self) -> bool:
        return _SIMULATOR in self.names

    def describe(self) -> str:
        return ", ".join(f"{self.names.count(name)} x {name}" for name in dict.fromkeys(self.names))


def find_gpus(seconds: float) -> Gpus:
    try:
        ended = run(module_command("gpus"), seconds)
        if ended.status == 2:
            raise UnusableError(ended.errors.strip())
        return Gpus(**json.loads(ended.require_success().splitlines()[-1]))
    except FailedError as error:
        raise UnusableError(f"NVIDIA's driver did not list its GPUs: {error}") from error


def load_driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise UnusableError(f"NVIDIA's driver cannot be loaded: {error}") from error


def _ask_driver() -> Gpus:
    driver = load_driver()

    def call(function: str, *arguments: object) -> None:
        if status := getattr(driver, function)(*arguments):
            text = ctypes.c_char_p()
            driver.cuGetErrorName(status, ctypes.byref(text))
            cause = text.value.decode() if text.value else status
            raise UnusableError(f"NVIDIA's driver offers no GPU: {function} gave {cause}")

    version, count, device = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    call("cuInit", 0)
    call("cuDriverGetVersion", ctypes.byref(version))
    call("cuDeviceGetCount", ctypes.byref(count))
    if not count.value:
        raise UnusableError("NVIDIA's driver offers no GPU")
    names = []
    for ordinal in range(count.value):
        name = ctypes.create_string_buffer(256)
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetName", name, len(name), device)
        names.append(name.value.decode())
    return Gpus(names, f"{version.value // 1000}.{version.value % 1000 // 10}")


if __name__ == "__main__":
    try:
        print(json.dumps(vars(_ask_driver())))
    except UnusableError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
