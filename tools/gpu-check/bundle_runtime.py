"""Copies dtc-run and its shared libraries into a bundle."""

import gzip
import re
import shutil
import subprocess
from pathlib import Path

_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")
# Nothing else in dtc-run's process loads these. See gpu_check/libraries.py.
_PRIVATE = re.compile(r"lib(fmt|tomlplusplus|xxhash|zip)\.so")


def copy_runtime(build: Path, bundle: Path) -> str:
    """Returns words for the glibc that the copy needs."""
    lib, fallback = bundle / "lib", bundle / "lib" / "fallback"
    fallback.mkdir(parents=True)
    (bundle / "bin").mkdir()
    program = bundle / "bin" / "dtc-run"
    subprocess.run(["strip", "-o", program, build / "bin" / "dtc-run"], check=True)
    listing = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    for name, path in re.findall(r"^\s*(\S+) => (.+) \(0x", listing, re.MULTILINE):
        if not _GLIBC.match(name):
            shutil.copy(path, (lib if _PRIVATE.match(name) else fallback) / name)

    oldest = _glibc_of(program, *lib.glob("*.so*"))
    newer = sorted(file for file in fallback.iterdir() if _glibc_of(file) > oldest)
    needs = f"glibc 2.{oldest}"
    if newer:
        names = " or ".join(file.name for file in newer)
        needs += f", or 2.{_glibc_of(*newer)} if its own {names} is missing or too old"
    # Unpacked, these would be most of the bundle.
    for file in list(fallback.iterdir()):
        packed = gzip.compress(file.read_bytes(), compresslevel=4, mtime=0)
        file.with_name(f"{file.name}.gz").write_bytes(packed)
        file.unlink()
    return needs


def _glibc_of(*files: Path) -> int:
    """The newest minor version among the symbols that the files ask for."""
    versions = [n for file in files for n in re.findall(rb"\0GLIBC_2\.(\d+)", file.read_bytes())]
    # A library of data asks for none.
    return max(map(int, versions), default=0)
