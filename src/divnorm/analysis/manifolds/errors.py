"""The two ways in which well-formed input can end without a number."""


class NotMeasurableError(ValueError):
    """The data hold nothing to measure, as in a dead layer or when class centres coincide."""


class SolverError(RuntimeError):
    """No solver reached an answer that passed its check."""
