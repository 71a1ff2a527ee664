"""A figure's title and notes as text inside its PNG file, from which the report sets them under the picture."""

import json
from pathlib import Path
from typing import NamedTuple

from PIL import Image

KEY = "divnorm"


class PictureNotes(NamedTuple):
    title: str
    warnings: list[str]
    notes: list[str]
    inches: float = 0  # at the foot of the picture, where the notes are drawn. The warnings are drawn above them.

    def as_metadata(self) -> dict[str, str]:
        return {KEY: json.dumps(self._asdict())}


def read_picture(path: Path) -> tuple[PictureNotes, tuple[int, int]]:
    """Its notes, and its width and height in pixels without them. A user's own rule may have stored no notes."""
    with Image.open(path) as image:
        if KEY not in image.info:
            return PictureNotes("", [], []), image.size
        notes = PictureNotes(**json.loads(image.info[KEY]))
        return notes, (image.width, image.height - round(notes.inches * image.info["dpi"][1]))
