"""How a study's figures look."""

from typing import Annotated

from pydantic import Field

from divnorm.spec.fields import Number, Section


class Style(Section):
    width: Annotated[Number, Field(ge=3, le=30)] = 7.0
    """The width of every figure, in inches. Below 5, as in one column of a journal, the panels are rearranged."""
    font: str | None = None
    """A font, or a family such as `serif`. `null` is Matplotlib's default."""
    titles: bool = True
    """Whether each figure has a title above it."""
    notes: bool = True
    """Whether each figure has its notes below it. If not, they go with its caption in a `.txt` file beside it.
    Warnings, such as that the data is generated, stay in the picture."""
