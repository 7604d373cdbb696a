"""From all that was asked, to a command's typed config.

From the weakest up: the defaults in conf/, an interrupted run or a config file, and the keys given directly. A preset
counts as the keys that it sets, just below the other keys from the same place.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.files import from_record, read_config
from pipeline.config.hints import key_types
from pipeline.config.values import FROM_ENVIRONMENT, Given, recorded
from pipeline.errors import InputError, suggestion
from pipeline.files import RUN_RECORD
from pipeline.privacy import HIDDEN
from pipeline.runs import read_record

Kind = TypeVar("Kind")
CARRIER = "FIRESIGHT_VALUE_"  # variables that take typed secrets past Hydra, which would write them to its files
_VARIABLE = re.compile(r"\$\{oc\.env:\s*(\w+)\s*\}")


@dataclass(frozen=True)
class Request:
    command: str
    kind: type  # the command's Config
    overrides: Sequence[str] = ()  # from the command line, in Hydra's grammar
    given: Given = field(default_factory=Given)  # from Python

    def resolve(self, composed: DictConfig | None = None) -> tuple[Any, dict[str, Any]]:
        """The typed config, and its keys as run.json records them. A launcher's job comes already `composed`."""
        with hydra_errors():
            typed = dict(override.lstrip("+").split("=", 1) for override in self.overrides)
            direct = self._preset(typed.get("preset")) | self._flat(self.given)
            if composed is None:
                composed = compose_config(self.command, self.overrides)
            base = _flattened(OmegaConf.to_container(composed))
            direct |= {key: value for key, value in base.items() if key in typed}
            earlier, forced = self._earlier(direct)
            if "preset" in typed or "preset" in self.given.values:
                earlier.values.pop("preset", None)
            chosen = self._flat(earlier) | direct | forced
        values = base | chosen

        def source_of(key: str) -> Given:
            return self.given if key in direct else earlier

        references: dict[str, str] = {}
        for key, value in values.items():
            if value == MISSING and key not in chosen:
                raise InputError(f"Missing {key}=. See firesight {self.command} --help for examples.")
            values[key] = _looked_up(value, key, source_of(key), references)
        try:
            config = _converted(_nested(values, self.kind), self.kind)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            place, problem = _problem(error, values, self.kind)
            raise source_of(re.split(r"\W", place)[0]).refusal(place, problem) from None
        return config, recorded(config, self.kind, references)

    def _earlier(self, direct: dict[str, Any]) -> tuple[Given, dict[str, Any]]:
        """The keys of a config file or of an interrupted run, and those that resuming sets."""
        path = direct.get("resume") or direct.get("config")
        if not path:
            return Given(), {}
        path = Path(_looked_up(path, "config", self.given, {})).expanduser()
        if not direct.get("resume"):
            given = read_config(path, self.command)
            if given.values.get("resume") or given.values.get("config"):
                key = "resume" if given.values.get("resume") else "config"
                raise given.refusal(key, f"{key}= can't stand in a config file. Give it on the command line.")
            return given, {}
        out = path.parent if path.name == "last.pt" else path
        if not (out / RUN_RECORD).is_file():
            raise InputError(f"resume={path} is not a run: it has no {RUN_RECORD}. Give the run's folder.")
        record = read_record(out)
        if record.finished:
            raise InputError(f"{out} is finished, so there is nothing to resume. To train on, give model={out}.")
        changeable = getattr(self.kind, "CHANGEABLE_ON_RESUME", ())
        for key in direct:
            if key not in ("resume", *changeable):
                raise InputError(
                    f"A resumed run keeps its settings, so {key.removeprefix('options.')}= can't be given. "
                    f"These may change: {', '.join(changeable)}."
                )
        return from_record(record, out / RUN_RECORD, self.command), {"out": str(out), "resume": str(out)}

    def _flat(self, given: Given) -> dict[str, Any]:
        """Checked keys with fitted values. Each of Ultralytics' options is a key `options.NAME`."""
        types = key_types(self.kind)
        preset: dict[str, Any] = {}
        flat = {}
        for typed, value in _flattened(given.values).items():
            try:
                key = legal_key(self.command, self.kind, typed)
                if key == "preset":
                    preset = self._preset(value)
                    continue
            except InputError as error:
                raise given.refusal(typed, str(error)) from None
            flat[key] = given.fitted(value, types[key], key) if key in types else _option(value)
        return preset | flat

    def _preset(self, name: str | None) -> dict[str, Any]:
        if name in (None, "null"):
            return {}
        presets = sorted(path.name.removesuffix(".yaml") for path in (files("pipeline.conf") / "preset").iterdir())
        if str(name).lower() not in presets:
            raise InputError(f"preset={name} is unknown. Choose from {', '.join(presets)}.")
        return _flattened(OmegaConf.to_container(compose_config(f"preset/{name.lower()}")))


