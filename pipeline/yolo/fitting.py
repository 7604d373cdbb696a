"""Training from outside: check what it starts from, write its Job, and run the trainer."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from ultralytics.cfg import get_cfg
from ultralytics.utils import RANK

from pipeline.data.audit import seen as seen_images
from pipeline.data.audit.findings import read_audit
from pipeline.data.audit.seen import SeenImages
from pipeline.data.staging import images_folder
from pipeline.errors import InputError
from pipeline.model_paths import LESSONS
from pipeline.yolo import architectures, checkpoints, job, student
from pipeline.yolo.architectures import Architecture
from pipeline.yolo.checkpoints import Epoch
from pipeline.yolo.options import for_refining, with_effect
from pipeline.yolo.trainer import FireTrainer
from pipeline.yolo.weights import Start

SCRATCH = ".ultralytics"  # its own folder, because a multi-GPU launch deletes it
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    """A Start that has been opened and found good, with what the new model inherits from it."""

    architecture: Architecture
    weights: Path | None
    classes: list[str]  # if we trained it, and it keeps its architecture
    seen: SeenImages
    lessons: bytes


def check_values(options: Mapping[str, Any]) -> None:
    try:
        get_cfg(overrides={key: value for key, value in options.items() if key != "fraction"})
    except (TypeError, ValueError, SyntaxError) as error:
        raise InputError(str(error)) from None


def open_start(start: Start, with_teacher: bool) -> Origin:
    weights, checkpoint = checkpoints.load(start.weights) if start.weights else (None, {})
    if start.architecture:
        architecture = architectures.read_architecture(start.architecture)
    else:
        assert weights
        architecture = weights.yaml
    model = architectures.require_buildable(architecture, start)
    if with_teacher:
        student.taught_levels(model)
    if start.architecture and weights:
        filled = architectures.filled_layers(model, weights)
        if not filled:
            raise InputError(f"{start.weights} fits not even the first layer of {start}. Give one of the same scale.")
        log.info("%s fills the first %d of %d layers.", start.weights, filled, len(model.model))
    record = checkpoints.record(checkpoint, start.weights)
    seen = record.seen_images(start.weights)
    lessons = record.lessons
    # A taught model's folder knows more than its checkpoint.
    if start.folder and (taught := start.folder / seen_images.FILE_NAME).is_file():
        seen |= SeenImages.from_bytes(taught.read_bytes(), taught)
    if start.folder and (start.folder / LESSONS).is_file():
        lessons = (start.folder / LESSONS).read_bytes()
    if lessons:
        log.info("The lessons that this model was taught carry over, and export applies them.")
    classes = list(weights.names.values()) if weights and record.history and not start.architecture else []
    return Origin(architecture, start.weights, classes, seen, lessons)


def new_job(
    out: Path, origin: Origin, teacher: Path | None, unlabelled: Sequence[Path], fraction: float, seed: int
) -> job.Job:
    """For the dataset that is staged in `out`."""
    images = job.sample(_staged(out, "train"), fraction, seed)
    if not any((out / name.replace("/images/", "/labels/", 1)).with_suffix(".txt").stat().st_size for name in images):
        raise InputError(f"fraction={fraction} leaves no training image with a box. Give a larger one.")
    is_resumed = origin.weights == out / "last.pt"
    if is_resumed:
        _require_known(origin.seen, [out / name for name in images], is_all=fraction == 1)
    extra = [str(path.absolute()) for path in unlabelled]
    seen = origin.seen | SeenImages.of_training(out, [out / name for name in images]) | SeenImages.of_paths(unlabelled)
    return job.Job(
        architecture=origin.architecture,
        weights=str(origin.weights) if origin.weights else None,
        refines=not is_resumed and origin.classes == read_audit(out).classes,
        images=images,
        unlabelled=extra,
        digests=job.digests_of([*images, *extra, *_staged(out, "val")], out),
        teacher=str(teacher.absolute()) if teacher else None,
        seen=seen.to_bytes(),
        trained_on=seen.digests_text(),
        lessons=origin.lessons,
    )


def _require_known(seen: SeenImages, paths: list[Path], is_all: bool) -> None:
    """For a run that release 0.1 began, whose last.pt has the only record of its images."""
    if is_all and (changed := sorted({*paths} - {*seen.known_by_digest(paths)})):
        raise job.changed_images([path.resolve() for path in changed])


def _staged(out: Path, split: str) -> list[str]:
    files = images_folder(out, split).rglob("*")
    return sorted(path.relative_to(out).as_posix() for path in files if not path.is_dir() and path.suffix != ".npy")


def fit(out: Path, device: str, options: Mapping[str, Any], **sizes: int) -> list[Epoch]:
    """Runs the Job in `out`, going on from its last.pt if there is one. `sizes` are epochs, imgsz, batch and seed.

    Returns a row for each epoch, or nothing in all but the first process.
    """
    out = out.absolute()
    last = out / "last.pt"
    work = job.read_job(out)
    if work.refines and (gentler := for_refining(options)) != options:
        options = gentler
        if RANK in (-1, 0):
            log.info("The model already knows these classes, so it learns gently: lr0=%g.", options["lr0"])
    overrides: dict[str, Any] = {"cache": "ram", "deterministic": device == "cpu", **sizes}
    overrides |= with_effect(options, len(read_audit(out).classes))
    overrides |= {"data": str(out / "data.yaml"), "save_dir": str(out / SCRATCH), "device": device, "plots": False}
    overrides |= {"model": work.weights or "architecture.yaml", "fraction": 1.0}
    if overrides.get("amp") == "bf16" and device == "cpu":
        overrides["amp"] = True
    for draft in out.glob(".*.pt.*.part"):  # left by a kill
        draft.unlink(missing_ok=True)
    if last.exists():
        overrides.pop("freeze", None)  # the checkpoint has the number that was really frozen
        overrides |= {"model": str(last), "resume": str(last)}
    if not last.exists() or checkpoints.load(last)[1]["epoch"] >= 0:
        try:
            FireTrainer(overrides=overrides).train()
        except CalledProcessError:
            raise InputError("A GPU worker failed; its error is above.") from None
    if RANK > 0:
        return []
    shutil.rmtree(out / SCRATCH, ignore_errors=True)
    (out / job.MAPS).unlink(missing_ok=True)
    return checkpoints.read_record(last).history
