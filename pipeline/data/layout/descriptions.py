"""A data.yaml or Darknet's obj.data, with paths as Roboflow, Kaggle and Colab write them. Nothing in one is run."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from pipeline.data.formats.base import head
from pipeline.data.formats.yolo_text import NAME_FILES
from pipeline.data.layout.folders import TRAINVAL, child, descend, split_word
from pipeline.errors import InputError, examples
from pipeline.files import is_clutter, read_text, walk_files

SUFFIXES = frozenset({".yaml", ".yml", ".data"})
MAX_DEPTH = 4  # of a description below the folder that is given
_USUAL_NAMES = ("data.yaml", "dataset.yaml", "data.yml", "dataset.yml", "obj.data")
Fields = dict[str, object]


@dataclass(frozen=True)
class Description:
    path: Path
    base: Path  # what its relative paths start from
    names: tuple[str, ...] | None
    sources: dict[str, list[Path]]  # each split's folders and list files
    names_file: Path | None = None
    keypoint_values: int | None = None
    is_model_labelled: bool = False

    @classmethod
    def load(cls, path: Path) -> Description:
        is_darknet = path.suffix.lower() == ".data"
        fields = _darknet_fields(path) if is_darknet else _yaml_fields(path)
        if not any(key in ("names", "nc") or split_word(key) for key in fields):
            raise InputError(f"{path} is empty, or names neither classes nor splits. Fill it in, or delete it.")
        stated = fields.get("path")
        base = path.parent / stated.replace("\\", "/") if isinstance(stated, str) else path.parent
        if is_darknet and path.parent.name == "cfg":  # its paths start at Darknet's own folder
            base = path.parent.parent
        names_file = None
        if is_darknet and "names" in fields:
            names_file = _locate(str(fields["names"]), path.parent, base) or _missing(path, "names", fields["names"])
            fields |= {"names": list(read_class_list(names_file)), "nc": fields.get("classes")}
        sources = _sources(path, base, fields)
        test_list = child(path.parent, "test.txt") if is_darknet else None  # Darknet has no key for it
        if test_list and sources and not any(test_list in own for own in sources.values()):
            sources.setdefault("test", [test_list])
        is_model_labelled = str(fields.get("labelled_by")).lower() == "model"
        return cls(path, base, _names(path, fields), sources, names_file, _keypoints(path, fields), is_model_labelled)


def find_description(root: Path) -> Description | None:
    """The one nearest the top; of those a data.yaml, then another YAML, then Darknet's."""
    paths = [
        path for path in walk_files(root, SUFFIXES) if len(path.parts) - len(root.parts) <= MAX_DEPTH and _is_one(path)
    ]
    ranks = [(len(path.parts), path.suffix.lower() == ".data", path.stem.lower() != "data") for path in paths]
    best = [path for path, rank in zip(paths, ranks) if rank == min(ranks)]
    if len(best) > 1:
        raise InputError(f"{root} holds several datasets: {examples(best)}. Name one, or merge them with data=[a,b].")
    return Description.load(best[0]) if best else None


def _is_one(path: Path) -> bool:
    if path.name.lower() in _USUAL_NAMES:
        text = re.sub(rb"#.*|---", b"", head(path)).strip()
        if not text or re.search(rb"(?im)^\W*(train|val|test)\w*\W*:", text):
            return True
    if path.suffix.lower() == ".data":
        return bool(re.search(rb"(?im)^\s*train\s*=", head(path)))
    return bool(re.search(rb"(?im)^\W*(names|nc)\W*:", path.read_bytes().replace(b"\r", b"\n")))


def names_near(folder: Path) -> tuple[str, ...] | None:
    """Class names from a classes.txt or a data.yaml in this folder, or up to two above it."""
    for place in (folder, *folder.parents[:2]):
        entries = {path.name.lower(): path for path in place.iterdir()} if os.access(place, os.R_OK) else {}
        for name in NAME_FILES:
            if name in entries:
                return read_class_list(entries[name])
        for name in ("data.yaml", "dataset.yaml"):
            if name in entries and (names := read_class_list(entries[name])):
                return names
    return None


def read_lines(path: Path) -> list[str]:
    """Without blank lines, and the spaces and quotes around the others."""
    return [line for raw in read_text(path).splitlines() if (line := raw.strip().strip('"'))]


