"""`crosscheck`: Ultralytics' real val against our module, on the same boxes."""

from __future__ import annotations

import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.config.hints import Location
from pipeline.config.keys import (
    CommonKeys,
    RenameKeys,
    SplitKeys,
)
from pipeline.config.model_keys import ModelKeys
from pipeline.errors import CheckFailed, InputError, examples
from pipeline.files import write_json
from pipeline.runs import Result, Run

FILE_NAME = "crosscheck.json"


@dataclass(frozen=True, kw_only=True)
class Config(ModelKeys, SplitKeys, RenameKeys, CommonKeys):
    data: Location


def main(config: Config, run: Run) -> Result:
    require_agreement(crosscheck(config, run.out))
    return Result(out=run.out)


def require_agreement(result: dict[str, Any]) -> None:
    if not result["agrees"]:
        raise CheckFailed(
            f"Firesight and Ultralytics disagree (largest difference {result['max_abs_diff']:.2g}). See {FILE_NAME}."
        )


def crosscheck(config: Config, out: Path) -> dict[str, Any]:
    import numpy as np

    from pipeline.data.audit.fingerprints import fingerprint
    from pipeline.data.classes import reclass, require_classes
    from pipeline.data.opening import Data
    from pipeline.data.staging import stage
    from pipeline.inference import Detector
    from pipeline.inference.predicting import LEAST_CONFIDENCE, predict
    from pipeline.metrics import evaluate
    from pipeline.metrics.agreement import Reported, compare
    from pipeline.metrics.explain import walk
    from pipeline.yolo.devices import resolve_device

    data, device = Data.open(config.data), resolve_device(config.device)
    split = data.choose(config.split)
    labels = data.read(split)
    require_classes(config.renames, labels.names, "rename")
    detector = Detector(config.open_model(), imgsz=config.imgsz, conf=LEAST_CONFIDENCE, device=config.device)
    # Ultralytics joins classes by position, so the labels take the model's order.
    names = list(detector.names)
    truth = reclass(labels.boxes, labels.names, names, config.renames)
    if unknown := names[len(detector.names) :]:
        print(f"Note: the model has no class {examples(unknown)}, so those labels are left out, as val does.")
    labels = replace(
        labels, boxes=truth[(truth.classes < len(detector.names)) & ~truth.crowd], names=detector.names
    ).cleaned()
    if not len(labels.boxes):
        raise InputError(f"{data.path} has no labels of the model's classes ({examples(detector.names)}). See rename=.")
    delivered = predict(detector, labels.image_paths())

    from pipeline.yolo import validation

    with tempfile.TemporaryDirectory() as scratch:
        part = (labels, fingerprint(labels.image_paths()).unterminated)
        staged = stage({"train": (labels.take(np.arange(0)), part[1]), "val": part}, Path(scratch).resolve())["val"]
        theirs = validation.validate(detector.model.weights, Path(scratch, "data.yaml"), "val", detector.imgsz, device)
    place = {path: index for index, path in enumerate(staged.paths)}
    images = np.array([place[path] for path in theirs.paths])
    boxes, extents = replace(theirs.boxes, images=images[theirs.boxes.images]), np.zeros(len(labels))
    extents[images] = theirs.extents

    reported = Reported(theirs.figures, theirs.ap, theirs.hits, theirs.ranking, extents)
    result = compare(labels.boxes, boxes, labels.names, labels.files, reported)
    for image in np.setdiff1d(np.arange(len(labels)), images):
        result["faults"].append({"cause": "val never scored this image", "file": labels.files[image]})
        result["agrees"] = False
    steps = walk(labels.boxes, boxes, labels.names, labels.sizes)
    own = evaluate(labels.boxes, delivered, labels.names, ["ultralytics"])["ultralytics"].figures
    result |= {
        "split": split,
        "images": len(labels),
        "imgsz": detector.imgsz,
        "walk": {name: [asdict(step) for step in path] for name, path in steps.items()},
        "val": {key: theirs.figures[key] for key in ("map50", "map")},
        "detect": {"map50": own["map50"], "map": own["map"], "runtime": detector.runtime_name},
    }
    write_json(out / FILE_NAME, result)
    _print(result)
    return result


def _print(result: dict[str, Any]) -> None:
    from pipeline.report.tables import print_table

    rows = [
        [key, f"{row['firesight']:.9f}", f"{row['ultralytics']:.9f}", f"{row['diff']:.0e}"]
        for key, row in result["figures"].items()
    ]
    print_table(["figure", "Firesight", "Ultralytics val", "difference"], rows[:24])
    for kind, items in (("Explained", result["explanations"]), ("Fault", result["faults"])):
        for item in items[:5]:
            print(f"{kind}: {item['cause']} ({', '.join(f'{key} {value}' for key, value in list(item.items())[1:])})")
    for name, steps in result["walk"].items():
        print_table(
            [f"to {name}", "value", "change"],
            [[step["change"], step["value"], f"{step['delta']:+z.4f}"] for step in steps],
        )
    val, detect = result["val"], result["detect"]
    print(f"val scores mAP50 {val['map50']:.3f}, mAP50-95 {val['map']:.3f}. ", end="")
    print(f"What detect delivers ({detect['runtime']}) scores {detect['map50']:.3f}, {detect['map']:.3f}.")
    after = " once the causes above are undone" * bool(result["explanations"])
    outcome = "agrees" if result["agrees"] else "FAILS"
    print(f"Cross-check {outcome}: largest difference {result['max_abs_diff']:.1e}{after}.")
