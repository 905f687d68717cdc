import pytest

from benchmarks.chaos import checks
from benchmarks.chaos.run import Options, run
from tests.conftest import needing

pytestmark = pytest.mark.slow

SHORT = Options(events=160, conversations=10, rounds=1, lease=3, patience=60)


def broken(options, folder):
    return {check for check, _ in needing(lambda: run(options, folder)).violations}


def test_nothing_is_lost_repeated_or_reordered_in_a_short_run(tmp_path):
    report = needing(lambda: run(SHORT._replace(faults=("freeze", "redis-flush", "all-at-once")), tmp_path))

    assert report.violations == []
    assert report.counts["User messages"] == 160
    assert report.counts["Turns matched by replay"] == report.counts["Replies"] == report.counts["Turns"]
    assert report.counts["Degraded turns"] and report.counts["Turns that were queued again"]


def test_the_harness_fails_without_the_fencing_check(tmp_path):
    options = SHORT._replace(events=120, nodes=2, rounds=3, faults=("freeze",), without="fencing", revising=0)
    assert checks.SAME_REQUEST in broken(options, tmp_path)


def test_the_harness_fails_without_the_sweep(tmp_path):
    options = SHORT._replace(events=40, nodes=2, patience=8, faults=("kill-building",), without="sweep", revising=0)
    assert {checks.RECOVERY, checks.ONE_TURN} <= broken(options, tmp_path)
