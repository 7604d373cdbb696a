"""Groups related images (copies, augmentations, frames of one video), and finds those that leak across splits."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.fingerprints import COLOURS, LOOKS, Fingerprints
from pipeline.data.audit.looks import colour_distance, parities, similarity, unit, warped_similarity
from pipeline.data.audit.search import NEAR_COPY, SAME_COLOURS, SAME_VIEW, leaders, merged, merged_by_looks
from pipeline.data.images import video_of
from pipeline.errors import InputError

MAX_IMAGES = 200_000
ALIKE_WHEN_WARPED, MOST_NAMESAKES = 0.7, 8
MOST_PARTNERS = 2000  # a leak's closest training image is looked for among this many of its group
# All that relating needs of an image. `source` is a hash of its name without any mark of augmentation, and `derived`
# says that it had one. A digest or source of 0 is unknown.
TRAITS = np.dtype([("digest", "<u8"), ("source", "<u8"), ("derived", "?"), LOOKS, COLOURS])

_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{16,}")
_AUGMENTED = re.compile(r"(?i)(.+?)[-_](?:aug|augmented|flip|flipped|rot|rotated)[-_]?\d*")
_FRAME = re.compile(r"(?i)(.+[_.](?:mp4|avi|mov|mkv|webm|mpg|wmv))[-_#]\D{0,6}\d+.*|(.+?)[-_]frame[-_]?\d+.*")


@dataclass(frozen=True)
class Leak:
    image: int
    partner: int  # a training image
    kind: str
    similarity: float


@dataclass(frozen=True)
class Relations:
    groups: Array  # (images,) the first image that each is related to, directly or through others
    keys: dict[str, Array]  # kind of relation -> (images,) numbers that are equal for images related that way
    traits: Array

    def take(self, images: Array) -> "Relations":
        return Relations(
            self.groups[images], {kind: own[images] for kind, own in self.keys.items()}, self.traits[images]
        )

    def leaks(self, splits: Array) -> list[Leak]:
        """Validation and test images that are related to a training image, each with its closest one."""
        trained = splits == "train"
        leaking = np.flatnonzero(np.isin(self.groups, np.intersect1d(self.groups[trained], self.groups[~trained])))
        leaks: list[Leak] = []
        for places in _runs(self.groups[leaking]):
            members = leaking[places]
            leaks += self._closest(members[~trained[members]], members[trained[members]])
        return sorted(leaks, key=lambda leak: leak.image)

    def _closest(self, held_out: Array, trained: Array) -> Iterator[Leak]:
        partners = trained[:: -(-len(trained) // MOST_PARTNERS)]
        looks, colours = self.traits["looks"], self.traits["colours"]
        references = parities(unit(looks[partners]))
        by_key = {kind: dict(zip(keys[trained].tolist(), trained.tolist())) for kind, keys in self.keys.items()}
        for images in np.array_split(held_out, len(held_out) // 64 + 1):
            correlations = similarity(unit(looks[images]), references)
            best = partners[correlations.argmax(axis=1)]
            same_colours = colour_distance(colours[images], colours[best]) <= SAME_COLOURS
            for image, partner, value, same in zip(
                images.tolist(), best.tolist(), correlations.max(axis=1), same_colours
            ):
                kind = next((kind for kind, keys in self.keys.items() if keys[image] in by_key[kind]), None)
                if kind is None:
                    kind = _kind_by_looks(value, same)
                elif self.keys[kind][partner] != self.keys[kind][image]:
                    partner = by_key[kind][self.keys[kind][image]]
                    value = similarity(unit(looks[[image]]), parities(unit(looks[[partner]]))).item()
                yield Leak(image, partner, kind, round(float(value), 3))


def _kind_by_looks(correlation: float, same_colours: bool) -> str:
    if correlation >= NEAR_COPY:
        return "near copy"
    return "same view" if correlation >= SAME_VIEW and same_colours else "linked through other images"


def require_auditable(count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"The dataset has {count:,} images, over the limit of {MAX_IMAGES:,}. Use a part of it.")


def traits_of(files: Sequence[str], prints: Fingerprints) -> Array:
    """(images,) TRAITS of the images with these names and fingerprints."""
    traits = np.zeros(len(files), TRAITS)
    traits["digest"], traits["looks"], traits["colours"] = prints.digest_numbers, prints.looks, prints.colours
    sources = [_source(name) for name in files]
    traits["source"] = [_hashed(source) for source, _ in sources]
    traits["derived"] = [derived for _, derived in sources]
    return traits


def _source(name: str) -> tuple[str, bool]:
    stem = PurePosixPath(name).stem
    marked = _ROBOFLOW.fullmatch(stem) or _AUGMENTED.fullmatch(stem)
    return (marked[1], True) if marked else (stem, False)


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:6]) if text else 0


def relate(files: Sequence[str], prints: Fingerprints, origins: Array | None = None) -> Relations:
    """A video's name relates frames only within one of the `origins`, since two datasets may both have a `1.mp4`."""
    scopes = [0] * len(files) if origins is None else origins.tolist()
    traits = traits_of(files, prints)
    videos = _first_with_key([_video(name, scope) for name, scope in zip(files, scopes)])
    everyone = np.arange(len(files))
    groups, keys = merged_by_traits(merged(everyone, everyone, videos), traits)
    return Relations(leaders(groups), keys | {"same video": videos}, traits)


def _video(name: str, scope: int) -> object:
    found = _FRAME.fullmatch(_source(name)[0])
    return video_of(name) or (found and (scope, found[1] or found[2]))


def merged_by_traits(groups: Array, traits: Array) -> tuple[Array, dict[str, Array]]:
    """The groups after joining related images, and the `Relations.keys` of those that are known by digest or name."""
    everyone = np.arange(len(traits))
    copies = _first_with_key(traits["digest"].tolist())
    groups = merged_by_looks(merged(groups, everyone, copies), traits["looks"], traits["colours"])
    sources = merged(everyone, *_augmentations(groups, traits))
    keys = {"exact copy": copies, "same source image": sources}
    return merged(groups, everyone, leaders(sources)), keys


def _augmentations(groups: Array, traits: Array) -> Array:
    """(2, pairs). Uploads of different photos often share a name, so namesakes must look like warps of each other."""
    source, looks, colours = traits["source"], traits["looks"], traits["colours"]
    named = np.flatnonzero(np.isin(source, source[traits["derived"]]))
    pairs = []
    for places in _runs(source[named]):
        images = named[places]
        own = groups[images]
        for place in range(len(images) - 1):
            others = place + 1 + np.flatnonzero(own[place + 1 : place + 1 + MOST_NAMESAKES] != own[place])
            if not len(others):
                continue
            compared = images[[place, *others]]
            for other in others[warped_similarity(looks[compared], colours[compared]) >= ALIKE_WHEN_WARPED]:
                pairs.append((images[place], images[other]))
                own[other] = own[place]
    return np.array(pairs, np.int64).reshape(-1, 2).T


def _runs(keys: Array) -> list[Array]:
    """The places of each distinct key, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _first_with_key(keys: Sequence[object]) -> Array:
    """For each image, the first one with its key; itself if it has none."""
    first: dict[object, int] = {}
    return np.array([first.setdefault(key, index) if key else index for index, key in enumerate(keys)], np.int64)
