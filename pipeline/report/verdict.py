"""An evaluation in plain sentences, the same in the terminal and in the report."""

from dataclasses import dataclass
from typing import Literal

from pipeline.errors import examples
from pipeline.evaluation.crosscheck import Crosscheck
from pipeline.evaluation.document import Intervals, Metrics, ProtocolFigures, Share, Way
from pipeline.evaluation.thresholds import SCORED_IMAGES, Rule

Tone = Literal["good", "bad", "plain"]
WAYS: dict[Way, str] = {"second_look": "with the second look", "detector": "detector alone", "boxes": "box thresholds"}
LEAST_CAUGHT = 0.9
MOST_FALSE_ALARMS = 0.02
SURE_MARGIN = 0.05  # how far past an aim the interval may reach, for a pass to count as shown
TELLING_LEAK = 0.02  # of mAP50


@dataclass(frozen=True)
class Statement:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Aims:
    """The shares of images that a model is judged by."""

    caught: float = LEAST_CAUGHT
    false_alarms: float = MOST_FALSE_ALARMS

    @classmethod
    def of(cls, rule: Rule) -> "Aims":
        caught = rule.target_recall
        budget = rule.false_alarm_budget
        return cls(LEAST_CAUGHT if caught is None else caught, MOST_FALSE_ALARMS if budget is None else budget)

    def misses_fires(self, metrics: Metrics) -> bool:
        share = metrics.rates.fires_caught
        return share is not None and share.share < self.caught

    def raises_false_alarms(self, metrics: Metrics) -> bool:
        share = metrics.rates.false_alarms
        return share is not None and share.share > self.false_alarms


def answer(metrics: Metrics, aims: Aims, crosscheck: Crosscheck | None) -> Statement:
    """To "Can I deploy this?", in one sentence."""
    caught, false = metrics.rates.fires_caught, metrics.rates.false_alarms
    if crosscheck and not crosscheck.agrees:
        return Statement("Not yet: the cross-check fails, so none of these figures can be trusted.", "bad")
    if not metrics.clean_protocols:
        leaked = f"{metrics.leaks.leaked_images} of these {metrics.images} images leak from training"
        return Statement(f"That can't be told yet: {leaked}, so how it does on new ones can't be measured.", "bad")
    deeds = []
    if caught:
        deeds.append(f"catches {percent(caught.share)} of the images with fire")
    if false:
        deeds.append(f"flags {percent(false.share)} of the fire-free images")
    does = f"it {' and '.join(deeds)}"
    missed = []
    if aims.misses_fires(metrics):
        missed.append(f"at least {percent(aims.caught)} caught")
    if aims.raises_false_alarms(metrics):
        missed.append(f"at most {percent(aims.false_alarms)} false alarms")
    if missed:
        return Statement(f"Not yet: {does}, against an aim of {' and '.join(missed)}.", "bad")
    if not false:
        fix = "give negatives= some fire-free pictures or videos of your site"
        return Statement(f"That can't be told yet: {does}, but false alarms are unmeasured; {fix}.", "bad")
    if not caught:
        return Statement(f"That can't be told yet: {does}, but none has fire; give data= to see what it misses.")
    if is_flattered(metrics):
        return Statement(f"Perhaps: {does}, but its thresholds were chosen on these very images.")
    if not metrics.leaks.checked:
        return Statement(f"Perhaps: {does}, but it may have been trained on them, since leaks were not checked.")
    if false.interval[1] > aims.false_alarms + SURE_MARGIN:
        return Statement(
            f"Perhaps: {does}, but {false.total} such images are too few to be sure; add more with negatives=."
        )
    if caught.interval[0] < aims.caught - SURE_MARGIN:
        return Statement(f"Perhaps: {does}, but {caught.total} images with fire are too few to be sure.")
    return Statement(f"Yes, for a trial on scenes like these, beside your present alarms: {does}.", "good")


def checks(metrics: Metrics, aims: Aims) -> list[Statement]:
    """What the answer rests on. Only what would change a decision is marked bad."""
    found = [leaks(metrics)] if metrics.images else []
    found += [Statement(thresholds(metrics)), fires_caught(metrics, aims), false_alarms(metrics, aims)]
    if text := second_look(metrics):
        found.append(Statement(text))
    return found


def percent(share: float) -> str:
    """Nearly all and nearly none don't pass for all and none."""
    decimals = 3 if min(share, 1 - share) < 0.001 else 1
    return f"{round(100 * share, decimals):g}%"


def describe_share(share: Share | None) -> str:
    return f"{share.count} of {share.total} ({percent(share.share)})" if share else "unmeasured"


def _with_interval(share: Share) -> str:
    low, high = map(percent, share.interval)
    return f"{share.count} of {share.total} ({percent(share.share)}; 95%: {low} to {high})"


