"""`prepare` on a real dataset and on 20,000 images, and start-up, beside Ultralytics' label scan and CLI."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from common import FIRESIGHT, peer_environment, run, table, worker


def peer_scan(data):
    """The nearest thing that it has: it checks every image's header and label, and looks for no leaks."""
    from ultralytics.data import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    found = check_det_dataset(data)
    print(json.dumps([len(YOLODataset(found[split], data=found, augment=False)) for split in ("train", "val", "test")]))


def enlarged(photos, root, count):
    """Distinct 640x480 JPEGs, each a patchwork of four random crops of real photos."""
    import cv2
    import numpy as np

    from pipeline.data.images import read_image
    from pipeline.data.opening import Data
    from pipeline.machine import ordered_map

    pool = [
        cv2.resize(read_image(path), (640, 640))
        for labels in Data.open(photos).read_all().values()
        for path in labels.image_paths()
    ]

    def write(index):
        random, split = np.random.default_rng(index), ("train", "train", "train", "val", "test")[index % 5]
        crops = [
            pool[random.integers(len(pool))][top : top + 240, left : left + 320]
            for top, left in random.integers(320, size=(4, 2))
        ]
        cv2.imwrite(
            str(root / "images" / split / f"{index}.jpg"), np.vstack([np.hstack(crops[:2]), np.hstack(crops[2:])])
        )
        (root / "labels" / split / f"{index}.txt").write_text(
            "0 0.3 0.3 0.2 0.2\n1 0.6 0.6 0.3 0.3\n"[: 18 * (index % 3)]
        )

    for kind in ("images", "labels"):
        for split in ("train", "val", "test"):
            (root / kind / split).mkdir(parents=True)
    list(ordered_map(write, range(count)))
    (root / "classes.txt").write_text("fire\nsmoke\n")
    return root


def main(scratch, data, count):
    peer, rows = {"env": peer_environment(scratch), "cwd": scratch}, []
    fresh = os.environ | {"FIRESIGHT_CACHE": str(scratch / "cache")}
    for title, folder in ((data.name, data), (f"{count:,} images", enlarged(data, scratch / "large", count))):
        outs = [scratch / f"{title} {attempt}" for attempt in (1, 2)]
        first, second = (run([*FIRESIGHT, "prepare", f"data={folder}", f"out={out}"], env=fresh)[0] for out in outs)
        rows.append([title, first, second, worker(__file__, outs[0] / "data.yaml", **peer)[0]])
    table("prepare, seconds", ["", "first run", "second run", "Ultralytics' scan (no audit)"], rows)
    commands = {
        "firesight --help": [*FIRESIGHT, "--help"],
        "firesight evaluate --help": [*FIRESIGHT, "evaluate", "--help"],
        "yolo help": [Path(sys.executable).with_name("yolo"), "help"],
    }
    table(
        "Start-up, seconds",
        ["", "seconds"],
        [[name, median(run(words, **peer)[0] for _ in range(5))] for name, words in commands.items()],
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        peer_scan(sys.argv[2])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--data", type=lambda text: Path(text).resolve(), required=True, help="a dataset's folder")
        parser.add_argument("--count", type=int, default=20_000)
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary), **vars(parser.parse_args()))
