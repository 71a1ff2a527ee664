"""A random projection for the mean-field measures, drawn without the inner products between classes.

Those measures see a manifold only together with the centres of all manifolds, and then average over manifolds. So the
projection is drawn once within the span of the centres, and outside it for each class anew. Each class together with
all centres then has exactly the distribution that `random_projection` gives it. Two classes together have not, so the
result must not be used to separate them.
"""

import numpy as np

from divnorm.analysis.manifolds.inputs import as_matrix

# Variances below this share of the points' squared lengths are the rounding of float64.
RESOLVED = 1e-11


class ClassGram:
    """The inner products within each class and with the centres, summed over blocks of features.

    >>> features = np.random.default_rng(0).standard_normal((6, 300), dtype=np.float32)
    >>> gram = ClassGram(classes=2, points=3)
    >>> gram.add(features[:, :200]), gram.add(features[:, 200:])
    (None, None)
    >>> gram.random_projection(dimensions=40, seed=1).shape
    (6, 40)
    """

    def __init__(self, classes: int, points: int) -> None:
        # The shared vectors are the centres about their mean, and then that mean. Offsets are from a class's centre.
        self._shared = np.zeros((classes + 1, classes + 1))
        self._offsets_with_shared = np.zeros((classes, points, classes + 1))
        self._offsets = np.zeros((classes, points, points))
        self._features = 0

    def add(self, block: np.ndarray) -> None:
        """Add (points, features), with the points class by class."""
        clouds = block.reshape(len(self._offsets), -1, block.shape[1])
        with np.errstate(invalid="ignore"):
            centres = as_matrix(clouds.mean(axis=1, dtype=np.float64), "features")
        mean = centres.mean(axis=0)
        shared = np.vstack([centres - mean, mean])
        self._shared += shared @ shared.T
        for number, (cloud, centre) in enumerate(zip(clouds, centres, strict=True)):
            offsets = cloud - centre
            self._offsets_with_shared[number] += offsets @ shared.T
            self._offsets[number] += offsets @ offsets.T
        self._features += block.shape[1]

    def random_projection(self, *, dimensions: int, seed: int) -> np.ndarray:
        """Return (points, dimensions) in float32."""
        rng = np.random.default_rng(seed)
        lengths = np.sqrt(self._shared.diagonal())[:, None]
        lengths[lengths == 0] = 1
        spreads, modes = _axes(self._shared / lengths / lengths.T, floor=RESOLVED)
        in_span = _unit_vectors_along(modes, self._features, dimensions, rng)
        length_outside = np.sqrt((1 - np.square(in_span).sum(axis=0)).clip(min=0))
        shared = (lengths * modes * spreads) @ in_span
        to_axes = modes / spreads / lengths

        clouds = []
        for centre, with_shared, products in zip(shared[:-1], self._offsets_with_shared, self._offsets, strict=True):
            inside = with_shared @ to_axes
            own_spreads, own_modes = _axes(products - inside @ inside.T, floor=RESOLVED * products.diagonal().max())
            outside = length_outside * _unit_vectors_along(own_modes, self._features - len(spreads), dimensions, rng)
            clouds.append(shared[-1] + centre + inside @ in_span + (own_modes * own_spreads) @ outside)
        return np.concatenate(clouds, dtype=np.float32)


def _axes(products: np.ndarray, *, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes of some vectors: their spread along each, and in columns the vectors' shares of each."""
    variances, modes = np.linalg.eigh(products)
    return np.sqrt(variances[variances > floor]), modes[:, variances > floor]


def _unit_vectors_along(modes: np.ndarray, features: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """In columns, the coordinates on some axes of random unit vectors in `features` dimensions."""
    # Drawn for the points and then turned, so that the signs that LAPACK gives the modes cancel.
    along = modes.T @ rng.standard_normal((len(modes), count))
    across = 2 * rng.standard_gamma(max(features - len(along), 0) / 2, count)  # χ², also with no degrees of freedom
    coordinates: np.ndarray = along / np.sqrt(np.square(along).sum(axis=0) + across)
    return coordinates
