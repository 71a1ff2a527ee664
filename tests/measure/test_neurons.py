"""`accuracy`, `corruptions`, `pool` and `gratings`, on networks whose answers are known in closed form."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CLASSES, as_folders, pictures
from hypothesis import given
from hypothesis import strategies as st
from own_parts import Wrapped
from pretend_cuda import pretend_cuda
from torch import nn
from torchvision.transforms.v2.functional import gaussian_blur

import divnorm
from divnorm import DivisiveNorm
from divnorm.analysis.contrast_response import by_unit
from divnorm.analysis.corruption_levels import LEVELS
from divnorm.analysis.corruptions import corrupt
from divnorm.analysis.histogram import FineHistogram
from divnorm.errors import UserError
from divnorm.figures.corrupted_example import corrupted, generated_picture
from divnorm.nn.plain import divisive_plain

SPLITS = pictures(per_class=20)
RAW = {"mean": (0, 0, 0), "std": (1, 1, 1)}
CONTRASTS = 2.0 ** np.arange(-6, 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return as_folders(SPLITS, tmp_path_factory.mktemp("images"))


def with_weights(layer, weights, bias=0.0):
    with torch.no_grad():
        layer.weight.copy_(torch.as_tensor(weights))
        layer.bias.copy_(torch.as_tensor(bias))
    return layer


def cells(*after, gains=(1, 1)):
    """Two cells, for vertical and horizontal bars 8 pixels apart. Each gives gain · c · cos φ, and 0 for the other."""
    bars = np.tile(np.cos(2 * np.pi * np.arange(32) / 8), (3, 32, 1)) * 2 / (3 * 32 * 32)
    conv = with_weights(nn.Conv2d(3, 2, 32), np.stack([gains[0] * bars, gains[1] * bars.transpose(0, 2, 1)]))
    return nn.Sequential(conv, *after, nn.Flatten(), nn.Linear(2, 4))


def gratings(model):
    return divnorm.measure(model, "gratings", size=32, mean=(0.5,) * 3, std=(0.5,) * 3)


def assert_responses(table, preferred, orthogonal, plaid):
    assert list(table.unit) == [0] * 6 + [1] * 6 and list(table.contrast) == [*CONTRASTS] * 2
    for column, expected in {"preferred": preferred, "orthogonal": orthogonal, "plaid": plaid}.items():
        np.testing.assert_allclose(table[column], np.tile(expected, 2), rtol=1e-4, atol=1e-6, err_msg=column)


@pytest.mark.parametrize(("after", "power"), [((), 1), ((DivisiveNorm(alpha=0, k=1),), 2)], ids=["linear", "squaring"])
def test_a_cell_without_a_pool_follows_a_power_of_contrast_and_sums_linearly(after, power):
    table = gratings(cells(*after))
    assert_responses(table, CONTRASTS**power, 0 * CONTRASTS, CONTRASTS**power)
    summary = by_unit(table)
    np.testing.assert_allclose(summary.filter(like="slope"), power, rtol=1e-3)
    np.testing.assert_allclose(summary.filter(regex="summation|masking"), 1, rtol=1e-3)


def test_a_divisive_cell_saturates_and_is_suppressed_by_a_mask():
    table = gratings(cells(nn.ReLU(), DivisiveNorm(lam=2, alpha=800, beta=1, k=1)))
    drive = CONTRASTS[:, None] ** 2
    mask = drive * np.cos(np.arange(8) * np.pi / 4).clip(0) ** 2 * np.exp(-1 / 2)
    preferred, plaid = (np.mean(drive / (1 + 400 * (drive + other)), axis=1) for other in (0, mask))
    assert_responses(table, preferred, 0 * CONTRASTS, plaid)
    weak, strong = by_unit(table).query("unit == 0").itertuples()
    assert weak.slope == pytest.approx(np.log2(preferred[2] / preferred[0]) / 2, rel=1e-3)
    assert strong.slope == pytest.approx(np.log2(preferred[5] / preferred[3]) / 2, rel=1e-3)
    assert strong.masking == pytest.approx(np.mean(plaid[3:] / preferred[3:]), rel=1e-3)
    assert strong.slope < 0.2 < 1 < weak.slope and strong.masking < weak.masking < 1


def test_every_unit_of_a_deep_network_matches_a_search_by_hand():
    torch.manual_seed(0)
    blocks = [nn.Conv2d(3, 3, 5, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(3, 3, 3), nn.ReLU(), DivisiveNorm(k=1)]
    table = gratings(nn.Sequential(*blocks, nn.Flatten(), nn.Linear(75, 5), nn.ReLU(), nn.Linear(5, 4)))
    y, x = np.mgrid[:32, :32]
    phases = np.arange(8) * np.pi / 4

    def wave(period, angle, phase):
        return np.cos(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / period + phase)

    def responses(depth, unit, waves):
        batch = torch.tensor(np.array([0 * x, *waves]), dtype=torch.float32)[:, None].expand(-1, 3, -1, -1)
        maps = nn.Sequential(*blocks[:depth])(batch).detach().numpy()
        centre = maps[:, unit, maps.shape[2] // 2, maps.shape[3] // 2]
        return centre[1:] - centre[0]

    every = [(period, turn * np.pi / 12, phase) for period in (4, 8, 16, 32) for turn in range(12) for phase in phases]
    assert set(table.layer) == {1, 2} and table.unit.notna().all()
    for row in table[table.contrast == 0.25].itertuples():
        where = {1: 2, 2: 6}[row.layer], row.unit
        period, angle, phase = every[responses(*where, [wave(*each) / 2 for each in every]).argmax()]
        own, masks = (
            wave(period, angle, phase) / 4,
            np.array([wave(period, angle + np.pi / 2, each) for each in phases]),
        )
        expected = [responses(*where, waves).mean() for waves in ([own], masks / 4, own + masks / 4)]
        np.testing.assert_allclose([row.preferred, row.orthogonal, row.plaid], expected, rtol=1e-3, atol=1e-6)


def test_units_that_respond_to_nothing_are_counted_even_if_a_layer_has_no_others():
    table = gratings(cells(nn.ReLU(), gains=(0, 1)))
    assert list(table.unit) == [1] * 6 and set(table.silent_units) == {1}
    table = gratings(cells(nn.ReLU(), gains=(0, 0)))
    assert list(table.silent_units) == [2] and table.unit.isna().all() and by_unit(table).empty


def test_gratings_refuse_what_they_cannot_measure():
    with pytest.raises(UserError, match="layer 1 is not finite"):
        gratings(cells(DivisiveNorm(alpha=0), gains=(1e30, 1)))
    with pytest.raises(UserError, match="has none"):
        gratings(nn.Sequential(nn.Flatten(), nn.Linear(3072, 3), nn.ReLU(), nn.Linear(3, 4)))


def test_responses_of_zero_or_below_have_a_limited_slope_and_no_ratio():
    preferred = {0: [0, -1, 0, 0, 1e-9, 1], 1: [1, 1, 1, 1, -1, 1]}
    rows = [(1, unit, c, p, 0, 0.5) for unit, own in preferred.items() for c, p in zip(CONTRASTS, own, strict=True)]
    table = pd.DataFrame(rows, columns=["layer", "unit", "contrast", "preferred", "orthogonal", "plaid"])
    found = by_unit(table).set_index(["unit", "contrasts"]).drop(columns="layer").T.to_dict("list")
    assert np.isnan(found[0, "weak"]).all() and found[0, "strong"] == [4, (2 + 0.5) / 2, (2 + 0.5) / 2]
    assert found[1, "weak"] == [0, 0.5, 0.5] and found[1, "strong"] == [(-2 + 4) / 2, 0.5, 0.5]


def colour_reader(*extra_classes):
    """Takes the nearest of the classes' colours, but knows nothing of the last: it is right on 3 images in 4."""
    colours = np.array([[200, 0, 0], [0, 200, 0], [0, 0, 200], [-999, -999, -999]]) / 255
    weights = np.array([*np.zeros((len(extra_classes), 3)), *2 * colours])
    bias = np.array([*extra_classes, *-(colours**2).sum(axis=1)])
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), with_weights(nn.Linear(3, len(bias)), weights, bias))


