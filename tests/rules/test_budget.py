import pytest

import prebrief
from prebrief import BudgetError, InputError, Provider
from tests.support.events import START, assistant, call, calling, exchanges, result, user, words
from tests.support.requests import assert_valid, rows, text_of


class Sized(Provider):
    def build(self, turn):
        return prebrief.Section(items=[prebrief.Item(text=words(300, self.options["word"]), shortenable=False)])


def tool(description):
    return {"type": "function", "function": {"name": "look_up", "description": description, "parameters": {}}}


def after(client, history, text="And now?", **options):
    client.import_history(history)
    context = client.preview(user(text, at=START.replace(hour=12)) if isinstance(text, str) else text, **options)
    assert_valid(context)
    return context


def test_the_budget_covers_persona_tools_and_history(make_client):
    client = make_client(policy={"budget": 2000, "persona": words(900, "polite"), "tools": [tool(words(700, "tool"))]})
    context = after(client, exchanges(25, 12))
    assert context.request["tools"] and words(900, "polite") in context.system
    assert "answer 24" in text_of(context) and context.was_truncated


def test_long_arguments_of_an_old_call_do_not_push_its_exchange_out(client):
    arguments = f'{{"query": "{words(3000)}"}}'
    history = [user("Search."), calling("a", arguments=arguments), result("a", "Found."), assistant("Done.")]
    context = after(client, history, budget=500)
    assert_valid(context)
    assert "Search." in text_of(context) and "Done." in text_of(context) and "look_up" in str(context.request)


def test_huge_arguments_of_the_newest_call_are_shortened_to_json(client):
    history = [user("Search."), calling("a", arguments=f'{{"query": "{words(3000)}"}}')]
    context = after(client, history, result("a", "Found."), budget=500)
    assert context.messages[-2]["tool_calls"][0]["function"]["arguments"].startswith('{"shortened":')


@pytest.mark.parametrize("winner", ["apple", "pear"])
def test_of_two_equal_sections_the_more_important_stays(make_client, winner):
    providers = {
        word: {"use": f"{__name__}:Sized", "options": {"word": word}, "priority": 60 if word == winner else 55}
        for word in ("apple", "pear")
    }
    context = after(make_client(policy={"budget": 520, "providers": providers}), [])
    assert {row.section: row.outcome for row in context.receipt if row.section in providers} == {
        word: "kept" if word == winner else "dropped" for word in providers
    }


def test_a_history_just_over_its_room_loses_one_step(client):
    contexts = list(client.run(exchanges(70, 50), budget=8000, inline=True))
    first_cut = next(number for number, context in enumerate(contexts) if context.was_truncated)
    whole, cut = contexts[first_cut - 1], contexts[first_cut]
    assert whole.messages_included * 0.5 < cut.messages_included < whole.messages_included


def test_the_opening_of_the_request_changes_only_now_and_then(client):
    contexts = [each for each in client.run(exchanges(150, 20), budget=3000, inline=True) if each.was_truncated]
    assert len(contexts) >= 100
    assert len({str(context.request["messages"][:2]) for context in contexts}) <= len(contexts) / 8


def test_messages_with_equal_times_keep_their_order(client):
    history = [(user, assistant)[number % 2](f"number {number} {words(10)}", at=START) for number in range(50)]
    context = after(client, history, budget=600)
    numbers = [int(message["content"].split()[1]) for message in context.messages[:-1]]
    assert len(numbers) > 4 and numbers == list(range(50 - len(numbers), 50))


def test_the_question_that_crosses_the_threshold_is_there_in_full(client):
    question = words(900, "why")
    assert after(client, exchanges(30, 20), question, budget=2000).messages[-1]["content"].endswith(question)


def test_history_that_a_long_question_pushes_out_enters_the_summary(client):
    context = after(client, exchanges(2, 300), words(1500, "why"), budget=2000)
    assert rows(context, "history", "summarised")[0].first_seq == 1
    assert not rows(context, "history", "dropped")


