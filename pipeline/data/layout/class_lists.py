"""Lists of class names, such as classes.txt, and the label files that each one is for."""

import re
from functools import cached_property
from pathlib import Path

from pipeline.data.classes import name_key
from pipeline.data.formats.base import head
from pipeline.data.formats.yolo_text import BOX_ROW, NAME_FILES
from pipeline.data.layout.descriptions import Description, names_near, read_class_list
from pipeline.data.layout.folders import Folders, place_of
from pipeline.data.layout.listing import Listing
from pipeline.errors import InputError, examples

Names = tuple[str, ...]


def is_class_list(path: Path) -> bool:
    if path.name.lower() in ("data.yaml", "dataset.yaml"):  # of a part of the dataset
        return bool(re.search(rb"(?im)^\W*names\W*:", head(path)))
    is_named_so = path.name.lower() in NAME_FILES or re.search(r"(?i)\.(names|labels)$", path.name)
    return bool(is_named_so) and path.is_file() and not BOX_ROW.search(head(path))


class ClassLists:
    """labelImg writes a classes.txt in each folder, in the order that its classes were first drawn there."""

    def __init__(self, listing: Listing, description: Description | None) -> None:
        own = description.path if description else None
        self.files = [path for path in listing.others if path != own and is_class_list(path)]
        self.declared: Names = (description and description.names) or ()
        self._root = description.path.parent if description else listing.roots[0]
        self._is_described = bool(description and description.sources)
        self._by_place: dict[Folders, list[Path]] = {}
        for path in sorted(self.files, key=lambda path: path.name.lower() != "classes.txt"):
            self._by_place.setdefault(place_of(path.parent), []).append(path)
        self._found: dict[Path, Names | None] = {}

    def names_for(self, folder: Path) -> Names | None:
        """What the class numbers in a folder's label files mean."""
        if folder not in self._found:
            self._found[folder] = self._look_up(folder)
        return self._found[folder]

    @cached_property
    def differing(self) -> dict[Path, Names]:
        """The lists that don't agree with the names that the dataset declares."""
        declared = [name_key(name) for name in self.declared]
        lists = {path: read_class_list(path) for path in self.files if declared}
        return {path: own for path, own in lists.items() if list(map(name_key, own)) != declared[: len(own)]}

    def _look_up(self, folder: Path) -> Names | None:
        nearest = self._nearest(folder)
        if self.declared:
            if nearest is None or nearest.parent == self._root or nearest not in self.differing:
                return self.declared
            own = self.differing[nearest]
            is_another_dataset = not folder.is_relative_to(self._root) and not self._is_described
            is_reordered = set(map(name_key, own)) <= set(map(name_key, self.declared))
            return own if is_reordered or is_another_dataset else self.declared
        if nearest:
            return read_class_list(nearest)
        elsewhere = {read_class_list(path) for path in self.files}
        if len(elsewhere) > 1:
            raise InputError(f"{folder} has no classes.txt, and the others differ: {examples(self.files)}. Add one.")
        return elsewhere.pop() if elsewhere else names_near(self._root)

    def _nearest(self, folder: Path) -> Path | None:
        place = place_of(folder)
        for depth in range(len(place), -1, -1):
            if paths := self._by_place.get(place[:depth]):
                return max(paths, key=lambda path: (folder.is_relative_to(path.parent), len(path.parts)))
        return None
