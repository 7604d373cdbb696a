"""`teacher=`: whether training has one, and where its files are. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.yolo.encoder import EncoderUnavailable, find_encoder
from pipeline.yolo.options import BEYOND_OUR_BATCHES, in_use


@dataclass(frozen=True)
class TeacherChoice:
    folder: Path | None = None
    left_out: str | None = None  # why `auto` came to none


def choose_teacher(choice: str, is_needed: bool, options: Mapping[str, Any], second_look: str) -> TeacherChoice:
    """`choice` is auto, true, false or a folder. Only auto goes on without a teacher, unless one `is_needed`.

    Both use one encoder, so auto follows `second_look`: it takes that folder, or with false downloads nothing.
    """
    if choice == "false":
        return TeacherChoice()
    is_optional = choice == "auto" and not is_needed
    if obstacle := in_use(options, BEYOND_OUR_BATCHES):
        if is_optional:
            return TeacherChoice(left_out=f"Trained without the teacher, whose maps can't follow {obstacle}.")
        raise InputError(f"The teacher's maps can't follow {obstacle}. Leave that out, or give teacher=false.")
    source = second_look if choice == "auto" and second_look != "false" else choice
    try:
        return TeacherChoice(find_encoder(source, download=choice != "auto" or second_look != "false"))
    except EncoderUnavailable as error:
        if not is_optional:
            raise
        return TeacherChoice(left_out=f"Trained without the teacher, which costs some accuracy: {error}")
