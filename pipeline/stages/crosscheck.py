"""`crosscheck`: Ultralytics' real val against our module, on the same boxes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pipeline.config.hints import Location
from pipeline.config.keys import CommonKeys, RenameKeys, SplitKeys
from pipeline.config.model_keys import ModelKeys
from pipeline.errors import CheckFailed
from pipeline.evaluation.crosscheck import FILE_NAME, Crosscheck
from pipeline.runs import Result, Run
from pipeline.stored import read_document, write_document


@dataclass(frozen=True, kw_only=True)
class Config(ModelKeys, SplitKeys, RenameKeys, CommonKeys):
    data: Location


@dataclass(frozen=True, kw_only=True)
class CrosscheckResult(Result):
    """`crosscheck` is all of crosscheck.json."""

    crosscheck: Crosscheck

    @classmethod
    def load(cls, out: Path) -> CrosscheckResult:
        """From the folder of a finished cross-check."""
        return cls(out=out, crosscheck=read_document(out / FILE_NAME, Crosscheck))

    @property
    def agrees(self) -> bool:
        return self.crosscheck.agrees

    @property
    def max_abs_diff(self) -> float:
        """The largest difference in any figure, once ties and rounding are undone."""
        return self.crosscheck.max_abs_diff

    def check(self) -> None:
        if not self.agrees:
            raise CheckFailed(
                f"Firesight and Ultralytics disagree (largest difference {self.max_abs_diff:.2g}). See {FILE_NAME}."
            )


def main(config: Config, run: Run) -> CrosscheckResult:
    from pipeline.data.opening import Data
    from pipeline.evaluation.against_val import against_val

    data = Data.open(config.data)
    found = against_val(
        config.open_model(), data, data.choose(config.split), config.renames, config.imgsz, config.device
    )
    write_document(run.out / FILE_NAME, found)
    return CrosscheckResult(out=run.out, crosscheck=found)
