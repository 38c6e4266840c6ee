#!/usr/bin/python3
"""Makes the data that recipes name as "data/SET/...", beside them, from Debian's packages.

The module SET.py in this folder makes each set. It has PACKAGES, the Debian packages that it
reads, and prepare(folder).
"""

import argparse
import hashlib
import importlib
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path, PurePosixPath
from typing import NoReturn

HERE = Path(__file__).resolve().parent
SETS = {path.stem for path in HERE.glob("[!_]*.py")} - {Path(__file__).stem}
# Says that a folder is ours to replace, and which code made it.
STAMP = ".prepared"


def fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def sets_named_in(setting: object) -> set[str]:
    if isinstance(setting, dict):
        setting = list(setting.values())
    if isinstance(setting, list):
        return {name for item in setting for name in sets_named_in(item)}
    parts = PurePosixPath(setting).parts if isinstance(setting, str) else ()
    return SETS & set(parts[1:2]) if parts[:1] == ("data",) else set()


def is_missing(package: str) -> bool:
    """Only Debian can tell. Elsewhere, reading the files fails instead."""
    if not shutil.which("dpkg-query"):
        return False
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout != "installed"


def version_of(name: str) -> str:
    sources = [HERE / f"{name}.py", *sorted(HERE.glob("_*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def prepare(name: str, folder: Path) -> None:
    stamp, version = folder / STAMP, version_of(name)
    if folder.exists() and not stamp.exists():
        fail(f"{folder} was not made by this script; move it away to have it made")
    if folder.exists() and stamp.read_text() == version:
        return
    module = importlib.import_module(name)
    if missing := " ".join(filter(is_missing, module.PACKAGES)):
        fail(f"the data set {name} needs Debian's packages: sudo apt-get install {missing}")
    print(f"Preparing {folder}", file=sys.stderr)
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "fresh")
        fresh.mkdir()
        module.prepare(fresh)
        (fresh / STAMP).write_text(version)
        if folder.exists():
            folder.rename(Path(scratch, "stale"))
        fresh.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="+", type=Path, metavar="RECIPE")
    for recipe in parser.parse_args().recipes:
        try:
            settings = tomllib.loads(recipe.read_text(encoding="utf-8-sig"))
            for name in sorted(sets_named_in(settings)):
                prepare(name, recipe.parent / "data" / name)
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            fail(f"{recipe}: {error}")


if __name__ == "__main__":
    main()
