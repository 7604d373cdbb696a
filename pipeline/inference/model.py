"""A model folder: what `export` writes, and what a checkpoint is converted to on first use."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.files import FORMAT_VERSION, building, cache_folder, file_digest, read_json, write_json
from pipeline.inference.runtimes import import_openvino

MANIFEST, WEIGHTS, BOX_BRANCH = "model.json", "weights.pt", "box_branch.npz"
ONNX, ONNX_FOR_GPU, OPENVINO, OPENVINO_INT8 = "network.onnx", "network_gpu.onnx", "network.xml", "network_int8.xml"


@dataclass(frozen=True)
class Model:
    folder: Path
    weights: Path
    manifest: dict[str, Any]  # names, imgsz, strides, thresholds, sha256; after export also runtime and variants

    @classmethod
    def open(cls, model: str | Path) -> Model:
        """A checkpoint, an export folder, or a run that holds either."""
        path = Path(model).expanduser()
        if path.is_dir():
            inside = (MANIFEST, f"export/{MANIFEST}", f"model/{MANIFEST}", "best.pt")
            path = next((path / name for name in inside if (path / name).is_file()), path)
        if path.name == MANIFEST and path.is_file():
            return cls(path.parent, path.with_name(WEIGHTS), read_json(path))
        if not path.is_file() or path.suffix.lower() != ".pt":
            problem = "is not a model" if path.exists() else "doesn't exist"
            raise InputError(f"model={model} {problem}. Give a .pt checkpoint, an export folder or a run's folder.")
        digest = file_digest(path)
        folder = cache_folder("models") / f"{digest[:24]}-{FORMAT_VERSION}"
        if not folder.is_dir():
            with building(folder) as draft:
                _convert(path, draft, digest)
        return cls(folder, path, read_json(folder / MANIFEST))

    @property
    def names(self) -> list[str]:
        return self.manifest["names"]

    def file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            raise InputError(f"{self.folder} has no {name}. Make the whole folder again with `firesight export`.")
        return self.folder / name

    def copy_to(self, folder: Path) -> Model:
        """A self-contained copy, still without its manifest: `save` makes it a model."""
        folder.mkdir(parents=True, exist_ok=True)
        for path in (*self.folder.glob("network*"), self.file(BOX_BRANCH)):
            shutil.copyfile(path, folder / path.name)
        shutil.copyfile(self.weights, folder / WEIGHTS)
        return Model(folder, folder / WEIGHTS, self.manifest)

    def save(self, **changes: Any) -> Model:
        write_json(self.folder / MANIFEST, self.manifest | changes)
        return Model.open(self.folder)


def _convert(weights: Path, folder: Path, digest: str) -> None:
    from pipeline.yolo.network import convert

    facts = convert(weights, folder / ONNX, folder / BOX_BRANCH)
    openvino = import_openvino()
    # Unlike read_model, this joins each SiLU into one operation, which INT8 convolutions then absorb.
    openvino.save_model(openvino.convert_model(folder / ONNX), folder / OPENVINO, compress_to_fp16=False)
    write_json(folder / MANIFEST, {**facts, "sha256": digest})
