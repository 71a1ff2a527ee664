"""From a network to tidy tables: one module for each measurement.

Stored results name these modules, and `divnorm.measure(...)` has the same name. So the package can be called.
"""

import sys
from types import ModuleType
from typing import Any


class _Callable(ModuleType):
    def __call__(self, model: Any, measurement: Any, **options: Any) -> Any:
        """See `divnorm.measure.any_model.measure`."""
        from divnorm.measure.any_model import measure

        return measure(model, measurement, **options)


sys.modules[__name__].__class__ = _Callable
