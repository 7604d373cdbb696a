"""The second look's arrays on disk: .npz files of plain numbers, with vectors in half precision."""

import io
import zipfile
from pathlib import Path

import numpy as np

from pipeline.boxes import Array
from pipeline.errors import InputError
from pipeline.files import write_whole
from pipeline.inference.second_look.classifier import Classifier, Examples
from pipeline.inference.second_look.looks import Looks
from pipeline.stored import require_version

VERSION = 1


def write_arrays(path: Path, **arrays: Array) -> None:
    stored = {name: array.astype(np.float16) if name.endswith("vectors") else array for name, array in arrays.items()}
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, version=VERSION, **stored)
    write_whole(path, content.getvalue())


def read_arrays(path: Path, *names: str) -> list[Array]:
    try:
        with np.load(path, allow_pickle=False) as file:
            require_version(int(file["version"]), VERSION, path)
            return [file[name].astype(np.float32) if name.endswith("vectors") else file[name] for name in names]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        raise InputError(f"{path} is damaged. Copy the model again.") from None


def write_classifier(path: Path, classifier: Classifier) -> None:
    write_arrays(path, vectors=classifier.vectors, coefficients=classifier.coefficients)


def read_classifier(path: Path) -> Classifier:
    return Classifier(*read_arrays(path, "vectors", "coefficients"))


def write_examples(path: Path, train: Examples, val: Looks) -> None:
    write_arrays(
        path,
        train_vectors=train.vectors,
        train_fire=train.fire,
        val_vectors=val.vectors,
        val_confidence=val.confidence,
        val_pictures=val.pictures,
        val_burning=val.burning,
    )


def read_examples(path: Path) -> tuple[Examples, Looks]:
    vectors, fire = read_arrays(path, "train_vectors", "train_fire")
    val = read_arrays(path, "val_vectors", "val_confidence", "val_pictures", "val_burning")
    return Examples.of_dataset(vectors, fire), Looks(*val)
