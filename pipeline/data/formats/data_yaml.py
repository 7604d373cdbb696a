"""A YOLO data.yaml, with paths as Roboflow, Kaggle and Colab really write them. Its `download:` is never run."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pipeline.data.formats.yolo import child
from pipeline.data.formats.yolo_text import read_lines
from pipeline.data.images import IMAGE_SUFFIXES
from pipeline.errors import InputError
from pipeline.files import is_clutter, read_text, walk_files

_SPLIT_WORDS = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_SPLIT_OF = {word: split for split, words in _SPLIT_WORDS.items() for word in words}


def split_named(text: str) -> str | None:
    """The split that a folder's or file's name stands for, as in `valid` or `instances_train2017.json`."""
    return next((_SPLIT_OF[word] for word in re.findall("[a-z]+", text.lower()) if word in _SPLIT_OF), None)


@dataclass(frozen=True)
class DataYaml:
    path: Path
    fields: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> "DataYaml":
        try:
            # The base loader builds only text, lists and maps, so a class called `no` or `01` keeps its name.
            document = yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it can't be parsed")
            raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML: {problem}.") from None
        fields = document if isinstance(document, dict) else {}
        return cls(path, {key.lower(): value for key, value in fields.items() if value not in ("", "null", "~", [])})

    def names(self) -> list[str] | None:
        names, count = self.fields.get("names"), self.fields.get("nc")
        if isinstance(names, dict):
            if set(names) != {str(index) for index in range(len(names))}:
                raise InputError(f"{self.path}: the keys of `names` must be 0 to {len(names) - 1}, with no gaps.")
            names = [names[str(index)] for index in range(len(names))]
        if names is None:
            return None
        if not isinstance(names, list) or not all(isinstance(name, str) and name.strip() for name in names):
            raise InputError(f"{self.path}: `names` must list the classes, as in `names: [fire, smoke]`.")
        if count is not None and count not in (str(len(names)), f"{len(names)}.0"):
            raise InputError(f"{self.path}: `nc` doesn't match the {len(names)} `names`. Correct one, or delete `nc`.")
        return [name.strip() for name in names]

    def sources(self) -> dict[str, list[Path]]:
        """Each split's folders and list files."""
        sources: dict[str, list[Path]] = {}
        for key, value in self.fields.items():
            for entry in (value if isinstance(value, list) else [value]) if key in _SPLIT_OF else []:
                if not isinstance(entry, str):
                    raise InputError(f"{self.path}: `{key}` must be a path or a list of paths.")
                if found := self.locate(entry):
                    sources.setdefault(_SPLIT_OF[key], []).append(found)
                elif key == "train" or entry != f"../{'valid' if key == 'val' else key}/images":
                    # Roboflow lists all three splits whether or not they exist.
                    raise InputError(
                        f"{self.path}: `{key}: {entry}` isn't there. Correct the path, or delete the line."
                    )
        return sources

    def locate(self, entry: str, near: Path | None = None) -> Path | None:
        """Where a path points, trying ever shorter tails of it below the YAML's folder when it is stale."""
        home, entry = self.path.parent, entry.replace("\\", "/")
        root = home / str(self.fields["path"]).replace("\\", "/") if isinstance(self.fields.get("path"), str) else home
        parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
        # Roboflow's `../train/images` means the dataset's own folder, even if its parent has a `train` too.
        written = [home.joinpath(*parts)] * entry.startswith("../") + [(near or root) / entry, root / entry]
        if found := next((path for path in written if os.path.exists(path)), None):
            return Path(os.path.normpath(found))
        # A tail must keep the split's name, or `val/images` could land on the folder of every image.
        last = max((index for index, part in enumerate(parts) if part.lower() in _SPLIT_OF), default=len(parts) - 1)
        subfolders = [path for path in sorted(home.iterdir()) if path.is_dir() and not is_clutter(path.name)]
        for bases in ([home], subfolders):
            for start in range(last + 1):
                places = [path for base in bases if (path := _descend(base, parts[start:]))]
                if len(places) == 1:
                    return places[0]
        return None

    def images(self, source: Path) -> list[Path]:
        if source.is_dir():
            return list(walk_files(child(source, "images") or source, IMAGE_SUFFIXES))
        images = []
        for line in read_lines(source):
            if not (found := self.locate(line, source.parent)) or not found.is_file():
                raise InputError(f"{source}: the image {line} isn't there. Correct or delete that line.")
            images.append(found)
        return images


def _descend(folder: Path, parts: list[str]) -> Path | None:
    for part in parts:
        spellings = (part, *_SPLIT_WORDS.get(_SPLIT_OF.get(part.lower(), ""), ()))
        found = next((path for name in spellings if (path := child(folder, name))), None)
        if found is None:
            return None
        folder = found
    return folder
