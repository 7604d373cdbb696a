"""The splits that a dataset's publisher chose: by its description, by lists of names, or by folders."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from pipeline.data.formats.base import head
from pipeline.data.formats.yolo_text import BOX_ROW
from pipeline.data.labelset import SPLITS, UNSPLIT
from pipeline.data.layout.descriptions import Description, as_written, read_lines
from pipeline.data.layout.finding import Finder
from pipeline.data.layout.folders import (
    IMAGE_WORDS,
    LABEL_WORDS,
    TRAINVAL,
    Folders,
    holds,
    split_in,
    split_named,
    splits_of,
    twins,
)
from pipeline.data.layout.listing import Listing, by_folder
from pipeline.errors import InputError

_HEADER = re.compile(r"(?i)(image|file|path|name|id)s?([ _]?(path|name|id))?")


@dataclass(frozen=True)
class Published:
    splits: dict[str, list[Path]]
    lists: list[Path] = field(default_factory=list)  # the files that said so
    gaps: list[str] = field(default_factory=list)  # empty lists, and lines that name no image


def described_listing(description: Description, given: Path | None) -> Listing:
    """The files of a dataset whose description names its splits, wherever they are. `given` is the user's folder."""
    home = description.path.parent
    folders: dict[Path, None] = {}
    listed: list[Path] = []
    for source in (path for own in description.sources.values() for path in own):
        if source.is_dir():
            folders[source] = None
            continue
        found = [as_written(line, home, source.parent, description.base) for line in _entries(source)]
        listed += [path for path in found if path and path.is_file()]
        if None in found:  # stale paths are looked for beside the description or the list
            folders[home if source.is_relative_to(home) else source.parent] = None
    folders |= dict.fromkeys(by_folder(listed))
    tops = [_top(folder, home) for folder in folders]
    roots = [given] if given else []
    roots += sorted(dict.fromkeys(tops), key=lambda top: len(top.parts))
    return Listing.of([*roots, *folders, *(twin for folder in folders for twin in twins(folder))], listed)


def _top(folder: Path, home: Path) -> Path:
    """The dataset's own folder: `x` for `x/images/train`. The description may stand among other things."""
    if not folder.is_relative_to(home):
        return next((path.parent for path in (folder, folder.parent) if holds(path.name, IMAGE_WORDS)), folder)
    names = folder.relative_to(home).parts
    depth = next((index for index, name in enumerate(names) if holds(name, IMAGE_WORDS) or split_named(name)), 1)
    return home.joinpath(*names[:depth])


def described_splits(description: Description, items: Sequence[Path]) -> Published:
    """`items` are the images, and any label files that stand for absent ones."""
    home = description.path.parent
    groups = by_folder(items)
    folders = {parent for folder in groups for parent in (folder, *folder.parents)}
    finder = None
    splits: dict[str, dict[Path, None]] = {}
    for split, sources in description.sources.items():
        own = splits.setdefault(split, {})
        for source in sources:
            if source.is_dir():
                inner = (folder for folder in folders if folder.parent == source and folder.name.lower() == "images")
                top = next(inner, source)
                own |= {path: None for folder in groups if folder.is_relative_to(top) for path in groups[folder]}
                continue
            for line in _entries(source):
                path = as_written(line, home, source.parent, description.base)
                if path is None:
                    finder = finder or Finder(items)
                    path = _find_line(line, finder, source, split)
                if path is None or not path.is_file():
                    raise InputError(f"{source}: the image {line} isn't there. Correct or delete that line.")
                own[path] = None
    lists = [path for own in description.sources.values() for path in own if not path.is_dir()]
    gaps = [f"{description.path}: {split} has no image" for split, own in splits.items() if not own]
    return Published({split: list(own) for split, own in splits.items() if own}, lists, gaps)


