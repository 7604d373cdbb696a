"""Datasets whose label files each list many images."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pipeline.data.labelset import UNSPLIT, LabelSet, concatenate, fire_free
from pipeline.data.layout.finding import Finder, Match, rough_name, split_above
from pipeline.data.layout.fitting import fitted_to_images
from pipeline.data.layout.folders import TRAINVAL, Folders, place_of, split_in, split_named, splits_of
from pipeline.data.layout.published import Published, found_splits, without_trainval
from pipeline.data.layout.readers import Readers, Source
from pipeline.data.names import relative_names
from pipeline.errors import InputError, examples


def readers_by_document(source: Source) -> Readers:
    """A file's split is in its name or its folder. If it has none, lists or its images' folders may say."""
    places = {path: (*source.listing.folders_of(path), path.stem) for path in source.files}
    of_place = splits_of(places.values())
    documents = defaultdict(list)
    for path, place in places.items():
        documents[UNSPLIT if source.is_one_file else of_place[place]].append(path)
    if TRAINVAL in documents and "train" not in documents and "val" not in documents:
        documents["train"] = documents.pop(TRAINVAL)
    if not source.with_images:
        documents.pop(TRAINVAL, None)  # without the images, nothing tells which of its rows the other files repeat
    finder = cache(lambda: Finder(source.listing.images))
    splits: dict[str, Callable[[], LabelSet]] = {
        split: cache(partial(_read, source, files, finder)) for split, files in documents.items()
    }
    used = {path for files in documents.values() for path in files}
    if not source.with_images and not source.format.states_splits:
        return Readers(splits, used)
    open_ended = {split: splits.pop(split)() for split in (TRAINVAL, UNSPLIT) if split in splits}
    if not open_ended:
        return Readers(splits, used)
    return _divided(source, splits, open_ended, used)


def _divided(
    source: Source, readers: dict[str, Callable[[], LabelSet]], open_ended: dict[str, LabelSet], used: set[Path]
) -> Readers:
    """Places the images of the files that name no split. An all.json beside train.json adds only what that lacks."""
    parts = [(split, read()) for split, read in readers.items()] + list(open_ended.items())
    labels = concatenate([part for _, part in parts]) if len(parts) > 1 else parts[0][1]
    keys = [path or Path(name) for path, name in zip(labels.paths, labels.files)]
    stated = [split for split, part in parts for _ in part.files]
    row_of: dict[Path, int] = {}
    members = defaultdict(list)
    for row, (key, split) in enumerate(zip(keys, stated)):
        if row_of.setdefault(key, row) == row or split in readers:
            members[split].append(key)

    def folders(key: Path) -> Folders:
        of_name = tuple(labels.files[row_of[key]].split("/")[:-1])
        if source.format.states_splits and of_name and split_in(of_name[0]):
            return of_name
        return source.listing.folders_of(key) if source.with_images else ()

    places = {key: folders(key) for key in members.pop(UNSPLIT, [])}
    found = found_splits(source.listing, places, by_lists=not source.is_one_file) if places else Published({})
    if len(found.splits) == 1 and not members and not found.lists:
        found = Published({UNSPLIT: list(places)})
    for split, own in found.splits.items():
        members[split] += own

    splits: dict[str, Callable[[], LabelSet]] = {}
    for split, own in without_trainval(members).items():
        part = labels.take(np.array([row_of[key] for key in own]))
        splits[split] = partial(_with_findings, part, labels if not splits else None)
    return Readers(splits, used | set(found.lists), {"list_gaps": found.gaps})


def _with_findings(part: LabelSet, whole: LabelSet | None) -> LabelSet:
    """The first split carries the findings of a file that was divided, so that they count once."""
    return replace(part, findings=whole.findings if whole else {})


def _read(source: Source, files: Sequence[Path], finder: Callable[[], Finder]) -> LabelSet:
    """Each row keeps the name that its file states, until `named_by_images`."""
    labels = source.format.read(files, source.hints)
    if not source.with_images and source.format.lists_empty_images:
        return replace(labels, paths=[None] * len(labels))
    matches = _matches(labels, finder())
    unmentioned = [] if source.format.lists_empty_images else _unmentioned(source, files, matches)
    _require_no_near_miss(labels, matches, unmentioned)
    if source.with_images:
        if len(labels) and not any(matches):
            raise InputError(
                f"{files[0]}: its images, such as {examples(labels.files, 1)}, aren't in or near "
                f"{source.listing.roots[0]}. Put them there, or export the labels with their images."
            )
        labels = fitted_to_images(_on_images(labels, matches))
    if unmentioned:
        labels = concatenate([labels, fire_free(unmentioned)])
        labels = labels.noting("unlabelled_images", [str(path) for path in unmentioned])
    return labels if source.with_images else replace(labels, paths=[None] * len(labels))


def named_by_images(labels: LabelSet) -> LabelSet:
    return replace(labels, files=relative_names(labels.image_paths()))


def _matches(labels: LabelSet, finder: Finder) -> list[Match | None]:
    documents = [path for path in labels.paths if path]
    split_of = {path: split_in(path.stem) or split_named(path.parent.name) for path in set(documents)}
    matches = [finder.find(name, path, split_of[path]) for name, path in zip(labels.files, documents)]

    # Where a split has its own folder, an image that is missing there is not its namesake in another split.
    @cache
    def folder_split(folder: Path, document: Path) -> str | None:
        own = split_above(folder, document)
        return own or (split_of[document] if folder.is_relative_to(document.parent) else None)

    found_in = [match and folder_split(match.path.parent, path) for match, path in zip(matches, documents)]
    at_home = {path for path, split in zip(documents, found_in) if split and split == split_of[path]}
    return [
        None if path in at_home and split not in (None, split_of[path]) else match
        for match, path, split in zip(matches, documents, found_in)
    ]


def _unmentioned(source: Source, files: Sequence[Path], matches: Sequence[Match | None]) -> list[Path]:
    """Only in the folders that a file is for, as `train/_annotations.csv` is: train.csv may share one with test.csv."""
    mentioned = {match.path for match in matches if match}
    covered = {place_of(path.with_suffix("")) for path in files} & {place_of(path.parent) for path in mentioned}
    return [path for path in source.listing.images if path not in mentioned and place_of(path.parent) in covered]


def _require_no_near_miss(labels: LabelSet, matches: Sequence[Match | None], fire_free_images: list[Path]) -> None:
    by_name = {rough_name(path.name): path for path in fire_free_images}
    for row in np.unique(labels.boxes.images) if by_name else ():
        if matches[row] is None and (image := by_name.get(rough_name(labels.files[row]))):
            raise InputError(
                f"{labels.paths[row]}: {labels.files[row]} isn't there, and {image} would count as fire-free without "
                "its boxes. Correct the name, or delete those rows."
            )


def _on_images(labels: LabelSet, matches: Sequence[Match | None]) -> LabelSet:
    """A row for each image that was found. Rows of one name and file are joined; the others are orphans."""
    best: dict[Path, tuple[int, Match]] = {}
    for row, match in enumerate(matches):
        if match and (match.path not in best or match.quality > best[match.path][1].quality):
            best[match.path] = row, match
    owners = np.arange(len(labels))
    orphans = []
    for row, match in enumerate(matches):
        if match is None or not _is_as_good(labels, row, match, *best[match.path]):
            orphans.append(f"{labels.paths[row]}: {labels.files[row]}")
        else:
            owners[row] = best[match.path][0]
    joined = replace(
        labels,
        paths=[match.path if match else None for match in matches],
        boxes=replace(labels.boxes, images=owners[labels.boxes.images]),
    )
    return joined.take(np.array(sorted(row for row, _ in best.values()), np.int64)).noting("orphan_labels", orphans)


def _is_as_good(labels: LabelSet, row: int, match: Match, best_row: int, best: Match) -> bool:
    """Whether a row belongs to the image that `best_row` took. Two different claims of equal weight are refused."""
    first, second = labels.paths[best_row], labels.paths[row]
    names = [posixpath.normpath(labels.files[one].replace("\\", "/")) for one in (best_row, row)]
    if first != second and match.quality[0]:
        raise InputError(f"{first} and {second} both label {match.path}. Name one of them, or move the other away.")
    if names[0] != names[1] and match.quality == best.quality:
        raise InputError(f"{first}: {names[0]} and {names[1]} both stand for {match.path}. Is an image missing?")
    return match.quality == best.quality
