"""`prebrief import`: store history and build its memory."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from prebrief.cli.opening import opened
from prebrief.cli.output import import_report
from prebrief.cli.output.import_report import ImportProgress
from prebrief.cli.read_options import with_read_options
from prebrief.config import load_settings
from prebrief.importers import Reading, ReadOptions
from prebrief.schemas.errors import ConflictError, InputError
from prebrief.schemas.event import Event

_SAMPLE = 5


@with_read_options
def import_(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Files, zips or folders; - is standard input.", show_default=False),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what was understood, and store nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as one JSON object.")] = False,
    tenant: Annotated[str, typer.Option(help="The tenant that gets the history.")] = "default",
    *,
    options: ReadOptions,
) -> None:
    """Store chat history and build its memory. Makes no turns.

    Reads JSON Lines, JSON, CSV, OpenAI messages, Responses items, ShareGPT, OpenTelemetry traces, and the exports of
    ChatGPT, Claude, Open WebUI, LibreChat, WhatsApp, Telegram and Slack.
    """
    with ImportProgress() as bar, Reading(files, options, bar.read) as reading:
        try:
            result = _survey(reading) if dry_run else _store(reading, tenant, bar)
        except (InputError, ConflictError) as error:
            outcome = "Run the import again to add the rest." if bar.stored else "Nothing was imported."
            raise type(error)(f"{str(error).rstrip('.')}. {outcome}") from None

    for file in filter(reading.undated, reading.understood):
        file.note(
            f"{reading.undated(file):,} of the users' messages have no time, and are dated now. What they say will "
            "count as newer than all that is stored. If they are old, give them a time."
        )
    import_report.warn(reading, skips=False)
    import_report.hint_at_roles(reading)
    if as_json:
        files_read = [asdict(understood) for understood in reading.understood]
        print(json.dumps(result | {"skipped": dict(reading.skipped), "files": files_read}))
    elif dry_run:
        import_report.show_survey(reading, result)
    else:
        import_report.show_counts(reading, result)


def _store(reading: Reading, tenant: str, bar: ImportProgress) -> dict[str, Any]:
    # An import visits each conversation once, so a worker's cache would only take up memory.
    with opened(tenant, load_settings(worker={"cache_megabytes": 4})) as client:
        imported = client.import_history(reading, progress=bar.store)
    return {"stored": imported.stored, "repeated": imported.repeated, "erased": imported.erased}


def _survey(reading: Reading) -> dict[str, Any]:
    """What the files hold. The database is not opened, so this cannot tell what is already there."""
    conversations, edits, sample = set[int](), 0, list[Any]()
    first = last = None
    for record in reading:
        if not isinstance(record, Event):
            edits += 1
            continue
        conversations.add(hash(record.conversation))
        if record.at:
            first, last = min(first or record.at, record.at), max(last or record.at, record.at)
        if len(sample) < _SAMPLE:
            sample.append(
                record.model_dump(mode="json", exclude_none=True, exclude={"attachments": {"__all__": {"data"}}})
            )
    return {
        "dry_run": True,
        "messages": reading.roles.total(),
        "edits": edits,
        "conversations": len(conversations),
        "roles": dict(reading.roles),
        "speakers": dict(reading.speakers.most_common()),
        "first_at": first and first.isoformat(),
        "last_at": last and last.isoformat(),
        "sample": sample,
    }
