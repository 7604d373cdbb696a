"""`detect`: boxes for every image and frame of a source, with annotated copies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from pipeline.config.hints import Count, Location
from pipeline.config.keys import CommonKeys, FireKeys, SecondLookKeys, ShardKeys
from pipeline.config.model_keys import DetectorKeys
from pipeline.data.classes import fire_classes
from pipeline.data.predictions import lines
from pipeline.footage.detecting import SUMMARY, Recording, Summary, merge_shards
from pipeline.footage.other_forms import write_coco_results, write_yolo_text
from pipeline.footage.pictures import Pictures
from pipeline.footage.scan import Scan, require_whole
from pipeline.inference import Detector
from pipeline.runs import Result, Run
from pipeline.stored import write_document
from pipeline.video.sources import Source, find_sources, note_skipped
from pipeline.video.window import open_window

if TYPE_CHECKING:
    from pipeline.inference.second_look import Judge


@dataclass(frozen=True, kw_only=True)
class Config(DetectorKeys, SecondLookKeys, FireKeys, ShardKeys, CommonKeys):
    source: Location
    every: Count
    max_frames: Count | None
    save: bool
    save_txt: bool
    save_coco: bool
    save_crops: bool
    show: bool | None
    verify_tls: Location


@dataclass(frozen=True, kw_only=True)
class DetectResult(Result):
    """The totals of detect.json. `predictions()` gives the boxes."""

    frames: int  # images and video frames that were looked at
    with_boxes: int  # those of them with a box
    flagged: int | None  # those that `watch` would count; None without `second_look`
    fps: float
    failures: list[str]  # a sentence for each input that couldn't be read whole
    skipped: list[str]  # files in the source that are not images or videos, and folders of earlier runs
    is_shard: bool = False

    def predictions(self) -> Iterator[lines.Line]:
        """Each image's or frame's line, in order: `file`, `frame`, `boxes`, `scores`, `classes` and so on."""
        return (line for _, line in lines.read_lines(self.out / lines.FILE_NAME))

    def check(self) -> None:
        if not self.is_shard:  # their failures are reported together
            require_whole(self.failures, anything_read=self.frames > 0)


def main(config: Config, run: Run) -> DetectResult:
    skipped: list[str] = []
    sources = find_sources(config.source, config.verify_tls, skipped)
    if config.shard is not None:
        # Shards share their parent's folders of pictures.
        summary = _detect(config, sources, run.out, run.out.parent.parent)
        write_document(run.out / SUMMARY, summary)
        return DetectResult(out=run.out, is_shard=True, **asdict(summary))
    if config.shards > 1:
        summary = merge_shards([run.out / "shards" / str(shard) for shard in range(config.shards)], sources, run.out)
    else:
        summary = _detect(config, sources, run.out, run.out)
    summary = replace(summary, skipped=[lines.storable(name) for name in skipped])
    note_skipped(config.source, summary.skipped)
    if summary.frames:
        write_document(run.out / SUMMARY, summary)
        if config.save_txt:
            write_yolo_text(run.out, config.open_model().names)
        if config.save_coco:
            write_coco_results(run.out, config.open_model().names)
    return DetectResult(out=run.out, **asdict(summary))


def _detect(config: Config, sources: Iterator[Source], out: Path, pictures_out: Path) -> Summary:
    first = next(sources)  # a wrong source is refused before the model is opened
    own = islice(chain([first], sources), config.shard or 0, None, config.shards)
    with ExitStack() as stack:
        window = open_window(config.show, by_default=isinstance(first.address, int))
        if window:
            stack.callback(window.close)
        detector = config.detector()
        recording = Recording(out, detector.names, detector.thresholds, _judge(config, detector))
        if recording.judge:
            detector = config.detector(min(*recording.judge.candidate_conf.values(), *detector.thresholds))
        scan = Scan(detector.predictor, lambda video: config.every, config.max_frames)
        pictures = Pictures(
            pictures_out,
            detector.names,
            annotated=config.save,
            crops=config.save_crops,
            window=window,
            every=config.every,
        )
        return recording.run(scan, own, pictures, is_camera=not first.is_file)


def _judge(config: Config, detector: Detector) -> Judge | None:
    if config.second_look.lower() == "false":
        return None
    from pipeline.inference.second_look import Judge

    alarming = fire_classes(detector.names, config.fire_classes)
    return Judge(detector.model, alarming, choice=config.second_look, conf=config.thresholds(detector.names))
