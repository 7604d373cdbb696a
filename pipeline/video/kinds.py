"""What a file holds, by asking the decoders. Its name only says whether a file that they refuse is damaged media."""

from enum import Enum
from pathlib import Path

from pipeline.data import jpeg
from pipeline.data.images import IMAGE_SUFFIXES, UnreadableImage, opened
from pipeline.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv", ".flv", ".3gp"}
    | {".ts", ".asf", ".dav", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".mxf", ".ogv", ".vob"}
)
# Labels lie beside images by the thousand, and aren't worth a decoder's time.
TEXT_SUFFIXES = frozenset({".txt", ".xml", ".json", ".jsonl", ".csv", ".yaml", ".yml", ".md", ".html"})
# FFmpeg also films text, and follows playlists to files that a folder lists anyway.
NOT_VIDEO = frozenset({"tty", "bin", "xbin", "adf", "idf", "svg_pipe", "hls", "dash", "concat", "sdp"})
HEIF_BRANDS = (b"heic", b"heix", b"mif1")  # FFmpeg would give one tile of such a photo


class Kind(Enum):
    IMAGE = "image"
    ANIMATION = "animation"
    VIDEO = "video"  # a file, a webcam or a stream


NAMED_AS = dict.fromkeys(IMAGE_SUFFIXES, Kind.IMAGE) | dict.fromkeys(VIDEO_SUFFIXES, Kind.VIDEO)


def kind_of(path: Path) -> Kind | None:
    """None for a file that is no media. A damaged one has the kind that it is named as, and fails when it is read."""
    suffix = path.suffix.lower()
    named = NAMED_AS.get(suffix)
    if suffix in TEXT_SUFFIXES or (not path.is_file() and path.exists()):
        return None
    try:
        with path.open("rb") as file:
            head = file.read(12)
    except OSError:
        return named
    if head.startswith(jpeg.START):  # as does a bare Motion JPEG video
        return Kind.IMAGE if named is Kind.IMAGE or _packets(path) < 2 else Kind.VIDEO
    if head[4:8] == b"ftyp" and head[8:] in HEIF_BRANDS:
        return Kind.IMAGE
    if named is not Kind.VIDEO or head.startswith((b"GIF8", b"\x89PNG")) or head.endswith(b"WEBP"):
        try:
            with opened(path) as image:
                return Kind.ANIMATION if getattr(image, "is_animated", False) else Kind.IMAGE
        except UnreadableImage:
            pass
        except InputError:  # too large, which reading it will say
            return Kind.IMAGE
    if named is Kind.VIDEO:
        return named
    # FFmpeg takes a damaged image, by its name or its first bytes, for a video of one frame.
    return Kind.VIDEO if _packets(path) > (1 if named else 0) else named


def _packets(path: Path) -> int:
    """How many packets of video FFmpeg finds in the file: 0, 1, or 2 for more."""
    import av

    try:
        with av.open(str(path.absolute()), metadata_errors="ignore", options={"protocol_whitelist": "file"}) as file:
            films = [one for one in file.streams.video if not one.disposition & av.stream.Disposition.attached_pic]
            if file.format.name in NOT_VIDEO or not films or not films[0].width:
                return 0
            filled = (packet for packet in file.demux(films[0]) if packet.size)
            return sum(next(filled, None) is not None for _ in range(2))
    except (av.FFmpegError, AttributeError):  # PyAV has no `width` for a codec that it lacks
        return 0
