import base64
import gzip
import itertools
import json
import random

import openai
import pytest
import zstandard

from tests.support.assistant import llm
from tests.support.files import pdf, png, wav
from tests.support.gateway import APIS, HELLO, PLAIN, REFUSED, Gateway, text_in, tool_for, user_says
from tests.support.model_server import Failure
from tests.support.nodes import Cluster
from tests.support.servers import eventually, free_port
from tests.support.tables import select

PATHS = {"chat": "/openai/v1/chat/completions", "responses": "/openai/v1/responses"}
PATHS["anthropic"] = "/anthropic/v1/messages"
PNG, PDF, WAV = (base64.b64encode(each).decode() for each in (png(64, 64), pdf(), wav(1)))
IMAGE, DOCUMENT = f"data:image/png;base64,{PNG}", f"data:application/pdf;base64,{PDF}"
FILES = {
    "chat": [
        {"type": "image_url", "image_url": {"url": IMAGE}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": DOCUMENT}},
    ],
    "responses": [
        {"type": "input_image", "image_url": IMAGE},
        {"type": "input_file", "filename": "a.pdf", "file_data": DOCUMENT},
    ],
    "anthropic": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}},
    ],
}
AUDIO = user_says([{"type": "input_audio", "input_audio": {"data": WAV, "format": "wav"}}])


@pytest.mark.parametrize("api", APIS)
def test_what_we_do_not_know_is_passed_on_but_no_credential(make_gateway, model, any_blocks, api):
    gateway, block = make_gateway(llm=model.settings("openai" if api == "chat" else api)), {"type": "novel", "x": 1}
    passed = ["anthropic-beta", "x-session-id", "x-author", "x-max-tokens", "idempotency-key", "accept-language"]
    secret = ["api-key", "x-goog-api-key", "cookie", "helicone-auth", "x-amz-security-token", "openai-organization"]
    headers = dict.fromkeys(passed, "plain") | dict.fromkeys(secret, "hush-hush") | {"x-copy": gateway.key}
    history = [{"role": "user", "content": [block, {"type": "text", "text": "Hi."}], "mood": "glad"}]
    tool = tool_for(api, "a")
    tool.get("function", tool)["novel"] = True
    gateway.ask(api, history, extra_body={"novel": {"z": 1, "a": 2}}, extra_headers=headers, tools=[tool])
    call = model.calls[0]
    last = call.body["input" if api == "responses" else "messages"][-1]
    assert list(call.body["novel"]) == ["z", "a"] and block in last["content"] and last["mood"] == "glad"
    assert call.body["tools"][0].get("function", call.body["tools"][0])["novel"]
    assert {call.headers.get(name) for name in passed} == {"plain"}
    kept = str(
        [call.headers, select(gateway.client, "SELECT * FROM turns"), select(gateway.client, "SELECT * FROM events")]
    )
    assert "x-author" in kept and "hush-hush" not in kept and gateway.key not in kept


def test_a_block_that_the_model_refused_is_gone_once_the_caller_takes_it_out(make_gateway, model):
    gateway, words = make_gateway("anthropic"), {"type": "text", "text": "Read this."}
    for headers in ({}, {"Conversation": "c"}):
        chat = gateway.chat("anthropic", **headers)
        chat.say(f"Hello, {headers}.")
        with pytest.raises(REFUSED, match="is invalid"):
            chat.say([{"type": "novel"}, words])
        chat.history.pop()
        assert text_in("anthropic", chat.say([words])) == "Noted."


def test_a_server_tools_call_beside_a_functions_does_not_end_the_loop(make_gateway, model):
    chat = make_gateway("responses").chat("responses")
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    chat.history += [*HELLO, search, {"type": "function_call", "call_id": "c", "name": "a", "arguments": "{}"}]
    chat.give({"c": "Done."}, tools=[tool_for("responses", "a")])
    assert model.calls[-1].answers_a_tool


