"""The whole `train` command beside Ultralytics', with the same model, batch size and images seen."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import mean

from common import FIRESIGHT, peer_environment, run, table, worker

OURS = {
    "Firesight": [],
    "Firesight, no frozen layers": ["freeze=0"],
    "Firesight, no bf16": ["amp=false"],
    "Firesight, ordinary step": ["step=ordinary"],
}
PEERS = {"Ultralytics, defaults": 0, "Ultralytics, all cores": os.cpu_count()}


def peer_train(weights, data, imgsz, epochs, seed, threads, out):
    import torch
    from ultralytics import YOLO

    model = YOLO(weights)
    if int(threads):
        model.add_callback("on_pretrain_routine_end", lambda trainer: torch.set_num_threads(int(threads)))
    model.train(data=data, imgsz=int(imgsz), epochs=int(epochs), seed=int(seed), project=out, name="run")
    print(json.dumps(str(model.trainer.best)))


def main(scratch, weights, data, imgsz, epochs, seeds, only, keep):
    run([*FIRESIGHT, "prepare", f"data={data}", f"out={scratch / 'data'}"])
    staged = scratch / "data" / "data.yaml"
    results = {}
    for seed in seeds:
        for number, name in enumerate([*OURS, *PEERS]):
            if only and number not in only:
                continue
            out = scratch / f"{number}-{seed}"
            if name in OURS:
                keys = [f"model={weights}", f"data={data}", f"imgsz={imgsz}", f"epochs={epochs}", f"seed={seed}"]
                cold = os.environ | {"FIRESIGHT_CACHE": str(scratch / f"cache-{number}-{seed}")}
                seconds, _ = run([*FIRESIGHT, "train", *keys, *OURS[name], f"out={out}"], env=cold)
                best = out / "best.pt"
            else:
                settings = (weights, staged, imgsz, epochs, seed, PEERS[name], out)
                seconds, best = worker(__file__, *settings, env=peer_environment(scratch), cwd=scratch)
            run([*FIRESIGHT, "crosscheck", f"model={best}", f"data={staged}", f"out={out / 'val'}"])
            figures = json.loads((out / "val" / "crosscheck.json").read_text())["val"]
            results.setdefault(name, []).append((seconds, figures["map50"], figures["map"]))
            print(name, "seed", seed, results[name][-1], file=sys.stderr, flush=True)
            if keep and name == "Firesight" and seed == seeds[0]:
                shutil.copy(best, keep)
    means = {name: [mean(column) for column in zip(*rows)] for name, rows in results.items()}
    fastest = next(iter(means.values()))[0]
    rows = [[name, round(seconds), f"{seconds / fastest:.2f}x", *scores] for name, (seconds, *scores) in means.items()]
    table(
        f"{data}, {imgsz} px, {epochs} epochs, seeds {seeds}", ["", "seconds", "ratio", "test mAP50", "mAP50-95"], rows
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        peer_train(*sys.argv[2:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        for option in ("weights", "data"):
            parser.add_argument(f"--{option}", type=lambda text: Path(text).resolve(), required=True)
        parser.add_argument("--imgsz", type=int, default=320)
        parser.add_argument("--epochs", type=int, default=15)
        parser.add_argument("--seeds", type=int, nargs="+", default=[0])
        parser.add_argument("--only", type=int, nargs="+", help=f"rows to run: {dict(enumerate([*OURS, *PEERS]))}")
        parser.add_argument("--keep", type=Path, help="where to save Firesight's first model")
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary), **vars(parser.parse_args()))
