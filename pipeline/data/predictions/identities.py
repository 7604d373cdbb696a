"""Which labelled image and class a prediction means by a name or an id."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np

from pipeline.boxes import Array
from pipeline.data.labelset import LabelSet
from pipeline.data.names import NameIndex
from pipeline.errors import InputError, examples


def images_named(names: Sequence[str], labels: LabelSet, path: Path) -> Array:
    """(names,) the labelled image that each name means. No two may mean the same one."""
    index = NameIndex(labels.files)
    by_path = None
    taken: dict[int, str] = {}
    pictured = any(labels.paths)
    for name in names:
        found = index.find(name)
        longer = len(found) == 1 and _has_more_folders(name, labels.files[found[0]])
        if (len(found) != 1 or longer) and pictured:
            by_path = by_path or NameIndex([labels.where(image) for image in range(len(labels))])
            found = by_path.find(name) or ([] if longer else found)
        if not found:
            raise InputError(
                f"{path}: the image {name} isn't among the labelled ones, such as {examples(labels.files, 2)}. "
                "Check split=; a fire-free image needs its image file or an empty label."
            )
        if len(found) > 1:
            options = examples([labels.files[image] for image in found])
            raise InputError(f"{path}: {name} could be {options}. Use predictions whose names have their folders.")
        if found[0] in taken:
            raise InputError(f"{path}: {taken[found[0]]} and {name} both stand for the image {labels.files[found[0]]}.")
        taken[found[0]] = name
    return np.array(list(taken), np.int64)


def _has_more_folders(name: str, file: str) -> bool:
    """Those must be the folders that the image is in, unless the name is a whole path from another machine."""
    path = PureWindowsPath(name)
    return not path.root and len(path.parts) > file.count("/") + 1


def stems(labels: LabelSet) -> list[str]:
    return [name.rpartition("/")[2].rpartition(".")[0] or PurePosixPath(name).name for name in labels.files]


def images_by_id(ids: Sequence[int | str], own: Sequence[int | str], labels: LabelSet, path: Path) -> Array:
    """(ids,) the image that has each id among `own`, which are COCO's ids or the files' stems. `0007` is also 7."""
    spellings: list[int | str] = []
    if any(isinstance(one, str) for one in ids):
        spellings += map(str, own)
    if any(isinstance(one, int) for one in ids):
        spellings += (int(one) if isinstance(one, str) and one.isdecimal() else one for one in own)
    places = dict(zip(spellings, cycle(range(len(own)))))
    if unknown := [one for one in ids if one not in places]:
        raise InputError(f"{path}: image_id {unknown[0]!r} isn't among the labels' images. Check labels= and split=.")
    if len(places) < len(spellings):
        shared = {one for one, image in zip(spellings, cycle(range(len(own)))) if places[one] != image}
        if (one := next((one for one in ids if one in shared), None)) is not None:
            options = [name for name, spelling in zip(cycle(labels.files), spellings) if spelling == one]
            raise InputError(f"{path}: image_id {one!r} could be {examples(options)}. Add file_name to each result.")
    return np.array([places[one] for one in ids], np.int64)


def classes_by_id(ids: Array, offset: int, known: Sequence[int] | None, names: Sequence[str], path: Path) -> Array:
    """(N,) the place of each id, with `offset` added, among the labels' `known` ids, which ascend."""
    if not len(ids):
        return ids
    if not known:
        raise InputError(f"{path} has class ids, but the labels have only names. Put a classes.txt beside the labels.")
    if known[-1] - known[0] + 1 == len(known):
        places = (ids + (offset - known[0])).clip(0, len(known) - 1)
    else:
        places = np.searchsorted(known, ids + offset).clip(max=len(known) - 1)
    unknown = np.array(known)[places] != ids + offset
    if unknown.any():
        cause = "Check the file."
        for fitting in (offset + 1, offset - 1, 0):
            if np.isin(ids + fitting, known).all():
                cause = f"The ids look off by one: correct them, or give class_offset={fitting}."
        listed = examples([f"{one} {name}" for one, name in zip(known, names)], 5)
        raise InputError(f"{path}: class id {ids[unknown][0] + offset} isn't among the labels' ({listed}). {cause}")
    return places
