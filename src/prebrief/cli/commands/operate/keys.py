"""`keys`: make, list and revoke the keys of the HTTP API."""

from typing import Annotated

import typer

from prebrief.cli.opening import opened, opened_if_there
from prebrief.cli.options import AsJson
from prebrief.cli.output import screen
from prebrief.cli.output.terminal import emit, verbatim
from prebrief.client.operator import Operator
from prebrief.schemas.errors import InputError

keys = typer.Typer(help="Make, list and revoke API keys.")


@keys.command()
def create(
    tenant: Annotated[str | None, typer.Option("--tenant", metavar="NAME", help="Whose data it opens.")] = None,
    operator: Annotated[bool, typer.Option("--operator", help="For every tenant's data, and for /metrics.")] = False,
    scopes: Annotated[
        list[str] | None,
        typer.Option("--scopes", metavar="A,B", help="Of ingest, read and admin. By default, ingest and read."),
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="TEXT", help="A note on what it is for.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new key, this once. From the first key on, the server answers no request without one."""
    if operator and tenant is not None:
        raise InputError("Give --tenant or --operator, but not both.")
    wanted = [scope.strip().lower() for given in scopes or ["ingest,read"] for scope in given.split(",")]
    with opened("default" if tenant is None else tenant) as client:
        key, secret = Operator(client).create_key(None if operator else client.tenant, wanted, name)
    if as_json:
        emit({"key": secret} | key.model_dump(mode="json"))
        return
    verbatim(f"{secret}\n")
    owner = "the operator" if operator else f'tenant "{key.tenant}"'
    screen.note(f"Key {key.id} of {owner}, with {' and '.join(key.scopes)}. Keep it now: it is stored only as a hash.")


@keys.command("list")
def list_keys(
    tenant: Annotated[str | None, typer.Option("--tenant", metavar="NAME", help="Only this tenant's.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the keys, revoked ones too, without their secrets."""
    with opened_if_there("default" if tenant is None else tenant) as client:
        found = Operator(client).keys(tenant)
    if as_json:
        emit(*found)
        return
    rows = [
        (
            key.id,
            key.tenant or "(operator)",
            ",".join(key.scopes),
            screen.clock(key.created_at),
            screen.clock(key.revoked_at) if key.revoked_at else "",
            key.name or "",
        )
        for key in found
    ]
    headings = ("Id", "~Tenant", "Scopes", "Made", "Revoked", "~Name")
    screen.show_rows(headings, rows, if_none="No keys. `prebrief keys create` makes one.")


@keys.command()
def revoke(
    key: Annotated[str, typer.Argument(metavar="ID", help="The key's id, or the key itself.")], as_json: AsJson = False
) -> None:
    """Once this returns, no server takes the key."""
    with opened_if_there("default") as client:
        revoked = Operator(client).revoke_key(key.strip())
    screen.report(f"Revoked key {revoked.id}.", revoked, as_json=as_json)
