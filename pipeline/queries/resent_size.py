"""What a request of the gateway would be given, with nothing stored: its model, and its size."""

from prebrief.pipeline.memory import threads
from prebrief.pipeline.rules.request.messages import as_chat_message
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.append import assistant_of
from prebrief.pipeline.steps.choose import Binder, setup_for
from prebrief.pipeline.steps.preview import preview
from prebrief.pipeline.steps.resend import Request, located, new_events
from prebrief.pipeline.store import conversations
from prebrief.schemas.base import storable
from prebrief.schemas.event import Event
from prebrief.schemas.plan import Conversation


def model_of(services: Services, tenant: str, conversation: str | None, assistant: str | None) -> str | None:
    """The name in [models] of the assistant's own."""
    if not services.settings.models or not (conversation or assistant):
        return None
    with services.database.read() as tx:
        row = conversations.find_row(tx, tenant, storable(conversation)) if conversation else None
        (binder := Binder(tx, services, tenant, None)).check(assistant)
        assistant = assistant or (assistant_of(row.log_state(), row.stored_route()) if row else None)
        choice = binder.bind(row.reference if row else Conversation(0, tenant, conversation or ""), assistant, None)
        return setup_for(tx, services, tenant, choice).model


def tokens_of(services: Services, tenant: str, request: Request) -> int:
    """A history that the log does not have yet is counted as it is, up to the budget."""
    with services.database.read() as tx:
        request, sought = located(tx, tenant, request)
        place = threads.place_for(tx, sought)[1]
    new = new_events(request, place)
    if len(new) == 1 and not place.dropped and (place.known or new[0].role == "user"):
        return preview(services, tenant, new[0], caller=request.caller).tokens
    last = Event(conversation=f"{place.name[:400]}#count", text=".", user=request.user, assistant=request.assistant)
    frame = preview(services, tenant, last.model_copy(update={"options": request.options}), caller=request.caller)
    counter = services.counter(services.settings.policy.changed(model=frame.model, counter=frame.counter))
    said = sum(counter.message(as_chat_message(each)) for each in request.messages())
    return min(frame.budget, frame.tokens + said)
