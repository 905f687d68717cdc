"""The other libraries' way to a context, each over its own tables in the same PostgreSQL."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from prebrief.pipeline.rules.tokens.counter import TokenCounter

Events = Sequence[dict[str, Any]]


class Contender(NamedTuple):
    store: Callable[[Events], object]
    context_for: Callable[[str], object]


def llama_index(database: str, budget: int) -> Contender:
    from llama_index.core.llms import ChatMessage
    from llama_index.core.memory import Memory

    loop = asyncio.new_event_loop()
    memory = Memory.from_defaults(
        session_id="c", token_limit=budget, async_database_uri=database.replace("postgresql:", "postgresql+asyncpg:")
    )

    def store(events: Events) -> None:
        messages = [ChatMessage(role=event["role"], content=f"{event['speaker']}: {event['text']}") for event in events]
        for first in range(0, len(messages), 100):
            loop.run_until_complete(memory.aput_messages(messages[first : first + 100]))

    return Contender(store, lambda text: loop.run_until_complete(memory.aget(input=text)))


def langchain(database: str, budget: int, counter: TokenCounter) -> Contender:
    from langchain_community.chat_message_histories import SQLChatMessageHistory
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, trim_messages

    history = SQLChatMessageHistory("c", connection=database.replace("postgresql:", "postgresql+psycopg:"))
    kinds = {"user": HumanMessage, "assistant": AIMessage}
    counts: dict[str, int] = {}

    def store(events: Events) -> None:
        history.add_messages([kinds[event["role"]](f"{event['speaker']}: {event['text']}") for event in events])

    def count(messages: list[BaseMessage]) -> int:
        texts = [str(message.content) for message in messages]
        return sum(counts.get(text) or counts.setdefault(text, 4 + counter.text(text)) for text in texts)

    def context(text: str) -> int:
        messages = [SystemMessage("You are a helpful assistant."), *history.messages, HumanMessage(text)]
        return len(
            trim_messages(messages, max_tokens=budget, token_counter=count, include_system=True, start_on="human")
        )

    return Contender(store, context)
