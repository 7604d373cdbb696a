"""Refuses predictions that are doubled, incomplete or in other classes, and names the key that reads them right."""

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
DENSE, SPARSE = 8, 3  # boxes in an image
SHORTEST_GAP = 10  # labelled images in a row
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


def covered_images(written: Written, count: int) -> Array:
    """(images,) whether the file says anything of each."""
    covered = np.bincount(written.images, minlength=count) > 0
    if written.listed is not None:
        covered[written.listed] = True
    return covered


def require_all_images(written: Written, labels: LabelSet, path: Path) -> None:
    """Most formats can't tell an image with no box from one that was never run, but the pattern of the gaps can."""
    covered = covered_images(written, len(labels))
    labelled = np.bincount(labels.boxes.images, minlength=len(labels)) > 0
    absent = int((labelled & ~covered).sum())
    if not absent or not covered.any():
        return
    counts = np.bincount(written.images, minlength=len(labels))
    usual = np.median(counts[covered])
    by_name = np.argsort(labels.files)
    few = (covered & labelled & (counts <= SPARSE)).sum()
    if usual >= DENSE and absent >= max(3, 0.05 * labelled.sum(), 4 * few):
        pattern = f"though the others have about {usual:.0f} each"
    elif any(_is_a_part(covered[order], labelled[order]) for order in (slice(None), by_name)):
        pattern = "and they follow each other in a way that misses don't"
    else:
        return
    names = [labels.files[image] for image in np.flatnonzero(~covered)]
    raise InputError(
        f"{path} has no prediction for {len(names):,} of {len(labels):,} images ({examples(names, 2)}), {pattern}. "
        "Part of the file looks missing. Run the detector on all of them, or give missing=skip to score only the "
        "others; missing=empty counts them as having no box."
    )


def _is_a_part(covered: Array, labelled: Array) -> bool:
    """Whether nearly every labelled image is covered in one stretch, or in one shard, and none outside it."""
    places = np.flatnonzero(covered)
    step = max(int(np.gcd.reduce(np.diff(places))), 1)
    part = np.zeros(len(covered), bool)
    part[places[0] : places[-1] + 1 : step] = True
    inside, outside = covered[part & labelled], (labelled & ~part).sum()
    return len(inside) >= SHORTEST_GAP and inside.mean() >= 0.75 and outside >= max(SHORTEST_GAP, 0.2 * labelled.sum())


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
        convincing = (shifts == shift).sum() > max(2, 4 * (shifts == 0).sum(), len(shifts) / 2)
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
