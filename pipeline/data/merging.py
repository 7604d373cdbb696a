"""What would go wrong with the classes of datasets that are trained on together."""

from collections.abc import Sequence

import numpy as np

from pipeline.data.classes import ClassMap, class_index, name_key
from pipeline.data.labelset import LabelSet
from pipeline.data.meanings import Meaning, is_plain_name, meaning_of
from pipeline.errors import examples


def class_warnings(sets: Sequence[tuple[str, LabelSet]]) -> list[str]:
    """Sentences on the classes of one or more datasets, each given as its name and its labels after `rename=`."""
    used = [(source, [labels.names[index] for index in np.unique(labels.boxes.classes)]) for source, labels in sets]
    names = ClassMap.between([name for _, own in used for name in own]).names
    warnings = [warning for source, own in used for warning in _numbered(source, own, len(sets) > 1)]
    renames = _synonyms(names)
    for old, new in renames.items():
        warnings.append(f"{old!r} and {new!r} look like one class. Join them with rename={{{old}:{new}}}.")
    for source, own in used:
        joined = ClassMap.between(own, renames=renames).names
        lacking = [name for name in names if name not in renames and class_index(name, joined) is None]
        if own and lacking:
            warnings.append(
                f"{source} never labels {examples(lacking)}, which another dataset does. Where its images show that, "
                f"the model learns to miss it. Label it there, or drop the class with rename={{{lacking[0]}:null}}."
            )
    return warnings


def _numbered(source: str, names: list[str], merged: bool) -> list[str]:
    numbers = [name for name in names if name.isdecimal()]
    if not numbers:
        return []
    risk = "They merge by number, whatever they show" if merged else "Nothing says which is fire"
    return [
        f"Classes of {source} have only numbers: {examples(numbers, 5)}. {risk}. Name them in a classes.txt, or with "
        f"rename={{{numbers[0]}:NAME}}."
    ]


def _synonyms(names: Sequence[str]) -> dict[str, str]:
    """Each bare word for flames or for smoke, such as `flame` or `humo`, and the class that it should join."""
    renames = {}
    for meaning, usual in ((Meaning.FLAME, "fire"), (Meaning.SMOKE, "smoke")):
        alike = [name for name in names if meaning_of(name) is meaning and is_plain_name(name)]
        alike.sort(key=lambda name: name_key(name) != usual)
        for name in alike[1:]:
            renames[name] = alike[0]
    return renames
