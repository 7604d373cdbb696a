"""Reproduces docs/performance.md. Run nothing else meanwhile."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import FIRESIGHT, run

PARTS = ("train", "detect", "evaluate", "prepare", "watch")


def main(scratch, data, weights, model, parts):
    hot, videos = data / "hot-fire", data / "videos"

    def bench(name, **options):
        words = [
            str(word)
            for key, value in options.items()
            for word in (f"--{key}", *(value if isinstance(value, list) else [value]))
        ]
        subprocess.run([sys.executable, Path(__file__).with_name(f"bench_{name}.py"), *words], check=True)

    if "train" in parts:
        bench("train", weights=weights, data=hot, seeds=[0, 1, 2], only=[0, 3, 4], keep=scratch / "best.pt")
        bench("train", weights=weights, data=hot, only=[0, 1, 2])
        bench("train", weights=weights, data=hot, imgsz=640, epochs=2, only=[0, 3, 4])
        bench("train", weights=weights, data=data / "fire-8", epochs=3, only=[0, 3, 4])
    model = model or scratch / "best.pt"
    if "detect" in parts:
        bench("detect", weights=model, data=hot, video=videos / "car-detection.mp4")
    if "evaluate" in parts:
        bench("evaluate")
        subprocess.run([sys.executable, Path(__file__).with_name("check_intervals.py")], check=True)
    if "prepare" in parts:
        bench("prepare", data=hot)
        bench("leaks", sources=hot / "images" / "train", others=hot / "images" / "val")
    if "watch" in parts:
        run([*FIRESIGHT, "export", f"model={model}", f"data={hot}", "imgsz=640", f"out={scratch / 'export'}"])
        bench("watch", model=scratch / "export", fire=videos / "house6.mp4", quiet=videos / "car-detection.mp4")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with hot-fire, fire-8 and videos")
    parser.add_argument("--weights", type=Path, help="the checkpoint that training starts from")
    parser.add_argument("--model", type=Path, help="a model trained on hot-fire; default: the one that `train` makes")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    if "train" in arguments.parts and not arguments.weights:
        parser.error("the train part needs --weights")
    if {"detect", "watch"} & set(arguments.parts) and "train" not in arguments.parts and not arguments.model:
        parser.error("without the train part, detect and watch need --model")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), **vars(arguments))
