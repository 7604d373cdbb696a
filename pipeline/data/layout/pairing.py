"""Pairs images with label files of the same name."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from pipeline.data.formats.base import Hints, LabelFormat
from pipeline.data.layout.finding import loosened, stem_of
from pipeline.data.layout.folders import IMAGE_WORDS, LABEL_WORDS, holds, is_derived, means, outermost_split, place_of
from pipeline.data.layout.listing import Listing, by_folder
from pipeline.data.meanings import Meaning
from pipeline.errors import InputError

Key = Callable[[Path], Hashable]


def pair(listing: Listing, label_format: LabelFormat, files: Sequence[Path]) -> dict[Path, Path]:
    """Each image's label file, for those that have one. Looser matches are made only among what is left."""
    pairs = _in_same_place(listing.images, files)

    def match(image_key: Key, file_key: Key, is_allowed: Callable[[Path], bool] = lambda path: True) -> None:
        taken = set(pairs.values())
        spare_images = _grouped([path for path in listing.images if path not in pairs and is_allowed(path)], image_key)
        if not spare_images:
            return
        spare_files = _grouped([path for path in files if path not in taken and is_allowed(path)], file_key)
        for key, own in spare_files.items():
            if len(own) == 1 and len(spare_images.get(key, ())) == 1 and same_split(own[0], spare_images[key][0]):
                pairs[spare_images[key][0]] = own[0]

    def split_of(path: Path) -> str | None:
        return outermost_split(listing.folders_of(path))

    def same_split(file: Path, image: Path) -> bool:
        return None in (split_of(file), split_of(image)) or split_of(file) == split_of(image)

    def by_stem(path: Path) -> Hashable:
        return place_of(path.parent), stem_of(path)

    def by_loose_stem(path: Path) -> Hashable:
        return place_of(path.parent), loosened(stem_of(path))

    def by_stated_name(path: Path) -> Hashable:
        try:
            stated = "".join(label_format.read([path], Hints()).files)
        except InputError:
            stated = ""
        return place_of(path.parent), stem_of(Path(stated.replace("\\", "/")))

    if len(pairs) == len(listing.images) or len(set(pairs.values())) == len(files):
        return pairs
    match(by_stem, by_stem)
    match(by_loose_stem, by_loose_stem)

    # Images and labels may be laid out differently, but a stray file never crosses from a folder that is in order.
    in_order = {path.parent for both in pairs.items() for path in both}

    def is_apart(path: Path) -> bool:
        if path.parent in in_order or means(path.parent, Meaning.NO_FIRE):
            return False
        return not is_derived(listing.folders_of(path))

    keys: list[Key] = [
        lambda path: (place_of(path.parent)[-2:], stem_of(path)),
        lambda path: (place_of(path.parent)[-1:], stem_of(path)),
        lambda path: (split_of(path), stem_of(path)),
        stem_of,
    ]
    for key in keys:
        match(key, key, is_apart)
    match(by_stem, by_stated_name)
    return pairs


def _in_same_place(images: Sequence[Path], files: Sequence[Path]) -> dict[Path, Path]:
    """A file in labels/ comes before one beside the image, as in Ultralytics. Each serves one folder of images."""

    def precedence(folder: Path, kind: frozenset[str], usual: str) -> tuple[bool, int]:
        return usual in folder.parts, sum(holds(name, kind) for name in folder.parts)

    image_groups, file_groups = by_folder(images), by_folder(files)
    apart: dict[Hashable, dict[str, Path]] = defaultdict(dict)
    for folder in sorted(file_groups, key=lambda folder: precedence(folder, LABEL_WORDS, "labels")):
        if folder not in image_groups or holds(folder.name, LABEL_WORDS):
            apart[place_of(folder, exact=True)] |= {path.stem: path for path in file_groups[folder]}
    pairs: dict[Path, Path] = {}
    for folder in sorted(image_groups, key=lambda folder: precedence(folder, IMAGE_WORDS, "images"), reverse=True):
        named = apart[place_of(folder, exact=True)]
        beside = {} if holds(folder.name, LABEL_WORDS) else {path.stem: path for path in file_groups.get(folder, ())}
        own = {}
        for image in image_groups[folder]:
            name, stem = image.name, image.stem
            if found := named.get(name) or named.get(stem) or beside.get(name) or beside.get(stem):
                own[image] = found
        for file in own.values():
            named.pop(file.stem, None)
        pairs |= own
    return pairs


def _grouped(paths: Sequence[Path], key: Key) -> dict[Hashable, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    return groups
