"""Finds related images (copies, augmentations, frames of one video) and those that leak across splits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.fingerprints import Fingerprints
from pipeline.data.audit.looks import parities, similarity, warped_similarity
from pipeline.errors import InputError
from pipeline.machine import ordered_map

MAX_IMAGES = 200_000
ALIKE = 0.7  # the least correlation of two near copies; scripts/bench_leaks.py measures what it catches
ALIKE_WHEN_WARPED, MOST_NAMESAKES = 0.72, 8
TILE = 512  # images compared at a time, so that no all-pairs matrix exists

_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}")
_AUGMENTED = re.compile(r"(?i)(.+?)[-_](?:aug|augmented|flip|flipped|rot|rotated)[-_]?\d*")
_FRAME = re.compile(r"(?i)(.+[_.](?:mp4|avi|mov|mkv|webm|mpg|wmv))[-_#]\D{0,6}\d+.*|(.+?)[-_]frame[-_]?\d+.*")


@dataclass(frozen=True)
class Leak:
    image: int
    partner: int  # an image of an earlier split
    kind: str
    similarity: float


@dataclass(frozen=True)
class Relations:
    groups: Array  # (images,) equal for images that are related, directly or through others
    keys: dict[str, Array]  # kind of relation -> (images,) numbers that are equal for images related that way
    looks: Array

    def leaks(self, splits: Array) -> list[Leak]:
        """Validation and test images that are related to a training image, each with its closest one."""
        order = np.argsort(self.groups, kind="stable")
        leaks: list[Leak] = []
        for members in np.split(order, np.flatnonzero(np.diff(self.groups[order])) + 1):
            if len(members) > 1:
                trained, held_out = members[splits[members] == "train"], members[splits[members] != "train"]
                if len(trained) and len(held_out):
                    leaks += self._closest(held_out, trained)
        return sorted(leaks, key=lambda leak: leak.image)

    def _closest(self, held_out: Array, trained: Array) -> Iterator[Leak]:
        references, step = parities(self.looks[trained]), max(TILE * TILE // len(trained), 1)
        for start in range(0, len(held_out), step):
            images = held_out[start : start + step]
            for image, row in zip(images.tolist(), similarity(self.looks[images], references)):
                ways = {kind: keys[trained] == keys[image] for kind, keys in self.keys.items()}
                ways |= {"near copy": row >= ALIKE, "linked through other images": np.ones(len(row), bool)}
                kind = next(kind for kind, related in ways.items() if related.any())
                best = np.where(ways[kind], row, -2).argmax()
                yield Leak(image, int(trained[best]), kind, round(float(row[best]), 3))


def require_auditable(count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"The dataset has {count:,} images, over the limit of {MAX_IMAGES:,}. Use a part of it.")


def relate(files: Sequence[str], prints: Fingerprints, origins: Array | None = None) -> Relations:
    """Names relate images only within one origin, since two datasets may both have a `1.jpg`."""
    scopes, looks = [0] * len(files) if origins is None else origins.tolist(), prints.looks
    stems = [PurePosixPath(name).stem for name in files]
    marked = [_ROBOFLOW.fullmatch(stem) or _AUGMENTED.fullmatch(stem) for stem in stems]
    sources = [found[1] if found else stem for found, stem in zip(marked, stems)]
    augmented = {(scope, source) for scope, source, found in zip(scopes, sources, marked) if found}
    namesakes = _numbered([key if key in augmented else None for key in zip(scopes, sources)])
    videos = [found and (scope, found[1] or found[2]) for scope, found in zip(scopes, map(_FRAME.fullmatch, sources))]
    digests = [digest.tobytes() if readable else None for digest, readable in zip(prints.digests, prints.readable)]
    keys = {
        "exact copy": _numbered(digests),
        "same source image": _confirmed(namesakes, looks),
        "same video": _numbered(videos),
    }

    def alike(start: int) -> Array:
        """The groups that one tile of images forms with itself and all later ones."""
        groups, references = np.arange(len(files)), parities(looks[start : start + TILE])
        for other in range(start, len(files), TILE):
            if (found := similarity(looks[other : other + TILE], references) >= ALIKE).any():
                rows, columns = np.nonzero(found)
                groups = _merged(groups, rows + other, columns + start)
        return groups

    groups = np.arange(len(files))
    for firsts in chain(keys.values(), ordered_map(alike, range(0, len(files), TILE))):
        groups = _merged(groups, np.arange(len(files)), firsts)
    return Relations(groups, keys, looks)


def _confirmed(namesakes: Array, looks: Array) -> Array:
    """Uploads of different photos often share a name, so namesakes must also look like warps of each other."""
    firsts, earlier = np.arange(len(looks)), defaultdict[int, list[int]](list)
    for image, name in enumerate(namesakes.tolist()):
        for other in earlier[name][-MOST_NAMESAKES:]:
            if warped_similarity(looks[image], looks[other]) >= ALIKE_WHEN_WARPED:
                firsts[image] = firsts[other]
                break
        earlier[name].append(image)
    return firsts


def _numbered(keys: Sequence[object]) -> Array:
    """For each image, the first one with its key; itself if it has none."""
    first: dict[object, int] = {}
    return np.array(
        [index if key is None else first.setdefault(key, index) for index, key in enumerate(keys)], np.int64
    )


def _merged(groups: Array, these: Array, those: Array) -> Array:
    """The groups after joining each pair. A group is numbered by its first image."""
    while (apart := groups[these] != groups[those]).any():
        these, those = these[apart], those[apart]
        np.minimum.at(groups, np.maximum(groups[these], groups[those]), np.minimum(groups[these], groups[those]))
        while (groups[groups] != groups).any():
            groups = groups[groups]
    return groups