def test_what_cannot_be_honoured_is_refused_by_name_and_nothing_is_stored(make_gateway, model):
    gateway = make_gateway("anthropic")
    prefill = [*HELLO, {"role": "assistant", "content": "Well,"}]
    for api, history, fields, name in [
        ("chat", HELLO, {"n": 2}, '"n"'),
        ("chat", HELLO, {"logit_bias": {"1": 2}}, "logit_bias"),
        ("chat", HELLO, {"tool_choice": {"type": "allowed_tools"}}, "tool_choice"),
        ("chat", user_says([{"type": "novel"}]), {}, "novel"),
        ("chat", AUDIO, {}, "audio"),
        ("responses", [{"type": "novel_item"}, *HELLO], {}, "novel_item"),
        ("responses", HELLO, {"background": True}, "background"),
        ("responses", HELLO, {"tools": [{"type": "web_search"}]}, "web_search"),
        ("anthropic", HELLO, {"extra_body": {"mcp_servers": [{}]}}, "mcp_servers"),
        *((api, prefill, {}, "prefill") for api in APIS),
    ]:
        with pytest.raises(REFUSED, match=name):
            gateway.ask(api, history, **fields)
    with pytest.raises(openai.NotFoundError, match="/openai/v1/files"):
        gateway.openai.files.list()
    assert gateway.post("/anthropic/v1/messages/batches").json()["error"]["type"] == "not_found_error"
    assert not gateway.logged() and not model.received


@pytest.mark.parametrize("upstream", ["responses", "anthropic"])
def test_images_and_pdfs_reach_the_model_and_are_stored_once(make_gateway, model, upstream):
    gateway = make_gateway(upstream, policy={"budget": 20_000})
    for api in APIS:
        chat = gateway.chat(api, User=api)
        chat.say(FILES[api])
        assert PNG in json.dumps(model.calls[-1].body) and PDF in json.dumps(model.calls[-1].body)
        chat.say("And?")
    assert len(gateway.logged()) == 12


def test_a_packed_body_is_unpacked_under_the_limit(make_gateway):
    gateway = make_gateway(server={"max_body_megabytes": 1})
    for coding, pack in {"gzip": gzip.compress, "zstd": zstandard.compress}.items():
        body = json.dumps({"model": gateway.model, "messages": HELLO}).encode()
        for content, status in [
            (pack(body), 200),
            (pack(body + b" " * 2**20), 413),
            (body, 400),
            (pack(body)[:30], 400),
        ]:
            answer = gateway.post(PATHS["anthropic"], content=content, headers={"content-encoding": coding})
            assert (answer.status_code, answer.json()["type"]) == (status, "message" if status == 200 else "error")


def test_count_tokens_gives_the_size_that_is_sent_and_stores_nothing(make_gateway):
    gateway = make_gateway("anthropic")
    chat, own = gateway.chat("anthropic"), {"system": "Be brief.", "tools": [tool_for("anthropic", "a")]}
    for text in ("Hello there.", "And again."):
        before, body = gateway.logged(), own | {"model": gateway.model, "messages": chat.history + user_says(text)}
        counted = gateway.anthropic.messages.count_tokens(**body).input_tokens
        assert gateway.logged() == before
        raw = gateway.anthropic.messages.with_raw_response.create(**body, max_tokens=99)
        assert counted == gateway.client.turn(raw.headers["prebrief-turn"]).tokens
        chat.history += [*user_says(text), {"role": "assistant", "content": "Noted."}]


def test_a_changing_system_prompt_and_the_callers_cache_marks_leave_one_conversation(make_gateway, model, any_blocks):
    gateway, mark = make_gateway(llm=model.settings("anthropic")), {"cache_control": {"type": "ephemeral"}}
    chat, tools = gateway.chat("anthropic"), [tool_for("anthropic", "a") | mark]
    for minute in range(3):
        said = {"type": "text", "text": f"Note {minute}."} | mark
        found = {"type": "search_result", "source": "s", "title": "t", "content": [said]} | mark
        chat.say([found, said], system=[said | {"text": f"It is 10:0{minute}."}], tools=tools, extra_body=mark)
        assert 0 < json.dumps(model.calls[-1].body).count("cache_control") <= 4
        assert f"10:0{minute}" in model.calls[-1].system
    chat = gateway.chat("chat")
    chat.say("Hi.")
    chat.history.append({"role": "system", "content": "Speak Welsh."})
    chat.say("Go on.")
    assert "Speak Welsh." in model.calls[-1].system
    assert len(gateway.logged()) == 10 and len(gateway.conversations()) == 2


