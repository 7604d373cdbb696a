"""`firesight COMMAND key=value ...`: exits 0 on success, 1 when a check fails, and 2 on bad input."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence

from pipeline import __version__
from pipeline.cli.usage import COMMANDS, command_help, overview, suggestion
from pipeline.errors import CheckFailed, InputError
from pipeline.privacy import redact, silence_libraries

INTERRUPTED = 130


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
    silence_libraries()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our own threads fill the cores; its idle ones would spin
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that files are closed, as for Ctrl-C
    try:
        if command not in COMMANDS:
            raise InputError(f"There is no command {command!r}.{suggestion(command, COMMANDS)} See firesight --help.")
        from pipeline.cli.jobs import launch

        launch(command, words)
    except CheckFailed as error:
        return _fail(f"Check failed: {error}", 1)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        return 141
    except (InputError, OSError) as error:
        return _fail(f"Error: {describe(error)}", 2)
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{place}The disk is full. Free some space, or choose another out=. What was written before is kept."
    return f"{place}{error.strerror or error}."


def _fail(message: str, code: int) -> int:
    print(redact(message), file=sys.stderr)
    return code
