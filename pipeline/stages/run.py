"""`run`: prepare, train, export, cross-check and evaluate in one folder. Resuming skips what is finished."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from pipeline.config.keys import MinimumKeys, SecondLookKeys, ThresholdKeys
from pipeline.config.request import defaults
from pipeline.data.audit.seen import SeenImages
from pipeline.data.classes import fire_classes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.evaluation import picking
from pipeline.evaluation.thresholds import Rule
from pipeline.files import read_json, read_text, write_whole
from pipeline.inference.second_look.fitting import find_for
from pipeline.model_paths import MANIFEST
from pipeline.runs import Result, Run, is_leader
from pipeline.stages import crosscheck, evaluate, export, train
from pipeline.video.negatives import negative_images

EXPORT_KEYS = ("target_recall", "false_alarm_budget", "fire_classes", "second_look")
EXPORTED_WITH = ".exported_with"  # those keys' values, so that a resumed run knows whether its export still holds
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(train.Config, ThresholdKeys, SecondLookKeys, MinimumKeys):
    test_negatives: list[Path]

    CHANGEABLE_ON_RESUME: ClassVar[tuple[str, ...]] = (
        *train.Config.CHANGEABLE_ON_RESUME,
        *EXPORT_KEYS,
        "test_negatives",
        "min_map",
        "min_map50",
    )


def main(config: Config, run: Run) -> Result:
    if not is_leader():
        return train.follow(config, run)
    rule = Rule(config.target_recall, config.false_alarm_budget, config.fire_classes)
    find_for(config.second_look)
    check = partial(_check_later_stages, config, rule, negative_images(config.test_negatives))
    if run.record.history is None:
        log.info("== Prepare and train")
        run.show(train.train(config, run, check, may_download_teacher=config.second_look != "false"))
    _export(config, run)
    out = run.out
    shared = {"data": str(out / "data.yaml"), "device": config.device, "model": str(out / "export")}
    if not (out / crosscheck.FILE_NAME).exists():
        log.info("\n== Cross-check")
        crosscheck.crosscheck(defaults("crosscheck", crosscheck.Config, **shared), out)
    agreement = read_json(out / crosscheck.FILE_NAME)
    log.info("\n== Evaluate")
    negatives = next(iter(config.test_negatives), None)
    settings = defaults("evaluate", evaluate.Config, **shared, negatives=negatives, fire_classes=config.fire_classes)
    evaluate.evaluate(settings, run, agreement)
    crosscheck.require_agreement(agreement)
    evaluate.require_minimum(read_json(out / evaluate.FILE_NAME), config.min_map, config.min_map50)
    return Result(out=run.out)


def _check_later_stages(
    config: Config, rule: Rule, test_negatives: list[Path], parts: Mapping[str, LabelSet], seen: SeenImages
) -> picking.Kept:
    """Refuses now whatever export or evaluate would refuse. Returns the test negatives that can be used."""
    fire_classes(parts["train"].names, config.fire_classes, strict=False, quiet=True)
    rule.check(parts["val"])
    if "test" in parts and not len(parts["test"].boxes):
        raise InputError(
            "No test image has a box, so the model couldn't be scored. Check the test labels, or give resplit=true."
        )
    if not test_negatives:
        return picking.Kept([], [])
    used = seen | SeenImages.of_paths([*parts["train"].image_paths(), *parts["val"].image_paths()])
    return picking.apart_from(test_negatives, used, "test_negatives", "images of training or val")


def _export(config: Config, run: Run) -> None:
    folder = run.out / "export"
    stamp = run.out / EXPORTED_WITH
    keys = {key: getattr(config, key) for key in EXPORT_KEYS}
    if (folder / MANIFEST).exists() and stamp.exists() and read_text(stamp) == repr(keys):
        return
    log.info("\n== Export")
    (run.out / crosscheck.FILE_NAME).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    write_whole(stamp, repr(keys))
    inputs = {"model": run.out / "best.pt", "data": str(run.out / "data.yaml"), "device": config.device}
    run.show(export.export(defaults("export", export.Config, **inputs, **keys), folder))
