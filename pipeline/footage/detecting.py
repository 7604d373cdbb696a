"""Records a scan: a line of predictions for each image or frame, and the totals. Also joins those of shards."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.boxes import Array
from pipeline.data.predictions import lines as predictions
from pipeline.footage.pictures import Pictures
from pipeline.footage.scan import Scan, Sighting
from pipeline.stored import Stored, read_document
from pipeline.video.sources import Source

if TYPE_CHECKING:
    from pipeline.inference.second_look import Judge

SUMMARY = "detect.json"


class Summary(Stored, frozen=True, tag=1):
    """detect.json."""

    frames: int
    with_boxes: int
    fps: float
    failures: list[str]
    skipped: list[str] = []  # noqa: RUF012 (msgspec copies it)
    flagged: int | None = None


@dataclass
class Recording:
    """Writes predictions.jsonl in `out`. `thresholds` is (classes,): a `judge` is shown fainter boxes than are kept."""

    out: Path
    names: Sequence[str]
    thresholds: Array
    judge: Judge | None
    frames: int = 0
    with_boxes: int = 0
    flagged: int = 0

    def run(self, scan: Scan, sources: Iterable[Source], pictures: Pictures, is_camera: bool) -> Summary:
        path = self.out / predictions.FILE_NAME
        began = time.perf_counter()
        try:
            with path.open("wb") as file, closing(pictures), closing(scan.over(sources)) as sightings:
                for sighting in sightings:
                    kept, line = self._judged(sighting)
                    file.write(line)
                    file.flush()
                    if not pictures.add(kept):
                        break
        except KeyboardInterrupt:
            if not is_camera:  # for which it is the usual way to end
                raise
        finally:
            if not self.frames:
                path.unlink(missing_ok=True)
        fps = self.frames / (time.perf_counter() - began)
        return Summary(self.frames, self.with_boxes, fps, scan.failures, flagged=self.flagged if self.judge else None)

    def _judged(self, sighting: Sighting) -> tuple[Sighting, bytes]:
        """The sighting with only the boxes to keep, and its line."""
        boxes = sighting.boxes
        verdict = self.judge.verdict(sighting.pixels, boxes) if self.judge else None
        if verdict:
            boxes = boxes[boxes.scores >= self.thresholds[boxes.classes]]
            self.flagged += verdict.flagged
        self.frames += 1
        self.with_boxes += len(boxes) > 0
        height, width = sighting.pixels.shape[:2]
        frame = sighting.frame
        line = predictions.encode_line(
            sighting.source.name,
            width,
            height,
            boxes,
            self.names,
            frame=frame.index if frame else None,
            time=round(frame.time, 6) if frame else None,
            alarm_score=verdict.score if verdict else None,
            flagged=verdict.flagged if verdict else None,
        )
        return replace(sighting, boxes=boxes), line


def merge_shards(folders: Sequence[Path], sources: Iterable[Source], out: Path) -> Summary:
    """Writes the shards' lines back in the order of the sources, which were dealt to them in turn."""
    with ExitStack() as stack, (out / predictions.FILE_NAME).open("wb") as merged:
        paths = [folder / predictions.FILE_NAME for folder in folders]
        files = [stack.enter_context(path.open("rb")) if path.exists() else () for path in paths]
        shards = [groupby(file, predictions.file_of) for file in files]
        heads = [next(shard, None) for shard in shards]
        for number, source in enumerate(sources):
            turn = number % len(folders)
            head = heads[turn]
            if head and head[0] == predictions.storable(source.name):
                merged.writelines(head[1])
                heads[turn] = next(shards[turn], None)
    parts = [read_document(folder / SUMMARY, Summary) for folder in folders]
    flagged = [part.flagged for part in parts if part.flagged is not None]
    return Summary(
        frames=sum(part.frames for part in parts),
        with_boxes=sum(part.with_boxes for part in parts),
        fps=sum(part.fps for part in parts),
        failures=[failure for part in parts for failure in part.failures],
        flagged=sum(flagged) if flagged else None,
    )
