"""Gathers the shapes that labelling tools draw into a set of upright boxes."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.boxes import Boxes
from pipeline.data.classes import ClassMap
from pipeline.data.formats.base import NotLabels
from pipeline.data.labelset import LabelSet
from pipeline.data.meanings import Meaning, meaning_of
from pipeline.errors import InputError

Point = tuple[float, float]
Corners = tuple[float, float, float, float]  # x1, y1, x2, y2


def around(points: Iterable[Sequence[float]]) -> Corners:
    """The smallest upright box that holds these x, y points."""
    xs, ys = zip(*points)
    return min(xs), min(ys), max(xs), max(ys)


def turned(box: Corners, degrees: float, pivot: Point | None = None) -> Corners:
    """The upright box around a rectangle that is turned clockwise on the screen, by default about its centre."""
    x1, y1, x2, y2 = box
    if not degrees % 360:
        return around([(x1, y1), (x2, y2)])
    pivot_x, pivot_y = pivot or ((x1 + x2) / 2, (y1 + y2) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot_x, y - pivot_y) for x in (x1, x2) for y in (y1, y2)]
    return around((pivot_x + x * cos - y * sin, pivot_y + x * sin + y * cos) for x, y in offsets)


def ellipse(centre: Point, radii: Point, degrees: float = 0) -> Corners:
    """The upright box around an ellipse that is turned about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    reach_x = math.hypot(radii[0] * cos, radii[1] * sin)
    reach_y = math.hypot(radii[0] * sin, radii[1] * cos)
    return centre[0] - reach_x, centre[1] - reach_y, centre[0] + reach_x, centre[1] + reach_y


def number(text: str | None, what: str, default: float = math.nan) -> float:
    """A finite number, with a decimal point or comma. `what` names its place for the refusal."""
    text = (text or "").strip()
    try:
        value = float(text.replace(",", ".")) if text else default
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{what} must be a number, not {text[:30]!r}.")
    return value


def refuse_score(score: float | None, place: object) -> None:
    """Some tools write a score of 0 or 1 on every label; anything else came from a model."""
    if score not in (None, 0, 1):
        raise NotLabels(
            f"{place}: a box has the score {score:g}, so these are predictions, not labels. Are labels= and "
            "predictions= swapped? If they were checked and are to be labels, delete the scores."
        )


@dataclass
class Drawn:
    """One image's shapes."""

    name: str
    source: Path  # the label file
    size: tuple[float, float] = (0, 0)
    boxes: list[tuple[str, Corners, bool]] = field(default_factory=list)  # class, corners, VOC's difficult
    points_and_lines: int = 0
    tagged_as_fire: bool = False
    _groups: dict[tuple[str, Hashable], int] = field(default_factory=dict)

    def add(self, label: str | None, box: Corners, group: Hashable = None, difficult: bool = False) -> None:
        """Shapes of one class and `group` are the parts of one object, and get one box."""
        label = (label or "").strip()
        if not label:
            raise InputError(f"{self.source}: a shape on {self.name or 'the image'} has no class. Give it one.")
        if not all(map(math.isfinite, box)):
            raise InputError(f"{self.source}: a shape on {self.name or 'the image'} is NaN or infinite.")
        row = len(self.boxes) if group is None else self._groups.setdefault((label, group), len(self.boxes))
        if row == len(self.boxes):
            self.boxes.append((label, box, difficult))
        else:
            other = self.boxes[row][1]
            self.boxes[row] = (label, around([box[:2], box[2:], other[:2], other[2:]]), difficult)

    def tag(self, label: str) -> None:
        """A label on the whole image."""
        self.tagged_as_fire |= meaning_of(label) in (Meaning.FLAME, Meaning.SMOKE, Meaning.DOUBTFUL)

    @property
    def is_boxless(self) -> bool:
        """Whether it is marked as showing something, so isn't fire-free, and yet has no box to learn from."""
        return not self.boxes and (self.tagged_as_fire or self.points_and_lines > 0)


def gathered(images: Sequence[Drawn], known_names: Sequence[str] = ()) -> LabelSet:
    """Classes are `known_names`, which then have ids, followed by the others in alphabetical order."""
    findings = defaultdict(list)
    for image in images:
        place = f"{image.source}: {image.name}" if image.name else str(image.source)
        if image.is_boxless:
            findings["boxless_images"].append(place)
        elif image.points_and_lines:
            findings["boxless_shapes"] += [place] * image.points_and_lines
    kept = [image for image in images if not image.is_boxless]
    rows = [row for image in kept for row in image.boxes]
    own = {label: index for index, label in enumerate(sorted({label for label, _, _ in rows}))}
    classes = ClassMap.between(list(own), known_names)
    boxes = Boxes(
        [corners for _, corners, _ in rows],
        [own[label] for label, _, _ in rows],
        images=np.repeat(np.arange(len(kept)), [len(image.boxes) for image in kept]),
        difficult=[difficult for _, _, difficult in rows],
    )
    return LabelSet(
        [image.name for image in kept],
        [image.source for image in kept],
        np.array([image.size for image in kept], np.int64).reshape(-1, 2),
        list(classes.names),
        classes.apply(boxes),
        findings=dict(findings),
        class_ids=list(range(len(classes.names))) if known_names or len(classes.names) == 1 else None,
    )
