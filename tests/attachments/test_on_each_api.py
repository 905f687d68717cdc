import anthropic
import openai
import pytest

from tests.support.assistant import MODELS, converse, llm, tool
from tests.support.events import assistant, calling, result, user
from tests.support.files import attached, noise, pdf, png, wav
from tests.support.model_server import Reply
from tests.support.requests import rows
from tests.support.vendors.media import files_in

PHOTO, SHOT, PAPER, SOUND = png(), png(seed=1), pdf(), wav()
LINK, PAPER_LINK = "https://example.com/a.jpg", "https://example.com/a.pdf"
FILES = [
    attached(PHOTO, name="cat.png"),
    {"media_type": "image/jpeg", "url": LINK},
    attached(PAPER, "application/pdf", name="bill"),
    {"media_type": "application/pdf", "url": PAPER_LINK},
    attached(SOUND, "audio/wav", text="Hello there"),
    attached(b"part,price\nbolt,3", "text/csv"),
]
RECEIVED = {
    "chat": [PHOTO, LINK, PAPER, SHOT],
    "responses": [PHOTO, LINK, PAPER, PAPER_LINK, SHOT],
    "anthropic": [PHOTO, LINK, PAPER, PAPER_LINK, SHOT],
    "older claude": [PHOTO, LINK, PAPER, PAPER_LINK, SHOT],
    "gemini": [PHOTO, LINK, PAPER, SOUND, SHOT],
    "mistral": [PHOTO, LINK],
    "deepseek": [],
}


def contents(call):
    return [file.content for file in files_in(call)]


@pytest.mark.parametrize(
    ("name", "policy"),
    [*((name, {}) for name in MODELS), ("anthropic", {"format": "anthropic"}), ("chat", {"layout": "classic"})],
)
def test_each_model_gets_what_it_takes_and_is_told_of_the_rest(make_client, model, name, policy):
    client = make_client(
        reply="llm", llm=llm(model, name), policy=policy | {"tools": [tool("shoot")], "budget": 99_000}
    )
    client.import_history([user("Draw"), assistant(None, attachments=[attached(png(seed=2), name="drawn.png")])])
    model.script(Reply(tool_calls=[("shoot", {})]))
    with client.workers():
        (call,) = converse_once(client, user("Look", attachments=FILES)).tool_calls
        converse_once(client, result(call["id"], None, attachments=[attached(SHOT)]))
        converse(client, "Thanks")
    assert not model.refused
    assert contents(model.calls[1]) == contents(model.calls[2]) == RECEIVED[name]
    said = "".join(block.text for block in model.calls[2].blocks)
    assert "bolt,3" in said and '"drawn.png", not shown]' in said
    assert ("[attached audio 5, not shown: Hello there]" in said) == (name != "gemini")
    assert client.replay.verify().matched == 3


def converse_once(client, event):
    return client.wait_for_reply(client.send(event)[0], timeout=60)


@pytest.mark.parametrize(
    ("takes", "received"), [([], []), (["image"], [PHOTO, LINK]), (["audio"], [SOUND])], ids=range(3)
)
def test_the_operator_says_what_a_model_takes(make_client, model, takes, received):
    models = {"other": model.settings(takes=takes)}
    for conversation, settings, options in [("a", models["other"], None), ("b", model.settings(), {"model": "other"})]:
        client = make_client(reply="llm", llm=settings, models=models)
        with client.workers():
            converse(client, "Look", conversation=conversation, attachments=FILES, options=options)
        assert contents(model.calls[-1]) == received


def test_one_context_goes_through_every_sdk(make_client, model):
    client = make_client(policy={"takes": ["image", "document", "audio"]})
    events = [user("One", attachments=FILES[:2]), user(None, attachments=FILES[2:])]
    events += [calling("a", "b"), result("a", "Shot", attachments=[attached(SHOT)]), result("b", "Done")]
    *_, context = client.run(events)
    address = model.settings().base_url
    gpt, claude = openai.OpenAI(base_url=address, api_key="k"), anthropic.Anthropic(base_url=address[:-3], api_key="k")
    with gpt, claude:
        for name in ("gpt-5.6-sol", "gemini-3-pro", "deepseek-chat"):
            gpt.chat.completions.create(model=name, **context.for_openai(name))
        gpt.responses.create(model="gpt-6.2-sol", **context.for_responses("gpt-6.2-sol"))
        claude.messages.create(model="claude-sonnet-5-6", max_tokens=99, **context.for_anthropic())
        with pytest.raises(openai.BadRequestError):
            gpt.chat.completions.create(model="gpt-5.6-sol", messages=context.messages)
        with pytest.raises(openai.BadRequestError, match="does not support audio"):
            gpt.chat.completions.create(model="gpt-5.6-sol", **context.for_openai())
    names = ("chat", "gemini", "deepseek", "responses", "anthropic")
    assert list(map(contents, model.calls[:5])) == [RECEIVED[name] for name in names]


def test_an_image_that_is_too_large_for_the_model_does_not_fail_the_turn(make_client, model):
    client = make_client(reply="llm", llm=llm(model, "anthropic"))
    with client.workers():
        converse(client, "Look", attachments=[attached(noise(1200)), attached(png(8001, 2)), attached(PHOTO)])
    assert contents(model.calls[0]) == [PHOTO]
    assert all("no image over" in row.reason for row in rows(next(client.turns()), "attachments", "dropped"))