def _scores(protocols: dict[str, ProtocolFigures], intervals: Intervals | None) -> str:
    name = "coco" if "coco" in protocols else next(iter(protocols))
    figures = protocols[name]
    if figures.map is None:
        return "mAP is undefined, since there are no labels"
    titles = {"map50": "mAP50", "map": "mAP50-95"} if len(figures.iou) > 1 else {"map": "mAP"}
    parts = []
    for key, title in titles.items():
        bounds = getattr(intervals, key, None)
        parts.append(
            f"{title} {figures.figure(key):.3f}" + (" (95%: {:.3f} to {:.3f})".format(*bounds) if bounds else "")
        )
    return f"{name} {', '.join(parts)}"


def headline(metrics: Metrics) -> str:
    if not metrics.images:
        return "There is no labelled dataset, so only false alarms are measured."
    images = f"{metrics.split} images" if metrics.split else "images"
    if not metrics.leaks.leaked_images:
        return f"On {metrics.images} {images}: {_scores(metrics.protocols, metrics.intervals)}."
    published = f"With the leaked ones, on all {metrics.images}: {_scores(metrics.protocols, None)}."
    remaining = metrics.leaks.remaining_images
    if not metrics.clean_protocols:
        leaked = f"{metrics.leaks.leaked_images} of the {metrics.images} {images} leak from training"
        return f"mAP can't be measured: {leaked}. {published}"
    clean = _scores(metrics.clean_protocols, metrics.clean_intervals)
    return f"On the {remaining} {images} that don't leak from training: {clean}. {published}"


def leaks_matter(metrics: Metrics) -> bool:
    """Whether they move mAP, or take much of the evidence away."""
    if not metrics.leaks.leaked_images:
        return False
    if not metrics.clean_protocols or metrics.leaks.leaked_images > metrics.images / 4:
        return True
    name = "coco" if "coco" in metrics.protocols else next(iter(metrics.protocols))
    published, clean = (
        one[name].figure("map50") or one[name].map or 0 for one in (metrics.protocols, metrics.clean_protocols)
    )
    return published - clean >= TELLING_LEAK


def leaks(metrics: Metrics) -> Statement:
    found = metrics.leaks
    if not found.checked:
        return Statement(found.statement or "Leaks from training were not checked.")
    if not found.leaked_images:
        tone: Tone = "good" if found.basis == "model" else "plain"  # any other check can miss some
        return Statement(f"No leak was found. {found.statement or ''}".strip(), tone)
    text = f"{found.leaked_images} of {metrics.images} images leak from training, and don't count here."
    return Statement(f"{text} {found.statement or ''}".strip(), "bad" if leaks_matter(metrics) else "plain")


def is_flattered(metrics: Metrics) -> bool:
    return metrics.thresholds.chosen_on in (SCORED_IMAGES, metrics.split or "")


def thresholds(metrics: Metrics) -> str:
    chosen = metrics.thresholds
    point = metrics.operating_point
    values = examples([f"{name} {row.threshold:.3f}" for name, row in point.per_class.items()], 4)
    how = f"{chosen.rule} on {chosen.chosen_on}" if chosen.chosen_on else chosen.rule
    if is_flattered(metrics):
        how += ", which flatters the rates at them"
    text = f"Thresholds ({how}): {values}."
    if metrics.rates.threshold is not None:
        text += f" An image is flagged from an alarm score of {metrics.rates.threshold:.3f}."
    return text


def fires_caught(metrics: Metrics, aims: Aims) -> Statement:
    share = metrics.rates.fires_caught
    if not share:
        return Statement("Fires caught are unmeasured: no image that counts has fire.")
    text = f"Images with fire that are caught: {_with_interval(share)}."
    return Statement(text, "bad" if aims.misses_fires(metrics) else "good")


def false_alarms(metrics: Metrics, aims: Aims) -> Statement:
    share = metrics.rates.false_alarms
    if not share:
        return Statement(
            "False alarms are unmeasured: no image that counts is fire-free. Add some with negatives=.", "bad"
        )
    text = f"Fire-free images that are flagged: {_with_interval(share)}"
    negatives = metrics.operating_point.false_alarms_by_source.get("negatives")
    if negatives and negatives.total < share.total:
        own = f"{share.count - negatives.count} of {share.total - negatives.total}"
        text += f": {own} from the dataset, {negatives.count} of {negatives.total} from the negatives"
    return Statement(f"{text}.", "bad" if aims.raises_false_alarms(metrics) else "good")


def second_look(metrics: Metrics) -> str | None:
    if metrics.alarms is None:
        return None
    if metrics.alarms.used != "second_look":
        return metrics.alarms.left_out
    alone = metrics.alarms.ways.get("detector") or metrics.alarms.ways["boxes"]
    without = (
        f"fires caught are {describe_share(alone.fires_caught)}, and false alarms {describe_share(alone.false_alarms)}"
    )
    return f"Those rates are with the second look. Without it, {without}."
