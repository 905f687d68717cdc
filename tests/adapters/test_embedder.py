import pytest

from prebrief.pipeline.adapters.embedder import EmbedderError, outside_embedder
from prebrief.schemas.settings.recall import RecallSettings
from tests.support.events import exchanges, user
from tests.support.model_server import Failure

TEXTS = [f"text {number}" for number in range(70)]


@pytest.fixture
def recall(model, request):
    # An embedder lives as long as the process, and a port can come round again.
    return {"embedder": "openai", "endpoint": {"base_url": model.base_url, "model": request.node.name}}


@pytest.fixture
def embedder(recall):
    return outside_embedder(RecallSettings(**recall))


@pytest.mark.parametrize("most", [1, 10, 16])
def test_a_refused_batch_is_split_and_the_size_that_worked_is_kept(model, embedder, most):
    whole = embedder.embed(TEXTS)
    model.most_inputs = most
    assert (embedder.embed(TEXTS) == whole).all()
    assert model.refused
    model.refused.clear()
    assert (embedder.embed(TEXTS) == whole).all() and not model.refused


def test_a_passing_fault_does_not_shrink_later_batches(model, embedder, monkeypatch):
    answer, faults = model._embed, [Failure(500, {})] * 4
    monkeypatch.setattr(model, "_embed", lambda call: faults.pop() if faults else answer(call))
    assert len(embedder.embed(TEXTS)) == 70
    embedder.embed(TEXTS)
    assert [len(texts) for texts in model.embedded[-3:]] == [32, 32, 6]


def test_an_endpoint_that_refuses_even_one_text_is_an_error(model, embedder):
    model.most_inputs = 0
    with pytest.raises(EmbedderError, match="answered 400"):
        embedder.embed(TEXTS)


def test_no_turn_is_degraded_by_an_endpoint_that_takes_sixteen_inputs(make_client, model, recall):
    model.most_inputs = 16
    client = make_client(policy={"budget": 2000, "recall": recall})
    client.import_history([user("The locker code is zorblat."), *exchanges(80, 20)])
    (context,) = client.run([user("Which locker code?")], inline=True)
    assert not context.degraded and context.messages_recalled
    assert model.refused and max(map(len, model.embedded)) == 16
