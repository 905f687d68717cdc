import asyncio
import inspect
import threading
from contextlib import aclosing

import pytest
from sqlalchemy import Engine, event

from prebrief import AsyncClient, NotFoundError
from tests.streaming.conftest import PLAIN, text_of
from tests.support.events import user

PARTS = ("facts", "replay", "dead_letters", "assistants")


@pytest.fixture
def make_async(sqlite_url):
    """Fails the test if the event loop's thread, which is the test's own, runs any SQL."""
    threads = set()

    def note(*_):
        threads.add(threading.current_thread())

    event.listen(Engine, "before_cursor_execute", note)
    yield lambda **settings: AsyncClient(PLAIN | {"database_url": sqlite_url, "reply": "external"} | settings)
    event.remove(Engine, "before_cursor_execute", note)
    assert threads and threading.current_thread() not in threads


def test_it_has_every_public_name_of_the_client_with_the_same_arguments(client):
    def names(face):
        found = {name: getattr(face, name) for name in dir(face) if not name.startswith("_")}
        return {name: callable(own) and dict(inspect.signature(own).parameters) for name, own in found.items()}

    other = AsyncClient(client.settings)
    assert names(other) == names(client)
    for part in PARTS:
        assert names(getattr(other, part)) == names(getattr(client, part))


def test_a_conversation_and_its_upkeep_never_touch_the_database_from_the_loop(make_async):
    async def main():
        client = make_async()
        assert client.settings.reply == "external" and client.for_tenant("acme").tenant == "acme"
        async with client, client.workers():
            await client.import_history([user(f"Old {n}", "old", id=str(n)) for n in range(70)])
            [sent] = await client.send(user("Hi"))
            async with aclosing(client.contexts(timeout=60)) as contexts:
                await client.reply(await anext(contexts), "Hello")
            assert (await client.wait_for_reply(sent)).text == "Hello"
            fact = await client.facts.add("c", "Rides daily")
            assert [each.id for each in await client.facts.list("c")] == [fact.id]
            assert await client.for_tenant("acme").facts.list("c") == await client.dead_letters.list() == []
            assert len([each async for each in client.export("old")]) == 70
            assert len([each async for each in client.turns()]) == (await client.replay.verify()).matched == 1
            assert len([each async for each in client.run([user("A", "r"), user("B", "s")], inline=True)]) == 2
            with pytest.raises(NotFoundError):
                await client.turn("missing")

    asyncio.run(main())


def test_hundreds_wait_at_once_each_for_its_own_reply(make_async, settings, model):
    async def talk(client, n):
        [sent] = await client.send(user(f"n{n % 20}", f"c{n % 20}", id="e"))
        if n % 3:
            return (await client.wait_for_reply(sent)).text
        return text_of([delta async for delta in client.stream_reply(sent)])

    async def main():
        async with make_async(**settings) as client, client.workers():
            return await asyncio.gather(*(talk(client, n) for n in range(200)))

    model.reply = lambda call: f"You said {call.last_text.split()[-1]}"
    assert asyncio.run(main()) == [f"You said n{n % 20}" for n in range(200)]


def test_a_cancelled_reader_lets_go_and_the_turn_runs_on(make_async, settings, model, pause):
    async def main():
        async with make_async(**settings) as client, client.workers():
            [sent], has_heard = await client.send(user("Hi")), asyncio.Event()

            async def read():
                async for _ in client.stream_reply(sent):
                    has_heard.set()

            tasks = [asyncio.create_task(each) for each in (read(), client.wait_for_reply(sent))]
            await has_heard.wait()
            while not all(task.done() for task in tasks):
                for task in tasks:
                    task.cancel()
                await asyncio.sleep(0)
            pause.go_on()
            assert all(task.cancelled() for task in tasks)
            assert not any(feed.listeners for feed in client._made._services.feeds._feeds.values())
            assert (await client.wait_for_reply(sent)).text == "One WAIT two"

    model.script("One WAIT two")
    asyncio.run(main())
