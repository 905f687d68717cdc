"""`prebrief worker` with one safeguard taken out, to show that the checks can fail."""

import sys

from prebrief.pipeline.steps import claim
from prebrief.pipeline.store import turns

SAFEGUARDS = {
    "fencing": (turns, "_still_held", lambda rows, claims, state: list(rows)),
    "sweep": (claim, "sweep", lambda services, scope: None),
}

if __name__ == "__main__":
    from prebrief.cli import main

    module, name, weaker = SAFEGUARDS[sys.argv[1]]
    assert hasattr(module, name)
    setattr(module, name, weaker)
    sys.exit(main(["worker"]))
