"""The quantities behind claims R and B: attacks, and cue-conflict stimuli."""

from functools import lru_cache
from typing import Literal

import numpy as np

from divnorm.claims.claim import NotTested, Quantity, SeedResults
from divnorm.results.reader import Results

Strength = Literal["weak", "moderate", "strong", "strongest", "all"]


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
    """Of those that leave the models above chance: all, the largest, or a third."""
    usable = _above_chance(results, attack)
    if not usable:
        raise NotTested("Even the weakest attack of this kind leaves a model near chance.")
    if strength in ("all", "strongest"):
        return usable if strength == "all" else usable[-1:]
    if len(usable) < 3:
        raise NotTested("It takes three values of ε that leave the models above chance to tell weak from strong.")
    third = round(len(usable) / 3)
    return {"weak": usable[:third], "moderate": usable[third:-third], "strong": usable[-third:]}[strength]


@lru_cache(maxsize=1)
def _above_chance(results: Results, attack: str) -> list[float]:
    """The values of ε before the first at which a model's mean accuracy is below that of a run that counts as learned.

    Near chance all models are alike, and dividing by the clean accuracy would favour the least accurate.
    """
    table = results.measured("attacks")
    table = table[(table.attack == attack) & (table.norm == "l2")]
    if table.empty:
        raise NotTested("Verdicts use L2 attacks, which analyses.attacks.norms leaves out.")
    classes = len(next(iter(results.records.values())).data.classes)
    lowest = table.groupby(["epsilon", "model"]).accuracy.mean().groupby("epsilon").min()
    has_fallen = (lowest < min(2 * 100 / classes, 75)).cummax()
    return [epsilon for epsilon in lowest.index[~has_fallen] if epsilon > 0]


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
