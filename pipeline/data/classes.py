"""Class names: joining them across datasets and models, and which of them mean fire."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.errors import InputError

Renames = Mapping[str, str | None]  # old class name -> new name, or None to drop the class

# `black smoke` and `campfire` are fire, but `fire hydrant` and `no fire` are not.
_FIRE = re.compile(r"(?!(no|non|not|without)([ _-]|fire|flame|smoke)).*(fire|flame|smoke)s?[ _-]?\d*")


def name_key(name: str) -> str:
    """What two class names must share to be one class."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def class_places(own: Sequence[str], shared: list[str], renames: Renames | None = None) -> Array:
    """Where each of `own` stands in `shared`, which grows as needed; -1 for a dropped class."""
    renames = {name_key(old): new for old, new in (renames or {}).items()}
    index = {name_key(name): place for place, name in enumerate(shared)}
    places = []
    for old in own:
        name = renames.get(name_key(old), old)
        if name is not None and name_key(name) not in index:
            index[name_key(name)] = len(shared)
            shared.append(name.strip())
        places.append(-1 if name is None else index[name_key(name)])
    return np.array(places, np.int64)


def reclass(boxes: Boxes, own: Sequence[str], shared: list[str], renames: Renames | None = None) -> Boxes:
    places = class_places(own, shared, renames)
    if np.array_equal(places, np.arange(len(own))):
        return boxes
    kept = boxes[places[boxes.classes] >= 0]
    return replace(kept, classes=places[kept.classes])


def require_classes(wanted: Iterable[str], names: Sequence[str], key: str) -> None:
    known = {name_key(name) for name in names}
    for name in wanted:
        if name_key(name) not in known:
            raise InputError(f"{key}: there is no class {name!r}. The classes are {', '.join(names[:30])}.")


def fire_classes(names: Sequence[str], chosen: Sequence[str] = ()) -> Array:
    """Which classes mean fire: those chosen; else those that end in fire, flame or smoke; else all of them."""
    require_classes(chosen, names, "fire_classes")
    if chosen:
        return np.isin([name_key(name) for name in names], [name_key(name) for name in chosen])
    mask = np.array([bool(_FIRE.fullmatch(name_key(name))) for name in names], bool)
    return mask if mask.any() else ~mask
