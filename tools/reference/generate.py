"""Writes docs/reference/ from the TableGen files of the dialects and the passes."""

import argparse
import json
import re
import subprocess
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
DIALECTS = {
    "graph": "dialects/graph/graph.td",
    "dist": "dialects/dist/dist.td",
    "kernel": "dialects/kernel/kernel_ops.td",
    "transfer": "dialects/transfer/transfer.td",
    "plan": "dialects/plan/plan.td",
}
PASSES = "compiler/passes.td"

Record = dict[str, Any]


class Records:
    """What a TableGen file defines, with all that it includes."""

    def __init__(self, source: str) -> None:
        prefix = subprocess.check_output(["llvm-config-22", "--prefix"], text=True).strip()
        command = [f"{prefix}/bin/llvm-tblgen", "--dump-json", f"-I{prefix}/include", "-I.", source]
        self.all: dict[str, Any] = json.loads(subprocess.check_output(command, cwd=ROOT))

    def __getitem__(self, reference: Record) -> Record:
        record: Record = self.all[reference["def"]]
        return record

    def instances(self, base: str) -> list[Record]:
        return [self.all[name] for name in self.all["!instanceof"].get(base, [])]


def prose(text: str | None) -> str:
    first, _, rest = (text or "").partition("\n")
    return f"{first.strip()}\n{textwrap.dedent(rest)}".strip()


def sentence(summary: str) -> str:
    return summary and f"{summary}."


def table(titles: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.replace("|", "\\|").split()) for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in [titles, *cells]]
    return "\n".join([lines[0], "|---" * len(titles) + "|", *lines[1:]]) if rows else ""


def page(title: str, source: str, parts: list[str]) -> str:
    note = f"<!-- Generated from {source} by `./dev reference`. -->"
    return "\n\n".join(part for part in [note, f"# {title}", *parts] if part) + "\n"


def syntax(name: str, record: Record) -> str:
    """A declarative assembly format, less the quotes that only TableGen needs."""
    if not record["assemblyFormat"]:
        return ""
    words = re.sub(r"`([^`]*)`", r"\1", record["assemblyFormat"]).replace("^", "").split()
    lines = textwrap.wrap(" ".join([name, *words]), 100, subsequent_indent="    ")
    return "\n".join(["```", *lines, "```"])


def constraint(records: Records, reference: Record) -> str:
    record = base = records[reference]
    if "OpVariable" in record["!superclasses"]:
        record = base = records[record["constraint"]]
    while base.get("baseAttr"):
        base = records[base["baseAttr"]]
    text = record["summary"] or base["summary"]
    if "enumerants" in base:
        text = "one of " + ", ".join(f"`{records[case]['str']}`" for case in base["enumerants"])
    if record.get("defaultValue") and not record.get("isOptional"):
        return f"{text}; by default `{record['defaultValue']}`"
    return f"{text}; optional" if record.get("isOptional") else str(text)


def describe_op(records: Records, dialect: Record, op: Record) -> list[str]:
    rows = []
    for field, role in ("arguments", "operand"), ("results", "result"), ("regions", "region"):
        for reference, name in op[field]["args"]:
            is_attribute = "Attr" in records[reference]["!superclasses"]
            kind = "attribute" if is_attribute else role
            rows.append([f"`{name}`" if name else "", kind, constraint(records, reference)])
    traits = [records[trait] for trait in op["traits"]]
    own = {t["cppInterfaceName"] for t in traits if is_own_interface(t)}
    name = f"{dialect['name']}.{op['opName']}"
    return [
        f"### `{name}`",
        sentence(op["summary"]),
        syntax(name, op),
        prose(op["description"]),
        table(["Name", "Is", "Must be"], rows),
        f"Interfaces: {', '.join(f'`{i}`' for i in sorted(own))}." if own else "",
    ]


def is_own_interface(record: Record) -> bool:
    return "cppInterfaceName" in record and record["cppNamespace"].startswith("::dtc")


def dialect_page(name: str, source: str) -> str:
    records = Records(source)
    dialect = next(d for d in records.instances("Dialect") if d["name"] == name)
    parts = [sentence(dialect["summary"]), prose(dialect["description"]), "## Ops"]
    ops = [op for op in records.instances("Op") if records[op["opDialect"]] is dialect]
    for op in sorted(ops, key=lambda op: str(op["opName"])):
        parts += describe_op(records, dialect, op)

    attributes = [a for a in records.instances("AttrDef") if records[a["dialect"]] is dialect]
    parts += ["## Attributes"] if attributes else []
    for attribute in attributes:
        title = f"#{name}.{attribute['mnemonic']}"
        parts += [f"### `{title}`", sentence(attribute["summary"]), syntax(title, attribute)]
        parts.append(prose(attribute["description"]))

    interfaces = [
        [f"`{interface['cppInterfaceName']}`", interface["description"]]
        for interface in records.instances("OpInterface")
        if not interface["!anonymous"] and interface["cppNamespace"] == dialect["cppNamespace"]
    ]
    parts += ["## Interfaces", table(["Name", "Meaning"], interfaces)] if interfaces else []
    return page(f"The `{name}` dialect", source, parts)


def passes_page() -> str:
    records = Records(PASSES)
    parts = [
        "`dtc-opt FILE --PASS` runs one, and `dtc-opt FILE --PASS='OPTION=VALUE ...'` gives it "
        "options.\nThe [stages](../stages.md) show the order in which the compiler runs them."
    ]
    for one in sorted(records.instances("Pass"), key=lambda one: str(one["argument"])):
        rows = []
        for option in (records[reference] for reference in one["options"]):
            is_list = "ListOption" in option["!superclasses"]
            default = "An empty list" if is_list else f"`{option['defaultValue']}`"
            rows.append([f"`{option['argument']}`", default, option["description"]])
        parts += [f"## `{one['argument']}`", sentence(one["summary"]), prose(one["description"])]
        parts.append(table(["Option", "Default", "Meaning"], rows))
    return page("The passes", PASSES, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "docs" / "reference")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in DIALECTS.items():
        (folder / f"{name}.md").write_text(dialect_page(name, source))
    (folder / "passes.md").write_text(passes_page())


if __name__ == "__main__":
    main()
