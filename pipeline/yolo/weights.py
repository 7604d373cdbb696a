"""`model=` for training: a local checkpoint, an official one, or an architecture to train from scratch."""

import re
from pathlib import Path

from pipeline.errors import InputError
from pipeline.files import cache_folder

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def find_weights(model: str) -> str:
    """An absolute path, or the name of an architecture. Never random weights unless they were asked for."""
    path = Path(model).expanduser()
    if path.is_dir():
        path = next((path / name for name in ("best.pt", "weights.pt") if (path / name).is_file()), path)
    if path.is_file() and path.suffix.lower() == ".pt":
        return str(path.absolute())
    official = re.fullmatch(r"(yolov8[nsmlx])(\.pt|\.yaml)?", model.lower())
    if not official:
        problem = "is not a .pt checkpoint" if path.exists() else "doesn't exist"
        raise InputError(f"model={model} {problem}. Give a .pt file, or yolov8n.pt (or s, m, l, x).")
    if official[2] == ".yaml":
        return official[0]
    from pipeline.data.downloads import DownloadFailed, download

    name = f"{official[1]}.pt"
    try:
        download(f"{RELEASE}/{name}", cache_folder("weights") / name)
    except DownloadFailed as error:
        raise InputError(
            f"Can't download {name}: {error}. You can:\n"
            f"  save {RELEASE}/{name} on another machine, and give model=PATH/{name}\n"
            "  give any other YOLOv8 checkpoint with model=PATH\n"
            f"  train from random weights with model={official[1]}.yaml, which scores far lower"
        ) from None
    return str(cache_folder("weights") / name)
