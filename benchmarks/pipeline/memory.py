"""A worker's memory while it serves very many conversations."""

from benchmarks.pipeline.queueing import HISTORY, WORKER, Samples
from benchmarks.pipeline.stage import Stage

_ORIGINALS = 10
_TABLES = ("events", "summaries", "members", "user_log", "user_segments", "edits")
_OWN = {"conversation": "copy.pk", "owner": "u.pk", "member": "u.pk", "author": "copy.name"}


def measure(stage: Stage) -> Samples:
    database, count = stage.postgres.new_database(), stage.sized(10_000 // _ORIGINALS) * _ORIGINALS
    with stage.client(database, shared=False) as client:
        client.import_history([event for number in range(_ORIGINALS) for event in stage.events(number, 0, HISTORY)])
    _multiply(stage, database, count)
    stage.redis.connect().flushall()
    sizes = []
    with stage.running(database, [WORKER]) as (worker,), stage.client(database) as client:
        sizes.append(worker.memory_info().rss)
        for first in range(0, count, 1000):
            numbers = range(first, min(count, first + 1000))
            client.send([next(stage.events(number, HISTORY, 1)) for number in numbers])
            stage.wait_for_turns(database, numbers.stop)
            sizes.append(worker.memory_info().rss)
    return {"megabytes": [size / 2**20 for size in sizes]}


def _multiply(stage: Stage, database: str, count: int) -> None:
    """Copy the imported conversations in SQL, since importing six million messages would take most of an hour."""
    # The copies are whole by construction, so their foreign keys need no check.
    unchecked = "SET session_replication_role = replica; SET synchronous_commit = off; "
    stage.sql(
        database,
        f"""INSERT INTO conversations (tenant, name, head, tail)
        SELECT tenant, 'c' || number, head, replace(tail, '"' || name || '"', '"c' || number || '"')
        FROM generate_series({_ORIGINALS}, {count - 1}) number
        JOIN conversations ON name = 'c' || number % {_ORIGINALS}""",
    )
    stage.sql(
        database,
        f"""INSERT INTO users (tenant, name, version, place) SELECT tenant, 'c' || number, version, place
        FROM generate_series({_ORIGINALS}, {count - 1}) number JOIN users ON name = 'c' || number % {_ORIGINALS}""",
    )
    for table in _TABLES:
        listed = (
            f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}' AND column_name != 'pk'"
        )
        columns = [name for (name,) in stage.sql(database, listed)]
        whose = "owner = their.pk" if "owner" in columns else "conversation = original.pk"
        stage.sql(
            database,
            f"""{unchecked} INSERT INTO {table} ({", ".join(columns)})
            SELECT {", ".join(_OWN.get(name, f"t.{name}") for name in columns)} FROM conversations copy
            JOIN conversations original ON original.name = 'c' || substr(copy.name, 2)::int % {_ORIGINALS}
            JOIN users u ON u.name = copy.name JOIN users their ON their.name = original.name,
            LATERAL (SELECT * FROM {table} WHERE {whose} OFFSET 0) t WHERE copy.pk != original.pk""",
        )
    stage.sql(database, "ANALYZE")
