"""Prints each finding at once, writes it to a file too, and counts the failures."""

from __future__ import annotations

import textwrap
from pathlib import Path


class Report:
    def __init__(self, file: Path) -> None:
        self.failures = 0
        self._file = file
        self._heading = ""
        self._said_once: set[str] = set()

    def say(self, text: str) -> None:
        text, self._heading = self._heading + text, ""
        print(text, flush=True)
        with self._file.open("a", encoding="utf-8") as file:
            print(text, file=file)

    def say_once(self, text: str) -> None:
        if text not in self._said_once:
            self._said_once.add(text)
            self.say(text)

    def heading(self, text: str) -> None:
        """It is shown only if something follows it."""
        self._heading = f"\n{text}\n"

    def conclude(self) -> None:
        self._heading = "\n"
        self.say(f"FAILED: {self.failures} of the checks" if self.failures else "All passed")

    def passed(self, name: str, detail: str) -> None:
        self._line("ok", name, detail)

    def skipped(self, name: str, cause: object) -> None:
        """For what is missing from the results, but is no fault of dtc's."""
        self._line("-", name, cause)

    def failed(self, name: str, cause: object) -> None:
        self.failures += 1
        self._line("FAILED", name, cause)

    def table(self, rows: list[list[str]]) -> None:
        """The first column is set to the left, and the others to the right."""
        widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
        for name, *cells in rows:
            aligned = [cell.rjust(widths[i]) for i, cell in enumerate(cells, 1)]
            self.say("  " + "   ".join([name.ljust(widths[0]), *aligned]))

    def _line(self, verdict: str, name: str, detail: object) -> None:
        first, _, rest = str(detail).partition("\n")
        self.say(f"  {verdict:<8}{name:<34}  {first}\n{textwrap.indent(rest, ' ' * 12)}".rstrip())
