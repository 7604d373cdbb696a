"""The typed configs that commands share. Defaults and descriptions are in conf/."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin

from msgspec import Meta, Struct, convert

from pipeline.errors import InputError

if TYPE_CHECKING:
    from pipeline.inference import Detector

Kind = TypeVar("Kind")
Share = Annotated[float, Meta(ge=0, le=1)]
Overlap = Annotated[float, Meta(gt=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Seed = Annotated[int, Meta(ge=0, lt=2**31)]
Side = Annotated[int, Meta(ge=32, le=8192)]
Seconds = Annotated[float, Meta(ge=0, le=10**6)]
Split = Literal["train", "val", "valid", "test"]


def decode_path(kind: type, value: Any) -> Path:
    if not isinstance(value, str) or not value:
        raise ValueError("expected a path")
    return Path(value).expanduser()


def is_text(hint: Any) -> bool:
    return hint in (str, Path) or get_origin(hint) is Literal or any(map(is_text, get_args(hint)))


def pairs(items: list[str], key: str) -> dict[str, str]:
    """`old:new` items as a map."""
    if wrong := [item for item in items if not all(part.strip() for part in item.rpartition(":"))]:
        raise InputError(f"{key}: {wrong[0]!r} is not name:value. Write it as {key}={{name:value,name:value}}.")
    return {name.strip(): value.strip() for name, _, value in (item.rpartition(":") for item in items)}


def renames(items: list[str]) -> dict[str, str | None]:
    return {old: None if new.lower() in ("null", "none") else new for old, new in pairs(items, "rename").items()}


def defaults(command: str, kind: type[Kind], **changes: Any) -> Kind:
    """A command's config as conf/ gives it, with these changes: for a stage that runs another."""
    from hydra import compose, initialize_config_module
    from hydra.core.global_hydra import GlobalHydra
    from omegaconf import OmegaConf

    ready = GlobalHydra.instance().is_initialized()
    with nullcontext() if ready else initialize_config_module("pipeline.conf", version_base="1.3"):
        values: Any = OmegaConf.to_container(compose(command))
    changes = {key: str(value) if isinstance(value, Path) else value for key, value in changes.items()}
    return convert(values | changes, kind, dec_hook=decode_path)


class Settings(Struct, kw_only=True, forbid_unknown_fields=True):
    out: Path | None


class DetectorSettings(Settings, kw_only=True):
    model: Path | None
    imgsz: Side | None
    device: str
    runtime: str
    nms_iou: Overlap
    max_det: Count
    conf: Share | None
    class_conf: list[str]

    def thresholds(self, names: list[str]) -> dict[str, float]:
        """Those that the user set, by class."""
        try:
            by_class = {name: float(value) for name, value in pairs(self.class_conf, "class_conf").items()}
        except ValueError as error:
            raise InputError(f"class_conf: {error}") from None
        if not all(0 <= value <= 1 for value in by_class.values()):
            raise InputError("class_conf: a confidence is from 0 to 1.")
        return (dict.fromkeys(names, self.conf) if self.conf is not None else {}) | by_class

    def detector(self, conf: float | None = None) -> Detector:
        from pipeline.inference import Detector
        from pipeline.inference.model import Model

        if self.model is None:
            raise InputError("Missing model=. Give a .pt checkpoint, an export folder or a run's folder.")
        model = Model.open(self.model)
        return Detector(
            model,
            imgsz=self.imgsz,
            conf=self.thresholds(model.names) if conf is None else conf,
            iou=self.nms_iou,
            max_det=self.max_det,
            device=self.device,
            runtime=self.runtime,
        )
