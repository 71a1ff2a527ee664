"""What a table or figure is made from. This is the content of its stamp."""

from pydantic import BaseModel


class RunRef(BaseModel):
    id: str  # relative, so that moving the results redraws nothing
    model: str
    norms: tuple[str, ...]
    seed: int


class Request(BaseModel):
    study: str
    target: str
    function: str
    dataset: str
    role: str
    generated: bool
    full_size: tuple[int, int, int] | None
    runs: list[RunRef]
