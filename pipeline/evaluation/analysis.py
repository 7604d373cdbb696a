"""What only a report needs: intervals, the kinds of mistakes, and the breakdown between protocols."""

from dataclasses import replace

import msgspec
import numpy as np

from pipeline.evaluation.document import MistakeCost
from pipeline.evaluation.resampling import intervals
from pipeline.evaluation.scoring import Evaluation, without_leaks
from pipeline.metrics.errors import Mistakes, find_mistakes
from pipeline.metrics.explain import breakdown
from pipeline.metrics.protocols import named_protocol


def analysed(evaluation: Evaluation) -> tuple[Evaluation, Mistakes]:
    """With those added to its metrics. It must have been scored by COCO."""
    scored = evaluation.scored
    settings = evaluation.settings
    coco = evaluation.scores["coco"]
    labels = scored.labels
    found = evaluation.metrics.leaks
    if clean := without_leaks(scored):
        found = msgspec.structs.replace(found, intervals_without=intervals(clean, evaluation.clean_scores["coco"]))
    mistakes = find_mistakes(labels.boxes, scored.predictions, coco.matches)
    costs = {kind: None if np.isnan(cost) else cost for kind, cost in mistakes.costs.items()}
    voc = named_protocol("voc", settings.iou, settings.inclusive_pixels)
    metrics = msgspec.structs.replace(
        evaluation.metrics,
        leaks=found,
        mistakes={kind: MistakeCost(count, costs[kind]) for kind, count in mistakes.counts.items()},
        intervals=intervals(scored, coco),
        breakdown=breakdown(labels.boxes, scored.predictions, labels.names, None, voc, settings.classes),
    )
    return replace(evaluation, metrics=metrics), mistakes
