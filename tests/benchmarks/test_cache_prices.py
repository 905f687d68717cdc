from benchmarks.cache_prices import Bill, Sent, anthropic_bill, openai_bill
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.schemas.policy import Policy

BYTES = counter_for(Policy(counter="bytes"), offline=True)


def sent(at, letters):
    """Each letter is a message of 500 tokens, and a request costs 3 more."""
    roles = ["system", *["user", "assistant"] * len(letters)]
    return Sent(at, {"messages": [{"role": roles[n], "content": letter * 496} for n, letter in enumerate(letters)]})


def test_a_growing_request_reads_its_opening():
    growing = [sent(0, "sabc"), sent(60, "sabcde")]
    assert anthropic_bill(growing, BYTES) == Bill(plain=1006, read=1500, written=2500)
    assert openai_bill(growing, BYTES) == Bill(read=1920, written=5006 - 1920)


def test_a_sliding_or_late_request_reads_nothing_and_costs_more_than_with_no_cache():
    for second in (sent(60, "scde"), sent(301, "sabcde")):
        for rule in (anthropic_bill, openai_bill):
            bill = rule([sent(0, "sabc"), second], BYTES)
            assert bill.read == 0 and bill.cost(0.1, 1.25) > bill.tokens


def test_a_short_request_is_never_cached():
    for rule in (anthropic_bill, openai_bill):
        assert rule([sent(0, "sa"), sent(1, "sa")], BYTES) == Bill(plain=2006)
