"""Writes a Debian package of all of dtc, and a tarball of its runtime alone."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import debian_package
import runtime_tarball
from staging import Build

ROOT = Path(__file__).resolve().parents[2]
WRITERS = {"deb": debian_package.write, "runtime": runtime_tarball.write}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=ROOT / "build" / "packages",
        metavar="DIR",
        help="where to write them (default: build/packages)",
    )
    parser.add_argument("--only", choices=WRITERS, help="write just this one")
    parser.add_argument("--uncompressed", action="store_true", help="quicker, for trying one out")
    arguments = parser.parse_args()
    try:
        build = Build(ROOT / "build")
        arguments.output.mkdir(parents=True, exist_ok=True)
        for kind in [arguments.only] if arguments.only else WRITERS:
            # In the same folder, so that a package appears whole or not at all.
            with tempfile.TemporaryDirectory(prefix=".", dir=arguments.output) as scratch:
                made = WRITERS[kind](build, Path(scratch).resolve(), not arguments.uncompressed)
                print(made.replace(arguments.output / made.name))
    except subprocess.CalledProcessError as error:
        print(f"error: {error.cmd[0]} failed:\n{error.stderr}", file=sys.stderr)
        return 1
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
