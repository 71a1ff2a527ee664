"""When an accuracy is above chance. Training and the figures share this, so it imports nothing."""


def twice_chance(classes: int) -> float:
    """In percent. With two classes that would be 100, so it is at most 75.

    >>> twice_chance(100), twice_chance(2)
    (2.0, 75)
    """
    return min(2 * 100 / classes, 75)
