"""Refuses predictions that are doubled or in other classes, and names the key that reads them right."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import ClassMap, Renames
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.fit import overlaps, sampled_rows, surest_pairs
from pipeline.data.predictions.reading import Written
from pipeline.errors import InputError, examples

MOST_REPEATED = 0.1
CLASS_PAIRS = 20_000


def distinct_rows(written: Written, rows: Array | slice = slice(None)) -> Array:
    """The places, among `rows`, of the first of each set of equal predictions."""
    columns = [written.images[rows], written.classes[rows], written.scores[rows], written.numbers[rows]]
    table = np.ascontiguousarray(np.column_stack(columns))
    return np.sort(np.unique(table.view(f"V{table.shape[1] * 8}"), return_index=True)[1])


def require_no_repeats(written: Written, labels: LabelSet, path: Path) -> None:
    """No detector gives the same box, class and confidence twice; a file that was appended to does."""
    rows = sampled_rows(written.images, len(labels))
    most = max(2, MOST_REPEATED * len(rows))
    # Equal rows have equal sums, and that is quick to rule out.
    if len(rows) - len(np.unique(written.numbers[rows].sum(axis=1) + written.scores[rows])) < most:
        return
    if len(rows) - len(distinct_rows(written, rows)) >= most:
        repeats = len(written.scores) - len(distinct_rows(written))
        raise InputError(
            f"{path}: {repeats:,} of {len(written.scores):,} predictions repeat another exactly, as if the file was "
            "written twice. Give repeats=drop to count each once; repeats=keep scores the copies as false boxes."
        )


def require_same_classes(
    boxes: Boxes, written: Written, labels: LabelSet, renames: Renames, offset_given: bool, path: Path
) -> None:
    """Class ids can be shifted or in another order, and still all be known. Then good boxes sit on the wrong labels."""
    kept = {old: new for old, new in renames.items() if new is not None}
    own = ClassMap.between(labels.names, renames=kept)
    predicted = ClassMap.between(written.names, own.names, kept)
    if (predicted.places >= len(own.names)).all():
        return  # joining says so
    found, truth = _classes_of_hits(boxes, labels)
    shift = _shift(found, truth, boxes, written, labels)
    if shift and not offset_given and (predicted.places[found] != own.places[truth]).mean() > 0.5:
        assert written.class_offset is not None
        raise InputError(
            f"{path}: the class ids look off by one, since most boxes sit on labels of the "
            f"{'next' if shift > 0 else 'previous'} class. Give class_offset={written.class_offset + shift} to read "
            f"them that way; class_offset={written.class_offset} scores them as they are."
        )
    moves = {} if shift else _permutation(predicted.places[found], own.places[truth])
    if moves:
        label_names = dict(zip(own.places.tolist(), labels.names))
        changes = [
            (name, label_names[moves[place]])
            for name, place in zip(written.names, predicted.places.tolist())
            if moves.get(place) in label_names
        ]
        seen = examples([f"{old} on {new}" for old, new in changes])
        raise InputError(
            f"{path}: the classes look swapped or in another order, since the boxes sit on labels of other classes "
            f"({seen}). Give {_class_map(changes)} to read them that way; "
            f"{_class_map([(changes[0][0], changes[0][0])])} scores them as they are."
        )


def _class_map(changes: Sequence[tuple[str, str]]) -> str:
    key = f"class_map={{{','.join(f'{old}:{new}' for old, new in changes)}}}"
    return f'"{key}"' if " " in key else key


def _classes_of_hits(boxes: Boxes, labels: LabelSet) -> tuple[Array, Array]:
    """The classes of sure predictions that sit on a label, and of those labels. A label counts once."""
    sample = boxes[sampled_rows(boxes.images, len(labels))]
    pairs = surest_pairs(sample.images, sample.scores, labels.boxes, CLASS_PAIRS)
    iou = overlaps(sample.xyxy[pairs.rows], labels.boxes, pairs)
    found, truth = sample.classes[pairs.rows][pairs.predictions], labels.boxes.classes[pairs.labels]
    hits = np.flatnonzero(iou >= 0.5)
    hits = hits[np.lexsort((found[hits] != truth[hits], -iou[hits], pairs.predictions[hits]))]
    hits = hits[np.unique(pairs.predictions[hits], return_index=True)[1]]
    hits = hits[np.unique(pairs.labels[hits], return_index=True)[1]]
    return found[hits], truth[hits]


def _shift(found: Array, truth: Array, boxes: Boxes, written: Written, labels: LabelSet) -> int:
    """1 or -1 if adding that to every class id puts most boxes right, and leaves every id known."""
    ids = labels.class_ids
    if written.class_offset is None or not ids or ids[-1] - ids[0] + 1 != len(ids):
        return 0
    shifts = truth - found
    for shift in (1, -1):
        convincing = (shifts == shift).sum() > max(4, 4 * (shifts == 0).sum(), len(shifts) / 2)
        if convincing and boxes.classes.min() + shift >= 0 and boxes.classes.max() + shift < len(ids):
            return shift
    return 0


def _permutation(found: Array, truth: Array) -> dict[int, int]:
    """The classes that move, if each predicted class plainly goes with one labelled class of its own."""
    pairs, counts = np.unique(np.stack([found, truth]), axis=1, return_counts=True)
    targets: dict[int, int] = {}
    for old, new in pairs.T[np.lexsort((pairs[0] != pairs[1], -counts))].tolist():
        if old not in targets:  # one whose favourite is taken is only confused
            targets[old] = -1 if new in targets.values() else new
    moves = {old: new for old, new in targets.items() if new not in (old, -1)}
    if not moves:
        return {}
    confused = np.isin(found, [old for old, new in targets.items() if new == -1]).sum()
    concerned = np.isin(found, list(moves))
    # A class's first box chose its target, so only the further ones are evidence.
    moved = sum(((found == old) & (truth == new)).sum() - 1 for old, new in moves.items())
    stayed = (concerned & (found == truth)).sum()
    odds = 2 if len(moves) > 1 else 20  # a detector may simply call everything by one name
    if moved < max(3 + odds * stayed + 2 * np.sqrt(stayed), 0.6 * (concerned.sum() - len(moves)), 10 * confused):
        return {}
    # Classes that the sample says nothing of take the places that are left.
    return moves | dict(zip(sorted(set(moves.values()) - set(moves)), sorted(set(moves) - set(moves.values()))))
