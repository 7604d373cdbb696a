"""`detect`: boxes for every image and frame of a source, with annotated copies."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO

import cv2
from tqdm import tqdm

from pipeline.boxes import Array, Boxes
from pipeline.config.hints import Count, Location
from pipeline.config.keys import (
    CommonKeys,
    ShardKeys,
)
from pipeline.config.model_keys import DetectorKeys
from pipeline.data.images import IMAGE_SUFFIXES, read_image
from pipeline.data.predictions import lines as predictions
from pipeline.errors import InputError, examples
from pipeline.files import read_json, write_json
from pipeline.inference import Detector
from pipeline.runs import Result, Run
from pipeline.video import overlay
from pipeline.video.sources import BrokenVideo, Capture, Frame, Source, find_sources

SUMMARY, ANNOTATED = "detect.json", "annotated"
WRITES_IN_FLIGHT = 8


@dataclass(frozen=True, kw_only=True)
class Config(DetectorKeys, ShardKeys, CommonKeys):
    source: Location
    save: bool
    show: bool | None
    max_frames: Count | None


class _Quit(Exception):
    """The user pressed q."""


def main(config: Config, run: Run) -> Result:
    if config.shards > 1 and config.shard is None:
        summary = _merge(config, run.out)
    else:
        sources = find_sources(config.source)
        first = next(sources)
        show = overlay.wants_window(config.show, by_default=isinstance(first.address, int))
        # Shards share their parent's folder of annotated media.
        media = (run.out if config.shard is None else run.out.parent.parent) / ANNOTATED
        mine = islice(chain([first], sources), config.shard or 0, None, config.shards)
        summary = _detect(config.detector(), mine, run.out, media if config.save else None, show, config.max_frames)
    if summary["frames"] or config.shard is not None:
        write_json(run.out / SUMMARY, summary)
        print(f"{summary['frames']} images or frames, {summary['with_boxes']} with boxes, {summary['fps']:.1f} fps.")
    if (failures := summary["failures"]) and config.shard is None:
        listed = examples([f"\n  {failure}" for failure in failures], 10)
        raise InputError(
            f"{len(failures)} of the inputs couldn't be read whole:{listed}"
            if summary["frames"] or len(failures) > 1
            else failures[0]
        )
    return Result(out=run.out)


def _detect(
    detector: Detector, sources: Iterable[Source], out: Path, media: Path | None, show: bool, max_frames: int | None
) -> dict:
    path = out / predictions.FILE_NAME
    try:
        with path.open("wb") as lines, closing(_Job(detector, lines, media, show)) as job:
            try:
                for are_images, group in groupby(sources, key=lambda source: source.is_image):
                    if are_images:
                        job.images(group)
                    else:
                        for source in group:
                            job.video(source, max_frames)
            except _Quit:
                pass
    finally:
        if path.exists() and not path.stat().st_size:
            path.unlink()
    return {"frames": job.frames, "with_boxes": job.with_boxes, "fps": job.fps(), "failures": job.failures}


class _Job:
    """Decoding runs on this thread or the detector's, inference on the detector's, and writing on one of its own."""

    def __init__(self, detector: Detector, lines: IO[bytes], media: Path | None, show: bool) -> None:
        self.detector, self.lines, self.media, self.show = detector, lines, media, show
        self.frames, self.with_boxes, self.failures = 0, 0, list[str]()
        self._began, self._recent = time.perf_counter(), deque[float](maxlen=30)
        self._writer, self._writes = ThreadPoolExecutor(1), deque[Future]()
        self._bar = tqdm(desc="Detecting", unit="frame", leave=False, disable=None)

    def images(self, sources: Iterable[Source]) -> None:
        problems: dict[Source, str] = {}

        def load(source: Source) -> Array | None:
            try:
                return read_image(Path(str(source.address)))
            except InputError as error:
                problems[source] = str(error)
                return None

        for source, pixels, boxes in self.detector.map(sources, load):
            if pixels is None:
                self.failures.append(problems.pop(source))
                continue
            self._record(source, pixels, boxes)
            if self.media:
                self._write(_save_image, self.media / source.name, pixels)

    def video(self, source: Source, max_frames: int | None) -> None:
        try:
            with ExitStack() as stack:
                capture = stack.enter_context(Capture(source))
                self._bar.total = (
                    self.frames + min(capture.length, max_frames or capture.length) if capture.length else None
                )
                writer = None
                for frame, boxes in self._detections(capture, max_frames):
                    self._record(source, frame.pixels, boxes, frame=frame.index, time=round(frame.time, 6))
                    if self.media and writer is None:
                        from pipeline.video.writer import VideoWriter

                        writer = stack.enter_context(VideoWriter(self.media / _video_name(source), capture.rate))
                        stack.callback(self._finish_writes)
                    if writer:
                        self._write(writer.write, frame.pixels, frame.time if capture.live else None)
        except BrokenVideo as error:
            self.failures.append(str(error))
        except KeyboardInterrupt:
            if isinstance(source.address, Path):
                raise
            raise _Quit from None  # the usual way to end a camera

    def _detections(self, capture: Capture, max_frames: int | None) -> Iterator[tuple[Frame, Boxes]]:
        def frames() -> Iterator[Frame]:
            try:
                for frame in islice(capture.frames(), max_frames):
                    if not frame.index:
                        self.detector.expect(frame.pixels, parallel=not capture.live)
                    yield frame
            except BrokenVideo as error:  # caught here, so that the frames still in flight are kept
                self.failures.append(str(error))

        if capture.live:
            return ((frame, self.detector(frame.pixels)) for frame in frames())
        return ((frame, boxes) for frame, _, boxes in self.detector.map(frames(), lambda frame: frame.pixels))

    def _record(self, source: Source, pixels: Array, boxes: Boxes, **more: object) -> None:
        height, width = pixels.shape[:2]
        self.lines.write(predictions.encode_line(source.name, width, height, boxes, self.detector.names, **more))
        self.lines.flush()
        self.frames, self.with_boxes = self.frames + 1, self.with_boxes + bool(len(boxes))
        self._bar.update()
        self._recent.append(time.perf_counter())
        if self.media or self.show:
            overlay.draw_boxes(pixels, boxes, self.detector.names)
            if more and len(self._recent) > 4:
                overlay.draw_caption(
                    pixels, f"{(len(self._recent) - 1) / (self._recent[-1] - self._recent[0]):.0f} fps"
                )
        if self.show and not overlay.show("Firesight", pixels, hold=source.is_image):
            raise _Quit

    def _write(self, *call: object) -> None:
        self._writes.append(self._writer.submit(*call))  # type: ignore[arg-type]
        self._finish_writes(WRITES_IN_FLIGHT)

    def _finish_writes(self, leave: int = 0) -> None:
        try:
            while len(self._writes) > leave:
                self._writes[0].result()
                self._writes.popleft()
        except Exception:
            self._writer.shutdown(cancel_futures=True)  # nothing may touch the file while it is being closed
            self._writes.clear()
            raise

    def fps(self) -> float:
        return self.frames / (time.perf_counter() - self._began)

    def close(self) -> None:
        self._bar.close()
        self._finish_writes()
        self._writer.shutdown()


def _save_image(path: Path, pixels: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = path.suffix.lower() if path.suffix.lower() in IMAGE_SUFFIXES else ".jpg"
    path.write_bytes(cv2.imencode(kind, pixels)[1].tobytes())


def _video_name(source: Source) -> str:
    """a.avi becomes a.avi.mp4, so that it can't overwrite a.mp4."""
    if not isinstance(source.address, Path):
        return "camera.mp4"
    return source.name if source.name.lower().endswith(".mp4") else f"{source.name}.mp4"


def _merge(config: Config, out: Path) -> dict:
    """The shards' lines, back in the order of the source."""
    folders = [out / "shards" / str(shard) for shard in range(config.shards)]
    with ExitStack() as stack, (out / predictions.FILE_NAME).open("wb") as merged:
        paths = [folder / predictions.FILE_NAME for folder in folders]
        shards = [
            groupby(stack.enter_context(path.open("rb")) if path.exists() else (), predictions.file_of)
            for path in paths
        ]
        heads = [next(shard, None) for shard in shards]
        for number, source in enumerate(find_sources(config.source)):
            if (head := heads[number % config.shards]) and head[0] == predictions.storable(source.name):
                merged.writelines(head[1])
                heads[number % config.shards] = next(shards[number % config.shards], None)
    summaries = [read_json(folder / SUMMARY) for folder in folders]
    totals = {key: sum(summary[key] for summary in summaries) for key in ("frames", "with_boxes", "fps")}
    return totals | {"failures": [failure for summary in summaries for failure in summary["failures"]]}