def read_class_list(path: Path) -> tuple[str, ...]:
    """A name on each line, which may follow its number; all on one line, between commas; or a data.yaml's."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return _names(path, _yaml_fields(path)) or ()
    lines = read_lines(path)
    if not lines:
        raise InputError(f"{path} is empty. Write a class name on each line, or delete it.")
    numbered = [re.fullmatch(r"(\d+)\s*[\s:,;]\s*(\S.*)", line) for line in lines]
    by_number = {int(found[1]): found[2] for found in numbered if found}
    if set(by_number) == set(range(len(lines))):
        return tuple(by_number[index] for index in range(len(lines)))
    if len(lines) == 1:
        return tuple(name for cell in lines[0].split(",") if (name := cell.strip("[]'\" \t")))
    return tuple(lines)


def _yaml_fields(path: Path) -> Fields:
    import yaml

    try:
        # The base loader builds only text, lists and maps, so a class called `no` or `01` keeps its name.
        document = yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", "it can't be parsed")
        raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML: {problem}.") from None
    fields = document if isinstance(document, dict) else {}
    return {key.lower(): value for key, value in fields.items() if value not in ("", "null", "~", [])}


def _darknet_fields(path: Path) -> Fields:
    pairs = (line.partition("=") for line in read_lines(path) if not line.startswith(("#", ";")))
    return {key.strip().lower(): value.strip() for key, _, value in pairs if value.strip()}


def _names(path: Path, fields: Fields) -> tuple[str, ...] | None:
    names, count = fields.get("names"), fields.get("nc")
    if isinstance(names, dict):
        if set(names) != {str(index) for index in range(len(names))}:
            raise InputError(f"{path}: the keys of `names` must be 0 to {len(names) - 1}, with no gaps.")
        names = [names[str(index)] for index in range(len(names))]
    if names is None:
        return None
    if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"{path}: `names` must list the classes, as in `names: [fire, smoke]`.")
    if count is not None and count not in (str(len(names)), f"{len(names)}.0"):
        key = "classes" if "classes" in fields else "nc"
        raise InputError(f"{path}: `{key}` doesn't match the {len(names)} `names`. Correct one, or delete `{key}`.")
    return tuple(name.strip() for name in names)


def _keypoints(path: Path, fields: Fields) -> int | None:
    shape = fields.get("kpt_shape")
    if shape is None:
        return None
    if not isinstance(shape, list) or len(shape) != 2 or not all(str(size).isdecimal() for size in shape):
        raise InputError(f"{path}: `kpt_shape` must be two counts, as in `kpt_shape: [17, 3]`.")
    return math.prod(map(int, shape))


def _sources(path: Path, base: Path, fields: Fields) -> dict[str, list[Path]]:
    sources: dict[str, list[Path]] = {}
    for key, value in fields.items():
        split = split_word(key)
        if split is None or split == TRAINVAL:
            continue
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, str):
                raise InputError(f"{path}: `{key}` must be a path or a list of paths.")
            # Roboflow lists all three splits whether or not they exist.
            may_be_absent = split != "train" and entry == f"../{'valid' if key == 'val' else key}/images"
            if found := _locate(entry, path.parent, base):
                sources.setdefault(split, []).append(found)
            elif not may_be_absent:
                _missing(path, key, entry)
    return sources


def _missing(path: Path, key: str, entry: object) -> NoReturn:
    raise InputError(f"{path}: `{key}: {entry}` isn't there. Correct the path, or delete the line.")


def as_written(entry: str, home: Path, *bases: Path) -> Path | None:
    """Where a path points, if that exists. `home` is the description's folder."""
    entry = entry.replace("\\", "/")
    tries = [os.path.join(base, entry) for base in bases]
    if entry.startswith("../"):  # Roboflow's `../train/images` is the dataset's own, even if its parent has one too
        tries.insert(0, os.path.join(home, re.sub(r"^(\.\./)+", "", entry)))
    return next((Path(os.path.normpath(path)) for path in tries if os.path.exists(path)), None)


def _locate(entry: str, home: Path, base: Path) -> Path | None:
    """Where a path points, trying ever shorter tails of it below the description's folder when it is stale."""
    if found := as_written(entry, home, base):
        return found
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    # A tail must keep the split's name, or `val/images` could land on the folder of every image.
    last = max((index for index, part in enumerate(parts) if split_word(part)), default=len(parts) - 1)
    subfolders = [path for path in sorted(home.iterdir()) if path.is_dir() and not is_clutter(path.name)]
    for folders in ([home], subfolders):
        for start in range(last + 1):
            places = [path for folder in folders if (path := descend(folder, parts[start:]))]
            if len(places) == 1:
                return places[0]
    return None
