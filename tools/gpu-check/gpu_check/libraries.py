"""Gives dtc-run the shared libraries that it needs, from the bundle and from this Python.

Those in lib/ are dtc's alone. NVIDIA's libraries share those in lib/fallback/, and may need
newer ones than the bundle has, so these stand in only where the machine's own are missing or old.
"""

from __future__ import annotations

import gzip
import os
import re
import sys
from pathlib import Path

from gpu_check.errors import FailedError, UnusableError
from gpu_check.processes import Deadline, run

# How the loader reports a library that is missing, and one that is too old.
_LACKING = re.compile(r"([^\s/]+)(?: => not found|: version `[^']+' not found)")


def runtime_environment(
    bundle: Path, links: Path, glibc: str, deadline: Deadline
) -> dict[str, str]:
    """The environment for dtc-run. It finds the libraries through the new folder `links`."""
    links.mkdir()
    folders = [str(links), os.environ.get("LD_LIBRARY_PATH"), *_wheels()]
    search = os.pathsep.join(filter(None, folders))
    environment = {**os.environ, "LD_LIBRARY_PATH": search}
    for library in (bundle / "lib").glob("*.so.*"):
        (links / library.name).symlink_to(library)
    while lacking := _lacking(bundle / "bin" / "dtc-run", environment, deadline):
        for name in lacking:
            carried = bundle / "lib" / "fallback" / f"{name}.gz"
            if name in ("libc.so.6", "libm.so.6"):
                raise UnusableError(f"this machine's glibc is too old: the bundle needs {glibc}")
            if not carried.exists() or (links / name).exists():
                raise UnusableError(f"{bundle / 'lib'}: it lacks {name}; copy the bundle again")
            (links / name).write_bytes(gzip.decompress(carried.read_bytes()))
    return environment


def _wheels() -> list[str]:
    """NVIDIA's libraries as this Python's PyTorch finds them. dtc-run would not look here unless
    the Python is on PATH or its environment is active."""
    return [str(lib) for root in sys.path for lib in sorted(Path(root).glob("nvidia/*/lib"))]


def _lacking(program: Path, environment: dict[str, str], deadline: Deadline) -> list[str]:
    try:
        ended = run([program], deadline.left(), {**environment, "LD_TRACE_LOADED_OBJECTS": "1"})
    except FailedError as error:
        raise UnusableError(f"dtc-run cannot start: {error}") from error
    return sorted(set(_LACKING.findall(ended.output + ended.errors)))