def test_a_model_is_picked_by_name_passed_through_or_limited(make_gateway, model):
    models = {"careful": llm(model, "anthropic")}
    gateway = make_gateway(models=models)
    assert [each.id for each in gateway.openai.models.list()] == [gateway.model, "careful"]
    for name, sent in {"careful": models["careful"].model, "my-own": "my-own"}.items():
        gateway.ask("chat", user_says(name), model=name)
        assert model.calls[-1].body["model"] == sent
    gateway.ask("chat", AUDIO, model="gpt-audio")
    assert WAV in json.dumps(model.calls[-1].body)
    assert gateway.openai.embeddings.create(model="text-embedding-3-small", input="cat").data[0].embedding
    with pytest.raises(openai.NotFoundError) as raised:
        gateway.openai.moderations.create(input="The stand-in has no such route.")
    assert raised.value.body == {"type": "not_found_error"}
    with pytest.raises(REFUSED, match="Choose from: careful"):
        make_gateway(models=models, options={"models": ["careful"]}).ask("chat", HELLO, model="my-own")


def test_the_user_and_the_assistant_come_from_headers_or_the_body(make_gateway, model):
    gateway = make_gateway(assistants={"pirate": {"policy": {"persona": "You are a pirate."}}})
    gateway.ask("chat", HELLO, user="ann")
    gateway.ask("responses", HELLO, safety_identifier="bo")
    gateway.ask("anthropic", HELLO, metadata={"user_id": "cy"})
    gateway.ask("chat", HELLO, user="ann", extra_headers={"Prebrief-User": "di", "Prebrief-Assistant": "pirate"})
    users = [each["user"] for each in gateway.client.export() if each.get("role") == "user"]
    assert sorted(users) == ["ann", "bo", "cy", "di"] and "pirate" in model.calls[-1].system
    with pytest.raises(openai.APIStatusError, match="nobody"):
        gateway.ask("chat", HELLO, extra_headers={"Prebrief-Assistant": "nobody"})


