"""Cuts large training images into tiles, so that the network learns small fires at the size that tiling shows them."""

from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes, intersection, tile_grid
from pipeline.data.images import read_image
from pipeline.data.labelset import LabelSet
from pipeline.data.staging import images_folder, write_labels
from pipeline.errors import InputError
from pipeline.machine import ordered_map

LARGE = 1.5  # an image is cut if its longer side is this many tiles long
LEAST_VISIBLE = 0.4  # of a box, for it to stay a label in a tile
FEWEST_EMPTY = 2  # tiles without a box, from each image; one with more labelled tiles gives as many as those
MAX_TILES = 1_000_000
JPEG_QUALITY = 95


def stage_tiles(train: LabelSet, side: int, out: Path, seed: int) -> int:
    """Adds tiles of `side` pixels to the staged training split, beside the whole images. Returns how many."""
    import cv2

    rows = train.boxes.rows_by_image(len(train))
    large = np.flatnonzero(train.sizes.max(axis=1) >= LARGE * side).tolist()
    random = np.random.default_rng(seed)
    plans = {image: choose_tiles(train.boxes[rows[image]], train.sizes[image], side, random) for image in large}
    count = sum(map(len, plans.values()))
    if count > MAX_TILES:
        raise InputError(f"tile_size={side} gives {count:,} tiles, over the limit of {MAX_TILES:,}. Give a larger one.")
    paths = train.image_paths()

    def cut(image: int) -> None:
        # The image's suffix stays in the name, so that no tile can take the name of another image.
        files = [f"{train.files[image]}.tile-{left}-{top}.jpg" for left, top, _, _ in plans[image].tolist()]
        pixels = read_image(paths[image])
        for name, (left, top, right, bottom) in zip(files, plans[image].tolist()):
            _, content = cv2.imencode(".jpg", pixels[top:bottom, left:right], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
            with (images_folder(out, "train") / name).open("xb") as file:  # never through a link to a user's file
                file.write(content.tobytes())
        boxes = Boxes.stack([_inside(train.boxes[rows[image]], tile) for tile in plans[image]])
        sizes = plans[image][:, 2:] - plans[image][:, :2]
        write_labels(LabelSet(files, [None] * len(files), sizes, train.names, boxes), out, "train")

    for _ in ordered_map(cut, large):
        pass
    return count


def choose_tiles(boxes: Boxes, size: Array, side: int, random: np.random.Generator) -> Array:
    """(tiles, 4) corners of the tiles worth training on, in an image of this width and height.

    A tile with only a sliver of a box is passed over: as a label the sliver may show no fire, and as background it may.
    """
    grid = tile_grid(int(size[0]), int(size[1]), side)
    visible = intersection(grid[:, None], boxes.xyxy[None]) / boxes.box_area
    touched = (visible > 0).any(axis=1)
    labelled = np.flatnonzero(touched & ((visible == 0) | (visible >= LEAST_VISIBLE)).all(axis=1))
    empty = random.permutation(np.flatnonzero(~touched))[: max(len(labelled), FEWEST_EMPTY)]
    return grid[np.union1d(labelled, empty)]


def _inside(boxes: Boxes, tile: Array) -> Boxes:
    moved = boxes.moved_to((boxes.xyxy - np.tile(tile[:2], 2)).clip(0, np.tile(tile[2:] - tile[:2], 2)))
    return moved[moved.box_area > 0]
