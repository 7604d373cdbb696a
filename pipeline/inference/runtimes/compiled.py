"""Keeps OpenVINO's compiled networks between commands, since compiling is a third of a one-image `detect`.

OpenVINO's own cache would do, but it is never pruned, and it runs a damaged entry as it is.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.files import cache_folder, file_digest, write_whole

MOST_ENTRIES = 16
DIGEST_BYTES = 32  # an entry starts with the SHA-256 of the rest


def compile_once(core: Any, network: Any, xml: Path, settings: dict[str, object]) -> Any:
    """`core.compile_model` for the network that was read from `xml`. It works without a usable cache too."""
    machine = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    version = core.get_versions("CPU")["CPU"].build_number
    key = repr([file_digest(xml), file_digest(xml.with_suffix(".bin")), settings, machine, version])
    name = f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.blob"
    with suppress(OSError, RuntimeError):
        entry = (cache_folder("compiled") / name).read_bytes()
        if hashlib.sha256(entry[DIGEST_BYTES:]).digest() == entry[:DIGEST_BYTES]:
            return core.import_model(entry[DIGEST_BYTES:], "CPU", settings)
    compiled = core.compile_model(network, "CPU", settings)
    with suppress(OSError):
        blob = compiled.export_model().getvalue()
        folder = cache_folder("compiled")
        write_whole(folder / name, hashlib.sha256(blob).digest() + blob)
        for old in sorted(folder.glob("*.blob"), key=lambda path: path.stat().st_mtime)[:-MOST_ENTRIES]:
            old.unlink()
    return compiled
