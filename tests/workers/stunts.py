"""Providers that hold up or kill their worker, and odd ways to run one: `python -m tests.workers.stunts NAME`."""

import os
import signal
import sys
from pathlib import Path

from prebrief import Provider
from tests.support.servers import eventually


class Gate(Provider):
    """A turn that says "wait" stays here until the gate is opened."""

    waits_on_io = True

    def build(self, turn):
        if "wait" in turn.text:
            Path("entered").touch()
            eventually(Path("open").exists, seconds=120)
        return f"Asked: {turn.text}"


class Hog(Gate):
    """The same, on a thread of assembly, where it takes the place of a built-in."""

    waits_on_io = False


class Poison(Provider):
    def build(self, turn):
        if turn.text == "poison":
            os.kill(os.getpid(), signal.SIGKILL)


GATE = {"gate": {"use": "tests.workers.stunts:Gate", "timeout": 120}}
HOG = {"verbosity": {"use": "tests.workers.stunts:Hog"}}
POISON = {"poison": {"use": "tests.workers.stunts:Poison"}}


def say(conversation, text="Hello", **more):
    return {"conversation": conversation, "text": text} | more


def die_before_the_join():
    from prebrief.cli import main
    from prebrief.workers import enqueue

    enqueue.send_join = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    main(["worker"])


def supervised():
    """Starts a worker again whenever it dies. Forking saves the imports."""
    import prebrief.client
    import prebrief.workers.node  # noqa: F401
    from prebrief.cli import main

    while True:
        if not (child := os.fork()):
            os._exit(main(["worker"]))
        os.waitpid(child, 0)


def open_together():
    """Four processes open the database in the same instant. The exit status is the number that failed."""
    import alembic.command  # noqa: F401

    from prebrief import Client

    wait, go = os.pipe()
    children = []
    for number in range(4):
        if not (child := os.fork()):
            os.close(go)
            os.read(wait, 1)
            with Client({"database_url": sys.argv[2]}) as client:
                client.set_state(f"c{number}", {"opened": True})
            os._exit(0)
        children.append(child)
    os.close(go)
    sys.exit(sum(os.waitpid(child, 0)[1] != 0 for child in children))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
