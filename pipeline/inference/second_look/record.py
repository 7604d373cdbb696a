"""second_look.json: when a model alarms, and how that was chosen. Also the names of the files beside it."""

from pathlib import Path

import msgspec

from pipeline.errors import examples
from pipeline.inference.model import Model
from pipeline.stored import Stored, read_document, write_document

RECORD = "second_look.json"
ENCODER, ENCODER_WEIGHTS = "second_look_encoder.xml", "second_look_encoder.bin"
CLASSIFIER = "second_look_classifier.npz"
EXAMPLES = "second_look_examples.npz"  # what `teach` needs in place of the dataset
CANDIDATE_CONFIDENCE = 0.02  # from which a box is worth a second look


class Operating(msgspec.Struct, frozen=True):
    """An alarm threshold for images, and what it does on val."""

    threshold: float
    caught: int
    fires: int
    false_alarms: int
    fire_free: int

    def __str__(self) -> str:
        return (
            f"at {self.threshold:.3f} it catches {self.caught} of {self.fires} fires "
            f"and flags {self.false_alarms} of {self.fire_free} fire-free images"
        )


class Lesson(msgspec.Struct, frozen=True):
    """One use of `teach`."""

    taught: str  # ISO 8601
    sources: list[str]  # the names of its folders and files, without their paths
    not_fire: int  # pictures
    fire: int


class SecondLookRecord(Stored, frozen=True, tag=1):
    """`combined` is None where no encoder could be had. It is in use only if `kept`."""

    classes: list[str]  # the model's classes that counted as fire
    rule: str
    alone: Operating  # the detector's score
    combined: Operating | None = None  # with the second look
    left_out: str | None = None  # why the second look isn't in use, as a sentence
    encoder: str | None = None  # the sha256 of its weights
    lessons: list[Lesson] = msgspec.field(default_factory=list)
    doubted: list[str] = msgspec.field(
        default_factory=list
    )  # images without a label that look like fire, as split/name

    @property
    def kept(self) -> bool:
        return self.combined is not None and self.left_out is None

    @property
    def teachable(self) -> bool:
        return self.combined is not None

    @property
    def candidate_confidence(self) -> float:
        return min(CANDIDATE_CONFIDENCE, self.alone.threshold)

    def summary(self) -> list[str]:
        """Sentences for a console."""
        lines = [f"Alarm threshold ({self.rule}), on val:", f"  the detector alone: {self.alone}."]
        if self.combined:
            lines.append(f"  with the second look: {self.combined}.")
        if self.lessons:
            lines.append(f"Lessons {'applied' if self.kept else 'stored, but not in use'}: {len(self.lessons)}.")
        if self.doubted:
            lines.append(
                f"Check the labels of {examples(self.doubted)}: they have no box, and look like fire. "
                f"{RECORD} lists them all."
            )
        if self.left_out:
            lines.append(self.left_out)
        return lines


def has_file(model: Model, name: str) -> bool:
    """Also true of one that it should have, so that a lost file is reported and not passed over."""
    return name in model.manifest.digests or (model.folder / name).is_file()


def read_record(model: Model) -> SecondLookRecord | None:
    """None for a model that `export` chose no alarm threshold for: a bare checkpoint, or an earlier release's."""
    if not has_file(model, RECORD):
        return None
    return read_document(model.file(RECORD), SecondLookRecord)


def write_record(folder: Path, record: SecondLookRecord) -> SecondLookRecord:
    write_document(folder / RECORD, record)
    return record
