"""Every camera in one picture, for the window."""

from collections.abc import Sequence

import numpy as np

from pipeline.alarm.post import PICTURE_SIDE, Post
from pipeline.alarm.recorder import RED
from pipeline.boxes import Array
from pipeline.video import overlay

WIDEST = 1600


def mosaic(posts: Sequence[Post]) -> Array:
    columns = int(np.ceil(np.sqrt(len(posts))))
    cells = [_cell(post, min(PICTURE_SIDE, WIDEST // columns)) for post in posts]
    cells += [np.zeros_like(cells[0])] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[row : row + columns]) for row in range(0, len(cells), columns)])


def _cell(post: Post, width: int) -> Array:
    """A camera that is down shows that, not its last frame."""
    height = width * 3 // 4
    cell, status = np.zeros((height, width, 3), np.uint8), post.status()
    if post.picture is not None and status.state != "down":
        longest = min(width, height * max(post.picture.shape[:2]) // len(post.picture))
        picture = overlay.shrunk(post.picture, longest)[:height]
        cell[: len(picture), : picture.shape[1]] = picture
    state = f"alarm, {status.state}" if status.alarm and status.state != "alarm" else status.state
    colour = RED if status.alarm or status.problem else overlay.DARK
    overlay.draw_caption(cell, f"{state.upper()}  {status.fps} fps  {post.name}", colour)
    return cell
