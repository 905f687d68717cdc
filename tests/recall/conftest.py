from collections.abc import Iterator
from pathlib import Path

import pytest

from prebrief.pipeline.services import Services
from prebrief.schemas.settings import Settings
from tests.recall.chats import Chat


@pytest.fixture
def chat(tmp_path: Path) -> Iterator[Chat]:
    services = Services(Settings(database_url=f"sqlite:///{tmp_path}/recall.db"))
    yield Chat(services)
    services.close()
