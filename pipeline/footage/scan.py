"""Runs a Predictor over sources of every kind, in order and in constant memory."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from tqdm import tqdm

from pipeline.boxes import Array, Boxes
from pipeline.data.images import read_image
from pipeline.data.predictions.lines import storable
from pipeline.errors import InputError
from pipeline.inference.predictor import Predictor
from pipeline.inference.streaming import map_frames
from pipeline.video.frames import BrokenVideo, Frame, Video
from pipeline.video.opening import open_video
from pipeline.video.sources import Source

MOST_LISTED = 10


@dataclass(frozen=True)
class Sighting:
    """One image or frame, and its boxes."""

    source: Source
    pixels: Array
    boxes: Boxes
    frame: Frame | None = None  # these two are None for an image
    video: Video | None = None


class Scan:
    """A source that can't be read whole doesn't stop the others: it is added to `failures`.

    Args:
        predictor: Gives the Predictor for throughput (True), or the one for latency, which a live camera gets.
        step: Of every how many frames of a video one is looked at.
        max_frames: The most that are looked at in each video.
    """

    def __init__(
        self, predictor: Callable[[bool], Predictor], step: Callable[[Video], int], max_frames: int | None = None
    ) -> None:
        self._predictor = predictor
        self._step = step
        self._max_frames = max_frames
        self.failures: list[str] = []

    def over(self, sources: Iterable[Source]) -> Generator[Sighting, None, None]:
        with tqdm(desc="Detecting", unit="frame", leave=False, disable=None) as bar:
            for are_images, group in groupby(sources, key=lambda source: source.is_image):
                bar.total = None
                read = self._images if are_images else partial(self._videos, bar=bar)
                with closing(read(group)) as sightings:
                    for sighting in sightings:
                        bar.update()
                        yield sighting

    def _images(self, sources: Iterable[Source]) -> Generator[Sighting, None, None]:
        problems: dict[Source, str] = {}

        def load(source: Source) -> Array | None:
            assert isinstance(source.address, Path)
            try:
                return read_image(source.address)
            except InputError as error:
                problems[source] = storable(str(error))
                return None

        with closing(map_frames(self._predictor(True), sources, load)) as results:
            for source, pixels, boxes in results:
                if pixels is None:
                    self.failures.append(problems.pop(source))
                else:
                    yield Sighting(source, pixels, boxes)

    def _videos(self, sources: Iterable[Source], bar: tqdm) -> Generator[Sighting, None, None]:
        for source in sources:
            try:
                video = open_video(source)
            except BrokenVideo as error:
                self.failures.append(storable(str(error)))
                continue
            with video:
                if video.length:
                    frames = -(-video.length // self._step(video))
                    bar.total = bar.n + min(frames, self._max_frames or frames)
                yield from self._video(source, video)

    def _video(self, source: Source, video: Video) -> Iterator[Sighting]:
        predictor = self._predictor(not video.real_time)
        frames = self._frames(video, predictor)
        if video.real_time:  # reading ahead would only add delay
            for frame in frames:
                yield Sighting(source, frame.pixels, predictor([frame.pixels])[0], frame, video)
            return
        with closing(map_frames(predictor, frames, lambda frame: frame.pixels)) as results:
            for frame, _, boxes in results:
                yield Sighting(source, frame.pixels, boxes, frame, video)

    def _frames(self, video: Video, predictor: Predictor) -> Iterator[Frame]:
        try:
            for frame in islice(video.frames(self._step(video)), self._max_frames):
                if frame.index == 0:
                    predictor.warm_up(frame.pixels)
                yield frame
        except BrokenVideo as error:  # caught here, so that the frames still in flight are kept
            self.failures.append(storable(str(error)))


def require_whole(failures: list[str], anything_read: bool) -> None:
    """Raises InputError that names the sources that a scan couldn't read whole, if there are any."""
    if len(failures) == 1 and not anything_read:
        raise InputError(failures[0])
    if failures:
        lines = [f"{len(failures)} of the inputs couldn't be read whole:", *failures[:MOST_LISTED]]
        if len(failures) > MOST_LISTED:
            lines.append(f"and {len(failures) - MOST_LISTED} more")
        raise InputError("\n  ".join(lines))
