"""`run`: prepare, train, export, evaluate and crosscheck in one folder. Resuming skips what is finished."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.config.keys import (
    MinimumKeys,
    ThresholdKeys,
)
from pipeline.config.request import defaults
from pipeline.errors import InputError
from pipeline.evaluation.thresholds import Rule
from pipeline.files import read_json
from pipeline.runs import Result, Run, is_leader
from pipeline.stages import crosscheck, evaluate, export, train


@dataclass(frozen=True, kw_only=True)
class Config(train.Config, ThresholdKeys, MinimumKeys):
    test_negatives: Path | None


def main(config: Config, run: Run) -> Result:
    rule: dict[str, Any] = vars(Rule(config.target_recall, config.false_alarm_budget, config.fire_classes))
    _check_test_negatives(config)
    out = run.out
    if run.record.history is None:
        print("== Prepare and train")
        train.main(config, run)
    if not is_leader():
        return Result(out=run.out)
    shared = {"data": str(out / "data.yaml"), "device": config.device}
    if not (out / "export" / "model.json").exists():
        print("\n== Export")
        export.export(defaults("export", export.Config, model=out / "best.pt", **shared, **rule), out / "export")
    shared["model"] = str(out / "export")
    if not (out / crosscheck.FILE_NAME).exists():
        print("\n== Cross-check")
        crosscheck.crosscheck(defaults("crosscheck", crosscheck.Config, **shared), out)
    agreement = read_json(out / crosscheck.FILE_NAME)
    if not (out / evaluate.FILE_NAME).exists():
        print("\n== Evaluate")
        settings = defaults(
            "evaluate", evaluate.Config, **shared, negatives=config.test_negatives, fire_classes=config.fire_classes
        )
        evaluate.evaluate(settings, run, agreement)
    print(f"Report: {out / 'report.html'}")
    crosscheck.require_agreement(agreement)
    evaluate.require_minimum(read_json(out / evaluate.FILE_NAME), config.min_map, config.min_map50)
    return Result(out=run.out)


def _check_test_negatives(config: Config) -> None:
    from pipeline.data.images import find_images

    if config.test_negatives:
        tested = {path.resolve() for path in find_images(config.test_negatives)}
        if config.negatives and tested & {path.resolve() for path in find_images(config.negatives)}:
            raise InputError(
                "test_negatives shares images with negatives. False alarms must be measured on unseen ones."
            )
