"""`firesight COMMAND key=value ...`: exits 0 on success, 1 when a check fails, and 2 on bad input."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from pipeline import COMMANDS, __version__
from pipeline.cli.usage import command_help, overview
from pipeline.errors import CheckFailed, InputError, describe, suggestion
from pipeline.privacy import redact

CHECK_FAILED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
SWEEP_FLAGS = ("--multirun", "-m")


def program() -> int:
    """`main` as a whole process. Searching its many modules for garbage would be a fifth of a short command's time."""
    gc.disable()  # until the imports are done
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    command, *words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    if command in ("--help", "-h", "help", "--version"):
        print(f"firesight {__version__}" if command == "--version" else overview())
        return 0
    if command in COMMANDS and {"--help", "-h"} & set(words):
        print(command_help(command))
        return 0
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores; its idle ones would spin
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that files are closed, as for Ctrl-C
    try:
        _run(command, words)
    except CheckFailed as error:
        return _fail(f"Check failed: {error}", CHECK_FAILED)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return PIPE_CLOSED
    except (InputError, OSError) as error:
        return _fail(f"Error: {describe(error)}", BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _run(command: str, words: Sequence[str]) -> None:
    if command not in COMMANDS:
        raise InputError(f"There is no command {command!r}.{suggestion(command, COMMANDS)} See firesight --help.")
    from pipeline.cli.console import printing_logs
    from pipeline.cli.summaries import show
    from pipeline.config.request import Request
    from pipeline.config.words import to_overrides
    from pipeline.launch import Output, launch, stage, sweep

    kind = stage(command).Config
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    sweeping = any(flag in words for flag in SWEEP_FLAGS)
    overrides = to_overrides(command, kind, [word for word in words if word not in SWEEP_FLAGS], sweeping)
    start = sweep if sweeping else launch
    with printing_logs():
        start(Request(command, kind, overrides), Output(show, printing_logs))


def _fail(message: str, code: int) -> int:
    print(redact(message), file=sys.stderr)
    return code
