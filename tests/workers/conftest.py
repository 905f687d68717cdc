from contextlib import ExitStack

import pytest

from tests.support.nodes import Cluster


@pytest.fixture
def make_cluster(tmp_path, request):
    """On Redis and PostgreSQL unless told otherwise, with a policy that is cheap to load. Arguments are settings."""
    with ExitStack() as stack:

        def make(providers=None, **settings):
            if "database_url" not in settings:
                settings["database_url"] = request.getfixturevalue("postgres_url")
            policy = {"counter": "bytes", "recall": {"enabled": False}, "providers": providers or {}}
            settings = {"redis_url": redis.url, "extractor": "none", "policy": policy} | settings
            return stack.enter_context(Cluster(tmp_path, **{k: v for k, v in settings.items() if v is not None}))

        redis = request.getfixturevalue("redis_server")
        yield make


@pytest.fixture
def llm(model):
    return {"reply": "llm", "llm": {"base_url": model.base_url, "model": "test-model"}}
