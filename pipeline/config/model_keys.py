"""The keys that choose a model and say how it runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.hints import Count, Overlap, Share, Side, Switch
from pipeline.config.keys import DeviceKeys, pairs
from pipeline.errors import InputError
from pipeline.model_paths import KINDS

if TYPE_CHECKING:
    from pipeline.inference import Detector
    from pipeline.inference.model import Model


@dataclass(frozen=True, kw_only=True)
class ModelKeys(DeviceKeys):
    model: Path | None
    imgsz: Side | None

    def open_model(self) -> "Model":
        """What `model=` names, converted first if it is a new checkpoint."""
        from pipeline.inference.model import Model

        if self.model is None:
            raise InputError(f"Missing model=. Give {KINDS}.")
        return Model.open(self.model)


@dataclass(frozen=True, kw_only=True)
class DetectorKeys(ModelKeys):
    runtime: str
    nms_iou: Overlap | None
    tiles: Switch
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

    def detector(self, conf: float | None = None) -> "Detector":
        """As these keys describe it. `conf` takes the place of every threshold."""
        from pipeline.inference import Detector

        model = self.open_model()
        return Detector(
            model,
            imgsz=self.imgsz,
            conf=self.thresholds(model.names) if conf is None else conf,
            iou=self.nms_iou,
            max_det=self.max_det,
            device=self.device,
            runtime=self.runtime,
            tiles=self.tiles,
        )
