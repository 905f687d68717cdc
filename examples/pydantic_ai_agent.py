"""A pydantic-ai agent through the gateway, on Anthropic's Messages API. Start `prebrief serve` first."""

import asyncio
import os

from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

provider = AnthropicProvider(
    base_url=os.environ.get("GATEWAY", "http://127.0.0.1:8000") + "/anthropic",
    api_key=os.environ.get("GATEWAY_KEY", "none-yet"),
)
agent = Agent(
    AnthropicModel(os.environ["MODEL"], provider=provider),
    instructions="You work in a bike shop.",
    model_settings={"extra_headers": {"Prebrief-User": "ana"}},
)


@agent.tool_plain
def order_status(number: int) -> str:
    """Look up where an order is."""
    return f"Order {number} left the warehouse today."


async def main() -> None:
    history = []
    for question in ("Where is order 1042?", "When will it arrive?"):
        async with agent.run_stream(question, message_history=history) as result:
            async for text in result.stream_text(delta=True):
                print(text, end="", flush=True)
        print()
        history = result.all_messages()


asyncio.run(main())
