import msgspec

from pipeline.cli.console import print_table, printable
from pipeline.report.tables import cell
from pipeline.stages.crosscheck import CrosscheckResult

MOST_FIGURES = 24
MOST_CAUSES = 5


def show(result: CrosscheckResult) -> None:
    found = result.crosscheck
    rows = [
        [key, cell(row.firesight, 9), cell(row.ultralytics, 9), f"{row.diff:.0e}"] for key, row in found.figures.items()
    ]
    print_table(["figure", "Firesight", "Ultralytics val", "difference"], rows[:MOST_FIGURES])
    for kind, causes in (("Explained", found.explanations), ("Fault", found.faults)):
        for cause in causes[:MOST_CAUSES]:
            place = [f"{key} {value}" for key, value in msgspec.to_builtins(cause).items() if key != "cause"]
            print(printable(f"{kind}: {cause.cause} ({', '.join(place)})"))
    for name, steps in found.breakdown.items():
        rows = [[step.change, cell(step.value), _signed(step.delta)] for step in steps]
        print_table([f"to {name}", "value", "change"], rows)
    val, detect = found.val, found.detect
    print(f"val scores mAP50 {val.map50:.3f}, mAP50-95 {val.map:.3f}. ", end="")
    print(f"What detect delivers ({detect.runtime}) scores {detect.map50:.3f}, {detect.map:.3f}.")
    outcome = "agrees" if found.agrees else "FAILS"
    after = " once the causes above are undone" if found.explanations else ""
    print(f"Cross-check {outcome}: largest difference {found.max_abs_diff:.1e}{after}.")


def _signed(change: float | None) -> str:
    return "-" if change is None else f"{change:+z.4f}"
