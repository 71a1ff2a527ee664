import numpy as np
import pytest

from divnorm.analysis.manifolds.classes import least_correlated_classes, sample_images
from divnorm.analysis.manifolds.errors import NotMeasurableError

LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 3], [50, 60, 12, 10]))


def test_keeps_one_of_a_group_of_classes_that_are_alike(rng):
    # Rows 1 to 4 lie along one axis, in both senses, and are short so that only angles can tell.
    means = rng.standard_normal((40, 2000))
    means[1:5] = 0.5 * np.outer([1, -1, 1, -1], rng.standard_normal(2000))
    kept = least_correlated_classes(means + 100, 37)
    assert kept.tolist() == sorted(kept)
    assert len(set(range(40)) - set(kept)) == len({1, 2, 3, 4} - set(kept)) == 3


def test_asking_for_all_classes_or_more(rng):
    means = rng.standard_normal((10, 5))
    assert least_correlated_classes(means, 10).tolist() == list(range(10))
    with pytest.raises(ValueError, match="50 classes were asked for, but there are only 10"):
        least_correlated_classes(means, 50)


def test_unusable_class_means():
    with pytest.raises(NotMeasurableError, match="no direction"):
        least_correlated_classes(np.full((5, 3), 0.1), 2)
    with pytest.raises(ValueError, match="finite"):
        least_correlated_classes([[1, np.nan], [0, 1]], 1)


def test_samples_are_disjoint_while_images_last():
    samples = np.stack([sample_images(LABELS, [1, 0], per_class=10, sample=n, seed=0) for n in range(5)])
    assert samples.shape == (5, 2, 10)
    assert (LABELS[samples] == [[1], [0]]).all()
    assert np.unique(samples).size == samples.size


@pytest.mark.parametrize("per_class", range(1, 12))
def test_samples_of_a_small_class_still_differ(per_class):
    samples = [sample_images(LABELS, [2], per_class=per_class, sample=n, seed=0)[0] for n in range(12)]
    assert {len(set(images)) for images in samples} == {per_class}
    assert len({frozenset(images) for images in samples}) == 12


def test_images_depend_on_the_seed_and_not_on_other_classes():
    alone = sample_images(LABELS, [1], per_class=10, sample=1, seed=0)[0]
    assert np.array_equal(alone, sample_images(LABELS, [0, 1], per_class=10, sample=1, seed=0)[1])
    assert not np.array_equal(alone, sample_images(LABELS, [1], per_class=10, sample=1, seed=1)[0])


def test_a_whole_class_is_one_sample():
    assert np.array_equal(sample_images(LABELS, [3], per_class=10, sample=0, seed=0)[0], np.where(LABELS == 3)[0])


@pytest.mark.parametrize(
    ("classes", "per_class", "sample", "message"),
    [
        ([0, 2], 13, 0, "class 2 has 12 images, but 13"),
        ([9], 1, 0, "class 9 has 0 images"),
        ([3], 10, 1, "would repeat"),
        ([2], 5, 12, "would repeat"),
        ([0, 0], 1, 0, "each once"),
        ([], 1, 0, "one or more"),
        (2, 1, 0, "1-D"),
        ([0], 0, 0, "per_class"),
        ([0], 1, -1, "sample"),
    ],
)
def test_refuses(classes, per_class, sample, message):
    with pytest.raises(ValueError, match=message):
        sample_images(LABELS, classes, per_class=per_class, sample=sample, seed=0)
