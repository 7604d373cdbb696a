"""Makes an evaluation's report, drawing its plots while the rest is still being computed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pipeline.evaluation.analysis import analysed
from pipeline.evaluation.scoring import Evaluation
from pipeline.report.advice import Advice, Context, advise
from pipeline.report.evaluation_tables import WorkedTable


def make_report(
    evaluation: Evaluation, protocols: Sequence[str], worked: WorkedTable | None, context: Context, path: Path
) -> tuple[Evaluation, Advice]:
    """Gives the evaluation back with its intervals and mistakes. `protocols` are those that were asked for."""
    with ThreadPoolExecutor(1) as pool:  # NumPy's work, while importing and running matplotlib holds the interpreter
        analysis = pool.submit(analysed, evaluation)
        from pipeline.report.evaluation_page import draw, write_report

        drawn = draw(evaluation, protocols, context)
        evaluation, mistakes = analysis.result()
    advice = advise(evaluation, context)
    write_report(evaluation, mistakes, drawn, worked, advice, context, path)
    return evaluation, advice
