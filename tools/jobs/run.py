"""Trains the small recipes into runs/jobs/, and rewrites their rows of the table in docs/jobs.md.

Exits with status 1 if a figure misses its goal.
"""

import argparse
import re
import shutil
import subprocess
import sys

from goals import JOBS
from results import DTC, RECIPES, ROOT, Figure, Run

PAGE = ROOT / "docs" / "jobs.md"
PREPARE = ROOT / "models" / "datasets" / "prepare.py"


def run_of(name: str) -> Run:
    return Run(RECIPES / f"{name}.toml", ROOT / "runs" / "jobs" / name)


def is_finished(name: str) -> bool:
    return (run_of(name).folder / "summary.json").exists()


def train(name: str) -> None:
    run, start = run_of(name), JOBS[name].start
    if start and not is_finished(start):
        train(start)
    print(f"==> Training {name}", flush=True)
    subprocess.run([sys.executable, PREPARE, run.recipe], check=True)
    shutil.rmtree(run.folder, ignore_errors=True)
    run.folder.parent.mkdir(parents=True, exist_ok=True)
    flags = ["--from", str(run_of(start).folder)] if start else []
    subprocess.run([DTC, "train", run.recipe, "--out", run.folder, *flags], check=True)


def row_of(name: str, figures: list[Figure]) -> str:
    columns = [
        [figure.name for figure in figures],
        [f"{figure.value:.4g}{'' if figure.is_met() else ' (missed)'}" for figure in figures],
        [figure.goal() for figure in figures],
    ]
    cells = [f"`{name}`", *map("<br>".join, columns), f"{run_of(name).seconds():.0f}"]
    return f"| {' | '.join(cells)} |"


def write_row(name: str, row: str) -> None:
    page, count = re.subn(rf"(?m)^\| `{name}` \|.*$", lambda _: row, PAGE.read_text("utf-8"))
    if count != 1:
        sys.exit(f"error: {PAGE} needs one row for {name}, but has {count}")
    PAGE.write_text(page, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev jobs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(JOBS)}; or all")
    parser.add_argument("--no-train", action="store_true", help="read the runs that are there")
    arguments = parser.parse_args()
    names = [f"{name.removesuffix('-small')}-small" for name in arguments.names] or list(JOBS)
    for name in names:
        if name not in JOBS:
            parser.error(f"there is no job {name}; there are {', '.join(JOBS)}")
        if arguments.no_train and not is_finished(name):
            parser.error(f"there is no finished run in {run_of(name).folder}")

    missed = []
    for name in filter(names.__contains__, JOBS):
        if not arguments.no_train:
            try:
                train(name)
            except subprocess.CalledProcessError as error:
                sys.exit(error.returncode)
        figures = JOBS[name].figures(run_of(name))
        row = row_of(name, figures)
        write_row(name, row)
        print(row, flush=True)
        missed += [f"{name}: {figure.name}" for figure in figures if not figure.is_met()]
    if missed:
        sys.exit(f"error: short of its goal: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
