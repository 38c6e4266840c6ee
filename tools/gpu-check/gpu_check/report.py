"""Prints each finding at once, and counts the failures."""

from __future__ import annotations

import textwrap


class Report:
    def __init__(self) -> None:
        self.failures = 0

    def say(self, text: str) -> None:
        print(text, flush=True)

    def heading(self, text: str) -> None:
        self.say(f"\n{text}")

    def passed(self, title: str, detail: str) -> None:
        self.say(f"  ok      {title:<34}{detail}")

    def failed(self, title: str, cause: object) -> None:
        self.failures += 1
        first, _, rest = str(cause).partition("\n")
        self.say(f"  FAILED  {title:<34}{first}\n{textwrap.indent(rest, ' ' * 12)}".rstrip())

    def table(self, rows: list[list[str]]) -> None:
        """The first column is set to the left, and the others to the right."""
        widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
        for name, *cells in rows:
            aligned = [cell.rjust(widths[i]) for i, cell in enumerate(cells, 1)]
            self.say("  " + "   ".join([name.ljust(widths[0]), *aligned]))
