"""Says what a path holds instead of labels that can be read."""

from collections import Counter
from pathlib import Path

from pipeline.data.formats import FORMATS
from pipeline.data.formats.base import head
from pipeline.data.formats.foreign import PREDICTIONS, foreign_format, may_be_labels
from pipeline.data.layout.class_lists import is_class_list
from pipeline.data.layout.folders import place_of
from pipeline.data.layout.listing import Listing, by_folder
from pipeline.data.meanings import Meaning, meaning_of
from pipeline.errors import InputError, examples

SAMPLED_FILES = 200
_TITLES = [one.title for one in FORMATS]
_EXPORT = f"Export the boxes as {', '.join(_TITLES[:-1])} or {_TITLES[-1]}."


def unreadable_file(path: Path) -> InputError:
    """For a file that no format recognises."""
    title = foreign_format(path)
    if title == PREDICTIONS:
        return InputError(f"{path} is {title}, not labels. Are labels= and predictions= swapped?")
    if title:
        return InputError(f"{path} is {title}, and can't be read as labels. {_EXPORT}")
    if may_be_labels(path):
        return InputError(f"{path} is in no label format that is known. {_EXPORT}")
    return InputError(f"{path} is not a dataset. Give a folder, a zip, a data.yaml or a label file.")


def no_labels(path: Path, listing: Listing) -> InputError:
    """For a folder in which no image has labels. Only bare images, in no folder named like fire, may be negatives."""
    recognised = [file for files in listing.labels.values() for file in files]
    others = [file for file in listing.others if not listing.is_paperwork(file) and not is_class_list(file)]
    unknown = [file for file in (*others, *recognised) if file.is_file()]
    for file in unknown[:SAMPLED_FILES]:
        if foreign_format(file):
            return unreadable_file(file)
    if not listing.images:
        if listing.runs:
            return InputError(f"{path} holds Firesight's results, such as {listing.runs[0]}. Name one, or a list.")
        held = f", only {examples(unknown)}" if unknown else ""
        return InputError(f"{path} holds no images and no labels that can be read{held}.")
    folders = {folder: meaning_of(place_of(folder)[-1]) for folder in by_folder(listing.images)}
    if recognised:
        return InputError(
            f"{path}: no image has a label file. {examples(recognised, 2)} and images such as {listing.images[0]} "
            "don't share their names. Give each image and its label file the same name."
        )
    if labels := [file for file in unknown if may_be_labels(file)]:
        if not any(map(head, labels)):
            return InputError(f"{examples(labels, 2)} is empty, so {path} has no labels. Export them again.")
        return InputError(f"{path}: {examples(labels, 2)} may be labels, but in no format that is known. {_EXPORT}")
    names = list(dict.fromkeys(f"{folder.name}/" for folder in folders))
    if len(names) > 1 and set(folders.values()) & {Meaning.FLAME, Meaning.SMOKE, Meaning.DOUBTFUL, Meaning.NO_FIRE}:
        return InputError(
            f"{path} is sorted into class folders ({examples(names, 5)}) and has no boxes, which a detector learns "
            "from. Draw them in a labelling tool; `firesight collect` drafts them, and `firesight teach` needs none."
        )
    if unknown:
        kinds = ", ".join(kind or "no suffix" for kind, _ in Counter(file.suffix for file in unknown).most_common(3))
        return InputError(f"{path} has no boxes: its other files ({kinds}) are in no known label format. {_EXPORT}")
    if len(names) > 1 or set(folders.values()) & {Meaning.FLAME, Meaning.SMOKE, Meaning.DOUBTFUL}:
        return InputError(f"{path} has images, in {examples(names, 5)}, but no boxes. Draw them in a labelling tool.")
    return InputError(
        f"{path} has images but no boxes: no image has a label file. Draw them in a labelling tool; or, if all are "
        "fire-free, give the folder as negatives=."
    )
