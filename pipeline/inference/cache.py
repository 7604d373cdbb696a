"""The cache of model folders made from bare weights, by content. A damaged entry is made again."""

import logging
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.boxes import Merging
from pipeline.errors import InputError
from pipeline.files import building, cache_folder, file_digest
from pipeline.inference.libraries import import_openvino, save_openvino
from pipeline.inference.manifest import Manifest
from pipeline.inference.model import BOX_BRANCH, ONNX, OPENVINO, SEEN, Model
from pipeline.model_paths import LESSONS, MANIFEST, ModelPaths
from pipeline.stored import read_document

if TYPE_CHECKING:
    from pipeline.yolo.network import Network

CACHE_VERSION = 2  # raise it when the same weights would be converted to something else
log = logging.getLogger(__name__)


def cached_model(paths: ModelPaths) -> Model:
    """The folder for a checkpoint or an ONNX file. Only a checkpoint's first use needs torch."""
    digest = file_digest(paths.weights)
    folder = cache_folder("models") / f"{digest[:24]}-{CACHE_VERSION}"
    if folder.exists():
        try:
            return _open_whole(folder, paths.weights)
        except (InputError, FileNotFoundError):
            log.info("The cached form of %s is damaged, so it is made again.", paths.weights)
            shutil.rmtree(folder, ignore_errors=True)
    with building(folder) as draft:
        if paths.is_checkpoint:
            _convert(paths.weights, digest, draft)
        else:
            from pipeline.inference.standard_onnx import describe

            Model(draft, paths.weights, describe(paths.weights, digest)).save()
    return _open_whole(folder, paths.weights)


def _open_whole(folder: Path, weights: Path) -> Model:
    model = Model(folder, weights, read_document(folder / MANIFEST, Manifest))
    for name in model.manifest.digests:
        model.file(name)
    return model.changed(digests={})  # each was just checked


def unconverted_model(weights: Path) -> Model:
    """A checkpoint with no folder of its own. Only the torch runtimes can run it."""
    from pipeline.yolo.network import Network

    return Model(weights.parent, weights, _manifest(Network(weights), file_digest(weights)))


def _manifest(network: "Network", digest: str) -> Manifest:
    record = network.record
    merging = record.merging or Merging()
    return Manifest(network.names, network.imgsz, network.strides, digest, record.thresholds, merging)


def _convert(weights: Path, digest: str, folder: Path) -> None:
    from pipeline.yolo.network import Network

    network = Network(weights)
    network.write_shortened(folder / ONNX, folder / BOX_BRANCH)
    # Unlike read_model, this joins each SiLU into one operation, which INT8 convolutions then absorb.
    save_openvino(import_openvino().convert_model(folder / ONNX), folder / OPENVINO)
    for name, content in ((SEEN, network.record.seen), (LESSONS, network.record.lessons)):
        if content:
            (folder / name).write_bytes(content)
    model = Model(folder, weights, _manifest(network, digest)).changed(trained_on=network.record.trained_on)
    model.save(model.seen)
