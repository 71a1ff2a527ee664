"""What the Snakefile and its jobs call."""

import sys
from types import ModuleType
from typing import NoReturn

from divnorm import __version__


def refuse_other_rules(*_: object) -> NoReturn:
    sys.exit(
        f"Error: this folder's rules are from another release than divnorm {__version__}, so run "
        "`divnorm init --upgrade` in it, which keeps your studies, modules and results."
    )


# Rules from before they stated their release start by importing from one of these.
for _name in ("arguments", "wiring"):
    sys.modules[f"{__name__}.{_name}"] = _gone = ModuleType(f"{__name__}.{_name}")
    vars(_gone).update(dict.fromkeys(("check_arguments", "Wiring"), refuse_other_rules), ALL_FIGURES=None)
