"""Writes docs/pytorch-ops.md from the table in models/lib/aten. Run it after changing the table."""

import ast
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "pytorch-ops.md"
INTRODUCTION = """\
# Supported PyTorch ops

<!-- test/torch/ops_page.py writes this page from models/lib/aten. -->

These are the {count} ops that an [exported model](pytorch.md) may use, under their names in
`torch.ops.aten` without leading underscores. Each comes with its overloads, its in-place form
(`add_`), its `out=` form and, for a view, its copying form (`permute_copy`). A function of PyTorch
that export rewrites into these, such as `F.normalize` or `F.local_response_norm`, works too.
"""


def _defined_names(source):
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef):
            yield statement.name
        for target in getattr(statement, "targets", []):
            yield from (node.id for node in ast.walk(target) if isinstance(node, ast.Name))


def _op_name(function):
    return function.split("__")[0].rstrip("_").removeprefix("complex_")


def functions_by_file():
    """The ops of each file of the table. The model language is close enough to Python to parse."""
    files = sorted((ROOT / "models" / "lib" / "aten").glob("[!_]*.dt"))
    names = {file: [n for n in _defined_names(file.read_text()) if n[0] != "_"] for file in files}
    return {file: sorted(set(map(_op_name, names[file]))) for file in files}


def render():
    table = functions_by_file()
    sections = [INTRODUCTION.format(count=len(set().union(*table.values())))]
    for file, names in table.items():
        comment = file.read_text().split("\n\n")[0]
        title, *note = [line.removeprefix("#").strip() for line in comment.splitlines()]
        paragraphs = [" ".join(note).strip(), " ".join(f"`{name}`" for name in names)]
        body = "\n\n".join(textwrap.fill(text, 100) for text in paragraphs if text)
        sections.append(f"## {title}\n\n{body}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render())
