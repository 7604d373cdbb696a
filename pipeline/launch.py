"""Runs a request: once, as shards, or as a sweep, the last two through Hydra's launcher."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from pipeline.config.request import Request, hydra_errors, our_configs
from pipeline.config.words import quoted
from pipeline.errors import CheckFailed, InputError, describe
from pipeline.privacy import redact, redact_value, silence_libraries
from pipeline.runs import Result, Show, start_run

SWEPT = ("train", "run", "evaluate")
FULL_INSTALL = "pip install -c constraints.txt ."


@dataclass(frozen=True)
class Output:
    """Where results and logs go. It travels with each job, since a launcher may start that in another process."""

    show: Show = lambda result: None
    logs: Callable[[], AbstractContextManager[None]] = nullcontext


@dataclass(frozen=True)
class Job:
    name: str
    overrides: list[str]
    figures: dict[str, float | None] = field(default_factory=dict)
    problem: str = ""
    check_failed: bool = False


@dataclass(frozen=True, kw_only=True)
class Sweep(Result):
    jobs: list[Job]  # best first

    def table(self) -> tuple[list[str], list[list[Any]]]:
        shared = set.intersection(*(set(job.overrides) for job in self.jobs))
        columns = list(dict.fromkeys(key for job in self.jobs for key in job.figures))
        rows = []
        for rank, job in enumerate(self.jobs, 1):
            settings = " ".join(one.removeprefix("++options.") for one in job.overrides if one not in shared)
            rows.append([rank, job.name, settings, *map(job.figures.get, columns), job.problem])
        return ["rank", "job", "settings", *columns, "problem"], rows

    def check(self) -> None:
        if failed := [job for job in self.jobs if job.problem]:
            kind = CheckFailed if all(job.check_failed for job in failed) else InputError
            raise kind(f"{len(failed)} of {len(self.jobs)} jobs failed.")


def stage(command: str) -> Any:
    """The command's module, which has `Config` and `main(config, run)`."""
    silence_libraries()
    with _naming_the_install(command):
        return importlib.import_module(f"pipeline.stages.{command}")


def launch(request: Request, output: Output) -> Any:
    config, keys = request.resolve()
    shards = getattr(config, "shards", 1)
    if getattr(config, "shard", None) is not None:
        raise InputError("shard= is set by the launcher. Give shards=N alone.")
    if shards == 1 and any(word.lstrip("+").startswith(("hydra.", "hydra/")) for word in request.overrides):
        raise InputError("Hydra's own keys take effect only with --multirun or shards=. For the folder, use out=.")
    with _naming_the_install(request.command), start_run(request.command, config.out, keys, output.show) as run:
        if shards > 1:
            sharded = replace(request, overrides=[*request.overrides, f"shard=range({shards})"])
            for job in _multirun(sharded, run.out / "shards", output):
                if job.problem:
                    raise InputError(f"Shard {job.name}: {job.problem}")
        result = stage(request.command).main(config, run)
        run.show(result)
        result.check()
    return result


def sweep(request: Request, output: Output) -> Sweep:
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
    from hydra.core.override_parser.overrides_parser import OverridesParser

    from pipeline.report.tables import write_csv

    if request.command not in SWEPT:
        raise InputError(f"--multirun ranks runs of train, run or evaluate, not {request.command}.")
    with hydra_errors():
        choices = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(list(request.overrides)), None)
    # A bad value is refused before the first job.
    configs = [replace(request, overrides=overrides).resolve()[0] for overrides in choices[0]]
    if any(getattr(config, "resume", None) or getattr(config, "shards", 1) > 1 for config in configs):
        raise InputError("resume= and shards= don't go with --multirun.")
    with start_run("sweep", configs[0].out, {}, output.show) as run:
        jobs = _multirun(request, run.out, output)
        jobs.sort(key=lambda job: -(next(iter(job.figures.values()), None) or -1))
        result = Sweep(out=run.out, jobs=jobs)
        write_csv(run.out / "sweep.csv", *result.table())
        run.show(result)
        result.check()
    return result


def _multirun(request: Request, folder: Path, output: Output) -> list[Job]:
    texts = [str(value) for value in request.given.values.values()]
    if any(redact_value(text) != text for text in texts):
        raise InputError("A launcher writes its jobs' keys to files. Give the password as ${oc.env:NAME}.")
    quiet = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]
    overrides = [*request.overrides, *quiet, f"hydra.sweep.dir={quoted(str(folder.absolute()))}"]
    job = partial(_job, request, output)
    with our_configs():
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        batches = hydra.multirun(request.command, job, overrides, with_log_configuration=False)
    return [done.return_value for batch in batches for done in batch]


def _job(request: Request, output: Output, composed: DictConfig) -> Job:
    """One job, perhaps on another machine. Its failure is a row of the table, and doesn't stop the others."""
    folder = Path(HydraConfig.get().runtime.output_dir)
    job = Job(folder.name, list(HydraConfig.get().overrides.task))
    try:
        config, keys = replace(request, overrides=job.overrides).resolve(composed)
        with (
            output.logs(),
            _naming_the_install(request.command),
            start_run(request.command, folder, keys, output.show) as run,
        ):
            result = stage(request.command).main(replace(config, out=folder), run)
            job = replace(job, figures=result.figures())
            run.show(result)
            result.check()
    except (InputError, OSError, CheckFailed) as error:
        return replace(job, problem=redact(describe(error)), check_failed=isinstance(error, CheckFailed))
    return job


@contextmanager
def _naming_the_install(command: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "pipeline"):
            raise
        raise InputError(
            f"This {command} needs {package}, which isn't installed. The light install scores, detects and watches "
            f"with an export folder. For everything else, run this in the Firesight folder: {FULL_INSTALL}"
        ) from None
    except ImportError as error:
        if not str(error).startswith(("libGL", "libgthread", "libglib", "libxcb")):
            raise
        raise InputError(f"OpenCV can't load ({error}). On Debian: apt-get install libgl1 libglib2.0-0") from None
