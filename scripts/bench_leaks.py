"""Precision and recall of the leak audit on copies planted from real photos, and the time of its search at scale."""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import table

from pipeline.data.audit.fingerprints import Fingerprints, fingerprint
from pipeline.data.audit.looks import STEPS, oriented, unit
from pipeline.data.audit.related import relate
from pipeline.data.images import read_image
from pipeline.video.negatives import negative_images

RANDOM = np.random.default_rng(0)


def turned(image, degrees):
    height, width = image.shape[:2]
    return cv2.warpAffine(image, cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1), (width, height))


def cropped(image, share):
    top, left = (round(side * share / 2) for side in image.shape[:2])
    return image[top:-top, left:-left]


CHANGES = {
    "re-encoded at quality 30": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [1, 30])[1], cv2.IMREAD_COLOR),
    "halved": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5),
    "stretched to 640x640": lambda image: cv2.resize(image, (640, 640)),
    "flipped": lambda image: image[:, ::-1],
    "turned 90 degrees": np.rot90,
    "noise, sigma 15": lambda image: image + RANDOM.normal(0, 15, image.shape),
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 2),
    "30% brighter": lambda image: image * 1.3,
    "grey": lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY),
    "letterboxed": lambda image: np.pad(image, ((60, 60), (0, 0), (0, 0))),
    "cropped by 5%": lambda image: cropped(image, 0.05),
    "cropped by 20%": lambda image: cropped(image, 0.2),
    "turned 10 degrees": lambda image: turned(image, 10),
}


def planted(scratch, sources, others):
    """Changed copies of `sources` should be flagged against them. The same changes to `others` should not."""
    train, strangers, rows = negative_images([sources]), negative_images([others]), []
    train_names, totals = [f"{index}.jpg" for index in range(len(train))], np.zeros((2, 3))
    for number, (name, change) in enumerate(CHANGES.items()):
        chosen = RANDOM.permutation(len(train))[: 2 * len(strangers)]
        half = len(chosen) // 2
        paths = [scratch / f"{number}-{index}.jpg" for index in range(2 * half)]
        for path, source in zip(paths, [train[index] for index in chosen[:half]] + strangers):
            cv2.imwrite(str(path), np.ascontiguousarray(change(read_image(source)).clip(0, 255), np.uint8))
        rows.append([name])
        # Named as Roboflow names them, the strangers too, as if their uploads had shared a name.
        for way, pattern in enumerate(("other {}.jpg", "{}.rf.0123456789abcdef.jpg")):
            groups = relate(
                train_names + [pattern.format(index) for index in chosen], fingerprint(train + paths)
            ).groups
            flagged = np.isin(groups[len(train) :], groups[: len(train)])
            totals[way] += flagged[:half].sum(), flagged[half:].sum(), half
            rows[-1] += [
                f"{flagged[:half].mean():.0%}",
                f"{flagged[:half].sum() / flagged.sum():.0%}" if flagged.any() else "-",
            ]
    rows.append(
        [
            "all",
            *(f"{share:.0%}" for found, false, count in totals for share in (found / count, found / (found + false))),
        ]
    )
    table("Planted copies", ["change", "recall", "precision", "with the source's name: recall", "precision"], rows)


def simulated(real, count):
    """Looks with the mean and covariance of real photos', and real photos' colours."""
    flat = unit(real.looks).reshape(len(real.looks), -1)
    looks = RANDOM.multivariate_normal(flat.mean(axis=0), np.cov(flat.T), count).reshape(-1, 16, 16)
    return unit(looks), real.colours[RANDOM.integers(len(real.colours), size=count)]


def blended(looks, others, correlation):
    others = unit(others - looks * (looks * others).sum(axis=(1, 2), keepdims=True))
    return unit(correlation * looks + np.sqrt(1 - correlation**2) * others)


def timed(looks, colours):
    """CPU seconds to group the images and list the leaks of a 70/15/15 split, and the groups."""
    count = len(looks)
    digests, readable = np.frombuffer(RANDOM.bytes(32 * count), "V32"), np.ones(count, bool)
    prints = Fingerprints(digests, readable, readable, np.round(looks * STEPS).astype(np.int8), colours)
    splits = RANDOM.choice(["train", "val", "test"], count, p=[0.7, 0.15, 0.15])
    start = time.process_time()
    relations = relate([f"{index}.jpg" for index in range(count)], prints)
    relations.leaks(splits)
    return time.process_time() - start, relations.groups


def at_scale(sources, count):
    """Without decoding, which `bench_prepare.py` times."""
    real, share = fingerprint(negative_images([sources])), count // 100
    looks, colours = simulated(real, count)
    kinds = {"a turned copy (0.9)": 0.9, "a near copy (0.73)": 0.73, "the same view (0.55)": 0.55}
    originals, copies = np.arange(3 * share).reshape(3, -1), count - 1 - np.arange(3 * share).reshape(3, -1)
    for correlation, first, second in zip(kinds.values(), originals, copies):
        looks[second] = blended(looks[first], looks[second], correlation)
    looks[copies[0]] = oriented(looks[copies[0]], copies[0] % 8)
    colours[copies[2]] = colours[originals[2]]
    seconds, groups = timed(looks, colours)
    found = (groups[originals] == groups[copies]).mean(axis=1)
    rows = [["varied photos", seconds, len(np.unique(groups))]]
    for cameras in (1, 20):
        camera = np.arange(count) % cameras
        frames = blended(looks[camera], simulated(real, count)[0], RANDOM.uniform(0.75, 0.99, (count, 1, 1)))
        seconds, groups = timed(frames, colours[camera])
        rows.append([f"fixed cameras: {cameras}", seconds, len(np.unique(groups))])
    table(f"The search in {count:,} simulated images", ["", "CPU seconds", "groups"], rows)
    table(
        "Pairs planted among the photos",
        ["correlation", "found"],
        [[kind, f"{one:.1%}"] for kind, one in zip(kinds, found)],
    )


def main(scratch, sources, others, count):
    if others:
        planted(scratch, sources, others)
    if count:
        at_scale(sources, count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--others", type=Path, help="photos that are not among them, for precision and recall")
    parser.add_argument("--count", type=int, default=200_000, help="simulated images to search; 0 for none")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), **vars(parser.parse_args()))
