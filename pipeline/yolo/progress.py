"""What training reports: a bar, an early estimate of the duration, and a line an epoch."""

import logging
import sys
import time
from collections.abc import Mapping

from tqdm import tqdm

WARM_STEPS, TIMED_STEPS = 2, 5
VALIDATION_COST = 0.3  # of an image, against training on it
log = logging.getLogger(__name__)


class Progress:
    def __init__(self, epochs: int, first_epoch: int, steps_per_epoch: int, validation_share: float) -> None:
        self._epochs = epochs
        self._steps = 0
        self._work = (epochs - first_epoch) * steps_per_epoch * (1 + VALIDATION_COST * validation_share)
        self._bar = tqdm(
            desc="Training",
            total=epochs * steps_per_epoch,
            initial=first_epoch * steps_per_epoch,
            unit="batch",
            leave=False,
            disable=None,
        )

    def step(self) -> None:
        self._bar.update()
        self._steps += 1
        if self._steps == WARM_STEPS:
            self._start = time.monotonic()
        elif self._steps == WARM_STEPS + TIMED_STEPS:
            seconds = (time.monotonic() - self._start) / TIMED_STEPS * self._work
            log.info("Expected duration: about %s.", _duration(seconds))

    def epoch(self, row: Mapping[str, float], is_best: bool) -> None:
        loss = sum(value for key, value in row.items() if key.startswith("train_"))
        line = f"Epoch {row['epoch']:>3}/{self._epochs}  loss {loss:.3f}"
        if "map" in row:
            line += f"  val mAP50 {row['map50']:.3f}  mAP50-95 {row['map']:.3f}"
        if is_best:
            line += "  best"
        log.info("%s", line)

    def close(self) -> None:
        self._bar.close()


def _duration(seconds: float) -> str:
    if seconds > 5400:
        return f"{seconds / 3600:.1f} hours"
    if seconds > 90:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.0f} s"


def log_in_worker(level: int) -> None:
    """A process that Ultralytics starts for a GPU is a program of its own, with nowhere yet to send its log."""
    logger = logging.getLogger("pipeline")
    if not logger.hasHandlers():
        logger.addHandler(logging.StreamHandler(sys.stdout))
        logger.setLevel(level)
