"""Finds the processes that a test's own command has started."""

import contextlib
import os
from pathlib import Path

from harness import ENVIRONMENT

MPIRUN = ["mpirun", "--quiet", "--allow-run-as-root", "--oversubscribe"]
ON_THIS_HOST = {
    **ENVIRONMENT,
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


def descendants(process):
    children = []
    with contextlib.suppress(OSError):
        for file in Path(f"/proc/{process}/task").glob("*/children"):
            children += map(int, file.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def ranks_of(process):
    """The ids of the ranks that `process` has started so far, by rank."""
    ranks = {}
    for each in descendants(process.pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{each}/exe").readlink().name == "dtc-run":
                entries = Path(f"/proc/{each}/environ").read_bytes().split(b"\0")
                variables = dict(os.fsdecode(entry).partition("=")[::2] for entry in entries)
                if rank := variables.get("DTC_RANK", variables.get("OMPI_COMM_WORLD_RANK")):
                    ranks[int(rank)] = each
    return ranks


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
