"""The quantities behind claims R and B: attacks, and cue-conflict stimuli."""

from typing import Literal

import numpy as np

from divnorm.claims.claim import NotTested, Quantity, SeedResults

Strength = Literal["weak", "moderate", "strong", "strongest", "all"]


def under(attack: str, strength: Strength) -> Quantity:
    """Accuracy, averaged over a third of the values of ε above 0, over all of them, or at the largest."""

    def of(run: SeedResults) -> np.ndarray:
        table = run.measured("attacks")
        table = table[(table.attack == attack) & (table.norm == "l2") & (table.epsilon > 0)].sort_values("epsilon")
        if table.empty:
            raise NotTested("Verdicts use L2 attacks, which analyses.attacks.norms leaves out.")
        third = max(1, round(len(table) / 3))
        parts = {"weak": (0, third), "moderate": (third, -third), "strong": (-third, None), "strongest": (-1, None)}
        table = table.iloc[slice(*parts.get(strength, (0, None)))]
        if table.empty:
            raise NotTested("analyses.attacks.points leaves no moderate ε.")
        correct = np.mean([[letter == "y" for letter in text] for text in table.correct_by_image], axis=0)
        return run.bootstrap.mean(100 * correct + (np.nan if table.invalid.any() else 0))

    return Quantity("attacks", "images", of)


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
