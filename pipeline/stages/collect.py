"""`collect`: a small dataset worth labelling, from a site's own footage."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from pipeline.config.hints import Count, Location
from pipeline.config.keys import CommonKeys
from pipeline.config.model_keys import DetectorKeys
from pipeline.data.predictions.lines import storable
from pipeline.errors import InputError
from pipeline.footage.collecting import RECORD, Collection, Picked, Record
from pipeline.footage.scan import Scan, require_whole
from pipeline.runs import Result, Run
from pipeline.stored import write_document
from pipeline.video.labelling import SHEET, write_for_labelling
from pipeline.video.picking import SAMPLED_FPS
from pipeline.video.sources import Source, note_skipped


@dataclass(frozen=True, kw_only=True)
class Config(DetectorKeys, CommonKeys):
    source: list[Location]
    count: Annotated[int, Meta(ge=1, le=5000)]
    every: Count | None

    def __post_init__(self) -> None:
        if not self.source:
            raise InputError("Missing source=. Give videos, folders of images or videos, or a watch folder.")


@dataclass(frozen=True, kw_only=True)
class CollectResult(Result):
    """`out` is a dataset that `data=` takes."""

    picked: list[Picked]  # each image's `file`, `source`, `reason`, `score`, `frame`, `time` and `marked`
    looked_at: int  # images and frames that the model saw
    near_copies: int  # those of them that showed nothing new
    failures: list[str]  # a sentence for each input that couldn't be read whole

    @property
    def sheet(self) -> Path:
        """The contact sheet."""
        return self.out / SHEET

    def check(self) -> None:
        require_whole(self.failures, anything_read=self.looked_at > 0)


def main(config: Config, run: Run) -> CollectResult:
    detector = config.detector()
    skipped: dict[str, list[str]] = {text: [] for text in config.source}
    with TemporaryDirectory(dir=run.out, prefix=".picking-") as scratch:
        collection = Collection(detector.names, detector.thresholds, config.count, Path(scratch))
        listings = [_started(collection.sources(text, others)) for text, others in skipped.items()]
        scan = Scan(
            config.detector(collection.least_confidence).predictor,
            lambda video: config.every or video.step_for(SAMPLED_FPS),
        )
        try:
            with closing(scan.over(chain.from_iterable(listings))) as sightings:
                for sighting in sightings:
                    collection.add(sighting)
        except KeyboardInterrupt:  # what hours of footage have given so far is still a set
            _write(config, run.out, collection, scan.failures, skipped)
            raise
        return _write(config, run.out, collection, scan.failures, skipped)


def _started(listing: Iterator[Source]) -> Iterator[Source]:
    """So that a mistyped source is refused before the others are read."""
    return chain([next(listing)], listing)


def _write(
    config: Config, out: Path, collection: Collection, failures: list[str], skipped: dict[str, list[str]]
) -> CollectResult:
    for text, others in skipped.items():
        note_skipped(text, others)
    picked = []
    if picks := collection.picks():
        files = write_for_labelling(out, [picture for _, picture in picks], collection.names, str(config.model))
        picked = [replace(facts, file=file) for (facts, _), file in zip(picks, files)]
        others = [storable(name) for name in chain.from_iterable(skipped.values())]
        record = Record("model", collection.looked_at, collection.near_copies, picked, failures, others)
        write_document(out / RECORD, record)
    return CollectResult(
        out=out, picked=picked, looked_at=collection.looked_at, near_copies=collection.near_copies, failures=failures
    )
