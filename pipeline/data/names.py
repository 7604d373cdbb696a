"""Joining images by file name. `0001.jpg` is not `1.jpg`, and `a/1.jpg` is not `b/1.jpg`."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pipeline.data.images import IMAGE_SUFFIXES

LABEL_SUFFIXES = (".txt", ".xml", ".json")  # a name that ends so stands for the image of the same stem


def relative_names(paths: Sequence[Path]) -> list[str]:
    """Each path below the deepest folder that holds them all, with forward slashes."""
    if not paths:
        return []
    root = os.path.commonpath(list({os.path.dirname(path) for path in paths}))
    return [str(path)[len(root) :].replace(os.sep, "/").lstrip("/") for path in paths]


def without_upload_prefix(name: str) -> str:
    """Label Studio puts eight hexadecimal digits before the name of each file that it is given."""
    return re.sub(r"^[0-9a-f]{8}(-|__)(?=.)", "", name)


def _split(name: str) -> tuple[tuple[str, ...], str]:
    """The folders and stem, and the image suffix in lower case if there is one."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    stem, suffix = posixpath.splitext(name)
    if suffix.lower() not in IMAGE_SUFFIXES:
        stem, suffix = (stem if suffix.lower() in LABEL_SUFFIXES else name), ""
    return tuple(part for part in stem.split("/") if part not in ("", ".")) or ("",), suffix.lower()


class NameIndex:
    """Two names agree when one path ends with the other. Of those, the ones that share the most folders win."""

    def __init__(self, names: Sequence[str]) -> None:
        self._whole: dict[tuple[str, ...], list[tuple[int, str]]] = defaultdict(list)
        self._tails: dict[tuple[str, ...], list[tuple[int, str]]] = defaultdict(list)
        for index, name in enumerate(names):
            parts, suffix = _split(name)
            self._whole[parts].append((index, suffix))
            for start in range(1, len(parts)):
                self._tails[parts[start:]].append((index, suffix))

    def find(self, name: str) -> list[int]:
        """One index for a sure match, none for an unknown name, and several for an ambiguous one."""
        parts, suffix = _split(name)
        tries = [self._whole.get(parts), self._tails.get(parts)]
        tries += [self._whole.get(parts[start:]) for start in range(1, len(parts))]
        for entries in tries:
            if found := [index for index, own in entries or () if own == suffix or not own or not suffix]:
                return found
        return []
