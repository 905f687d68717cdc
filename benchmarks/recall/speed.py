"""The CPU time of the facts branch at several lengths of conversation, on SQLite, reads included.

Usage: python -m benchmarks.recall.speed LOCOMO.json [MESSAGES...]
"""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.recall import locomo
from prebrief.pipeline.providers.facts import Facts
from prebrief.pipeline.services import Services
from prebrief.schemas.settings.general import Settings
from tests.memory.recall.chats import Chat, policy

QUESTIONS = 150


def milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started)


def measure(services: Services, texts: Sequence[str], questions: Sequence[str], length: int) -> list[float]:
    chat = Chat(services, str(length))
    chat.say(islice(cycle(texts), length))
    indexing = milliseconds(partial(chat.index, policy(), length)) / length

    def ask(question: str) -> float:
        return milliseconds(partial(Facts().build, chat.turn(question)))

    cold = []
    for question in questions[:20]:
        services.cache.clear()
        cold.append(ask(question))
    warm = list(map(ask, questions))
    cached = services.cache.size
    moved = []
    for number, question in enumerate(questions[:20]):
        chat.say(texts[10 * number : 10 * number + 10])
        moved.append(ask(question))
    return [indexing, median(warm), median(moved), median(cold), cached / length]


def main(path: str, *lengths: str) -> None:
    chats = locomo.load(Path(path))
    texts = [message.text for chat in chats for message in chat.messages]
    questions = [question.text for chat in chats for question in chat.questions]
    questions = questions[:: len(questions) // QUESTIONS]
    with TemporaryDirectory() as folder:
        services = Services(Settings(database_url=f"sqlite:///{folder}/speed.db"))
        measure(services, texts, questions, 50)  # Loads the vectors.
        print("| Messages | Indexing, a message | Warm | After the window moves | Cold | Cached bytes a message |")
        print("|---" * 6 + "|")
        for length in map(int, lengths or ("1000", "10000", "100000")):
            *times, size = measure(services, texts, questions, length)
            print(f"| {length:,} |", *(f"{each:.2f} ms |" for each in times), f"{size:.0f} |", flush=True)
        services.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
