"""A plot and its files, and the chart of shares against shares that most plots are.

That chart is drawn straight on the figure: matplotlib's axes would double the time, and every class gets one.
"""

import io
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Transform
from PIL import Image

from pipeline.boxes import Array
from pipeline.report.lettering import Lettering
from pipeline.report.pages import SavedPlot, embedded
from pipeline.report.tables import Table

COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#666666"
FAINT = "#d0d0d0"
DPI = 300
MOST_POINTS = 600
WIDTH = 4.2  # of the figure; all these are in inches
CHART_WIDTH, CHART_HEIGHT = 3.5, 2.4
LEFT, ABOVE, BELOW = 0.55, 0.5, 0.5  # the chart's margins
ROW = 0.18  # of the legend
STYLE: Any = {
    "text.parse_math": False,  # a class name with dollar signs is text
    "svg.fonttype": "none",
    "svg.hashsalt": "firesight",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "legend.frameon": False,
    "grid.color": "#e6e6e6",
}
styled = matplotlib.rc_context(STYLE)


@dataclass(frozen=True)
class Plot:
    name: str
    description: str
    figure: Figure
    points: Table | None = None
    lettering: Lettering | None = None  # of the users' names in it
    few_colours: bool = False

    @styled
    def save(self, out: Path) -> SavedPlot:
        """Writes plots/NAME as SVG, PDF and 300 dpi PNG, and its points as CSV."""
        folder = out / "plots"
        folder.mkdir(exist_ok=True)
        svg = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the SVG leaves other scripts to the browser's fonts
            self.figure.savefig(svg, format="svg", metadata={"Date": None})
        (folder / f"{self.name}.svg").write_bytes(svg.getvalue())
        self._use_installed_fonts()
        self.figure.savefig(folder / f"{self.name}.pdf", metadata={"CreationDate": None})
        self._write_png(folder / f"{self.name}.png")
        kinds = ["png", "pdf", "svg"]
        if self.points:
            self.points.write_csv(folder / f"{self.name}.csv")
            kinds.append("csv")
        return SavedPlot(self.name, self.description, embedded(svg.getvalue(), "svg+xml"), kinds)

    def _write_png(self, path: Path) -> None:
        self.figure.set_dpi(DPI)
        canvas = FigureCanvasAgg(self.figure)
        canvas.draw()
        pixels = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        if self.few_colours:  # a palette halves the time to compress, but rounds white down
            pixels = pixels.quantize(method=Image.Quantize.FASTOCTREE)
            pixels.putpalette([255 if level >= 253 else level for level in pixels.getpalette() or []])
        pixels.save(path, dpi=(DPI, DPI), compress_level=1)

    def _use_installed_fonts(self) -> None:
        if self.lettering is None or (len(self.lettering.fonts) == 1 and not self.lettering.undrawable):
            return
        for text in self.figure.findobj(Text):
            text.set(text=self.lettering.drawable(text.get_text()), fontfamily=self.lettering.fonts)


@dataclass(frozen=True)
class Series:
    label: str | None  # in the legend
    x: Array
    y: Array
    colour: str
    kind: Literal["line", "thin", "dotted", "dots", "shaded"] = "line"


@dataclass(frozen=True)
class Chart:
    title: str
    subtitle: str  # how it was scored
    series: Sequence[Series]
    x_title: str = "Recall"
    y_title: str = "Precision"
    x_end: float = 1.0
    legend_columns: int = 2

    @styled
    def plot(self, name: str, lettering: Lettering | None = None) -> Plot:
        named = [series for series in self.series if series.label]
        bottom = BELOW + ROW * math.ceil(len(named) / self.legend_columns) + 0.05
        figure = Figure((WIDTH, bottom + CHART_HEIGHT + ABOVE))
        inches = Affine2D().translate(LEFT, bottom) + figure.dpi_scale_trans  # from the chart's lower left corner
        self._draw_frame(figure, inches)
        for series in self.series:
            shown = np.flatnonzero(series.x <= self.x_end)
            if len(shown) > MOST_POINTS:
                shown = shown[np.linspace(0, len(shown) - 1, MOST_POINTS).round().astype(int)]
            _draw(figure, inches, series, series.x[shown] / self.x_end * CHART_WIDTH, series.y[shown] * CHART_HEIGHT)
        for place, series in enumerate(named):  # under the chart, where it can't cover a curve
            row, column = divmod(place, self.legend_columns)
            left = -0.42 + column * (WIDTH - 0.2) / self.legend_columns
            _draw_legend_entry(figure, inches, series, left, -BELOW - ROW * (row + 0.3))
        rows = [
            (series.label, *point)
            for series in named
            for point in np.column_stack([series.x, series.y]).round(6).tolist()
        ]
        points = Table(["curve", self.x_title.lower(), self.y_title.lower()], rows)
        return Plot(name, f"{self.title} ({self.subtitle})", figure, points, lettering, few_colours=True)

    def _draw_frame(self, figure: Figure, inches: Transform) -> None:
        def write(x: float, y: float, text: str, ha: str = "center", **style: Any) -> None:
            figure.text(x, y, text, transform=inches, ha=ha, **style)

        grid = []
        for share in np.linspace(0, 1, 6):
            x, y = share * CHART_WIDTH, share * CHART_HEIGHT
            grid += [(x, 0), (x, CHART_HEIGHT), (np.nan, np.nan), (0, y), (CHART_WIDTH, y), (np.nan, np.nan)]
            write(x, -0.17, f"{share * self.x_end:.2g}")
            write(-0.06, y - 0.04, f"{share:.2g}", ha="right")
        figure.add_artist(Line2D(*zip(*grid), color="#e6e6e6", linewidth=0.6, zorder=0, transform=inches))
        axes = [0, 0, CHART_WIDTH], [CHART_HEIGHT, 0, 0]
        figure.add_artist(Line2D(*axes, color="black", linewidth=0.7, zorder=1.5, transform=inches))
        write(CHART_WIDTH / 2, -0.35, self.x_title)
        write(-0.37, CHART_HEIGHT / 2, self.y_title, rotation=90, rotation_mode="anchor")
        write(WIDTH / 2 - LEFT, CHART_HEIGHT + 0.29, self.title, size=10 if len(self.title) <= 36 else 7.5)
        write(WIDTH / 2 - LEFT, CHART_HEIGHT + 0.12, self.subtitle, size=8, color=GREY)


def _draw(figure: Figure, inches: Transform, series: Series, x: Array, y: Array, floor: float = 0) -> None:
    if series.kind == "shaded" and len(x):
        corners = np.column_stack([[x[0], *x, x[-1]], [floor, *y, floor]])
        figure.add_artist(Polygon(corners, facecolor=series.colour, alpha=0.2, linewidth=0, transform=inches))
    styles: dict[str, Any] = {
        "thin": {"linewidth": 0.7},
        "dotted": {"linewidth": 1, "linestyle": ":"},
        "dots": {"linestyle": "", "marker": "o", "markersize": 3.5},
    }
    style = styles.get(series.kind, {"linewidth": 1.5})
    figure.add_artist(Line2D(x, y, color=series.colour, transform=inches, **style))


def _draw_legend_entry(figure: Figure, inches: Transform, series: Series, left: float, middle: float) -> None:
    x = left + np.array([0.1] if series.kind == "dots" else [0, 0.2])
    y = np.full(len(x), middle + 0.04 if series.kind == "shaded" else middle)
    _draw(figure, inches, series, x, y, floor=middle - 0.05)
    figure.text(left + 0.26, middle - 0.04, series.label or "", transform=inches, size=8)
