"""The one way to open a source's frames."""

from pathlib import Path

from pipeline.video.animation import Animation
from pipeline.video.capture import VideoFile, Webcam
from pipeline.video.frames import Video
from pipeline.video.kinds import Kind
from pipeline.video.sources import Source


def open_video(source: Source, threads: int = 0) -> Video:
    """Any source but an image file. `threads` decode it; 0 leaves that to FFmpeg. Raises BrokenVideo."""
    if isinstance(source.address, Path):
        if source.kind is Kind.ANIMATION:
            return Animation(source.name, source.address)
        return VideoFile(source.name, source.address, threads)
    if source.is_stream:
        from pipeline.video.stream import Stream

        return Stream(source, threads)
    return Webcam(source.name, source.address)
