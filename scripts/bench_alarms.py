"""Fires caught and look-alikes flagged by given models: alone, with the second look, and taught; and what it costs."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from common import FIRESIGHT, run, table

from pipeline.data.classes import fire_classes
from pipeline.data.images import read_image
from pipeline.inference import Detector
from pipeline.inference.predicting import LEAST_CONFIDENCE
from pipeline.inference.second_look import Judge
from pipeline.metrics.operating import threshold_for_recall
from pipeline.video.negatives import negative_images

RECALLS = (0.8, 0.9, 0.95)
HEADER = [*(f"flagged at {recall:.0%} caught" for recall in RECALLS), "by default: caught", "flagged"]


class Judged:
    """A model's verdicts on images, with and without its second look, as `detect second_look=true` gives them."""

    def __init__(self, model, paths):
        detector = Detector(model, conf=LEAST_CONFIDENCE)
        judge = Judge(detector.model, fire_classes(detector.names, quiet=True))
        self.looks = judge.looks
        self.alone, self.combined, self.milliseconds = {}, {}, []
        # All the boxes first, so that the look is timed with the cores to itself.
        found = [boxes for _, _, boxes in detector.map(paths, read_image)]
        for path, boxes in zip(paths, found):
            frame, start = read_image(path), time.perf_counter()
            self.combined[path] = judge.verdict(frame, boxes)
            if self.combined[path].box is not None:
                self.milliseconds.append(1000 * (time.perf_counter() - start))
            self.alone[path] = judge.without_look().verdict(None, boxes)


def figures(verdicts, fires, fire_free):
    fire_scores, other_scores = (np.array([verdicts[path].score for path in paths]) for paths in (fires, fire_free))
    shares = [np.mean(other_scores >= threshold_for_recall(fire_scores, recall)) for recall in RECALLS]
    shares += [np.mean([verdicts[path].flagged for path in paths]) for paths in (fires, fire_free)]
    return [f"{share:.1%}" for share in shares]


def main(models, fires, look_alikes, teach, every):
    burning = negative_images([fires])[::every]
    halves = {name: negative_images([look_alikes / name])[::every] for name in "ab"}
    fire_free = halves["a"] + halves["b"]
    rows, timings, lessons = [], [], []
    for model in models:
        judged = Judged(model, burning + fire_free)
        rows.append([model, "the detector alone", *figures(judged.alone, burning, fire_free)])
        if not judged.looks:
            continue
        rows.append([model, "with the second look", *figures(judged.combined, burning, fire_free)])
        timings.append([model, statistics.median(judged.milliseconds), np.quantile(judged.milliseconds, 0.95)])
        for taught, other in ("ab", "ba")[:teach]:
            with tempfile.TemporaryDirectory() as out:
                seconds, _ = run(
                    [*FIRESIGHT, "teach", f"model={model}", f"not_fire={look_alikes / taught}", f"out={out}"]
                )
                after = Judged(out, burning + halves[other])
            lessons.append([model, other, "none", "", *figures(judged.combined, burning, halves[other])])
            lessons.append([model, other, taught, seconds, *figures(after.combined, burning, halves[other])])
    table(f"{len(burning)} fires and {len(fire_free)} look-alikes", ["model", "score", *HEADER], rows)
    if timings:
        table("Milliseconds for a frame's second look, of one to three crops", ["model", "median", "95%"], timings)
    if lessons:
        table("Taught with one half, measured on the other", ["model", "half", "taught", "seconds", *HEADER], lessons)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="export folders or runs")
    parser.add_argument("--fires", type=Path, required=True, help="images that each show a fire")
    parser.add_argument("--look-alikes", type=Path, required=True, help="fire-free images, in folders a and b")
    parser.add_argument("--teach", type=int, choices=(0, 1, 2), default=2, help="how many of the halves to teach with")
    parser.add_argument("--every", type=int, default=1, help="measure on every Nth image only")
    main(**vars(parser.parse_args()))
