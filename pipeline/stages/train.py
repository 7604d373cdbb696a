"""`train`: check everything, stage the data, then fine-tune."""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from pipeline.boxes import Merging
from pipeline.config.hints import Count, Location, Side
from pipeline.config.keys import DeviceKeys
from pipeline.data.audit import findings
from pipeline.data.audit.seen import SeenImages
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.data.presets import announce_downloads
from pipeline.errors import InputError
from pipeline.evaluation import picking
from pipeline.metrics.operating import Thresholds
from pipeline.runs import Result, Run, is_leader
from pipeline.stages import prepare
from pipeline.stored import write_document
from pipeline.video.negatives import negative_images
from pipeline.yolo import job
from pipeline.yolo.devices import resolve_device
from pipeline.yolo.options import Step, check_machine, check_options
from pipeline.yolo.teacher_choice import choose_teacher
from pipeline.yolo.tracking import Tracker, TrackerName
from pipeline.yolo.weights import Start, find_start

if TYPE_CHECKING:
    from pipeline.yolo.checkpoints import Epoch

HISTORY = "training.csv"
# Given the splits and what else the model will have seen, it may refuse before anything is written,
# and returns notes on what will be left out.
Check = Callable[[Mapping[str, LabelSet], SeenImages], list[str]]
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(prepare.Config, DeviceKeys):
    model: Location
    start_from: Location | None
    epochs: Count
    imgsz: Side
    batch: Count
    teacher: Location  # auto, true, false, or the encoder's folder
    unlabelled: list[Path]
    hardest: Count | None
    hardest_for: Path | None
    step: Step
    tracker: TrackerName | None
    resume: Path | None
    options: dict[str, Any]

    CHANGEABLE_ON_RESUME: ClassVar[tuple[str, ...]] = ("device", "batch", "step", "tracker")

    def __post_init__(self) -> None:
        check_options(self.options)
        if (self.hardest or self.hardest_for) and not (self.negatives and self.hardest):
            raise InputError("hardest= picks among negatives=, so give both.")
        if self.unlabelled and self.teacher == "false":
            raise InputError("Only the teacher can make use of unlabelled=. Give teacher=true too.")
        if self.imgsz < 64:
            raise InputError("Training needs imgsz=64 or more.")


@dataclass(frozen=True, kw_only=True)
class TrainResult(Result):
    """`out` holds best.pt, and `model=` accepts either. Scores are on val, by Ultralytics' rules and merging."""

    history: list[dict[str, float]]  # a row for each epoch, as in training.csv
    best_epoch: int  # from 1
    map50: float  # of that epoch
    map: float
    merging: Merging  # chosen on val, and stored in best.pt with the thresholds
    thresholds: Thresholds | None

    @property
    def weights(self) -> Path:
        return self.out / "best.pt"

    @property
    def data(self) -> Path:
        """The staged data.yaml, with the very splits that training used."""
        return self.out / "data.yaml"

    def seen(self) -> SeenImages:
        """What this model, and those that it started from, were trained on."""
        from pipeline.yolo.checkpoints import read_record

        return read_record(self.weights).seen_images(self.weights)

    def figures(self) -> dict[str, float | None]:
        return {"val mAP50-95": self.map, "val mAP50": self.map50}

    @classmethod
    def load(cls, out: Path) -> TrainResult:
        """Of the finished training in `out`."""
        from pipeline.yolo.checkpoints import read_record

        history = read_record(out / "last.pt").history
        stored = read_record(out / "best.pt")
        best = stored.history[-1]
        return cls(
            out=out,
            history=history,
            best_epoch=int(best["epoch"]),
            map50=best["map50"],
            map=best["map"],
            merging=stored.merging or Merging(),
            thresholds=stored.thresholds,
        )


def main(config: Config, run: Run) -> Result:
    """A TrainResult, except in the other processes of a torchrun."""
    return train(config, run) if is_leader() else follow(config, run)


def train(config: Config, run: Run, check: Check | None = None, second_look: str = "auto") -> TrainResult:
    """`second_look` is that key of `run`, which says where the teacher may come from."""
    device = resolve_device(config.device)
    check_machine(config.options, config.step, device)
    tracker = Tracker(config.tracker, run.out)
    if (run.out / job.FILE_NAME).exists():
        work = job.read_job(run.out)
        work.require_same_images(run.out)
        if check:
            check(staged_parts(run.out), SeenImages.from_bytes(work.seen, run.out / job.FILE_NAME))
    else:
        work = _begin(config, run, check, second_look)
    tracker.start(run.record.config)
    for_now = {"step": config.step, "tracker": config.tracker, "log_level": log.getEffectiveLevel()}
    write_document(run.out / job.FILE_NAME, msgspec.structs.replace(work, **for_now))
    result = _finish(run, work, _fit(config, run.out, device), device)
    tracker.log({"final/val_map50": result.map50, "final/val_map": result.map}, len(result.history), is_final=True)
    return result


