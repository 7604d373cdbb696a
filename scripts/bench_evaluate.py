"""COCO scoring beside pycocotools, faster-coco-eval, hotcoco and ultrafast-pycocotools, on generated boxes."""

import argparse
import contextlib
import importlib
import io
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from common import FIRESIGHT, ROOT, run, table, worker

# images, classes, labels an image, predictions an image, typical side
SHAPES = {
    "5,000 images, 80 classes, 500,000 boxes": (5000, 80, 7, 100, 90),
    "4,300 images, 2 classes": (4300, 2, 1.3, 40, 120),
    "crowded: 1,000 images of 150 labels": (1000, 1, 150, 300, 30),
}
PEERS = {
    "pycocotools": ("pycocotools.coco", "pycocotools.cocoeval", "COCOeval"),
    "faster-coco-eval": ("faster_coco_eval", "faster_coco_eval", "COCOeval_faster"),
    "hotcoco": ("hotcoco", "hotcoco", "COCOeval"),
    "ultrafast-pycocotools": ("ultrafast_pycocotools", "ultrafast_pycocotools", "COCOeval"),
}


def generate(folder, images, classes, labels_each, predictions_each, side, seed=0):
    """Like a detector's output: two in five boxes lie around a label, and those that fit best score highest."""
    import msgspec
    import numpy as np

    random = np.random.default_rng(seed)

    def boxes(count):
        size = (side * random.lognormal(0, 0.6, (count, 1)) * random.lognormal(0, 0.25, (count, 2))).clip(2, 470)
        return np.hstack([random.random((count, 2)) * ((640, 480) - size), size])

    counts = random.poisson(labels_each, images)
    owners, truth = np.repeat(np.arange(images), counts), boxes(counts.sum())
    frequency = 1 / np.arange(1, classes + 1)
    kinds = random.choice(classes, len(truth), p=frequency / frequency.sum())
    image = np.repeat(np.arange(images), predictions_each)
    near = (random.random(len(image)) < 0.4) & (counts[image] > 0)
    target = ((np.cumsum(counts) - counts)[image] + (random.random(len(image)) * counts[image]).astype(int))[near]
    found, found_kinds = boxes(len(image)), random.choice(classes, len(image), p=frequency / frequency.sum())
    error = random.uniform(0.02, 0.45, (len(target), 1))
    found[near] = truth[target] + random.normal(0, error, (len(target), 4)) * truth[target][:, [2, 3, 2, 3]]
    found[:, 2:] = found[:, 2:].clip(1)
    found_kinds[near] = np.where(random.random(len(target)) < 0.85, kinds[target], found_kinds[near])
    scores = 0.001 + random.beta(0.5, 8, len(image)) * 0.9
    scores[near] = 0.001 + random.random(len(target)) * (1 - 2 * error[:, 0]) ** 2
    annotations = zip(
        owners.tolist(), kinds.tolist(), truth.round(2).tolist(), (random.random(len(truth)) < 0.01).tolist()
    )
    document = {
        "images": [{"id": one + 1, "file_name": f"{one:06}.jpg", "width": 640, "height": 480} for one in range(images)],
        "categories": [{"id": one + 1, "name": f"class {one}"} for one in range(classes)],
        "annotations": [
            {
                "id": number,
                "image_id": at + 1,
                "category_id": kind + 1,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(crowd),
            }
            for number, (at, kind, box, crowd) in enumerate(annotations, 1)
        ],
    }
    results = zip(image.tolist(), found_kinds.tolist(), found.round(2).tolist(), scores.round(5).tolist())
    folder.mkdir()
    (folder / "labels.json").write_bytes(msgspec.json.encode(document))
    rows = [
        {"image_id": at + 1, "category_id": kind + 1, "bbox": box, "score": score} for at, kind, box, score in results
    ]
    (folder / "predictions.json").write_bytes(msgspec.json.encode(rows))
    return folder


