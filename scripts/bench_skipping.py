"""`watch` beside a release: the time spent on inference in a quiet video, and how soon fires alarm.

Each side replays the same videos with `fires=` on one core, a frame at a time, and the figure is CPU time. Ours
includes the search for changes and the second look. With --distant, it also plays small fires in 4K frames.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from common import RELEASE, ROOT, release_code, run, table, worker

# Quiet seconds before the fire, so that it starts at every phase of the skipping; and where in its video it starts.
CLIPS = [(2.0, 0), (2.1, 6), (2.2, 12), (2.3, 18), (2.4, 22)]
FIRE_SECONDS = 6


def measure(side, *keys):
    """In a process of its own, on the code that PYTHONPATH gives."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from pipeline.cli import main

    spent = {"seconds": 0.0, "frames": 0}

    def timed(function):
        def call(*arguments):
            start = time.process_time()
            before = spent["seconds"]
            result = function(*arguments)
            spent["seconds"] = before + time.process_time() - start  # a timed call within it counts once
            return result

        return call

    if side == "release":
        from pipeline.inference import Detector

        def one_by_one(detector, items, load):
            """As its live watch does. Its replay would decode meanwhile, which would count as inference."""
            for index, item in enumerate(items):
                if not index:
                    detector(load(item))
                    detector.expect(load(item), False)
                spent["frames"] += 1
                yield item, load(item), timed(detector)(load(item))

        Detector.map = one_by_one
    else:
        from pipeline.alarm import replay, scanner, sentry

        replay.find_boxes = timed(replay.find_boxes)
        scanner.Scanner.choose = timed(scanner.Scanner.choose)
        scanner.thumbnail = timed(scanner.thumbnail)
        sentry.Sentry.vet = timed(sentry.Sentry.vet)
    if main(["watch", *keys]):
        sys.exit(1)
    print(json.dumps(spent))


def encode(graph, inputs, path):
    path.parent.mkdir(exist_ok=True)
    words = [word for video in inputs for word in ("-i", video)]
    run(["ffmpeg", "-v", "error", *words, "-filter_complex", graph, "-an", "-preset", "ultrafast", "-crf", 18, path])


def fire_clips(options, scratch):
    fit = "setpts=PTS-STARTPTS,scale=640:360,setsar=1,fps=10"
    rows = []
    for number, (lead, start) in enumerate(CLIPS[: options.clips]):
        graph = f"[0]trim=0:{lead},{fit}[a];[1]trim={start}:{start + FIRE_SECONDS},{fit}[b];[a][b]concat"
        encode(graph, [options.quiet, options.fire], scratch / "fires" / f"{number}.mp4")
        rows.append(f"{number}.mp4,{lead},\n")
    (scratch / "fires.csv").write_text("".join(rows))


def distant_clips(options, scratch):
    """Each photo, 160 px wide, appears after 4 s in a part of the quiet video, enlarged to 4K."""
    graph = "[0]trim=0:10,fps=5,scale=3840:2160[a];[1]scale=160:-2[b];[a][b]overlay=3100:1300:enable='gte(t,4)'"
    for number, photo in enumerate(options.distant):
        encode(graph, [options.quiet, photo], scratch / "distant" / f"{number}.mp4")
    (scratch / "distant.csv").write_text("".join(f"{number}.mp4,4,\n" for number in range(len(options.distant))))


def compare(options, scratch):
    fire_clips(options, scratch)
    (scratch / "quiet.csv").write_text("video,start,end\n")
    sources = {"quiet": options.quiet, "fires": scratch / "fires"}
    if options.distant:
        distant_clips(options, scratch)
        sources["distant"] = scratch / "distant"
    old_model = options.release_model or options.model
    sides = {
        "release": (release_code(options.release, scratch), [f"model={old_model}"]),
        "today, the release's model": (ROOT, [f"model={old_model}"]),
    }
    if options.release_model:
        sides["today, today's model"] = (ROOT, [f"model={options.model}"])
    rows = []
    for number, (side, (code, keys)) in enumerate(sides.items()):
        environment = os.environ | {"PYTHONPATH": str(code), "FIRESIGHT_CACHE": str(scratch / f"cache{number}")}
        scores = {}
        spent = {}
        for name, source in sources.items():
            out = scratch / f"{name}{number}"
            words = [side, *keys, f"source={source}", f"fires={scratch / name}.csv", f"out={out}"]
            spent[name] = worker(__file__, *words, env=environment)[1]
            scores[name] = json.loads((out / "alarm_scores.json").read_text())
        frames = spent["quiet"]["frames"] or scores["quiet"]["videos"][0]["inferred"]
        seconds = spent["quiet"]["seconds"]
        share = seconds / rows[0][2] if rows else 1.0
        delays = [describe_delays(scores[name]) for name in sources if name != "quiet"]
        rows.append([side, frames, seconds, share, scores["quiet"]["false_alarms"], *delays])
    header = ["", "frames inferred", "CPU seconds", "of the release's", "false alarms", "seconds to each fire's alarm"]
    table(f"watch on {options.quiet.name}", [*header, "to each distant one's"][: len(rows[0])], rows)


def describe_delays(scores):
    delays = [delay for video in scores["videos"] for delay in video["seconds_to_alarm"]]
    return " ".join("missed" if delay is None else f"{delay:.1f}" for delay in delays)


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        measure(*sys.argv[2:])
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--release", default=RELEASE, help="a git ref, or a folder with its code")
    parser.add_argument("--release-model", type=Path, help="an export of the release's, if it can't read --model")
    parser.add_argument("--fire", type=Path, required=True, help="a video with 28 s of fire from its start")
    parser.add_argument("--quiet", type=Path, required=True, help="a fixed camera's video without")
    parser.add_argument("--clips", type=int, default=len(CLIPS), choices=range(1, len(CLIPS) + 1))
    parser.add_argument(
        "--distant", type=Path, nargs="+", metavar="PHOTO", help="of fires, to be shrunk into 4K frames"
    )
    with tempfile.TemporaryDirectory() as temporary:
        compare(parser.parse_args(), Path(temporary))
