"""A model folder: what `export` writes, and what a checkpoint is converted to on first use."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from pipeline.errors import InputError
from pipeline.files import file_digest, write_whole
from pipeline.inference.manifest import Manifest
from pipeline.model_paths import CHECKPOINT, KINDS, MANIFEST, STANDARD_ONNX, find_model, why_no_model
from pipeline.stored import read_document, write_document

if TYPE_CHECKING:
    from pipeline.data.audit.seen import SeenImages

ONNX, OPENVINO, OPENVINO_INT8 = "network.onnx", "network.xml", "network_int8.xml"
BOX_BRANCH = "box_branch.npz"
DECODED_ONNX = "network_decoded.onnx"  # for TensorRT
SEEN = "seen.npz"
PORTABLE = "portable/model.onnx"
OWN_FILES = ("network*", BOX_BRANCH, SEEN, "second_look*")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    folder: Path
    weights: Path  # a checkpoint, or an ONNX file in the standard YOLO form
    manifest: Manifest

    @classmethod
    def open(cls, model: str | Path) -> Model:
        """A checkpoint, an export folder, a run that holds either, or a YOLO .onnx file."""
        from pipeline.inference.cache import cached_model

        paths = find_model(model)
        if paths is None:
            raise InputError(f"{why_no_model(model)} Give {KINDS}.")
        if paths.folder is None:
            cached = cached_model(paths)
            if cached.is_standard_onnx and all(name.isdecimal() for name in cached.names):
                log.warning(f"{paths.weights} has no names for its classes, so they go by number, from 0.")
            return cached
        return cls(paths.folder, paths.weights, read_document(paths.folder / MANIFEST, Manifest))

    @property
    def names(self) -> list[str]:
        return self.manifest.names

    @property
    def is_standard_onnx(self) -> bool:
        return self.weights.suffix.lower() == ".onnx"

    @cached_property
    def seen(self) -> SeenImages | None:
        """The images that it was trained on or taught with. None if the model has no record of them."""
        from pipeline.data.audit.seen import SeenImages

        if SEEN in self.manifest.digests or (self.folder / SEEN).is_file():
            path = self.file(SEEN)
            return SeenImages.from_bytes(path.read_bytes(), path)
        return SeenImages.from_digests(self.manifest.trained_on) if self.manifest.trained_on else None

    def checkpoint(self) -> Path:
        """The .pt file, for work that needs torch. An InputError if the model is an ONNX file."""
        if self.is_standard_onnx:
            raise InputError(f"{self.weights} is an ONNX file, and this needs the .pt checkpoint that it came from.")
        return self.checked_weights()

    def checked_weights(self) -> Path:
        """`weights`, once it is known to be the file that the folder was made from."""
        return self._checked(self.weights, self.manifest.sha256)

    def file(self, name: str) -> Path:
        """A file of the folder, once it is known to be whole."""
        path = self._checked(self.folder / name, self.manifest.digests.get(name))
        if path.suffix == ".xml":  # OpenVINO reads the weights beside it
            self.file(path.with_suffix(".bin").name)
        return path

    def _checked(self, path: Path, digest: str | None) -> Path:
        if not path.is_file():
            raise self._damaged(f"it has no {path.name}")
        if digest and file_digest(path) != digest:
            raise self._damaged(f"{path.name} has changed since it was written")
        return path

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """As `file`, for a block in which a library loads it. Version 1 has no digests, so its damage shows here."""
        path = self.file(name)
        try:
            yield path
        except (ImportError, InputError, MemoryError, OSError):
            raise
        except Exception as error:  # each library has exceptions of its own
            raise self._damaged(f"{name} can't be loaded") from error

    def _damaged(self, reason: str) -> InputError:
        return InputError(f"{self.folder} is damaged: {reason}. Copy it again, or remake it with `firesight export`.")

    def copy_to(self, folder: Path) -> Model:
        """A self-contained copy with its second look, still without its manifest: `save` makes it a model.

        The portable file stays behind, since it carries thresholds that the copy may not keep.
        """
        folder.mkdir(parents=True, exist_ok=True)
        for name in {*_own_files(self.folder), *self.manifest.digests}:
            shutil.copyfile(self.file(name), folder / Path(name).name)
        weights = folder / (STANDARD_ONNX if self.is_standard_onnx else CHECKPOINT)
        shutil.copyfile(self.checked_weights(), weights)
        return Model(folder, weights, msgspec.structs.replace(self.manifest, digests={}, portable=None))

    def changed(self, **changes: Any) -> Model:
        """With these fields of the manifest replaced, in memory only."""
        return Model(self.folder, self.weights, msgspec.structs.replace(self.manifest, **changes))

    def save(self, seen: SeenImages | None = None, **changes: Any) -> Model:
        """Writes model.json with these fields replaced. It comes last: it vouches for every other file."""
        if seen is not None:
            write_whole(self.folder / SEEN, seen.to_bytes())
            changes["trained_on"] = seen.digests_text()
        digests = {name: file_digest(self.folder / name) for name in _own_files(self.folder)}
        write_document(self.folder / MANIFEST, self.changed(**changes, digests=digests).manifest)
        return Model(self.folder, self.weights, read_document(self.folder / MANIFEST, Manifest))


def _own_files(folder: Path) -> list[str]:
    return sorted(path.name for pattern in OWN_FILES for path in folder.glob(pattern))
