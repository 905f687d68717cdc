"""`conversations`: list them, with their users."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output.terminal import emit, one_line

if TYPE_CHECKING:
    from prebrief.client import Client


_PAGE = 500


def conversations(as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List the conversations, with their users."""
    from prebrief.cli.output import screen

    with opened_if_there(tenant) as client:
        if as_json:
            for found in _conversations(client):
                emit(found)
            return
        rows = [
            (one_line(each["conversation"], 512), each["messages"], one_line(", ".join(each["users"])))
            for each in _conversations(client)
        ]
    if rows:
        screen.show(screen.table(("~conversation", ">messages", "~users"), rows))
    else:
        screen.note("No conversations. `prebrief import FILE` loads some.")


def _conversations(client: "Client") -> Iterator[dict[str, Any]]:
    from prebrief.pipeline.store import conversations as stored

    after = 0
    while True:
        with client._services.database.read() as tx:
            rows = stored.page(tx, client.tenant, after, _PAGE)
            users = stored.member_names(tx, [row.pk for row in rows])
        yield from ({"conversation": row.name, "messages": row.head, "users": users.get(row.pk, [])} for row in rows)
        if len(rows) < _PAGE:
            return
        after = rows[-1].pk
