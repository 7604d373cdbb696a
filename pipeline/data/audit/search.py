"""Finds the images that look alike: by comparing all pairs, or among very many, only the pairs that may be close."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.looks import FREQUENCIES, colour_distance, oriented, parities, similarity, unit
from pipeline.machine import ordered_map

# scripts/bench_leaks.py measures what these catch.
NEAR_COPY = 0.7  # the least correlation of two near copies
SAME_VIEW, SAME_COLOURS = 0.5, 15  # a lower one will do where colours differ by no more than this
ROWS, COLUMNS = 128, 1024  # images compared at a time: the arrays stay in the processor's cache
ALL_PAIRS_UP_TO = 300_000_000
PROBES, PROBE_BAR = 2048, 2.95  # an image passes the bar of about 26 probes
Comparer = Callable[[Array], Callable[[Array], Array]]  # rows -> (columns -> (columns, rows) correlations)


def merged(groups: Array, these: Array, those: Array) -> Array:
    """The groups after joining image `these[i]` with `those[i]`. Groups are numbered below the number of images."""
    first, second = groups[these], groups[those]
    apart = first != second
    if not apart.any():
        return groups
    from scipy.sparse import coo_array  # here, because it takes longer to import than a small audit to run
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(apart.sum(), bool), (first[apart], second[apart])), shape=(len(groups), len(groups)))
    return connected_components(links, directed=False)[1][groups]


def leaders(groups: Array) -> Array:
    """For each image, the first one of its group."""
    _, first, own = np.unique(groups, return_index=True, return_inverse=True)
    return first[own]


def merged_by_looks(groups: Array, looks: Array, colours: Array) -> Array:
    """The groups after joining near copies and frames of one view. Images of one group are never compared."""
    compare_all = partial(_merged_within, groups, partial(_in_any_orientation, looks), colours)
    if len(groups) <= 2 * COLUMNS:
        return compare_all(map)
    from threadpoolctl import threadpool_limits

    outside = len(groups) - np.bincount(groups).max()
    with threadpool_limits(1, "blas"):  # on products this small, its own threads mostly spin
        if outside * (len(groups) - outside / 2) <= ALL_PAIRS_UP_TO:
            return compare_all(ordered_map)
        return _merged_by_bucket(groups, looks, colours)


def _merged_by_bucket(groups: Array, looks: Array, colours: Array) -> Array:
    def links(bucket: tuple[Array, Array]) -> tuple[Array, Array]:
        members, turns = bucket
        # Another thread may be joining groups meanwhile. That only costs comparisons that weren't needed.
        own = leaders(groups[members])
        if own.any():
            own = _merged_within(own, partial(_as_oriented, _vectors(looks[members], turns)), colours[members], map)
        return members, members[leaders(own)]

    for found in ordered_map(links, _buckets(looks)):
        groups = merged(groups, *found)
    return groups


def _merged_within(groups: Array, comparer: Comparer, colours: Array, mapper: Callable[..., Iterable[Array]]) -> Array:
    """Compares each image outside the largest group with all others. A fixed camera soon is that group."""
    waiting = np.argsort(groups, kind="stable")
    while len(waiting):
        own = groups[waiting]
        places = np.flatnonzero(own != np.bincount(own).argmax())[:ROWS]
        if not len(places):
            break
        rows = waiting[places]
        of_one_group = not np.ptp(own[places])
        columns = waiting[own != own[places[0]]] if of_one_group else waiting
        links = partial(_links, groups, colours, rows, comparer(rows))
        groups = merged(groups, *np.hstack(list(mapper(links, _parts(columns, COLUMNS)))))
        waiting = np.delete(waiting, places)
    return groups


def _parts(images: Array, size: int) -> Iterator[Array]:
    return (images[start : start + size] for start in range(0, len(images), size))


def _links(groups: Array, colours: Array, rows: Array, compare: Callable[[Array], Array], columns: Array) -> Array:
    """(2, links) pairs of images, at most one for each, that join the same groups as all related pairs would."""
    correlations = compare(columns)
    column, row = np.divmod(np.flatnonzero(correlations >= SAME_VIEW), len(rows))
    apart = groups[rows[row]] != groups[columns[column]]
    if not apart.any():
        return np.zeros((2, 0), np.int64)
    images = np.concatenate([rows, columns])
    pairs = np.stack([row[apart], len(rows) + column[apart]])
    near = correlations[column[apart], row[apart]] >= NEAR_COPY
    own = merged(leaders(groups[images]), *pairs[:, near])
    pairs = pairs[:, own[pairs[0]] != own[pairs[1]]]
    own = merged(own, *pairs[:, colour_distance(*colours[images[pairs]]) <= SAME_COLOURS])
    return np.stack([images, images[leaders(own)]])


def _in_any_orientation(looks: Array, rows: Array) -> Callable[[Array], Array]:
    references = parities(unit(looks[rows]))
    return lambda columns: similarity(unit(looks[columns]), references)


def _as_oriented(vectors: Array, rows: Array) -> Callable[[Array], Array]:
    references = vectors[rows].T
    return lambda columns: vectors[columns] @ references


def _buckets(looks: Array) -> Iterator[tuple[Array, Array]]:
    """For each of some fixed random probes, the images that lean toward it, and in which orientation.

    Two images that are alike lean toward a few of the same probes. The probes don't depend on the images, so neither
    does the chance that a pair is found.
    """
    probes = np.random.default_rng(0).standard_normal((PROBES, FREQUENCIES**2), np.float32).T

    def keys(images: Array) -> Array:
        turned = (images[:, None] * 8 + np.arange(8)).ravel()
        row, probe = np.divmod(np.flatnonzero(_vectors(looks[turned // 8], turned % 8) @ probes > PROBE_BAR), PROBES)
        return probe * len(looks) * 8 + turned[row]

    found = np.sort(np.concatenate(list(ordered_map(keys, _parts(np.arange(len(looks)), ROWS)))))
    for bucket in np.split(found, np.searchsorted(found, np.arange(1, PROBES) * len(looks) * 8)):
        yield bucket // 8 % len(looks), bucket % 8


def _vectors(looks: Array, turns: Array) -> Array:
    """(images, 256) of unit length, each image in the orientation given."""
    return unit(oriented(looks, turns)).reshape(len(looks), -1)