def found_splits(listing: Listing, places: Mapping[Path, Folders], by_lists: bool = True) -> Published:
    """By lists such as train.txt where there are any, and else by folders. `places` has each item's folders.

    Where there is a list for training, an item that no list has is in no split.
    """
    of_place = splits_of(places.values())
    by_list = _listed(listing, list(places)) if by_lists else Published({})
    splits: dict[str, list[Path]] = defaultdict(list, by_list.splits)
    listed = {item for own in splits.values() for item in own}
    has_training_list = "train" in splits or TRAINVAL in splits
    for item, place in places.items():
        split = of_place[place]
        if item in listed or (has_training_list and split in (*by_list.splits, UNSPLIT, "train")):
            continue
        splits["train" if listed and split in (*by_list.splits, UNSPLIT) else split].append(item)
    return Published(without_trainval(splits), by_list.lists, by_list.gaps)


def without_trainval(splits: Mapping[str, list[Path]]) -> dict[str, list[Path]]:
    """What only `trainval` has is for training; or for validation, if train is given and val is not."""
    settled = {split: splits[split] for split in (*SPLITS, UNSPLIT) if split in splits}
    placed = {item for own in settled.values() for item in own}
    if rest := [item for item in splits.get(TRAINVAL, []) if item not in placed]:
        split = "val" if "train" in settled and "val" not in settled else "train"
        settled[split] = [*settled.get(split, []), *rest]
    return settled


def _listed(listing: Listing, items: list[Path]) -> Published:
    splits: dict[str, dict[Path, None]] = defaultdict(dict)
    gaps = []
    lists = _split_lists(listing, {item.stem for item in items})
    finder = Finder(items if lists else [])
    for path, split in lists.items():
        if not read_lines(path) and "imagesets" in map(str.lower, path.parts):  # VOC's scripts write all four
            gaps.append(f"{path} is empty")
            continue
        lines = _entries(path)
        found = [_find_line(line, finder, path, split) for line in lines]
        if not any(found):
            gaps.append(f"{path} names none of the images")
            continue
        splits[split] |= dict.fromkeys(filter(None, found))
        gaps += [f"{path}: {line}" for line, item in zip(lines, found) if item is None]
    return Published({split: list(own) for split, own in splits.items()}, list(lists), gaps)


def _split_lists(listing: Listing, stems: set[str]) -> dict[Path, str]:
    """The lists and their splits. A test.txt with the stem of an image is that image's label file."""
    lists = {}
    for path in chain(listing.others, *listing.labels.values()):
        split = split_in(path.stem) if path.suffix.lower() == ".txt" and path.stem not in stems else None
        if split and path.is_file() and _is_list(path, [name.lower() for name in listing.folders_of(path)]):
            lists[path] = split
    return lists


def _is_list(path: Path, folders: list[str]) -> bool:
    text = head(path)
    is_named_so = split_named(path.stem) is not None
    if BOX_ROW.search(text):
        return False
    if "imagesets" in folders:  # VOC also has a list for each class, such as fire_train.txt, and for other tasks
        return is_named_so and folders[-1] in ("main", "imagesets")
    if not text:
        return is_named_so and path.stem.isalpha() and not any(holds(name, LABEL_WORDS) for name in folders)
    return is_named_so or bool(re.search(rb"(?im)\.(jpe?g|png)\s*$", text))


def _entries(path: Path) -> list[str]:
    lines = [line for line in read_lines(path) if not line.startswith("#")]
    if lines and _HEADER.fullmatch(lines[0]):
        del lines[0]
    if not lines:
        raise InputError(f"{path} is empty. List an image on each line, or delete the list.")
    return lines


def _find_line(line: str, finder: Finder, source: Path, split: str) -> Path | None:
    """A name may hold spaces. It may also be followed by VOC's 1 or -1, or by its label file."""
    line = re.sub(r"(?i)(\.(jpe?g|png|bmp))[\s,;]+\S+\.(xml|txt|json)$", r"\1", line)
    for name in dict.fromkeys([line, re.sub(r"\s+(-1|0|1)$", "", line)]):
        if match := finder.find(name, source, split):
            return match.path
    return None
