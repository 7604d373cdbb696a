"""Self-contained pages: templates that escape everything, with their pictures inside."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from pipeline import __version__
from pipeline.files import write_whole
from pipeline.report.tables import cell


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
