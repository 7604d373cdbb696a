"""Finds the files that labels and lists name, however stale their paths. Only the dataset's own files can be found."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pipeline.data.images import IMAGE_SUFFIXES
from pipeline.data.labelset import SPLITS
from pipeline.data.layout.folders import IMAGE_WORDS, LABEL_WORDS, Folders, folded, place_of, shared_depth, split_named
from pipeline.data.names import LABEL_SUFFIXES, without_upload_prefix
from pipeline.errors import InputError, examples

_AFFIXES = IMAGE_WORDS | LABEL_WORDS | {"gt", "bbox", "boxes", "yolo", "copy", "bak", "jpg", "jpeg", "png"}


class Match(NamedTuple):
    path: Path
    quality: tuple[bool, int, bool, bool]  # same stem, folders shared, same suffix, same letter case


def stem_and_suffix(name: str) -> tuple[str, str]:
    """`a.b` is a stem, while `a.JPG` and `a.xml` both stand for `a`. Only an image's suffix is given."""
    stem, suffix = posixpath.splitext(name)
    if suffix.lower() in IMAGE_SUFFIXES:
        return stem, suffix.lower()
    return (stem if suffix.lower() in LABEL_SUFFIXES else name), ""


def loosened(stem: str) -> str:
    """What is left of a name after an upload, which adds a prefix and replaces or drops punctuation."""
    spaceless = re.sub(r"\s", "_", folded(unquote(without_upload_prefix(stem))))
    return re.sub(r"[^\w.-]", "", spaceless)


def stem_of(path: Path) -> str:
    """Of an image or its label file: `a.jpg`, `a.txt`, `a.jpg.txt` and `a.txt.txt` all give `a`."""
    return folded(stem_and_suffix(stem_and_suffix(path.name)[0])[0])


def rough_name(name: str) -> tuple[str, ...]:
    """What `img_007.jpg`, `IMG 7.text` and `label_7.txt.bak` share. Too little to match by, but enough to doubt."""
    tokens = re.findall(r"\d+|[^\W\d_]+", folded(re.sub(r"\.[A-Za-z]\w*$", "", re.split(r"[/\\]", name)[-1])))
    return tuple(token.lstrip("0") or "0" for token in tokens if token not in _AFFIXES) or tuple(tokens)


class Finder:
    """A name is found by its stem, and then by as many of its last folders as still match."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._by_tail: dict[Folders, list[Path]] = defaultdict(list)
        for path in paths:
            self._by_tail[folded(stem_and_suffix(path.name)[0]),].append(path)
        self._extended: set[Folders] = set()
        places = {place_of(folder) for folder in {path.parent for path in paths}}
        self._folder_tails = {place[start:] for place in places for start in range(len(place))}

    def find(self, name: str, source: Path, split: str | None = None) -> Match | None:
        """The file that `source` means by `name`. Of several, one in `split` or else nearest to `source` is taken."""
        folder, _, last = name.replace("\\", "/").rpartition("/")
        stem, suffix = stem_and_suffix(last)
        folders = _place(folder)
        tail: Folders = (folded(stem),)
        has_stem = tail in self._by_tail
        if has_stem:
            tail = self._longest(tail, folders)
            if self._is_elsewhere(tail, folders):
                return None
            depth = len(tail)
            found = self._by_tail[tail]
            if len(found) > 1 and depth > len(folders):  # video1.json and video1/labels.json both mean video1's
                nearer = (self._longest(tail, place + folders) for place in _places_of_source(source))
                found = self._by_tail[next((own for own in nearer if own != tail), tail)]
        else:
            depth = 1
            found = self._by_loose_stem.get(loosened(stem), [])
        if len(found) > 1:
            found = _likeliest(found, last, suffix, source, split)
        if len(found) > 1:
            raise InputError(f"{source}: {name} could be {examples(found)}. Give its folder too, or rename them.")
        if not found:
            return None
        return Match(found[0], (has_stem, depth, found[0].suffix.lower() == suffix, found[0].name == last))

    def _longest(self, tail: Folders, folders: Folders) -> Folders:
        """`tail` with as many more of the last `folders` as some file has."""
        while len(tail) <= len(folders) and self._narrowed(tail, folders[-len(tail)]):
            tail = (folders[-len(tail)], *tail)
        return tail

    def _is_elsewhere(self, tail: Folders, folders: Folders) -> bool:
        """If cam1/1.jpg is missing, cam2/1.jpg is another picture. Other folders in a name are just stale."""
        if len(tail) > len(folders):
            return False
        stated = folders[-len(tail) :]
        places = (place_of(path.parent) for path in self._by_tail[tail])
        if stated in self._folder_tails:
            return not any(stated[0] in place for place in places)
        return stated[0] in SPLITS and all(set(place[-len(tail) :]) & set(SPLITS) - {stated[0]} for place in places)

    def _narrowed(self, tail: Folders, folder: str) -> list[Path] | None:
        """Each group of namesakes is divided by its next folder only once, which keeps a long list linear."""
        if tail not in self._extended:
            self._extended.add(tail)
            for path in self._by_tail[tail]:
                place = place_of(path.parent)
                if len(place) >= len(tail):
                    self._by_tail[place[-len(tail)], *tail].append(path)
        return self._by_tail.get((folder, *tail))

    @cached_property
    def _by_loose_stem(self) -> dict[str, list[Path]]:
        groups = defaultdict(list)
        for path in self._paths:
            groups[loosened(stem_and_suffix(path.name)[0])].append(path)
        return groups


@lru_cache(maxsize=1 << 12)
def _place(folder: str) -> Folders:
    return tuple(name for name in place_of(Path(folder)) if name != "..")


@lru_cache(maxsize=1 << 4)
def _places_of_source(source: Path) -> tuple[Folders, Folders]:
    return place_of(source.with_suffix("")), place_of(source.parent)


def split_above(folder: Path, source: Path) -> str | None:
    """The split that a folder's path names, below where it parts from `source`'s."""
    shared = shared_depth([folder.parts, source.parent.parts])
    return next(filter(None, map(split_named, folder.parts[shared:])), None)


def _likeliest(found: list[Path], name: str, suffix: str, source: Path, split: str | None) -> list[Path]:
    def rank(path: Path) -> tuple[object, ...]:
        nearness = shared_depth([place_of(path.parent), place_of(source.parent)])
        is_beside = place_of(path.parent) == place_of(source.parent)
        in_split = split is not None and split_above(path.parent, source) == split
        is_plain = "jpegimages" in str(path.parent).lower()  # VOC's masks have their images' stems
        return nearness, in_split, is_beside, path.suffix.lower() == suffix, path.name == name, is_plain

    ranks = [rank(path) for path in found]
    best = max(ranks)
    return [path for path, own in zip(found, ranks) if own == best]
