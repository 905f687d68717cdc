"""Look into the database behind a client."""

from collections import namedtuple


def select(client, sql, **parameters):
    """Rows whose columns can be read by name."""
    with client._services.database.read() as tx:
        rows = tx.all(sql, **parameters)
        row = namedtuple("Row", [column[0] for column in tx._cursor.description], rename=True)
    return list(map(row._make, rows))
