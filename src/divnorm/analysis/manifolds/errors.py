"""The two ways in which well-formed input can end without a number, and one in which the number may mislead."""


class NotMeasurableError(ValueError):
    """The data hold nothing to measure, as in a dead layer or when class centres coincide."""


class SolverError(RuntimeError):
    """No solver reached an answer that passed its check."""


class TransposedWarning(UserWarning):
    """The manifolds have more points than features, as they would if they were given the other way round."""
