"""Tables as text, CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.files import write_whole

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {letter: f"\\{letter}" for letter in "&%$#_{}"}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def write_csv(self, path: Path) -> None:
        write_csv(path, self.header, self.rows)

    def write_latex(self, path: Path) -> None:
        """A `tabular` that needs no package, with figures to three decimals."""

        def line(row: Sequence[Any]) -> str:
            texts = (re.sub(".", lambda found: _LATEX.get(found[0], found[0]), cell(value, 3)) for value in row)
            return " & ".join(texts) + r" \\"

        start = rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"
        lines = [start, r"\hline", line(self.header), r"\hline", *map(line, self.rows), r"\hline", r"\end{tabular}"]
        write_whole(path, "\n".join(lines) + "\n")


def cell(value: Any, decimals: int = 4) -> str:
    """A value as a reader sees it: a dash if it is undefined, and no terminal escapes."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    text = f"{value:z.{decimals}f}" if isinstance(value, float) else str(value)
    return text if text.isprintable() else "".join(letter if letter.isprintable() else "?" for letter in text)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """NaN and None are left empty. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    @cache
    def inert(text: str) -> str:
        return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text

    text = io.StringIO()
    csv.writer(text).writerows(
        [inert(value) if isinstance(value, str) else value if value == value else None for value in row]
        for row in (header, *rows)
    )
    write_whole(path, text.getvalue())
