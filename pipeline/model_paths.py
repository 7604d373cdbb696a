"""What a path given as `model=` holds. Training and detection both ask here."""

from dataclasses import dataclass
from pathlib import Path

MANIFEST = "model.json"
CHECKPOINT, STANDARD_ONNX = "weights.pt", "weights.onnx"  # a model folder holds one of the two
LESSONS = "second_look_lessons.npz"  # which training carries over to a new model
KINDS = "a .pt checkpoint, an export folder, a run's folder or a YOLO .onnx file"


@dataclass(frozen=True)
class ModelPaths:
    weights: Path  # a .pt or .onnx file; in a damaged folder it may be missing
    folder: Path | None = None  # the model folder around it, which has a model.json

    @property
    def is_checkpoint(self) -> bool:
        return self.weights.suffix.lower() == ".pt"


def find_model(model: str | Path) -> ModelPaths | None:
    """The model at this path, or None if there is none. In a run's folder, the export comes before best.pt."""
    path = Path(model).expanduser()
    if path.is_dir():
        inside = (MANIFEST, f"export/{MANIFEST}", f"model/{MANIFEST}", "best.pt", "model.onnx")
        path = next((path / name for name in inside if (path / name).is_file()), path)
    if not path.is_file():
        return None
    if path.name == MANIFEST:
        onnx = path.with_name(STANDARD_ONNX)
        return ModelPaths(onnx if onnx.is_file() else path.with_name(CHECKPOINT), path.parent)
    return ModelPaths(path) if path.suffix.lower() in (".pt", ".onnx") else None


def why_no_model(model: str | Path) -> str:
    """A sentence on a path where `find_model` found nothing."""
    path = Path(model).expanduser()
    if (path / CHECKPOINT).is_file():
        return f"model={model} has no {MANIFEST}, so it is damaged or unfinished. Export its {CHECKPOINT} again."
    return f"model={model} is not a model." if path.exists() else f"model={model} doesn't exist."
