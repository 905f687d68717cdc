from collections.abc import Iterator

import pytest

from prebrief.pipeline.services import Services
from prebrief.schemas.settings.general import Settings
from tests.memory.recall.chats import Chat


@pytest.fixture
def chat(sqlite_url: str) -> Iterator[Chat]:
    yield from _chat(sqlite_url)


@pytest.fixture
def chat_on_each_database(database_url: str) -> Iterator[Chat]:
    yield from _chat(database_url)


def _chat(url: str) -> Iterator[Chat]:
    services = Services(Settings(database_url=url))
    yield Chat(services)
    services.close()
