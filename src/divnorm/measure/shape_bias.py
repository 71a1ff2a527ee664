"""A network's decision on each cue-conflict stimulus."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from divnorm.analysis.cue_conflict import decide
from divnorm.data.categories import CATEGORIES
from divnorm.data.pictures import Picture
from divnorm.data.shapes import cue_conflicts
from divnorm.data.stimuli import as_folder, list_stimuli
from divnorm.errors import UserError
from divnorm.measure.network import BATCH_SIZE, MeasuredNetwork
from divnorm.measure.standardised import Standardised

COLUMNS = ["stimulus", "shape", "texture", "response"]
Stimulus = tuple[str, str, Picture]  # shape, texture, picture


def measure(checkpoint: MeasuredNetwork, *, stimuli: str | None = None) -> pd.DataFrame:
    """No rows if the model's classes do not cover the categories. `stimuli` identifies the set, in the file's key."""
    facts, size, generated = checkpoint.input_spec, checkpoint.side, checkpoint.knows_generated_classes
    members = {name: [label] for label, name in enumerate(facts.classes)} if generated else members_among(facts.classes)
    if not all(members.values()):
        return pd.DataFrame(columns=COLUMNS)
    checkpoint.check_gives_logits()
    model = Standardised(checkpoint.model, facts.mean, facts.std)
    if generated:
        return evaluate(model, members, cue_conflicts(size), size)
    if checkpoint.stimuli is None:
        raise UserError("Set sources.cue_conflict to the folder of the cue-conflict stimuli.")
    return evaluate(model, members, read_stimuli(checkpoint.stimuli), size)


def members_among(classes: Sequence[str]) -> dict[str, list[int]]:
    """For each category, the outputs that belong to it, of a model whose classes are WordNet ids."""
    return {
        category: [label for label, name in enumerate(classes) if name in ids] for category, ids in CATEGORIES.items()
    }


def read_stimuli(source: Path) -> Iterator[Stimulus]:
    with as_folder(source) as folder:
        for path, shape, texture in list_stimuli(folder):
            if not {shape, texture} <= CATEGORIES.keys():
                raise UserError(f"{path} names a category other than {', '.join(CATEGORIES)}.")
            yield shape, texture, Picture(str(path), 0, path.read_bytes())


@torch.no_grad()
def evaluate(
    model: Standardised, members: Mapping[str, Sequence[int]], stimuli: Iterable[Stimulus], size: int
) -> pd.DataFrame:
    """The stimuli go in as they are, without resizing."""
    rows, remaining = [], iter(stimuli)
    while batch := list(islice(remaining, BATCH_SIZE)):
        pixels = torch.from_numpy(np.stack([_pixels(picture, size) for _, _, picture in batch]))
        logits = model(pixels.to(model.mean.device).permute(0, 3, 1, 2) / 255)
        for (shape, texture, picture), response in zip(batch, decide(logits.cpu().numpy(), members), strict=True):
            rows.append((Path(picture.origin).name, shape, texture, response))
    return pd.DataFrame(rows, columns=COLUMNS)


def _pixels(picture: Picture, size: int) -> np.ndarray:
    image = picture.decode()
    if image.size != (size, size):
        raise UserError(f"{picture.origin} is {image.width} x {image.height}; the stimuli must be {size} x {size}.")
    return np.asarray(image)
