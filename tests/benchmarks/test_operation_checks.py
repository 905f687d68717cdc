"""Each check of the chaos harness's second tenant fails on a run that has its fault planted."""

import zlib

import pytest

from benchmarks.chaos import operation_checks as checks
from benchmarks.chaos.operation_checks import Found, Logged, Turn
from benchmarks.chaos.operations import Done, Ledger, Said, Setup

OWN = Setup(["prompt_bikes"], [], "bikes")
LOG = [Logged("r0", 1, "m1", "user", ["zq1x"], 1), Logged("r0", 2, "reply-t1", "assistant", ["@b0@"], 5, "m1")]
TURN = Turn("r0", "t1", [1], 3, 5, words=("zq2x",))


def asked(text="Zq2x", prompt="prompt_bikes"):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    return {"@b0@": {"model": "bikes", "messages": messages}}


def broken(**changes):
    """A message is edited and answered, a second one is erased, and a cancel comes at 4 to 6."""
    said = [Said("m1", "r0", OWN, ["zq1x", "zq2x"]), Said("m3", "r0", OWN, ["zq3x"], fate="erased")]
    ledger = Ledger(said, [Done("cancel", "r0", 4, 6)], {"zq1x": 1, "zq2x": 1.5}, {"zq1x": 2})
    found = Found(LOG, [TURN], asked(), ["@b0@"], {"events": {"zq1x"}})._replace(**changes)
    return {check for check, _ in checks.violations_in(ledger, found)}


def test_a_sound_run_breaks_no_check():
    assert broken() == set()


@pytest.mark.parametrize(
    ("check", "fault"),
    [
        (checks.TAKEN_BACK, {"turns": [TURN._replace(words=("zq1x",))]}),
        (checks.TAKEN_BACK, {"requests": asked("Zq1x")}),
        (checks.CANCELLED, {"turns": [TURN._replace(is_cancelled=True)]}),
        (checks.CANCELLED, {"delivered": ["@b9@"]}),
        (checks.ANSWERED, {"turns": []}),
        (checks.ANSWERED, {"turns": [TURN._replace(state="waiting")]}),
        (checks.ANSWERED, {"log": LOG[:1], "delivered": []}),
        (checks.ANSWERED, {"log": [*LOG, LOG[1]._replace(seq=3, id="again")]}),
        (checks.OWN_SETUP, {"requests": asked(prompt="prompt_boats")}),
        (checks.ERASED, {"tables": {"contexts": checks.words_of([(7, zlib.compress(b"Lives in Zq3x"))])}}),
    ],
)
def test_a_planted_fault_breaks_its_check_alone(check, fault):
    assert broken(**fault) == {check}
