from pipeline.cli.summaries import evaluate
from pipeline.stages.run import RunResult


def show(result: RunResult) -> None:
    """The earlier stages were shown as they ended."""
    evaluate.show(result.evaluation)
