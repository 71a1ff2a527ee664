"""The quantities behind claims A and S: accuracies, and the sweep."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from divnorm.claims.claim import NotTested, OtherMeasure, Quantity, SeedResults
from divnorm.nn.architecture import BLOCKS
from divnorm.results.reader import Results
from divnorm.results.record import AUGMENTED, CLEAN, HISTORY, PREDICTIONS
from divnorm.results.scores import ONLY_CLEAN_HISTORY, has_augmented_history

SETTLED_BY = 20  # epochs


def _clean(source: str) -> Quantity:
    return Quantity(source, "images", lambda run: run.bootstrap.mean(_correct(run)))


def _resampled(run: SeedResults, percent: ArrayLike) -> np.ndarray:
    """For accuracies whose single images were not stored."""
    known, images = np.asarray(percent, float), run.record.data.validation_images
    return run.bootstrap.normal(known, np.sqrt(known * (100 - known) / images), images)


def _correct(run: SeedResults) -> np.ndarray:
    table = run.file(PREDICTIONS)
    return np.where(table.label == table.prediction, 100.0, 0.0)


def _by_epoch(column: Callable[[Results], str]) -> Quantity:
    def of(run: SeedResults) -> np.ndarray:
        percent = run.file(HISTORY)[column(run.results)][1:]
        if len(percent) < 2:
            raise NotTested("The runs have only one epoch.")
        return _resampled(run, percent)

    return Quantity("cifar100", "images", of)


def _score_by_epoch(results: Results) -> str:
    return AUGMENTED if has_augmented_history(results) else CLEAN


def order_kept(curves: Sequence[np.ndarray]) -> np.ndarray:
    """Spearman's correlation over the models between each epoch and the last, averaged over the epochs."""
    ranks = scipy.stats.rankdata(np.stack(curves, axis=-1), axis=-1)
    mean: np.ndarray = np.nanmean(scipy.stats.pearsonr(ranks[:, :-1], ranks[:, -1:], axis=-1).statistic, axis=1)
    return mean


def _learned(sweep: SeedResults) -> np.ndarray:
    """With the error of Agresti and Caffo (2000): resampling finds none where all cells learn, or none do."""
    learned = [cell.record.status == "learned" for cell in sweep.cells()]
    padded = np.array([*learned, True, False])
    return 100 * sweep.bootstrap.normal(np.mean(learned), padded.std() / np.sqrt(len(padded)), len(learned))


def gain_from(name: str) -> Quantity:
    """Accuracy with the largest initial λ (or k) less that with the smallest, averaged over the other of the two."""

    def of(sweep: SeedResults) -> np.ndarray:
        other = "k" if name == "lam" else "lam"
        cells = {(_initial(cell, name), _initial(cell, other)): cell for cell in sweep.cells()}
        least, most = min(cells)[0], max(cells)[0]
        if least == most:
            raise NotTested(f"sweep.{name} has only one value.")
        pairs = [(cells[most, fixed], cell) for (value, fixed), cell in cells.items() if value == least]
        pairs = [pair for pair in pairs if all(cell.record.status == "learned" for cell in pair)]
        if not pairs:
            raise NotTested(f"No two cells that differ only in the initial {name} both learned.")
        return sweep.bootstrap.mean(np.mean([_correct(high) - _correct(low) for high, low in pairs], axis=0))

    return Quantity("sweep", "images", of, needs_every_run=True)


def _initial(cell: SeedResults, name: str) -> float:
    return (cell.record.settings.network.divisive or [{}])[0][name]


def _courses(sweep: SeedResults, name: str) -> np.ndarray:
    """(cells, epochs, blocks), of the cells that learned."""
    histories: list[pd.DataFrame] = [cell.file(HISTORY) for cell in sweep.cells() if cell.record.status == "learned"]
    if not histories:
        raise NotTested("In one of the combined models, no cell of the sweep learned.")
    return np.array([history[[f"block{block}_{name}" for block in BLOCKS]] for history in histories])


def movement(name: str) -> Quantity:
    """The largest distance from the initial value, in percent of it: the median over blocks, averaged over cells."""

    def of(sweep: SeedResults) -> np.ndarray:
        values = _courses(sweep, name)
        return sweep.bootstrap.mean(np.median(100 * np.abs(values / values[:, :1] - 1).max(axis=1), axis=1))

    return Quantity("sweep", "cells", of)


def late_movement(name: str) -> Quantity:
    """The largest distance from the value at epoch 20 after it, in percent of the range over all epochs."""

    def of(sweep: SeedResults) -> np.ndarray:
        values = _courses(sweep, name)
        if values.shape[1] <= 2 * SETTLED_BY:
            raise NotTested(f"It takes {2 * SETTLED_BY} epochs to see; the runs have {values.shape[1] - 1}.")
        late = np.abs(values[:, SETTLED_BY:] - values[:, SETTLED_BY, None]).max(axis=1)
        return sweep.bootstrap.mean(np.median(100 * late / np.maximum(np.ptp(values, axis=1), 1e-12), axis=1))

    return Quantity("sweep", "cells", of)


def _largest_beta(sweep: SeedResults) -> np.ndarray:
    return np.array([_courses(sweep, "beta").max()])


IMAGENET = _clean("imagenet")
CIFAR = Quantity(
    "cifar100",
    "images",
    lambda run: _resampled(run, np.array(run.record.validation_accuracy_augmented, float)),
    beside=OtherMeasure("clean images", _clean("cifar100")),
)
BY_EPOCH = replace(
    _by_epoch(_score_by_epoch),
    details=lambda results: "It uses augmented images." if has_augmented_history(results) else ONLY_CLEAN_HISTORY,
    beside=OtherMeasure("clean images", _by_epoch(lambda _: CLEAN)),
)
LEARNED = Quantity("sweep", "cells", _learned)
LARGEST_BETA = Quantity("sweep", "cells", _largest_beta, needs_every_run=True, is_maximum=True)
