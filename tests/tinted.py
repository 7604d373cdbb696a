"""A second look that tells the scripted detector's red rectangles apart by their tint, without torch or a download.

Fires are tinted green and lamps blue. A sign is near enough to a fire's tint to fool the second look until it is
taught, and a flare is nearer still. An ember is a fire of a tint that it has never seen.
"""

import cv2
import numpy as np
from scripted import Rectangles, blank, write_model

from pipeline.boxes import Boxes
from pipeline.inference.libraries import import_openvino
from pipeline.inference.model import Model
from pipeline.inference.second_look.crops import SIDE
from pipeline.inference.second_look.encoders import EncoderChoice
from pipeline.inference.second_look.fitting import Pictures, fit_second_look
from pipeline.inference.second_look.record import ENCODER

TINTS = {
    "fire": (0, 0.28, 1),
    "lamp": (0.28, 0, 1),
    "sign": (0, 0.19, 1),
    "flare": (0, 0.225, 1),
    "ember": (0.3, 0.22, 1),
}
BOX = (100, 80, 160, 140)
ALARMING = np.array([True, True])


def scene(thing, score=0.8, box=BOX, frame=None):
    frame = blank() if frame is None else frame
    left, top, right, bottom = box
    frame[top:bottom, left:right] = np.round(np.array(TINTS[thing]) * 255 * score)
    return frame


def boxes_in(frame):
    return Rectangles()([frame])[0]


def pictures(folder, things, labelled=("fire",)):
    """An image for each (thing, score), at a place of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    paths, corners, images = [], [], []
    for index, (thing, score) in enumerate(things):
        left, top, side = 20 + index * 37 % 200, 20 + index * 23 % 120, 50 + index % 4 * 6
        box = (left, top, left + side, top + side)
        paths.append(folder / f"{index:02}-{thing}.png")
        cv2.imwrite(str(paths[-1]), scene(thing, score, box))
        if thing in labelled:
            corners.append(box)
            images.append(index)
    return Pictures(paths, Boxes(corners, np.zeros(len(images)), images=images))


def several(thing, count, least=0.3, most=0.9):
    return [(thing, score) for score in np.linspace(least, most, count)]


def write_encoder(folder, sha256="tints"):
    """A real OpenVINO network of the encoder's shape. Each patch's token is random waves of its hue."""
    openvino = import_openvino()
    import openvino.opset13 as op

    def number(values):
        return op.constant(np.asarray(values, np.float32))

    crop = op.parameter([1, SIDE, SIDE, 3], np.uint8)
    patches = op.reshape(
        op.reduce_mean(op.reshape(op.convert(crop, "f32"), [12, 14, 12, 14, 3], False), [1, 3]), [1, 144, 3], False
    )
    hue = op.divide(patches, op.add(op.reduce_max(patches, [2], True), number(1)))
    waves = op.matmul(hue, number(np.random.default_rng(0).normal(0, 7, (3, 48))), False, False)
    tokens = op.concat([op.sin(waves), op.cos(waves)], 2)
    folder.mkdir(parents=True, exist_ok=True)
    network = openvino.Model([op.concat([op.reduce_mean(tokens, [1], True), tokens], 1)], [crop])
    openvino.save_model(network, folder / ENCODER)
    return EncoderChoice(folder, sha256)


def fitted(folder, train=None, val=None, encoder=None, source=None, **goal):
    """An export folder with a second look. The detector is surer of val's lamps than of its weaker fires."""
    train = train or pictures(folder / "train", several("fire", 30) + several("lamp", 20))
    val = val or pictures(folder / "val", several("fire", 20, 0.15) + several("lamp", 10, 0.4))
    source = Model.open(source or write_model(folder / "plain", thresholds={"fire": 0.35, "smoke": 0.2}))
    model = source.copy_to(folder / "model")
    encoder = encoder or write_encoder(folder / "encoder")
    fit_second_look(model, Rectangles(), encoder, train=train, val=val, alarming=ALARMING, **goal)
    return model.save()
