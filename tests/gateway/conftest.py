from contextlib import ExitStack

import pytest

from tests.api.conftest import key_for, listening  # noqa: F401
from tests.support.assistant import llm
from tests.support.gateway import Gateway


@pytest.fixture
def make_gateway(make_client, listening, model):  # noqa: F811
    """A server with its workers, in front of the stand-in. `upstream` is a name in `assistant.MODELS`."""
    with ExitStack() as stack:

        def make(upstream="chat", **settings):
            client = make_client(**{"llm": llm(model, upstream)} | settings)
            stack.enter_context(client.workers())
            return Gateway(client, listening(client), client.settings.llm.model)

        yield make


@pytest.fixture
def any_blocks(monkeypatch):
    """The stand-in takes content of types that it does not know, as a vendor's next release will."""
    monkeypatch.setattr("tests.support.vendors.media.check", lambda call: None)
