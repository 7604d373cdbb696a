"""Public datasets by name."""

import hashlib
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.data.classes import Renames
from pipeline.errors import InputError
from pipeline.files import cache_folder, file_digest, walk_files


@dataclass(frozen=True)
class Preset:
    credit: str
    licence: str
    url: str
    sha256: str  # of the zip; or with `folder`, of that folder's files, since GitHub's zips are not stable
    folder: str | None = None  # a glob, inside the zip
    renames: Renames = field(default_factory=dict)


PRESETS = {
    "dfire": Preset(
        "D-Fire, by P. V. A. B. de Venâncio, A. C. Lisboa and A. V. Barbosa; Kaggle mirror by sayedgamal99",
        "CC0",
        "https://www.kaggle.com/api/v1/datasets/download/sayedgamal99/smoke-fire-detection-yolo?datasetVersionNumber=1",
        "65d81b602991261b47ddc71281e99108362a30336a448e1f8d21352c825c6d83",
        renames={"0": "smoke", "1": "fire"},
    ),
    "fire8": Preset(
        "Roboflow Universe custom-thxhn/fire-wrpgm v8, via GitHub Abonia1/YOLOv8-Fire-and-Smoke-Detection",
        "CC BY 4.0",
        "https://github.com/Abonia1/YOLOv8-Fire-and-Smoke-Detection/archive/f2c67efae8ff249f2c3e1c34df0fd3a6351a1efb.zip",
        "261b328bd99c6b0f5a131f4c34bb7b5d90add3357e0c0584151fa58370bfdeea",
        folder="*/datasets/fire-8",
        renames={"default": None},  # a whole-frame box that means "no fire"
    ),
}


def resolve(data: str) -> tuple[Path, Renames]:
    """A preset's name or a path -> where the dataset is, and the class changes that it needs."""
    if data.lower() in PRESETS and not Path(data).exists():
        return fetch_preset(data.lower()), PRESETS[data.lower()].renames
    if not Path(data).expanduser().exists():
        raise InputError(f"{data} doesn't exist. Give a data.yaml, a folder, a zip, or a preset: {', '.join(PRESETS)}.")
    return Path(data).expanduser(), {}


def fetch_preset(name: str) -> Path:
    """The preset's folder in the cache, downloaded and checked on first use."""
    from pipeline.data.archives import unpacked
    from pipeline.data.downloads import DownloadFailed, download

    preset, archive = PRESETS[name], cache_folder("downloads") / f"{name}.zip"
    print(f"{name}: {preset.credit}. Licence: {preset.licence}.")
    checked = archive.with_name(f"{name}-{preset.sha256[:12]}.checked")
    if checked.exists() and (folder := cache_folder("unpacked") / checked.read_text(encoding="utf-8")).is_dir():
        return folder
    try:
        download(preset.url, archive)
    except DownloadFailed as error:
        raise InputError(
            f"Can't download {name}: {error}.\nTo use a manual download, save {preset.url}\nas {archive} and run "
            "again, or give any dataset with data=PATH."
        ) from None
    digest = file_digest(archive)
    if preset.folder:
        root = unpacked(archive, digest)
        folder = next(root.glob(preset.folder), root)
        if (digest := folder_digest(folder)) != preset.sha256:
            shutil.rmtree(root)
    if digest != preset.sha256:
        kept = archive.replace(archive.with_name(f"{name}-unverified.zip"))
        raise InputError(
            f"{name} doesn't match its digest. Run again to download it anew, or trust it with data={kept}"
        )
    folder = folder if preset.folder else unpacked(archive, digest)
    checked.write_text(str(folder.relative_to(cache_folder("unpacked"))), encoding="utf-8")
    return folder


def folder_digest(folder: Path) -> str:
    files = walk_files(folder, frozenset({".jpg", ".txt", ".yaml"}))
    lines = sorted(f"{file_digest(path)} {path.relative_to(folder).as_posix()}\n" for path in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
