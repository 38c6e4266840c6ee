"""Questions to NVIDIA's libraries that no plan for one GPU asks. Each runs in its own process."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

from gpu_check.errors import FailedError, UnusableError
from gpu_check.gpus import load_driver
from gpu_check.processes import module_command, run
from gpu_check.report import Report
from gpu_check.runner import Runner

_SECONDS_FOR_A_PROBE = 30


def run_probe(library: str, name: str, runner: Runner, report: Report) -> None:
    """dtc takes no part in it, so a failure only leaves a gap."""
    folder = runner.logs / name
    folder.mkdir(parents=True, exist_ok=True)
    try:
        command = module_command("probes", library, str(folder))
        ended = run(command, runner.deadline.at_most(_SECONDS_FOR_A_PROBE), runner.environment)
        ended.append_to(folder)
        report.passed(name, ended.require_success().splitlines()[-1])
    except FailedError as error:
        report.skipped(name, str(error).splitlines()[-1])


def _call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(library, function)(*arguments):
        raise UnusableError(f"{function} gave status {status}")


def _save_cudnn_properties(folder: Path) -> str:
    """With these, cuDNN builds this GPU's kernels on a machine that has no GPU."""
    # The values of CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, its attributes and their types.
    kind, device_id, as_json, int32, char = 38, 2700, 2702, 23, 24
    cudnn, found = ctypes.CDLL("libcudnn.so.9"), c_void_p()
    text, length = ctypes.create_string_buffer(1 << 16), c_int64()
    _call(cudnn, "cudnnBackendCreateDescriptor", kind, byref(found))
    _call(cudnn, "cudnnBackendSetAttribute", found, device_id, int32, c_int64(1), byref(c_int(0)))
    _call(cudnn, "cudnnBackendFinalize", found)
    room = c_int64(len(text))
    _call(cudnn, "cudnnBackendGetAttribute", found, as_json, char, room, byref(length), text)
    (folder / "device-properties.json").write_bytes(text.value)
    return "saved its description of the GPU as device-properties.json"


class _UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


def _sum_on_one_rank(_: Path) -> str:
    """A lone rank of dtc never loads NCCL."""
    driver, nccl = load_driver(), ctypes.CDLL("libnccl.so.2")
    device, context, stream, source, target = c_int(), *(c_void_p() for _ in range(4))
    _call(driver, "cuInit", 0)
    _call(driver, "cuDeviceGet", byref(device), 0)
    _call(driver, "cuDevicePrimaryCtxRetain", byref(context), device)
    _call(driver, "cuCtxSetCurrent", context)
    _call(driver, "cuStreamCreateWithPriority", byref(stream), 1, 0)
    sent, received, size = c_float(1.5), c_float(), c_size_t(4)
    for buffer in (source, target):
        _call(driver, "cuMemAlloc_v2", byref(buffer), size)

    def free_bytes() -> int:
        free, total = c_size_t(), c_size_t()
        _call(driver, "cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    before, version, identity, communicator = free_bytes(), c_int(), _UniqueId(), c_void_p()
    float32, add = 7, 0
    _call(nccl, "ncclGetVersion", byref(version))
    _call(nccl, "ncclGetUniqueId", byref(identity))
    _call(nccl, "ncclCommInitRank", byref(communicator), 1, identity, 0)
    _call(driver, "cuMemcpyHtoDAsync_v2", source, byref(sent), size, stream)
    _call(nccl, "ncclAllReduce", source, target, c_size_t(1), float32, add, communicator, stream)
    _call(driver, "cuMemcpyDtoHAsync_v2", byref(received), target, size, stream)
    _call(driver, "cuStreamSynchronize", stream)
    taken = before - free_bytes()
    _call(nccl, "ncclCommDestroy", communicator)
    if received.value != sent.value:
        raise UnusableError(f"the sum of {sent.value} over one rank is {received.value}")
    return f"version {version.value} summed over one rank; its communicator took {taken >> 20} MiB"


PROBES = {"cudnn": _save_cudnn_properties, "nccl": _sum_on_one_rank}

if __name__ == "__main__":
    try:
        print(PROBES[sys.argv[1]](Path(sys.argv[2])))
    except (UnusableError, OSError) as error:
        sys.exit(str(error))
