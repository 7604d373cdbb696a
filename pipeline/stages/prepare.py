"""`prepare`: read, audit and stage a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.keys import (
    CommonKeys,
    DatasetKeys,
)
from pipeline.files import write_json
from pipeline.runs import Result, Run


@dataclass(frozen=True, kw_only=True)
class Config(DatasetKeys, CommonKeys):
    pass


def main(config: Config, run: Run) -> Result:
    prepare(config, run, config.negatives)
    return Result(out=run.out)


def prepare(config: Config, run: Run, negatives: Path | Sequence[Path] | None) -> None:
    """audit.json is written last, so it marks the stage as done."""
    from pipeline.data.audit.findings import audit
    from pipeline.data.dataset import load_dataset
    from pipeline.data.labelset import SPLITS
    from pipeline.data.staging import stage
    from pipeline.report.audit_page import write_audit_page
    from pipeline.report.tables import print_table

    dataset = load_dataset(config.data, config.renames, negatives, config.resplit, config.seed)
    rows = {split: dataset.rows(split) for split in SPLITS if split in dataset.splits}
    staged = stage(
        {split: (dataset.labels.take(at), dataset.prints.unterminated[at]) for split, at in rows.items()}, run.out
    )
    findings = audit(dataset, staged)
    write_audit_page(findings, staged, run.out / "audit.html")
    run.note(data_digest=findings["digest"])
    write_json(run.out / "audit.json", findings)

    columns = ("images", "fire_free_images", "boxes", "leaked_images")
    table = [[split, *(counts[key] for key in columns)] for split, counts in findings["splits"].items()]
    print_table(["split", "images", "fire-free", "boxes", "leaked"], table)
    for warning in findings["warnings"]:
        print(f"Note: {warning}")
