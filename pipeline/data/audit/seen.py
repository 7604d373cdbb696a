"""What a model has seen: small fingerprints of its training images, which are stored with it."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit import findings
from pipeline.data.audit.fingerprints import fingerprint, fingerprint_frames
from pipeline.data.audit.related import TRAITS, merged_by_traits, traits_of
from pipeline.data.staging import images_folder
from pipeline.errors import InputError
from pipeline.stored import require_version

FILE_NAME, VERSION = "seen.npz", 1


def _no_digests() -> Array:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True, eq=False)
class SeenImages:
    """Recognises the images that it was made from, also when they are saved again, resized, flipped or tilted.

    It holds no picture and no name: only coarse structure, 6x6 colours and hashes, about 250 bytes an image.
    """

    traits: Array = field(default_factory=lambda: np.zeros(0, TRAITS))
    files: Array = field(default_factory=_no_digests)  # short digests of images whose looks weren't recorded
    relatives: Array = field(default_factory=_no_digests)  # and of those that an audit found related to seen ones

    @classmethod
    def of_paths(cls, paths: Sequence[Path]) -> SeenImages:
        """Of these image files. Unreadable ones are left out."""
        prints = fingerprint(paths)
        return cls(_distinct(traits_of([path.name for path in paths], prints)[prints.readable]))

    @classmethod
    def of_frames(cls, frames: Iterable[Array]) -> SeenImages:
        """Of (height, width, 3) BGR frames."""
        prints = fingerprint_frames(frames)
        return cls(_distinct(traits_of([""] * len(prints.looks), prints)))

    @classmethod
    def of_training(cls, out: Path, paths: Sequence[Path]) -> SeenImages:
        """Of these staged training images, and of what the audit in `out` found to leak from them."""
        seen = cls.of_paths(paths)
        if not (out / findings.FILE_NAME).is_file():
            return seen
        audit = findings.read_audit(out)
        names = {path.name for path in paths}
        trained = {group for name, group in audit.groups["train"].items() if name.rpartition("/")[2] in names}
        leaking = [leak for leak in audit.leaks if audit.groups[leak.split][leak.file] in trained]
        relatives = fingerprint([images_folder(out, leak.split) / leak.file for leak in leaking])
        return cls(seen.traits, relatives=relatives.digest_numbers[relatives.readable])

    @classmethod
    def from_digests(cls, text: str) -> SeenImages:
        """From `trained_on`, which is all that earlier models have. It recognises only the very same files."""
        return cls(files=np.unique(np.array([int(word, 16) for word in text.split()], np.uint64)))

    def digests_text(self) -> str:
        """The value of `trained_on`."""
        return " ".join(f"{digest:012x}" for digest in self._digests().tolist())

    def _digests(self) -> Array:
        return np.union1d(self.files, self.traits["digest"][self.traits["digest"] > 0])

    def __len__(self) -> int:
        return len(self.traits) + len(self.files)

    def __or__(self, other: SeenImages) -> SeenImages:
        traits = _distinct(np.concatenate([self.traits, other.traits]))
        files = np.setdiff1d(np.union1d(self.files, other.files), traits["digest"])
        return SeenImages(traits, files, np.union1d(self.relatives, other.relatives))

    def known_by_digest(self, paths: Sequence[Path]) -> list[Path]:
        """Those among `paths` of which only the digest was recorded."""
        return [path for path, known in zip(paths, np.isin(fingerprint(paths).digest_numbers, self.files)) if known]

    def has_seen(self, paths: Sequence[Path]) -> Array:
        """(images,) whether each is related to a seen image, directly or through others among `paths`."""
        return self.related_to(traits_of([path.name for path in paths], fingerprint(paths)), np.arange(len(paths)))

    def related_to(self, traits: Array, groups: Array) -> Array:
        """`has_seen` for images with these TRAITS, which are already known to form `groups`, numbered from 0."""
        known = np.isin(traits["digest"], np.union1d(self._digests(), self.relatives))
        # The seen images start as group 0, so that none is compared with another.
        own = np.where(np.isin(groups, groups[known]), 0, groups + 1)
        seen = np.concatenate([np.zeros(1, TRAITS), self.traits])  # the blank one stands for `files`
        together, _ = merged_by_traits(np.pad(own, (len(seen), 0)), np.concatenate([seen, traits]))
        return together[len(seen) :] == together[0]

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        columns: dict[str, Any] = {name: self.traits[name] for name in TRAITS.names or ()}
        np.savez_compressed(buffer, version=VERSION, files=self.files, relatives=self.relatives, **columns)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, where: object) -> SeenImages:
        """`where` names the file in an error."""
        try:
            with np.load(io.BytesIO(content)) as stored:
                require_version(stored["version"].item(), VERSION, where)
                traits = np.zeros(len(stored["digest"]), TRAITS)
                for name in TRAITS.names or ():
                    traits[name] = stored[name]
                return cls(traits, stored["files"], stored["relatives"])
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, OSError, NotImplementedError):
            raise InputError(f"{where} is damaged: its record of seen images can't be read. Copy it again.") from None


def _distinct(traits: Array) -> Array:
    _, first = np.unique(traits.view(f"V{TRAITS.itemsize}"), return_index=True)
    return traits[np.sort(first)]