def test_keys_part_tenants_and_the_upstreams_key_reaches_no_caller(make_gateway, model, key_for, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", upstream_key := "sk-of-the-operator")
    gateway = make_gateway()
    one, two = (gateway.with_key(key_for(gateway.client, name)["Authorization"][7:]) for name in ("one", "two"))
    for api in APIS:
        assert gateway.post(PATHS[api]).json()["error"]["type"] == "authentication_error"
        with pytest.raises(Exception, match="401"):
            gateway.ask(api, HELLO)
    first = one.ask("responses", "My cat is Tom.", stream=True, instructions="Be brief.")
    second = one.ask("responses", "And?", previous_response_id=first.id)
    assert "Tom" in json.dumps(model.calls[-1].body) and model.calls[-1].headers["authorization"][7:] == upstream_key
    assert (first.instructions, second.previous_response_id) == ("Be brief.", first.id)
    with pytest.raises(openai.NotFoundError):
        two.ask("responses", "And?", previous_response_id=first.id)
    for status in (400, 401):
        model.script(Failure(status, {"error": {"message": f"Bad key {upstream_key}"}}, {"x-seen": upstream_key}))
        with pytest.raises(openai.APIStatusError) as raised:
            one.ask("chat", HELLO)
        assert upstream_key not in f"{raised.value.response.text} {dict(raised.value.response.headers)}"


def test_a_malformed_message_is_named_by_its_place_in_the_body(make_gateway, model):
    gateway, said = make_gateway(), {"role": "assistant", "content": "Hi."}
    wrong = [None, 5, {"role": "user"}, {"role": "user", "contnet": "Hi."}]
    wrong += [{"role": "user", "content": each} for each in (None, 0, False, {}, 5, ["x"])]
    for api, message in itertools.product(APIS, wrong):
        name = "input" if api == "responses" else "messages"
        answer = gateway.post(PATHS[api], json={"model": "m", name: [*HELLO, said, message, *HELLO]})
        assert (answer.status_code, answer.json()["error"]["message"].split(":")[0]) == (400, f"{name}[2]"), message
    history = [{"role": "system", "content": "Be brief."}, *HELLO, said, {"role": "tool", "content": "r"}, *HELLO]
    assert "messages[3]: " in gateway.post(PATHS["chat"], json={"model": "m", "messages": history}).text
    assert "tools[0]: " in gateway.post(PATHS["chat"], json={"model": "m", "messages": HELLO, "tools": [5]}).text
    assert not gateway.logged() and not model.received


def mutated(value, chance):
    odd = [None, True, -1, 2**70, 1e999, "", "\ud800\0", [], [None], [[]], {}, {"type": []}, {"type": "\ud800"}]
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice(odd)
    value, at = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[at]
    else:
        value[at] = mutated(value[at], chance)
    return value


def test_no_malformed_body_is_a_failure_of_the_server(make_gateway, model, any_blocks):
    gateway, chance = make_gateway(llm=model.settings()), random.Random(15)
    call, form = {"name": "a", "arguments": "{}"}, {"type": "json_schema", "name": "n", "schema": {}}
    rounds = {
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": "c", "function": call}]},
            {"role": "tool", "tool_call_id": "c", "content": "r"},
        ],
        "responses": [
            {"type": "function_call", "call_id": "c"} | call,
            {"type": "function_call_output", "call_id": "c", "output": "r"},
        ],
        "anthropic": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "a", "input": {}}]},
            *user_says([{"type": "tool_result", "tool_use_id": "c", "content": "r"}]),
        ],
    }
    fields = {
        "chat": {"stream_options": {"include_usage": True}, "user": "u", "max_tokens": 99},
        "responses": {"instructions": "Hi.", "text": {"format": form}, "previous_response_id": None},
        "anthropic": {"system": "Hi.", "metadata": {"user_id": "u"}, "tool_choice": {"type": "auto"}},
    }
    for number in range(75):
        api = APIS[number % 3]
        history = [*user_says([*FILES[api][:1], {"type": "text", "text": f"Hi {number}."}]), *rounds[api]]
        body = {"model": "m", "stream": False, "input" if api == "responses" else "messages": history}
        body = mutated(body | fields[api] | {"tools": [tool_for(api, "a")]}, chance)
        answer = gateway.post(PATHS[api], content=json.dumps(body))
        assert answer.status_code in (200, 400, 404), (body, answer.text)


@pytest.mark.parametrize("has_servers", [False, True])
def test_prebrief_serve_runs_it_alone_or_with_servers_and_a_worker(tmp_path, model, request, has_servers):
    settings = {"llm": {"base_url": model.base_url, "model": "m"}, **PLAIN}
    settings["database_url"] = request.getfixturevalue("postgres_url" if has_servers else "sqlite_url")
    settings |= {"redis_url": request.getfixturevalue("redis_server").url} if has_servers else {}
    with Cluster(tmp_path, **settings) as cluster:
        cluster.spawn("-m", "prebrief", "serve", "--port", str(port := free_port()))
        if has_servers:
            cluster.start()
        eventually(lambda: "listening" in cluster.logs(), seconds=200, pause=0.1)
        gateway = Gateway(cluster.client, f"http://127.0.0.1:{port}", "m")
        for api in APIS:
            chat = gateway.chat(api)
            assert [text_in(api, chat.say(api, stream=stream)) for stream in (True, False)] == ["Noted."] * 2
        assert len(gateway.logged()) == 12
