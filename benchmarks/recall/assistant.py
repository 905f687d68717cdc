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
LOOKING_BACK = "About what you told me earlier."


def reshaped(chat: Chat, others: Sequence[Chat]) -> Chat:
    """Each answer goes on with those messages of other conversations that are nearest to what it answers."""
    names = {message.role: message.speaker or "" for message in chat.messages}
    persons = {"user": (names["user"], "I", "my"), "assistant": (names["assistant"], "you", "your")}
    pool = [message.text for other in others for message in other.messages]
    nearness = _directions([message.text for message in chat.messages]) @ _directions(pool).T
    messages = []
    for row, message in enumerate(chat.messages):
        text = message.text
        if message.role == "assistant":
            nearest = np.argsort(-nearness[max(row - 1, 0)])[:BORROWED_MESSAGES]
            text = " ".join([text, *(pool[place] for place in nearest)])
        messages.append(message._replace(text=text, speaker=None))

    questions = []
    for question in chat.questions:
        for role, (name, subject, possessive) in persons.items():
            if name in question.text and all(messages[seq - 1].role == role for seq in question.evidence):
                text = re.sub(rf"\b{name}\b", subject, question.text.replace(f"{name}'s", possessive))
                questions.append(Question(text if role == "user" else f"{LOOKING_BACK} {text}", *question[1:]))
    return Chat(chat.name, messages, questions)


def _directions(texts: Sequence[str]) -> Array:
    vectors = word_vectors()
    rows = np.array([vectors.of(vectors.pieces([term.word for term in terms(text)])).sum(axis=0) for text in texts])
    return np.asarray(rows / np.maximum(lengths(rows), 1e-9)[:, None])
