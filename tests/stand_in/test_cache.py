import pytest

from tests.stand_in.bodies import APIS, TOOLS, assistant, body, marked, user
from tests.support.vendors.cache import PromptCache

LONG = "x" * 2000
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}


@pytest.fixture
def use():
    """A character is a token. Returns the tokens read and written."""
    cache = PromptCache(len)
    return lambda api, *messages, now=0, **fields: cache.use(api, body(api, *messages, **fields), now=now)[1:]


def reported(api, usage):
    if api == "anthropic":
        read, written = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
        return usage.input_tokens + read + written, read, written
    is_chat = api == "openai"
    details = usage.prompt_tokens_details if is_chat else usage.input_tokens_details
    return usage.prompt_tokens if is_chat else usage.input_tokens, details.cached_tokens, details.cache_write_tokens


@pytest.mark.parametrize("api", APIS)
def test_each_api_reports_reads_and_writes_in_its_own_fields(model, sdk, api):
    system, fields = marked(api, LONG * 4), {} if api == "anthropic" else EXPLICIT
    for question, expected in (("One?", (2001, 0, 2000)), ("Two?", (2001, 2000, 0))):
        if api == "anthropic":
            request = body(api, user(question), system=system)
        else:
            request = body(api, {"role": "system", "content": system}, user(question), **fields)
        assert reported(api, sdk[api](**request).usage) == model.calls[-1].usage[:3] == expected
    assert model.calls[-1].system == LONG * 4


@pytest.mark.parametrize("api", APIS)
def test_a_read_needs_the_same_long_and_fresh_prefix(use, api):
    opening = user(marked(api, LONG))
    assert [use(api, user(marked(api, "x" * 1023))) for _ in range(2)] == [(0, 0), (0, 0)]
    assert [use(api, opening), use(api, opening)] == [(0, 2000), (2000, 0)]
    assert use(api, user(marked(api, LONG + "y")))[0] == 0
    assert use(api, opening, tools=TOOLS[api])[0] == 0
    assert use(api, opening, model="claude-opus-5-6" if api == "anthropic" else "gpt-6-luna")[0] == 0
    assert use(api, opening, now=2000)[0] == 0


@pytest.mark.parametrize(("between", "read"), [(18, 2000), (19, 0)])
def test_anthropic_looks_back_twenty_blocks_from_a_breakpoint(use, between, read):
    use("anthropic", user(marked("anthropic", LONG)))
    filler = assistant([{"type": "text", "text": "a"}] * between)
    assert use("anthropic", user(LONG), filler) == (0, 0)
    assert use("anthropic", user(LONG), filler, user(marked("anthropic", "b")))[0] == read


def test_anthropic_keeps_the_system_prompt_when_the_tool_choice_changes(use):
    system, asked = marked("anthropic", LONG), user(marked("anthropic", "Hello"))
    use("anthropic", asked, system=system)
    assert use("anthropic", asked, system=system, tool_choice={"type": "none"}) == (2000, 5)


@pytest.mark.parametrize("api", ["openai", "responses"])
def test_gpt_writes_by_default_only_at_the_end_of_the_newest_message(use, api):
    past = [user(LONG), assistant("a")]
    assert use(api, *past, user("b")) == (0, 2002)
    assert use(api, *past, user("c")) == (0, 2002)
    assert use(api, *past, user("c"), assistant("d"), user("e")) == (2002, 2)
    assert use(api, *past, user("c"), **EXPLICIT) == (0, 0)


@pytest.mark.parametrize(("fields", "read"), [({}, 0), (EXPLICIT, 4000)])
def test_gpt_writes_four_breakpoints_with_the_implicit_one(use, fields, read):
    part = marked("openai", LONG)
    use("openai", user(part * 5), **fields)
    assert use("openai", user(part * 2), **EXPLICIT)[0] == read


def test_a_breakpoint_on_an_assistants_text_does_nothing(use):
    assert use("openai", user(LONG), assistant(marked("openai", "a")), user(), **EXPLICIT) == (0, 0)


def test_an_older_gpt_reads_any_shared_opening_in_steps_and_bills_no_write(use):
    assert use("openai", user(LONG + "One?"), model="gpt-5.4") == (0, 0)
    read, written = use("openai", user(LONG + "Two?"), model="gpt-5.4")
    assert (1024 <= read <= 2000, read % 128, written) == (True, 0, 0)
