"""A CSV of when fires burn in videos: video, start, end."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pipeline.data.names import NameIndex
from pipeline.errors import InputError, examples
from pipeline.files import read_text

Interval = tuple[float, float]


def read_intervals(
    path: Path, videos: Sequence[str], end_before: Callable[[int, float], float | None] = lambda video, time: None
) -> list[list[Interval]]:
    """Each video's fires in seconds, with overlapping ones merged. A video with no row or no times is fire-free.

    `end_before` takes a video's index and a time. It gives the video's length if that time is past its end.
    """
    text = read_text(path)
    index = NameIndex(videos)
    reader = csv.reader(text.splitlines(), delimiter=max("\t;,", key=text.count), skipinitialspace=True)
    rows = [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    if not rows:
        raise InputError(f"{path} is empty. Rows are video,start,end; if no video has fire, leave just that header.")
    places = [0, 1, 2]
    for at, (_, cells) in enumerate(rows):
        if {"start", "end"} <= set(titles := [cell.lower() for cell in cells]):
            name = next((titles.index(title) for title in ("video", "source", "file") if title in titles), 0)
            places = [name, titles.index("start"), titles.index("end")]
            rows = rows[at + 1 :]
            break
    fires: list[list[Interval]] = [[] for _ in videos]
    for number, cells in rows:
        where = f"{path}, line {number}"
        video, start, end = (cells[place] if place < len(cells) else "" for place in places)
        if len(found := index.find(video)) != 1:
            raise InputError(
                f"{where}: {video!r} isn't one of the videos ({examples(videos)}). Rows are video,start,end."
            )
        if start or end:
            interval = _seconds(start, where), _seconds(end, where) if end else math.inf
            if interval[1] <= interval[0]:
                raise InputError(f"{where}: the fire ends at {interval[1]:g} s, before it starts.")
            if (length := end_before(found[0], interval[0])) is not None:
                raise InputError(
                    f"{where}: the fire starts at {start}, which is {interval[0]:g} s, but {video} ends at "
                    f"{length:.1f} s. Count from the video's start, in seconds or as minutes:seconds."
                )
            fires[found[0]].append(interval)
    return [_merged(intervals) for intervals in fires]


def _seconds(text: str, where: str) -> float:
    """1,200 is refused, since it could be either 1.2 or 1200."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", text) or re.fullmatch(
        r"[1-9]\d?,\d{3}", text
    ):
        raise InputError(f"{where}: {text!r} is not a clear time. Write seconds, such as 75.5, or 1:15.5.")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.replace(",", ".").split(":"))))


def _merged(intervals: list[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            earlier = merged.pop()
            start = earlier[0]
            end = max(end, earlier[1])
        merged.append((start, end))
    return merged
