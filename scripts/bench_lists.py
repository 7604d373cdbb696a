"""Times reading a dataset whose list file has stale paths, beside the same list with right ones."""

import argparse
import io
import tempfile
import time
from pathlib import Path

from common import table
from PIL import Image

from pipeline.data.opening import Data


def cpu_seconds(folder, count, prefix):
    (folder / "train.txt").write_text("".join(f"{prefix}/{index}.jpg\n" for index in range(count)))
    start = time.process_time()
    labels = Data.open(folder / "data.yaml").read_all()["train"]
    seconds = time.process_time() - start
    assert len(labels.boxes) == count
    return seconds


def main(counts):
    Image.new("RGB", (32, 32)).save(picture := io.BytesIO(), "JPEG")
    rows = []
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "data.yaml").write_text("train: train.txt\nnames: [fire]\n")
            for index in range(count):
                (folder / f"{index}.jpg").write_bytes(picture.getvalue())
                (folder / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
            rows.append([count, cpu_seconds(folder, count, "."), cpu_seconds(folder, count, "/content/fire")])
    table("Reading a list file, in CPU seconds", ["Images", "Right paths", "Stale paths"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[2_000, 20_000])
    main(parser.parse_args().images)
