"""`compare`: paired differences between runs that were scored on the same images."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.config.keys import CommonKeys
from pipeline.errors import InputError
from pipeline.evaluation.comparison import FILE_NAME, ComparedRun, Comparison, Differences, compare
from pipeline.evaluation.pairing import Evaluated
from pipeline.metrics.protocols import Averaged
from pipeline.runs import Result, Run
from pipeline.stored import write_document


@dataclass(frozen=True, kw_only=True)
class Config(CommonKeys):
    runs: list[Path]
    names: list[str]
    a: Path | None
    b: Path | None
    classes: Averaged | None

    def __post_init__(self) -> None:
        if len(self.folders) < 2 or (self.runs and (self.a or self.b)):
            raise InputError("Give runs=[first,second,...], or else a= and b=. See firesight compare --help.")
        if self.names and not len(set(self.names)) == len(self.names) == len(self.folders):
            raise InputError(f"names= needs {len(self.folders)} different names, one for each run.")
        for folder in self.runs:
            if ":" in str(folder)[2:] and not folder.exists():
                raise InputError(f"{folder} doesn't exist. To name runs, give runs=[DIR,DIR] names=[before,after].")

    @property
    def folders(self) -> list[Path]:
        return self.runs or [folder for folder in (self.a, self.b) if folder]

    @property
    def run_names(self) -> list[str]:
        """As given; or else a and b, or as much of the end of each path as tells them apart."""
        if self.names or not self.runs:
            return self.names or ["a", "b"]
        parts = [(path.parent if path.is_file() else path).resolve().parts for path in self.runs]
        for depth in range(1, max(map(len, parts))):
            names = ["/".join(own[-depth:]) for own in parts]
            if len(set(names)) == len(names):
                return names
        return [f"{own[-1]} ({number})" for number, own in enumerate(parts, 1)]


@dataclass(frozen=True, kw_only=True)
class CompareResult(Result):
    """`comparison` is all of compare.json."""

    comparison: Comparison

    @property
    def runs(self) -> dict[str, ComparedRun]:
        """By name: each one's `map50`, `map`, `fires_caught` and `false_alarms` on the images that they share."""
        return {run.name: run for run in self.comparison.runs}

    @property
    def differences(self) -> dict[str, Differences]:
        """By name, each later run against the first: the same four, with `difference`, `interval` and `finding`."""
        return {row.name: row for row in self.comparison.against_first}

    @property
    def report(self) -> Path:
        return self.out / "report.html"


def main(config: Config, run: Run) -> CompareResult:
    from pipeline.report.comparison_page import write_comparison_page

    compared = compare(list(map(Evaluated.open, config.run_names, config.folders)), config.classes)
    result = CompareResult(out=run.out, comparison=compared.comparison)
    write_comparison_page(compared, result.report)
    write_document(run.out / FILE_NAME, compared.comparison)
    return result