def follow(config: Config, run: Run) -> Result:
    """In the other processes of a torchrun, which only train."""
    while not (run.out / job.FILE_NAME).exists():
        if (run.out / HISTORY).exists():
            return Result(out=run.out)
        time.sleep(0.5)
    _fit(config, run.out, resolve_device(config.device))
    return Result(out=run.out)


def staged_parts(out: Path) -> dict[str, LabelSet]:
    data = Data.open(out / "data.yaml")
    return {split: data.read(split) for split in data.splits}


def _begin(config: Config, run: Run, check: Check | None, second_look: str) -> job.Job:
    """Nothing is written until every check has passed."""
    is_staged = (run.out / findings.FILE_NAME).exists()
    if not is_staged:
        announce_downloads(config.data)
    negatives = [] if is_staged else negative_images(config.negatives)
    unlabelled = negative_images(config.unlabelled)
    last = run.out / "last.pt"  # without a Job, it is of a run that release 0.1 began
    start = Start(last) if last.exists() else find_start(config.model, config.start_from)
    teacher = choose_teacher(config.teacher, bool(unlabelled), config.options, second_look)

    from pipeline.yolo import fitting

    fitting.check_values(config.options)
    origin = fitting.open_start(start, with_teacher=teacher.folder is not None)
    dataset = None
    if not is_staged:
        dataset = prepare.load(config, _hardest(config, negatives, start) if config.hardest else negatives)
        dataset.require_trainable()
    parts = dataset.parts() if dataset else staged_parts(run.out)
    held_out = [path for split in ("val", "test") if split in parts for path in parts[split].image_paths()]
    usable = picking.apart_from(unlabelled, SeenImages.of_paths(held_out), "unlabelled", "val or test images")
    left_out = [teacher.left_out, *usable.notes] if teacher.left_out else usable.notes
    if check:
        left_out = [*left_out, *check(parts, origin.seen | SeenImages.of_paths(usable.paths))]

    for note in left_out:
        log.warning("%s", note)
    run.note(weights=run.record.weights or str(start), left_out=left_out or None)
    if dataset:
        shutil.rmtree(run.out / "dataset", ignore_errors=True)
        run.show(prepare.write(config, dataset, run))
    fraction = config.options.get("fraction", 1)
    return fitting.new_job(run.out, origin, teacher.folder, usable.paths, fraction, config.seed)


def _hardest(config: Config, negatives: list[Path], start: Start) -> list[Path]:
    judge = config.hardest_for or start.folder or start.weights
    if judge is None:
        raise InputError("hardest= needs a trained model to pick with. Give hardest_for=.")
    assert config.hardest
    return picking.hardest(negatives, config.hardest, judge, config.device)


def _fit(config: Config, out: Path, device: str) -> list[Epoch]:
    from pipeline.yolo.fitting import fit

    return fit(
        out, device, config.options, epochs=config.epochs, imgsz=config.imgsz, batch=config.batch, seed=config.seed
    )


def _finish(run: Run, work: job.Job, history: list[Epoch], device: str) -> TrainResult:
    from pipeline.evaluation.calibration import calibrate_checkpoint
    from pipeline.report.plots import training_curves
    from pipeline.report.tables import write_csv
    from pipeline.yolo import checkpoints

    best = run.out / "best.pt"
    imgsz = checkpoints.load(best)[1]["train_args"]["imgsz"]  # as training rounded it
    val = Data.open(run.out / "data.yaml").read("val")
    chosen = calibrate_checkpoint(best, val, imgsz, device)
    if work.refines and work.weights and Path(work.weights).is_file():
        before = calibrate_checkpoint(Path(work.weights), val, imgsz, device)
        if before.map50 > chosen.map50 and before.map > chosen.map:
            log.warning(
                "Training made it worse: with each one's best box merging, val mAP50 is %.3f against %.3f for %s. "
                "Keep that model, or try more epochs or a lower lr0.",
                chosen.map50,
                before.map50,
                work.weights,
            )
    checkpoints.amend(best, merging=chosen.merging, thresholds=chosen.thresholds)
    columns = list(history[-1])
    write_csv(run.out / HISTORY, columns, [[row.get(key) for key in columns] for row in history])
    training_curves(history).save(run.out)
    run.note(history=history)
    (run.out / job.FILE_NAME).unlink()
    return TrainResult.load(run.out)
