"""The quantities behind claims R and B: attacks, and cue-conflict stimuli."""

from functools import lru_cache
from typing import Literal

import numpy as np

from divnorm.claims.claim import NotTested, Quantity, SeedResults
from divnorm.results.reader import Results
from divnorm.results.scores import FEWEST_CORRECT, telling_strengths

Strength = Literal["weak", "moderate", "strong", "strongest", "all"]
TOO_LOW = f"near chance, or with fewer than {FEWEST_CORRECT} images right"


def under(attack: str, strength: Strength) -> Quantity:
    """Accuracy in percent of the same images' clean accuracy, averaged over some of the values of ε."""

    def of(run: SeedResults) -> np.ndarray:
        table = run.measured("attacks")
        table = table[(table.attack == attack) & (table.norm == "l2")].set_index("epsilon")

        def accuracy(epsilons: list[float]) -> np.ndarray:
            rows = table.loc[epsilons]
            correct = np.mean([[letter == "y" for letter in text] for text in rows.correct_by_image], axis=0)
            return run.bootstrap.mean(correct + (np.nan if rows.invalid.any() else 0))

        relative: np.ndarray = 100 * accuracy(_epsilons(run.results, attack, strength)) / accuracy([0])
        return relative

    def details(results: Results) -> str:
        return f"It uses ε = {', '.join(f'{epsilon:.3g}' for epsilon in _epsilons(results, attack, strength))}."

    return Quantity("attacks", "images", of, details=details)


def _epsilons(results: Results, attack: str, strength: Strength) -> list[float]:
    """Of the strengths that count: all, the largest, or a third."""
    usable = _strengths(results, attack)
    if not usable:
        raise NotTested(f"Even the weakest attack of this kind leaves a model {TOO_LOW}.")
    if strength in ("all", "strongest"):
        return usable if strength == "all" else usable[-1:]
    if len(usable) < 3:
        raise NotTested(f"Telling weak from strong takes three values of ε that leave no model {TOO_LOW}.")
    third = round(len(usable) / 3)
    return {"weak": usable[:third], "moderate": usable[third:-third], "strong": usable[-third:]}[strength]


@lru_cache(maxsize=1)
def _strengths(results: Results, attack: str) -> list[float]:
    table = results.measured("attacks")
    table = table[(table.attack == attack) & (table.norm == "l2")]
    if table.empty:
        raise NotTested("Verdicts use L2 attacks, which analyses.attacks.norms leaves out.")
    return telling_strengths(table, len(next(iter(results.records.values())).data.classes))


def _decisions(run: SeedResults) -> np.ndarray:
    """(resamples, 2): the percentages of decisions for the shape, and for the texture."""
    table = run.measured("shape_bias")
    if table.empty:
        raise NotTested("The classes of these models do not cover the categories of the cue-conflict stimuli.")
    table = table[table["shape"] != table.texture].sort_values("stimulus")
    return 100 * run.bootstrap.mean(np.column_stack([table.response == table[cue] for cue in ("shape", "texture")]))


def _bias(run: SeedResults) -> np.ndarray:
    shape, texture = _decisions(run).T
    bias: np.ndarray = 100 * shape / (shape + texture)
    return bias


SHAPE_BIAS = Quantity("shape bias", "images", _bias)
FOR_SHAPE = Quantity("shape bias", "images", lambda run: _decisions(run)[:, 0])
FOR_NEITHER = Quantity("shape bias", "images", lambda run: 100 - _decisions(run).sum(axis=1))