def test_accuracy_is_that_of_a_known_classifier_among_the_classes_of_the_images(folder):
    assert divnorm.measure(colour_reader(), "accuracy", images=folder, **RAW).to_dict("list") == {"accuracy": [75]}
    knows_more = divnorm.measure(colour_reader(99), "accuracy", images=folder, classes=["other", *CLASSES], **RAW)
    assert list(knows_more.accuracy) == [75]
    for name in ("accuracy", "corruptions"):
        with pytest.raises(UserError, match="classes"):
            divnorm.measure(colour_reader(), name, images=folder, classes=list("wxyz"), **RAW)


def test_outputs_that_are_not_finite_never_count_as_a_choice(folder):
    model = colour_reader()
    model[2].bias.data[1] = torch.nan
    with pytest.raises(UserError, match="not finite for 40 of 40 images"):
        divnorm.measure(model, "accuracy", images=folder, **RAW)


def test_corruptions_of_a_known_classifier(folder):
    model = colour_reader()
    model[2].bias.data[0] += 0.1  # so that it takes all that is grey for the first class
    table = divnorm.measure(model, "corruptions", images=folder, **RAW)
    assert list(table.columns) == ["corruption", "level", "accuracy", "relative"]
    np.testing.assert_allclose(table.relative, table.accuracy / 75)
    accuracy = table.pivot(index="level", columns="corruption", values="accuracy")
    assert list(accuracy.index) == [1, 2, 3, 4, 5] and set(accuracy) == set(LEVELS[32])
    # Blur and noise keep which colour is strongest. Its lead of 1.23 falls below 0.1 only at the lowest contrast.
    assert list(accuracy.blur) == list(accuracy.noise) == [75] * 5
    assert list(accuracy.contrast) == [75, 75, 75, 75, 25]


