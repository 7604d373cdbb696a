"""A dataset, negatives and a scripted model, whose every mistake is known."""

from types import SimpleNamespace

import cv2
import numpy as np
from helpers import texture, write, write_image
from scripted import draw, write_model

THRESHOLDS = {"fire": 0.5, "smoke": 0.4}


def scene(seed):
    """A grey picture that is unlike every other seed's."""
    return cv2.cvtColor(texture(seed, 160, 128)[..., 0] // 2 + 100, cv2.COLOR_GRAY2BGR)


def add_image(root, split, name, seed, score=None, kind="fire", labelled=True):
    """With a rectangle of this score, if there is one."""
    frame, row = scene(seed), ""
    if score is not None:
        left, top = np.random.default_rng(seed).integers(0, 90, 2).tolist()
        draw(frame, (left, top, left + 32, top + 32), kind, score)
        row = f"{int(kind == 'smoke')} {(left + 16) / 160} {(top + 16) / 128} 0.2 0.25"
    write_image(root / "images" / split / f"{name}.png", frame)
    write(root / "labels" / split / f"{name}.txt", row if labelled else "")


def build_site(root):
    """Test has 30 images with fire, of which 2 are missed, and 10 without, of which 1 has a fire that lacks its label.

    Of the 12 negatives, 3 fool the model.
    """
    data = root / "data"
    for split, start in (("train", 0), ("val", 100), ("test", 200)):
        scores = [0.2, 0.3, *np.linspace(0.55, 0.95, 28)] if split != "train" else [0.9] * 5
        for index, score in enumerate(scores):
            add_image(data, split, f"{split}-fire{index:x}", start + index, score, "smoke" if index % 3 else "fire")
        for index in range(9):
            add_image(data, split, f"{split}-quiet{index}", start + 50 + index)
    add_image(data, "test", "unlabelled", 290, 0.9, labelled=False)
    add_image(data, "val", "glow", 190, 0.62, labelled=False)
    write(data / "data.yaml", "train: images/train\nval: images/val\ntest: images/test\nnames: [fire, smoke]\n")
    for index in range(12):
        frame = scene(300 + index)
        if index < 3:
            draw(frame, (20, 20, 60, 60), "fire", 0.6 + index / 10)
        write_image(root / "negatives" / f"lamp{index}.png", frame)
    return SimpleNamespace(
        root=root,
        data=data / "data.yaml",
        negatives=root / "negatives",
        model=write_model(root / "model", imgsz=160, thresholds=THRESHOLDS),
        false_alarms={"unlabelled.png", "lamp0.png", "lamp1.png", "lamp2.png"},
        missed={"test-fire0.png", "test-fire1.png"},
    )
