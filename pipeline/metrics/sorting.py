"""Stable orders from one sort of packed 64-bit keys, which NumPy does many times faster than a stable argsort."""

import numpy as np

from pipeline.boxes import Array

KEY_BITS = 63


def spare_bits(groups: Array) -> int:
    """The bits left in a key that holds a group and a row number."""
    return KEY_BITS - len(groups).bit_length() - int(groups.max(initial=0)).bit_length()


def sort_stably(values: Array) -> tuple[Array, Array]:
    """Whole numbers from 0 -> (the sorted values, the rows that they came from). Equal values keep their order."""
    if spare_bits(values) < 0:
        order = np.argsort(values, kind="stable")
        return values[order], order
    row_bits = len(values).bit_length()
    keys = values << row_bits
    keys |= np.arange(len(values))
    keys.sort()
    order = keys & ((1 << row_bits) - 1)
    keys >>= row_bits
    return keys, order


def order_by_score(groups: Array, scores: Array) -> Array:
    """Rows by rising group, then falling score. Equal scores keep their order."""
    if len(scores) == 0:
        return np.zeros(0, np.int64)
    score_bits = min(max(spare_bits(groups), 0), 48)
    levels = scores.max() - scores.astype(np.float64, copy=False)
    levels *= ((1 << score_bits) - 1) / max(levels.max(), 1e-200)
    keys = groups << score_bits
    keys |= levels.astype(np.int64)
    keys, order = sort_stably(keys)

    # Scores too close for the key's bits share a key. Sort again only the runs that this left out of order.
    ranked = scores[order]
    wrong = keys[1:][(ranked[1:] > ranked[:-1]) & (keys[1:] == keys[:-1])]
    wrong = wrong[starts_run(wrong)]
    first = np.searchsorted(keys, wrong)
    rows = ranges(first, np.searchsorted(keys, wrong, side="right") - first)
    order[rows] = order[rows][np.lexsort((-scores[order[rows]], keys[rows]))]
    return order


def ranges(first: Array, lengths: Array) -> Array:
    """first[0], first[0] + 1, ..., then first[1], ...: all the ranges end to end."""
    ends = np.cumsum(lengths)
    rows = np.repeat(first - (ends - lengths), lengths)
    rows += np.arange(len(rows))
    return rows


def starts_run(values: Array) -> Array:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def place_in_run(values: Array) -> Array:
    """[7, 7, 7, 9, 9] -> [0, 1, 2, 0, 1]."""
    rows = np.arange(len(values))
    return rows - np.maximum.accumulate(rows * starts_run(values))
