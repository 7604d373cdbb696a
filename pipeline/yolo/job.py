"""What a training run was given beyond Ultralytics' options, as a file that every process and a resumed run read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import InputError, examples
from pipeline.files import file_digest
from pipeline.machine import ordered_map
from pipeline.stored import Stored, read_document
from pipeline.yolo.options import Step
from pipeline.yolo.tracking import TrackerName

FILE_NAME = ".job.json"  # in the run's folder, until training has ended
MAPS = ".teacher.npy"


class Job(Stored, frozen=True, tag=1, kw_only=True):
    """A file's name is relative to the run's folder, or absolute."""

    architecture: dict[str, Any]  # in Ultralytics' YAML form
    weights: str | None  # the checkpoint that fills its layers
    refines: bool  # whether that is a model of ours, for the same classes
    images: list[str]  # the labelled ones that are trained on
    unlabelled: list[str]
    digests: dict[str, str]  # of those and of val's
    teacher: str | None  # the encoder's folder
    seen: bytes  # these three go into every checkpoint
    trained_on: str
    lessons: bytes
    step: Step = "auto"
    tracker: TrackerName | None = None
    log_level: int = 0  # for the processes that Ultralytics starts

    def require_same_images(self, out: Path) -> None:
        now = digests_of(list(self.digests), out)
        if changed := [name for name, digest in self.digests.items() if now[name] != digest]:
            raise changed_images([(out / name).resolve() for name in changed])


def read_job(out: Path) -> Job:
    return read_document(out / FILE_NAME, Job)


def changed_images(paths: Sequence[Path]) -> InputError:
    return InputError(
        f"The training images have changed since this run began: {examples(paths)}. A resumed model would rest on two "
        "datasets. Put them back as they were, or start a new run; model= takes this run's last.pt."
    )


def digests_of(names: Sequence[str], out: Path) -> dict[str, str]:
    """A missing file has an empty digest."""

    def digest(name: str) -> str:
        return file_digest(out / name)[:16] if (out / name).is_file() else ""

    return dict(zip(names, ordered_map(digest, names)))


def sample(names: Sequence[str], fraction: float, seed: int) -> list[str]:
    """A share of the names, or that many if `fraction` is above 1, taken alike from every folder.

    Merged sets and negatives are staged in folders of their own. Ultralytics would take the first names.
    """
    count = int(fraction) if fraction > 1 else max(round(fraction * len(names)), 1)
    if count >= len(names):
        return list(names)
    random = np.random.default_rng(seed)
    by_folder = sorted((str(name) for name in random.permutation(names)), key=lambda name: name.rpartition("/")[0])
    return sorted(by_folder[int((number + 0.5) * len(names) / count)] for number in range(count))
