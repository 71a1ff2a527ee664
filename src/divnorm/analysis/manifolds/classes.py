"""Choosing the classes and the images that make up the manifolds."""

import math

import numpy as np
from numpy.typing import ArrayLike

from divnorm.analysis.arrays import plain
from divnorm.analysis.manifolds.errors import NotMeasurableError
from divnorm.analysis.manifolds.inputs import as_matrix, check_count, rounding_level


def least_correlated_classes(class_means: ArrayLike, count: int) -> np.ndarray:
    """Return, in increasing order, the rows of the ``count`` classes that are least alike.

    With z_p the class means less their mean, the class with the largest Σ_q |cos(z_p, z_q)| over the classes
    that remain is dropped, again and again. Miller, Chung and Miller (ICLR 2022) use "least correlated"
    classes without defining them; this definition is the project's own.

    Args:
        class_means: (classes, features), such as the mean input image of each class, flattened.
        count: how many classes to keep.

    Raises:
        NotMeasurableError: if a class mean coincides with the mean of all classes.
        ValueError: if there are fewer than ``count`` classes, or the input is malformed.

    >>> least_correlated_classes([[4, 0], [-1, 0], [-3, 0], [0, 1], [0, -1]], 4)
    array([1, 2, 3, 4])
    """
    check_count(count, "count")
    means = as_matrix(class_means, "class_means")
    if count > len(means):
        raise ValueError(f"{count} classes were asked for, but there are only {len(means)}")
    kept = np.arange(len(means))
    if count == len(means):
        return kept
    cosines = _absolute_cosines(means)
    while len(kept) > count:
        kept = np.delete(kept, np.argmax(cosines[np.ix_(kept, kept)].sum(axis=1)))
    return kept


def _absolute_cosines(means: np.ndarray) -> np.ndarray:
    centred = means - means.mean(axis=0, dtype=np.float64)
    central = np.flatnonzero(np.abs(centred).max(axis=1) <= rounding_level([means]))
    if central.size:
        raise NotMeasurableError(
            f"the mean of class {central[0]} coincides with the mean of all classes, so it has no direction"
        )
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    cosines = np.abs(centred @ centred.T)
    np.fill_diagonal(cosines, 0)
    return cosines


def sample_images(labels: ArrayLike, classes: ArrayLike, *, per_class: int, sample: int, seed: int) -> np.ndarray:
    """Return the indices (classes, per_class) of one sample of images, increasing along each row.

    The seed shuffles each class once, and samples 0, 1, 2, … are consecutive stretches of that order. They
    share no image until the class is used up; after that they overlap, but no two are the same. The images
    of a class do not depend on which other classes are asked for.

    Args:
        labels: (images,), the class of every image.
        classes: the classes to draw from, one for each row of the result.
        per_class: images per class.
        sample: the number of the sample, from 0.
        seed: fixes the shuffle. Keep it the same for all the samples of a study.

    Raises:
        ValueError: if a class has too few images for this sample to be full and to differ from earlier ones.

    >>> labels = np.arange(12) % 3
    >>> first, second = (sample_images(labels, [2, 0], per_class=2, sample=n, seed=0) for n in (0, 1))
    >>> labels[first].tolist(), np.intersect1d(first, second).size
    ([[2, 2], [0, 0]], 0)
    """
    check_count(per_class, "per_class")
    check_count(sample, "sample", minimum=0)
    check_count(seed, "seed", minimum=0)
    labels, classes = np.asarray(plain(labels, "labels")), np.asarray(plain(classes, "classes"))
    if labels.ndim != 1 or classes.ndim != 1:
        raise ValueError(f"labels and classes must be 1-D, but have shapes {labels.shape}, {classes.shape}")
    if not classes.size or np.unique(classes).size < classes.size:
        raise ValueError(f"classes must name one or more classes, each once, but got {classes.tolist()}")
    order = np.random.default_rng(seed).permutation(len(labels))
    shuffled = labels[order]
    return np.stack([_stretch(order[shuffled == label], label, per_class, sample) for label in classes])


def _stretch(images: np.ndarray, label: object, per_class: int, sample: int) -> np.ndarray:
    size = len(images)
    if size < per_class:
        raise ValueError(f"class {label} has {size} images, but {per_class} were asked for")
    if sample >= (size if size > per_class else 1):
        raise ValueError(
            f"class {label} has {size} images, so sample {sample} of {per_class} images would repeat an "
            "earlier one: take fewer images per class, or fewer samples"
        )
    # Whenever the stretches come full circle, move on by one image.
    start = sample * per_class + sample * per_class // math.lcm(size, per_class)
    return np.sort(images[(start + np.arange(per_class)) % size])
