"""A comparison's tables and sentences, the same in the terminal and on the page."""

from collections.abc import Iterator
from typing import NamedTuple

from pipeline.evaluation.comparison import Comparison, Difference, Differences
from pipeline.report.tables import Table
from pipeline.report.verdict import describe_share, percent

FIGURES = {"fires_caught": "Fires caught", "false_alarms": "False alarms", "map50": "mAP50", "map": "mAP50-95"}


class Shown(NamedTuple):
    title: str
    first: str
    other: str
    difference: str
    interval: str
    finding: str


def shown(row: Differences) -> Iterator[Shown]:
    """Each figure that could be measured. Rates differ by percentage points."""
    for key, title in FIGURES.items():
        found: Difference | None = getattr(row, key)
        if found is None:
            continue
        if key.startswith("map"):
            figures = (f"{found.a:.3f}", f"{found.b:.3f}")
            change = "{:+z.3f}".format
        else:
            figures = (percent(found.a), percent(found.b))
            change = "{:+z.1%}".format
        interval = " to ".join(map(change, found.interval)) if found.interval else "-"
        yield Shown(title, *figures, change(found.difference), interval, found.finding)


def run_table(comparison: Comparison) -> Table:
    rows = [
        [run.name, describe_share(run.fires_caught), describe_share(run.false_alarms), run.map50, run.map]
        for run in comparison.runs
    ]
    return Table(["run", *FIGURES.values()], rows)


def fact_table(comparison: Comparison) -> Table:
    """What differs between the runs."""
    rows = [[key, *(run.facts.get(key) for run in comparison.runs)] for key in comparison.differs]
    return Table(["differs in", *(run.name for run in comparison.runs)], rows)


def notes(comparison: Comparison) -> list[str]:
    found = list(comparison.notes)
    if comparison.leaked_images:
        text = f"{comparison.leaked_images} of the {comparison.images} images leak for a run, and are left out."
        if comparison.runs[0].map is None:
            text += " Too few remain to measure mAP."
        if published := comparison.map50:
            first, second = comparison.runs[:2]
            text += f" With them, mAP50 is {published.a:.3f} for {first.name} and {published.b:.3f} for {second.name}."
        found.insert(0, text)
    return found