def measure(tool, folder):
    """One cold pass, imports excluded."""
    labels_file, results_file = Path(folder, "labels.json"), Path(folder, "predictions.json")
    if tool == "Firesight":
        from pipeline.data.formats.coco import read_coco
        from pipeline.data.predictions.joining import read_and_join
        from pipeline.data.predictions.reading import Reading
        from pipeline.metrics import evaluate

        start = time.perf_counter()
        labels, predictions = read_and_join(results_file, read_coco(labels_file), Reading(), {})
        loaded = time.perf_counter()
        value = evaluate(labels.boxes, predictions, labels.names, ["coco"])["coco"].map
    else:
        data, scorer = (importlib.import_module(name) for name in PEERS[tool][:2])
        with contextlib.redirect_stdout(io.StringIO()):
            start = time.perf_counter()
            labels = data.COCO(str(labels_file))
            predictions = labels.loadRes(str(results_file))
            loaded = time.perf_counter()
            evaluation = getattr(scorer, PEERS[tool][2])(labels, predictions, "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        value = float(evaluation.stats[0])
    end = time.perf_counter()
    peak = next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps({"score": end - loaded, "total": end - start, "map": value, "peak_mb": peak / 1024}))


def command(folder, scratch, *keys):
    shutil.rmtree(scratch / "out", ignore_errors=True)
    files = f"labels={folder / 'labels.json'}", f"predictions={folder / 'predictions.json'}"
    return run([*FIRESIGHT, "evaluate", *files, *keys, f"out={scratch / 'out'}"])[0]


def main(scratch, repeats, quick):
    folders, ours = [], []
    for number, (title, shape) in enumerate(SHAPES.items()):
        folders.append(folder := generate(scratch / str(number), *shape))
        tools = ["Firesight", *list(PEERS)[2 * quick :]]
        samples = {tool: [] for tool in tools}
        for repeat in range(repeats):
            for tool in tools:
                if not repeat or tool != "pycocotools":
                    seconds, result = worker(__file__, tool, folder)
                    samples[tool].append(result | {"process": seconds})
        results = {tool: {key: median(run[key] for run in runs) for key in runs[0]} for tool, runs in samples.items()}
        ours.append(own := results["Firesight"])
        own["process"] = median(command(folder, scratch, "protocols=[coco]", "report=false") for _ in range(repeats))
        keys = ("score", "total", "process")
        rows = [
            [tool, *(f"{row[key]:.3f} ({row[key] / own[key]:.2f}x)" for key in keys), abs(row["map"] - own["map"])]
            for tool, row in results.items()
        ]
        table(title, ["tool", "scoring, s", "files to numbers, s", "whole command, s", "mAP difference"], rows)
    if not quick:
        scale_and_reports(scratch, folders, ours, repeats)


def scale_and_reports(scratch, folders, ours, repeats):
    large = generate(scratch / "large", 50_000, *next(iter(SHAPES.values()))[1:])
    tenfold, small = worker(__file__, "Firesight", large)[1], ROOT / "tests" / "cases" / "five-classes"
    from pipeline.evaluation.resampling import resampled
    from pipeline.evaluation.scored import Scored
    from pipeline.metrics import evaluate

    report_80, report = command(folders[0], scratch), median(command(folders[1], scratch) for _ in range(3))
    scored = Scored.load(scratch / "out")
    coco = evaluate(scored.labels.boxes, scored.predictions, scored.labels.names, ["coco"])["coco"]
    start = time.perf_counter()
    resampled(scored, coco)
    bootstrap = time.perf_counter() - start
    rows = [
        ["ten times the first shape: scoring, times as long", tenfold["score"] / ours[0]["score"]],
        ["the same, files to numbers", tenfold["total"] / ours[0]["total"]],
        ["the same, peak memory in MB", round(tenfold["peak_mb"])],
        [
            "five-classes, whole command, report=false, s",
            median(command(small, scratch, "report=false") for _ in range(repeats)),
        ],
        ["4,300 images, whole command with the report, s", report],
        ["its 1,000 resamples, s", bootstrap],
        ["first shape, whole command with the report, s", report_80],
    ]
    table("Scale and reports", ["job", "measured"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        measure(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--repeats", type=int, default=5)
        parser.add_argument("--quick", action="store_true", help="only the two fastest peers, and no larger jobs")
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary), **vars(parser.parse_args()))
