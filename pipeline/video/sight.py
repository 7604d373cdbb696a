"""Tells a camera that sends frames but sees nothing: its picture is frozen, or blank."""

import zlib
from collections import deque
from collections.abc import Callable

import cv2
import numpy as np

from pipeline.boxes import Array

LOOK_SECONDS = 1.0
GRID = (64, 36)
CAPTION_ROWS = 5  # at the top and the bottom, where cameras print their name and the time
FLAT, MOVED, DARK, SPECK = 12, 8, 40, 48  # grey levels
DRIFT = 0.12  # of the difference between neighbouring rows; quiet real scenes give three times as much or more
WITHOUT_KEYFRAMES = 4  # times as long to wait when no keyframe has come to compare


class Sight:
    """Fed each frame in turn, on one thread; `problem` may be read from any.

    Between keyframes an encoder repeats a quiet scene exactly, and keeps refining a frozen one. So only keyframes
    tell them apart: a real sensor's noise makes each one new.
    """

    def __init__(self, blind_after: float) -> None:
        self._blind_after = blind_after
        self._keyframe: Array | None = None
        self._checksums = deque[int](maxlen=8)  # of the latest keyframes that were new
        self._scene: Array | None = None
        self._next_look = self._next_keyframe = float("-inf")
        self._last_change = self._last_detail = 0.0
        self._repeated = False  # of the latest keyframe
        self._frozen = False
        self.problem: str | None = None  # such as "shows a black picture"

    def restart(self) -> None:
        """After an outage, which says nothing about the picture."""
        if not self.problem:
            self._scene = None

    def see(self, now: float, is_keyframe: bool, pixels: Callable[[], Array]) -> None:
        """`pixels` is called about once a second."""
        is_keyframe = is_keyframe and now >= self._next_keyframe
        if not self._blind_after or not (is_keyframe or now >= self._next_look):
            return
        self._next_look = now + LOOK_SECONDS
        frame = pixels()
        sampled = cv2.resize(frame, (GRID[0] * 8, GRID[1] * 8), interpolation=cv2.INTER_LINEAR)
        scene = cv2.resize(sampled, GRID, interpolation=cv2.INTER_AREA)
        middle = scene[CAPTION_ROWS:-CAPTION_ROWS]
        if self._scene is None or np.ptp(middle, axis=(0, 1)).max() > FLAT:
            self._last_detail = now
        changed = self._scene is None or cv2.absdiff(scene, self._scene).max() > MOVED
        if is_keyframe:
            self._next_keyframe = now + LOOK_SECONDS / 2
            changed = self._shows_life(frame) or changed
        if changed:
            self._scene = scene
            self._last_change = now
            self._repeated = self._frozen = False
        elif now - self._last_change >= self._blind_after * (1 if self._repeated else WITHOUT_KEYFRAMES):
            self._frozen = True
        if now - self._last_detail >= self._blind_after:
            self.problem = "shows a black picture" if middle.mean() < DARK else "shows a blank picture"
        else:
            self.problem = "is frozen: it repeats one picture" if self._frozen else None

    def _shows_life(self, keyframe: Array) -> bool:
        """A new keyframe does; but an encoder can change its quality once, so a frozen camera needs two running."""
        needs_another = self._frozen and self._repeated
        checksum = zlib.crc32(keyframe.data)
        self._repeated = checksum in self._checksums or _repeats(keyframe, self._keyframe)
        self._keyframe = keyframe.copy()  # others may draw on it
        if self._repeated:
            return False
        self._checksums.append(checksum)
        return not needs_another


def _repeats(frame: Array, earlier: Array | None) -> bool:
    """Whether it is the same picture, but for the drift of an encoder's rate control. A ticking clock is a change."""
    if earlier is None or frame.shape != earlier.shape or cv2.norm(frame, earlier, cv2.NORM_INF) > SPECK:
        return False
    return cv2.norm(frame, earlier, cv2.NORM_L1) <= DRIFT * cv2.norm(frame[1:], frame[:-1], cv2.NORM_L1)
