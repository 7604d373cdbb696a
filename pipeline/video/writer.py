"""H.264 MP4 that browsers play, written in fragments so that it is playable whenever writing stops."""

from fractions import Fraction
from pathlib import Path

import av
import cv2

from pipeline.boxes import Array

# One fragment a second, each flushed at once: a kill loses at most that second.
CONTAINER = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
ENCODER = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"}
BT601 = 6


class VideoWriter:
    """Use it in a `with` block. Frames are (height, width, 3) BGR, and are scaled to the size of the first."""

    def __init__(self, path: Path, rate: Fraction | int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._rate = Fraction(rate)
        self._count = 0
        options = CONTAINER | {"video_track_timescale": str(rate.numerator * max(1000 // rate.numerator, 1))}
        self._container = av.open(str(path.absolute()), "w", "mp4", options)
        self._stream = self._container.add_stream("libx264", rate, ENCODER)
        self._stream.pix_fmt = "yuv420p"
        self._stream.gop_size = max(round(rate), 1)
        self._stream.codec_context.colorspace = BT601  # what OpenCV converts to; players would guess BT.709 for HD
        self._stream.thread_count = 1

    def __enter__(self) -> "VideoWriter":
        return self

    def write(self, pixels: Array, time: float | None = None) -> None:
        """Frames follow at the writer's rate. With `time`, a frame is held back until then."""
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # browsers need 4:2:0, which needs even sides
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if not self._count:
            self._stream.height, self._stream.width = pixels.shape[:2]
        planes: Array = cv2.cvtColor(pixels, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        self._count = max(self._count, round((time or 0) * self._rate))
        frame.pts = self._count
        frame.time_base = 1 / self._rate
        self._count += 1
        self._container.mux(self._stream.encode(frame))

    def __exit__(self, *_: object) -> None:
        try:
            if self._count:
                self._container.mux(self._stream.encode(None))
        finally:
            self._container.close()
