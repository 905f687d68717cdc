import pytest

from tests.support.gateway import APIS, calls_in, text_in, tool_for
from tests.support.model_server import Reply


@pytest.mark.parametrize("upstream", APIS)
def test_every_sdk_holds_a_tool_loop_with_every_api_streamed_or_not(make_gateway, model, upstream):
    gateway, expected = make_gateway(upstream), []
    for api, stream in [(api, stream) for api in APIS for stream in (False, True)]:
        model.script(Reply("Let me look.", tool_calls=[("a", {"q": "é"}), ("b", {})]), "It is sunny.", "Any time.")
        chat, fields = gateway.chat(api), {"stream": stream, "tools": [tool_for(api, name) for name in "ab"]}
        calls = calls_in(api, chat.say(question := f"Weather, {api} {stream}?", **fields))
        assert list(calls.values()) == ["a", "b"]
        assert text_in(api, chat.give(dict(zip(calls, ["sun", "warm"], strict=True)), **fields)) == "It is sunny."
        assert text_in(api, chat.say("Thanks.", **fields)) == "Any time."
        expected += [question, "Let me look.", "sun", "warm", "It is sunny.", "Thanks.", "Any time."]
    assert gateway.logged() == expected and not model.refused
    assert gateway.client.replay.verify().matched == 18
