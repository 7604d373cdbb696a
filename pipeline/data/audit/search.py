"""Finds the images that look alike: by comparing all pairs, or among very many, only the pairs that may be close."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.looks import FREQUENCIES, colour_distance, orientations, parities, similarity, unit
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
        own = np.unique(groups[members], return_inverse=True)[1]
        if own.any():
            own = _merged_within(own, partial(_as_oriented, _oriented(looks[members], turns)), colours[members], map)
        _, first, own = np.unique(own, return_index=True, return_inverse=True)
        return members, members[first[own]]

    for members, leaders in ordered_map(links, _buckets(looks)):
        groups = merged(groups, members, leaders)
    return groups


def _merged_within(groups: Array, comparer: Comparer, colours: Array, mapper: Callable[..., Iterable[Array]]) -> Array:
    """Compares each image outside the largest group with all others. A fixed camera soon is that group."""
    waiting = np.arange(len(groups))
    while len(waiting):
        own = groups[waiting]
        places = np.flatnonzero(own != np.bincount(own).argmax())[:ROWS]
        if not len(places):
            break
        links = partial(_links, groups, colours, waiting[places], comparer(waiting[places]))
        groups = merged(groups, *np.hstack(list(mapper(links, _parts(waiting, COLUMNS)))))
        waiting = np.delete(waiting, places)
    return groups


def _parts(images: Array, size: int) -> Iterator[Array]:
    return (images[start : start + size] for start in range(0, len(images), size))


def _links(groups: Array, colours: Array, rows: Array, compare: Callable[[Array], Array], columns: Array) -> Array:
    """(2, links) related images from different groups: enough of them to join the same groups as all would."""
    correlations = compare(columns)
    places = np.flatnonzero(correlations >= SAME_VIEW)
    column, row = np.divmod(places, len(rows))
    pairs = np.stack([rows[row], columns[column]])
    apart = groups[pairs[0]] != groups[pairs[1]]
    pairs, sure = pairs[:, apart], correlations.ravel()[places[apart]] >= NEAR_COPY
    near, doubtful = pairs[:, sure], pairs[:, ~sure]
    if doubtful.shape[1] > COLUMNS:  # frames of one camera: most of them are joined by their near copies already
        joined = merged(groups, *near)
        doubtful = doubtful[:, joined[doubtful[0]] != joined[doubtful[1]]]
    return np.hstack([near, doubtful[:, colour_distance(*colours[doubtful]) <= SAME_COLOURS]])


def _in_any_orientation(looks: Array, rows: Array) -> Callable[[Array], Array]:
    references = parities(unit(looks[rows]))
    return lambda columns: similarity(unit(looks[columns]), references)


def _as_oriented(vectors: Array, rows: Array) -> Callable[[Array], Array]:
    references = vectors[rows].T
    return lambda columns: vectors[columns] @ references


def _buckets(looks: Array) -> Iterator[tuple[Array, Array]]:
    """For each of some fixed random probes, the images that lean toward it, and in which of their `orientations`.

    Two images that are alike lean toward a few of the same probes. The probes don't depend on the images, so neither
    does the chance that a pair is found.
    """
    probes = np.random.default_rng(0).standard_normal((PROBES, FREQUENCIES**2), np.float32).T

    def keys(images: Array) -> Array:
        leaning = orientations(unit(looks[images])).reshape(8 * len(images), -1) @ probes > PROBE_BAR
        turn, image, probe = np.unravel_index(np.flatnonzero(leaning), (8, len(images), PROBES))
        return (probe * len(looks) + images[image]) * 8 + turn

    found = np.sort(np.concatenate(list(ordered_map(keys, _parts(np.arange(len(looks)), ROWS)))))
    for bucket in np.split(found, np.searchsorted(found, np.arange(1, PROBES) * len(looks) * 8)):
        yield bucket // 8 % len(looks), bucket % 8


def _oriented(looks: Array, turns: Array) -> Array:
    """(images, 256) of unit length, each image in the orientation given."""
    return unit(orientations(looks)[turns, np.arange(len(looks))]).reshape(len(looks), -1)
