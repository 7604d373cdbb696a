"""audit.html."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np

from pipeline.data.audit.findings import Audit, LeakedImage
from pipeline.data.labelset import FINDINGS, LabelSet
from pipeline.report.pages import write_page
from pipeline.report.pictures import Picture, labelled_picture

SAMPLES, PAIRS, PLACES = 16, 12, 20
Item = TypeVar("Item")


def write_audit_page(audit: Audit, staged: Mapping[str, LabelSet], path: Path) -> None:
    """`staged` are the splits under the names that `audit` uses."""

    def picture(split: str, file: str) -> Picture:
        return labelled_picture(staged[split], staged[split].files.index(file))

    split, sampled = next(iter(staged.items()))
    samples = [labelled_picture(sampled, image) for image in _samples(sampled)]
    pairs = [
        (leak, [picture(leak.split, leak.file), picture("train", leak.train_file)]) for leak in _varied(audit.leaks)
    ]
    problems = {FINDINGS[kind]: Counter(places) for kind, places in audit.findings.items() if places}
    write_page(
        "audit.html",
        path,
        audit=audit,
        name=" + ".join(map(_short_name, audit.sources)),
        sampled_split=split,
        samples=samples,
        pairs=pairs,
        problems=problems,
        most_places=PLACES,
    )


def _short_name(source: str) -> str:
    """A data.yaml goes by its folder."""
    path = Path(source).resolve()
    return path.parent.name if path.name.lower() in ("data.yaml", "data.yml", "dataset.yaml") else path.name


def _samples(labels: LabelSet) -> list[int]:
    """Every class gets its turn, however rare it is, and so do fire-free images."""
    boxes, random = labels.boxes, np.random.default_rng(0)
    by_class = [np.unique(boxes.images[boxes.classes == index]) for index in range(len(labels.names))]
    by_class.append(np.setdiff1d(np.arange(len(labels)), boxes.images))
    chosen = _in_turns([random.permutation(images)[:SAMPLES].tolist() for images in by_class])
    return list(dict.fromkeys(chosen))[:SAMPLES]


def _varied(leaks: list[LeakedImage]) -> list[LeakedImage]:
    by_kind = [[leak for leak in leaks if leak.kind == kind] for kind in sorted({leak.kind for leak in leaks})]
    return _in_turns([alike[:: max(len(alike) // PAIRS, 1)] for alike in by_kind])[:PAIRS]


def _in_turns(lists: list[list[Item]]) -> list[Item]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
