from collections import Counter

from sqlalchemy import event

from prebrief.pipeline.queries import traffic
from tests.inspector.pages import addresses, browser_of, chat, last_as_turn

COPY_TURN = """INSERT INTO turns (id, tenant, conversation, mode, state, reply_mode, last_seq, plan, at, received_at)
    VALUES (:id, 'default', :conversation, 'recorded', 'closed', 'none', :seq, '{}', :at, 0)"""


def work_of_each_page(make_client, path, exchanges):
    """Statements, and steps of SQLite's machine: every row that a query passes over costs some."""
    client = make_client(database_url=f"sqlite:///{path}", policy={"budget": 700, "counter": "characters"})
    events = chat("I live in Oslo.", "Where do I live?", filler=exchanges)
    client.import_history(events[:-1])
    database = client._services.database
    with database.write() as tx:
        names = [{"name": f"c{number}"} for number in range(exchanges)]
        tx.many("INSERT INTO conversations (tenant, name) VALUES ('default', :name)", names)
        copies = [{"id": f"t{seq}", "conversation": 1, "seq": seq, "at": 1e9} for seq in range(1, 2 * exchanges, 2)]
        tx.many(COPY_TURN, copies)
    context, pages = last_as_turn(client, events), browser_of(client)
    work = Counter()

    @event.listens_for(database.engine, "checkout")
    def count(connection, *_):
        connection.set_trace_callback(lambda _: work.update(statements=1))
        connection.set_progress_handler(lambda: work.update(steps=20), 20)

    def measured(path):
        # The first visit may load the recall index, which a server then keeps.
        for _ in range(2):
            work.clear()
            assert pages.get(path).status_code == 200
        return dict(work)

    paths = ("/", "/conversations", "/conversations?q=c", *addresses(context.turn))
    return {path.replace(context.turn, "…"): measured(path) for path in paths}


def test_a_page_does_no_more_sql_work_on_ten_times_the_messages_turns_and_conversations(
    make_client, tmp_path, monkeypatch
):
    monkeypatch.setattr(traffic, "MOST_COUNTED", 110)
    small, large = (work_of_each_page(make_client, tmp_path / f"{size}.db", size) for size in (120, 1200))
    for path, work in large.items():
        # A remedy is found by building the turn again, a bounded number of times.
        assert work["statements"] <= (600 if "why?" in path or "about=" in path else 60), path
        # A search for any part of a text has to read the texts, once.
        assert 0 < work["steps"] <= (10 if "q=" in path else 1.25) * small[path]["steps"] + 1000, path