def test_noise_has_its_size_and_depends_on_the_seed_alone():
    grey, state = torch.full((8, 3, 32, 32), 0.5), torch.get_rng_state()
    noisy = corrupt(grey, "noise", 0.1, seed=3)
    assert torch.equal(state, torch.get_rng_state()) and noisy.std() == pytest.approx(0.1, rel=0.02)
    torch.rand(1)
    assert torch.equal(noisy, corrupt(grey.contiguous(memory_format=torch.channels_last), "noise", 0.1, seed=3))
    assert not torch.equal(noisy, corrupt(grey, "noise", 0.1, seed=4))


def test_blurring_in_two_passes_is_blurring_with_a_square_kernel():
    images = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert (corrupt(images, "blur", 2, seed=0) - gaussian_blur(images, 13, 2.0)).abs().max() < 0.51 / 255


@pytest.mark.parametrize("side", LEVELS)
@pytest.mark.parametrize("corruption", LEVELS[32])
def test_each_level_does_more_harm_and_the_figures_example_is_true_to_it(side, corruption):
    picture, harm = generated_picture(side), []
    for strength in LEVELS[side][corruption]:
        real = corrupt(torch.tensor(picture).float().permute(2, 0, 1)[None], corruption, strength, seed=0)
        real, shown = real[0].permute(1, 2, 0).numpy(), corrupted(picture, corruption, strength)
        harm.append(np.abs(real - picture).mean())
        if corruption == "noise":
            assert np.abs(shown - picture).mean() == pytest.approx(harm[-1], rel=0.05)
        else:
            assert np.abs(real - shown).mean() < 0.1 * harm[-1]
    assert (np.diff(harm) > 0).all()


