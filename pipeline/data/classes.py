"""Class names: joining them across datasets and models, and which of them mean fire."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.meanings import Meaning, meaning_of
from pipeline.errors import InputError, examples

Renames = Mapping[str, str | None]  # old class name -> new name, or None to drop the class

log = logging.getLogger(__name__)


def name_key(name: str) -> str:
    """What two class names must share to be one class."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def class_index(name: str, names: Sequence[str]) -> int | None:
    """Where a class stands in `names`, in any letter case."""
    return next((index for index, own in enumerate(names) if name_key(own) == name_key(name)), None)


@dataclass(frozen=True, eq=False)
class ClassMap:
    """Carries class indices from one list of names to another, joining them by name."""

    names: tuple[str, ...]  # the list carried to
    places: Array  # (own classes,) where each stands in `names`; -1 for a dropped class

    @classmethod
    def between(cls, own: Sequence[str], onto: Sequence[str] = (), renames: Renames | None = None) -> ClassMap:
        """From `own`, after `renames`, to `onto` followed by the classes that it lacks."""
        new_names = {name_key(old): new for old, new in (renames or {}).items()}
        names = list(onto)
        index = {name_key(name): place for place, name in enumerate(names)}
        places = []
        for old in own:
            name = new_names.get(name_key(old), old)
            if name is None:
                places.append(-1)
                continue
            if name_key(name) not in index:
                index[name_key(name)] = len(names)
                names.append(unicodedata.normalize("NFC", name).strip())
            places.append(index[name_key(name)])
        table = np.array(places, np.int64)
        table.flags.writeable = False
        return cls(tuple(names), table)

    def apply(self, boxes: Boxes) -> Boxes:
        """The boxes with classes that index `names`, without those of dropped classes."""
        if np.array_equal(self.places, np.arange(len(self.places))):
            return boxes
        kept = boxes[self.places[boxes.classes] >= 0]
        return replace(kept, classes=self.places[kept.classes])


def require_classes(wanted: Iterable[str], names: Sequence[str], key: str) -> None:
    """Refuse the value of `key=` if it names a class that isn't among `names`."""
    for name in wanted:
        if class_index(name, names) is None:
            raise InputError(f"{key}: there is no class {name!r}. The classes are {', '.join(names[:30])}.")


def fire_classes(names: Sequence[str], chosen: Sequence[str] = (), strict: bool = True, quiet: bool = False) -> Array:
    """(classes,) booleans: the classes `chosen`, or else those whose names mean flames or smoke.

    Where the names leave it unclear, `strict` refuses. Otherwise every class that may be fire counts, with a warning:
    scores are still due for a detector of anything else. `quiet` logs nothing, for a choice that was already stated.
    """
    require_classes(chosen, names, "fire_classes")
    if chosen:
        mask = np.array([class_index(name, chosen) is not None for name in names], bool)
    else:
        mask, doubt = _by_meaning(names)
        if doubt and strict:
            raise InputError(f"{doubt} Name the classes that mean fire, as in fire_classes=[a,b].")
        if doubt:
            if not quiet:
                counted = examples([name for name, counts in zip(names, mask) if counts], 5) or "no class"
                log.warning(f"{doubt} Fires caught and false alarms count {counted}; fire_classes=[a,b] chooses.")
            return mask
    if not quiet and names:
        others = [name for name, counts in zip(names, mask) if not counts]
        choice = f"Fire classes: {', '.join(name for name, counts in zip(names, mask) if counts)}."
        log.info(f"{choice} Not fire: {examples(others, 5)}." if others else choice)
    return mask


def _by_meaning(names: Sequence[str]) -> tuple[Array, str | None]:
    """The likeliest fire classes, and a sentence if the names leave room for doubt."""
    meanings = [meaning_of(name) for name in names]

    def having(*wanted: Meaning) -> Array:
        return np.array([meaning in wanted for meaning in meanings], bool)

    fire = having(Meaning.FLAME, Meaning.SMOKE)
    if not names or meanings == [Meaning.NUMBER]:  # a lone class needs no name
        return having(Meaning.NUMBER), None
    if not fire.any() and not having(Meaning.DOUBTFUL).any():
        return ~having(Meaning.NO_FIRE), f"No class ({examples(names, 5)}) is named like fire or smoke."
    open_to_doubt = having(Meaning.DOUBTFUL, Meaning.NUMBER)
    if not having(Meaning.FLAME).any():  # beside smoke alone, a strange name may well be the flames
        open_to_doubt |= having(Meaning.UNKNOWN)
    if open_to_doubt.any():
        doubted = examples([repr(name) for name, doubt in zip(names, open_to_doubt) if doubt], 5)
        return fire | open_to_doubt, f"It is unclear whether {doubted} means fire."
    return fire, None
