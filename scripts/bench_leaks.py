"""Precision and recall of the leak audit, on copies planted from real photos."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import table

from pipeline.data.audit.fingerprints import fingerprint
from pipeline.data.audit.related import relate
from pipeline.data.images import find_images, read_image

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


def main(scratch, sources, others):
    """Changed copies of `sources` should be flagged against them. The same changes to `others` should not."""
    train, strangers, rows = find_images(sources), find_images(others), []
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--others", type=Path, required=True, help="a folder of photos that are not among them")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), **vars(parser.parse_args()))
