"""Datasets with a label file for each image. An image that has none is fire-free."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pipeline.data.formats.base import head
from pipeline.data.formats.foreign import may_hold_boxes
from pipeline.data.labelset import UNSPLIT, LabelSet, fire_free
from pipeline.data.layout.finding import stem_of
from pipeline.data.layout.fitting import fitted_to_images
from pipeline.data.layout.folders import (
    IMAGE_WORDS,
    LABEL_WORDS,
    Folders,
    holds,
    is_derived,
    means,
    place_of,
    split_in,
    split_named,
)
from pipeline.data.layout.listing import Listing, by_folder
from pipeline.data.layout.published import Published, described_splits, found_splits
from pipeline.data.layout.readers import Readers, Source
from pipeline.data.meanings import Meaning
from pipeline.data.names import relative_names
from pipeline.errors import InputError, examples


def readers_by_image(source: Source, pairs: dict[Path, Path]) -> Readers:
    """`pairs` has each labelled image's file."""
    listing = source.listing
    taken = set(pairs.values())
    spare = [path for path in source.files if path not in taken and not is_derived(listing.folders_of(path))]
    orphans = spare
    if pairs and not source.format.scored_as_written:  # any text file passes for YOLO's, so notes are told apart
        orphans = [path for path in spare if not head(path) or may_hold_boxes(path)]
    unlabelled = _fire_free_images(listing, pairs) if pairs and not source.is_one_file else set()
    items = [image for image in listing.images if image in pairs or image in unlabelled]
    stand_alone = not pairs or (source.format.scored_as_written and not source.with_images)
    if stand_alone:  # a label file stands for its absent image
        pairs = pairs | {path: path for path in orphans}
        items += orphans

    published = _published(source, items, pairs)
    in_lists = set(published.lists)
    orphans = [path for path in orphans if path not in in_lists and not stand_alone]
    orphans_at = {folder: [str(path) for path in own] for folder, own in by_folder(orphans).items()}
    splits = {}
    for split, own in published.splits.items():
        places = {place_of(folder) for folder in by_folder(own)}
        near = [name for folder in list(orphans_at) if place_of(folder) in places for name in orphans_at.pop(folder)]
        splits[split] = partial(_read, source, own, pairs, near)
    findings = {"orphan_labels": [name for own in orphans_at.values() for name in own], "list_gaps": published.gaps}
    return Readers(splits, {*pairs.values(), *orphans, *in_lists}, findings)


def _published(source: Source, items: list[Path], pairs: dict[Path, Path]) -> Published:
    listing = source.listing
    if source.is_one_file:
        return Published({UNSPLIT: items})
    if source.description and source.description.sources:
        # What the description lists by name is in, whatever its folder is called.
        described = described_splits(source.description, list(dict.fromkeys([*listing.images, *items])))
        if described.lists or not pairs:
            return described
        usable = set(items)
        splits = {split: [one for one in own if one in usable] or own for split, own in described.splits.items()}
        return replace(described, splits=splits)

    def folders(item: Path) -> Folders:
        """Its own, unless only its label file's say which split it is in."""
        own = listing.folders_of(item)
        of_label = listing.folders_of(pairs.get(item, item))
        return of_label if of_label != own and _names_split(of_label) and not _names_split(own) else own

    found = found_splits(listing, {item: folders(item) for item in items})
    # A whole split without labels is a competition's test set, or the like. Nothing says that it is fire-free.
    splits = {
        split: own
        for split, own in found.splits.items()
        if any(item in pairs for item in own) or all(means(item.parent, Meaning.NO_FIRE) for item in own)
    }
    return replace(found, splits=splits)


def _names_split(folders: Folders) -> bool:
    return any(map(split_in, folders))


def _fire_free_images(listing: Listing, pairs: dict[Path, Path]) -> set[Path]:
    """The images without a label file, less the folders of them that are something else: masks, samples, `fire/`."""

    def is_inside(image: Path) -> bool:
        return any(holds(name, IMAGE_WORDS) or split_named(name) for name in listing.folders_of(image))

    labelled = by_folder(list(pairs))
    labelled_places = {place_of(folder) for folder in labelled}
    labelled_stems = cache(lambda: set(map(stem_of, pairs)))
    all_inside = all(is_inside(own[0]) for own in labelled.values())

    def is_fire_free(folder: Path, own: list[Path]) -> bool:
        if folder in labelled or means(folder, Meaning.NO_FIRE):
            return True
        folders = listing.folders_of(own[0])
        if is_derived(folders) or any(holds(name, LABEL_WORDS) for name in folders):
            return False
        if _is_named_as_fire(folder, listing) or (all_inside and not is_inside(own[0])):
            return False
        if is_inside(own[0]) and place_of(folder) not in labelled_places:
            return True
        return not all(stem_of(image) in labelled_stems() for image in own)  # or they are copies

    groups = by_folder([image for image in listing.images if image not in pairs])
    return {image for folder, own in groups.items() if is_fire_free(folder, own) for image in own}


