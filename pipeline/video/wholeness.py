"""Whether a video file was read whole. Decoders end at a cut as quietly as at the real end."""

import logging
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoStream

from pipeline.data import jpeg

SLACK_SECONDS = 0.25  # by which a whole file may end before its stated duration
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")  # 40 bytes after this stands the file's size
log = logging.getLogger(__name__)


def is_whole(path: Path, decoded: int, expected: int | None) -> bool:
    """`decoded` frames came out of the file, where OpenCV had `expected` so many."""
    if not decoded or _is_cut(path):
        return False
    try:
        with av.open(str(path.absolute()), metadata_errors="ignore") as container:
            tracks = [one for one in container.streams.video if not one.disposition & Disposition.attached_pic]
            if len(tracks) > 1:
                log.warning("%s has %d video tracks, and only the first is read.", path, len(tracks))
            return decoded == expected or not tracks or not _lost_frames(container, tracks[0], decoded)
    except av.FFmpegError:
        return False


def _is_cut(path: Path) -> bool:
    """For the containers whose duration FFmpeg takes from however much of them there is."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(2048)
        file.seek(max(size - 16, 0))
        tail = file.read()
    for first, packet in ((0, 188), (4, 192)):  # MPEG transport streams, each packet of which is marked with a G
        if head[first::packet].startswith(b"G" * 8):
            return size % packet != 0
    if (at := head.find(ASF_PROPERTIES)) >= 0:
        return size < int.from_bytes(head[at + 40 : at + 48], "little")
    return head.startswith(jpeg.START) and tail.strip(b"\0") != b"" and jpeg.END not in tail


def _lost_frames(container: InputContainer, video: VideoStream, decoded: int) -> bool:
    """OpenCV's count is a guess for some containers, and includes frames that an edit cut, so ask the file."""
    packets = shown = 0
    end = 0.0
    last_is_cut = False
    for packet in container.demux():
        if not packet.size:
            continue
        last_is_cut = packet.is_corrupt
        if packet.stream is video:
            packets += 1
            shown += not packet.is_discard
        if packet.pts is not None and packet.time_base:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    stated = (container.duration or 0) / av.time_base
    if container.format.name == "avi" and video.time_base:
        # FFmpeg shortens a cut AVI's duration to fit its size. The header's count is in ticks of its clock.
        stated = float(video.frames * video.time_base)
    has_every_packet = 0 < video.frames <= packets
    return decoded < shown or last_is_cut or (not has_every_packet and end < stated - SLACK_SECONDS)
