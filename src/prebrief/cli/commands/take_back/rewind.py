"""`rewind`: go back to before a message."""

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, Conversation, MessageId, Tenant
from prebrief.cli.output.screen import report
from prebrief.cli.output.terminal import one_line


def rewind(conversation: Conversation, message: MessageId, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """Set aside a message and all that followed it. They stay in the log, and no later turn reads them."""
    with opened_if_there(tenant) as client:
        client.rewind(conversation, message)
    report(f"Set aside {one_line(message)} and all that followed it.", {"rewound": message}, as_json=as_json)
