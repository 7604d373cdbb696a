"""A layout applied by torch, with fixed shapes and on any device: to the pictures, and to a teacher's maps of them."""

import torch
from torch import Tensor

from pipeline.yolo.batches.layout import Layout
from pipeline.yolo.batches.pictures import Pictures

HUE_OFFSETS = (5, 3, 1)  # of red, green and blue, in sixths of a turn


def picture_table(pictures: Pictures, device: torch.device) -> Tensor:
    """(pictures, side, side, 3) BGR uint8, each in the top left of its square."""
    table = torch.zeros(len(pictures), pictures.side, pictures.side, 3, dtype=torch.uint8, device=device)
    for index, (width, height) in enumerate(pictures.sizes.tolist()):
        table[index, :height, :width] = torch.from_numpy(pictures[index].copy())
    return table


def paint(table: Tensor, layout: Layout) -> Tensor:
    """(samples, 3, side, side) RGB from 0 to 1, from a `picture_table`."""
    side = table.shape[1]
    pixels, covered = _sample(table, layout.sizes, layout, side, side)
    pixels = torch.where(covered, pixels, layout.fills[:, None, None, None])
    return _recoloured(_mixed(pixels, layout).flip(-1) / 255, layout.colours).permute(0, 3, 1, 2)


def warp_maps(maps: Tensor, layout: Layout, side: int, stride: int) -> Tensor:
    """(pictures, rows, rows, channels) maps, each over a whole picture -> (samples, cells, cells, channels).

    A cell is `stride` pixels of the sample, and is 0 where no picture lies.
    """
    values, covered = _sample(maps, torch.full_like(layout.sizes, maps.shape[1]), layout, side, side // stride)
    return _mixed(values * covered, layout)


def _sample(table: Tensor, extents: Tensor, layout: Layout, side: int, count: int) -> tuple[Tensor, Tensor]:
    """Bilinear values at `count` by `count` points of each sample, and whether a picture lies under each.

    `extents` is (samples, 4, 2): how many columns and rows of its square in `table` each picture fills.
    """
    centres = (torch.arange(count, device=table.device) + 0.5) * (side / count)
    inverses = layout.inverses[:, None, None, :2]
    on_canvas = inverses[..., 0] * centres[:, None] + inverses[..., 1] * centres[:, None, None] + inverses[..., 2]
    on_canvas = on_canvas.flatten(1, 2)  # (samples, points, 2)
    place = torch.full_like(on_canvas[..., :1], -1, dtype=torch.long)
    for candidate in range(4):
        offset = on_canvas - layout.corners[:, None, candidate]
        inside = ((offset >= 0) & (offset < layout.sizes[:, None, candidate])).all(-1, keepdim=True)
        place = place.masked_fill(inside, candidate)
    covered = place >= 0
    place = place.clamp(min=0)
    corner, size, extent = (
        values.float().gather(1, place.expand(-1, -1, 2)) for values in (layout.corners, layout.sizes, extents)
    )
    position = ((on_canvas - corner) * extent / size - 0.5).clamp(min=0).minimum(extent - 1)
    near = position.long()
    far = position.ceil().long()
    across, down = (position - near).unbind(-1)
    first_row = layout.pictures.gather(1, place[..., 0]) * table.shape[1]
    entries = table.flatten(0, 2)

    def along(row: Tensor) -> Tensor:
        start = (first_row + row) * table.shape[2]
        left, right = (entries.index_select(0, (start + at[..., 0]).flatten()).float() for at in (near, far))
        return left.lerp(right, across.reshape(-1, 1))

    values = along(near[..., 1]).lerp(along(far[..., 1]), down.reshape(-1, 1))
    return values.view(-1, count, count, table.shape[-1]), covered.view(-1, count, count, 1)


def _mixed(values: Tensor, layout: Layout) -> Tensor:
    return values.lerp(values.index_select(0, layout.partners), layout.blends[:, None, None, None])


def _recoloured(pixels: Tensor, colours: Tensor) -> Tensor:
    """(samples, side, side, 3) RGB from 0 to 1, through hue, saturation and value."""
    turn, saturation_gain, value_gain = colours[:, None, None].unbind(-1)
    red, green, blue = pixels.unbind(-1)
    value = pixels.amax(-1)
    chroma = (value - pixels.amin(-1)).clamp(min=1e-6)
    hue = torch.where(value == green, 2 + (blue - red) / chroma, 4 + (red - green) / chroma)
    hue = torch.where(value == red, (green - blue) / chroma, hue) + 6 * turn
    saturation = (chroma / value.clamp(min=1e-3) * saturation_gain).clamp(max=1)
    sixths = torch.stack([hue + offset for offset in HUE_OFFSETS], -1) % 6
    dimming = saturation[..., None] * sixths.minimum(4 - sixths).clamp(0, 1)
    return (value * value_gain).clamp(max=1)[..., None] * (1 - dimming)
