"""What the demo shows. Every line about a context is read from that context and its receipt."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.rule import Rule

from prebrief import demo
from prebrief.cli.output.context_view import receipt_table, show_budget, show_request
from prebrief.cli.output.screen import Cell, Screen, say, show, table, text
from prebrief.client import Client
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.fact import Fact

_NEXT_STEPS = (
    ("prebrief demo --serve", "explore these turns in the inspector"),
    ("prebrief import FILE", "load your own chats: JSON Lines, CSV, ChatGPT, WhatsApp, Telegram or Slack"),
    ("prebrief run FILE", "build a context for every message; `prebrief show` then explains any of them"),
)


def show_demo(client: Client, contexts: Sequence[Context], *, with_next_steps: bool) -> None:
    events, facts = demo.events(), client.facts.list(demo.USER, history=True)
    weeks = (contexts[-1].at - contexts[0].at).days // 7
    _heading("prebrief")
    show(
        text(
            f"Maya plans a bike tour with an assistant: {len(events)} messages over {weeks} weeks. Each of her "
            f"messages has just gone through the queue and become a request of at most {demo.BUDGET} tokens, so most "
            "of the conversation no longer fits. No model was called; the replies are part of the script."
        )
    )
    if contexts[-1].counter == "characters":
        say('Tokens are estimated here. pip install "prebrief[offline]" counts them exactly.', "yellow")
    by_event = {context.event_ids[-1]: context for context in contexts}
    for highlight in demo.HIGHLIGHTS:
        context = by_event[events[highlight.question - 1]["id"]]
        _heading(highlight.heading)
        show(table(("", "~"), _highlight_rows(highlight, context, events, facts), header=False))
        say()
        show_budget(context)

    _heading("The last request, as the model reads it")
    show_request(contexts[-1])
    _heading("Its receipt: what went in, what did not, and why")
    show(receipt_table(contexts[-1].receipt))
    _heading("What was learned about Maya, with no model")
    show(table(("~fact", "from", "status"), _fact_rows(facts, events)))

    verified, largest = client.replay.verify(), max(context.tokens for context in contexts)
    _heading("In all")
    say(f"{len(contexts)} contexts; the largest took {largest} of {demo.BUDGET} tokens.")
    say(f"Built again from the log, {verified.matched} of {len(contexts)} match byte for byte.")
    if with_next_steps:
        say()
        show(table(("", "~"), ((text(command, "bold cyan"), what) for command, what in _NEXT_STEPS), header=False))


def _heading(title: str) -> None:
    say()
    show(Rule(text(title, "bold"), align="left", style="dim", characters="-" if Screen().options.ascii_only else "─"))


def _highlight_rows(
    highlight: demo.Highlight, context: Context, events: Sequence[Json], facts: Sequence[Fact]
) -> Iterator[Sequence[Cell]]:
    needed = events[highlight.needs - 1]
    days = (context.at - datetime.fromisoformat(needed["at"])).days
    yield text(f"#{highlight.needs}, {days} days ago", "dim"), text(needed["text"], "green")
    yield text(f"#{highlight.question}, now", "dim"), text(events[highlight.question - 1]["text"], "bold")
    recent = [row.source for row in context.receipt if (row.section, row.outcome) == ("history", "kept")]
    yield text("recent window", "dim"), f"only {', '.join(recent)}" if recent else "empty"
    places = "; ".join(_places(context, needed, facts))
    verdict = text(f"#{highlight.needs} is there: {places}", "green")
    yield text("the request", "dim"), verdict if places else text(f"#{highlight.needs} is not there", "red")


def _places(context: Context, event: Json, facts: Sequence[Fact]) -> Iterator[str]:
    """Where the request holds what an earlier message said."""
    kept = {row.source for row in context.receipt if row.outcome == "kept"}
    for fact in facts:
        if fact.source_event == event["id"] and f"fact {fact.id}" in kept:
            yield f'as the fact "{fact.text}"'
    if event["text"] in context.system:
        yield "whole in the summary"
    if event["text"] in context.messages[-1]["content"]:
        yield "recalled word for word"


def _fact_rows(facts: Sequence[Fact], events: Sequence[Json]) -> Iterator[Sequence[Cell]]:
    seqs = {event["id"]: seq for seq, event in enumerate(events, 1)}
    for fact in facts:
        status = text(f"superseded on {fact.valid_to:%Y-%m-%d}", "yellow") if fact.valid_to else "current"
        yield fact.text, f"#{seqs[fact.source_event]}", status
