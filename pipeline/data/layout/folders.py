"""What folders' names say: which split they hold, and whether they hold images or labels."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from pipeline.data.labelset import UNSPLIT
from pipeline.data.meanings import Meaning, meaning_of

TRAINVAL = "trainval"  # everything but test
Folders = tuple[str, ...]

_SPLIT_OF = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "valset"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
    TRAINVAL: TRAINVAL,
}
IMAGE_WORDS = frozenset({"images", "image", "imgs", "img", "jpegimages", "photos", "pictures"})
LABEL_WORDS = frozenset(
    {"labels", "label", "annotations", "annotation", "annots", "anns", "ann", "xml", "xmls", "txt", "txts", "json"}
)
_ROLE_WORDS = IMAGE_WORDS | LABEL_WORDS | {"yolo", "voc", "coco", "instances"}
_FILLER_WORDS = _ROLE_WORDS | {"set", "data", "split", "list", "obj", "autosplit"}
# Pictures and boxes that programs make from a dataset.
_DERIVED = re.compile(
    r"segmentation(class|object).*|(.*[_ -])?(masks?|previews?|thumb(nail)?s|visuali[sz]ations?|predictions?)"
    r"|predict\d*|preds|runs|\S+_json"
)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def split_word(name: str) -> str | None:
    """The split that a name is nothing but the word for, such as `Valid`."""
    return _SPLIT_OF.get(name.lower())


def split_in(name: str) -> str | None:
    """The one split that a name mentions, as `fire_train` and `train_station` both do."""
    found = {_SPLIT_OF[word] for word in words(name) if word in _SPLIT_OF}
    if found == {"train", "val"}:
        return TRAINVAL
    return found.pop() if len(found) == 1 else None


@lru_cache(maxsize=1 << 12)
def split_named(name: str) -> str | None:
    """The split that a name surely stands for, as `valid` and `instances_train2017` do."""
    return split_in(name) if all(word in _SPLIT_OF or word in _FILLER_WORDS for word in words(name)) else None


def outermost_split(folders: Iterable[str]) -> str | None:
    """A subfolder's name never overrides the split that it is in."""
    return next(filter(None, map(split_named, folders)), None)


def splits_of(places: Iterable[Folders]) -> dict[Folders, str]:
    """The split of each of a dataset's places, given as their folders below its root.

    A name like `fire_train` counts only where no folder is plainly a split's, and there are two or more splits.
    """
    distinct = list(dict.fromkeys(places))
    shared = shared_depth(distinct)
    found = {place: outermost_split(place[shared:]) for place in distinct}
    if None in found.values() or len(set(found.values())) < 2:  # otherwise `training/` just wraps train/ and val/
        found = {place: outermost_split(place) for place in distinct}
    loose = {place: split or next(filter(None, map(split_in, place[shared:])), None) for place, split in found.items()}
    if len(set(loose.values()) - {None}) >= 2:
        found = loose
    return {place: split or UNSPLIT for place, split in found.items()}


def shared_depth(places: Sequence[Folders]) -> int:
    """How many outer folders these all have in common."""
    depth = 0
    for names in zip(*places):
        if len(set(names)) > 1:
            break
        depth += 1
    return depth


def holds(name: str, kind: frozenset[str]) -> bool:
    """Whether a folder's name says just that it holds `IMAGE_WORDS` or `LABEL_WORDS`."""
    own = set(words(name))
    return bool(own & kind) and own <= _ROLE_WORDS


def is_derived(folders: Iterable[str]) -> bool:
    """Whether these folders hold masks, previews or a model's output."""
    return any(_DERIVED.fullmatch(name.lower()) for name in folders)


def folded(name: str) -> str:
    """What survives a trip between file systems."""
    return unicodedata.normalize("NFC", name).strip().casefold()


@lru_cache(maxsize=1 << 16)
def place_of(folder: Path, exact: bool = False) -> Folders:
    """What an image's folder and its label's folder share: `images/Valid` and `val/labels` are one place."""
    names = []
    for name in folder.parts:
        kept = [part for part in re.split("[_ -]+", name) if part and part.lower() not in _ROLE_WORDS]
        if kept:
            joined = "_".join(kept)
            names.append(joined if exact else split_word(joined) or folded(joined))
    return tuple(names)


@lru_cache(maxsize=1 << 12)
def means(folder: Path, *meanings: Meaning) -> bool:
    """Whether a folder is named like one of these, as `no_fire/` and `no_fire/images/` are."""
    return meaning_of(place_of(folder)[-1]) in meanings


def child(folder: Path, name: str) -> Path | None:
    """The entry of this name, in any letter case, and by any word for the same split."""
    if (folder / name).exists():
        return folder / name
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    wanted = split_word(name) or folded(name)
    return next((path for path in entries if (split_word(path.name) or folded(path.name)) == wanted), None)


def descend(folder: Path, names: Iterable[str]) -> Path | None:
    for name in names:
        found = child(folder, name)
        if found is None:
            return None
        folder = found
    return folder


def twins(folder: Path) -> list[Path]:
    """`x/labels/test` for `x/images/test`, and the reverse."""
    for parent in (folder, *folder.parents):
        for own, other in ((IMAGE_WORDS, LABEL_WORDS), (LABEL_WORDS, IMAGE_WORDS)):
            if not holds(parent.name, own):
                continue
            entries = sorted(parent.parent.iterdir()) if os.access(parent.parent, os.R_OK) else []
            siblings = [path for path in entries if holds(path.name, other)]
            found = [descend(sibling, folder.relative_to(parent).parts) for sibling in siblings]
            if folders := [path for path in found if path and path.is_dir()]:
                return folders
    return []
