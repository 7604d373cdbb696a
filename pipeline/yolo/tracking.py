"""`tracker=`: a run's settings, epochs and final scores, in TensorBoard or MLflow. Nothing is logged unasked."""

import logging
import math
import os
import time
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from pipeline.errors import InputError
from pipeline.files import read_text, write_whole
from pipeline.privacy import redact

TrackerName = Literal["tensorboard", "mlflow"]
EXPERIMENT = "firesight"
INSTALL = 'pip install -c constraints.txt ".[track]"'
MLFLOW_RUN = "mlflow_run.txt"  # its id, so that a resumed run and a DDP worker add to the same one
MLFLOW_SETTINGS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}  # its own take minutes
log = logging.getLogger(__name__)


class Tracker:
    """For the run in `out`. Without a `name` it does nothing."""

    def __init__(self, name: TrackerName | None, out: Path) -> None:
        if name and not find_spec(name):
            raise InputError(f"tracker={name} needs {name}. Run this in the Firesight folder: {INSTALL}")
        if name == "mlflow":
            os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
            for key, value in MLFLOW_SETTINGS.items():
                os.environ.setdefault(key, value)
        self._name = name
        self._writer: Any = None
        self._out = out
        self._has_failed = False

    def start(self, settings: Mapping[str, object]) -> None:
        """Refuses a server that can't be reached, while no work is lost by it."""
        if self._name != "mlflow" or (self._out / MLFLOW_RUN).exists():
            return
        try:
            from mlflow.entities import Param

            client = self._mlflow()
            known = client.get_experiment_by_name(EXPERIMENT)
            experiment = known.experiment_id if known else client.create_experiment(EXPERIMENT)
            run = client.create_run(experiment, run_name=self._out.absolute().name).info.run_id
            client.log_batch(run, params=[Param(key, str(value)) for key, value in settings.items()])
        except Exception as error:  # its own kinds, and those of each store
            raise InputError(f"MLflow can't start a run: {_reason(error)}. Check MLFLOW_TRACKING_URI.") from None
        write_whole(self._out / MLFLOW_RUN, run)

    def log(self, figures: Mapping[str, float | None], epoch: int, is_final: bool = False) -> None:
        """A failure is noted once, and never stops training."""
        known = {key: float(value) for key, value in figures.items() if value is not None and math.isfinite(value)}
        try:
            if self._name == "tensorboard":
                self._to_tensorboard(known, epoch)
            elif self._name == "mlflow":
                self._to_mlflow(known, epoch, is_final)
        except Exception as error:
            if not self._has_failed:
                log.warning("%s missed some figures: %s. The run's files have them all.", self._name, _reason(error))
            self._has_failed = True

    def _to_tensorboard(self, figures: Mapping[str, float], epoch: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if self._writer is None:
            self._writer = SummaryWriter(str(self._out / "tensorboard"))
        for key, value in figures.items():
            self._writer.add_scalar(key, value, epoch)
        self._writer.flush()

    def _to_mlflow(self, figures: Mapping[str, float], epoch: int, is_final: bool) -> None:
        from mlflow.entities import Metric

        client = self._mlflow()
        run = read_text(self._out / MLFLOW_RUN)
        now = int(time.time() * 1000)
        client.log_batch(run, metrics=[Metric(key, value, now, epoch) for key, value in figures.items()])
        if is_final:
            client.set_terminated(run)

    def _mlflow(self) -> Any:
        from mlflow import MlflowClient

        if address := os.environ.get("MLFLOW_TRACKING_URI"):
            return MlflowClient(address)
        os.environ["MLFLOW_ALLOW_FILE_STORE"] = "true"
        return MlflowClient((self._out / "mlruns").absolute().as_uri())


def _reason(error: Exception) -> str:
    return redact(str(error)).partition("\n")[0][:200].rstrip(".")
