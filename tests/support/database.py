"""Look at all that a database holds."""

import zlib

from sqlalchemy import inspect

from prebrief.pipeline.store import contexts


def everything_in(client):
    """Every value of every table, with what is compressed opened."""
    database, values = client._services.database, []
    with database.read() as tx:
        for table in inspect(database.engine).get_table_names():
            values += [value for row in tx.all(f"SELECT * FROM {table}") for value in row]
        # The end of a request opens only with the pieces before it.
        values += [
            row.context().request
            for row in contexts.by_pk(tx, [row[0] for row in tx.all("SELECT pk FROM turns")])
            if row.opening
        ]
    return " ".join(str(opened(value)) for value in values).lower()


def opened(value):
    try:
        return zlib.decompress(value)
    except (TypeError, zlib.error):
        return value
