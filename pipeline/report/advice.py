"""What is most worth doing next. A step is offered only if all that its command needs is known to be there."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from pipeline.evaluation.crosscheck import Crosscheck
from pipeline.evaluation.doubts import unlabelled_fires
from pipeline.evaluation.inputs import Means
from pipeline.evaluation.scoring import Evaluation
from pipeline.files import RUN_RECORD
from pipeline.metrics.operating import threshold_for_false_alarms
from pipeline.report.commands import Asked, command
from pipeline.report.verdict import Aims, Statement, answer, leaks_matter, percent
from pipeline.runs import RunRecord

MOST_STEPS = 3
MORE_EPOCHS = 30
LOW_MAP50 = 0.6
LARGEST_SIDE = 1280
WORTH_TRADING = 0.7  # of the fires, that a stricter threshold must still catch


@dataclass(frozen=True)
class Context:
    """Where an evaluation came from."""

    out: Path
    asked: Asked
    means: Means
    record: RunRecord  # of the command that it is part of
    crosscheck: Crosscheck | None


@dataclass(frozen=True)
class NextStep:
    title: str
    why: str
    command: str


@dataclass(frozen=True)
class Advice:
    answer: Statement
    steps: list[NextStep]


def advise(evaluation: Evaluation, context: Context) -> Advice:
    aims = Aims.of(evaluation.settings.rule)

    def in_order_of_worth() -> Iterator[NextStep]:
        yield from _for_trust(evaluation, context)
        if aims.raises_false_alarms(evaluation.metrics):
            yield from _for_false_alarms(evaluation, context, aims)
        elif aims.misses_fires(evaluation.metrics):
            yield from _for_misses(evaluation, context, aims)
        if evaluation.metrics.clean_protocols:
            yield from _for_accuracy(evaluation, context, aims)
        yield from _for_insight(evaluation, context)

    return Advice(answer(evaluation.metrics, aims, context.crosscheck), list(islice(in_order_of_worth(), MOST_STEPS)))


def _for_trust(evaluation: Evaluation, context: Context) -> Iterator[NextStep]:
    asked = context.asked
    if context.crosscheck and not context.crosscheck.agrees:
        why = "It names each box on which Ultralytics and Firesight disagree."
        yield NextStep("Find why the cross-check fails", why, _crosscheck(asked))
    if not leaks_matter(evaluation.metrics):
        return
    why = "A new split keeps related images together, so that its test images are truly new."
    if context.record.command == "run" and not context.record.config.get("resplit"):
        yield NextStep("Train again on a clean split", why, _run_again(context, resplit=True))
    elif context.means.has_train and all(evaluation.scored.labels.paths):
        data = asked.keys.get("data") or asked.keys["labels"]
        why += " Then train anew on the data.yaml that this writes. This model needs images that it hasn't seen."
        yield NextStep("Make a clean split", why, asked.other("prepare", data=data, resplit=True))


def _for_false_alarms(evaluation: Evaluation, context: Context, aims: Aims) -> Iterator[NextStep]:
    asked = context.asked
    means = context.means
    doubted = len(unlabelled_fires(evaluation))
    flagged = np.count_nonzero(evaluation.alarms.flagged & ~evaluation.images.burning)
    if doubted >= flagged / 4 and means.has_val and evaluation.metrics.split != "val":
        why = (
            f"{doubted} of the {flagged} false alarms score as real fires do, and may only lack their labels: see the "
            "pictures below. This looks for more in val, where such images also push the thresholds up."
        )
        yield NextStep("Check the labels", why, asked.again(split="val", negatives=None))
    fooled = evaluation.metrics.operating_point.false_alarms_by_source.get("negatives")
    if means.teachable and fooled and fooled.count:
        why = (
            f"It takes {fooled.count} of your negatives for fire. This writes a new model that has learned from them. "
            "They then count as seen, so measure it on others."
        )
        step = asked.other("teach", "model", not_fire=asked.keys["negatives"])
        yield NextStep("Teach it what is not fire", why, step)
    caught = _caught_within(evaluation, aims.false_alarms)
    if caught >= WORTH_TRADING and means.takes_budget and evaluation.settings.rule.false_alarm_budget is None:
        why = f"On these images, flagging at most {percent(aims.false_alarms)} would still catch {percent(caught)}."
        step = asked.at_other_thresholds(false_alarm_budget=aims.false_alarms)
        yield NextStep("Trade some fires for fewer false alarms", f"{why} This chooses such a threshold.", step)
    if means.can_export and not means.teachable:
        why = "It checks each region before an alarm, and can be taught. This downloads its encoder, DINOv2-small."
        step = asked.other("export", "model", "data", "rename", "fire_classes", second_look=True)
        yield NextStep("Add a second look", why, step)


def _caught_within(evaluation: Evaluation, budget: float) -> float:
    """The share of the fires that a threshold for this share of false alarms would catch."""
    images = evaluation.images
    scores = evaluation.alarms.scores
    if not images.clean_fires.any():
        return 0.0
    return float(
        np.mean(scores[images.clean_fires] >= threshold_for_false_alarms(scores[images.clean_fire_free], budget))
    )


def _for_misses(evaluation: Evaluation, context: Context, aims: Aims) -> Iterator[NextStep]:
    seen = evaluation.alarms.scores[evaluation.images.burning] > 0
    if context.means.takes_recall and evaluation.settings.rule.target_recall is None and seen.mean() > aims.caught:
        why = f"This chooses the threshold that catches {percent(aims.caught)}, and shows its cost in false alarms."
        yield NextStep("Catch more fires", why, context.asked.at_other_thresholds(target_recall=aims.caught))


def _for_accuracy(evaluation: Evaluation, context: Context, aims: Aims) -> Iterator[NextStep]:
    metrics = evaluation.metrics
    asked = context.asked
    record = context.record
    if metrics.model is None or not metrics.labels:
        return
    coco = metrics.protocols["coco"]
    side = metrics.model.imgsz
    small = coco.figure("map_small")
    overall = coco.map or 0
    small_share = evaluation.scores["coco"].matches.label_counts[1].sum() / metrics.labels
    shrunk = np.median(evaluation.scored.labels.sizes.max(axis=1)) >= 1.5 * side
    can_grow = context.means.resizable and shrunk and 2 * side <= LARGEST_SIDE
    if can_grow and small_share > 0.2 and (small or 0) < overall / 2:
        why = f"{percent(small_share)} of the labels are small, and it scores far worse on those."
        yield NextStep("Try a larger input", why, asked.again(imgsz=2 * side))
    map50 = metrics.clean_figure("map50") or 0
    if map50 >= LOW_MAP50 and not aims.misses_fires(metrics):
        return
    why = f"Its mAP50 is {map50:.2f}, and a threshold can only trade one mistake for another."
    if record.command == "run":
        yield NextStep("Train longer", why, _run_again(context, epochs=2 * record.config["epochs"]))
    elif context.means.has_train and context.means.checkpoint:
        step = asked.other("run", "data", "rename", model=context.means.checkpoint, imgsz=side, epochs=MORE_EPOCHS)
        yield NextStep("Train it further on this data", why, step)


def _for_insight(evaluation: Evaluation, context: Context) -> Iterator[NextStep]:
    metrics = evaluation.metrics
    asked = context.asked
    if metrics.model:
        if metrics.labels and context.means.checkpoint and not context.crosscheck:
            why = "This scores the boxes of Ultralytics' own val with Firesight, and fails if they differ."
            yield NextStep("Cross-check these figures", why, _crosscheck(asked))
        if source := _pictures_to_see(evaluation, asked):
            why = "This saves the pictures with their boxes. Give source= a video of your site to try it there."
            yield NextStep("See what it draws", why, asked.other("detect", "model", "imgsz", source=source))
        if negatives := asked.keys.get("negatives"):  # never the scored split, which training on would spoil
            why = "This picks the frames that it flags or is unsure of, as a dataset to label and train on."
            yield NextStep("Collect frames worth labelling", why, asked.other("collect", "model", source=negatives))
    per_class = metrics.protocols["coco"].per_class
    classes = {name: row["ap"] for name, row in per_class.items() if row["ar100"] is not None}  # those with labels
    if classes:
        weakest = min(classes, key=lambda name: classes[name] or 0)
        why = "This lists its predictions by rank, with the verdict on each and the image that it is in."
        yield NextStep(f"Look into {weakest}, the weakest class", why, asked.again(table=weakest))
    if metrics.labels and not metrics.model and not asked.keys.get("iou"):
        why = "If VOC's AP rises much at IoU 0.3, the objects are found, but their boxes are loose."
        yield NextStep("Tell loose boxes from real misses", why, asked.again(iou=0.3, protocols=None))


def _run_again(context: Context, **changes: float) -> str:
    return command("run", config=context.out / RUN_RECORD, **changes)


def _crosscheck(asked: Asked) -> str:
    return asked.other("crosscheck", "model", "data", "split", "rename", "imgsz", "device")


def _pictures_to_see(evaluation: Evaluation, asked: Asked) -> str | Path | None:
    """The first of the negatives, or else the folder of the first scored image."""
    if isinstance(negatives := asked.keys.get("negatives"), list):
        return negatives[0]
    return next((path.parent for path in evaluation.images.paths if path), None)
