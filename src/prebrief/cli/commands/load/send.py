"""`send`: commit live events."""

from collections import Counter

from prebrief.cli.commands.load.run import check_file
from prebrief.cli.message_options import Attach, To, check_attached, with_additions
from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import AsJson, File, Tenant
from prebrief.cli.output.screen import note, progress, report
from prebrief.cli.read_options import with_read_options
from prebrief.importers import Reading, ReadOptions


@with_read_options
def send(
    file: File,
    to: To = None,
    attach: Attach = None,
    as_json: AsJson = False,
    tenant: Tenant = "default",
    *,
    options: ReadOptions,
) -> None:
    """Commit live events, all or none. A worker then makes their turns."""
    settings = loaded_settings()
    with Reading([file], with_additions(options, to, attach)) as reading, progress("Sending"):
        check_file(reading)
        check_attached(reading)
        with opened(tenant, settings) as client:
            accepted = client.send(reading)
            status = client.status()
    counts = Counter(each.status for each in accepted)
    left = "".join(f", left out as {why} {counts[why]:,}" for why in ("erased", "cancelled") if counts[why])
    report(f"Stored {counts['stored']:,}, already there {counts['repeat']:,}{left}.", *accepted, as_json=as_json)
    if status.backlog and not status.workers:
        note("No worker is running, so the events wait. Start `prebrief worker`.")
