"""`turns`: list the stored contexts."""

from prebrief.cli.opening import opened_if_there
from prebrief.cli.options import AsJson, OnlyConversation, Tenant
from prebrief.cli.output import context_view, screen
from prebrief.cli.output.terminal import emit
from prebrief.client.internal import Internal


def turns(conversation: OnlyConversation = None, as_json: AsJson = False, tenant: Tenant = "default") -> None:
    """List the stored contexts, oldest first."""
    with opened_if_there(tenant) as client:
        contexts = Internal(client).every_context(conversation)
        if as_json:
            for context in contexts:
                emit(context)
            return
        if not context_view.list_contexts(contexts):
            screen.note("No turns. `prebrief run` makes them from a file, and `prebrief worker` from live events.")
