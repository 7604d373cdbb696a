"""What `evaluate` takes with its report and without, on simulated predictions."""

import argparse
import os
import shlex
import shutil
import tempfile
from pathlib import Path
from statistics import median

from bench_evaluate import SHAPES, generate
from common import FIRESIGHT, ROOT, run, table


def timed(program, folder, out, *keys):
    """Seconds on the clock, and of CPU."""
    shutil.rmtree(out, ignore_errors=True)
    files = f"labels={folder / 'labels.json'}", f"predictions={folder / 'predictions.json'}"
    before = sum(os.times()[2:4])
    seconds, _ = run([*program, "evaluate", *files, *keys, f"out={out}"])
    return seconds, sum(os.times()[2:4]) - before


def main(scratch, repeats, beside):
    programs = {"Firesight": FIRESIGHT} | ({beside: shlex.split(beside)} if beside else {})
    folders = {"five-classes": ROOT / "tests" / "cases" / "five-classes"}
    for number, (title, shape) in enumerate(list(SHAPES.items())[:2]):
        folders[title] = generate(scratch / str(number), *shape)
    rows = []
    for title, folder in folders.items():
        for report in ("false", "true"):
            for name, program in programs.items():
                times = [timed(program, folder, scratch / "out", f"report={report}") for _ in range(repeats)]
                plots = len(list((scratch / "out").glob("plots/*.png")))
                rows.append([title, report, name, plots, *map(median, zip(*times))])
    table("The whole command", ["case", "report", "program", "plots", "seconds", "CPU seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--beside", help="another firesight command to time, such as an earlier release's")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), **vars(parser.parse_args()))
