"""What `evaluate` scores, and how it comes from saved predictions. `trial.py` gets it from a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.boxes import Boxes
from pipeline.data.classes import ClassMap, Renames
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions import lines as jsonl
from pipeline.data.predictions.joining import read_lines
from pipeline.errors import InputError
from pipeline.evaluation.document import ModelFacts, Way
from pipeline.evaluation.rates import Decisions
from pipeline.evaluation.scored import Negatives
from pipeline.metrics.operating import Thresholds

HIGH_CUT = 0.05
NOMINAL_SIDE = 1024


@dataclass(frozen=True)
class Inputs:
    """Labels and predictions over one list of classes."""

    labels: LabelSet
    predictions: Boxes
    negatives: Negatives = field(default_factory=Negatives)
    sized: bool = True  # whether boxes are in real pixels
    thresholds: Thresholds | None = None  # chosen on other images
    alarms: dict[Way, Decisions] = field(default_factory=dict)  # the model's own ways, the one that it uses first
    left_out: str | None = None  # why there is no second look
    model: ModelFacts | None = None
    data_digest: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Means:
    """What else could be done with the model and the data. The report suggests only what these allow."""

    has_train: bool = False
    has_val: bool = False  # that the model can be run on
    takes_budget: bool = False  # false_alarm_budget=
    takes_recall: bool = False  # target_recall=
    checkpoint: Path | None = None
    resizable: bool = False
    can_export: bool = False
    teachable: bool = False


def from_saved(labels: LabelSet, predictions: Boxes, negatives: Sequence[Path], renames: Renames) -> Inputs:
    """`labels` and `predictions` are already joined. Each of `negatives` is what `detect` wrote."""
    sized = not labels.is_normalised
    if not sized:
        # IoU doesn't depend on scale, but for the 1e-7 that Ultralytics adds to a union of pixels.
        predictions = predictions.moved_to(predictions.xyxy * NOMINAL_SIDE)
        labels = replace(labels, boxes=labels.boxes.moved_to(labels.boxes.xyxy * NOMINAL_SIDE))
    notes = []
    if len(predictions) and (lowest := predictions.scores.min()) >= HIGH_CUT:
        notes.append(
            f"The predictions look cut at confidence {lowest:.2f}, which lowers AP. Save them with conf=0.001."
        )
    return Inputs(labels, predictions, _saved_negatives(negatives, labels.names, renames), sized, notes=notes)


def _saved_negatives(paths: Sequence[Path], names: Sequence[str], renames: Renames) -> Negatives:
    files: list[str] = []
    tables = []
    for given in paths:
        path = given / jsonl.FILE_NAME if given.is_dir() else given
        if not path.is_file() or path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise InputError(
                f"negatives={given}: without model=, give the {jsonl.FILE_NAME} that detect wrote for fire-free images."
            )
        own_files, found = read_lines([path])
        boxes = in_classes(found.boxes, found.names, names, renames)
        tables.append(replace(boxes, images=boxes.images + len(files)))
        files += own_files
    places = {name: place for place, name in enumerate(files)}  # a video's frames share its name
    groups = [places[name] for name in files]
    return Negatives(files, [None] * len(files), [""] * len(files), groups, Boxes.concatenate(tables))


def in_classes(boxes: Boxes, own: Sequence[str], names: Sequence[str], renames: Renames) -> Boxes:
    """Boxes whose classes index `own`, carried to `names`, without those of other classes."""
    boxes = ClassMap.between(own, names, renames).apply(boxes)
    return boxes[boxes.classes < len(names)]
