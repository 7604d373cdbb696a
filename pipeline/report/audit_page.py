"""audit.html."""

from collections.abc import Mapping
from itertools import chain, groupby, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.data.labelset import FINDINGS, LabelSet
from pipeline.report.pages import thumbnail, write_page

SAMPLES, PAIRS = 16, 12


def write_audit_page(audit: dict[str, Any], staged: Mapping[str, LabelSet], path: Path) -> None:
    train, random = staged["train"], np.random.default_rng(0)
    # Every class gets its turn, however rare it is.
    by_class = [np.unique(train.boxes.images[train.boxes.classes == index]) for index in range(len(train.names))]
    by_class.append(np.setdiff1d(np.arange(len(train)), train.boxes.images))
    chosen = list(dict.fromkeys(_in_turns([random.permutation(images)[:SAMPLES].tolist() for images in by_class])))
    samples = [{"src": thumbnail(train, image), "caption": train.files[image]} for image in chosen[:SAMPLES]]

    def kind(leak: dict[str, Any]) -> str:
        return leak["kind"]

    by_kind = [list(leaks) for _, leaks in groupby(sorted(audit["leaks"], key=kind), key=kind)]
    pairs = [
        leak
        | {
            "left": thumbnail(staged[leak["split"]], staged[leak["split"]].files.index(leak["file"])),
            "right": thumbnail(train, train.files.index(leak["train_file"])),
        }
        for leak in _in_turns([leaks[:: max(len(leaks) // PAIRS, 1)] for leaks in by_kind])[:PAIRS]
    ]
    write_page("audit.html", path, audit=audit, samples=samples, pairs=pairs, meanings=FINDINGS)


def _in_turns(lists: list[list[Any]]) -> list[Any]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
