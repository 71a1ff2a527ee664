"""Keeps the stored measurements of AlexNet current after an edit that changes none of their numbers.

Check first that it changes none: measure a run before and after, and compare the files.
"""

import json

from divnorm.results.measurement import EARLIER_HASHES
from divnorm.workflow.code_hash import AROUND_A_MEASUREMENT, code_hash

if __name__ == "__main__":
    modules = json.loads(EARLIER_HASHES.read_bytes())
    for module, hashes in modules.items():
        today = code_hash(*module.split(), *AROUND_A_MEASUREMENT)
        earlier = [each for each in dict.fromkeys([*hashes["earlier"], hashes["today"]]) if each != today]
        modules[module] = {"today": today, "earlier": earlier}
    EARLIER_HASHES.write_text(json.dumps(modules, indent=2) + "\n", encoding="utf-8")
