"""Finding the lowest point of a curve over the ranks, without visiting each."""

from collections.abc import Callable

# The search ends when the best rank's neighbours are this near, as a share of it, or next to it.
RESOLUTION = 0.05


def lowest_rank(curve: Callable[[int], float], highest: int) -> int:
    """Try 1, 2, 4, … up to ``highest``, and then halve the gaps beside the best rank.

    >>> lowest_rank(lambda rank: abs(rank - 13), 400)
    13
    """
    doubling = sorted({min(2**power, highest) for power in range(highest.bit_length() + 1)})
    values = {rank: curve(rank) for rank in doubling}
    while True:
        ranks = sorted(values)
        best = min(ranks, key=values.__getitem__)
        place = ranks.index(best)
        farther = max(ranks[max(place - 1, 0) : place + 2], key=lambda rank: abs(rank - best))
        if abs(farther - best) <= max(1, RESOLUTION * best):
            return best
        values[(best + farther) // 2] = curve((best + farther) // 2)
