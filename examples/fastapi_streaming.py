"""A chat endpoint that streams its replies, with prebrief in the same process. It needs a model in [llm].

uvicorn fastapi_streaming:app
curl -N localhost:8000/chats/c1 --json '{"user": "ana", "text": "Hello"}'
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel

import prebrief

client = prebrief.AsyncClient({"reply": "llm"})


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    # With PostgreSQL and Redis, leave out the workers and run `prebrief worker`.
    async with client, client.workers():
        yield


app = FastAPI(lifespan=lifespan)


class Message(BaseModel):
    user: str
    text: str


async def stored(conversation: str, message: Message) -> prebrief.Accepted:
    """It runs before the stream begins, while a failure can still have its status."""
    (sent,) = await client.send({"conversation": conversation, "user": message.user, "text": message.text})
    return sent


@app.post("/chats/{conversation}", response_class=EventSourceResponse)
async def chat(sent: Annotated[prebrief.Accepted, Depends(stored)]) -> AsyncIterator[ServerSentEvent]:
    async for delta in client.stream_reply(sent):
        # On "restart" the page drops the text so far: a retry has begun the reply again.
        yield ServerSentEvent(event="restart" if delta.restart else "text", data=delta.text)
    yield ServerSentEvent(event="done", data="")
