"""What the metrics and the inspector say of endings, fallbacks and the prompt cache."""

from tests.api.test_metrics import scraped
from tests.inspector.pages import browser_of, text_of
from tests.support.assistant import converse, llm
from tests.support.events import exchanges
from tests.support.model_server import Reply


def test_endings_fallbacks_and_cache_reads_are_counted_and_shown(make_client, serving, model):
    first = llm(model, "responses", fallback="backup", attempts=1, max_tokens=500)
    client = make_client(reply="llm", llm=first, models={"backup": llm(model, "anthropic")})
    http = serving(client)
    assert scraped(http)["model_endings_total|refused"] == 0
    client.import_history(exchanges(60, 20))
    model.script("One.", Reply("Tw", stop="length"), Reply(stop="refusal"), 503, "Four.")
    with client.workers():
        for text in ("First", "Second", "Third", "Fourth"):
            converse(client, text)

    usages = [call.usage for call in model.calls if call.usage]
    assert [bool(usage.cache_read) for usage in usages] == [False, True, True, False]
    expected = {
        "model_replies_total": 4,
        "model_endings_total|whole": 2,
        "model_endings_total|cut_off": 1,
        "model_endings_total|refused": 1,
        "model_fallbacks_total": 1,
        "model_cache_hits_total": 2,
        "model_tokens_total|cache_read": sum(usage.cache_read for usage in usages),
        "model_tokens_total|cache_write": sum(usage.cache_written for usage in usages),
    }
    seen = scraped(http)
    assert {name: seen[name] for name in expected} == expected

    browser = browser_of(client)
    pages = [text_of(browser.get(f"/turns/{context.turn}")) for context in client.turns()]
    for page, usage in zip(pages, usages, strict=True):
        assert f"It read {usage.cache_read:,} from its cache, and wrote {usage.cache_written:,} to it." in page
    for number, words in enumerate(["was cut off", "The model refused", "claude-sonnet-5-6, the fallback “backup”"], 1):
        assert [words in page for page in pages] == [each == number for each in range(4)]
