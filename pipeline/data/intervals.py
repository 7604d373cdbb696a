"""A CSV of when fires burn in videos: video, start, end."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.data.names import NameIndex
from pipeline.errors import InputError, examples
from pipeline.files import read_text

Interval = tuple[float, float]


def read_intervals(path: Path, videos: Sequence[str]) -> list[list[Interval]]:
    """Each video's fires, with overlapping ones merged. A video with no row, or with no times, is fire-free."""
    text, index = read_text(path), NameIndex(videos)
    fires: list[list[Interval]] = [[] for _ in videos]
    reader = csv.reader(
        text.splitlines(),
        delimiter=next((mark for mark in "\t;" if mark in text.strip().partition("\n")[0]), ","),
        skipinitialspace=True,
    )
    places = [0, 1, 2]
    for row in reader:
        cells, where = [cell.strip() for cell in row], f"{path}, line {reader.line_num}"
        titles = [cell.lower() for cell in cells]
        if {"start", "end"} <= set(titles):
            name = next((titles.index(title) for title in ("video", "source", "file") if title in titles), 0)
            places = [name, titles.index("start"), titles.index("end")]
        elif any(cells):
            name_cell, start, end = (cells[place] if place < len(cells) else "" for place in places)
            if len(found := index.find(name_cell)) != 1:
                raise InputError(
                    f"{where}: {name_cell!r} isn't one of the videos ({examples(videos)}). Rows are video,start,end."
                )
            if start or end:
                interval = _seconds(start, where), _seconds(end, where) if end else math.inf
                if interval[1] <= interval[0]:
                    raise InputError(f"{where}: the fire ends before it starts.")
                fires[found[0]].append(interval)
    return [_merged(intervals) for intervals in fires]


def _seconds(text: str, where: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)", text):
        raise InputError(f"{where}: {text!r} is not a time. Write seconds, such as 75.5, or 1:15.5.")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.replace(",", ".").split(":"))))


def _merged(intervals: list[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            earlier = merged.pop()
            start, end = earlier[0], max(end, earlier[1])
        merged.append((start, end))
    return merged