def legal_key(command: str, kind: type, key: str) -> str:
    """The key's place in the config, or a refusal that offers the closest one."""
    known = list(key_types(kind))
    if "options" in known:
        from pipeline.yolo.options import INSTEAD, TRAINING_OPTIONS

        if key == "options":
            raise InputError("Give each of Ultralytics' options as a key of its own, such as lr0=0.001.")
        key = key.removeprefix("options.")
        if key not in known and (key in TRAINING_OPTIONS or key in INSTEAD):
            return f"options.{key}"
        known += ["preset", *TRAINING_OPTIONS]
    if key not in known:
        raise InputError(f"{command} has no key {key!r}.{suggestion(key, known)} See firesight {command} --help.")
    return key


def defaults(command: str, kind: type[Kind], **changes: Any) -> Kind:
    """A command's config as conf/ gives it, with these changes: for a stage that runs another."""
    return Request(command, kind, given=Given(changes)).resolve()[0]


@contextmanager
def our_configs() -> Iterator[None]:
    """Points Hydra at conf/. A caller's own Hydra application gets its state back afterwards."""
    state = GlobalHydra.instance()
    theirs = state.hydra
    ours = theirs and any(source.path == "pipeline.conf" for source in theirs.config_loader.get_sources())
    if not ours:
        state.hydra = None
    try:
        with nullcontext() if ours else initialize_config_module("pipeline.conf", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs


def compose_config(name: str, overrides: Sequence[str] = ()) -> DictConfig:
    with our_configs():
        return compose(name, list(overrides))


@contextmanager
def hydra_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        first = str(error).strip().splitlines()[0].strip()
        if wrong := getattr(error, "override", None):
            raise InputError(f"{wrong} can't be read: {first}") from None
        options = getattr(error, "options", None)
        raise InputError(f"{first}. Choose from {', '.join(options)}." if options else f"{first}.") from None


def _flattened(values: Any) -> dict[str, Any]:
    if not isinstance(values.get("options"), dict):
        return values
    options = {f"options.{key}": value for key, value in values["options"].items()}
    return {key: value for key, value in values.items() if key != "options"} | options


def _nested(values: dict[str, Any], kind: type) -> dict[str, Any]:
    if "options" not in key_types(kind):
        return values
    options = {key.removeprefix("options."): value for key, value in values.items() if key.startswith("options.")}
    return {key: value for key, value in values.items() if not key.startswith("options.")} | {"options": options}


def _option(value: Any) -> Any:
    """One of Ultralytics' options has no type of ours, so its text is read as on the command line."""
    if isinstance(value, list | tuple):
        return [_option(item) for item in value]
    if isinstance(value, str) and FROM_ENVIRONMENT not in value:
        return OmegaConf.from_dotlist([f"value={value}"]).value
    return value


def _looked_up(value: Any, place: str, source: Given, references: dict[str, str]) -> Any:
    """With each `${oc.env:NAME}` replaced. `references` gains what each text was written as."""
    if isinstance(value, list):
        return [_looked_up(item, f"{place}[{at}]", source, references) for at, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: _looked_up(item, f"{place}.{key}", source, references) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if HIDDEN in value and source.file and not source.folder:
        key = re.split(r"\W", place)[0]
        raise source.refusal(place, f"{place} held a secret, which is never recorded. Give {key}= again.")
    if FROM_ENVIRONMENT not in value:
        return value
    for name in _VARIABLE.findall(value):
        if name not in os.environ:
            raise source.refusal(place, f"{place} needs the environment variable {name}, which is not set.")
    try:
        text = OmegaConf.create({"value": value}).value
    except OmegaConfBaseException:
        raise source.refusal(place, f"{place} can't be read. Write a variable as ${{oc.env:NAME}}.") from None
    if _VARIABLE.fullmatch(value) and CARRIER not in value:  # text around a variable may be a password itself
        references[text] = value
    return text


def _converted(values: dict[str, Any], kind: type) -> Any:
    def path(_: type, value: Any) -> Path:
        if not isinstance(value, str) or not value:
            raise ValueError("expected a path")
        return Path(value).expanduser()

    return msgspec.convert(values, kind, strict=False, dec_hook=path)


def _problem(error: msgspec.ValidationError, values: dict[str, Any], kind: type) -> tuple[str, str]:
    """The place of a wrong value, and a sentence on it."""
    problem, _, place = str(error).replace("`", "").partition(" - at $.")
    key = re.split(r"\W", place)[0]
    if not key:
        return "", problem
    hint = key_types(kind)[key]
    if problem.startswith("Invalid enum") and (choices := re.findall("'(.+?)'", str(hint))):
        problem = f"choose from {', '.join(choices)}"
    if place != key or isinstance(values[key], dict):  # its other parts may be secrets
        return place, f"{place} is not valid: {problem}."
    return place, f"{key}={recorded(values[key], hint, {})} is not valid: {problem}."
