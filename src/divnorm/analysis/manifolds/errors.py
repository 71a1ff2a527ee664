"""The two ways in which well-formed input can end without a number, and one in which the number may mislead."""

import warnings


class NotMeasurableError(ValueError):
    """The data hold nothing to measure, as in a dead layer or when class centres coincide."""


class SolverError(RuntimeError):
    """No solver reached an answer that passed its check."""


class TransposedWarning(UserWarning):
    """The manifolds have more points than features, as they would if they were given the other way round."""


# A wrong capacity looks like a right one, so this is raised, unless a filter of the caller's says that it is meant.
warnings.filterwarnings("error", category=TransposedWarning, append=True)
