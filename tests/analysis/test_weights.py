import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from divnorm import analysis
from divnorm.analysis.filters import orientation_bins

SIZES = st.integers(2, 12)


def grating(rows, columns, size=11, phase=0.3):
    y, x = np.mgrid[:size, :size]
    return np.cos(2 * np.pi * (rows * y + columns * x) / size + phase)


@pytest.mark.parametrize(
    ("rows", "columns", "ring"), [(0, 1, 1), (2, 0, 2), (1, 1, 1), (2, -2, 3), (3, 4, 5), (5, 5, 7)]
)
def test_a_grating_has_one_frequency_and_one_orientation(rows, columns, ring):
    frequencies, power = analysis.radial_power(grating(rows, columns))
    assert frequencies.tolist() == list(range(8))
    np.testing.assert_allclose(power, 121 / 2 * (frequencies == ring), atol=1e-9)
    assert analysis.circular_variance(grating(rows, columns)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("size", [3, 11])
def test_a_single_pixel_has_all_frequencies_and_no_orientation(size):
    pixel = np.zeros((size, size))
    pixel[1, 2] = size
    assert analysis.circular_variance(pixel) == pytest.approx(1)
    assert analysis.radial_power(pixel)[1][:2] == pytest.approx([1, 8])  # wave vectors in rings 0 and 1


@given(SIZES, SIZES)
def test_rings_add_up_as_parseval_says(height, width):
    filters = np.random.default_rng(0).normal(size=(2, 3, height, width))
    np.testing.assert_allclose(analysis.radial_power(filters)[1].sum(axis=-1), (filters**2).sum(axis=(-2, -1)))


def test_two_gratings_have_the_variance_of_their_amplitudes():
    assert analysis.circular_variance(3 * grating(0, 2) + grating(2, 0)) == pytest.approx(1 - (3 - 1) / (3 + 1))
    assert analysis.circular_variance(grating(0, 2) + grating(2, 2)) == pytest.approx(1 - np.sqrt(2) / 2)
    # A bin answers with its largest amplitude, not their sum.
    assert analysis.circular_variance(grating(0, 1) + grating(0, 2) + grating(2, 0)) == pytest.approx(1)


def test_diagonals_go_in_the_bin_that_starts_there():
    assert orientation_bins(3, 3).tolist() == [[-1, 0, 0], [6, 3, 9], [6, 9, 3]]
    assert set(np.diag(orientation_bins(11, 11))[1:]) == {3}


def test_a_uniform_filter_has_no_orientation():
    assert np.isnan(analysis.circular_variance(np.stack([np.full((11, 11), 0.3), np.zeros((11, 11))]))).all()


@pytest.mark.parametrize("kind", ["pearson", "cosine"])
def test_correlation_is_the_mean_over_pairs_at_each_distance(kind):
    filters = np.random.default_rng(0).normal(1, 1, size=(7, 2, 3, 3))
    filters[2] = 0
    flat, by_distance = filters.reshape(7, -1), {distance: [] for distance in range(1, 7)}
    for i, j in itertools.combinations([0, 1, 3, 4, 5, 6], 2):
        cosine = flat[i] @ flat[j] / np.linalg.norm(flat[i]) / np.linalg.norm(flat[j])
        by_distance[j - i].append(cosine if kind == "cosine" else np.corrcoef(flat[i], flat[j])[0, 1])
    result = analysis.filter_correlation(filters, kind=kind)
    assert result.pairs.tolist() == [len(values) for values in by_distance.values()]
    np.testing.assert_allclose(result.mean, [np.mean(values) for values in by_distance.values()])
    assert result.sem[0] == pytest.approx(np.std(by_distance[1], ddof=1) / 2)
    assert np.isnan(result.sem[-1])


def test_samples_that_do_not_overlap_have_exact_p_values():
    result = analysis.compare_samples([0, 1, 2, 9], [10, 11, 12, 13])
    assert (result.ks_p, result.mann_whitney_p) == pytest.approx((2 / 70, 2 / 70))  # 70 ways to choose 4 of 8
    assert result[:4] == pytest.approx((1.5, 11.5, 45 / 12.5**1.5, 0))


@pytest.mark.parametrize("name", ["radial_power", "circular_variance", "filter_correlation", "gini"])
@pytest.mark.parametrize("values", [np.full((3, 3), np.nan), np.zeros((3, 0)), 1.0])
def test_bad_arrays_are_refused(name, values):
    with pytest.raises(ValueError, match=r"NaN|shape"):
        getattr(analysis, name)(values)
