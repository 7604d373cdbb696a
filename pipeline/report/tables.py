"""Tables for the terminal and for CSV."""

import csv
import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pipeline.evaluation.scored import Scored
from pipeline.files import write_whole
from pipeline.metrics.explain import worked_table
from pipeline.metrics.matching import Matches

MOST_PRINTED_ROWS = 30
Rows = Sequence[Sequence[Any]]


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    text = f"{value:.4f}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else "?" for character in text)  # no terminal escapes


def print_table(header: Sequence[str], rows: Rows) -> None:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    print()
    for first, *rest in lines:
        print("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())
    print()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def safe(value: Any) -> Any:
        if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")):
            return f"'{value}"  # or a spreadsheet would run it as a formula
        return "" if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    csv.writer(text).writerows([safe(value) for value in row] for row in (header, *rows))
    write_whole(path, text.getvalue())


def score_table(document: dict[str, Any]) -> tuple[list[str], Rows]:
    """The protocols side by side: their means, then a row for each class."""
    columns = []
    for name, result in document["protocols"].items():
        if len(result["iou"]) > 1:
            columns += [(f"{name} AP50", result, "ap50"), (f"{name} AP50-95", result, "ap")]
        else:
            columns.append((f"{name} AP{result['iou'][0] * 100:g}", result, "ap"))
    counts = {name: row["tp"] + row["fn"] for name, row in document["operating_point"]["per_class"].items()}
    rows = [
        [name, count, *(result["per_class"][name][key] for _, result, key in columns)] for name, count in counts.items()
    ]
    means = ["mean (mAP)", sum(counts.values()), *(result[f"m{key}"] for _, result, key in columns)]
    return ["class", "labels", *(title for title, _, _ in columns)], [means, *rows]


def print_scores(document: dict[str, Any]) -> None:
    header, rows = score_table(document)
    print_table(header, rows[: MOST_PRINTED_ROWS + 1])
    if len(rows) > MOST_PRINTED_ROWS + 1:
        print(f"metrics.json has the other {len(rows) - MOST_PRINTED_ROWS - 1} classes.")


def write_worked_table(scored: Scored, matches: Matches, index: int, out: Path) -> None:
    table = {
        key: column.tolist()
        for key, column in worked_table(scored.labels.boxes, scored.predictions, matches, index).items()
    }
    table["image"] = [scored.labels.files[image] for image in table["image"]]
    rows = list(zip(*table.values()))
    write_csv(out / "worked_table.csv", list(table), rows)
    protocol = matches.protocol
    print(f"{cell(scored.labels.names[index])}, {protocol.name} at IoU {protocol.thresholds[0]:g} (worked_table.csv):")
    print_table(list(table), rows[:MOST_PRINTED_ROWS])
