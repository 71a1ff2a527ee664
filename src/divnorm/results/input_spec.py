"""What a network takes and gives. It decides numbers, so it is in the hash of each measurement's code."""

from pydantic import BaseModel

from divnorm.errors import UserError


class InputSpec(BaseModel):
    """The classes of a network's outputs, and what its inputs are standardised with."""

    classes: list[str]
    mean: list[float]
    std: list[float]

    def outputs_for(self, classes: list[str]) -> list[int] | None:
        """The output of each class. None unless it knows them all."""
        if classes == self.classes:
            return list(range(len(classes)))
        if not set(classes) <= set(self.classes):
            return None
        if repeated := [name for name in classes if self.classes.count(name) > 1]:
            raise UserError(f"Several of the model's outputs are named {repeated[0]!r}. Give each a name of its own.")
        return [self.classes.index(name) for name in classes]
