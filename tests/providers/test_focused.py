import json

import pytest

from prebrief.pipeline.rules.focus.by_rules import kind_of
from prebrief.schemas.event import Message
from tests.providers.samples import Counts, ask, beside, chat, reason, sent, use
from tests.support.model_server import Reply

PERSONA = {"minimal": "Short self.", "core": "Core self.", "full": "Full self."}
REFUND = "Are unused goods refunded?"
CHOICE = {
    "reasoning": "It is about delivery.",
    "kind": "answer",
    "providers": [],
    "documents": ["knowledge/shipping"],
    "persona": "full",
    "history": 2,
}


@pytest.fixture
def focused(make_client, handbook):
    def make(focus=None, providers=None, **settings):
        policy = {"strategy": "focused", "persona": PERSONA, "providers": handbook | (providers or {})}
        return make_client(policy=policy | {"focus": focus or {}}, **settings)

    return make


@pytest.fixture
def by_model(focused, model):
    return lambda deadline=30, **more: focused({"decider": "model", "deadline": deadline}, llm=model.settings(), **more)


@pytest.mark.parametrize(
    ("text", "before", "kind"),
    [
        ("Thanks, have a nice day!", "It is sent.", "small_talk"),
        ("👍", "It is sent.", "small_talk"),
        ("yes please", "Shall I book it?", "answer"),
        ("Why?", "It is late.", "answer"),
        ("Hi, where is my parcel?", None, "answer"),
        ("Could you draft a letter?", None, "task"),
        ("What did we agree on?", "Done.", "recap"),
        ("", None, "small_talk"),
    ],
)
def test_the_rules_tell_the_kind_of_response(text, before, kind):
    assert kind_of(text, [Message(1, "a", "assistant", before, 0)] if before else []) == kind


def test_small_talk_gets_little_but_keeps_what_is_pinned_or_of_tier_one(focused):
    client = focused(providers={"crm": use("Counts"), "law": use("Says", tier=1)})
    client.import_history(chat(*(f"Message number {number}." for number in range(20))))
    client.facts.add("c", "Allergic to nuts", pinned=True)
    context = client.preview(ask("Thanks!"))
    assert context.system.startswith("Short self.")
    assert (context.messages_included, Counts.calls) == (3, [])
    assert "knowledge" not in sent(context)
    assert "Allergic to nuts" in beside(context)
    assert "law speaks" in beside(context)
    assert "Not needed: summary, crm, knowledge" in reason(context, "decision")


def test_a_question_gets_its_document_and_the_providers_that_it_is_about(focused):
    providers = {
        "health": use("Says", description="Sleep, steps and heart rate"),
        "orders": use("Says", description="The user's orders and refunds"),
        "plain": use("Says"),
    }
    context = focused(providers=providers).preview(ask(REFUND))
    assert context.decision["providers"] == ["orders", "plain", "knowledge"]
    assert context.decision["documents"] == ["knowledge/returns"]
    assert context.system.startswith("Core self.")
    assert "within 30 days" in beside(context)
    assert "health" not in sent(context)


def test_what_the_first_pass_cuts_from_history_can_still_be_recalled(focused):
    client = focused()
    client.import_history(chat("The gate code at the depot is 4471.", *(f"Remark {number}." for number in range(29))))
    assert "4471" in beside(client.preview(ask("What is the depot's gate code?")))
    assert client.preview(ask("Give me a recap")).messages_included == 31


def test_the_queue_and_inline_decide_alike_and_replay_exactly(focused, database_url):
    events = chat("Hello", "Hi.", REFUND, "Yes.", "And how long does delivery take?")
    events = [each | {"id": str(number), "at": "2030-01-01T10:00:00Z"} for number, each in enumerate(events)]
    client = focused(database_url=database_url)
    queued, inline = list(client.run(events)), list(client.for_tenant("other").run(events, inline=True))
    assert [(each.request, each.decision) for each in queued] == [(each.request, each.decision) for each in inline]
    assert [each.decision["kind"] for each in queued] == ["small_talk", "answer", "answer"]
    assert client.replay.verify().matched == 3
    assert client.replay.diff(client.settings.policy.changed(strategy="minimal")).changed == 2


def test_a_model_decides_once_for_a_whole_tool_loop_and_never_in_a_replay(by_model, model):
    model.script(f"```json\n{json.dumps(CHOICE)}\n```", Reply(tool_calls=[("track", {})]), "Tomorrow.")
    client = by_model(reply="llm")
    with client.workers():
        call = client.wait_for_reply(client.send(ask("When will it come?"))[0]).tool_calls[0]
        result = client.send(ask("In transit", role="tool", tool_call_id=call["id"]))[0]
        assert client.wait_for_reply(result).text == "Tomorrow."
    first, second = client.turns()
    assert first.decision == second.decision
    assert (first.decision["by"], reason(first, "decision")) == ("model", "It is about delivery.")
    assert first.request["messages"] == second.request["messages"][:2]
    assert first.system.startswith("Full self.")
    assert "by courier" in beside(first)
    asked = json.loads(model.calls[0].last_text)
    assert (asked["assistant"], asked["documents"]["knowledge/returns"]) == ("Short self.", "Sending goods back")
    assert client.replay.verify().matched == 2
    assert client.replay.diff(client.settings.policy.changed(budget=9000)).changed == 0
    assert model.received == 3


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("I think returns.", "not a decision"),
        (json.dumps(CHOICE | {"persona": "huge"}), "not a decision"),
        (500, "500"),
        ("hang", "missed the deadline"),
    ],
)
def test_the_rules_decide_when_the_model_is_late_or_malformed(by_model, model, answer, cause):
    model.script(answer)
    context = by_model(deadline=0.05 if answer == "hang" else 30).preview(ask(REFUND))
    assert (context.decision["by"], context.degraded) == ("rules", ["decider"])
    assert cause in reason(context, "decider")
    assert "within 30 days" in beside(context)


def test_what_a_model_invents_is_ignored(by_model, model):
    invented = {"documents": ["knowledge/../secret"], "providers": ["x"], "calls": [{"provider": "x", "tool": "y"}]}
    model.script(json.dumps(CHOICE | invented))
    decision = by_model().preview(ask(REFUND)).decision
    assert (decision["documents"], decision["providers"], decision["calls"]) == ([], [], [])
    assert "3 of its choices were not on offer" in decision["reasoning"]


def test_recorded_traffic_calls_no_model(by_model, model):
    (context,) = by_model().run([ask(REFUND)], inline=True)
    assert (context.decision["by"], context.degraded, model.received) == ("rules", [], 0)
