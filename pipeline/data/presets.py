"""Public datasets by name."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.data import archives
from pipeline.data.classes import Renames
from pipeline.errors import InputError
from pipeline.files import cache_folder, file_digest, walk_files

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preset:
    credit: str
    licence: str
    size: str  # of the download, for people
    url: str
    sha256: str  # of the zip; or with `folder`, of that folder's files, since GitHub's zips are not stable
    folder: str | None = None  # inside the zip, where `*` is any one name; nothing else is unpacked
    renames: Renames = field(default_factory=dict)


PRESETS = {
    "dfire": Preset(
        "D-Fire, by P. V. A. B. de Venâncio, A. C. Lisboa and A. V. Barbosa; Kaggle mirror by sayedgamal99",
        "CC0",
        "21,527 images, about 3 GB, and as much again to unpack",
        "https://www.kaggle.com/api/v1/datasets/download/sayedgamal99/smoke-fire-detection-yolo?datasetVersionNumber=1",
        "65d81b602991261b47ddc71281e99108362a30336a448e1f8d21352c825c6d83",
        renames={"0": "smoke", "1": "fire"},
    ),
    "fire8": Preset(
        "Roboflow Universe custom-thxhn/fire-wrpgm v8, via GitHub Abonia1/YOLOv8-Fire-and-Smoke-Detection",
        "CC BY 4.0",
        "979 images, about 32 MB, inside a larger zip of their repository",
        "https://github.com/Abonia1/YOLOv8-Fire-and-Smoke-Detection/archive/f2c67efae8ff249f2c3e1c34df0fd3a6351a1efb.zip",
        "261b328bd99c6b0f5a131f4c34bb7b5d90add3357e0c0584151fa58370bfdeea",
        folder="*/datasets/fire-8",
        renames={"default": None},  # a whole-frame box that means "no fire"
    ),
}


def preset_named(data: str) -> str | None:
    """The key in `PRESETS` that `data=` means. A file or folder of that name comes first."""
    return data.lower() if data.lower() in PRESETS and not Path(data).exists() else None


def announce_downloads(sources: Iterable[str]) -> None:
    """Say what opening these `data=` values will download, how large it is, and where it goes."""
    for name in filter(None, map(preset_named, sources)):
        if not _archive(name).exists() and not archives.is_whole(_folder(name)):
            log.info(
                f"About to download the dataset {name} ({PRESETS[name].size}) into {_archive(name).parent}. "
                "To use another, stop with Ctrl-C and give data=PATH."
            )


def fetch_preset(name: str) -> Path:
    """The preset's folder in the cache. It is downloaded and checked on first use, and rebuilt if it is damaged."""
    preset = PRESETS[name]
    log.info(f"{name}: {preset.credit}. Licence: {preset.licence}.")
    if archives.is_whole(_folder(name)):
        return _folder(name)
    archive = _archive(name)
    if archive.exists():
        if _unpack_checked(name):
            return _folder(name)
        log.warning(f"{archive} is damaged, so it is downloaded again. It is kept as {_set_aside(name).name}.")
    _download(name)
    if not _unpack_checked(name):
        raise InputError(
            f"{name} doesn't match its digest. Run again to download it anew, or trust it with data={_set_aside(name)}"
        )
    return _folder(name)


def folder_digest(folder: Path) -> str:
    """Of the names and bytes of a YOLO dataset's files."""
    files = walk_files(folder, frozenset({".jpg", ".txt", ".yaml"}))
    lines = sorted(f"{file_digest(path)} {path.relative_to(folder).as_posix()}\n" for path in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _archive(name: str) -> Path:
    return cache_folder("downloads") / f"{name}.zip"


def _folder(name: str) -> Path:
    """Short, since Windows allows a path 260 characters and Roboflow's file names take over 70 of them."""
    return cache_folder("unpacked") / f"{name}-{PRESETS[name].sha256[:6]}"


def _set_aside(name: str) -> Path:
    return _archive(name).replace(_archive(name).with_name(f"{name}-unverified.zip"))


def _download(name: str) -> None:
    from pipeline.data.downloads import DownloadFailed, download

    preset = PRESETS[name]
    log.info(f"Downloading {name}: {preset.size}.")
    try:
        download(preset.url, _archive(name))
    except DownloadFailed as error:
        raise InputError(
            f"Can't download {name}: {error}.\nTo use a manual download, save {preset.url}\nas {_archive(name)} and "
            "run again, or give any dataset with data=PATH."
        ) from None


def _unpack_checked(name: str) -> bool:
    """Unpack the downloaded zip, unless it isn't what the digest says."""
    preset = PRESETS[name]
    if not preset.folder and file_digest(_archive(name)) != preset.sha256:
        return False

    def check(draft: Path) -> None:
        if preset.folder and folder_digest(draft) != preset.sha256:
            raise archives.DamagedArchive(name)

    try:
        archives.unpack(_archive(name), _folder(name), preset.folder, check)
    except archives.DamagedArchive:
        return False
    return True
