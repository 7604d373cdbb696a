"""Self-contained pages: templates that escape everything, with their pictures inside."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from pipeline import __version__
from pipeline.boxes import Boxes
from pipeline.data.images import read_image
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.files import write_whole
from pipeline.report.tables import cell

THUMBNAIL = 360
LABEL_COLOUR, PREDICTION_COLOUR = (80, 150, 0), (0, 80, 225)


@dataclass(frozen=True)
class SavedPlot:
    name: str  # of its files in plots/
    description: str
    src: str  # its SVG, to embed
    kinds: list[str]  # its files' suffixes


def write_page(template: str, path: Path, **values: Any) -> None:
    loader = jinja2.PackageLoader("pipeline.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = cell
    write_whole(path, environment.get_template(template).render(version=__version__, **values))


def embedded(content: bytes, kind: str) -> str:
    """An image as a URL that holds it."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail(labels: LabelSet, image: int, predictions: Boxes | None = None) -> str | None:
    """The image with its labels in green and these predictions in orange; None if the image isn't at hand."""
    from pipeline.video import overlay

    if (path := labels.paths[image]) is None:
        return None
    try:
        pixels = overlay.shrunk(read_image(path, at_least=THUMBNAIL), THUMBNAIL)
    except InputError:
        return None
    scale = max(pixels.shape[:2]) / max(labels.sizes[image].max(), 1)
    layers: Sequence[tuple[Boxes, bool]] = [(labels.boxes, False), (predictions or Boxes(), True)]
    for boxes, scored in layers:
        own = boxes[boxes.images == image]
        overlay.draw_boxes(
            pixels, own.moved_to(own.xyxy * scale), labels.names, scored, PREDICTION_COLOUR if scored else LABEL_COLOUR
        )
    return embedded(overlay.jpeg(pixels), "jpeg")
