"""`regenerate`: ask for another answer."""

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Conversation, Tenant
from prebrief.cli.output.screen import note, report
from prebrief.cli.output.terminal import one_line


def regenerate(conversation: Conversation, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Set the last reply aside. A worker then makes its turn anew."""
    with opened_if_there(tenant) as client:
        accepted = client.regenerate(conversation)
        status = client.status()
    report(f"Message {one_line(accepted.id)} will be answered again.", accepted, as_json=as_json)
    if status.backlog and not status.workers:
        note("No worker is running, so it waits. Start `prebrief worker`.")