@pytest.mark.parametrize("wrapped", [False, True])
def test_pool_is_that_of_equation_1_over_the_units_above_zero(folder, wrapped):
    layer = DivisiveNorm(lam=0.25, alpha=3)  # it reaches one channel to each side
    if wrapped:
        inner, layer = layer, Wrapped(3)
        layer.inner, layer.operation_kind = inner, "mine"
    shifted = with_weights(nn.Conv2d(3, 3, 1), torch.eye(3)[:, :, None, None], -0.101)
    same = with_weights(nn.Conv2d(3, 3, 1), torch.eye(3)[:, :, None, None])
    model = nn.Sequential(same, nn.ReLU(), shifted, nn.ReLU(), layer, nn.Flatten(), nn.Linear(3072, 4))
    (row,) = divnorm.measure(model, "pool", images=folder, **RAW).itertuples()
    squares = (SPLITS["test"][0] / 255 - 0.101).clip(0) ** 2
    pools = (12 * squares @ (np.eye(3) + np.exp(-4) * (np.eye(3, k=1) + np.eye(3, k=-1))))[squares > 0]
    assert row.layer == 2 and row.median == pytest.approx(np.median(pools), rel=1.3e-4)
    assert 0.1 < row.share_dividing == pytest.approx(np.mean(pools > 1)) and row.share_dividing < 0.9


def test_pool_has_a_row_for_each_call_and_none_without_a_divisive_layer(folder):
    assert divnorm.measure(colour_reader(), "pool", images=folder, **RAW).empty
    shared = DivisiveNorm(alpha=0)
    convs = [with_weights(nn.Conv2d(3, 3, 1), torch.ones(3, 3, 1, 1)) for _ in range(2)]
    model = nn.Sequential(convs[0], nn.ReLU(), shared, convs[1], nn.ReLU(), shared, nn.Flatten(), nn.Linear(3072, 4))
    assert divnorm.measure(model, "pool", images=folder, **RAW).values.tolist() == [[1, "2", 0, 0], [2, "2#2", 0, 0]]


@pytest.mark.parametrize(
    "variant",
    [{}, {"exponent": 1.5}, {"surround": 3}, *({"pool": name} for name in ("ring", "sheet", "all", "learned"))],
)
def test_the_pool_term_is_what_the_layer_divides_by(variant):
    layer = DivisiveNorm(1.5, 2, 0.7, 3, channels=12, dtype=torch.float64, **variant)
    a = torch.randn(2, 12, 4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    output = layer(a) if variant else divisive_plain(a, **layer.bounded())
    assert layer.pool_term(a).shape == a.shape
    torch.testing.assert_close(a.abs() ** layer.exponent / (3 * (1 + layer.pool_term(a))) ** 0.7, output)


@given(st.lists(st.floats(2.0**-60, 2.0**60, width=32) | st.just(0.0), min_size=1, max_size=9))
def test_the_histograms_median_is_numpys(values):
    histogram, every = FineHistogram(torch.device("cpu")), torch.tensor([*values, torch.nan])
    histogram.add(every, counted=~every.isnan())
    assert histogram.median() == pytest.approx(np.median(values), rel=2**-13, abs=0) and histogram.is_finite()
    histogram.add(every, counted=every.isnan())
    assert not histogram.is_finite()


@pytest.mark.parametrize("name", ["accuracy", "corruptions", "pool", "gratings"])
def test_a_gpu_gives_the_same_numbers_and_is_not_waited_for_batch_by_batch(name, folder, monkeypatch):
    copy = torch.Tensor.copy_  # a real GPU copies from the host, and the pretended one takes that for mixed devices
    monkeypatch.setattr(torch.Tensor, "copy_", lambda target, source: copy(target, source.to(target.device)))

    def measured(device, count):
        torch.manual_seed(0)
        model = cells(nn.ReLU(), DivisiveNorm(), gains=(100, 100))
        for parameter in model.parameters():
            parameter.data = parameter.data.to(device)
        return divnorm.measure(model, name, images=folder, count=None if name == "gratings" else count, **RAW)

    expected, waits = measured("cpu", 40), []
    with pretend_cuda() as gpu:
        gpu.wait = waits.append
        pd.testing.assert_frame_equal(measured("cuda", 40), expected)
        if name != "gratings":  # whose number of batches is fixed
            for_two_batches = len(waits)
            measured("cuda", 8)
            assert len(waits) == 2 * for_two_batches > 0
