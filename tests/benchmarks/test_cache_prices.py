import pytest

from benchmarks.cache_prices import Sent, bill, cost
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.llm import LlmSettings

BYTES = counter_for(Policy(counter="bytes"), offline=True)
CLAUDE = LlmSettings(api="anthropic", model="claude-sonnet-5-6")
GPTS = [LlmSettings(api=api, model="gpt-6.2-sol") for api in ("openai", "responses")]


def sent(at, letters):
    """Each letter is a message of 500 tokens."""
    roles = ["system", *["user", "assistant"] * len(letters)]
    return Sent(at, {"messages": [{"role": roles[n], "content": letter * 496} for n, letter in enumerate(letters)]})


@pytest.mark.parametrize(("settings", "opening"), [(CLAUDE, 2500), *((each, 2000) for each in GPTS)])
def test_the_next_turn_reads_up_to_our_breakpoint_though_the_newest_message_changed(settings, opening):
    first, second = bill([sent(0, "sabcdE"), sent(60, "sabcdefG")], settings, BYTES)
    assert (first, second) == ((3000, 0, opening), (4000, opening, 1000))
    assert cost([second], 0.1, 1.25) == pytest.approx(0.1 * opening + 1250 + 3000 - opening)


@pytest.mark.parametrize("settings", [CLAUDE, *GPTS])
def test_a_window_reads_only_while_it_grows_and_pays_for_writes_only_if_it_asks(settings):
    requests = [sent(0, "sabc"), sent(1, "sabcde"), sent(2, "scdefg"), sent(9999, "scdefghi")]
    assert [use.read for use in bill(requests, settings, BYTES, [True] * 4)] == [0, 2000, 0, 0]
    assert cost(bill(requests, settings, BYTES, [False] * 4), 0.1, 1.25) == 12_000
