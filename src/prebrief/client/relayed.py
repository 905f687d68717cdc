"""For the gateway: a tenant's requests that come with their history, and the feeds that answer them."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from prebrief.client.client import Client
from prebrief.pipeline.queries import resent_size, stored
from prebrief.pipeline.queries.follow import Calls as Calls
from prebrief.pipeline.steps import resend
from prebrief.pipeline.steps.resend import Request as Request
from prebrief.pipeline.steps.resend import Taken as Taken
from prebrief.schemas.base import Json, storable
from prebrief.schemas.errors import InputError, NotFoundError, UnavailableError
from prebrief.schemas.options import Options
from prebrief.schemas.reports import FAILED, TurnState, TurnStatus
from prebrief.schemas.settings.llm import LlmSettings


class Relayed:
    def __init__(self, client: Client) -> None:
        self.tenant, self._services, self._settings = client.tenant, client._services, client.settings

    def model_names(self) -> list[str]:
        settings = self._settings
        return list(settings.options.models or dict.fromkeys(filter(None, (settings.llm.model, *settings.models))))

    def model_for(self, name: str, conversation: str | None, assistant: str | None) -> tuple[str | None, LlmSettings]:
        """Its name in [models], if it has one; and the endpoint that will be called."""
        settings, allowed = self._settings, self._settings.options.models
        own = resent_size.model_of(self._services, self.tenant, conversation, assistant)
        endpoint = settings.model_named(name if name in settings.models else own)
        is_fixed = "model" not in settings.options.allow
        if name not in (settings.model_named(own).model, own) and (
            is_fixed or (allowed is not None and name not in allowed)
        ):
            names = ", ".join([] if is_fixed else allowed or ()) or settings.model_named(own).model
            raise InputError(f'The model "{storable(name)}" is not allowed here. Choose from: {names}.')
        if not endpoint.model:
            raise NotFoundError(f'There is no model "{storable(name)}". Choose from: {", ".join(self.model_names())}.')
        return name if name in settings.models else None, endpoint

    def check(self, options: Options) -> None:
        try:
            self._settings.options.check(options)
        except ValueError as error:
            raise InputError(f"The request is past the operator's limits: {error}.") from None

    def take(self, request: Request) -> Taken:
        return resend.resend(self._services, self.tenant, request)

    def count(self, request: Request) -> int:
        return resent_size.tokens_of(self._services, self.tenant, request)

    def pass_on(self, path: str, body: Json) -> bytes | None:
        name = body.get("model") if body.get("model") in list(self._settings.models) else None
        llm = self._services.models.with_fallbacks(name)[0]
        if llm.settings.api == "anthropic" or not llm.settings.model:
            raise NotFoundError(f"{path} is passed on only to a model of OpenAI's APIs. Name one in [models].")
        if isinstance(body.get("model"), str) and self._settings.options.models is not None:
            self.model_for(body["model"], None, None)
        return llm.pass_on(path, body | ({"model": llm.settings.model} if name else {})).body

    def listening(self, feed: str, wake: Callable[[], object]) -> AbstractContextManager[list[Json]]:
        return self._services.feeds.listening(feed, wake)

    def note_delivered(self, taken: Taken) -> None:
        """From now on the same request is a regeneration."""
        self._services.feeds.add(taken.feed, {"delivered": True})
        self._services.feeds.flush()

    def cancel(self, taken: Taken) -> None:
        resend.hang_up(self._services, self.tenant, taken)

    def turn_of(self, taken: Taken) -> str:
        """Empty if it has none yet."""
        try:
            return status.turn if (status := self._status(taken)) else ""
        except (NotFoundError, UnavailableError):
            return ""

    def ending(self, taken: Taken) -> Json | None:
        """If the turn has ended, what its feed would have said last."""
        try:
            status = self._status(taken)
        except NotFoundError:
            return {"error": "The message was erased or set aside while it was being answered.", "status": 409}
        except UnavailableError:
            return None
        if status and status.state in FAILED:
            return {"error": status.error or "", "status": 502 if "join" in status.timeline else 400}
        if status is None or status.state != TurnState.CLOSED:
            return None
        if status.cancelled or status.reply is None:
            return {"error": "The turn was cancelled.", "status": 409}
        fields = status.reply.model_dump(include={"text", "tool_calls", "ending"})
        fields |= {"usage": status.usage.model_dump()} if status.usage else {}
        return {"end": True, "turn": status.turn, "completion": fields}

    def _status(self, taken: Taken) -> TurnStatus | None:
        return stored.status_of_reply(self._services, self.tenant, taken.accepted.conversation, taken.accepted.id)
