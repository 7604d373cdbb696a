"""Drawn scenes with flames, smoke and look-alikes, for the demo and the tests. Their labels are exact."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes, centres_from_corners, pairwise_iou
from pipeline.machine import ordered_map

NAMES = ("fire", "smoke")
Random = np.random.Generator


def write_scenes(folder: Path, counts: dict[str, int], side: int, seed: int) -> Path:
    """A YOLO dataset with this many square images in each split. Returns its data.yaml."""

    def write(job: tuple[int, str, int]) -> None:
        number, split, index = job
        image, boxes = _scene(np.random.default_rng([seed, number, index]), side)
        rows = zip(boxes.classes, centres_from_corners(boxes.xyxy / side))
        text = "".join(f"{kind} {' '.join(f'{value:.6f}' for value in row)}\n" for kind, row in rows)
        (folder / "images" / split / f"{split}{index:04}.jpg").write_bytes(cv2.imencode(".jpg", image)[1].tobytes())
        (folder / "labels" / split / f"{split}{index:04}.txt").write_text(text)

    for split in counts:
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
    jobs = [(number, split, index) for number, split in enumerate(counts) for index in range(counts[split])]
    list(ordered_map(write, jobs))
    listing = "".join(f"{split}: images/{split}\n" for split in counts)
    (folder / "data.yaml").write_text(f"{listing}names: [{', '.join(NAMES)}]\n")
    return folder / "data.yaml"


def film(frames: int, width: int, height: int, seed: int) -> Iterator[Array]:
    """A quiet scene for a quarter of the time, and then a fire that grows under its smoke."""
    random = np.random.default_rng([seed, 99])
    backdrop = _backdrop(random, width, height)
    for index in range(frames):
        image = backdrop.copy()
        progress = (index / frames - 0.25) / 0.75
        if progress >= 0:
            size = height * (0.3 + 0.15 * progress)
            _smoke(image, np.random.default_rng(seed), width * 0.55, height * 0.48, size)
            _flame(image, random, width * 0.45, height * 0.93, size)
        yield image


def _scene(random: Random, side: int) -> tuple[Array, Boxes]:
    image = _backdrop(random, side, side)
    corners = np.zeros((0, 4))
    classes = []
    for _ in range(random.choice([0, 1, 2, 3, 4], p=[0.15, 0.2, 0.25, 0.2, 0.2])):
        kind = int(random.integers(2))
        size = side * random.uniform(0.2, 0.48)
        trial = image.copy()
        x, y = random.uniform(size / 2, side - size / 2), random.uniform(size, side)
        box = (_flame, _smoke)[kind](trial, random, x, y, size)
        if pairwise_iou(box[None], corners).max(initial=0) < 0.05:
            image = trial
            corners = np.vstack([corners, box])
            classes.append(kind)
    return image, Boxes(corners, classes)


def _backdrop(random: Random, width: int, height: int) -> Array:
    """Sky, hills and houses, with things that fool fire detectors: a low sun, lit windows, clouds, orange signs."""
    skies = [[(230, 170, 110), (240, 220, 200)], [(140, 80, 70), (110, 160, 235)], [(90, 60, 40), (130, 100, 80)]]
    top, bottom = np.array(skies[random.integers(3)]) * random.uniform(0.8, 1.05, (2, 3))
    image = np.repeat(np.linspace(top, bottom, height)[:, None], width, axis=1).clip(0, 255).astype(np.uint8)

    def point(lowest: float, highest: float) -> tuple[int, int]:
        return int(random.uniform(0, width)), int(height * random.uniform(lowest, highest))

    def extent(least: float, most: float) -> int:
        return int(height * random.uniform(least, most)) + 1

    orange = (int(random.uniform(0, 60)), int(random.uniform(110, 210)), 255)
    if random.random() < 0.5:
        cv2.circle(image, point(0.1, 0.5), extent(0.04, 0.11), orange, -1, cv2.LINE_AA)
    for _ in range(random.integers(4)):
        cv2.ellipse(
            image, point(0, 0.4), (extent(0.1, 0.22), extent(0.02, 0.05)), 0, 0, 360, (240,) * 3, -1, cv2.LINE_AA
        )
    for level in (0.5, 0.72):
        ridge = np.column_stack([np.linspace(0, width, 7), height * (level + random.uniform(-0.14, 0.14, 7))])
        green = (random.uniform((20, 70, 25), (70, 140, 70))).tolist()
        cv2.fillPoly(image, [np.vstack([ridge, [[width, height], [0, height]]]).astype(np.int32)], green, cv2.LINE_AA)
    for _ in range(random.integers(2, 7)):
        x, y = point(0.45, 0.9)
        wide, tall = extent(0.08, 0.2), extent(0.08, 0.22)
        wall = orange if random.random() < 0.2 else random.uniform(20, 200, 3).tolist()
        cv2.rectangle(image, (x, y), (x + wide, y + tall), wall, -1)
        cv2.rectangle(image, (x + wide // 4, y + tall // 4), (x + wide // 2, y + tall // 2), (90, 220, 255), -1)
    return image


def _flame(image: Array, random: Random, x: float, base: float, size: float) -> Array:
    tongues = random.uniform(0.55, 0.85, 5) * [0.7, 1, 1, 1, 0.7]
    tongues[random.integers(1, 4)] = 1
    heights = np.insert(tongues, range(1, 5), np.minimum(tongues[1:], tongues[:-1]) * 0.62)
    crown = np.column_stack([np.linspace(-0.36, 0.36, 9) + random.uniform(-0.03, 0.03, 9), -heights])
    outline = np.vstack([[[-0.16, 0], [-0.33, -0.14]], crown, [[0.33, -0.14], [0.16, 0]]]) * size
    for scale, colour in ((1, (10, 60, 235)), (0.72, (20, 150, 255)), (0.42, (130, 240, 255))):
        cv2.fillPoly(image, [(outline * scale + (x, base)).astype(np.int32)], colour, cv2.LINE_AA)
    return np.concatenate([outline.min(axis=0), outline.max(axis=0)]) + (x, base) * 2


def _smoke(image: Array, random: Random, x: float, base: float, size: float) -> Array:
    rise = np.linspace(0.08, 0.76, 12)
    radii = size * (0.06 + 0.24 * rise)
    centres = np.column_stack([x + size * rise * random.uniform(-0.3, 0.3, 12), base - size * rise])
    shade = random.uniform(70, 160)
    plume = image.copy()
    for (left, top), radius in zip(centres.astype(int).tolist(), radii):
        cv2.circle(plume, (left, top), int(radius), (shade + random.uniform(-25, 25),) * 3, -1, cv2.LINE_AA)
    cv2.addWeighted(plume, 0.88, image, 0.12, 0, image)
    return np.concatenate([(centres - radii[:, None]).min(axis=0), (centres + radii[:, None]).max(axis=0)])
