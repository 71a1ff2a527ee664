"""The points of a trial of the simulation: a Gaussian projection, up to a rotation and a scale, which change no answer.

Rotate the features so that the points form a lower triangular L, which leaves the directions Gaussian. Rotate the
result so that the directions form a lower triangular T too. Then T is standard normal below its diagonal, and
T_ii² is χ²(n − i), counting from 0, for n directions (Bartlett's decomposition). The product L T takes a third of
the work of the plain one, or less.
"""

import numpy as np
import scipy

TILE = 256
# A direction is clear of float32's rounding if a point reaches along it by this share of the longest point's length.
CLEAR = 1e-3


class TrialPoints:
    """``points`` is (points, features) in float64, and centred."""

    def __init__(self, points: np.ndarray) -> None:
        self._distinct, self._rows = np.unique(points, axis=0, return_inverse=True)
        # As many random features as there are points keep every linear relation, so more cannot help.
        self.widest: int = min(self._distinct.shape)
        # From QR, since the Gram matrix would lose half the digits, and a separation may hang on the last ones.
        self._lower = scipy.linalg.qr(self._distinct.T, mode="r", check_finite=False)[0][: self.widest].T
        self._lower /= np.linalg.norm(self._lower, axis=1).max()
        self._single = self._lower.astype(np.float32)
        self._clear_directions = np.count_nonzero(np.abs(self._lower.diagonal()) > CLEAR)

    def draw(self, width: int, rng: np.random.Generator) -> np.ndarray:
        """Return (points, width)."""
        if width == self._distinct.shape[1]:
            # A square projection would leave the answer as it is and only worsen the conditioning.
            spread = self._distinct.std(axis=0)
            return (self._distinct / np.where(spread > 0, spread, 1)).take(self._rows, axis=0)
        # With too few real directions, float32's rounding would supply more, and they would help to separate.
        lower = self._single if 1.25 * width < self._clear_directions else self._lower
        projected = np.zeros((len(lower), width), lower.dtype)
        for left in range(0, width, TILE):
            columns = np.arange(left, min(left + TILE, width))
            directions = rng.standard_normal((self.widest - left, len(columns)), lower.dtype)
            directions[np.triu_indices(len(columns))] = 0
            np.fill_diagonal(directions, np.sqrt(rng.chisquare(width - columns)))
            for top in range(left, len(projected), TILE):
                bottom = top + TILE
                product = lower[top:bottom, left:bottom] @ directions[: bottom - left]
                projected[top:bottom, left : left + TILE] = product
        return projected.take(self._rows, axis=0)
