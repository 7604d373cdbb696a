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
from pipeline.files import read_text, write_whole
from pipeline.inference.second_look.fitting import find_for
from pipeline.model_paths import MANIFEST
from pipeline.runs import Result, Run, is_leader
from pipeline.stages import crosscheck, evaluate, export, train
from pipeline.stages.crosscheck import CrosscheckResult
from pipeline.stages.evaluate import EvaluateResult
from pipeline.video.negatives import negative_images
from pipeline.yolo.tracking import Tracker

EXPORT_KEYS = ("target_recall", "false_alarm_budget", "fire_classes", "second_look")
EVALUATE_KEYS = ("fire_classes", "min_map", "min_map50")
EXPORT, TEST_NEGATIVES = "export", "test_negatives"
EXPORTED_WITH = ".exported_with"  # EXPORT_KEYS' values, so that a resumed run knows whether its export still holds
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


@dataclass(frozen=True, kw_only=True)
class RunResult(Result):
    """Each stage's own result, and the main ones of their figures. `model=` accepts `out`."""

    training: train.TrainResult
    crosscheck: CrosscheckResult
    evaluation: EvaluateResult

    @property
    def model(self) -> Path:
        """The export folder."""
        return self.out / EXPORT

    @property
    def report(self) -> Path | None:
        return self.evaluation.report

    @property
    def map50(self) -> float | None:
        """Of the export on test, or on val if there is no test split, without the images that leak."""
        return self.evaluation.map50

    @property
    def map(self) -> float | None:
        return self.evaluation.map

    def check(self) -> None:
        self.crosscheck.check()
        self.evaluation.check()

    def figures(self) -> dict[str, float | None]:
        """On val: choosing among runs by their test scores would spoil those."""
        return self.training.figures()


def main(config: Config, run: Run) -> Result:
    """A RunResult, except in the other processes of a torchrun."""
    return run_stages(config, run) if is_leader() else train.follow(config, run)


def run_stages(config: Config, run: Run) -> RunResult:
    rule = Rule(config.target_recall, config.false_alarm_budget, config.fire_classes)
    check = partial(_check_later_stages, config, rule, negative_images(config.test_negatives))
    find_for(config.second_look)
    if run.record.history is None:
        log.info("== Prepare and train")
        run.show(train.train(config, run, lambda *given: check(*given).notes, config.second_look))
    training = train.TrainResult.load(run.out)
    negatives = check(train.staged_parts(run.out), training.seen())
    _export(config, run)
    inputs = {"model": run.out / EXPORT, "data": str(training.data), "device": config.device}
    if not (run.out / crosscheck.FILE_NAME).exists():
        log.info("\n== Cross-check")
        run.show(crosscheck.main(defaults("crosscheck", crosscheck.Config, **inputs), run))

    log.info("\n== Evaluate")
    # Training noted those that it knew of, but a resumed run may have been given other negatives.
    earlier = [note for note in run.record.left_out or [] if TEST_NEGATIVES not in note]
    run.note(left_out=[*earlier, *negatives.notes] or None)
    keys = {key: getattr(config, key) for key in EVALUATE_KEYS}
    keys["negatives"] = config.test_negatives
    keys["second_look"] = "false" if config.second_look == "false" else "auto"  # the export has its own encoder
    evaluation = evaluate.main(defaults("evaluate", evaluate.Config, **inputs, **keys), run, negatives.left_out)
    assert isinstance(evaluation, EvaluateResult)
    result = RunResult(out=run.out, training=training, crosscheck=CrosscheckResult.load(run.out), evaluation=evaluation)
    figures = {key: getattr(evaluation, key) for key in ("map50", "map", "fires_caught", "false_alarms")}
    final = {f"final/{evaluation.metrics.split}_{key}": value for key, value in figures.items()}
    Tracker(config.tracker, run.out).log(final, len(training.history), is_final=True)
    return result


def _check_later_stages(
    config: Config, rule: Rule, test_negatives: list[Path], parts: Mapping[str, LabelSet], seen: SeenImages
) -> picking.Kept:
    """Refuses now whatever export or evaluate would refuse. Returns which test negatives can be used."""
    fire_classes(parts["train"].names, config.fire_classes, strict=False, quiet=True)
    rule.check(parts["val"])
    if "test" in parts and not len(parts["test"].boxes):
        raise InputError(
            "No test image has a box, so the model couldn't be scored. Check the test labels, or give resplit=true."
        )
    if not test_negatives:
        return picking.Kept()
    used = seen | SeenImages.of_paths([*parts["train"].image_paths(), *parts["val"].image_paths()])
    return picking.apart_from(test_negatives, used, TEST_NEGATIVES, "images of training or val")


def _export(config: Config, run: Run) -> None:
    folder = run.out / EXPORT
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
