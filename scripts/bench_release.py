"""Whole commands beside an earlier release's, in turns, on the same inputs and the same model."""

import argparse
import compileall
import os
import shutil
import tempfile
from pathlib import Path
from statistics import median

from bench_evaluate import SHAPES, generate
from common import FIRESIGHT, RELEASE, ROOT, release_code, run, table


def jobs(scratch, model, data, video):
    images = data / "images" / "test"
    found = {
        "detect, one image": ["detect", f"model={model}", f"source={min(images.iterdir())}"],
        "detect, a folder": ["detect", f"model={model}", f"source={images}"],
        "detect, a video": ["detect", f"model={model}", f"source={video}"],
        "prepare": ["prepare", f"data={data}"],
        "evaluate a model": ["evaluate", f"model={model}", f"data={data}", "report=false"],
    }
    cases = {"five-classes": ROOT / "tests" / "cases" / "five-classes"}
    for number, (title, shape) in enumerate(list(SHAPES.items())[:2]):
        cases[title] = generate(scratch / str(number), *shape)
    for title, folder in cases.items():
        words = ["evaluate", f"labels={folder / 'labels.json'}", f"predictions={folder / 'predictions.json'}"]
        found[f"evaluate, {title}"] = [*words, "report=false"]
        found[f"evaluate with the report, {title}"] = words
    return found


def main(scratch, release, model, data, video, repeats, only):
    code = release_code(release, scratch)
    for folder in (code, ROOT / "pipeline"):
        compileall.compile_dir(folder, quiet=1)
    today = os.environ | {"FIRESIGHT_CACHE": str(scratch / "cache")}
    then = os.environ | {"FIRESIGHT_CACHE": str(scratch / "earlier cache"), "PYTHONPATH": str(code)}

    def seconds(words, environment):
        shutil.rmtree(scratch / "out", ignore_errors=True)
        return run([*FIRESIGHT, *words, f"out={scratch / 'out'}"], env=environment)[0]

    rows = []
    for title, words in jobs(scratch, model, data, video).items():
        if only in title:
            rounds = [(seconds(words, today), seconds(words, then)) for _ in range(repeats)]
            ours, theirs = map(median, zip(*rounds))
            rows.append([title, ours, theirs, f"{theirs / ours:.2f}x"])
    table(f"Seconds, beside {release}", ["command", "today", "the release", "today's lead"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default=RELEASE, help="a git ref, or a folder with its code")
    parser.add_argument("--model", type=Path, required=True, help="a run or an export that the release made")
    parser.add_argument("--data", type=Path, required=True, help="a dataset with images/test")
    parser.add_argument("--video", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the commands whose title has this text")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), **vars(parser.parse_args()))
