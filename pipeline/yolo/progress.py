"""What training prints: a bar, an early estimate of the duration, and a line an epoch."""

import time
from collections.abc import Mapping

from tqdm import tqdm

WARM_STEPS, TIMED_STEPS = 2, 5
VALIDATION_COST = 0.3  # of an image, against training on it


class Progress:
    def __init__(self, epochs: int, first_epoch: int, steps_per_epoch: int, validation_share: float) -> None:
        self._epochs, self._steps = epochs, 0
        self._work = (epochs - first_epoch) * steps_per_epoch * (1 + VALIDATION_COST * validation_share)
        done, total = first_epoch * steps_per_epoch, epochs * steps_per_epoch
        self._bar = tqdm(desc="Training", total=total, initial=done, unit="batch", leave=False, disable=None)

    def step(self) -> None:
        self._bar.update()
        self._steps += 1
        if self._steps == WARM_STEPS:
            self._start = time.monotonic()
        elif self._steps == WARM_STEPS + TIMED_STEPS:
            seconds = (time.monotonic() - self._start) / TIMED_STEPS * self._work
            unit, length = ("hours", 3600) if seconds > 5400 else ("min", 60) if seconds > 90 else ("s", 1)
            self._say(f"Expected duration: about {seconds / length:.{int(length > 1)}f} {unit}.")

    def epoch(self, row: Mapping[str, float], best: bool) -> None:
        loss = sum(value for key, value in row.items() if key.startswith("train_"))
        scores = f"  val mAP50 {row['map50']:.3f}  mAP50-95 {row['map']:.3f}" if "map" in row else ""
        self._say(f"Epoch {row['epoch']:>3}/{self._epochs}  loss {loss:.3f}{scores}{'  best' * best}")

    def _say(self, text: str) -> None:
        with tqdm.external_write_mode():
            print(text, flush=True)

    def close(self) -> None:
        self._bar.close()
