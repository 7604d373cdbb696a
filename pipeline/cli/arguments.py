"""From words as users type them, through Hydra, to a typed config.

Hydra's grammar refuses or rewrites many real paths, so every text value is quoted before it sees them.
"""

import os
import re
from collections.abc import Sequence
from typing import Any, get_args, get_origin

import msgspec
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from pipeline.cli.usage import keys, suggestion
from pipeline.config.keys import Settings, decode_path, is_text
from pipeline.errors import InputError
from pipeline.privacy import redact
from pipeline.yolo.options import INSTEAD, TRAINING_OPTIONS

# Quoted text, a URL whose password may hold commas, or anything up to a comma that is outside ${...}.
_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|\w+://(?:(?!://).)*@[^,]*|(?:\$\{[^}]*\}|[^,])+)""")


def to_overrides(command: str, kind: type[Settings], words: Sequence[str], sweeping: bool) -> list[str]:
    types = {field.name: field.type for field in msgspec.structs.fields(kind)}
    known = [row[0] for row in keys(command)]
    overrides, lists = [], dict[str, list[str]]()
    for word in words:
        name, equals, value = word.partition("=")
        key = name.lstrip("+")
        if not equals or key.startswith("-"):
            raise InputError(f"{word!r} is not key=value. Quote a value with spaces; see firesight {command} --help.")
        if key.startswith(("hydra.", "hydra/")) or (key == "preset" and key in known):
            overrides.append(word)
        elif (
            "options" in types
            and key not in types
            and (key in (*TRAINING_OPTIONS, *INSTEAD) or key.startswith("options."))
        ):
            overrides.append(f"++options.{key.removeprefix('options.')}={value}")
        elif key not in known:
            more = TRAINING_OPTIONS if "options" in types else ()
            raise InputError(
                f"{command} has no key {key!r}.{suggestion(key, [*known, *more])} See firesight {command} --help."
            )
        elif key == "options":
            raise InputError("Give each of Ultralytics' options as a key of its own, such as lr0=0.001.")
        elif not is_text(types[key]) or (value == "null" and type(None) in get_args(types[key])):
            overrides.append(f"{key}={value}")
        elif get_origin(types[key]) is list and not (sweeping and value[:1] not in "[{"):
            lists.setdefault(key, []).extend(_items(value))  # a shell turns key={a,b} into key=a key=b
        else:
            choices = _items(value) if sweeping and value[:1] != "[" else [value]
            pattern = "[{}]" if get_origin(types[key]) is list else "{}"
            overrides.append(f"{key}={','.join(pattern.format(quoted(choice)) for choice in choices)}")
    return overrides + [f"{key}=[{','.join(map(quoted, items))}]" for key, items in lists.items()]


def _items(value: str) -> list[str]:
    """`[a,b]`, `{a,b}` or `a,b` as a list. An existing path, or a lone URL, is one item whatever it holds."""
    bracketed = value[:1] + value[-1:] in ("[]", "{}")
    if os.path.exists(os.path.expanduser(value)) or (value.count("://") == 1 and not bracketed):
        return [value]
    items = _ITEM.findall(value[1:-1] if bracketed else value)
    return [item[1:-1] if item[0] == item[-1] in "'\"" else item.strip() for item in items]


def quoted(text: str) -> str:
    """Text that Hydra hands back unchanged, but for `${oc.env:NAME}`, which it looks up."""
    if "${oc.env:" not in text and (redact(text) != text or "${" in text or text == "???"):
        # By way of the environment, a password stays out of Hydra's files and errors.
        name = f"FIRESIGHT_VALUE_{sum(key.startswith('FIRESIGHT_VALUE_') for key in os.environ)}"
        os.environ[name], text = text, f"${{oc.env:{name}}}"
    return QuotedString(text, Quote.single).with_quotes()


def typed(config: DictConfig, kind: type[Settings]) -> Any:
    if missing := sorted(key for key in config if key != "hydra" and OmegaConf.is_missing(config, str(key))):  # type: ignore[type-var]
        raise InputError(f"Missing {' and '.join(f'{key!s}=' for key in missing)}. See --help for examples.")
    values: Any = OmegaConf.to_container(config, resolve=True)
    try:
        return msgspec.convert(values, kind, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        key = re.split(r"\W", place)[0]
        if problem.startswith("Invalid enum"):
            hint = next(field.type for field in msgspec.structs.fields(kind) if field.name == key)
            problem = "choose from " + ", ".join(re.findall("'(.+?)'", str(hint)))
        raise InputError(f"{key}={values[key]} is not valid: {problem.replace('`', '')}." if key else problem) from None
