"""What `teach` has added to a model. Lessons are the encoder's vectors, so they suit any detector."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.seen import SeenImages
from pipeline.errors import InputError
from pipeline.inference.model import Model
from pipeline.inference.second_look.classifier import Examples
from pipeline.inference.second_look.record import Lesson, has_file
from pipeline.inference.second_look.storage import read_arrays, write_arrays
from pipeline.model_paths import LESSONS

SAME_CROP = 0.995  # a cosine


@dataclass(frozen=True)
class Lessons:
    listed: list[Lesson]
    examples: Examples
    encoder: str  # the sha256 of the weights that made the vectors
    seen: SeenImages

    @classmethod
    def none(cls, encoder: str, width: int) -> Lessons:
        return cls([], Examples.taught(np.zeros((0, width), np.float32), np.zeros(0, bool)), encoder, SeenImages())

    def reweighted(self, weights: Array) -> Lessons:
        return replace(self, examples=replace(self.examples, weights=weights))

    def __add__(self, later: Lessons) -> Lessons:
        """A crop that is taught again counts once, as what it was last said to be."""
        repeated: Array = np.any(self.examples.vectors @ later.examples.vectors.T > SAME_CROP, axis=1)
        listed = self.listed + [lesson for lesson in later.listed if lesson not in self.listed]
        return Lessons(listed, self.examples[~repeated] + later.examples, self.encoder, self.seen | later.seen)


def write_lessons(folder: Path, lessons: Lessons) -> None:
    write_arrays(
        folder / LESSONS,
        vectors=lessons.examples.vectors,
        fire=lessons.examples.fire,
        weights=lessons.examples.weights,
        listed=np.frombuffer(msgspec.json.encode(lessons.listed), np.uint8),
        encoder=np.array(lessons.encoder),
        seen=np.frombuffer(lessons.seen.to_bytes(), np.uint8),
    )


def read_lessons(model: Model) -> Lessons | None:
    """None for a model that was never taught."""
    if not has_file(model, LESSONS):
        return None
    path = model.file(LESSONS)
    names = ("vectors", "fire", "weights", "listed", "encoder", "seen")
    vectors, fire, weights, listed, encoder, seen = read_arrays(path, *names)
    try:
        entries = msgspec.json.decode(listed.tobytes(), type=list[Lesson])
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    examples = replace(Examples.taught(vectors, fire), weights=weights)
    return Lessons(entries, examples, str(encoder), SeenImages.from_bytes(seen.tobytes(), path))
