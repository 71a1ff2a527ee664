"""A lesioned model as a study file writes it: a trained model, and an edit."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from divnorm.errors import suggestion
from divnorm.nn.architecture import BLOCKS
from divnorm.spec.fields import IMPORT_PATH
from divnorm.spec.recipe_sections import Placement

POOL_LESIONS = ("intact", "shuffled", "uniform", "self", "none")
_KEYS = ("from", "lesion", "blocks")


@dataclass(frozen=True)
class Lesion:
    parent: str  # the name of the trained model
    edit: str  # one of POOL_LESIONS, or the import path of a user's function
    blocks: tuple[int, ...] | None = None  # None is all

    @staticmethod
    def is_one(written: Any) -> bool:
        return isinstance(written, dict) and ("from" in written or "lesion" in written)

    @classmethod
    def read(cls, written: dict[str, Any]) -> "Lesion":
        """Raises a ValueError that says what is wrong with it."""
        if unknown := [key for key in written if key not in _KEYS]:
            raise ValueError(f"has {unknown[0]!r}. A lesioned model has only `from`, `lesion` and `blocks`")
        if not all(isinstance(written.get(key), str) and written[key] for key in ("from", "lesion")):
            raise ValueError("needs a trained model and an edit, as in `{from: DivisiveBatch, lesion: shuffled}`")
        edit = str(written["lesion"])
        if edit.lower() in POOL_LESIONS:
            edit = edit.lower()
        elif not re.fullmatch(IMPORT_PATH, edit):
            raise ValueError(f"{edit!r} is neither a lesion nor an import path. {suggestion(edit, POOL_LESIONS)}")
        elif ":" not in edit:
            edit = ":".join(edit.rsplit(".", 1))
        try:
            blocks = Placement(blocks=written.get("blocks")).blocks
        except ValidationError as error:
            raise ValueError(f"blocks: {written['blocks']!r} should be a list of numbers from 1 to 5") from error
        if blocks and edit not in POOL_LESIONS:
            raise ValueError(f"has `blocks`, but {edit} gets the whole model. Choose the blocks in that function")
        return cls(str(written["from"]), edit, tuple(blocks) if blocks and tuple(blocks) != BLOCKS else None)

    @property
    def written(self) -> dict[str, Any]:
        return {"from": self.parent, "lesion": self.edit} | ({"blocks": list(self.blocks)} if self.blocks else {})
