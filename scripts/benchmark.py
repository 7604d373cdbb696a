"""Reproduces docs/performance.md. Run nothing else meanwhile."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import train_with_release

PARTS = ("presets", "alarms", "tiles", "loop", "train", "detect", "evaluate", "prepare", "watch", "release")


def script(name, *inputs, **options):
    words = list(inputs)
    for key, value in options.items():
        words += [f"--{key.replace('_', '-')}", *(value if isinstance(value, list) else [value])]
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *map(str, words)], check=True)


def main(out, data, weights, parts):
    hot, skies, look_alikes = data / "hot-fire", data / "no-fire", data / "look-alikes"
    fire, cars, people = (
        data / "videos" / f"{name}.mp4" for name in ("house6", "car-detection", "one-by-one-person-detection")
    )
    models = [out / f"{preset}-{seed}" / "export" for preset in ("laptop", "fire") for seed in (0, 1)]
    laptop, best = models[0], models[2]
    if "presets" in parts:
        script("bench_presets", weights=weights, data=hot, negatives=skies / "train", out=out)
    if "alarms" in parts:
        script("bench_alarms", *models, fires=data / "other-fires", look_alikes=look_alikes)
        script("bench_silencing", best, look_alikes, hot)
    if "tiles" in parts:
        for model in (laptop, best):
            script("bench_tiles", model=model, data=hot, parts="accuracy")
            for backgrounds in (skies / "test", look_alikes):
                script("bench_tiles", model=model, data=hot, parts="accuracy", backgrounds=backgrounds)
        script("bench_tiles", model=best, data=hot, parts="speed")
    if "loop" in parts:
        footage = {"footage": people, "held_out": cars, "data": best.parent / "train" / "data.yaml"}
        script("bench_loop", best, look_alikes=look_alikes / "a", fire_video=fire, out=out / "loop", **footage)
        script("bench_collect", model=best, video=people)
    if "train" in parts:
        script("bench_train", weights=weights, data=hot, only=[0, 4, 5])
    if "detect" in parts:
        script("bench_detect", weights=laptop / "weights.pt", data=hot, video=cars)
    if "evaluate" in parts:
        script("bench_evaluate")
        script("check_intervals")
    if "prepare" in parts:
        script("bench_prepare", data=hot)
        script("bench_lists")
        script("bench_leaks", sources=hot / "images" / "train", others=hot / "images" / "val")
    earlier = out / "release"
    if {"watch", "release"} & set(parts) and not earlier.exists():
        train_with_release(earlier, f"model={weights}", f"data={hot}", f"negatives={skies / 'train'}", "preset=laptop")
    if "watch" in parts:
        script("bench_skipping", model=best, release_model=earlier, fire=fire, quiet=people)
        script("bench_watch", model=best, fire=fire, quiet=people)
    if "release" in parts:
        script("bench_release", model=earlier, data=hot, video=cars)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with the sets in docs/performance.md")
    parser.add_argument("--weights", type=Path, required=True, help="the checkpoint that training starts from")
    parser.add_argument("--out", type=Path, help="keeps the models of the part `presets`, which most other parts need")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        out = (arguments.out or Path(temporary)).resolve()
        main(out, arguments.data.resolve(), arguments.weights.resolve(), arguments.parts)
