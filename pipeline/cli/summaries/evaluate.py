from pipeline.cli.console import print_table, printable
from pipeline.report import verdict
from pipeline.report.evaluation_tables import score_table
from pipeline.stages.evaluate import WORKED_TABLE, EvaluateResult

MOST_ROWS = 30


def show(result: EvaluateResult) -> None:
    metrics = result.metrics
    if worked := result.worked:
        print(f"{printable(worked.class_name)}, {worked.protocol} at IoU {worked.iou:g} ({WORKED_TABLE}):")
        print_table(worked.table.header, worked.table.rows[:MOST_ROWS])
    if metrics.images:
        header, rows = score_table(metrics, clean=True)
        if rows:
            print_table(header, rows[: MOST_ROWS + 1])
        if len(rows) > MOST_ROWS + 1:
            print(f"metrics.json has the other {len(rows) - MOST_ROWS - 1} classes.")
    lines = [verdict.headline(metrics), *(check.text for check in verdict.checks(metrics, result.aims))]
    lines += [f"Note: {note}" for note in metrics.notes]
    if result.advice:
        lines += ["", f"Can I deploy this? {result.advice.answer.text}"]
        for step in result.advice.steps:
            lines += [f"  {step.title}:", f"    {step.command}"]
    if result.report:
        lines.append(f"Report: {result.report}")
    print("\n".join(map(printable, lines)))
