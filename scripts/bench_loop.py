"""One round of improvement on real files, timed: a false alarm is marked and taught away; then collect and retrain."""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from common import FIRESIGHT, run, table

from pipeline.alarm.folder import MARKS, Mark, append_line, read_alarms
from pipeline.data.images import read_image

FPS, SECONDS = 10, 6


class Round:
    def __init__(self, out):
        out.mkdir(parents=True)
        self.out = out.resolve()
        self.rows = []

    def step(self, title, command, name, **keys):
        """Runs a command into the folder `name`, and returns that."""
        words = [f"{key}={listed(value)}" for key, value in (keys | {"out": self.out / name}).items()]
        seconds, printed = run([*FIRESIGHT, command, *words])
        print(f"\n$ firesight {command} {' '.join(words)}\n{printed}", flush=True)
        self.rows.append([title, round(seconds), ""])
        return self.out / name

    def result(self, text):
        self.rows[-1][-1] = text

    def watch(self, title, name, model, picture, fire_video):
        """On a new take of the picture, and on the fire. Returns the folder, and its false and true alarms."""
        videos = self.out / f"{name}-videos"
        videos.mkdir()
        write_video(videos / "site.mp4", takes(read_image(picture), seed=len(self.rows)), FPS)
        shutil.copy(fire_video, videos)
        (self.out / "fires.csv").write_text(f"video,start,end\n{fire_video.name},0,\n", encoding="utf-8")
        folder = self.step(title, "watch", name, model=model, source=videos, fires=self.out / "fires.csv")
        alarms = read_alarms(folder)
        false = [alarm for alarm in alarms if alarm.event.source.endswith("site.mp4")]
        real = [alarm for alarm in alarms if alarm not in false]
        self.result(
            f"{len(false)} false alarms; the fire " + (f"alarms at {real[0].event.time:.1f} s" if real else "is missed")
        )
        return folder, false, real


def listed(value):
    return f"[{','.join(map(str, value))}]" if isinstance(value, list) else value


def takes(picture, seed):
    """The picture as a camera would film it: with noise, and a little sway."""
    random = np.random.default_rng(seed)
    for _ in range(FPS * SECONDS):
        swayed = np.roll(picture, random.integers(-1, 2, 2), axis=(0, 1))
        yield (swayed + random.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)


def write_video(path, frames, fps):
    writer = None
    for frame in frames:
        writer = writer or cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, frame.shape[1::-1])
        writer.write(frame)
    writer.release()


def teach_a_false_alarm_away(loop, model, look_alikes, fire_video):
    found = loop.step(
        "find a look-alike that fools it",
        "detect",
        "found",
        model=model,
        source=look_alikes,
        second_look="true",
        save="false",
    )
    lines = map(json.loads, (found / "predictions.jsonl").read_text(encoding="utf-8").splitlines())
    picture = look_alikes / Path(max(lines, key=lambda line: line["alarm_score"])["file"]).name
    watched, false, _ = loop.watch("watch", "before", model, picture, fire_video)
    if not false:
        sys.exit(f"No picture in {look_alikes} raises an alarm, so there is nothing to teach.")
    for alarm in false:  # what the page's button writes
        append_line(watched / MARKS, Mark(alarm.event.id, time.strftime("%Y-%m-%dT%H:%M:%S%z"), True, "false"))
    taught = loop.step("mark it false, and teach", "teach", "taught", model=model, not_fire=watched)
    _, false, real = loop.watch("watch again, in a new folder", "after", taught, picture, fire_video)
    return taught, bool(real and not false)


def retrain(loop, taught, footage, data, epochs):
    site = loop.step("collect from the footage", "collect", "site", model=taught, source=footage)
    for label in (site / "labels").rglob("*.txt"):  # the labelling: this footage has no fire, so every box is wrong
        label.write_text("", encoding="utf-8")
    loop.result(f"{len(list((site / 'images').rglob('*.jpg')))} frames")
    trained = loop.step(
        f"train {epochs} epochs on both sets",
        "train",
        "trained",
        model=taught,
        data=[data, site],
        preset="laptop",
        epochs=epochs,
    )
    return loop.step("export", "export", "retrained", model=trained, data=trained / "data.yaml")


def compare(loop, models, data, held_out):
    scored = [
        loop.step(
            f"evaluate {name}",
            "evaluate",
            f"scored-{name}",
            model=one,
            data=data,
            negatives=held_out,
        )
        for name, one in models.items()
    ]
    loop.step("compare", "compare", "compared", runs=scored, names=list(models))


def main(model, look_alikes, fire_video, out, footage, held_out, data, epochs):
    loop = Round(out)
    taught, cured = teach_a_false_alarm_away(loop, model, look_alikes, fire_video)
    if footage:
        retrained = retrain(loop, taught, footage, data, epochs)
        compare(loop, {"before": model, "taught": taught, "retrained": retrained}, data, held_out)
    table("One round of improvement", ["step", "seconds", "result"], loop.rows)
    if not cured:
        sys.exit("After the lesson, the false alarm is still there or the fire is missed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="with a second look")
    parser.add_argument("--look-alikes", type=Path, required=True, help="a flat folder of fire-free pictures")
    parser.add_argument("--fire-video", type=Path, required=True, help="it burns from its start")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for every step's results")
    parser.add_argument("--footage", type=Path, help="a fire-free video to collect from and retrain with")
    parser.add_argument("--held-out", type=Path, help="another camera's fire-free video, to compare the models on")
    parser.add_argument("--data", help="the dataset that the model was trained on, with its negatives")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.footage and not (arguments.held_out and arguments.data):
        parser.error("--footage needs --held-out and --data")
    main(**vars(arguments))
