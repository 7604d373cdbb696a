"""Self-contained pages: templates that escape everything, with their pictures inside."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from pipeline import __version__
from pipeline.boxes import Boxes
from pipeline.data.images import read_image
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.files import write_whole
from pipeline.report.tables import cell

if TYPE_CHECKING:
    from pipeline.report.plots import Plot

THUMBNAIL = 360
LABEL_COLOUR, PREDICTION_COLOUR = (80, 150, 0), (0, 80, 225)


def write_page(template: str, path: Path, **values: Any) -> None:
    loader = jinja2.PackageLoader("pipeline.report")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["cell"] = cell
    write_whole(path, environment.get_template(template).render(version=__version__, **values))


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def embedded_plot(plot: "Plot", out: Path) -> dict[str, str]:
    return {"src": _embedded(plot.save(out), "svg+xml"), "alt": plot.description}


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
    return _embedded(overlay.jpeg(pixels), "jpeg")
