"""LoCoMo reshaped into an assistant chat: no names, first-person questions, and long answers that crowd the ranking.

It is synthetic. It shows whether the ranking survives that shape, and says little about real assistant chats.
"""

import re
from collections.abc import Sequence

import numpy as np

from benchmarks.recall.locomo import Chat, Question
from prebrief.pipeline.adapters.static_vectors import word_vectors
from prebrief.pipeline.rules.recall.terms import terms
from prebrief.pipeline.rules.recall.vectors import Array, lengths

BORROWED_MESSAGES = 10


def reshaped(chat: Chat, others: Sequence[Chat]) -> Chat:
    """Each answer goes on with those messages of other conversations that are nearest to what it answers."""
    user = next(message.speaker for message in chat.messages if message.role == "user") or ""
    pool = [message.text for other in others for message in other.messages]
    nearness = _directions([message.text for message in chat.messages]) @ _directions(pool).T
    messages = []
    for row, message in enumerate(chat.messages):
        text = message.text
        if message.role == "assistant":
            nearest = np.argsort(-nearness[max(row - 1, 0)])[:BORROWED_MESSAGES]
            text = " ".join([text, *(pool[place] for place in nearest)])
        messages.append(message._replace(text=text, speaker=None))

    own = {message.seq for message in messages if message.role == "user"}
    questions = [
        Question(re.sub(rf"\b{user}\b", "I", question.text.replace(f"{user}'s", "my")), *question[1:])
        for question in chat.questions
        if user in question.text and question.evidence <= own
    ]
    return Chat(chat.name, messages, questions)


def _directions(texts: Sequence[str]) -> Array:
    vectors = word_vectors()
    rows = np.array([vectors.of(vectors.pieces([term.word for term in terms(text)])).sum(axis=0) for text in texts])
    return np.asarray(rows / np.maximum(lengths(rows), 1e-9)[:, None])
