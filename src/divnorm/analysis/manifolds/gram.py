"""A random projection drawn from the inner products of the points, without drawing its directions.

If the points are the rows of X = L Qᵀ, where Q has r orthonormal columns, then X g = L z with z = Qᵀ g. For a
standard normal g in N features, z is standard normal too, and ‖g‖² = ‖z‖² + χ²(N − r). Any L with L Lᵀ = X Xᵀ
will do, so the Gram matrix is enough to draw what `random_projection` gives.
"""

import numpy as np
import scipy

# Products are in float32. A point with less than this share of its squared length outside the span of the others
# cannot be told from one inside it.
RESOLVED = 1e-5
# Squared lengths below this may have lost terms to underflow.
TINY = 1e-20


class Gram:
    """The inner products of some points, summed over blocks of their features.

    The points are taken about their mean, whose size would otherwise use up float32's digits. The mean is a last row.

    >>> features = np.random.default_rng(0).standard_normal((6, 300), dtype=np.float32)
    >>> gram = Gram(6)
    >>> gram.add(features[:, :200]), gram.add(features[:, 200:])
    (None, None)
    >>> gram.random_projection(dimensions=40, seed=1).shape
    (6, 40)
    """

    def __init__(self, points: int) -> None:
        self._lower = np.zeros((points + 1, points + 1), order="F")
        self._features = 0

    def add(self, block: np.ndarray) -> None:
        """Add (points, features). A few thousand features at a time keep the sums in float32 short."""
        rows = np.empty((len(block) + 1, block.shape[1]), np.float32)
        with np.errstate(all="ignore"):  # what is not finite is noticed in the end
            rows[-1] = block.mean(axis=0)
            np.subtract(block, rows[-1], out=rows[:-1])
            self._lower += scipy.linalg.blas.ssyrk(1.0, rows.T, trans=True, lower=True)
        self._features += block.shape[1]

    def random_projection(self, *, dimensions: int, seed: int) -> np.ndarray | None:
        """Return (points, dimensions) in float32, or None if rounding may have hidden or invented a direction."""
        factored = self._factor()
        if factored is None:
            return None
        factor, order, rank = factored
        rng = np.random.default_rng(seed)
        inside = rng.standard_normal((dimensions, len(factor)), dtype=np.float32).T
        inside[rank:] = 0
        outside = 2 * rng.standard_gamma((self._features - rank) / 2, dimensions)  # χ², also with no degrees of freedom
        inside /= np.sqrt(np.einsum("ij,ij->j", inside, inside) + outside).astype(np.float32)
        projected = np.empty(inside.shape, np.float32)
        projected[order] = scipy.linalg.blas.strmm(1.0, factor, inside, lower=True, overwrite_b=True)
        points: np.ndarray = projected[:-1] + projected[-1]
        return points

    def _factor(self) -> tuple[np.ndarray, np.ndarray, int] | None:
        """Return a lower triangular L, the point of each of its rows, and how many of its columns count.

        L must have a direction for each distinct point. Images that occur twice are common.
        """
        squared = self._lower.diagonal()
        if not np.isfinite(squared).all() or squared[:-1].max() < TINY:
            return None
        lengths = np.sqrt(np.where(squared > 0, squared, 1))
        cosines = self._lower / lengths
        cosines /= lengths[:, None]
        lower, order, rank, _ = scipy.linalg.lapack.dpstrf(cosines, tol=RESOLVED, lower=True, overwrite_a=True)
        # Equal points agree in their length, and in their products with the first point and with the mean.
        marks = np.column_stack([squared, self._lower[:, 0], self._lower[-1]])[:-1]
        if not len(np.unique(marks, axis=0)) - 1 <= rank <= self._features:
            return None
        lower *= lengths[order - 1, None]
        return lower.astype(np.float32), order - 1, rank