def test_a_follow_up_sees_a_shortened_last_answer_rather_than_none(client):
    context = after(client, [user("Explain."), assistant(f"First step. {words(5000)} Last step.")], budget=1000)
    assert "First step." in context.messages[1]["content"] and "Last step." in context.messages[1]["content"]
    assert context.was_truncated and rows(context, "history", "shortened")


def test_a_message_larger_than_the_budget_keeps_its_opening_and_end(client):
    context = after(client, [], f"It begins here. {words(9000)} It ends here.", budget=400)
    assert "It begins here." in text_of(context) and text_of(context).endswith("It ends here.")
    assert rows(context, "message", "shortened")


def test_a_tier_one_that_cannot_fit_gives_both_numbers(make_client):
    client = make_client(policy={"budget": 300, "persona": words(900)})
    with pytest.raises(BudgetError, match=r"needs 9\d\d tokens, and the budget is 300"):
        client.preview(user("Hello"))


def test_shortening_can_be_refused(make_client):
    with pytest.raises(BudgetError):
        make_client(policy={"budget": 300, "oversize": "fail"}).preview(user(words(900)))


def test_parallel_calls_are_kept_whole_or_not_at_all_at_every_budget(client):
    results = [result("a", "small"), result("b", words(2000)), result("c", "small")]
    client.import_history([*exchanges(3), user("Look."), calling("a", "b", "c"), *results, assistant("Seen.")])
    counts = set()
    for budget in range(80, 3200, 40):
        context = client.preview(user("And?"), budget=budget)
        assert_valid(context)
        counts.add(sum(message["role"] == "tool" for message in context.messages))
    assert counts == {0, 3}


def test_a_call_that_never_got_its_result_is_closed_by_a_placeholder(client):
    context = after(client, [user("Look."), calling("a")])
    assert [message["role"] for message in context.messages] == ["user", "assistant", "tool", "assistant", "user"]


def test_the_request_outlasts_forty_long_tool_rounds_with_its_pinned_fact(client):
    client.facts.add("c", "Rides a cargo bike", pinned=True)
    events = [*exchanges(20), user("Audit the cargo bike's service records.")]
    for number in range(40):
        events += [calling(f"c{number}"), result(f"c{number}", f"record {number} {words(300)}")]
    contexts = list(client.run(events, budget=2000, inline=True))[20:]
    assert len(contexts) == 41
    for context in contexts:
        assert_valid(context)
        assert "Rides a cargo bike" in text_of(context) and "Audit the cargo bike" in text_of(context)
    assert "record 39" in contexts[-1].messages[-1]["content"]
    assert rows(contexts[-1], "tool rounds", "summarised") and "Earlier tool calls" in text_of(contexts[-1])


def test_fit_keeps_the_newest_whole_exchanges_with_no_store(tmp_path):
    messages = [{"role": each.get("role", "user"), "content": each["text"]} for each in exchanges(50)]
    context = prebrief.fit("Be kind.", [*messages, {"role": "user", "content": "Last."}], 300)
    assert_valid(context)
    assert context.system == "Be kind." and context.tokens > 240
    assert context.messages[:-1] == messages[-len(context.messages) + 1 :]
    assert not list(tmp_path.iterdir())


def test_fit_takes_a_tool_loop_and_refuses_an_assistants_last_word():
    asked = [{"role": "user", "content": "Look."}, {"role": "assistant", "tool_calls": [call("a")]}]
    assert_valid(prebrief.fit("", [*asked, {"role": "tool", "tool_call_id": "a", "content": words(900)}], 200))
    with pytest.raises(InputError, match="must end with"):
        prebrief.fit("", asked, 200)


def test_a_reply_logged_after_the_next_message_is_summarised_when_it_has_no_room(make_client):
    events = [user("first", id="u0")]
    for number, size in enumerate([10, 400, 10, 10, 400, 10], 1):
        events += [user(f"question {number}", id=f"u{number}"), assistant(words(size), reply_to=f"u{number - 1}")]
    contexts = list(make_client().run(events, budget=500, inline=True))
    outcomes = {row.outcome for context in contexts for row in context.receipt if row.section == "history"}
    assert "summarised" in outcomes and "dropped" not in outcomes
