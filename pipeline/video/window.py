"""The window, in a process of its own: Qt ends the process when its display is dead or dies, and the work must go on.

Run as a program, this module is that process. It reads pickled frames, and answers each with one byte.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

import cv2

from pipeline.boxes import Array
from pipeline.errors import InputError
from pipeline.video.overlay import shrunk

TITLE, LONGEST_SIDE = "Firesight", 1920
START_SECONDS, HOLD_SECONDS = 30, 2
SHOWN, QUIT = b"+", b"q"
log = logging.getLogger(__name__)


class Window:
    """Get one from `open_window`, and `close` it."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],  # -P: nothing is imported from the working folder
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._sender = ThreadPoolExecutor(1)
        self._answer: Future[bytes] = self._sender.submit(self._exchange, None, False)
        self._lost = False

    def has_opened(self) -> bool:
        return bool(wait([self._answer], START_SECONDS).done) and self._answer.result() == SHOWN

    def show(self, pixels: Array, hold: bool = False) -> bool:
        """False once the user presses q or Escape, or closes the window.

        It doesn't wait, and drops the frame if the last is still being drawn. With `hold` it takes two seconds.
        """
        if not self._answer.done() and not hold:
            return True
        if self._answer.result() == SHOWN:
            self._answer = self._sender.submit(self._exchange, shrunk(pixels, LONGEST_SIDE), hold)
            return not hold or self._answer.result() != QUIT
        if self._answer.result() != QUIT and not self._lost:
            self._lost = True
            log.error("The window's display has gone. Carrying on without it.")
        return self._lost

    def _exchange(self, pixels: Array | None, hold: bool) -> bytes:
        """Nothing if the process has ended."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((pixels, hold), self._process.stdin)
            self._process.stdin.flush()
            return self._process.stdout.read(1)
        except OSError:
            return b""

    def close(self) -> None:
        self._process.kill()
        self._sender.shutdown()
        with suppress(OSError), self._process:  # closes the pipes, and waits
            pass


def open_window(show: bool | None, by_default: bool) -> Window | None:
    """The window that `show=` asks for; or, if it isn't set, one where there is a display and `by_default`."""
    if not (by_default if show is None else show):
        return None
    display = os.environ.get("DISPLAY")
    if not display and sys.platform not in ("win32", "darwin"):
        if show:
            raise InputError("show=true needs a display, and DISPLAY is not set.")
        return None
    window = Window()
    if window.has_opened():
        return window
    window.close()
    problem = f"no window can be opened on DISPLAY={display}" if display else "no window can be opened"
    if show:
        raise InputError(f"show=true, but {problem}. Give show=false.")
    log.warning("Running without a window: %s.", problem)
    return None


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # so that nothing that a library prints is taken for an answer
    cv2.namedWindow(TITLE)
    while True:
        pixels, hold = pickle.load(sys.stdin.buffer)  # raises when the parent has gone
        goes_on = True
        if pixels is not None:
            cv2.imshow(TITLE, pixels)
            key = cv2.waitKey(HOLD_SECONDS * 1000 if hold else 1) & 0xFF
            goes_on = key not in (ord("q"), ord("Q"), 27) and cv2.getWindowProperty(TITLE, cv2.WND_PROP_VISIBLE) != 0
        answers.write(SHOWN if goes_on else QUIT)


if __name__ == "__main__":
    _serve()
