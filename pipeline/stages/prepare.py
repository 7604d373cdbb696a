"""`prepare`: read, audit and stage a dataset."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.keys import CommonKeys, DatasetKeys
from pipeline.data.audit.findings import FILE_NAME, Audit
from pipeline.runs import Result, Run
from pipeline.stored import write_document

if TYPE_CHECKING:
    from pipeline.data.dataset import Dataset

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(DatasetKeys, CommonKeys):
    pass


@dataclass(frozen=True, kw_only=True)
class PrepareResult(Result):
    """A staged dataset. `audit` is the content of audit.json: `classes`, `splits`, `leaks`, `warnings` and the rest."""

    audit: Audit

    @property
    def data(self) -> Path:
        """The staged data.yaml, which `data=` accepts."""
        return self.out / "data.yaml"

    @property
    def page(self) -> Path:
        return self.out / "audit.html"


def main(config: Config, run: Run) -> PrepareResult:
    from pipeline.video.negatives import negative_images

    return write(config, load(config, negative_images(config.negatives)), run)


def load(config: Config, negatives: Sequence[Path]) -> Dataset:
    """Reads, checks and splits `data=` and these fire-free image files. It writes nothing."""
    from pipeline.data.dataset import load_dataset

    return load_dataset(config.data, config.renames, negatives, config.resplit, config.seed)


def write(config: Config, dataset: Dataset, run: Run) -> PrepareResult:
    """Stages and audits the dataset. audit.json is written last, so it marks the stage as done."""
    from pipeline.data.audit.auditing import audit
    from pipeline.data.staging import stage
    from pipeline.data.tiles import stage_tiles
    from pipeline.report.audit_page import write_audit_page

    parts = dataset.parts()
    staged = stage(parts, run.out, {split: dataset.prints.plain[dataset.rows(split)] for split in parts})
    tiles = 0
    if config.tile_size and "train" in staged:
        tiles = stage_tiles(staged["train"], config.tile_size, run.out, config.seed)
        if not tiles:
            log.warning("No training image is large enough to cut into tiles of %d pixels.", config.tile_size)
    result = PrepareResult(out=run.out, audit=audit(dataset, staged, tiles))
    write_audit_page(result.audit, staged, result.page)
    run.note(data_digest=result.audit.digest)
    write_document(run.out / FILE_NAME, result.audit)
    return result
