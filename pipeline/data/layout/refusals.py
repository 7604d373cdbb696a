"""Says what a path holds instead of labels that can be read."""

from collections import Counter
from pathlib import Path

from pipeline.data.formats import FORMATS
from pipeline.data.formats.base import head
from pipeline.data.formats.foreign import PREDICTIONS, foreign_format, may_be_labels, may_hold_boxes
from pipeline.data.layout.class_lists import is_class_list
from pipeline.data.layout.folders import means
from pipeline.data.layout.listing import Listing, by_folder
from pipeline.data.meanings import Meaning
from pipeline.errors import InputError, examples

SAMPLED_FILES = 200
_LIKE_FIRE = (Meaning.FLAME, Meaning.SMOKE, Meaning.DOUBTFUL)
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
    """For a folder in which no image has labels."""
    recognised = [file for files in listing.labels.values() for file in files]
    others = [file for file in listing.others if not listing.is_paperwork(file) and not is_class_list(file)]
    others = [file for file in others if file.is_file()]
    for file in (*others[:SAMPLED_FILES], *recognised[:SAMPLED_FILES]):
        if foreign_format(file):
            return unreadable_file(file)
    if not listing.images:
        if listing.runs:
            return InputError(f"{path} holds Firesight's results, such as {listing.runs[0]}. Name one, or a list.")
        held = f", only {examples(others + recognised)}" if others or recognised else ""
        return InputError(f"{path} holds no images and no labels that can be read{held}.")
    if unmatched := [file for file in recognised[:SAMPLED_FILES] if may_hold_boxes(file)]:
        return InputError(
            f"{path}: no image has a label file. {unmatched[0]} can't be matched to one image, such as "
            f"{listing.images[0]}. Give each image and its label file the same name, in folders that match."
        )
    if labels := [file for file in others if may_be_labels(file)]:
        if not any(map(head, labels)):
            return InputError(f"{examples(labels, 2)} is empty, so {path} has no labels. Export them again.")
        if any(map(may_hold_boxes, labels[:SAMPLED_FILES])) or not _has_class_folders(listing):
            return InputError(f"{path}: {examples(labels, 2)} may be labels, but in no format that is known. {_EXPORT}")
    return _only_images(path, listing, others + recognised)


def _has_class_folders(listing: Listing) -> bool:
    folders = by_folder(listing.images)
    return len(folders) > 1 and any(means(folder, *_LIKE_FIRE, Meaning.NO_FIRE) for folder in folders)


def _only_images(path: Path, listing: Listing, others: list[Path]) -> InputError:
    """Only one bare folder of images, not named like fire, is offered as negatives."""
    folders = by_folder(listing.images)
    names = examples(list(dict.fromkeys(f"{folder.name}/" for folder in folders)), 5)
    if _has_class_folders(listing):
        return InputError(
            f"{path} is sorted into class folders ({names}) and has no boxes, which a detector learns from. Draw "
            "them in a labelling tool; `firesight collect` drafts them, and `firesight teach` needs none."
        )
    if others:
        kinds = ", ".join(kind or "no suffix" for kind, _ in Counter(file.suffix for file in others).most_common(3))
        return InputError(f"{path} has no boxes: its other files ({kinds}) are in no known label format. {_EXPORT}")
    if len(folders) > 1 or any(means(folder, *_LIKE_FIRE) for folder in folders):
        return InputError(f"{path} has images, in {names}, but no boxes. Draw them in a labelling tool.")
    return InputError(
        f"{path} has images but no boxes: no image has a label file. Draw them in a labelling tool; or, if all are "
        "fire-free, give the folder as negatives=."
    )
