"""Runs a command: once, as a sweep, or as shards, the last two through Hydra's launcher."""

import importlib
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from pipeline.cli import describe
from pipeline.cli.arguments import quoted, to_overrides, typed
from pipeline.config.keys import Settings
from pipeline.errors import CheckFailed, InputError
from pipeline.privacy import redact
from pipeline.runs import Run, resumed_settings, start_run

SWEEP_FLAGS = ("--multirun", "-m")


def _stage(command: str) -> Any:
    return importlib.import_module(f"pipeline.stages.{command}")


def launch(command: str, words: Sequence[str]) -> None:
    stage, sweeping = _stage(command), any(flag in words for flag in SWEEP_FLAGS)
    words = [word for word in words if word not in SWEEP_FLAGS]
    overrides = to_overrides(command, stage.Config, words, sweeping)
    with initialize_config_module("pipeline.conf", version_base="1.3"):
        if sweeping:
            _sweep(command, overrides)
            return
        config = _compose(command, overrides)
        if getattr(config, "resume", None):
            config = resumed_settings(command, config, [word.partition("=")[0] for word in words])
        sharded = getattr(config, "shards", 1) > 1
        if getattr(config, "shard", None) is not None:
            raise InputError("shard= is set by the launcher. Give shards=N alone.")
        if not sharded and any(word.lstrip("+").startswith(("hydra.", "hydra/")) for word in words):
            raise InputError("Hydra's own keys take effect only with --multirun or shards=. For the folder, use out=.")
        with start_run(command, config) as run:
            if sharded:
                shards = [*overrides, f"shard=range({config.shards})"]
                for result in _multirun(command, shards, run.out / "shards"):
                    if "error" in result:
                        raise InputError(f"Shard {result['job']}: {result['error']}")
            stage.main(config, run)


def _compose(command: str, overrides: Sequence[str]) -> Any:
    try:
        return typed(compose(command, list(overrides)), _stage(command).Config)
    except (HydraException, OmegaConfBaseException) as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        wrong = getattr(error, "override", None)
        options = f" Choose from {', '.join(found)}." if (found := getattr(error, "options", None)) else ""
        raise InputError(f"{wrong} can't be read: {lines[0]}" if wrong else f"{lines[0]}.{options}") from None


def _multirun(command: str, overrides: Sequence[str], folder: Path) -> list[dict[str, Any]]:
    hydra = GlobalHydra.instance().hydra
    assert hydra is not None
    quiet = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]
    place = f"hydra.sweep.dir={quoted(str(folder.absolute()))}"
    batches = hydra.multirun(command, partial(_job, command), [*overrides, *quiet, place], with_log_configuration=False)
    return [job.return_value for batch in batches for job in batch]


def _job(command: str, composed: DictConfig) -> dict[str, Any]:
    """One job, perhaps on another machine. Its failure is a row of the table, and doesn't stop the others."""
    from msgspec.structs import replace

    stage, folder = _stage(command), Path(HydraConfig.get().runtime.output_dir)
    result: dict[str, Any] = {"job": folder.name, "overrides": list(HydraConfig.get().overrides.task)}
    try:
        config = replace(typed(composed, stage.Config), out=folder)
        with start_run(command, config) as run:
            result["figures"] = run.figures
            stage.main(config, run)
    except (InputError, OSError, CheckFailed) as error:
        result |= {"error": redact(describe(error)), "check_failed": isinstance(error, CheckFailed)}
    return result


def _sweep(command: str, overrides: Sequence[str]) -> None:
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
    from hydra.core.override_parser.overrides_parser import OverridesParser

    if command not in ("train", "run", "evaluate"):
        raise InputError(f"--multirun ranks runs of train, run or evaluate, not {command}.")
    try:
        jobs = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(list(overrides)), None)[0]
    except HydraException as error:
        raise InputError(f"The sweep can't be read: {str(error).splitlines()[0]}") from None
    configs = [_compose(command, job) for job in jobs]  # a bad value is refused before the first job
    if any(getattr(config, "resume", None) or getattr(config, "shards", 1) > 1 for config in configs):
        raise InputError("resume= and shards= don't go with --multirun.")
    with start_run("sweep", Settings(out=configs[0].out)) as run:
        _rank(_multirun(command, overrides, run.out), run)


def _rank(results: list[dict[str, Any]], run: Run) -> None:
    from pipeline.report.tables import print_table, write_csv

    shared = set.intersection(*(set(result["overrides"]) for result in results))
    columns = list(dict.fromkeys(key for result in results for key in result.get("figures", {})))
    results.sort(key=lambda result: -(next(iter(result.get("figures", {}).values()), None) or -1))
    rows = [
        [
            rank,
            result["job"],
            " ".join(re.sub(r"^\+\+options\.", "", one) for one in result["overrides"] if one not in shared),
            *(result.get("figures", {}).get(key) for key in columns),
            result.get("error", ""),
        ]
        for rank, result in enumerate(results, 1)
    ]
    header = ["rank", "job", "settings", *columns, "problem"]
    print_table(header, rows)
    write_csv(run.out / "sweep.csv", header, rows)
    if failed := [result for result in results if "error" in result]:
        kind = CheckFailed if all(result["check_failed"] for result in failed) else InputError
        raise kind(f"{len(failed)} of {len(results)} jobs failed.")
