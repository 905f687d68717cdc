"""The route that vendors call. It takes no API key: each channel checks its vendor's own proof."""

import logging

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from prebrief.client import Client
from prebrief.client.internal import Internal
from prebrief.pipeline.adapters.channels.base import Chat, Post, Skipped
from prebrief.pipeline.adapters.channels.kinds import channels_of
from prebrief.schemas.assistants import TOP_LEVEL
from prebrief.schemas.errors import InputError, UnavailableError
from prebrief.web.errors import RefusedError
from prebrief.web.runtime import runtime_of

log = logging.getLogger(__name__)


def router_for(client: Client) -> APIRouter:
    """Raises SettingsError if a channel could not check its sender."""
    chats = {name: channel for name, channel in channels_of(client.settings).items() if isinstance(channel, Chat)}
    for chat in chats.values():
        chat.check_can_receive()
        _warn_if_unanswered(client, chat)
    router = APIRouter()

    @router.post("/v1/channels/{name}")
    async def receive_from_channel(name: str, request: Request) -> Response:
        if name not in chats:
            raise HTTPException(404, "No channel of that name takes messages. Check [channels] in the settings.")
        runtime = runtime_of(request)
        if await runtime.backlog(chats[name].own.tenant) >= runtime.settings.max_backlog:
            raise RefusedError(503, "The backlog is at its limit. Send the message again.", retry_after=5)
        post = Post(request.headers, await request.body(), request.scope["query_string"].decode("latin-1"))
        answer = await run_in_threadpool(_receive, Internal(client), chats[name], post)
        return Response(answer, media_type=chats[name].ANSWER_TYPE)

    return router


def _warn_if_unanswered(client: Client, chat: Chat) -> None:
    """Only a warning, since the server must be running for a tenant to store an assistant through it."""
    settings, name = client.settings, chat.own.assistant or TOP_LEVEL
    layers = [settings.assistants[name].layer] if name in settings.assistants else []
    try:
        listed = client.for_tenant(chat.own.tenant).assistants.list() if chat.own.assistant else ()
        layers += [each.settings for each in listed if each.name == name]
    except UnavailableError:
        return
    ranked = [settings.senders_layer, *reversed(layers)]
    if not layers and name != TOP_LEVEL:
        log.warning(
            'channel %s names the assistant "%s", which does not exist, so its turns will fail. '
            "Add it to [assistants], or store it for the tenant",
            chat.name,
            name,
        )
    elif next((layer["reply"] for layer in ranked if layer.get("reply")), settings.reply) == "none":
        log.warning(
            'reply is "none" for channel %s, so it will store messages and answer none. Set it to "llm" or "external"',
            chat.name,
        )


def _receive(internal: Internal, chat: Chat, post: Post) -> str:
    """An outage of the database rises from here, and its 503 makes the vendor try again."""
    if not chat.is_genuine(post):
        log.warning("channel %s refused a request whose signature is missing, wrong or stale", chat.name)
        raise HTTPException(401, "The signature is missing, wrong or stale. Check the channel's secret and address.")
    try:
        read = chat.read(post)
        outcome = f"skipped: {read.reason}" if isinstance(read, Skipped) else internal.receive(chat, read)
    except InputError as error:
        log.warning("channel %s could not read a signed request: %s", chat.name, error)
        raise
    log.debug("channel %s: %s", chat.name, outcome)
    return read.answer if isinstance(read, Skipped) and read.answer is not None else chat.ANSWER
