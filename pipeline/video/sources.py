"""What `source=` can mean. Each file in a folder is media, is known clutter, or is counted and named."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import InputError, examples
from pipeline.files import is_clutter, walk_files
from pipeline.privacy import redact_value, safe_address
from pipeline.video.kinds import Kind, kind_of

PLAYLIST_SUFFIXES = (".m3u8", ".sdp")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str  # safe to show: a path below the source folder, `webcam 0`, or an address without its secrets
    address: Path | int | str
    kind: Kind = Kind.VIDEO
    verify_tls: str = "true"  # or "false", or the file of a certificate to trust

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def is_image(self) -> bool:
        return self.kind is Kind.IMAGE

    @property
    def is_file(self) -> bool:
        return isinstance(self.address, Path)

    @property
    def is_stream(self) -> bool:
        return isinstance(self.address, str) and "://" in self.address


def find_sources(source: str, verify_tls: str = "true", skipped: list[str] | None = None) -> Iterator[Source]:
    """A file, the media in a folder or glob, a webcam index or a stream URL. Folders are listed as they are used.

    Names of other files are added to `skipped`. Without that list, they are logged when the listing ends.
    """
    path = Path(os.path.expanduser(source))
    if re.match(r"\s*[a-zA-Z][a-zA-Z0-9+]*://", source):
        scheme, _, rest = source.strip().partition("://")
        address = f"{scheme.lower()}://{rest}"
        yield Source(safe_address(address), address, verify_tls=_trust(verify_tls))
    elif source.isdecimal() and not path.exists():
        yield Source(f"webcam {int(source)}", int(source))
    elif path.is_char_device():
        yield Source(source, str(path))
    elif path.is_file():
        kind = Kind.VIDEO if path.suffix.lower() in PLAYLIST_SUFFIXES else kind_of(path)
        if kind is None:
            raise InputError(f"{source} is not a video or an image that can be read. Give one, a folder or a glob.")
        yield Source(path.name, path, kind)
    else:
        others = [] if skipped is None else skipped
        yield from _media_in(path, source, others)
        if skipped is None:
            note_skipped(source, others)


def note_skipped(source: object, skipped: Sequence[str]) -> None:
    """Says what a listing passed over. A name that ends in / is the folder of an earlier run."""
    if files := [name for name in skipped if not name.endswith("/")]:
        verb = "is not an image or a video" if len(files) == 1 else "are not images or videos"
        log.warning("%d of the files in %s %s: %s.", len(files), source, verb, examples(files, 10))
    if runs := [name for name in skipped if name.endswith("/")]:
        log.warning("Firesight's own results in %s are passed over: %s.", source, examples(runs))


def _trust(verify_tls: str) -> str:
    if verify_tls.lower() in ("true", "false"):
        return verify_tls.lower()
    certificate = Path(verify_tls).expanduser()
    if not certificate.is_file():
        raise InputError(f"verify_tls={verify_tls} is not a file. Give true, false, or a certificate to trust.")
    return str(certificate.absolute())


def _media_in(path: Path, source: str, skipped: list[str]) -> Iterator[Source]:
    runs: list[Path] = []
    root, files = (path, walk_files(path, passed_over=runs)) if path.is_dir() else _globbed(path)
    found = False
    for file in files:
        name = file.relative_to(root).as_posix()
        if kind := kind_of(file):
            found = True
            yield Source(name, file, kind)
        else:
            skipped.append(name)
    skipped += [f"{run.relative_to(root).as_posix()}/" for run in runs]
    if not found:
        raise InputError(_nothing_in(path, source, skipped))


def _nothing_in(path: Path, source: str, skipped: Sequence[str]) -> str:
    if not path.is_dir() and (redact_value(source) != source or re.search(r"..:.*@", source)):
        return (
            f"{safe_address(source)} is not an address. It must begin with its scheme, as in rtsp://camera.local/live."
        )
    problem = "holds no images or videos" if path.is_dir() else "matches no image or video"
    others = f", only {examples(skipped)}" if skipped else ""
    return f"{source} {problem}{others}. Give a file, a folder, a glob, a webcam index or a URL."


def _globbed(pattern: Path) -> tuple[Path, Iterable[Path]]:
    root = next(parent for parent in (*pattern.parents, Path()) if parent.is_dir())
    names = sorted(glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True))
    paths = (root / name for name in names if not any(map(is_clutter, Path(name).parts)))
    return root, (path for path in paths if not path.is_dir())
