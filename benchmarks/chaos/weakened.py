"""`prebrief worker` with one safeguard taken out, to show that the checks can fail."""

import sys

from prebrief.pipeline.steps import claim
from prebrief.pipeline.store import turns


def _held_by_anyone(tx, claims, state, *, lock=False):
    return tx.rows(turns.TurnRow, f"SELECT {turns.COLUMNS} FROM turns WHERE pk IN :pks ORDER BY pk", pks=dict(claims))


SAFEGUARDS = {"fencing": (turns, "held", _held_by_anyone), "sweep": (claim, "sweep", lambda services, scope: None)}

if __name__ == "__main__":
    from prebrief.cli import main

    module, name, weaker = SAFEGUARDS[sys.argv[1]]
    assert hasattr(module, name)
    setattr(module, name, weaker)
    sys.exit(main(["worker"]))
