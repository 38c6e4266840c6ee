"""Runs the fuzz targets. Without --seconds, each tries the same few thousand inputs every time."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

from harness import ROOT, Project
from seeds import TARGETS

BUILD = ROOT / "build" / "address"
RUNS = 2000
FLAGS = ["-timeout=60", "-rss_limit_mb=4096", "-malloc_limit_mb=1024", "-close_fd_mask=3"]
FLAGS += ["-print_funcs=0"]


def fuzz(name, seconds):
    """Returns whether no fault was found."""
    found = BUILD / "fuzz" / name
    found.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        seeds = Path(scratch, "seeds")
        seeds.mkdir()
        for seed in TARGETS[name](Project(Path(scratch))):
            (seeds / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        # A long run keeps what it learns, for the next.
        length = [f"-max_total_time={seconds}", found] if seconds else ["-seed=1", f"-runs={RUNS}"]
        command = [BUILD / "bin" / f"fuzz-{name}", *FLAGS, f"-artifact_prefix={found}-", *length]
        environment = {**os.environ, "TMPDIR": scratch}
        result = subprocess.run([*command, seeds], stderr=subprocess.PIPE, env=environment)
    lines = result.stderr.decode(errors="replace").splitlines()
    lines = [line for line in lines if not re.match(r"#\d+\t(?!DONE)|\tNEW_FUNC|\"|###", line)]
    shown = lines if result.returncode else lines[-2:]
    print(f"{name}:", "\n".join(shown), flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, help="how long each target searches")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        passed = list(threads.map(lambda n: fuzz(n, arguments.seconds), arguments.names or TARGETS))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
