"""`rebuild`: make derived data anew."""

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Tenant
from prebrief.cli.output.screen import progress, report
from prebrief.cli.output.terminal import counted


def rebuild(conversation: OnlyConversation = None, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Make the recall index, summaries and built-in facts anew from the log."""
    with opened_if_there(tenant) as client, progress("Rebuilding"):
        count = client.rebuild(conversation)
    report(f"Rebuilt {counted(count, 'conversation')}.", {"conversations": count}, as_json=as_json)
