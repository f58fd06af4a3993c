"""A Gaussian process over discrete parameters, which learns how much each of them matters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.intp]
Floats = NDArray[np.float64]

NOISE = 0.01
#: The share of the variance that is a sum of each parameter's own effect. The rest is their interaction.
ADDITIVE = 0.5
#: Before anything is learned, the weights add up to this.
TOTAL_WEIGHT = 2.5
LEARNING_STEPS, LEARNING_RATE = 2, 0.15


class Surrogate:
    """A model of the score at each point, which holds each parameter's index into its values.

    Interactions decay as exp(−Σ weight × distance).
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self._starts = np.cumsum([0, *sizes[:-1]])
        self._owner = np.repeat(np.arange(len(sizes)), sizes)
        # The distances between all values of all parameters, as blocks on one diagonal. Any two values differ
        # somewhat, since a tile of 48 need not behave like 32 or 64, and distant ones differ more.
        rank = np.concatenate([np.arange(size) / max(size - 1, 1) for size in sizes])
        gap = np.abs(rank[:, None] - rank)
        self._distance = np.where(self._owner[:, None] == self._owner, 0.3 * (gap > 0) + 0.7 * gap, 0.0)
        free = max(1, sum(size > 1 for size in sizes))
        varies = np.repeat(np.array(sizes) > 1, sizes)
        self._additive_kernel = (self._owner[:, None] == self._owner) * varies * np.exp(-2 * self._distance) / free
        self._prior = np.log(TOTAL_WEIGHT / free)
        self._log_weights = np.full(len(sizes), self._prior)

    def fit(self, points: Points, scores: Floats) -> None:
        """Fits the model to the scores. Each call moves the weights a few steps up the likelihood."""
        self._known = self._one_hot(points)
        self._mean, self._spread = np.median(scores), scores.std() + 1e-9
        targets = (scores - self._mean) / self._spread
        fixed = self._additive(self._known) + NOISE * np.eye(len(points))
        for step in range(LEARNING_STEPS + 1):
            correlation = self._interaction(self._known)
            self._inverse = np.linalg.inv(correlation + fixed)
            self._coefficients = self._inverse @ targets
            self._variance = max(targets @ self._coefficients / len(points), 0.1)
            if step < LEARNING_STEPS:
                gradient = np.outer(self._coefficients, self._coefficients) / self._variance - self._inverse
                by_value = (self._known.T @ (gradient * correlation) @ self._known * self._distance).sum(axis=1)
                slope = -0.5 * np.exp(self._log_weights) * np.bincount(self._owner, by_value)
                self._log_weights += LEARNING_RATE * np.tanh(slope - (self._log_weights - self._prior))

    def predict(self, points: Points) -> tuple[Floats, Floats]:
        """The expected score of each point, and its standard deviation."""
        encoded = self._one_hot(points)
        correlation = self._interaction(encoded) + self._additive(encoded)
        unexplained = np.maximum(1 - (correlation @ self._inverse * correlation).sum(axis=1), 0)
        mean = self._mean + self._spread * (correlation @ self._coefficients)
        return mean, self._spread * np.sqrt(self._variance * unexplained)

    def _one_hot(self, points: Points) -> Floats:
        encoded = np.zeros((len(points), len(self._owner)))
        np.put_along_axis(encoded, points + self._starts, 1.0, axis=1)
        return encoded

    def _additive(self, encoded: Floats) -> Floats:
        return np.asarray(ADDITIVE * (encoded @ self._additive_kernel @ self._known.T))

    def _interaction(self, encoded: Floats) -> Floats:
        weighted = self._distance * np.exp(self._log_weights)[self._owner]
        return np.asarray((1 - ADDITIVE) * np.exp(-(encoded @ weighted @ self._known.T)))
