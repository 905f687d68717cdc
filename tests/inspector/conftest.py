import shutil

import pytest

from prebrief import Client, demo
from tests.inspector.pages import browser_of


@pytest.fixture(scope="session")
def demo_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("inspector") / "demo.db"
    with Client(demo.settings(f"sqlite:///{path}")) as client:
        list(client.run(demo.events(), inline=True))
    return path


@pytest.fixture
def tour(demo_file, tmp_path):
    """A client on the test's own copy of the demo's conversation, with all its turns."""
    with Client(demo.settings(f"sqlite:///{shutil.copy(demo_file, tmp_path / 'tour.db')}")) as client:
        yield client


@pytest.fixture
def pages(tour):
    return browser_of(tour)


@pytest.fixture
def last_turn(tour):
    return list(tour.turns())[-1]
