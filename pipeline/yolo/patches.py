"""Every replacement of a part of Ultralytics, or of a library under it.

`STANDING` is applied on import. The others hold for one call, with `applied`. A patch whose target has gone raises,
and tests/test_train_patches.py shows for each that it still has its effect.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any

import ultralytics

from pipeline.errors import InputError
from pipeline.machine import free_memory
from pipeline.yolo import cpu, gpu

CACHED_SHARE = 1 / 3  # of the free memory, that training images may take


@dataclass(frozen=True)
class Patch:
    target: str  # "module:attribute", or "module:Class.attribute"
    replace: Callable[[Any], Any]  # from what is there to what takes its place

    def apply(self) -> Callable[[], None]:
        """Returns the way to undo it."""
        module, _, path = self.target.partition(":")
        holder_path, _, name = path.rpartition(".")
        try:
            holder = resolve_name(f"{module}:{holder_path}")
            original = getattr(holder, name)
            setattr(holder, name, self.replace(original))
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"Firesight can't work with Ultralytics {ultralytics.__version__}: it adapts {self.target}, and "
                f"{error}. Install the tested versions: pip install -c constraints.txt ."
            ) from None
        return partial(setattr, holder, name, original)


@contextmanager
def applied(patch: Patch) -> Iterator[None]:
    undo = patch.apply()
    try:
        yield
    finally:
        undo()


def _constant(target: str, value: Any) -> Patch:
    return Patch(target, lambda _: value)


def _nothing(*_: Any) -> None:
    pass


def _without_bar(bar: Any) -> Any:
    return lambda *args, **options: bar(*args, **options | {"disable": True})


def _stamp_label_cache(prefix: str, path: Any, cache: dict[str, Any], version: str) -> None:
    cache["version"] = version


def fit_in_memory(images: int, side: int) -> bool:
    """Whether each training process on this machine can hold that many images. Sees container limits."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return images * 3 * side**2 * processes <= CACHED_SHARE * free_memory()


def _check_cache_ram(dataset: Any) -> bool:
    if not fit_in_memory(len(dataset), dataset.imgsz):
        dataset.cache = None
    return dataset.cache is not None


def _without_device_ids(parallel: Any) -> Any:
    return lambda model, device_ids, **options: parallel(model, **options)


STANDING = (
    # The environment says both, but too late for a program that imported Ultralytics before us.
    _constant("ultralytics.nn.tasks:SAFE_LOAD", True),
    _constant("ultralytics.utils.checks:AUTOINSTALL", False),
    # Even offline it would fetch a font for plots that we don't draw, and hook up every installed tracker.
    _constant("ultralytics.data.utils:check_font", _nothing),
    _constant("ultralytics.utils.callbacks:add_integration_callbacks", _nothing),
    # Its downloader rewrites a local path: it drops apostrophes, and renames anything with `yolov5` in it.
    _constant("ultralytics.utils.downloads:attempt_download_asset", lambda path, *_, **__: str(path)),
    # Its replacement for Pillow's answers any bad image by trying to install a HEIF plugin.
    Patch("PIL.Image:open", lambda _: ultralytics.utils.patches._image_open),
    # Its label cache is a pickle.
    _constant("ultralytics.data.dataset:load_dataset_cache_file", lambda path: {}),
    _constant("ultralytics.data.dataset:save_dataset_cache_file", _stamp_label_cache),
    Patch("ultralytics.data.base:TQDM", _without_bar),
    # Its own check sees no container limit, and draws random numbers.
    _constant("ultralytics.data.base:BaseDataset.check_cache_ram", _check_cache_ram),
    # Its own check downloads a model.
    _constant("ultralytics.engine.trainer:check_amp", gpu.fp16_is_safe),
    # On a busy machine its NMS would give up, and leave the rest of a batch without boxes.
    Patch("ultralytics.utils.nms:non_max_suppression", lambda nms: partial(nms, max_time_img=1e9)),
    Patch("ultralytics.optim.muon:zeropower_via_newtonschulz5", lambda own: partial(cpu.orthogonalised, own)),
)
# It names a device to DDP, which refuses that on a CPU.
DDP_ON_CPU = Patch("torch.nn.parallel:DistributedDataParallel", _without_device_ids)


def early_stopping_nms(count: int) -> Patch:
    """It suppresses among all candidates, and then keeps the first `count`."""
    return Patch("torchvision.ops:nms", lambda nms: partial(cpu.first_survivors, nms, count=count))


@contextmanager
def exact_float32() -> Iterator[None]:
    """On CUDA, convolutions round to TF32 by default, which moves scores in the third digit."""
    convolutions = _constant("torch.backends.cudnn:allow_tf32", False)
    with applied(convolutions), applied(_constant("torch.backends.cuda:matmul.allow_tf32", False)):
        yield


for standing in STANDING:
    standing.apply()
logging.getLogger("ultralytics").setLevel(logging.ERROR)
cpu.use_all_cores()
