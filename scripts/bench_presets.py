"""Each preset's training time from a cold cache, and the test scores of its export, as delivered."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from common import FIRESIGHT, run, table


def measure(out, weights, data, negatives, keys):
    cold = os.environ | {"FIRESIGHT_CACHE": str(out / "cache")}
    trained, staged = out / "train", out / "train" / "data.yaml"
    inputs = [f"model={weights}", f"data={data}", f"negatives={negatives}"]
    seconds, _ = run([*FIRESIGHT, "train", *inputs, *keys, f"out={trained}"], env=cold)
    record = json.loads((trained / "run.json").read_text())
    if record.get("left_out"):
        raise SystemExit(" ".join(record["left_out"]))
    run([*FIRESIGHT, "export", f"model={trained}", f"data={staged}", f"out={out / 'export'}"])
    run([*FIRESIGHT, "evaluate", f"model={out / 'export'}", f"data={staged}", "report=false", f"out={out / 'test'}"])
    coco = json.loads((out / "test" / "metrics.json").read_text())["protocols"]["coco"]
    return round(seconds), max(row.get("map", 0) for row in record["history"]), coco["map50"], coco["map"]


def main(out, weights, data, negatives, presets, seeds, keys):
    rows = []
    for preset in presets:
        for seed in seeds:
            figures = measure(
                out / f"{preset}-{seed}", weights, data, negatives, [f"preset={preset}", f"seed={seed}", *keys]
            )
            rows.append([preset, seed, *figures])
    header = ["preset", "seed", "seconds to train", "best val mAP50-95", "test mAP50", "test mAP50-95"]
    table(f"{data.name} with {negatives.name}; every test image", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("weights", "data", "negatives"):
        parser.add_argument(f"--{option}", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--presets", nargs="+", default=["laptop", "fire"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--keys", nargs="+", default=[], help="more keys for train, such as epochs=2")
    parser.add_argument("--out", type=Path, help="where to keep the runs")
    arguments = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as temporary:
        main(**arguments | {"out": arguments["out"] or Path(temporary)})
