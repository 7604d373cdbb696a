"""What a camera looks like to people: its frame with boxes, and every camera in one picture for the window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.alarm.status import CameraStatus
from pipeline.boxes import Array, Boxes
from pipeline.video import overlay

SMALL_SIDE, LARGE_SIDE = 640, 1600
RED = (0, 0, 210)


@dataclass(frozen=True)
class LiveView:
    pixels: Array
    boxes: Boxes  # normalised
    names: Sequence[str]
    alarm: bool

    def drawn(self, longest: int = SMALL_SIDE) -> Array:
        picture = overlay.shrunk(self.pixels, longest)
        draw(picture, self.boxes.moved_to(self.boxes.xyxy * (picture.shape[1::-1] * 2)), self.names, self.alarm)
        return picture


def draw(picture: Array, boxes: Boxes, names: Sequence[str], alarm: bool) -> None:
    """In place; `boxes` are in its pixels."""
    overlay.draw_boxes(picture, boxes, names)
    if alarm:
        overlay.draw_caption(picture, "ALARM", RED)


def mosaic(views: Sequence[LiveView | None], cameras: Sequence[CameraStatus]) -> Array:
    columns = int(np.ceil(np.sqrt(len(views))))
    cells = [_cell(view, camera, min(SMALL_SIDE, LARGE_SIDE // columns)) for view, camera in zip(views, cameras)]
    cells += [np.zeros_like(cells[0])] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[row : row + columns]) for row in range(0, len(cells), columns)])


def _cell(view: LiveView | None, camera: CameraStatus, width: int) -> Array:
    """A camera that is down shows that, not its last frame."""
    height = width * 3 // 4
    cell = np.zeros((height, width, 3), np.uint8)
    if view and camera.state != "down":
        picture = view.drawn(min(width, height * max(view.pixels.shape[:2]) // len(view.pixels)))[:height]
        cell[: len(picture), : picture.shape[1]] = picture
    state = f"alarm, {camera.state}" if camera.alarm and camera.state != "alarm" else camera.state
    colour = RED if camera.alarm or camera.problem else overlay.DARK
    overlay.draw_caption(cell, f"{state.upper()}  {camera.fps} fps  {camera.source}", colour)
    return cell