def _is_named_as_fire(folder: Path, listing: Listing) -> bool:
    """The dataset's own name says nothing of one folder's images."""
    return means(folder, Meaning.FLAME, Meaning.SMOKE) and place_of(folder) not in map(place_of, listing.roots)


def _read(source: Source, items: Sequence[Path], pairs: dict[Path, Path], orphans: list[str]) -> LabelSet:
    files = list(dict.fromkeys(pairs[item] for item in items if item in pairs))
    if not files:
        if not all(means(item.parent, Meaning.NO_FIRE) for item in items):
            raise InputError(
                f"{items[0].parent}: no image has a label file. {source.format.title} keeps those of images/x.jpg in "
                f"labels/x{source.format.suffixes[0]}, or beside it. If all are fire-free, add one empty label file."
            )
        return fire_free(items).noting("unlabelled_images", [str(item) for item in items])
    read = source.format.read(files, source.hints)
    row_of = {path: row for row, path in enumerate(read.paths)}
    items = [item for item in items if item not in pairs or pairs[item] in row_of]  # a reader may leave one out
    labels = _spread(read, [row_of.get(pairs.get(item), -1) for item in items])
    images: list[Path | None] = [None if pairs.get(item) == item else item for item in items]
    if source.with_images and not all(images):
        root = source.listing.roots[0]
        raise InputError(f"The images of {examples(files, 1)} aren't in or near {root}. Put them beside the labels.")

    names = relative_names(items)
    if source.with_images or not source.format.scored_as_written:
        labels = fitted_to_images(replace(labels, files=names, paths=images))
    else:
        blank = [index for index, item in enumerate(items) if item not in pairs]
        sizes = labels.sizes.copy()
        sizes[blank] = fire_free([items[index] for index in blank]).sizes
        if not all(images):
            names = _names_without_images(items, images, labels.files)
        labels = replace(labels, files=names, paths=images, sizes=sizes)
    unlabelled = [str(item) for item in items if item not in pairs]
    far = [f"{pairs[item]}: {item}" for item in items if item in pairs and _are_apart(pairs[item], item)]
    labels = labels.noting("distant_labels", far)
    takers = Counter(pairs[item] for item in items if item in pairs)
    labels = labels.noting("shared_labels", [str(path) for path, count in takers.items() if count > 1])
    return labels.noting("orphan_labels", orphans).noting("unlabelled_images", unlabelled)


def _are_apart(file: Path, image: Path) -> bool:
    return place_of(file.parent) != place_of(image.parent)


def _spread(read: LabelSet, rows: list[int]) -> LabelSet:
    """An image for each of `rows`, which may repeat; -1 gives one with no boxes."""
    rows_of = [*read.boxes.rows_by_image(len(read)), np.zeros(0, np.int64)]
    chosen = [rows_of[row] for row in rows]
    boxes = read.boxes[np.concatenate([rows_of[-1], *chosen])]
    return replace(
        read,
        files=[read.files[row] if row >= 0 else "" for row in rows],
        paths=[None] * len(rows),
        sizes=np.vstack([read.sizes, [0, 0]])[rows],
        boxes=replace(boxes, images=np.repeat(np.arange(len(rows)), [len(own) for own in chosen])),
    )


def _names_without_images(items: Sequence[Path], images: Sequence[Path | None], stated: Sequence[str]) -> list[str]:
    """An absent image is named after its label file, since the name inside goes stale on renaming."""
    of_images = iter(relative_names([image for image in images if image]))
    of_files = iter(relative_names([item for item, image in zip(items, images) if not image]))
    names = []
    for item, image, name in zip(items, images, stated):
        stem, suffix = posixpath.splitext(posixpath.basename(name.replace("\\", "/")))
        if image:
            names.append(next(of_images))
        elif stem == item.stem and suffix:
            names.append(next(of_files).removesuffix(item.suffix) + suffix)
        else:
            names.append(next(of_files))
    return names
