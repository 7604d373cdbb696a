"""A model's verdict on whole images, as `watch` would give it: with its second look, and without."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from pipeline.boxes import Array, Boxes
from pipeline.data.images import read_image
from pipeline.evaluation.document import Way
from pipeline.evaluation.rates import Decisions
from pipeline.evaluation.thresholds import Rule
from pipeline.inference.second_look import Judge, Verdict
from pipeline.inference.second_look.record import SecondLookRecord
from pipeline.inference.second_look.threshold import choose_alarm_threshold, operating_at, rule_in_words
from pipeline.machine import ordered_map


def ways_of(judge: Judge) -> dict[Way, Judge]:
    """The one in use first. None for a model that goes by its box thresholds."""
    if judge.looks:
        return {"second_look": judge, "detector": judge.without_look()}
    return {} if judge.threshold is None else {"detector": judge}


def decide(judge: Judge, paths: Sequence[Path], boxes: Boxes) -> Decisions:
    """`boxes` are in the model's own classes, and the result's `boxes` are rows of them."""
    least = np.array(list(judge.candidate_conf.values()))

    def verdict(item: tuple[Path, Array]) -> Verdict:
        path, rows = item
        own = boxes[rows]
        needs_pixels = judge.looks and (own.scores >= least[own.classes]).any()
        return judge.verdict(read_image(path) if needs_pixels else None, own)

    items = list(zip(paths, boxes.rows_by_image(len(paths))))
    if judge.looks:
        verdicts = list(tqdm(ordered_map(verdict, items), "Second look", len(items), leave=False, disable=None))
    else:
        verdicts = list(map(verdict, items))
    rows = [-1 if one.box is None else own[one.box] for one, (_, own) in zip(verdicts, items)]
    scores = np.array([one.score for one in verdicts])
    flagged = np.array([one.flagged for one in verdicts], bool)
    return Decisions(scores, flagged, judge.threshold, np.array(rows, np.int64))


def with_new_thresholds(
    record: SecondLookRecord, scores: Mapping[Way, Array], burning: Array, rule: Rule, given: float | None
) -> SecondLookRecord:
    """The record with alarm thresholds chosen on these (images,) scores. `given` sets that of the way in use."""
    chosen = {
        way: choose_alarm_threshold(own, burning, rule.target_recall, rule.false_alarm_budget)
        for way, own in scores.items()
    }
    words = rule_in_words(burning, rule.target_recall, rule.false_alarm_budget)
    if given is not None:
        chosen = {next(iter(scores)): given}
        words = "as given"
    fields = {"second_look": "combined", "detector": "alone"}
    changes = {fields[way]: operating_at(threshold, scores[way], burning) for way, threshold in chosen.items()}
    return msgspec.structs.replace(record, rule=words, **changes)
