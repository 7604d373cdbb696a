from pipeline.cli.console import print_table, printable
from pipeline.report.comparison_tables import fact_table, notes, run_table, shown
from pipeline.stages.compare import CompareResult


def show(result: CompareResult) -> None:
    comparison = result.comparison
    if comparison.differs:
        header, rows = fact_table(comparison)
        print_table(list(map(printable, header)), rows)
    else:
        print("The runs record no difference in model, size, runtime or thresholds.")
    print_table(*run_table(comparison))
    for row in comparison.against_first:
        header = [printable(f"{row.name} minus {comparison.runs[0].name}"), "difference", "95% interval", ""]
        print_table(header, [[one.title, one.difference, one.interval, one.finding] for one in shown(row)])
    for note in notes(comparison):
        print(printable(f"Note: {note}"))
    print(f"Report: {result.report}")
