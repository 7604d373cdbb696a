"""`config=FILE`: a YAML of keys, or the run.json of an earlier run."""

from pathlib import Path
from typing import Any

import yaml

from pipeline.config.values import Given
from pipeline.errors import InputError
from pipeline.files import RUN_RECORD, read_text
from pipeline.runs import RunRecord
from pipeline.stored import read_document

MAX_VALUES = 100_000  # aliases can make a short file stand for any number
NOT_REPEATED = ("out", "config", "resume", "shard")
NULL, MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


def read_config(path: Path, command: str) -> Given:
    if path.is_dir():
        path = path / RUN_RECORD
    if not path.is_file():
        raise InputError(f"config={path} doesn't exist. Give a YAML file of keys, or an earlier run's {RUN_RECORD}.")
    if path.suffix.lower() == ".json":
        return from_record(read_document(path, RunRecord), path, command)
    return _from_yaml(path)


def from_record(record: RunRecord, path: Path, command: str) -> Given:
    if record.command != command:
        raise InputError(f"{path} was made by `firesight {record.command}`, not `{command}`.")
    return Given({key: value for key, value in record.config.items() if key not in NOT_REPEATED}, path)


def _from_yaml(path: Path) -> Given:
    """Every value is kept as its text, since only the key's type can tell whether `1.10` or `no` is more than that."""
    given = Given({}, path, {}, path.absolute().parent)

    def plain(node: yaml.Node, place: str) -> Any:
        given.lines.setdefault(place, node.start_mark.line + 1)
        if len(given.lines) > MAX_VALUES:
            raise InputError(f"{path} is over the limit of {MAX_VALUES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, f"{place}[{at}]") for at, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return mapping(node, place)
        return None if node.tag == NULL else node.value

    def mapping(node: yaml.MappingNode, place: str) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            inner = f"{place}.{key.value}" if place else str(key.value)
            given.lines[inner] = key.start_mark.line + 1
            if key.tag == MERGE and isinstance(value, yaml.MappingNode):
                merged |= mapping(value, place)
            elif str(key.value) in own:
                raise given.refusal(inner, f"{key.value} stands twice. Delete one.")
            else:
                own[str(key.value)] = plain(value, inner)
        return merged | own

    try:
        root = yaml.compose(read_text(path).expandtabs(2), yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path} holds no keys. Write one on each line as `key: value`, such as `imgsz: 320`.")
        given.values.update(mapping(root, ""))
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it can't be parsed")
        raise InputError(f"{path}, line {mark.line + 1 if mark else 1}: not valid YAML: {problem}.") from None
    return given
