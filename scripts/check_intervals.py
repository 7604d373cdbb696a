"""How often the 95% intervals hold the true mAP, on test sets drawn from one large simulated population."""

import tempfile
from pathlib import Path

import numpy as np
from bench_evaluate import generate
from common import table

from pipeline.boxes import Boxes
from pipeline.data.formats.coco import read_coco
from pipeline.data.predictions.joining import read_and_join
from pipeline.data.predictions.reading import Reading
from pipeline.metrics import evaluate
from pipeline.metrics.intervals import interval, resampled_map

POPULATION, TRIALS, RESAMPLES = 60_000, 300, 300

with tempfile.TemporaryDirectory() as scratch:
    folder = generate(Path(scratch, "all"), POPULATION, 2, 2, 10, 120)
    labels = read_coco(folder / "labels.json")
    sides = labels.boxes, read_and_join(folder / "predictions.json", labels, Reading(), {})[1]
rows_of = [side.rows_by_image(POPULATION) for side in sides]
truth, random, rows = evaluate(*sides, labels.names, ["coco"])["coco"].figures, np.random.default_rng(0), []
for scenes, frames, grouped in ((30, 1, True), (200, 1, True), (50, 4, True), (50, 4, False)):
    covered = []
    for trial in range(TRIALS):
        images = np.repeat(random.choice(POPULATION, scenes, replace=False), frames)
        drawn = [Boxes.stack([side[own[image]] for image in images]) for side, own in zip(sides, rows_of)]
        score = evaluate(*drawn, labels.names, ["coco"])["coco"]
        samples = resampled_map(*drawn, score.matches, images if grouped else np.arange(len(images)), RESAMPLES, trial)
        bounds = {
            "map50": interval(samples[:, 0], score.figures["map50"]),
            "map": interval(samples.mean(axis=1), score.map),
        }
        covered.append([low <= truth[key] <= high for key, (low, high) in bounds.items()])
    title = f"{scenes} scenes" + f" of {frames} equal frames" * (frames > 1) + ", resampled by image" * (not grouped)
    rows.append([title, *(f"{share:.0%}" for share in np.mean(covered, axis=0))])
table(f"Coverage of 95% intervals, {TRIALS} test sets each", ["test set", "mAP50", "mAP50-95"], rows)
