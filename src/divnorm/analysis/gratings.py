"""Gratings and plaids, and how units respond to them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from divnorm.analysis.arrays import Floats

ORIENTATIONS, PHASES, SHORTEST_PERIOD = 12, 8, 4
CONTRASTS = tuple(2.0**-octaves for octaves in range(6, 0, -1))  # at ½, a plaid just fills [0, 1]
Waves = NDArray[np.float32]
Indices = NDArray[np.int64]
# Given a contrast and, for each stimulus, the waves that it adds up: every unit's response, as (stimuli, units).
Respond = Callable[[float, Indices], Floats]


class Responses(NamedTuple):
    """Each is (contrasts, units)."""

    preferred: Floats
    orthogonal: Floats
    plaid: Floats


def wave(side: int, period: float, orientation: float, phase: float) -> Waves:
    """cos(2π (x cos θ + y sin θ) / period + φ), where x and y count pixels from the top left.

    >>> wave(4, period=4, orientation=0, phase=0)[0].round().astype(int)
    array([ 1,  0, -1,  0])
    """
    y, x = np.mgrid[:side, :side]
    along = x * np.cos(orientation) + y * np.sin(orientation)
    values: Waves = np.cos(2 * np.pi * along / period + phase).astype(np.float32)
    return values


def all_waves(side: int) -> Waves:
    """By period, then orientation, then phase. The periods are octaves, up to the image's side."""
    periods = SHORTEST_PERIOD * 2 ** np.arange(int(np.log2(side / SHORTEST_PERIOD)) + 1)
    return np.stack(
        [
            wave(side, period, np.pi * orientation / ORIENTATIONS, 2 * np.pi * phase / PHASES)
            for period in periods.tolist()
            for orientation in range(ORIENTATIONS)
            for phase in range(PHASES)
        ]
    )


def turned(waves: Indices) -> Indices:
    """For each of these places in `all_waves`, those of the wave turned by 90°, in all its phases."""
    period, orientation = np.divmod(waves // PHASES, ORIENTATIONS)
    first = (period * ORIENTATIONS + (orientation + ORIENTATIONS // 2) % ORIENTATIONS) * PHASES
    places: Indices = first[:, None] + np.arange(PHASES)
    return places


def contrast_responses(respond: Respond, units: Indices, best: Indices) -> Responses:
    """The responses of some `units`, each of which prefers the wave at its place in `best`."""
    masks = turned(best)
    own = np.broadcast_to(best[:, None], masks.shape)

    def mean_over_phases(*parts: Indices) -> Floats:
        # Many units ask for the same stimulus, which is shown once.
        asked = np.sort(np.stack(parts, axis=-1)).reshape(-1, len(parts))
        stimuli, places = np.unique(asked, axis=0, return_inverse=True)
        places = places.reshape(masks.shape)
        return np.stack([respond(contrast, stimuli)[places, units[:, None]].mean(axis=1) for contrast in CONTRASTS])

    return Responses(mean_over_phases(own), mean_over_phases(masks), mean_over_phases(own, masks))
