"""Works out what kind of dataset a path holds, and where its splits are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.data.formats.coco import read_coco
from pipeline.data.formats.data_yaml import DataYaml, split_named
from pipeline.data.formats.yolo import (
    child,
    is_label_file,
    read_bare_labels,
    read_labelled_images,
    relative_names,
    twin_folder,
)
from pipeline.data.formats.yolo_text import NAME_FILES, read_lines
from pipeline.data.images import IMAGE_SUFFIXES
from pipeline.data.labelset import SPLITS, UNSPLIT, LabelSet, concatenate, fitted_to_images
from pipeline.data.names import NameIndex
from pipeline.errors import InputError, examples
from pipeline.files import walk_files

Splits = dict[str, Callable[[], LabelSet]]  # readers by split, so that a caller pays only for the splits it uses
YAML_SUFFIXES = frozenset({".yaml", ".yml"})


def find_splits(path: Path, need_images: bool = True) -> Splits:
    """Without `need_images`, COCO and VOC labels stay exactly as written, and their images may be absent."""
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Give a data.yaml, a COCO JSON file, a folder or a zip.")
    path, suffix = path.absolute(), path.suffix.lower()
    if path.is_dir():
        splits = _folder(path, need_images)
    elif suffix in YAML_SUFFIXES:
        splits = _yaml(DataYaml.load(path), need_images)
    elif suffix == ".json":
        splits = {UNSPLIT: partial(_coco, [path], path.parent, need_images)}
    elif suffix == ".xml":
        splits = {UNSPLIT: partial(_voc, [path], path.parent, need_images)}
    elif suffix == ".zip":
        from pipeline.data.archives import unpacked

        splits = _folder(unpacked(path), need_images)
    else:
        raise InputError(f"{path} is not a dataset. Give a data.yaml, a COCO JSON file, a folder or a zip.")
    if not splits:
        raise InputError(f"{path} holds no labelled images in YOLO, COCO or Pascal VOC form.")
    return {split: splits[split] for split in (*SPLITS, UNSPLIT) if split in splits}


def _yaml(config: DataYaml, need_images: bool) -> Splits:
    names, splits = config.names() or _names_near(config.path.parent), {}
    sources = config.sources()
    if not sources:
        return _by_content(config.path.parent, names, need_images)
    for split, places in sources.items():
        if images := list(dict.fromkeys(image for place in places for image in config.images(place))):
            splits[split] = partial(read_labelled_images, images, names, all(place.is_dir() for place in places))
    return dict(splits)


def _folder(root: Path, need_images: bool) -> Splits:
    configs = _dataset_yamls(path for path in walk_files(root, YAML_SUFFIXES) if len(path.relative_to(root).parts) <= 4)
    if len(configs) > 1:
        raise InputError(f"{root} holds several datasets: {examples([one.path for one in configs])}. Name one.")
    return _yaml(configs[0], need_images) if configs else _by_content(root, None, need_images)


def _dataset_yamls(paths: Iterable[Path]) -> list[DataYaml]:
    """The ones that name classes, nearest the top, and called data.yaml if any is."""
    configs = [DataYaml.load(path) for path in paths if re.search(rb"(?im)^\W*(names|nc)\W*:", path.read_bytes())]
    ranks = [(len(config.path.parts), config.path.stem.lower() != "data") for config in configs]
    return [config for config, rank in zip(configs, ranks) if rank == min(ranks)]


def _names_near(folder: Path) -> list[str] | None:
    """Class names from a classes.txt or a data.yaml in this folder, or up to two above it."""
    for place in (folder, *folder.parents[:2]):
        if listed := next((path for name in NAME_FILES if (path := child(place, name))), None):
            return read_lines(listed)
        for config in _dataset_yamls(path for name in ("data.yaml", "dataset.yaml") if (path := child(place, name))):
            if names := config.names():
                return names
    return None


def _by_content(root: Path, names: list[str] | None, need_images: bool) -> Splits:
    found: dict[str, list[Path]] = defaultdict(list)
    for path in walk_files(root, IMAGE_SUFFIXES | {".json", ".xml", ".txt", ".names", ".labels"}):
        found["image" if path.suffix.lower() in IMAGE_SUFFIXES else path.suffix.lower()].append(path)
    if documents := [path for path in found[".json"] if _looks_like_coco(path)]:
        by_split = _by_split(documents, root, lambda path: split_named(path.stem))
        return {split: partial(_coco, paths, root, need_images) for split, paths in by_split.items()}
    if found[".xml"]:
        listed = {
            line.split()[0]: path.stem.lower()
            for path in found[".txt"]
            if path.parent.name.lower() == "main" and path.stem.lower() in SPLITS
            for line in read_lines(path)
        }
        by_split = _by_split(found[".xml"], root, lambda path: listed.get(path.stem))
        return {split: partial(_voc, paths, root, need_images) for split, paths in by_split.items()}

    texts = [path for path in found[".txt"] if is_label_file(path)]
    lists = (path for kind in (".txt", ".names", ".labels") for path in found[kind] if path.name.lower() in NAME_FILES)
    names = names or next(map(read_lines, lists), None) or _names_near(root)
    if not found["image"] and (beside := twin_folder(root, "labels", "images")):
        root, found["image"] = beside, list(walk_files(beside, IMAGE_SUFFIXES))
    if found["image"]:
        by_split = _by_split(found["image"], root)
        return {split: partial(read_labelled_images, paths, names) for split, paths in by_split.items()}
    return {split: partial(read_bare_labels, paths, names) for split, paths in _by_split(texts, root).items()}


def _looks_like_coco(path: Path) -> bool:
    text = path.read_bytes()
    return b'"annotations"' in text and b'"categories"' in text


def _by_split(
    paths: list[Path], root: Path, stated: Callable[[Path], str | None] = lambda path: None
) -> dict[str, list[Path]]:
    """Files by the split that they state, or else that their nearest folder below `root` names."""
    groups = defaultdict(list)
    of_folder = {
        folder: next(filter(None, map(split_named, reversed(folder.relative_to(root).parts))), UNSPLIT)
        for folder in {path.parent for path in paths}
    }
    for path in paths:
        groups[stated(path) or of_folder[path.parent]].append(path)
    return groups


def _coco(documents: list[Path], root: Path, need_images: bool) -> LabelSet:
    parts = [read_coco(path) for path in documents]
    if need_images:
        parts = [_with_images(part, path, root) for part, path in zip(parts, documents)]
    return parts[0] if len(parts) == 1 else concatenate(parts)


def _voc(xml_files: list[Path], root: Path, need_images: bool) -> LabelSet:
    from pipeline.data.formats.voc import read_voc

    labels = read_voc(xml_files, _names_near(root))
    return _with_images(labels, xml_files[0], root) if need_images else labels


def _with_images(labels: LabelSet, label_file: Path, root: Path) -> LabelSet:
    paths = locate_images(labels.files, label_file, root)
    present = [path for path in paths if path]
    if not present:
        raise InputError(f"{label_file}: its images, such as {examples(labels.files, 1)}, aren't in or near {root}.")
    fitted = fitted_to_images(replace(labels, paths=paths))
    kept = replace(fitted.take(np.flatnonzero([path is not None for path in paths])), files=relative_names(present))
    return kept.noting(
        "orphan_labels", [f"{label_file}: {name}" for name, path in zip(labels.files, paths) if not path]
    )


def locate_images(files: list[str], label_file: Path, root: Path) -> list[Path | None]:
    """The images that labels name. Only files found in the dataset count, so a name can't point outside it."""
    if root.name.lower() in ("annotations", "annotation", "labels"):
        root = root.parent
    images = list(walk_files(root, IMAGE_SUFFIXES))
    names = [path.relative_to(root).as_posix() for path in images]
    index = NameIndex(names)
    split = split_named(label_file.stem if label_file.suffix.lower() == ".json" else "")
    split = split or split_named(label_file.parent.name)

    def locate(name: str) -> Path | None:
        found = index.find(name) or index.find(name.rpartition("/")[2])
        if len(found) > 1:
            beside = [at for at in found if images[at].is_relative_to(label_file.parent)]
            found = beside or [at for at in found if split_named(names[at].rpartition("/")[0]) == split] or found
        if len(found) > 1:
            raise InputError(f"{label_file}: {name} could be {examples([names[at] for at in found])}. Rename them.")
        return images[found[0]] if found else None

    return [locate(name) for name in files]
