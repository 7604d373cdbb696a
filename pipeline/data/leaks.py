"""Finds related images (copies, augmentations, frames of one video) and those that leak across splits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from pipeline.boxes import Array
from pipeline.data.fingerprints import Fingerprints
from pipeline.errors import InputError

MAX_IMAGES = 200_000
ALIKE = 0.7  # the least correlation of two near copies; scripts/bench_leaks.py measures what it catches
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
        references, step = _parities(self.looks[trained]), max(TILE * TILE // len(trained), 1)
        for start in range(0, len(held_out), step):
            images = held_out[start : start + step]
            for image, row in zip(images.tolist(), _similarity(self.looks[images], references)):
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
    stems = [PurePosixPath(name).stem for name in files]
    sources = [
        found[1] if (found := _ROBOFLOW.fullmatch(stem) or _AUGMENTED.fullmatch(stem)) else None for stem in stems
    ]
    scopes = np.zeros(len(files), int) if origins is None else origins
    augmented = {(scope, source) for scope, source in zip(scopes, sources) if source}
    videos = [
        (found := _FRAME.fullmatch(source or stem)) and (found[1] or found[2]) for source, stem in zip(sources, stems)
    ]
    keys = {
        "exact copy": _numbered(
            [digest.tobytes() if good else None for digest, good in zip(prints.digests, prints.readable)]
        ),
        "same source image": _numbered(
            [
                key if (key := (scope, source or stem)) in augmented else None
                for scope, source, stem in zip(scopes, sources, stems)
            ]
        ),
        "same video": _numbered([(scope, video) if video else None for scope, video in zip(scopes, videos)]),
    }
    groups = np.arange(len(files))
    for firsts in keys.values():
        groups = _merged(groups, np.arange(len(files)), firsts)
    for start in range(0, len(files), TILE):
        references = _parities(prints.looks[start : start + TILE])
        for other in range(start, len(files), TILE):
            alike = _similarity(prints.looks[other : other + TILE], references) >= ALIKE
            if alike.any():
                rows, columns = np.nonzero(alike)
                groups = _merged(groups, rows + other, columns + start)
    return Relations(groups, keys, prints.looks)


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


def _parities(looks: Array) -> list[Array]:
    """The frequencies in four sets, by which flips change their sign: none, either one, or each alone."""
    return [
        np.ascontiguousarray(looks[:, row::2, column::2]).reshape(len(looks), -1) for row in (0, 1) for column in (0, 1)
    ]


def _similarity(looks: Array, references: list[Array]) -> Array:
    """(images, references) the best correlation over all eight flips and quarter turns."""
    best = []
    for turned in (looks, looks.transpose(0, 2, 1)):
        same, across, down, both = (own @ theirs.T for own, theirs in zip(_parities(turned), references))
        best.append(same + np.maximum(np.abs(across + down) + both, np.abs(across - down) - both))
    return np.maximum(*best)
