"""Network cameras, through PyAV: unlike OpenCV, it takes options for each camera and shows what happens to packets."""

import os
import ssl
import time
from collections.abc import Iterator

import av
import certifi
import cv2
from av.video.reformatter import VideoReformatter

from pipeline.boxes import Array
from pipeline.video.frames import BrokenVideo, Video, broke_off, frame_rate, square_pixels
from pipeline.video.sources import Source

SILENCE_SECONDS = 5.0
SEGMENT_SECONDS = 30.0  # the longest wait for the next segment of a playlist
KEYFRAME_SECONDS = 120.0  # the longest wait for a first picture while data is arriving
SEGMENTED = ("hls", "dash")
LONGEST_STEP = 10.0  # a larger jump between time stamps is the camera's clock being set
TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


class Stream(Video):
    def __init__(self, source: Source, threads: int) -> None:
        self._name = source.name
        address = str(source.address)
        self._read_seconds = SEGMENT_SECONDS if address.startswith("http") else SILENCE_SECONDS
        try:
            self._container = av.open(
                address,
                container_options=_options(source),
                timeout=(self._read_seconds, self._read_seconds),
                metadata_errors="ignore",
            )
        except (av.FFmpegError, UnicodeError) as error:  # its text would hold the whole address
            raise BrokenVideo(f"{source.name} can't be opened. {_advice(error, source)}") from None
        video = self._container.streams.best("video")
        if not isinstance(video, av.VideoStream) or video.codec_context is None:
            self.close()
            raise BrokenVideo(f"{source.name} can't be opened. It has no video that can be decoded.")
        self._video = video
        for other in self._container.streams:  # or every size that a playlist offers would be downloaded
            if other is not self._video:
                other.discard = av.stream.Discard.all
        self._video.thread_count = threads
        self._video.thread_type = "SLICE" if threads == 1 else "AUTO"
        self._reformatter = VideoReformatter()
        self._describe(self._container.format.name)

    def _describe(self, form: str) -> None:
        self._may_be_still = form.endswith("_pipe") or form in ("image2", "mjpeg")
        self.rate = frame_rate(self._video.average_rate or self._video.guessed_rate)
        seconds = (self._container.duration or 0) / av.time_base
        self.live = self._may_be_still or seconds <= 0
        if not self.live:
            self.length = self._video.frames or round(seconds * self.rate)
        self.real_time = self.live and form not in SEGMENTED
        if form in SEGMENTED:
            self.patience = SEGMENT_SECONDS

    def positions(self) -> Iterator[float]:
        count = 0
        position = start = time.monotonic()
        stamp = None
        try:
            for frame in self._decoded():
                self._frame = frame
                if self.real_time:
                    position = time.monotonic()
                elif count:
                    step = frame.time - stamp if stamp is not None and frame.time is not None else 0
                    position += step if 0 < step < LONGEST_STEP else 1 / float(self.rate)
                stamp = frame.time
                yield position - start
                count += 1
        except av.FFmpegError:
            raise broke_off(self._name, count, self.length) from None
        self.still = self._may_be_still and count == 1
        if not self.still and (self.live or not count or count < 0.95 * (self.length or 0)):
            raise broke_off(self._name, count, self.length)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        """Packets before the first keyframe give no picture, and neither does a damaged one."""
        last_picture = time.monotonic()
        for packet in self._packets():
            try:
                frames = self._video.decode(packet)
            except av.FFmpegError:
                frames = []
            if frames:
                yield from frames
                last_picture = time.monotonic()
            elif time.monotonic() - last_picture > KEYFRAME_SECONDS:
                raise BrokenVideo(f"{self._name} sends data, but no picture for {KEYFRAME_SECONDS:.0f} seconds.")

    def _packets(self) -> Iterator[av.Packet]:
        """When a read times out, FFmpeg still hands over a packet from before the silence, which is no sign of life."""
        asked = time.monotonic()
        for packet in self._container.demux(self._video):
            if time.monotonic() - asked > 0.98 * self._read_seconds:
                return
            yield packet
            asked = time.monotonic()

    def pixels(self) -> Array:
        pixels = self._reformatter.reformat(self._frame, format="bgr24").to_ndarray().copy()
        pixels = square_pixels(pixels, float(self._video.sample_aspect_ratio or 1))
        turn = TURNS.get(self._frame.rotation % 360)
        return pixels if turn is None else cv2.rotate(pixels, turn)

    def is_keyframe(self) -> bool:
        return bool(self._frame.key_frame)

    def close(self) -> None:
        self._container.close()


def _options(source: Source) -> dict[str, str]:
    silence = str(round(SILENCE_SECONDS * 1e6))
    return {
        "rtsp_flags": "prefer_tcp",  # lost UDP packets would smear the picture
        "allowed_media_types": "video",
        "rw_timeout": silence,
        "analyzeduration": "500000",  # microseconds; what isn't known by then comes with the first keyframe
        "live_start_index": "-1",  # the newest segment, where players start three back
        "tls_verify": "0" if source.verify_tls == "false" else "1",
        "ca_file": _authorities() if source.verify_tls in ("true", "false") else source.verify_tls,
    }


def _authorities() -> str:
    """FFmpeg's own build looks for certificates in a folder that doesn't exist."""
    return os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile or certifi.where()


def _advice(error: Exception, source: Source) -> str:
    if isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return "It refused the user or password. In those, write / as %2F, ? as %3F, # as %23 and % as %25."
    if isinstance(error, av.error.HTTPNotFoundError):
        return "The camera has no such path."
    if isinstance(error, av.error.ProtocolNotFoundError):
        return "Its scheme is unknown; the usual ones are rtsp, rtsps, http and https."
    advice = "Check that the camera is on, and the address, port, user and password."
    is_encrypted = str(source.address).startswith(("https", "rtsps", "rtmps"))
    if is_encrypted and source.verify_tls != "false" and not isinstance(error, ConnectionRefusedError):
        return f"{advice} If its certificate is self-signed, give verify_tls= that certificate's file, or false."
    return advice
