"""How much a crop looks like fire: kernel ridge regression on the encoder's vectors.

Far from every example it gives 0, so a thing that it has never seen counts as no fire, where a linear classifier
would guess. For the same reason a lesson changes only what resembles it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pipeline.boxes import Array

SHARPNESS = 5.0  # of the kernel
RIDGE = 3.0
DETECTOR_WEIGHT = 0.2  # in the alarm score's geometric mean
LEAST_LIKENESS = 0.01  # under it, the detector's score still ranks boxes
TAUGHT_WEIGHT = 10.0  # beside a dataset's crop, whose label nobody on the site has checked
TAUGHT_NOT_FIRE = -0.25  # below 0, so that the same thing in another frame is rejected too
PLAINLY_FIRE = 0.6  # a likeness that casts doubt on a label of "no fire"


@dataclass(frozen=True)
class Examples:
    vectors: Array  # (N, width)
    targets: Array  # (N,) the likeness to aim at: 1 for fire, and 0 or less for all else
    weights: Array  # (N,)

    @classmethod
    def of_dataset(cls, vectors: Array, fire: Array) -> Examples:
        return cls(vectors, fire.astype(float), np.ones(len(fire)))

    @classmethod
    def taught(cls, vectors: Array, fire: Array) -> Examples:
        return cls(vectors, np.where(fire, 1, TAUGHT_NOT_FIRE), np.full(len(fire), TAUGHT_WEIGHT))

    @property
    def fire(self) -> Array:
        return self.targets > 0

    def __getitem__(self, rows: Array) -> Examples:
        return Examples(self.vectors[rows], self.targets[rows], self.weights[rows])

    def __add__(self, other: Examples) -> Examples:
        return Examples(
            np.concatenate([self.vectors, other.vectors]),
            np.concatenate([self.targets, other.targets]),
            np.concatenate([self.weights, other.weights]),
        )

    def __len__(self) -> int:
        return len(self.targets)


@dataclass(frozen=True)
class Classifier:
    vectors: Array  # (N, width)
    coefficients: Array  # (N,)

    @classmethod
    def fit(cls, examples: Examples) -> Classifier:
        return cls(examples.vectors, np.linalg.solve(_system(examples), examples.targets.astype(np.float32)))

    def __call__(self, vectors: Array) -> Array:
        """(M, width) -> (M,) likeness: near 1 for what resembles fire, near 0 for all else."""
        return similarity(vectors, self.vectors) @ self.coefficients


def similarity(a: Array, b: Array) -> Array:
    """(M, width), (N, width) unit vectors -> (M, N) from 0 to 1."""
    return np.exp(SHARPNESS * (a @ b.T - 1))


def _system(examples: Examples) -> Array:
    system = similarity(examples.vectors, examples.vectors)
    system[np.diag_indices_from(system)] += RIDGE / examples.weights
    return system


def held_out_likeness(examples: Examples, groups: Array) -> Array:
    """(N,) each example's likeness by a classifier fitted without its group; NaN for group -1.

    One inverse gives all of these fits exactly.
    """
    inverse = np.linalg.inv(_system(examples))
    coefficients = inverse @ examples.targets
    likeness = np.full(len(examples), np.nan)
    for group in np.unique(groups[groups >= 0]):
        rows = np.flatnonzero(groups == group)
        likeness[rows] = examples.targets[rows] - np.linalg.solve(inverse[np.ix_(rows, rows)], coefficients[rows])
    return likeness


def alarm_scores(likeness: Array, confidence: Array) -> Array:
    """From 0 to 1: a weighted geometric mean of the classifier's likeness and the detector's confidence."""
    return np.clip(likeness, LEAST_LIKENESS, 1) ** (1 - DETECTOR_WEIGHT) * confidence**DETECTOR_WEIGHT
