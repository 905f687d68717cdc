"""`conversations`: list them, with their users."""

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Tenant
from prebrief.cli.output import screen
from prebrief.cli.output.terminal import emit, one_line
from prebrief.client.internal import Internal


def conversations(as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List the conversations, with their users."""
    with opened_if_there(tenant) as client:
        found = Internal(client).every_conversation()
        if as_json:
            for each in found:
                emit({"conversation": each.conversation, "messages": each.last_seq, "users": each.users})
            return
        rows = [(one_line(each.conversation, 512), each.last_seq, one_line(", ".join(each.users))) for each in found]
    headings = ("~conversation", ">messages", "~users")
    screen.show_rows(headings, rows, if_none="No conversations. `prebrief import FILE` loads some.")
