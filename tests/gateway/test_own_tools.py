import re

import pytest

from tests.support.gateway import APIS, calls_in, text_in, tool_for
from tests.support.model_server import Reply

READ = "prebrief_read_result"
LOG = "\n".join(f"job {n} ran on shelf {n * 7}" for n in range(1, 3000))


@pytest.mark.parametrize(("api", "upstream"), [*zip(APIS, APIS, strict=True), ("chat", "anthropic")])
def test_a_caller_never_sees_our_tool_and_gets_one_whole_answer(make_gateway, model, api, upstream):
    gateway = make_gateway(upstream, policy={"budget": 3000})
    thinking = None if upstream == "chat" else "Hm."

    def read(call):
        return READ, {"handle": re.search(r"r\d+x[0-9a-f]{4}", str(call.body))[0], "search": "job 1500 "}

    for stream in (False, True):
        steps = [
            lambda call: Reply(tool_calls=[("run", {})]),
            lambda call: Reply(tool_calls=[read(call)], thinking=thinking),
            lambda call: Reply("Again.", [read(call), ("run", {})], thinking),
            lambda call: Reply("Shelf 10500." if "shelf 10500" in str(call.body) else "Not found."),
        ]
        model.reply = lambda call, steps=steps: steps.pop(0)(call)
        chat, fields = gateway.chat(api, User=f"user {stream}"), {"stream": stream, "tools": [tool_for(api, "run")]}
        answer = chat.give(dict.fromkeys(calls_in(api, chat.say("Run it.", **fields)), LOG), **fields)
        assert (text_in(api, answer), list(calls_in(api, answer).values())) == ("Again.", ["run"])
        assert READ not in answer.model_dump_json()
        assert text_in(api, chat.give(dict.fromkeys(calls_in(api, answer), "ok"), **fields)) == "Shelf 10500."
    assert not model.refused and len(gateway.conversations()) == 2
