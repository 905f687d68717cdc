"""An agent of OpenAI's Agents SDK through the gateway, on the Responses API. Start `prebrief serve` first."""

import asyncio
import os

from agents import Agent, Runner, function_tool, set_default_openai_client, set_tracing_disabled
from openai import AsyncOpenAI

# The SDK would send its traces to OpenAI, with the gateway's key.
set_tracing_disabled(True)
set_default_openai_client(
    AsyncOpenAI(
        base_url=os.environ.get("GATEWAY", "http://127.0.0.1:8000") + "/openai/v1",
        api_key=os.environ.get("GATEWAY_KEY", "none-yet"),
        default_headers={"Prebrief-User": "ana"},
    ),
    use_for_tracing=False,
)


@function_tool
def order_status(number: int) -> str:
    """Look up where an order is."""
    return f"Order {number} left the warehouse today."


agent = Agent("Shop", model=os.environ["MODEL"], instructions="You work in a bike shop.", tools=[order_status])


async def main() -> None:
    history = []
    for question in ("Where is order 1042?", "When will it arrive?"):
        result = Runner.run_streamed(agent, [*history, {"role": "user", "content": question}])
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                print(event.data.delta, end="", flush=True)
        print()
        history = result.to_input_list()


asyncio.run(main())
