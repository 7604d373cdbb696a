"""The commands as Python functions.

Each takes the keys that `firesight COMMAND --help` lists, as plain values: a list or a dict where the command line has
`[a,b]` or `{a:b}`, and a `Path` or text for a file. Each writes the same files as its command, and returns a frozen
result whose `out` is their folder. Nothing is printed: progress and notes go to the logger `pipeline`.

Bad input raises `pipeline.errors.InputError`. A failed check raises `pipeline.errors.CheckFailed`, once the files are
written.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.stages.collect import CollectResult
    from pipeline.stages.compare import CompareResult
    from pipeline.stages.crosscheck import CrosscheckResult
    from pipeline.stages.demo import DemoResult
    from pipeline.stages.detect import DetectResult
    from pipeline.stages.evaluate import EvaluateResult
    from pipeline.stages.export import ExportResult
    from pipeline.stages.prepare import PrepareResult
    from pipeline.stages.run import RunResult
    from pipeline.stages.teach import TeachResult
    from pipeline.stages.train import TrainResult
    from pipeline.stages.watch import WatchResult


def _call(command: str, keys: dict[str, Any]) -> Any:
    from pipeline.config.request import Request
    from pipeline.config.values import Given
    from pipeline.launch import Output, launch, stage

    return launch(Request(command, stage(command).Config, given=Given(keys)), Output())


def demo(**keys: Any) -> DemoResult:
    """Runs the whole pipeline offline, on generated scenes."""
    return _call("demo", keys)


def run(**keys: Any) -> RunResult:
    """Prepares, trains, exports, cross-checks and evaluates, in one folder with one report."""
    return _call("run", keys)


def prepare(**keys: Any) -> PrepareResult:
    """Reads a dataset, audits it, and stages a clean copy."""
    return _call("prepare", keys)


def train(**keys: Any) -> TrainResult:
    """Fine-tunes a detector. Ultralytics' options, such as `lr0`, are keys too."""
    return _call("train", keys)


def export(**keys: Any) -> ExportResult:
    """Makes the fastest form of a model that keeps its accuracy, and chooses its thresholds."""
    return _call("export", keys)


def detect(**keys: Any) -> DetectResult:
    """Finds fire in images, videos, a webcam or a stream."""
    return _call("detect", keys)


def watch(**keys: Any) -> WatchResult:
    """Watches cameras and raises alarms, until they end, `duration` passes or the caller is interrupted."""
    return _call("watch", keys)


def evaluate(**keys: Any) -> EvaluateResult:
    """Scores a model or saved predictions, and writes the report."""
    return _call("evaluate", keys)


def crosscheck(**keys: Any) -> CrosscheckResult:
    """Scores the boxes of Ultralytics' own val with our module."""
    return _call("crosscheck", keys)


def compare(**keys: Any) -> CompareResult:
    """Says whether one evaluated run beats another on the same images."""
    return _call("compare", keys)


def teach(**keys: Any) -> TeachResult:
    """Shows a model's second look what is and isn't fire on a site, and writes a new model."""
    return _call("teach", keys)


def collect(**keys: Any) -> CollectResult:
    """Picks the frames worth labelling from a site's footage, with the model's boxes to start from."""
    return _call("collect", keys)
